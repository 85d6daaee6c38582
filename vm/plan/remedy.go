package plan

import (
	"slices"
	"strings"

	"github.com/appa-lang/appa/vm"
)

// MaxAssignments bounds the ways of sharing a call's gaps among authorities that are offered.
const MaxAssignments = 256

// Action is what a plan does beside asking authorities. Values are stored: append, never renumber.
type Action uint8

// The actions.
const (
	Proceed  Action = iota // the call does not stop for a narrowing
	Accept                 // take the narrowing
	Clean                  // pass the result through Sanitizer
	Withhold               // run the call and hide its result
	Rewrite                // pass the arguments through Sanitizer; a plan by itself
)

// Plan is one way on for a stopped call.
type Plan struct {
	// Authorities holds, for each gap, the authority that is asked to cover it.
	Authorities []uint32
	Action      Action
	Sanitizer   uint32
}

// Equal reports whether two plans do the same.
func (p Plan) Equal(q Plan) bool {
	return p.Action == q.Action && p.Sanitizer == q.Sanitizer && slices.Equal(p.Authorities, q.Authorities)
}

// Asked returns the plan's authorities, each once, as declared.
func (p Plan) Asked() []uint32 { return slices.Compact(slices.Sorted(slices.Values(p.Authorities))) }

// Plans lists the remedies for a verdict that is not clear, least powerful first. It allocates only if there are any.
func (p *Planner) Plans(c *vm.Contract, s *Situation, v *Verdict) []Plan {
	plans := p.rewrites(c, s, v)
	if !p.findCovering(c, s, v) {
		return plans
	}
	settlements := p.settlements(c, s, v)
	if len(settlements) == 0 {
		return plans
	}
	for _, assignment := range p.leastFirst(p.assignments(v.Gaps), v.Gaps) {
		for _, plan := range settlements {
			plan.Authorities = assignment
			plans = append(plans, plan)
		}
	}
	return plans
}

func (p *Planner) rewrites(c *vm.Contract, s *Situation, v *Verdict) (plans []Plan) {
	if s.Spawn || v.BelowFloor && !c.Confined {
		return nil
	}
	for i := range p.Policy.Sanitizers {
		sanitizer := &p.Policy.Sanitizers[i]
		if !sanitizer.Input || slices.Contains(s.Rewrites, uint32(i)) || !Reaches(sanitizer, s.Tool, c.Tags) {
			continue
		}
		cleaned := p.Interner.Intersect(sanitizer.To.Audience, c.ActAudience)
		closes := slices.ContainsFunc(v.Gaps, func(g Gap) bool {
			return g.Op == vm.OpNeedContains && !g.Unreadable && p.contains(cleaned, g.Audience)
		})
		if closes && p.contains(p.argumentAudience(s), sanitizer.From.Audience) {
			plans = append(plans, Plan{Action: Rewrite, Sanitizer: uint32(i)})
		}
	}
	return plans
}

func (p *Planner) contains(audience, readers vm.Audience) bool {
	_, holds := p.Contains(audience, readers)
	return holds
}

// Reaches reports whether a sanitizer may be used on a tool with these tags.
func Reaches(s *vm.Sanitizer, tool string, tags []uint32) bool {
	inScope := len(s.Scope) == 0 || slices.ContainsFunc(s.Scope, func(prefix string) bool { return strings.HasPrefix(tool, prefix) })
	return inScope && sharesTag(s.Tags, tags)
}

func sharesTag(own, call []uint32) bool {
	return len(own) == 0 || slices.ContainsFunc(own, func(tag uint32) bool { return slices.Contains(call, tag) })
}

// Sanitize returns the label of a value after a sanitizer, if the value satisfies the sanitizer's `from`.
func (p *Planner) Sanitize(s *vm.Sanitizer, value vm.Label) (vm.Label, bool) {
	if s.OnTrust {
		return Moved(s, value), value.Trust >= s.From.Trust
	}
	return Moved(s, value), p.contains(value.Audience, s.From.Audience)
}

