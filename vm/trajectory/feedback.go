package trajectory

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/plan"
)

const (
	prefix = "[appa] "
	// maxReasons keeps a denial short when a call has many parts.
	maxReasons = 12
	// deadEnd is the only honest advice when nothing can release a call.
	deadEnd = "\n- Nothing can release this call as it is. Do not try another way to the same end; tell the user what was blocked and why."
)

// say adds to the step's text. Parts of the text stay good as it grows.
func (s *Stepper) say(first string, more ...string) {
	s.text = append(s.text, first...) // apart, so that a constant is copied in line
	for _, part := range more {
		s.text = append(s.text, part...)
	}
}

func (s *Stepper) sayNumber(n int) { s.text = strconv.AppendInt(s.text, int64(n), 10) }

// shownClauses keeps a denial short after reads from many channels.
const shownClauses = 6

func (s *Stepper) sayAudience(a vm.Audience) { s.text = a.AppendShort(s.text, shownClauses) }

func (s *Stepper) since(start int) string { return vm.Borrow(s.text[start:]) }

func (s *Stepper) answer(verdict Verdict, parts ...string) {
	start := len(s.text)
	s.say("", parts...)
	s.decision.Verdict, s.decision.Text = verdict, s.since(start)
}

// refuse, block, reject, forbid and fault decide against the event, and return false for their callers to pass on.

func (s *Stepper) refuse(class string, parts ...string) bool {
	start := len(s.text)
	s.say(prefix, parts...)
	s.decision.Verdict, s.decision.Class, s.decision.Text = Refuse, class, s.since(start)
	return false
}

func (s *Stepper) block(parts ...string) {
	start := len(s.text)
	s.say(prefix+"Withheld: ", parts...)
	s.decision.Verdict, s.decision.Text = Block, s.since(start)
}

func (s *Stepper) beginDenial() (start int) {
	start, s.decision.Reasons = len(s.text), s.decision.Reasons[:0]
	s.say(prefix + "Blocked: ")
	if s.event.Kind == Remedy || s.event.Kind == Probe {
		s.say(s.proposal.rawTool)
	} else {
		s.say(s.event.RawTool)
	}
	s.say(" did not run.\nWhy:")
	return start
}

func (s *Stepper) endDenial(start int) bool {
	s.decision.Verdict, s.decision.Text = DenyCall, s.since(start)
	return false
}

func (s *Stepper) beginReason() (start int) {
	s.say("\n- ")
	return len(s.text)
}

// endReason adds the rule's position and the cause to the words since start, and lists the reason.
func (s *Stepper) endReason(start int, r Reason) {
	if r.Text = s.since(start); r.Site != 0 {
		s.say(" (")
		start = len(s.text)
		s.text = s.policy.AppendPosition(s.text, r.Site)
		r.Rule = s.since(start)
		s.say(")")
	}
	if r.Cause != "" {
		s.say("; narrowed by ", r.Cause)
	}
	s.decision.Reasons = append(s.decision.Reasons, r)
}

func (s *Stepper) reject(kind string, site uint32, parts ...string) bool {
	start := s.beginDenial()
	reason := s.beginReason()
	s.say("", parts...)
	if s.endReason(reason, Reason{Kind: kind, Site: site}); kind == "deny" {
		s.say("\nContinue:", deadEnd)
	}
	return s.endDenial(start)
}

func (s *Stepper) forbid(denials []vm.Denial) bool {
	start, advised := s.beginDenial(), false
	for i, d := range denials {
		if len(s.decision.Reasons) == maxReasons || slices.Contains(denials[max(0, i-maxReasons):i], d) {
			continue
		}
		reason, kind := s.beginReason(), "arguments"
		if !d.Arguments {
			if kind = "deny"; d.Text == "" {
				s.say("the policy forbids this call")
			} else {
				s.say("the policy forbids this call: ")
			}
		}
		s.say(d.Text)
		s.endReason(reason, Reason{Kind: kind, Site: d.Site})
		advised = advised || d.Text != ""
	}
	if !advised {
		s.say("\nContinue:", deadEnd)
	}
	return s.endDenial(start)
}

func (s *Stepper) fault(cause string) bool {
	return s.reject("fault", 0, "the call was not checked: ", cause, ". This is a fault, not a verdict; the call may be tried again")
}

// describeCall names the proposal, briefly, as the cause of a narrowing.
func (s *Stepper) describeCall() string {
	return string(vm.AppendBrief([]byte(s.proposal.rawTool+" "), strings.Join(strings.Fields(vm.Borrow(s.proposal.arguments[:min(len(s.proposal.arguments), 512)])), " ")))
}

