package trajectory

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/plan"
)

// maxStops bounds an actor's standing stops. Past it, the oldest one's offers end.
const maxStops = 1024

func offerText(id uint64) string { return fmt.Sprintf("%016x", id) }

func parseOfferID(text string) (uint64, bool) {
	id, err := strconv.ParseUint(text, 16, 64)
	return id, err == nil && offerText(id) == text
}

// offersFor lists the remedies of the checked proposal, without ids.
func (s *Stepper) offersFor(v *plan.Verdict) (offers []offer) {
	plans := s.planner.Plans(s.proposal.contract, &s.situation, v)
	if !s.needsReturn() {
		for _, p := range plans {
			offers = append(offers, offer{Plan: p})
		}
		return offers
	}
	for _, route := range append([]uint32{0}, s.sanitizedRoutes()...) {
		for _, p := range plans {
			offers = append(offers, offer{Plan: p, Returns: true, Route: route})
		}
	}
	return offers
}

// stopCall denies the checked proposal, with its offers. Those of an earlier stop keep their ids if nothing has changed.
func (s *Stepper) stopCall(v *plan.Verdict, earlier *stop) {
	offers := s.offersFor(v)
	if s.planner.Fault != "" {
		s.fault(s.planner.Fault)
		return
	}
	// Only a new call id tells a deliberate repeat from a resent event.
	repeatable := s.event.Kind == ToolCall && s.event.CallID != "" && s.proposal.contract.Narrowing != vm.NarrowOffer &&
		len(v.Gaps) == 0 && !v.BelowFloor && !s.needsReturn()
	if len(offers) > 0 {
		st := s.newStop(v)
		st.Repeatable, st.CallID, st.Offers = repeatable, callKey(s.event.CallID), offers
		if earlier != nil && earlier.Print == st.Print && slices.EqualFunc(earlier.Offers, offers, offer.same) {
			st.Offers, offers = earlier.Offers, earlier.Offers
		} else {
			s.numberOffers(offers)
		}
		s.putStop(s.proposal.key(), st, vm.Borrow(s.proposal.arguments))
	} else if earlier != nil {
		s.dropStop(s.proposal.key())
	}
	s.explainStop(v, offers, repeatable)
}

func (s *Stepper) newStop(v *plan.Verdict) stop {
	p := &s.proposal
	return stop{
		Call: p.digest(), Tool: strings.Clone(p.tool), RawTool: strings.Clone(p.rawTool), Cwd: strings.Clone(p.cwd), Role: p.role,
		Print: v.Fingerprint(), Value: p.contract.Delta, Rewrites: slices.Clone(s.situation.Rewrites),
	}
}

func (s *Stepper) numberOffers(offers []offer) {
	for i := range offers {
		offers[i].ID = s.deriveNumber("offer", s.family.Seq, uint64(i))
	}
}

func (s *Stepper) putStop(key ID, st stop, text string) {
	stops := s.family.stops.in(s.id)
	if _, replaces := stops[key]; !replaces && len(stops) >= maxStops {
		oldest, oldestSeq := ID{}, s.family.Seq
		for key := range stops {
			if seq := stops[key].Seq; seq < oldestSeq {
				oldest, oldestSeq = key, seq
			}
		}
		s.dropStop(oldest)
	}
	st.Seq, st.Time = s.family.Seq, s.event.Time
	s.family.stops.put(&s.tx, tagStop, s.id, key, st)
	kept := blob{Text: text}
	for _, x := range s.Answers.Known() {
		if topic := x.Question.Topic; x.Answer.Status != vm.Failed && (topic == vm.AskMembers || topic == vm.AskPrincipal) || topic == vm.AskAnnotation {
			kept.Answers = append(kept.Answers, x)
		}
	}
	s.setRecord(s.ownKey(recordStop, s.id, key), s.encode(kept.code))
}

// reuseAnswers makes a stop's annotation known again and, if asked, its members
// while they are recent. It returns the stop's arguments or value.
func (s *Stepper) reuseAnswers(st *stop, members bool) string {
	var kept blob
	if !s.record(s.ownKey(recordStop, s.id, keyOf(st.Call)), kept.code) && s.storeFault == "" {
		s.storeFault = "a stopped call's record is missing"
	}
	for _, x := range kept.Answers {
		if x.Question.Topic == vm.AskAnnotation && (members || x.Answer.Status == vm.Known) ||
			members && s.event.Time-st.Time <= approvalLife {
			s.Answers.Add(x.Question, x.Answer)
		}
	}
	return kept.Text
}

func (s *Stepper) dropStop(key ID) {
	s.family.stops.remove(&s.tx, tagStop, s.id, key)
	s.setRecord(s.ownKey(recordStop, s.id, key), nil)
}

func (s *Stepper) dropStops() {
	for _, key := range sortedKeys(s.family.stops.in(s.id)) {
		s.dropStop(key)
	}
}

func (s *Stepper) findOffer(id uint64) (*stop, offer, bool) {
	stops := s.family.stops.in(s.id)
	for key := range stops {
		for _, o := range stops[key].Offers {
			if o.ID == id {
				st := stops[key]
				return &st, o, true
			}
		}
	}
	return nil, offer{}, false
}

// control answers the tool_call of the control tool. It vouches for the MCP call that follows, which names no actor.
func (s *Stepper) control() {
	ev := s.event
	if !s.parse(ev.Tool, ev.RawTool, Control, ev.Arguments) {
		s.reject("arguments", 0, "the arguments cannot be read: ", s.proposal.err.Error())
		return
	}
	quoted := s.proposal.args.Root().Get("offer_id")
	if s.decision.Verdict = PassControl; quoted.Kind() != vm.KindString {
		return
	}
	id, wellFormed := parseOfferID(quoted.Text())
	_, _, standing := s.findOffer(id)
	_, taken := s.family.kept.get(s.id, numberID(id))
	if !wellFormed || !standing && !taken && s.standingRoute(id) == 0 {
		s.reject("lifecycle", 0, "this trajectory has no such offer, or it has gone stale; propose the original call again for fresh ones")
		return
	}
	s.vouchFor(id, ev.Ruling)
}

func (s *Stepper) vouchFor(id uint64, ruling *vm.Ruling) {
	var row vouch
	if ruling != nil {
		row.Ruling = mustJSON(ruling)
	}
	s.family.vouches.put(&s.tx, tagVouch, s.id, numberID(id), row)
	s.setRecord(VouchKey(offerText(id)), s.encode((&Vouched{s.family.ID, s.me.Name}).code))
}

func (s *Stepper) spendVouch(key ID) (vouch, bool) {
	row, ok := s.family.vouches.get(s.id, key)
	if ok {
		s.family.vouches.remove(&s.tx, tagVouch, s.id, key)
		s.setRecord(VouchKey(fmt.Sprintf("%x", key[:8])), nil)
	}
	return row, ok
}
