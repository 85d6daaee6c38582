package analysis

import (
	"slices"
	"strings"

	"github.com/appa-lang/appa/vm"
)

// ceiling is the best label that a trajectory can still have.
type ceiling struct {
	vm.Label
	private bool // its audience is not public, though Label may not show it
}

func (a *Analysis) start() ceiling { return ceiling{a.Start, a.Start.Audience != vm.Public} }

func (a *Analysis) after(c ceiling, limits set) ceiling {
	for _, id := range limits {
		switch f := a.facts[id]; f.op {
		case vm.OpDeltaTrust:
			c.Trust = min(c.Trust, vm.Rank(f.index))
		case vm.OpDeltaAudience:
			if c.private = c.private || f.open || f.audience != vm.Public; !f.open {
				c.Audience = c.Audience.Intersect(f.audience)
			}
		}
	}
	return c
}

// isLiteral reports whether no source has a say in who is in a clause.
func (a *Analysis) isLiteral(clause vm.Clause) bool {
	for atom := range clause.Atoms() {
		reader, ok := atom.Reader()
		if provider, _, qualified := strings.Cut(reader, ":"); !ok || qualified && a.Source(provider) != nil {
			return false
		}
	}
	return true
}

// mayContain reports whether some membership and some arguments put the readers of a `contains` in an audience.
func (a *Analysis) mayContain(audience vm.Audience, need fact) bool {
	for clause := range audience.Clauses() {
		if need.audience == vm.Public || clause == "" {
			return false
		}
		literal := a.isLiteral(clause)
		for atom := range need.audience.Clause().Atoms() {
			// The members of a level with no source are never known in full.
			if atom.Level() == vm.Internal && len(a.Internal) == 0 && clause.Level() != vm.Internal {
				return false
			}
			if alone := vm.Union(atom).Clause(); literal && a.isLiteral(alone) && !alone.Inside(clause) {
				return false
			}
		}
	}
	return true
}

// narrowing sums up the audiences that calls can bring into a label.
type narrowing struct {
	anything bool        // one whose members may be nobody
	internal bool        // one with the level internal, which has no source
	literal  vm.Audience // the readers common to all others
}

func (a *Analysis) narrow(n *narrowing, audience vm.Audience) {
	for clause := range audience.Clauses() {
		switch {
		case clause.Level() == vm.Internal && len(a.Internal) == 0:
			n.internal = true
		case a.isLiteral(clause) && !strings.Contains(string(clause), ":"):
			n.literal = n.literal.Intersect(vm.Union(slices.Collect(clause.Atoms())...))
		default:
			n.anything = true
		}
	}
}

func (a *Analysis) mayBeWithin(n narrowing, bound vm.Audience) bool {
	return bound == vm.Public || n.anything || n.literal == vm.Nobody || n.internal && bound.Clause().Level() == vm.Internal ||
		n.literal != vm.Public && a.mayContain(bound, fact{audience: n.literal})
}

// world is what other calls can do for a call. A child may have any effect at
// the starting label and keep its own narrowing to itself, so effects cost nothing.
type world struct {
	effects map[uint32]bool
	narrow  []narrowing // by the trust that the trajectory is to keep
}

func (a *Analysis) newWorld() *world {
	w := &world{map[uint32]bool{}, make([]narrowing, len(a.Ranks))}
	for rank := range w.narrow {
		a.narrow(&w.narrow[rank], a.Start.Audience)
	}
	return w
}

// addNarrowing adds all that some code may narrow by, since an undecided call takes several branches.
func (a *Analysis) addNarrowing(n *narrowing, code []vm.Instr) {
	for _, in := range code {
		switch in.Op {
		case vm.OpDeltaAudience:
			n.anything = n.anything || !a.Audiences[in.A].IsStatic()
			a.narrow(n, a.Audiences[in.A].Static)
		case vm.OpAct:
			for _, rule := range a.ActRules(a.Acts[in.A].Name) {
				a.addNarrowing(n, a.RuleCode(rule))
			}
		case vm.OpAnnotate, vm.OpShell, vm.OpReads, vm.OpSends, vm.OpScreens:
			n.anything = true
		}
	}
}