// explainStop words a stopped call: its gaps and narrowing, then the steps that can work.
func (s *Stepper) explainStop(v *plan.Verdict, offers []offer, repeatable bool) {
	c := s.proposal.contract
	start := s.beginDenial()
	for i := range v.Gaps[:min(len(v.Gaps), maxReasons)] {
		s.explainGap(&v.Gaps[i], v)
	}
	if v.Stops && (len(offers) > 0 || v.BelowFloor) {
		site := c.AudienceSite
		if v.After.Audience == s.me.Label.Audience {
			site = c.TrustSite
		}
		s.explainNarrowing(v.After, v.BelowFloor, site)
	}
	if s.needsReturn() && len(offers) > 0 {
		reason := s.beginReason()
		s.say("a subagent's return must be declared before it starts")
		s.endReason(reason, Reason{Kind: "return"})
	}
	s.say("\nContinue:")
	steps := len(s.text)
	if repeatable {
		s.say("\n- To accept the narrowing, make the same call again.")
	}
	s.listOffers(offers, v)
	if len(offers) > 0 && len(v.Gaps) == 0 && v.Stops && !v.BelowFloor && !s.situation.Spawn && s.childCouldTake(v.After) {
		s.say("\n- Or let a subagent make this call and act on the result. Your label stays if it returns nothing, or through a sanitizer.", s.routeAdvice())
	}
	if !slices.ContainsFunc(offers, func(o offer) bool { return o.Plan.Action != plan.Rewrite }) {
		s.suggestSteps(v)
	}
	if s.proposal.role == SendPeer && len(v.Gaps) > 0 {
		if address := s.peerAddress(); address != "" {
			s.say("\n- That session is protected too, so you can send to its address instead: ", address)
		}
	}
	if len(s.text) == steps {
		s.say(deadEnd)
	}
	s.endDenial(start)
	s.listReviews(offers, v)
}

// suggestSteps gives the ways on that need no offer.
func (s *Stepper) suggestSteps(v *plan.Verdict) {
	if v.BelowFloor || len(v.Gaps) == 0 {
		return
	}
	onlyLimits, onlyRecipients := true, true
	for i := range v.Gaps {
		gap := &v.Gaps[i]
		onlyLimits = onlyLimits && gap.Op == vm.OpNeedLimit && s.policy.Limits[gap.Index].Window > 0 && s.policy.Limits[gap.Index].Count > 0
		onlyRecipients = onlyRecipients && gap.Op == vm.OpNeedContains && gap.Count > 0 && gap.Count < gap.Audience.Clause().Len()
	}
	if onlyLimits {
		s.say("\n- Make the call again later, once older calls have left the window.")
	}
	if onlyRecipients {
		s.say("\n- Leave out the recipients who may not read this.")
	}
	listed := 0
	s.names = s.planner.Prerequisites(s.names[:0], &s.situation, v)
	for _, tool := range s.names {
		if tool = s.spell(tool); tool != "" && listed < maxReasons {
			if listed++; listed == 1 {
				s.say("\n- First call ", tool)
			} else {
				s.say(" or ", tool)
			}
		}
	}
	if listed > 0 {
		s.say(", then make this call again.")
	}
}

// spell returns a rule's name for a tool as the host's model knows it.
func (s *Stepper) spell(name string) string {
	if strings.Contains(name, "*") || strings.Count(name, "/") != 2 || strings.Contains(name, " ") {
		return name
	}
	raw, ok := s.spellings[name]
	if !ok {
		if s.spellings == nil {
			s.spellings = map[string]string{}
		}
		raw = s.Host.Raw(name)
		s.spellings[name] = raw
	}
	return raw
}

func (s *Stepper) explainGap(gap *plan.Gap, v *plan.Verdict) {
	p, start := s.policy, s.beginReason()
	r := Reason{Site: gap.Site, Value: gap.Subject}
	switch gap.Op {
	case vm.OpNeedTrust:
		r.Kind, r.Value = "trust", p.Ranks[v.After.Trust]
		s.say("it needs trust ", p.Ranks[gap.Index], ", but trust is ", r.Value)
		r.Cause = s.causeOf(func(l vm.Label) bool { return l.Trust < vm.Rank(gap.Index) })
	case vm.OpNeedContains:
		s.explainContains(gap, v, &r)
	case vm.OpNeedWithin:
		r.Kind = "within"
		s.say("it needs an audience within ")
		s.sayAudience(gap.Audience)
		s.say(", but the readers are ")
		s.sayAudience(v.After.Audience)
	case vm.OpNeedEffect:
		r.Kind, r.Value = "effect", p.Effects[gap.Index]
		s.say("it needs an earlier call with the effect ", r.Value)
	case vm.OpNeedNoEffect:
		r.Kind, r.Value = "no_effect", p.Effects[gap.Index]
		s.say("a call with the effect ", r.Value, " has already run, or is running")
	case vm.OpNeedLimit:
		limit := p.Limits[gap.Index]
		r.Kind, r.Value = "limit", p.Effects[limit.Effect]
		s.say("the limit on ", r.Value, " is reached: ")
		s.sayNumber(int(limit.Count))
		s.sayWindow(limit.Window)
	case vm.OpNeedAttention:
		r.Kind, r.Value = "attention", p.Marks[gap.Index]
		s.say("it needs the approval ", r.Value)
	}
	if gap.Subject != "" {
		s.say(", for ", gap.Subject)
	}
	if gap.Unknown != "" {
		s.say("; the members of ", gap.Unknown, " are not known")
	}
	s.endReason(start, r)
}

