package trajectory

import (
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/codec"
	"github.com/appa-lang/appa/vm/plan"
)

// receipt is what is left of a closed call: enough to know its id, and to answer its result again.
type receipt struct {
	Turn       uint32
	Status     Status
	Call, Body ID
	// Kept says that the answer was not a plain ack, and is stored.
	Kept bool
}

func (r *receipt) code(c *codec.Codec) {
	codec.Uint(c, &r.Turn)
	codec.String(c, &r.Status)
	c.Fixed(r.Call[:])
	c.Fixed(r.Body[:])
	c.Flags(&r.Kept)
}

func (s *Stepper) toolResult(known bool) {
	ev := s.event
	if ev.Role == Control {
		s.decision.Verdict = Ack
		return
	}
	if !known && (ev.SpawnCall == "" || s.bindChild() != "") {
		s.block("this subagent was never started")
		return
	}
	got := receipt{Turn: s.me.Turn, Status: ev.Status, Body: s.logDigest(ev.Body)}
	if ev.Value != "" || ev.SpawnedID != "" {
		got.Body = digestOf(string(got.Body[:]) + ev.SpawnedID + "\x00" + ev.Value)
	}
	key := callKey(ev.CallID)
	open, isOpen := s.family.calls.get(s.id, key)
	if calls := s.family.calls.in(s.id); ev.CallID == "" && len(calls) == 1 {
		for key, open = range calls {
			isOpen = true
		}
	}
	// Only a call with more to it, or one that raced a write, looks at its arguments again.
	plain := isOpen && !ev.EmptyCallID && open.More == nil && !s.racedWrite(&open) && open.spelling == spelling(ev.Tool, ev.Arguments)
	if !plain && (!s.parse(ev.Tool, ev.RawTool, ev.Role, ev.Arguments) || !isOpen || ev.EmptyCallID || open.Digest != s.proposal.digest()) {
		got.Call = s.proposal.key()
		s.strayResult(got, isOpen)
		return
	}
	got.Call = keyOf(open.Digest)
	s.entry.Call = open.Seq
	status := ev.Status
	if binding := open.detail().Binding; binding != (ID{}) && open.Role == Spawn {
		status = s.spawnResult(&open, binding)
	} else {
		s.admit(&open)
	}
	if got.Kept = s.decision.Verdict != Ack; got.Kept {
		s.keepAnswer(key)
	}
	s.closeCall(key, &open, status, got)
	if ev.CallID == "" && key != (ID{}) { // it would be resent without the id too
		if s.putReceipt(ID{}, got); got.Kept {
			s.keepAnswer(ID{})
		}
	}
	if ev.Status != Failure && s.decision.Verdict != Block {
		s.tellNotice()
	}
}

func (s *Stepper) closeCall(key ID, open *call, status Status, got receipt) {
	s.family.calls.remove(&s.tx, tagCall, s.id, key)
	if len(open.detail().Screens) > 0 {
		s.setRecord(s.ownKey(recordSearch, s.id, key), nil)
	}
	for e := range unpackEffects(open.Effects) {
		s.settle(e, status)
	}
	// A fan-out that has succeeded may go on starting children in the background.
	if binding := open.detail().Binding; binding != (ID{}) && (open.Role == Spawn || status == Failure || status == Indeterminate) {
		s.family.spawns.remove(&s.tx, tagSpawn, ID{}, binding)
	}
	s.putReceipt(key, got)
}

func (s *Stepper) putReceipt(key ID, got receipt) {
	c := codec.Writer(s.packed[:0])
	got.code(&c)
	s.packed = c.Written()
	s.setRecord(s.ownKey(recordReceipt, s.id, key), s.packed)
}

// abandon closes a call that will not report. Its output may have reached the model, so its raw delta applies.
func (s *Stepper) abandon(key ID) {
	if open, ok := s.family.calls.get(s.id, key); ok {
		s.narrow(open.Delta, open.detail().Cause)
		if len(open.detail().Screens) > 0 {
			s.exposeSearch(key, &open)
		}
		if s.racedWrite(&open) {
			s.narrow(s.family.header().Written, "a file that was written during an unreported call")
		}
		if binding := open.detail().Binding; binding != (ID{}) && open.Role == Spawn {
			if child := s.childOf(binding); child.Running {
				s.narrow(s.knowledge(&child), "a subagent that was cut short")
			}
		}
		s.closeCall(key, &open, Indeterminate, receipt{})
	}
}

func (s *Stepper) abandonCalls() {
	for _, key := range sortedKeys(s.family.calls.in(s.id)) {
		s.abandon(key)
	}
}

// strayResult answers a result that closes no call.
func (s *Stepper) strayResult(got receipt, otherOpen bool) {
	ev := s.event
	var earlier receipt
	key := callKey(ev.CallID)
	if !ev.EmptyCallID && s.record(s.ownKey(recordReceipt, s.id, key), earlier.code) {
		if got.Kept = earlier.Kept; earlier == got && (!got.Kept || s.repeatAnswer(key)) {
			if !got.Kept {
				s.decision.Verdict = Ack
			}
			return
		}
	}
	if s.proposal.err == nil {
		s.run(s.lastCwd(key), true)
	}
	c := s.proposal.contract
	if c != nil && c.ProviderRun {
		s.narrow(s.rawDelta(), s.describeCall())
		for e := range unpackEffects(s.reserve(c.Effects)) {
			s.settle(e, ev.Status)
		}
		s.decision = Decision{Verdict: Ack}
		return
	}
	if !s.replaceable() {
		s.narrow(s.rawDelta(), s.describeCall()) // the block below cannot hold the text back
		s.decision = Decision{}
	}
	if otherOpen {
		s.block("the result does not repeat the tool and arguments of its call")
	} else {
		s.block("the result belongs to no open call")
	}
}

