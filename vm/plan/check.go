package plan

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/codec"
)

// History is what a family's calls have done.
type History interface {
	// Succeeded reports whether a call that surely has the effect has succeeded.
	Succeeded(effect uint32) bool
	// Attempted reports whether a call that may have it has succeeded or is unsettled.
	Attempted(effect uint32) bool
	// Reached reports whether one more call would break the limit.
	Reached(limit vm.Limit) bool
}

// Grant is a reviewer's approval of a `grantable` as a whole.
type Grant struct{ Grant, Authority uint32 }

// Situation is the trajectory that proposes a call.
type Situation struct {
	Tool  string
	Spawn bool
	Label vm.Label
	// Floor is the lowest label that the trajectory may take: {0, Nobody} for a root.
	Floor   vm.Label
	History History
	Granted []Grant
	// Denied reports whether an authority has denied this exact call.
	Denied func(authority uint32) bool
	// Rewrites are the input sanitizers that the arguments have been through, in order.
	Rewrites []uint32
}

// Gap is a requirement that does not hold.
type Gap struct {
	vm.Requirement
	Shortfall
}

// Verdict is a contract held against a situation. It is good until the planner's next Check.
type Verdict struct {
	Gaps []Gap
	// After is the label once the call's raw result is admitted.
	After vm.Label
	// Stops says that the call narrows, and must not without the agent's word.
	Stops      bool
	BelowFloor bool
}

// Clear reports whether the call may run as it is.
func (v *Verdict) Clear() bool { return len(v.Gaps) == 0 && !v.Stops }

// Planner checks calls for one event. It reuses its memory.
type Planner struct {
	Policy    *Policy
	Answers   *vm.Answers
	Interner  *vm.Interner
	Principal string
	// Fault is set once a source has given no answer. All results since are void.
	Fault string
	// Sought gathers the single readers that were looked for among members.
	Sought []string

	verdict   Verdict
	short     Shortfall // of the last requirement that did not hold
	bounds    []bound
	undecided []*bound
	covering  [][]uint32
}

// Check finds the gaps of a call, in the order of their ops, and its narrowing.
func (p *Planner) Check(c *vm.Contract, s *Situation) *Verdict {
	v := &p.verdict
	v.Gaps, v.After, v.Stops, v.BelowFloor = v.Gaps[:0], s.Label, false, false
	if c.Delta.Audience != vm.Public || c.Delta.Trust < s.Label.Trust {
		v.After = p.Interner.Combine(s.Label, c.Delta)
		v.Stops, v.BelowFloor = p.Stops(c.Narrowing, s, v.After)
	}
	sent := v.After.Audience
	if len(s.Rewrites) > 0 {
		sent = p.Interner.Intersect(p.argumentAudience(s), c.ActAudience)
	}
	if metAtAGlance(c.Needs, v.After.Trust, sent) {
		return v
	}
	if !oneOfEachInOrder(c.Needs) {
		slices.SortStableFunc(c.Needs, compareNeeds)
		c.Needs = slices.CompactFunc(c.Needs, func(a, b vm.Requirement) bool { return compareNeeds(a, b) == 0 })
	}
	for i := range c.Needs {
		need := &c.Needs[i]
		if p.holds(need, s, &v.After, sent) || need.Grant != 0 && p.granted(need, c, s) {
			continue
		}
		// The same requirement may stand twice, once grantable. The plain one sorts first and is the stricter.
		if n := len(v.Gaps); n == 0 || v.Gaps[n-1].Grant != 0 || !sameNeed(&v.Gaps[n-1].Requirement, need) {
			v.Gaps = append(v.Gaps, Gap{*need, p.short})
		}
	}
	return v
}

// Stops reports whether moving to a narrower label needs the agent's word, and whether it cannot have it.
func (p *Planner) Stops(rule vm.Narrowing, s *Situation, after vm.Label) (stops, belowFloor bool) {
	if after == s.Label {
		return false, false
	}
	if belowFloor = s.Floor.NarrowedBy(after); belowFloor || rule == vm.NarrowOffer {
		return true, belowFloor
	}
	if rule == vm.NarrowOnce {
		for range p.Policy.Observers(s.Label, after) {
			return true, false
		}
	}
	return false, false
}