// unaided returns what calls can do with no authority and no sanitizer.
func (a *Analysis) unaided() *world {
	if a.world != nil {
		return a.world
	}
	w := a.newWorld()
	a.world = w
	narrowed := map[*target]int{} // for how many ranks its narrowing has been added
	for changed := true; changed; {
		changed = false
		for _, t := range a.index().targets {
			for _, o := range a.waysOf(t) {
				label := a.after(a.start(), o.limits)
				gaps := a.gaps(o, label)
				// Another branch of the same call may be what narrows it enough.
				if slices.ContainsFunc(gaps, func(f fact) bool { return f.op != vm.OpNeedWithin }) {
					continue
				}
				for ; narrowed[t] <= int(label.Trust); narrowed[t]++ {
					for _, m := range a.rulesOf(t) {
						a.addNarrowing(&w.narrow[narrowed[t]], a.RuleCode(m.rule))
					}
					changed = true
				}
				for _, id := range o.gifts {
					if f := a.facts[id]; f.op == vm.OpEffect && len(gaps) == 0 && !w.effects[f.index] {
						w.effects[f.index], changed = true, true
					}
				}
			}
		}
	}
	return w
}

// gaps returns the limits of a way that surely stop it, at a label that includes its own delta.
func (a *Analysis) gaps(o outcome, label ceiling) (gaps []fact) {
	// The provider runs such a tool without asking.
	if a.holds(o.gifts, fact{op: vm.OpProviderRun}) {
		return nil
	}
	for _, id := range o.limits {
		if f := a.facts[id]; !a.mayHold(f, o.limits, label, a.unaided) {
			gaps = append(gaps, f)
		}
	}
	return gaps
}

// mayHold reports whether a requirement can hold together with the others among limits.
func (a *Analysis) mayHold(f fact, limits set, label ceiling, world func() *world) bool {
	switch f.op {
	case vm.OpDeny, vm.OpNeedAttention:
		return false
	case vm.OpNeedLimit:
		return a.Limits[f.index].Count > 0
	case vm.OpNeedTrust:
		return label.Trust >= vm.Rank(f.index)
	case vm.OpNeedContains:
		return (!label.private || f.audience != vm.Public) && a.mayContain(label.Audience, f)
	case vm.OpNeedEffect:
		return world().effects[f.index]
	case vm.OpNeedWithin:
		rank := uint32(0)
		for _, id := range limits {
			if a.facts[id].op == vm.OpNeedTrust {
				rank = max(rank, a.facts[id].index)
			}
		}
		return f.audience == vm.Public || !a.holds(limits, needPublic) && a.mayBeWithin(world().narrow[rank], f.audience)
	}
	return true
}

// verdict says how far a flow is closed. With gaps and no remedies, it is closed for good.
type verdict struct {
	gaps     []fact
	remedies []string
}

// flow judges a call that goes one way, after the result of one that went another.
func (a *Analysis) flow(from, to outcome) verdict {
	label := a.after(a.start(), from.limits)
	first, second := a.gaps(from, label), a.gaps(to, a.after(label, to.limits))
	v := verdict{gaps: slices.Concat(first, second)}
	before, ok := a.remedies(first, from, nil, map[uint32]bool{})
	if ok {
		if later, ok := a.remedies(second, to, &from, map[uint32]bool{}); ok {
			v.remedies = sortedSet(append(before, later...))
		}
	}
	return v
}

