package wire

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/appa-lang/appa/adapters/hosts"
)

const (
	maxTitle  = 200
	maxLaunch = 64
)

// Decoder reads envelopes. The zero value is ready, and once it has grown it does not allocate for a valid one.
type Decoder struct {
	scanner
	present fieldSet // the fields that this event reads and the envelope has
	event   Event
	peer    Peer
	tool    []byte

	promptText, message, peerBody string
}

// Decode reads an envelope and holds it to the protocol and to the host's tool names. Its error is an *Error.
// The event borrows from body and from d: it is good until either changes.
func (d *Decoder) Decode(body []byte, host *hosts.Host) (*Event, error) {
	if d.scan(body); d.fault == nil {
		d.readHead(host)
	}
	if d.fault == nil {
		d.readFields(host)
	}
	if d.fault != nil {
		return nil, d.fault
	}
	return &d.event, nil
}

func (d *Decoder) readHead(host *hosts.Host) {
	d.present = d.seen &^ d.nulls
	d.event = Event{}
	d.event.Protocol, d.event.Adapter = Protocol, host.Name
	if !d.present.has(fieldProtocol) || string(d.value(fieldProtocol)) != "1" {
		d.refuse("protocol must be the integer %d", Protocol)
	}
	if adapter := d.string(fieldAdapter); adapter != host.Name {
		d.refuse("this runtime serves the adapter %q, not %.60q", host.Name, adapter)
	}
	kind := Kind(d.string(fieldEvent))
	for i := range shapes {
		if shape := &shapes[i]; shape.kind == kind {
			d.event.Kind = shape.kind
			if missing := shape.required &^ d.present; missing != 0 {
				d.refuse("%s needs %s", kind, missing.first())
			}
			if stray := d.present & tableFields &^ (shape.required | shape.optional); stray != 0 {
				d.refuse("%s does not take %s", kind, stray.first())
			}
			d.present &= shape.required | shape.optional | outcomeFields | peerFields
			d.refuseEmpty(shape.required&mustNotBeEmpty | d.present&(1<<fieldRootID|1<<fieldSpawnBinding))
			return
		}
	}
	d.refuse("unknown event %.60q", kind)
}

// Empty, these read as absent, so an event that needs them is incomplete.
const mustNotBeEmpty fieldSet = 1<<fieldChildID | 1<<fieldSpawnedID | 1<<fieldValue

func (d *Decoder) refuseEmpty(fields fieldSet) {
	for fields &= d.present; fields != 0; fields &= fields - 1 {
		if f := fields.first(); string(d.value(f)) == `""` {
			d.refuse("%s must not be empty", f)
		}
	}
}

// string returns a field's text, or "" if it is absent.
func (d *Decoder) string(f field) string {
	if !d.present.has(f) {
		return ""
	}
	return d.presentString(f)
}

func (d *Decoder) presentString(f field) string {
	if quoted := d.value(f); d.plain.has(f) {
		return borrow(quoted[1 : len(quoted)-1])
	}
	if d.value(f)[0] != '"' {
		d.refuse("%s must be a string", f)
		return ""
	}
	text, whole := d.unquote(d.value(f))
	if !whole && !proseFields.has(f) {
		d.refuse("%s is not valid Unicode", f)
	}
	return text
}

func (d *Decoder) bool(f field) bool {
	if !d.present.has(f) {
		return false
	}
	if first := d.value(f)[0]; first != 't' && first != 'f' {
		d.refuse("%s must be true or false", f)
	}
	return d.value(f)[0] == 't'
}

// object returns a field's JSON text, or nil if it is absent.
func (d *Decoder) object(f field) []byte {
	if !d.present.has(f) {
		return nil
	}
	if d.value(f)[0] != '{' {
		d.refuse("%s must be a JSON object", f)
	}
	return d.value(f)
}

// oneOf returns the choice itself, which a caller may keep; "" if the field is absent.
func (d *Decoder) oneOf(f field, choices ...string) string {
	if !d.present.has(f) {
		return ""
	}
	text := d.presentString(f)
	for _, choice := range choices {
		if text == choice {
			return choice
		}
	}
	d.refuse("%s must be one of %s, not %.60q", f, strings.Join(choices, ", "), text)
	return ""
}

func (d *Decoder) readFields(host *hosts.Host) {
	ev := &d.event
	ev.RootID, ev.ChildID, ev.SpawnCallID = d.string(fieldRootID), d.string(fieldChildID), d.string(fieldSpawnCallID)
	ev.PromptID, ev.Value, ev.Inventory = d.string(fieldPromptID), d.string(fieldValue), d.object(fieldInventory)
	ev.Observed = d.bool(fieldObserved)
	switch ev.Kind {
	case ToolCall, ToolResult, SpawnResult, SpawnResume:
		d.readCall(host)
	case Prompt:
		d.readPrompt()
	case SessionStart:
		d.readSessionStart()
	case ChildStart:
		if ev.SpawnBinding = d.string(fieldSpawnBinding); ev.SpawnBinding != "" && ev.PromptID != "" {
			d.refuse("child_start takes spawn_binding or prompt_id, not both")
		}
	}
}

