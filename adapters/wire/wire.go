// Package wire is hook protocol 1: the envelope that a host posts to /hook and the reply it gets.
package wire

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/adapters/hosts"
)

// Protocol is the only version of the envelope.
const Protocol = 1

// Limits of an envelope.
const (
	MaxEnvelope    = 16 << 20
	MaxDepth       = 128
	MaxPeerMessage = 64 << 10
)

// WithheldReturn is the one line that a child may always end on.
const WithheldReturn = "[OpenAPPA withheld this subagent's return]"

// Kind names an event.
type Kind string

// The events.
const (
	Ping         Kind = "ping"
	SessionStart Kind = "session_start"
	Prompt       Kind = "prompt"
	ToolCall     Kind = "tool_call"
	ToolResult   Kind = "tool_result"
	SpawnResult  Kind = "spawn_result"
	TurnEnd      Kind = "turn_end"
	ChildStart   Kind = "child_start"
	ChildEnd     Kind = "child_end"
	ChildReturn  Kind = "child_return"
	SpawnResume  Kind = "spawn_resume"
)

// Event is an envelope.
type Event struct {
	Protocol int    `json:"protocol"`
	Adapter  string `json:"adapter"`
	Kind     Kind   `json:"event"`
	RootID   string `json:"root_id,omitempty"`
	ChildID  string `json:"child_id,omitempty"`

	Tool string `json:"tool,omitempty"`
	// Canonical and Role are what the decoder found Tool to be.
	Canonical string         `json:"-"`
	Role      hosts.Role     `json:"-"`
	Arguments jsontext.Value `json:"arguments,omitzero"`
	CallID    string         `json:"call_id,omitempty"`
	// EmptyCallID is set by the decoder when call_id is present but empty.
	EmptyCallID bool    `json:"-"`
	Cwd         string  `json:"cwd,omitempty"`
	PromptID    string  `json:"prompt_id,omitempty"`
	Ruling      string  `json:"ruling,omitempty"`
	Outcome     Outcome `json:"outcome,omitzero"`

	SpawnBinding string `json:"spawn_binding,omitempty"`
	SpawnedID    string `json:"spawned_id,omitempty"`
	Value        string `json:"value,omitempty"`

	Text    *string `json:"text,omitzero"`
	Settles string  `json:"settles,omitempty"`
	Peer    *Peer   `json:"peer,omitzero"`

	Address    string         `json:"address,omitempty"`
	Title      string         `json:"title,omitempty"`
	Launch     string         `json:"launch,omitempty"`
	Start      string         `json:"start,omitempty"`
	ForkedFrom string         `json:"forked_from,omitempty"`
	Inventory  jsontext.Value `json:"inventory,omitzero"`

	// The rest are our additions, which OpenAPPA ignores.

	// SpawnCallID, on any event of a child, is the call that spawned it. It binds a child that is still unknown.
	SpawnCallID string `json:"spawn_call_id,omitempty"`
	// Principal, on session_start, is the reader who stands for "self" in a new family.
	Principal string `json:"principal,omitempty"`
	// Reviewer, beside a ruling, is who gave it.
	Reviewer string `json:"reviewer,omitempty"`
	// GrantWhole, beside the ruling "approve", also grants the review's Grantable.
	GrantWhole bool `json:"grant_whole,omitzero"`
	// Observed reports what the host could not stop, and can only narrow a label. On tool_call: the
	// call's raw output reaches the model. On session_start: the conversation went on unwatched.
	Observed bool `json:"observed,omitzero"`
}

// The values of Event.Ruling.
const (
	Approve = "approve"
	Deny    = "deny"
)

// Outcome is how a call ended.
type Outcome struct {
	Status  Status         `json:"status"`
	Body    jsontext.Value `json:"body,omitzero"`
	Message *string        `json:"message,omitzero"`
}

// Status names an outcome.
type Status string

// The outcomes.
const (
	Success            Status = "success"
	SuccessWithoutBody Status = "success_without_body"
	Failure            Status = "failure"
	Indeterminate      Status = "indeterminate"
)

// Peer marks a prompt as a message from another session. Frame is "parsed", with a Body, or "malformed".
type Peer struct {
	Frame string  `json:"frame"`
	Body  *string `json:"body,omitzero"`
}

// Decision names a reply.
type Decision string

// The decisions.
const (
	Ack           Decision = "ack"
	Context       Decision = "context"
	AllowCall     Decision = "allow_call"
	PassControl   Decision = "pass_control"
	DenyCall      Decision = "deny_call"
	DeliverValue  Decision = "deliver_value"
	ReplaceOutput Decision = "replace_output"
	ReturnValue   Decision = "child_return"
	Block         Decision = "block"
	Refuse        Decision = "refuse"
)

// Reply answers an Event. Each decision has its own field for its text.
type Reply struct {
	Protocol int      `json:"protocol"`
	Decision Decision `json:"decision"`

	Text     string `json:"text,omitempty"`     // context; beside any other decision, a notice
	Feedback string `json:"feedback,omitempty"` // deny_call
	Value    string `json:"value,omitempty"`    // deliver_value, child_return
	Output   string `json:"output,omitempty"`   // replace_output
	Reason   string `json:"reason,omitempty"`   // block
	Detail   string `json:"detail,omitempty"`   // refuse
	Class    string `json:"class,omitempty"`    // refuse

	SpawnBinding string   `json:"spawn_binding,omitempty"`
	Offers       []Offer  `json:"offers,omitzero"` // always on deny_call; on replace_output if a result is held; on a start, the standing routes
	Review       []Review `json:"review,omitzero"` // always on deny_call
	Reasons      []Reason `json:"reasons,omitempty"`
}

// Offer is a remedy that the agent can take through the control tool.
type Offer struct {
	ID string `json:"offer_id"`
	// Kind is "accept", "authority", "input_sanitizer", "output_sanitizer", "withhold" or "return".
	// A plan with authorities is "authority", whatever else it does.
	Kind        string   `json:"kind"`
	Authorities []string `json:"authorities,omitempty"`
	Sanitizer   string   `json:"sanitizer,omitempty"`
	Withholds   bool     `json:"withholds,omitzero"`
	// Returns is "as_spoken" or {"sanitizer": NAME}, on a spawn's offers.
	Returns        jsontext.Value  `json:"returns,omitzero"`
	InputSanitizer *InputSanitizer `json:"input_sanitizer,omitzero"`
}

// InputSanitizer describes an offer to rewrite a call's arguments.
type InputSanitizer struct {
	Name        string `json:"name"`
	Target      string `json:"target"`
	Description string `json:"description,omitempty"`
}

// Review is the text to show a person before ruling on an offer.
type Review struct {
	OfferID   string `json:"offer_id"`
	Text      string `json:"text"`
	Grantable string `json:"grantable,omitempty"`
	// Call is the tool and its arguments, on one line.
	Call string `json:"call,omitempty"`
}

// Reason is one cause of a denial.
type Reason struct {
	// Kind is "trust", "contains", "within", "effect", "no_effect", "limit",
	// "attention", "narrowing", "return", "deny", "arguments", "lifecycle" or "fault".
	Kind string `json:"kind"`
	Text string `json:"text"`
	// Rule is the rule's position, as "file:line".
	Rule string `json:"rule,omitempty"`
	// Value is the offending value, and Cause the earlier call that narrowed the label.
	Value string `json:"value,omitempty"`
	Cause string `json:"cause,omitempty"`
}