// remedies names what could close any of a call's gaps, and reports whether each has something.
func (a *Analysis) remedies(gaps []fact, call outcome, source *outcome, tried map[uint32]bool) (names []string, ok bool) {
	for _, gap := range gaps {
		before := len(names)
		for _, authority := range a.permitting(gap) {
			if gap.op == vm.OpNeedAttention || a.tagged(authority.Tags, call) {
				names = append(names, "authority "+authority.Name)
			}
		}
		for i := range a.Sanitizers {
			s := &a.Sanitizers[i]
			if s.Input && a.reaches(i, call) && a.lifts(s, gap) || s.Output && source != nil && a.cleans(i, *source, call, gap) {
				names = append(names, "sanitizer "+s.Name)
			}
		}
		if gap.op == vm.OpNeedEffect && !tried[gap.index] {
			tried[gap.index] = true
			names = append(names, a.remediesForEffect(gap.index, tried)...)
		}
		if len(names) == before {
			return nil, false
		}
	}
	return names, true
}

func (a *Analysis) remediesForEffect(effect uint32, tried map[uint32]bool) (names []string) {
	for _, t := range a.index().targets {
		for _, o := range a.waysOf(t) {
			if a.holds(o.gifts, fact{op: vm.OpEffect, index: effect}) {
				more, _ := a.remedies(a.gaps(o, a.after(a.start(), o.limits)), o, nil, tried)
				names = append(names, more...)
			}
		}
	}
	return names
}

func (a *Analysis) permitting(need fact) []*vm.Authority {
	authorities, ok := a.permitters[need]
	if !ok {
		for i := range a.Authorities {
			if a.permits(&a.Authorities[i], need) {
				authorities = append(authorities, &a.Authorities[i])
			}
		}
		a.permitters[need] = authorities
	}
	return authorities
}

// permits reports whether an authority may cover a requirement, on a call that it reaches.
func (a *Analysis) permits(authority *vm.Authority, need fact) bool {
	switch need.op {
	case vm.OpNeedAttention:
		return authority.AnyMark || slices.Contains(authority.Marks, need.index)
	case vm.OpNeedTrust:
		return authority.Trust != nil && *authority.Trust >= vm.Rank(need.index)
	case vm.OpNeedContains:
		return authority.Audience != nil && a.mayContain(*authority.Audience, need)
	case vm.OpNeedNoEffect:
		return slices.Contains(authority.Effects, need.index)
	case vm.OpNeedLimit:
		return slices.Contains(authority.Effects, a.Limits[need.index].Effect)
	}
	return false
}

func (a *Analysis) tagged(tags []uint32, call outcome) bool {
	return len(tags) == 0 || slices.ContainsFunc(tags, func(tag uint32) bool { return a.holds(call.gifts, fact{op: vm.OpTag, index: tag}) })
}

func (a *Analysis) reaches(sanitizer int, call outcome) bool {
	s := &a.Sanitizers[sanitizer]
	return a.tagged(s.Tags, call) && (len(s.Scope) == 0 || a.holds(call.gifts, fact{op: opInScope, index: uint32(sanitizer)}))
}

// lifts reports whether a value may meet a requirement once a sanitizer has labelled it.
func (a *Analysis) lifts(s *vm.Sanitizer, need fact) bool {
	if s.OnTrust {
		return need.op == vm.OpNeedTrust && s.To.Trust >= vm.Rank(need.index)
	}
	return need.op == vm.OpNeedContains && a.mayContain(s.To.Audience, need)
}

// cleans reports whether a call would lose a gap if a sanitizer had cleaned the source's result, or a child's return of it.
func (a *Analysis) cleans(sanitizer int, source, call outcome, gap fact) bool {
	s := &a.Sanitizers[sanitizer]
	onResult := a.holds(source.gifts, fact{op: vm.OpConfined}) && a.reaches(sanitizer, source) && s.Via.Builtin != vm.BuiltinAttest
	return (onResult || a.reachesReturns(s)) && a.lifts(s, gap) && a.mayHold(gap, call.limits, a.after(a.start(), call.limits), a.unaided)
}

func (a *Analysis) reachesReturns(s *vm.Sanitizer) bool {
	return a.Children != nil && s.Output && len(s.Tags)+len(s.Scope) == 0
}
