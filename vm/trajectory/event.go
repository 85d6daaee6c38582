// Package trajectory is the state machine of a family of agents.
//
// A step takes a family, an event and the answers known so far. It gives a
// decision and the changes that go with it, or the questions that it needs
// answered first. It does no I/O and reads no clock. A family is exactly the
// fold of its steps' changes, and no step widens a label.
package trajectory

import "github.com/appa-lang/appa/vm"

// Kind names an event.
type Kind string

// The events. Those of the hook protocol have its names.
const (
	SessionStart Kind = "session_start"
	Prompt       Kind = "prompt"
	ToolCall     Kind = "tool_call"
	ToolResult   Kind = "tool_result"
	TurnEnd      Kind = "turn_end"
	ChildStart   Kind = "child_start"
	ChildEnd     Kind = "child_end"
	ChildReturn  Kind = "child_return"
	SpawnResume  Kind = "spawn_resume"

	Remedy   Kind = "remedy"    // the control tool runs
	PeerRead Kind = "peer_read" // read_peer_message runs
	// NewSessionID says that the family's conversation goes on under the id in Alias.
	NewSessionID Kind = "new_session_id"
	// Probe tests the requirements in Arguments. Its step is to be undone.
	Probe Kind = "probe"
	// Checkpoint ends all turns and logs the whole state, so that earlier entries can be pruned.
	Checkpoint Kind = "checkpoint"
)

// Role is what a call does beyond being checked. Values are stored: append, never renumber.
type Role uint8

// The roles.
const (
	Ordinary Role = iota
	Control
	Spawn
	FanOut
	SendPeer
	ReadPeer
)

// Status is how a call ended.
type Status string

// The outcomes.
const (
	Success            Status = "success"
	SuccessWithoutBody Status = "success_without_body"
	Failure            Status = "failure"
	Indeterminate      Status = "indeterminate"
)

// WithheldReturn is the one line that any child may end on.
const WithheldReturn = "[OpenAPPA withheld this subagent's return]"

// Event is one thing that happened. Its strings may be borrowed: a step copies what it keeps.
type Event struct {
	Kind  Kind
	Time  int64 // Unix nanoseconds
	Child string
	// Opening is needed for a family's first event.
	Opening *Opening

	Tool, RawTool string
	Role          Role
	Arguments     []byte
	CallID        string
	EmptyCallID   bool
	// ClosedID says that the record which an earlier try of this event needed absent was there.
	ClosedID bool
	Cwd      string
	// Observed marks output that reached the model unchecked, so that all it can do is narrow.
	Observed      bool
	Read          *vm.Label // of a SessionStart: the label of something read outside the family
	NamedChildren []string
	Inventory     []Tool

	Status Status
	// Body is a result's JSON text, a failure's message, or a peer message.
	Body string

	SpawnBinding, SpawnCall, PromptID, SpawnedID string
	Value                                        string
	Settles                                      string

	Peer, MalformedPeer    bool
	Address, Title, Launch string
	Alias, Principal       string
	// Clear says that the conversation under Alias starts empty.
	Clear bool

	// OfferID is the offer of a Remedy, or the message of a PeerRead.
	OfferID             string
	Floor, ReturnSchema []byte
	Ruling              *vm.Ruling
}

// Opening is how a family begins.
type Opening struct {
	// Secret makes the family's offer ids unguessable.
	Secret ID
	Owner  string
	Fork   *Fork
}

// Tool pairs the name that a model uses with the host's spelling.
type Tool struct{ Name, Tool string }

// Host is what a step must know of the agent's host.
type Host struct {
	// Raw spells a canonical id as the host does; "" if the host cannot call it.
	Raw func(canonical string) string
	// Control and ReadPeer are the runtime's own tools, as the host spells them.
	Control, ReadPeer string

	Spawns           bool
	ReplacesFailures bool
	LinksChildren    bool
	Notices          bool
}

// Verdict names a decision.
type Verdict string

// The decisions of the hook protocol, then those of the runtime's own tools.
const (
	Ack           Verdict = "ack"
	Context       Verdict = "context"
	AllowCall     Verdict = "allow_call"
	PassControl   Verdict = "pass_control"
	DenyCall      Verdict = "deny_call"
	DeliverValue  Verdict = "deliver_value"
	ReplaceOutput Verdict = "replace_output"
	ReturnValue   Verdict = "child_return"
	Block         Verdict = "block"
	Refuse        Verdict = "refuse"

	Authorized Verdict = "authorized"
	Delivered  Verdict = "delivered"
	Blocked    Verdict = "blocked"
	Denied     Verdict = "denied"
	Stale      Verdict = "stale"
	NoAnswer   Verdict = "no_answer"
	Misused    Verdict = "error"
)

// Decision is a step's answer. It is good until the stepper's next step.
type Decision struct {
	Verdict Verdict
	// Text is the feedback, value, reason or detail, as the verdict has it.
	Text string
	// Notice is for the actor's model, beside an answer to a prompt or a result.
	Notice  string
	Class   string // of a refusal
	Binding string // of a spawn
	Offers  []Offer
	Reviews []Review
	Reasons []Reason
	// Tool and Arguments are the call that a remedy authorized.
	Tool      string
	Arguments []byte
}

// Offer is a plan as the agent is told of it.
type Offer struct {
	ID          string
	Kind        string
	Authorities []string
	Sanitizer   string
	Hint        string // an input sanitizer's
	Target      string // the tool that an input sanitizer rewrites for
	Withholds   bool
	// Returns says that the offer declares a spawn's return: through Sanitizer, or else as spoken.
	Returns bool
}

// Review is what a person is shown before ruling on an offer.
type Review struct{ OfferID, Text, Grantable, Call string }

// Reason is one cause of a denial.
type Reason struct {
	Kind, Text, Rule, Value, Cause string
	Site                           uint32
}
