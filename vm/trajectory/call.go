package trajectory

import (
	"slices"
	"strings"
	"time"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/plan"
)

// approvalLife is how long an approval, and the members it was judged on, stand.
const approvalLife = int64(time.Hour)

func (s *Stepper) toolCall(known bool) {
	ev := s.event
	if !known {
		if reason := s.bindChild(); reason != "" {
			s.reject("lifecycle", 0, reason)
			return
		}
	}
	if ev.Observed {
		s.observe()
		return
	}
	s.takeInventory()
	key := callKey(ev.CallID)
	isOpen := s.family.calls.has(s.id, key)
	closed := ev.ClosedID
	if s.me.Marked {
		s.endTurn()
		isOpen, closed = false, closed || isOpen && ev.CallID != ""
	}
	if s.me.Name != "" && !s.me.Running && !s.me.Ended {
		s.me.Running = true
		s.save()
	}
	switch {
	case s.me.Ended:
		s.reject("lifecycle", 0, "this subagent has ended")
	case ev.Role == Control:
		s.control()
	case ev.EmptyCallID:
		s.reject("lifecycle", 0, "the call id is empty")
	case closed:
		s.reject("lifecycle", 0, "this call id belongs to a call that is over")
	case isOpen && ev.CallID != "":
		s.callAgain(key)
	case s.family.calls.has(s.id, ID{}) || ev.CallID == "" && len(s.family.calls.in(s.id)) > 0:
		s.reject("lifecycle", 0, "another call is open, and calls may overlap only if all have ids")
	case slices.ContainsFunc(ev.NamedChildren, s.isChild):
		s.reject("deny", 0, "the arguments name a subagent's transcript or output file, and its work reaches you only as its return")
	default:
		s.judge(key)
	}
}

// callAgain answers a resent call, which acts once.
func (s *Stepper) callAgain(key ID) {
	ev := s.event
	open, _ := s.family.calls.get(s.id, key)
	switch {
	case !s.parse(ev.Tool, ev.RawTool, ev.Role, ev.Arguments) || s.proposal.digest() != open.Digest || ev.Cwd != open.Cwd:
		s.reject("lifecycle", 0, "this call id belongs to another call that is still open")
	case open.Epoch != s.me.Epoch:
		s.reject("lifecycle", 0, "this call was allowed at an earlier label; propose it under a new call id")
	default:
		s.decision.Verdict, s.decision.Binding, s.entry.Call = AllowCall, bindingText(open.detail().Binding), open.Seq
	}
}

func (s *Stepper) judge(key ID) {
	s.proposeEvent()
	earlier := s.earlierStop()
	if earlier != nil {
		s.reuseAnswers(earlier, earlier.Approved)
	}
	if !s.complete() || s.forks() && !s.maySpawn() {
		return
	}
	var rewrites []uint32
	if earlier != nil {
		rewrites = earlier.Rewrites
	}
	v := s.check(rewrites)
	if v == nil {
		return
	}
	var approval *stop
	if earlier != nil && s.permits(earlier, key, v) {
		approval = earlier
	}
	if approval == nil && (!v.Clear() || s.needsReturn()) {
		s.stopCall(v, earlier)
		return
	}
	if s.release(key, v, approval) && earlier != nil {
		s.dropStop(s.proposal.key())
	}
}

// earlierStop returns the stop of this exact call, unless it is an approval that has run out.
func (s *Stepper) earlierStop() *stop {
	stops := s.family.stops.in(s.id)
	if len(stops) == 0 || s.proposal.err != nil {
		return nil
	}
	if _, ok := stops[s.proposal.key()]; !ok {
		return nil
	}
	earlier := stops[s.proposal.key()]
	if earlier.Call != s.proposal.digest() || earlier.Cwd != s.proposal.cwd || earlier.Approved && s.event.Time-earlier.Time > approvalLife {
		return nil
	}
	return &earlier
}

// permits reports whether a stop lets the call through at this verdict.
func (s *Stepper) permits(earlier *stop, key ID, v *plan.Verdict) bool {
	if earlier.Action == plan.Clean {
		// A file may have changed since, so that the chosen sanitizer no longer applies to the result.
		c, chosen := s.proposal.contract, plan.Plan{Action: plan.Clean, Sanitizer: earlier.Sanitizer}
		if !slices.ContainsFunc(s.planner.Cleanings(&s.situation, c.Tags, c.Delta, nil), chosen.Equal) {
			return false
		}
	}
	if earlier.Approved {
		// With its gaps gone, an approval still holds the agent's choice of how to take the result.
		return earlier.Print == v.Fingerprint() || len(v.Gaps) == 0 && (!v.Stops || s.me.Label.Combine(earlier.Value) == v.After)
	}
	return earlier.Repeatable && key != ID{} && key != earlier.CallID && earlier.Print == v.Fingerprint()
}

