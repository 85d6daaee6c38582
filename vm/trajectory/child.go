package trajectory

import (
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/plan"
	"github.com/appa-lang/appa/vm/schema"
)

const nothingConfirmed = "returned nothing that could be checked, so nothing is confirmed: do not assume that it did its task."

func (s *Stepper) childStart(known bool) {
	switch {
	case !known:
		if reason := s.bindChild(); reason != "" {
			s.refuse("spawn_not_taken", reason)
			return
		}
	case s.me.Ended:
		s.refuse("trajectory_ended", "this subagent has ended")
		return
	default:
		s.reenter()
	}
	s.takeInventory()
	s.listRoutes()
	s.decision.Verdict = Ack
	if sanitizer := s.route(s.me.Return.Sanitizer); s.me.Return.Schema != "" {
		s.answer(Context, "[appa] Your final answer must be one JSON value, with no other text, that fits this schema: ", s.me.Return.Schema)
	} else if sanitizer != nil {
		s.answer(Context, "[appa] Your final answer passes through the sanitizer ", sanitizer.Name,
			". If that changes it, you will be asked to answer again with exactly the cleaned text.")
	}
}

// reenter gives a child what its parent has read since, as the parent may now be talking to it.
func (s *Stepper) reenter() {
	parent, _ := s.family.actors.get(ID{}, s.me.Parent)
	s.me.Echo, s.me.EchoLabel, s.me.Running = ID{}, vm.Label{}, true
	if !s.narrow(parent.Label, "a message from its parent") {
		s.save()
	}
}

func (s *Stepper) spawnResume(known bool) {
	ev := s.event
	child, started := s.family.actors.get(ID{}, idOf(ev.SpawnedID))
	calls := s.family.calls.in(s.id)
	open, isOpen := calls[child.SpawnCall]
	if !known || !started || child.Ended || len(calls) != 1 || !isOpen || open.Role != Spawn || open.detail().Binding != child.Binding ||
		!s.parse(ev.Tool, ev.RawTool, ev.Role, ev.Arguments) || s.proposal.digest() != open.Digest {
		s.block("only a trajectory's one open call, a spawn that is bound to this subagent, can be resumed")
		return
	}
	s.me.Marked = false
	s.save()
	s.as(idOf(ev.SpawnedID), s.reenter)
	s.decision.Verdict = Ack
}

// childReturn judges child_end, and child_return, which is the same check in mid-run.
func (s *Stepper) childReturn(known bool) {
	ev := s.event
	known = known || ev.SpawnCall != "" && s.bindChild() == ""
	withheld := strings.TrimSpace(ev.Value) == WithheldReturn
	if s.decision.Verdict = Ack; !known || s.me.Ended || s.me.Name == "" {
		switch _, crossed := s.family.crossed.get(s.id, digestOf(ev.Value)); {
		case withheld || s.me.Ended && (ev.Value == "" || crossed):
		case s.me.Ended:
			s.block("this subagent has ended")
		default:
			s.block("this subagent was never started")
		}
		return
	}
	s.logDigest(ev.Value)
	value, idle := digestOf(ev.Value), len(s.family.calls.in(s.id)) == 0
	// Once the child has read more, its choice among earlier returns would tell the parent something.
	if then, crossed := s.family.crossed.get(s.id, value); crossed && (value == s.me.Last || then.At == int64(s.me.Epoch)) {
		if s.me.Running && idle && value == s.me.Last && ev.Kind == ChildEnd {
			s.rest()
		}
		return
	}
	if ev.Kind == ChildReturn && !idle {
		s.block("a subagent cannot return while one of its calls is open")
		return
	}
	if ev.Kind == ChildEnd {
		s.endTurn()
	}
	switch {
	case ev.Value == "" || withheld:
		s.me.Ended, s.entry.Note = true, NoteEnded
		s.rest()
		s.dropStops()
		s.tellParent(nothingConfirmed)
	case value == s.me.Echo:
		s.cross(value, s.me.EchoLabel)
	default:
		s.checkReturn(value)
	}
}

// rest marks a child as not running. No turn_end will come to delete what was kept for it.
func (s *Stepper) rest() {
	s.me.Running = false
	s.save()
	s.dropKept()
}

func (s *Stepper) childName() string { return "the subagent " + string(vm.AppendBrief(nil, s.me.Name)) }

func (s *Stepper) tellParent(news string) {
	line := "T" + s.childName()[1:] + " " + news
	s.as(s.me.Parent, func() { s.notify(line) })
}

func (s *Stepper) checkReturn(value ID) {
	label, text := s.me.Label, s.event.Value
	sanitizer := s.route(s.me.Return.Sanitizer)
	if sanitizer != nil {
		var applies bool
		if label, applies = s.planner.Sanitize(sanitizer, label); s.planner.Fault != "" {
			s.block("the return was not checked: ", s.planner.Fault, ". This is a fault, not a verdict; return again")
			return
		} else if !applies {
			s.blockReturn("the sanitizer " + sanitizer.Name + " (" + s.policy.DescribeMove(sanitizer) + ") does not apply at your label")
			return
		}
	}
	if s.me.Return.Floor.NarrowedBy(label) {
		s.blockReturn("it would be at " + s.policy.Describe(label) + ", below what your parent accepts (" + s.policy.Describe(s.me.Return.Floor) + ")")
		return
	}
	if sanitizer != nil {
		var fault string
		if plan.IsAttest(sanitizer) {
			text, fault = attest(s.me.Return.Schema, text)
		} else if text, fault = s.sanitize(sanitizer, vm.SanitizerRequest{Body: text}); fault != "" {
			fault += ". This is a fault, not a verdict; return again"
		} else if text == "" {
			fault = "the sanitizer left nothing of the return; answer with only this line: " + WithheldReturn
		}
		if fault != "" {
			s.block(fault)
			return
		}
	}
	if text == s.event.Value {
		s.cross(value, label)
		return
	}
	s.me.Echo, s.me.EchoLabel = digestOf(text), label
	s.save()
	s.decision.Verdict, s.decision.Text = ReturnValue, text
}