// Moved returns a label with the dimension that a sanitizer changes set to its `to`.
func Moved(s *vm.Sanitizer, value vm.Label) vm.Label {
	if s.OnTrust {
		return vm.Label{Trust: s.To.Trust, Audience: value.Audience}
	}
	return vm.Label{Trust: value.Trust, Audience: s.To.Audience}
}

func (p *Planner) settlements(c *vm.Contract, s *Situation, v *Verdict) []Plan {
	if !v.Stops {
		return []Plan{{Action: Proceed}}
	}
	var plans []Plan
	if !v.BelowFloor {
		plans = append(plans, Plan{Action: Accept})
	}
	if c.Confined {
		plans = append(plans, p.Cleanings(s, c.Tags, c.Delta, nil)...)
		if len(c.Effects) > 0 {
			plans = append(plans, Plan{Action: Withhold})
		}
	}
	return plans
}

// Cleanings lists the output sanitizers, other than those used, that would spare the trajectory some of a value's label.
func (p *Planner) Cleanings(s *Situation, tags []uint32, value vm.Label, used []uint32) (plans []Plan) {
	raw := p.Interner.Combine(s.Label, value)
	for i := range p.Policy.Sanitizers {
		sanitizer := &p.Policy.Sanitizers[i]
		if !sanitizer.Output || IsAttest(sanitizer) || slices.Contains(used, uint32(i)) || !Reaches(sanitizer, s.Tool, tags) {
			continue
		}
		cleaned, applies := p.Sanitize(sanitizer, value)
		after := p.Interner.Combine(s.Label, cleaned)
		// Later in a chain, a sanitizer that trades one restriction for another is no step forward.
		if !applies || after == raw || len(used) > 0 && raw.NarrowedBy(after) {
			continue
		}
		if !s.Floor.NarrowedBy(after) || after == s.Label || len(p.Cleanings(s, tags, cleaned, append(slices.Clip(used), uint32(i)))) > 0 {
			plans = append(plans, Plan{Action: Clean, Sanitizer: uint32(i)})
		}
	}
	return plans
}

// findCovering lists the authorities for each gap, and reports whether every gap has one.
func (p *Planner) findCovering(c *vm.Contract, s *Situation, v *Verdict) bool {
	p.covering = slices.Grow(p.covering[:0], len(v.Gaps))[:len(v.Gaps)]
	all := true
	for g := range v.Gaps {
		p.covering[g] = p.covering[g][:0]
		for i := range p.Policy.Authorities {
			if !s.Denied(uint32(i)) && p.covers(&p.Policy.Authorities[i], &v.Gaps[g].Requirement, c) {
				p.covering[g] = append(p.covering[g], uint32(i))
			}
		}
		all = all && len(p.covering[g]) > 0
	}
	return all
}

func (p *Planner) covers(a *vm.Authority, need *vm.Requirement, c *vm.Contract) bool {
	if need.Op == vm.OpNeedAttention {
		return a.AnyMark || slices.Contains(a.Marks, need.Index)
	}
	if !sharesTag(a.Tags, c.Tags) {
		return false
	}
	switch need.Op {
	case vm.OpNeedTrust:
		return a.Trust != nil && *a.Trust >= vm.Rank(need.Index)
	case vm.OpNeedContains:
		return a.Audience != nil && p.contains(*a.Audience, need.Audience)
	case vm.OpNeedNoEffect:
		return slices.Contains(a.Effects, need.Index)
	case vm.OpNeedLimit:
		return slices.Contains(a.Effects, p.Policy.Limits[need.Index].Effect)
	}
	return false
}

