package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/adapters/hosts"
	"github.com/appa-lang/appa/adapters/inventory"
	"github.com/appa-lang/appa/adapters/wire"
	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/trajectory"
)

var roles = [...]trajectory.Role{
	hosts.Ordinary: trajectory.Ordinary, hosts.Control: trajectory.Control, hosts.Spawn: trajectory.Spawn,
	hosts.FanOut: trajectory.FanOut, hosts.SendPeer: trajectory.SendPeer, hosts.ReadPeer: trajectory.ReadPeer,
}

// Handle decides a well-formed event for the token named owner, or "" for any.
// The event's strings may be borrowed, and the reply is good only during the callback.
func (e *Engine) Handle(ctx context.Context, owner string, ev *wire.Event, reply func(*wire.Reply)) {
	w := e.begin(ctx, owner)
	defer w.end()
	if ev.Kind == wire.Ping {
		w.reply = wire.Reply{Protocol: wire.Protocol, Decision: wire.Ack}
	} else {
		w.setReply(w.handle(ev))
	}
	reply(&w.reply)
}

// Judge gives the reply that an event would get, and changes nothing.
func (e *Engine) Judge(ctx context.Context, ev *wire.Event, reply func(*wire.Reply)) {
	w := e.begin(ctx, "")
	defer w.end()
	w.dry = true
	w.setReply(w.handle(ev))
	reply(&w.reply)
}

func (w *worker) handle(ev *wire.Event) (*trajectory.Decision, error) {
	if err := w.translate(ev); err != nil {
		return nil, err
	}
	if ev.Kind == wire.SessionStart {
		return w.startSession(ev)
	}
	return w.decide(w.rootID(ev.RootID))
}

// translate fills the worker's event, which is empty between events.
func (w *worker) translate(ev *wire.Event) (err error) {
	host, t := w.config.Host, &w.event
	t.Kind, t.Child, t.Observed = trajectory.Kind(ev.Kind), ev.ChildID, ev.Observed
	t.Tool, t.RawTool, t.Role, t.Arguments = ev.Canonical, ev.Tool, roles[ev.Role], ev.Arguments
	t.CallID, t.EmptyCallID, t.Cwd = ev.CallID, ev.EmptyCallID, ev.Cwd
	t.Status, t.Body = trajectory.Status(ev.Outcome.Status), vm.Borrow(ev.Outcome.Body)
	t.SpawnBinding, t.SpawnCall, t.PromptID, t.SpawnedID, t.Value = ev.SpawnBinding, ev.SpawnCallID, ev.PromptID, ev.SpawnedID, ev.Value
	t.Settles, t.Address, t.Title, t.Launch = ev.Settles, ev.Address, ev.Title, ev.Launch
	if ev.Kind == wire.SpawnResult {
		t.Kind = trajectory.ToolResult
	}
	if ev.Outcome.Message != nil {
		t.Body = *ev.Outcome.Message
	}
	if ev.Tool != "" && ev.Canonical == "" {
		var role hosts.Role
		var known bool
		if w.tool, role, known = host.Canonical(w.tool[:0], ev.Tool); !known {
			return refuse("undeclared_tool", "the adapter "+host.Name+" does not spell a tool so")
		}
		t.Tool, t.Role = vm.Borrow(w.tool), roles[role]
	}
	if ev.Kind == wire.ToolCall && host.NamedChildren != nil {
		t.NamedChildren = host.NamedChildren(ev.Arguments)
	}
	if ev.Ruling != "" && host.Rulings {
		t.Ruling = &vm.Ruling{Approve: ev.Ruling == wire.Approve, Whole: ev.GrantWhole, By: ev.Reviewer, How: "ruling"}
		if t.Ruling.By == "" {
			t.Ruling.By = w.owner
		}
	}
	if t.Peer = ev.Peer != nil; t.Peer && ev.Peer.Body != nil {
		t.Body = *ev.Peer.Body
	} else if t.Peer && ev.Text != nil {
		t.Body, t.MalformedPeer = *ev.Text, true
	}
	if len(ev.Inventory) > 0 {
		if w.inventory, err = inventory.Parse(ev.Inventory); err != nil {
			return &refusal{"inventory_refused", err}
		}
		for _, tool := range w.inventory.Tools {
			t.Inventory = append(t.Inventory, trajectory.Tool(tool))
		}
	}
	return nil
}

func (w *worker) setReply(d *trajectory.Decision, err error) {
	r := &w.reply
	*r = wire.Reply{}
	if r.Protocol = wire.Protocol; err != nil {
		r.Decision = wire.Refuse
		r.Class, r.Detail = w.explain(err)
		return
	}
	r.Decision, r.Text, r.SpawnBinding, r.Offers = wire.Decision(d.Verdict), d.Notice, d.Binding, offersOf(d)
	switch d.Verdict {
	case trajectory.Ack, trajectory.AllowCall, trajectory.PassControl:
		return
	case trajectory.Context:
		r.Text = d.Text
	case trajectory.DenyCall:
		r.Feedback = d.Text
	case trajectory.DeliverValue, trajectory.ReturnValue:
		r.Value = d.Text
	case trajectory.ReplaceOutput:
		r.Output = d.Text
	case trajectory.Block:
		r.Reason = d.Text
	default:
		r.Decision, r.Class, r.Detail = wire.Refuse, d.Class, d.Text
	}
	r.Review = reviewsOf(d)
	w.reasons = slices.Grow(w.reasons[:0], len(d.Reasons))[:len(d.Reasons)]
	for i := range d.Reasons {
		from, to := &d.Reasons[i], &w.reasons[i]
		to.Kind, to.Text, to.Rule, to.Value, to.Cause = from.Kind, from.Text, from.Rule, from.Value, from.Cause
	}
	r.Reasons = w.reasons
}

func reviewsOf(d *trajectory.Decision) (reviews []wire.Review) {
	for _, review := range d.Reviews {
		reviews = append(reviews, wire.Review(review))
	}
	return reviews
}

func offersOf(d *trajectory.Decision) (offers []wire.Offer) {
	for _, o := range d.Offers {
		offer := wire.Offer{ID: o.ID, Kind: o.Kind, Authorities: o.Authorities, Sanitizer: o.Sanitizer, Withholds: o.Withholds}
		switch {
		case o.Target != "":
			offer.InputSanitizer = &wire.InputSanitizer{Name: o.Sanitizer, Target: string([]byte(o.Target)), Description: o.Hint}
		case o.Returns && o.Sanitizer == "":
			offer.Returns = jsontext.Value(`"as_spoken"`)
		case o.Returns:
			quoted, _ := jsontext.AppendQuote([]byte(`{"sanitizer":`), o.Sanitizer)
			offer.Returns = append(quoted, '}')
		}
		offers = append(offers, offer)
	}
	return offers
}

// Probe tests requirements, written as appa.toml's `requires` in JSON, against a trajectory. It changes nothing.
func (e *Engine) Probe(ctx context.Context, rootID, childID string, requires []byte) (wire.Reply, error) {
	// Not from the pool: the reply lives on in the worker's memory.
	w := e.newWorker()
	w.ctx, w.dry, w.event = ctx, true, trajectory.Event{Kind: trajectory.Probe, Child: childID, Tool: "appa/do_something", Arguments: requires}
	if w.setReply(w.decide(w.rootID(rootID))); w.reply.Decision == wire.Refuse {
		return w.reply, errors.New(w.reply.Detail)
	}
	return w.reply, nil
}