// blockReturn refuses a return that no other wording could mend.
func (s *Stepper) blockReturn(why string) {
	s.block("your return cannot cross: ", why, ". Answer with only this line: ", WithheldReturn)
}

// attest returns a value in canonical form if it fits a return schema.
func attest(schemaText, text string) (value, fault string) {
	shape, err := schema.Return([]byte(schemaText))
	var args vm.Args
	if err == nil && args.Parse([]byte(text)) != nil {
		return "", "your return must be one JSON value, with no other text, that fits this schema: " + schemaText
	}
	if err == nil {
		err = shape.Validate(args.Root())
	}
	if err != nil {
		return "", "your return does not fit its schema: " + err.Error() + ". The schema: " + schemaText
	}
	return string(canonical([]byte(text))), ""
}

func (s *Stepper) cross(value ID, label vm.Label) {
	s.me.Last, s.me.Echo, s.me.EchoLabel = value, ID{}, vm.Label{}
	s.me.Running = s.event.Kind != ChildEnd
	s.save()
	s.family.crossed.put(&s.tx, tagCrossed, s.id, value, stamp{int64(s.me.Epoch)})
	// A fan-out's script may put this return in the prompt of any child that it starts later.
	if row, ok := s.family.spawns.get(ID{}, s.me.Binding); ok && row.Label.NarrowedBy(label) {
		row.Label = row.Label.Combine(label)
		s.family.spawns.put(&s.tx, tagSpawn, ID{}, s.me.Binding, row)
	}
	// The cause names only the child: its calls' arguments have not crossed.
	cause := "the return of " + s.childName()
	s.as(s.me.Parent, func() {
		if s.narrow(label, cause) && s.policy.Children.Default != nil {
			s.notify("T" + cause[1:] + " narrowed this session to " + s.policy.Describe(s.me.Label) + "." + s.routeAdvice())
		}
	})
}

// spawnResult lets the parent have only what its child's return check let cross, and returns how the call ended.
func (s *Stepper) spawnResult(open *call, binding ID) Status {
	ev := s.event
	if _, waiting := s.family.spawns.get(ID{}, binding); waiting && ev.SpawnedID != "" && !s.isChild(ev.SpawnedID) {
		s.openChild(ev.SpawnedID, binding)
	}
	child, _ := s.family.actors.get(ID{}, idOf(ev.SpawnedID))
	if succeeded := ev.Status == Success || ev.Status == SuccessWithoutBody; !succeeded && ev.SpawnedID == "" {
		child = s.childOf(binding)
	} else if child.Binding != binding {
		if child = s.childOf(binding); !s.replaceable() && child.Name != "" {
			s.narrow(s.knowledge(&child).Combine(open.Delta), "a subagent's failure")
		}
		s.block("the result does not name the subagent that this call started")
		return Failure
	}
	if child.Name == "" {
		s.admit(open)
		return ev.Status
	}
	if ev.Status != Success || ev.Value != "" {
		s.as(idOf(child.Name), s.rest)
	}
	var body string
	switch {
	case !s.replaceable():
		s.narrow(s.knowledge(&child), "a subagent's failure")
		s.admit(open)
	case ev.Value != "" && digestOf(ev.Value) == child.Last && ev.Status == Success:
		s.narrow(open.Delta, open.detail().Cause)
		if s.decision.Verdict = Ack; json.Unmarshal([]byte(ev.Body), &body) != nil || body != ev.Value {
			s.decision.Verdict, s.decision.Text = DeliverValue, ev.Value
		}
	case ev.Value != "" && strings.TrimSpace(ev.Value) != WithheldReturn:
		s.block("this is not the return that was checked, so nothing is confirmed: do not assume that the subagent did its task")
	case ev.Value != "" || child.Ended && child.Last == (ID{}) || s.me.Label.NarrowedBy(s.knowledge(&child)) || child.Return.Sanitizer != 0 && !child.Running:
		s.answer(ReplaceOutput, "[appa] The subagent ", nothingConfirmed)
		s.forgetNotice(child.Name)
	default:
		// The child knows nothing that the parent may not, so whatever the host says of it is harmless.
		s.admit(open)
	}
	return ev.Status
}

// knowledge is the label of a child's text that no return check has seen: its open calls' output may have reached it.
func (s *Stepper) knowledge(child *actor) vm.Label {
	label := child.Label
	for _, open := range s.family.calls.in(idOf(child.Name)) {
		label = label.Combine(open.Delta)
	}
	return label
}

// forgetNotice drops the line on an empty return that the answer itself now gives.
func (s *Stepper) forgetNotice(child string) {
	line := prefix + "The subagent " + string(vm.AppendBrief(nil, child)) + " " + nothingConfirmed + "\n"
	if strings.Contains(s.me.Notice, line) {
		s.me.Notice = strings.Replace(s.me.Notice, line, "", 1)
		s.save()
	}
}