// assignments lists the choices of one authority for each gap, the last gap varying fastest.
func (p *Planner) assignments(gaps []Gap) [][]uint32 {
	var all [][]uint32
	leaders, leaderOf := p.tie(gaps)
	choice := make([]int, len(gaps))
	for more := true; more && len(all) < MaxAssignments; {
		assignment := make([]uint32, len(gaps))
		for g := range gaps {
			assignment[g] = p.covering[g][choice[leaderOf[g]]]
		}
		all, more = append(all, assignment), false
		for i := len(leaders) - 1; i >= 0 && !more; i-- {
			g := leaders[i]
			choice[g] = (choice[g] + 1) % len(p.covering[g])
			more = choice[g] != 0
		}
	}
	return all
}

// tie makes gaps that the same authorities cover go to one of them together:
// always those of recipients, and any if there would be too many assignments.
func (p *Planner) tie(gaps []Gap) (leaders, leaderOf []int) {
	ways := 1
	for _, covering := range p.covering {
		ways = min(ways*len(covering), MaxAssignments+1)
	}
	for g := range gaps {
		at := slices.IndexFunc(leaders, func(l int) bool {
			return (ways > MaxAssignments || gaps[g].Op == vm.OpNeedContains && gaps[l].Op == vm.OpNeedContains) &&
				slices.Equal(p.covering[g], p.covering[l])
		})
		if at < 0 {
			at, leaders = len(leaders), append(leaders, g)
		}
		leaderOf = append(leaderOf, leaders[at])
	}
	return leaders, leaderOf
}

// leastFirst repeatedly takes the first assignment that no remaining one undercuts.
func (p *Planner) leastFirst(all [][]uint32, gaps []Gap) [][]uint32 {
	undercutBy, undercuts := make([]int, len(all)), make([][]int, len(all))
	for i := range all {
		for j := range all {
			if p.noMorePower(all[i], all[j], gaps) && !p.noMorePower(all[j], all[i], gaps) {
				undercutBy[j], undercuts[i] = undercutBy[j]+1, append(undercuts[i], j)
			}
		}
	}
	ordered := make([][]uint32, len(all))
	for n := range ordered {
		i := slices.Index(undercutBy, 0) // undercutting is a strict order, so there is one
		ordered[n], undercutBy[i] = all[i], -1
		for _, j := range undercuts[i] {
			undercutBy[j]--
		}
	}
	return ordered
}

func (p *Planner) noMorePower(x, y []uint32, gaps []Gap) bool {
	for g := range gaps {
		a, b, holds := &p.Policy.Authorities[x[g]], &p.Policy.Authorities[y[g]], true
		switch gaps[g].Op {
		case vm.OpNeedTrust:
			holds = *a.Trust <= *b.Trust
		case vm.OpNeedContains:
			holds = a.Audience.Implies(*b.Audience)
		case vm.OpNeedNoEffect, vm.OpNeedLimit:
			holds = !slices.ContainsFunc(a.Effects, func(e uint32) bool { return !slices.Contains(b.Effects, e) })
		}
		if !holds {
			return false
		}
	}
	return true
}

// Prerequisites appends the tools that could close the gaps no authority covers; none unless that is all of them.
// It follows Plans.
func (p *Planner) Prerequisites(dst []string, s *Situation, v *Verdict) []string {
	start := len(dst)
	for g := range v.Gaps {
		gap, before := &v.Gaps[g], len(dst)
		if len(p.covering[g]) > 0 {
			continue
		}
		switch gap.Op {
		case vm.OpNeedEffect:
			dst = append(dst, p.Policy.suppliers[gap.Index]...)
		case vm.OpNeedWithin:
			for _, n := range p.Policy.narrowers {
				if p.Policy.surelyWithin(n.audience, gap.Audience) && s.Floor.Audience.Implies(n.audience) {
					dst = append(dst, n.tool)
				}
			}
		}
		if len(dst) > before {
			dst = dst[:before+len(slices.DeleteFunc(dst[before:], func(tool string) bool { return tool == s.Tool }))]
		}
		if len(dst) == before {
			return dst[:start]
		}
	}
	slices.Sort(dst[start:])
	return dst[:start+len(slices.Compact(dst[start:]))]
}