func (s *Stepper) release(key ID, v *plan.Verdict, approval *stop) bool {
	p, c := &s.proposal, s.proposal.contract
	open := call{Digest: p.digest(), Delta: c.Delta, Cwd: s.Machine.Intern(p.cwd), Seq: s.family.Seq, Epoch: s.me.Epoch, Role: p.role}
	open.spelling = spelling(p.tool, p.arguments)
	detail := func() *callDetail {
		if open.More == nil {
			open.More = new(callDetail)
		}
		return open.More
	}
	if s.forks() {
		var ok bool
		if detail().Binding, ok = s.releaseSpawn(key, approval); !ok {
			return false
		}
		s.decision.Binding = bindingText(open.More.Binding)
	}
	if v.After != s.me.Label {
		// If this row were lost, text that the host cannot hold back would come in unlabelled.
		s.tx.vital, detail().Cause = true, s.describeCall()
	}
	if approval != nil && (approval.Action == plan.Clean || approval.Action == plan.Withhold) {
		d := detail()
		d.Action, d.Sanitizer, d.Narrowing, d.Tags = approval.Action, approval.Sanitizer, c.Narrowing, slices.Clone(c.Tags)
	}
	for _, use := range c.Files {
		switch use.Op {
		case vm.OpReads:
			open.FileWrites = 1
		case vm.OpScreens:
			if d := detail(); !slices.Contains(d.Screens, use.Path) {
				d.Screens, d.Confined = append(d.Screens, strings.Clone(use.Path)), c.Confined
			}
		}
	}
	if len(c.Files) > 0 {
		s.keepSearch(key, &open)
		s.clearFiles(c)
		s.labelFiles(c, v.After)
		open.FileWrites *= s.family.header().FileWrites + 1
	}
	if len(c.Effects) > 0 {
		open.Effects = s.reserve(c.Effects)
	}
	switch p.role {
	case SendPeer:
		s.recordPeerSend(v.After)
	case ReadPeer:
		s.vouchFor(s.messageID(), nil)
	}
	s.family.calls.put(&s.tx, tagCall, s.id, key, open)
	if key != (ID{}) {
		s.absent = append(s.absent, s.ownKey(recordReceipt, s.id, key)...)
	}
	s.decision.Verdict = AllowCall
	return true
}

// observe labels the actor for output that has reached its model with no way to stop it.
func (s *Stepper) observe() {
	s.proposeEvent()
	narrowed := s.narrow(s.rawDelta(), s.describeCall())
	if c := s.proposal.contract; c != nil {
		s.labelFiles(c, s.me.Label)
	}
	if s.decision = (Decision{Verdict: Ack}); narrowed && s.Host.Notices {
		s.answer(Context, "[appa] ", s.describeCall(), " came in unchecked, so this session is now at ", s.policy.Describe(s.me.Label), ".")
	}
}

// rawDelta is the label of the proposal's raw output; the lowest there is if that cannot be known, as of a search.
// The caller decides the event afresh.
func (s *Stepper) rawDelta() vm.Label {
	c := s.proposal.contract
	if c != nil && c.Covered {
		// Only the delta matters, and it holds even of a call that should not have run.
		c.Schemas, c.ProviderRun = nil, false
		c.Denials = slices.DeleteFunc(c.Denials, func(d vm.Denial) bool { return !d.Arguments })
	}
	if s.proposal.role = Ordinary; s.complete() && !slices.ContainsFunc(c.Files, isScreens) {
		return c.Delta
	}
	if c != nil {
		return unseen.Combine(c.Delta)
	}
	return unseen
}

func (s *Stepper) probe(known bool) {
	terms, err := s.policy.ReadRequires(string(s.event.Arguments))
	if !known || err != nil {
		s.refuse("undeclared_tool", "the trajectory is unknown")
		if err != nil {
			s.refuse("undeclared_tool", err.Error())
		}
		return
	}
	s.parse(s.event.Tool, s.event.Tool, Ordinary, []byte("{}"))
	c := &vm.Contract{Covered: true, Delta: s.policy.Top(), Needs: terms.Needs}
	if s.proposal.contract, s.proposal.cwd = c, ""; terms.Blocked {
		s.forbid([]vm.Denial{{}})
	} else if v := s.check(nil); v != nil && v.Clear() {
		s.decision.Verdict = AllowCall
	} else if v != nil {
		s.stopCall(v, nil)
	}
}