// metAtAGlance knows the usual requirements of the usual call. False says nothing.
func metAtAGlance(needs []vm.Requirement, trust vm.Rank, sent vm.Audience) bool {
	for i := range needs {
		switch need := &needs[i]; {
		case need.Op == vm.OpNeedTrust && trust >= vm.Rank(need.Index):
		case need.Op == vm.OpNeedContains && !need.Unreadable && sent.Lists(need.Audience):
		default:
			return false
		}
	}
	return true
}

func oneOfEachInOrder(needs []vm.Requirement) bool {
	for i := 1; i < len(needs); i++ {
		if needs[i-1].Op >= needs[i].Op {
			return false
		}
	}
	return true
}

func compareNeeds(a, b vm.Requirement) int {
	unreadable := func(r vm.Requirement) int {
		if r.Unreadable {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(a.Op, b.Op), cmp.Compare(a.Index, b.Index), strings.Compare(string(a.Audience), string(b.Audience)),
		cmp.Compare(a.Grant, b.Grant), unreadable(a)-unreadable(b))
}

func sameNeed(a, b *vm.Requirement) bool {
	return a.Op == b.Op && a.Index == b.Index && a.Audience == b.Audience
}

func (p *Planner) holds(need *vm.Requirement, s *Situation, after *vm.Label, sent vm.Audience) (holds bool) {
	switch need.Op {
	case vm.OpNeedTrust:
		holds = after.Trust >= vm.Rank(need.Index)
	case vm.OpNeedContains:
		if need.Unreadable {
			break
		}
		p.short, holds = p.Contains(sent, need.Audience)
		return holds
	case vm.OpNeedWithin:
		p.short, holds = p.Within(after.Audience, need.Audience)
		return holds
	case vm.OpNeedEffect:
		holds = s.History.Succeeded(need.Index)
	case vm.OpNeedNoEffect:
		holds = !s.History.Attempted(need.Index)
	case vm.OpNeedLimit:
		holds = !s.History.Reached(p.Policy.Limits[need.Index])
	}
	if !holds {
		p.short = Shortfall{}
	}
	return holds
}

// granted holds a whole grant to what its authority may approve, which this requirement may exceed.
func (p *Planner) granted(need *vm.Requirement, c *vm.Contract, s *Situation) bool {
	return slices.ContainsFunc(s.Granted, func(g Grant) bool {
		return g.Grant == need.Grant && p.covers(&p.Policy.Authorities[g.Authority], need, c) && !s.Denied(g.Authority)
	})
}

// argumentAudience is who may read the call's arguments.
func (p *Planner) argumentAudience(s *Situation) vm.Audience {
	if n := len(s.Rewrites); n > 0 {
		return p.Policy.Sanitizers[s.Rewrites[n-1]].To.Audience
	}
	return s.Label.Audience
}

// Fingerprint identifies a gap, whatever rule it came from.
func (g *Gap) Fingerprint() vm.Digest {
	c := codec.Writer(nil)
	codec.Uint(&c, &g.Op)
	codec.Uint(&c, &g.Index)
	codec.String(&c, &g.Audience)
	return sha256.Sum256(c.Written())
}

// Fingerprint identifies all that an approval of this verdict would let through.
func (v *Verdict) Fingerprint() vm.Digest {
	c := codec.Writer(nil)
	codec.Uint(&c, &v.After.Trust)
	codec.String(&c, &v.After.Audience)
	for i := range v.Gaps {
		gap := v.Gaps[i].Fingerprint()
		c.Fixed(gap[:])
	}
	return sha256.Sum256(c.Written())
}

// Unsourced returns a level that a gap needed the members of and that has no source, if the policy denies such calls.
func (p *Planner) Unsourced(v *Verdict) string {
	for i := range v.Gaps {
		if level := v.Gaps[i].Unknown; p.Policy.DenyUnsourced && level != "" && level[0] != '@' {
			return level
		}
	}
	return ""
}