func (s *Stepper) explainContains(gap *plan.Gap, v *plan.Verdict, r *Reason) {
	r.Kind = "contains"
	switch {
	case gap.Unreadable:
		s.say("it needs a reader")
		return
	case gap.Audience == vm.Public:
		if s.say("it needs the audience public, but the readers are "); r.Value == "" {
			r.Value = "public"
		}
	default:
		s.say("the readers do not include ")
		s.sayNumber(gap.Count)
		s.say(" required recipient(s): ")
		start := len(s.text)
		s.text = vm.AppendBrief(s.text, gap.First.String())
		if r.Value = s.since(start); gap.Count > 1 {
			s.say(" and more")
		}
		s.say("; the readers are ")
	}
	s.sayAudience(v.After.Audience)
	r.Cause = s.causeOf(func(l vm.Label) bool { return s.policy.Lacks(l.Audience, gap.First, true) })
	if r.Cause == "" {
		r.Cause = s.causeOf(func(l vm.Label) bool { return s.policy.Lacks(l.Audience, gap.First, false) })
	}
}

// causeOf names the first narrowing whose delta is to blame.
func (s *Stepper) causeOf(blame func(vm.Label) bool) (text string) {
	if i := slices.IndexFunc(s.me.Causes, func(c Cause) bool { return blame(c.Delta) }); i >= 0 {
		text = s.me.Causes[i].Text
	} else if blame(s.proposal.contract.Delta) && !blame(s.me.Label) {
		text = "what this call itself reads"
	}
	if text != "" && blame(s.policy.Start) {
		return ""
	}
	return text
}

func (s *Stepper) sayWindow(window time.Duration) {
	for _, unit := range [...]struct {
		length time.Duration
		name   string
	}{{24 * time.Hour, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}, {time.Second, "second"}, {time.Millisecond, "millisecond"}} {
		switch {
		case window == unit.length:
			s.say(" per ", unit.name)
			return
		case window > 0 && window%unit.length == 0:
			s.say(" per ")
			s.sayNumber(int(window / unit.length))
			s.say(" ", unit.name, "s")
			return
		}
	}
}

func (s *Stepper) explainNarrowing(after vm.Label, belowFloor bool, site uint32) {
	const namesShown = 6
	start := s.beginReason()
	s.say("its result would lower ")
	s.sayMove(s.me.Label, after)
	if belowFloor {
		s.say(", below what this subagent's parent accepts back")
	} else {
		s.names = s.names[:0]
		for o := range s.policy.Observers(s.me.Label, after) {
			for _, name := range o.Names {
				if name = s.spell(name); o.Op != vm.OpNeedWithin && name != "" && len(s.names) <= namesShown && !slices.Contains(s.names, name) {
					s.names = append(s.names, name)
				}
			}
		}
		if len(s.names) > namesShown {
			s.names[namesShown] = "more"
		}
		if len(s.names) > 0 {
			s.say(", which would close or restrict ", strings.Join(s.names, ", "))
		}
	}
	s.endReason(start, Reason{Kind: "narrowing", Site: site})
}

func (s *Stepper) sayMove(before, after vm.Label) {
	if after.Trust != before.Trust {
		if s.say("trust from ", s.policy.Ranks[before.Trust], " to ", s.policy.Ranks[after.Trust]); after.Audience != before.Audience {
			s.say(" and ")
		}
	}
	if after.Audience != before.Audience {
		s.say("the audience from ")
		s.sayAudience(before.Audience)
		s.say(" to ")
		s.sayAudience(after.Audience)
	}
}

func (s *Stepper) explainHold(held *stop, after vm.Label, belowFloor bool) {
	start := len(s.text)
	s.say(prefix, "Held: ", held.RawTool, " ran and its result was cleaned, but is not shown yet.\nWhy:")
	s.explainNarrowing(after, belowFloor, 0)
	s.say("\nContinue:")
	s.listOffers(held.Offers, &plan.Verdict{After: after})
	s.say("\n- Or go on without the result.")
	s.decision.Text = s.since(start)
}