func (d *Decoder) readCall(host *hosts.Host) {
	ev := &d.event
	ev.Tool, ev.Arguments = d.string(fieldTool), d.object(fieldArguments)
	ev.CallID, ev.Cwd, ev.SpawnedID = d.string(fieldCallID), d.string(fieldCwd), d.string(fieldSpawnedID)
	ev.EmptyCallID = ev.CallID == "" && d.present.has(fieldCallID)

	tool, role, known := host.Canonical(d.tool[:0], ev.Tool)
	if d.tool, ev.Canonical, ev.Role = tool, borrow(tool), role; !known {
		d.refuse("%.100q is not how the adapter %s spells a tool; it writes %s", ev.Tool, host.Name, host.Raw("mcp/SERVER/TOOL"))
	}
	if role != hosts.Spawn && (ev.SpawnedID != "" || ev.Value != "") {
		d.refuse("spawned_id and value are only for a tool that spawns one child, which %.100q does not", ev.Tool)
	}
	if d.present.has(fieldRuling) {
		d.readRuling(host, role)
	}
	if d.object(fieldOutcome) != nil {
		d.readOutcome()
	}
}

func (d *Decoder) readRuling(host *hosts.Host, role hosts.Role) {
	if !host.Rulings {
		d.refuse("the adapter %s takes no ruling: its reviews go through /mcp", host.Name)
	} else if role != hosts.Control {
		d.refuse("ruling is only for %s", host.Raw(hosts.ControlID))
	}
	ev := &d.event
	ev.Ruling, ev.Reviewer = d.oneOf(fieldRuling, Approve, Deny), d.string(fieldReviewer)
	ev.GrantWhole = d.bool(fieldGrantWhole) && ev.Ruling == Approve
}

func (d *Decoder) readOutcome() {
	outcome := &d.event.Outcome
	outcome.Status = Status(d.oneOf(fieldStatus, string(Success), string(Failure), string(SuccessWithoutBody), string(Indeterminate)))
	switch has := d.present & (1<<fieldBody | 1<<fieldMessage); outcome.Status {
	case "":
		d.refuse("outcome needs a status")
	case Success:
		if has == 1<<fieldBody {
			outcome.Body = d.value(fieldBody)
		} else {
			d.refuse("the outcome success has a body and no message")
		}
	case Failure:
		if d.message, outcome.Message = d.string(fieldMessage), &d.message; has != 1<<fieldMessage {
			d.refuse("the outcome failure has a message and no body")
		}
	default:
		if has != 0 {
			d.refuse("the outcome %s has neither body nor message", outcome.Status)
		}
	}
}

func (d *Decoder) readPrompt() {
	ev := &d.event
	d.promptText = d.string(fieldText)
	ev.Text, ev.Settles, ev.Title = &d.promptText, d.string(fieldSettles), d.title()
	if d.object(fieldPeer) == nil {
		return
	}
	d.peer, ev.Peer = Peer{Frame: d.oneOf(fieldFrame, "parsed", "malformed")}, &d.peer
	if d.present.has(fieldPeerBody) {
		d.peerBody, d.peer.Body = d.string(fieldPeerBody), &d.peerBody
		if len(d.peerBody) > MaxPeerMessage && d.fault == nil {
			d.fault = &Error{StatusTooLarge, fmt.Sprintf("the peer message is larger than the limit of %d KiB", MaxPeerMessage>>10)}
		}
	}
	if d.peer.Frame == "" || (d.peer.Frame == "parsed") != (d.peer.Body != nil) {
		d.refuse(`peer must be {"frame":"parsed","body":TEXT} or {"frame":"malformed"}`)
	}
}

func (d *Decoder) readSessionStart() {
	ev := &d.event
	ev.Address, ev.Title, ev.Launch = d.string(fieldAddress), d.title(), d.string(fieldLaunch)
	ev.Start = d.oneOf(fieldStart, "startup", "resume", "clear", "compact", "fork")
	ev.ForkedFrom, ev.Principal = d.string(fieldForkedFrom), d.string(fieldPrincipal)
	if d.present.has(fieldAddress) && !ValidAddress(ev.Address) {
		d.refuse(`address must be "uds:" or "pipe:" and a path, without control characters`)
	}
	if d.present.has(fieldLaunch) && !ValidLaunch(ev.Launch) {
		d.refuse("launch must be 1 to %d letters, digits and hyphens", maxLaunch)
	}
	if ev.ForkedFrom != "" && (ev.Launch == "" || ev.Start != "fork") {
		d.refuse(`forked_from needs launch and the start "fork"`)
	}
}

func (d *Decoder) title() string {
	title := d.string(fieldTitle)
	if d.present.has(fieldTitle) && !ValidTitle(title) {
		d.refuse("title must be 1 to %d characters, without control characters", maxTitle)
	}
	return strings.TrimSpace(title)
}

// ValidTitle reports whether an envelope may carry this title.
func ValidTitle(title string) bool {
	title = strings.TrimSpace(title)
	return title != "" && utf8.RuneCountInString(title) <= maxTitle && !strings.ContainsFunc(title, unicode.IsControl)
}

// ValidAddress reports whether an envelope may carry this peer address.
func ValidAddress(address string) bool {
	scheme, path, _ := strings.Cut(address, ":")
	return (scheme == "uds" || scheme == "pipe") && path != "" && !strings.ContainsFunc(path, unicode.IsControl)
}

// ValidLaunch reports whether an envelope may carry this launch id.
func ValidLaunch(launch string) bool {
	foreign := func(r rune) bool {
		return r != '-' && (r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r))
	}
	return launch != "" && len(launch) <= maxLaunch && !strings.ContainsFunc(launch, foreign)
}