// replaceable reports whether the host can hold back the text of the event's outcome.
func (s *Stepper) replaceable() bool {
	return s.event.Status == Success || s.event.Status == SuccessWithoutBody || s.Host.ReplacesFailures
}

func (s *Stepper) lastCwd(key ID) string {
	open, _ := s.family.calls.get(s.id, key)
	return open.Cwd
}

// admit decides what of an open call's outcome the model gets, and at which label.
func (s *Stepper) admit(open *call) {
	ev, d := s.event, open.detail()
	delta, cause := open.Delta, d.Cause
	if s.racedWrite(open) {
		s.rereadFiles(open)
	}
	replaceable := s.replaceable()
	switch {
	case ev.Status == SuccessWithoutBody:
		s.answer(ReplaceOutput, "[appa] The call succeeded, but its result was not carried, so it is not shown.")
		return
	case d.Action == plan.Withhold && replaceable:
		s.answer(ReplaceOutput, "[appa] The result is withheld, as you chose. The call's outcome: ", string(ev.Status), ".")
		return
	case (d.Action == plan.Clean || d.Confined) && replaceable && ev.Status == Indeterminate:
		s.answer(ReplaceOutput, "[appa] The call's outcome is unknown, and its output is withheld.")
		return
	}
	text := ev.Body
	if len(d.Screens) > 0 {
		text = s.screen(open, replaceable && d.Confined)
	}
	if d.Action == plan.Clean && replaceable {
		held := stop{Tool: strings.Clone(ev.Tool), RawTool: strings.Clone(ev.RawTool), Value: delta, Tags: d.Tags, Narrowing: d.Narrowing, Cause: cause}
		var fault string
		if text, fault = s.clean(&held, d.Sanitizer, text); fault != "" {
			s.answer(ReplaceOutput, "[appa] ", fault, ", so the result is withheld. This is a fault, not a verdict. The call has run.")
			return
		}
		if s.hold(held, text) {
			s.decision.Verdict = ReplaceOutput
			return
		}
		delta = held.Value
	}
	s.narrow(delta, cause)
	if s.decision.Verdict = Ack; text != ev.Body {
		s.decision.Verdict, s.decision.Text = DeliverValue, text
	}
}

// clean passes a value through an output sanitizer, and moves held's label with it.
func (s *Stepper) clean(held *stop, index uint32, text string) (cleaned, fault string) {
	sanitizer := &s.policy.Sanitizers[index]
	// It was found to apply when it was offered, and the value's label has not changed since.
	held.Value, held.Rewrites = plan.Moved(sanitizer, held.Value), append(slices.Clip(held.Rewrites), index)
	return s.sanitize(sanitizer, vm.SanitizerRequest{Tool: held.Tool, Body: text})
}

// hold keeps back a cleaned value that still narrows, with offers, and reports whether it did.
func (s *Stepper) hold(held stop, text string) bool {
	s.situate(held.Tool, nil)
	after := s.me.Label.Combine(held.Value)
	stops, belowFloor := s.planner.Stops(held.Narrowing, &s.situation, after)
	if !stops {
		return false
	}
	held.Held, held.Offers = true, nil
	for _, p := range s.planner.Cleanings(&s.situation, held.Tags, held.Value, held.Rewrites) {
		held.Offers = append(held.Offers, offer{Plan: p})
	}
	if !belowFloor {
		held.Offers = append(held.Offers, offer{Plan: plan.Plan{Action: plan.Accept}})
	}
	if s.numberOffers(held.Offers); len(held.Offers) > 0 {
		key := s.derive("held", s.family.Seq, 0)
		held.Call = sha256.Sum256(key[:])
		s.putStop(keyOf(held.Call), held, text)
	}
	s.explainHold(&held, after, belowFloor)
	return true
}

func (s *Stepper) takeHeld(st *stop, taken offer, text string) {
	held := *st
	if taken.Plan.Action == plan.Clean {
		var fault string
		if text, fault = s.clean(&held, taken.Plan.Sanitizer, text); fault != "" {
			s.noAnswer(fault)
			return
		}
	}
	s.dropStop(keyOf(st.Call))
	if taken.Plan.Action == plan.Clean && s.hold(held, text) {
		s.decision.Verdict = Blocked
		return
	}
	s.narrow(held.Value, held.Cause)
	s.decision.Verdict, s.decision.Text = Delivered, text
}

// notify leaves a line for the actor's model, which it gets with its next prompt or result.
func (s *Stepper) notify(line string) {
	const longest = 8 << 10
	for s.me.Notice += prefix + line + "\n"; len(s.me.Notice) > longest; {
		_, s.me.Notice, _ = strings.Cut(s.me.Notice, "\n")
	}
	s.save()
}

func (s *Stepper) tellNotice() {
	if s.me.Notice == "" {
		return
	}
	d := &s.decision
	if d.Notice = strings.TrimSuffix(s.me.Notice, "\n"); d.Verdict == Ack && s.Host.Notices {
		d.Verdict, d.Text, d.Notice = Context, d.Notice, ""
	}
	s.me.Notice = ""
	s.save()
}
