package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/appa-lang/appa/vm"
)

// LintOptions says how a policy was written.
type LintOptions struct {
	// Own reports whether the author can edit a site. Nil means all.
	Own func(site uint32) bool
	// FirstMatch is set for an appa.toml, whose rules hide a battery's without saying so.
	FirstMatch bool
}

type linter struct {
	*Analysis
	LintOptions
	findings []Finding
	// anything is what calls could do if all were released.
	anything *world
	tags     map[uint32]bool // that some rule gives
	reported map[fact]bool
	matcher
}

// Lint finds code that never runs, requirements that nothing meets, and services that are never asked.
func (a *Analysis) Lint(options LintOptions) []Finding {
	if options.Own == nil {
		options.Own = func(uint32) bool { return true }
	}
	l := &linter{Analysis: a, LintOptions: options, anything: a.newWorld(), tags: map[uint32]bool{}, reported: map[fact]bool{}, matcher: newMatcher(a)}
	a.addNarrowing(&l.anything.narrow[0], a.Code)
	for rank := range a.Ranks {
		l.anything.narrow[rank] = l.anything.narrow[0]
	}
	for _, in := range a.Code {
		switch in.Op {
		case vm.OpTag:
			l.tags[in.A] = true
		case vm.OpEffect:
			l.anything.effects[in.A] = true
		}
	}
	for _, annotator := range a.usedAnnotators() {
		for _, effect := range annotator.Effects {
			l.anything.effects[effect] = true
		}
	}
	idle := l.idleActs()
	for i, r := range a.Rules {
		if decoded := a.rule(uint32(i)); !idle[i] {
			l.chain([]branch{{decoded.guard, r.Site, decoded.body}}, nil, nil)
		}
	}
	l.hiddenRules()
	l.idleServices()
	slices.SortStableFunc(l.findings, func(x, y Finding) int { return cmp.Compare(x.Site, y.Site) })
	return slices.Compact(l.findings)
}

func (l *linter) report(site uint32, hint, format string, args ...any) {
	if l.Own(site) {
		l.findings = append(l.findings, Finding{site, fmt.Sprintf(format, args...), hint})
	}
}

func (a *Analysis) usedAnnotators() (used []*vm.Annotator) {
	for i := range a.Annotators {
		if a.has(vm.OpAnnotate, uint32(i)) {
			used = append(used, &a.Annotators[i])
		}
	}
	return used
}

// known is a condition whose outcome is settled on the way to a branch.
type known struct {
	literal
	site uint32
}

// fork is a chain on the way to a branch, with the one of its branches that is entered.
type fork struct {
	chain   []branch
	rivals  *rivals // nil for a short chain
	dead    []bool
	entered int
}

// settled lists what is known on the way to the last fork's branch, and may bear on it.
func settled(way []fork) (all []known) {
	var tests []vm.Instr
	for _, f := range way {
		tests = passedTests(tests, literal{f.chain[f.entered].condition, true})
	}
	for depth, f := range way {
		note := func(i int, holds bool) {
			if !f.dead[i] {
				all = append(all, known{literal{f.chain[i].condition, holds}, f.chain[i].site})
			}
		}
		if f.rivals != nil {
			for _, i := range f.rivals.of(tests, f.entered) {
				note(i, false)
			}
		}
		for i := 0; f.rivals == nil && i < f.entered; i++ {
			note(i, false)
		}
		if depth < len(way)-1 {
			note(f.entered, true)
		}
	}
	return all
}

// shortChain is the length up to which comparing every pair of branches is quicker than filing them.
const shortChain = 16

func (l *linter) chain(chain []branch, way []fork, limits set) {
	way = append(slices.Clip(way), fork{chain: chain, dead: make([]bool, len(chain))})
	here := &way[len(way)-1]
	if len(chain) > shortChain {
		here.rivals = l.rivalsIn(chain)
	}
	for i, b := range chain {
		here.entered = i
		if here.dead[i] = b.site != 0 && l.Own(b.site) && l.isDead(b, settled(way)); here.dead[i] {
			continue
		}
		own := limits
		for _, in := range b.body.statements {
			own = own.with(l.setOf(l.factOf(in)))
		}
		for _, in := range b.body.statements {
			l.statement(in, own)
		}
		for _, inner := range b.body.chains {
			l.chain(inner, way, own)
		}
	}
}

func (l *linter) isDead(b branch, settled []known) bool {
	taken := literal{b.condition, true}
	if l.impossible(taken) {
		l.report(b.site, "", "this condition never holds")
		return true
	}
	by := l.excluder(taken, settled)
	// An else is left with what the conditions around it let in.
	for i := 0; by == nil && b.condition.Op == vm.OpTrue && i < len(settled); i++ {
		if settled[i].holds {
			by = l.excluder(settled[i].literal, settled[i+1:])
		}
	}
	switch {
	case by == nil:
		return false
	case by.holds:
		l.report(b.site, "", "this condition never holds inside the one at %s", l.Position(by.site))
	default:
		l.report(b.site, "the first match wins: put the narrower one first",
			"this is hidden by the rule at %s, which matches all of its calls first", l.Position(by.site))
	}
	return true
}

// excluder returns a settled condition that rules out c or, if c has alternatives that are all ruled out, the last of them.
func (l *linter) excluder(c literal, settled []known) *known {
	if c = c.plain(); c.isAny() {
		first, second := c.parts()
		if by := l.excluder(second, settled); by != nil && l.excluder(first, settled) != nil {
			return by
		}
		return nil
	}
	for i := range settled {
		if l.implies(c, settled[i].negated()) {
			return &settled[i]
		}
	}
	return nil
}

func (l *linter) statement(in vm.Instr, limits set) {
	f := l.factOf(in)
	switch in.Op {
	case vm.OpAct:
		if name := l.Acts[in.A].Name; len(l.ActRules(name)) == 0 && !strings.HasPrefix(name, vm.SendActPrefix) {
			l.report(in.Site, "add `act "+name+" { … }`", "the act %s has no rule, so this call is always denied", name)
		}
	case vm.OpNeedNoEffect, vm.OpNeedLimit:
		effect := in.A
		if in.Op == vm.OpNeedLimit {
			effect = l.Limits[in.A].Effect
		}
		if !l.anything.effects[effect] && l.mayHold(f, nil, ceiling{}, nil) {
			l.report(in.Site, "add `effect "+l.Effects[effect]+"` to the calls that it should count", "no call has the effect %s, so this never stops one", l.Effects[effect])
		}
	}
	if !in.Op.IsRequirement() || l.mayHold(f, limits, l.after(l.start(), limits), func() *world { return l.anything }) ||
		slices.ContainsFunc(l.Authorities, func(a vm.Authority) bool { return l.covers(&a, f) }) ||
		slices.ContainsFunc(l.Sanitizers, func(s vm.Sanitizer) bool { return s.Input && l.lifts(&s, f) }) {
		return
	}
	switch in.Op {
	case vm.OpNeedAttention:
		// A battery's mark is the root's to give, so it is reported too, once.
		if mark := l.Marks[in.A]; l.Own(in.Site) || !l.reported[f] {
			l.reported[f] = true
			l.findings = append(l.findings, Finding{in.Site, fmt.Sprintf("no authority gives the mark %s, so the calls that need it never run", mark),
				"add an authority with `permits attention " + mark + "`"})
		}
	case vm.OpNeedEffect:
		l.report(in.Site, "", "nothing can meet this: no call has the effect %s", l.Effects[in.A])
	case vm.OpNeedWithin:
		l.report(in.Site, "", "nothing can meet this: no result narrows the audience so far")
	case vm.OpNeedTrust, vm.OpNeedContains:
		l.report(in.Site, "requirements are tested after the call's own delta",
			"nothing can meet this: the label is too low even on a first call, and no authority permits it")
	}
}

func (l *linter) covers(a *vm.Authority, need fact) bool {
	return l.permits(a, need) && (need.op == vm.OpNeedAttention || l.anyTag(a.Tags))
}

func (l *linter) anyTag(tags []uint32) bool {
	return len(tags) == 0 || slices.ContainsFunc(tags, func(tag uint32) bool { return l.tags[tag] })
}

// hiddenRules finds the rules that an override takes away.
func (l *linter) hiddenRules() {
	hiddenBy, alive := map[uint32]uint32{}, map[uint32]bool{}
	for _, t := range l.index().targets {
		for _, m := range t.members {
			rule := &l.Rules[m.rule]
			if rule.Override {
				continue
			}
			hidden := false
			for _, other := range t.members {
				override := &l.Rules[other.rule]
				if !override.Override || other.optional {
					continue
				}
				if l.rule(other.rule).guard.Op == vm.OpTrue {
					hidden, hiddenBy[m.rule] = true, override.Site
				}
				// A bare name of the author's own is not hidden: the override holds its contracts too.
				if l.FirstMatch && !l.Own(rule.Site) && len(l.RuleCode(m.rule)) > 1 {
					l.report(override.Site, "in appa.toml the first match wins; in a .appa policy, a `tool` rule adds to the battery's",
						"this rule hides the battery's rule for %s at %s", t.name, l.Position(rule.Site))
				}
			}
			alive[m.rule] = alive[m.rule] || !hidden
		}
	}
	for rule, override := range hiddenBy {
		if !alive[rule] {
			l.report(l.Rules[rule].Site, "", "this rule never applies: the override at %s replaces it", l.Position(override))
		}
	}
}

// idleActs reports the rules for acts that no tool does, and returns their indices.
func (l *linter) idleActs() map[int]bool {
	// The shell view does acts that no statement names.
	if slices.ContainsFunc(l.Code, func(in vm.Instr) bool { return in.Op == vm.OpShell }) {
		return nil
	}
	done, idle := map[string]bool{}, map[int]bool{}
	for _, act := range l.Acts {
		done[act.Name] = true
	}
	runs := func(r vm.Rule) bool {
		return r.Kind != vm.RuleAct || slices.ContainsFunc(r.Names, func(name string) bool { return done[name] })
	}
	for i, r := range l.Rules {
		if runs(r) && slices.ContainsFunc(l.RuleCode(uint32(i)), func(in vm.Instr) bool { return in.Op == vm.OpScreens }) {
			done["read"] = true
		}
	}
	for i, r := range l.Rules {
		if !runs(r) {
			l.report(r.Site, "", "this rule never applies: no tool does the act %s", strings.Join(r.Names, " or "))
			idle[i] = true
		}
	}
	return idle
}

// requirements lists all that a call may be required, by code, by a default or by an annotator.
func (a *Analysis) requirements() []fact {
	if a.needs != nil {
		return a.needs
	}
	a.needs = []fact{}
	seen := map[fact]bool{}
	add := func(f fact) {
		if !seen[f] {
			seen[f], a.needs = true, append(a.needs, f)
		}
	}
	for _, in := range a.Code {
		switch {
		case in.Op.IsRequirement():
			add(a.factOf(in))
		case in.Op == vm.OpShell, in.Op == vm.OpAct && strings.HasPrefix(a.Acts[in.A].Name, vm.SendActPrefix):
			add(needPublic)
		case in.Op == vm.OpSends:
			add(fact{op: vm.OpNeedAttention, index: uint32(slices.Index(a.Marks, vm.MarkPrivateFile))})
		}
	}
	for _, annotator := range a.usedAnnotators() {
		add(fact{op: vm.OpNeedContains, audience: vm.Nobody, open: true})
		for _, rank := range annotator.Ranks {
			add(fact{op: vm.OpNeedTrust, index: uint32(rank)})
		}
		for _, mark := range annotator.Marks {
			add(fact{op: vm.OpNeedAttention, index: mark})
		}
		for _, effect := range annotator.Effects {
			add(fact{op: vm.OpNeedNoEffect, index: effect})
		}
	}
	return a.needs
}

func (l *linter) idleServices() {
	needs := l.requirements()
	noTag := "no rule gives any of its tags"
	for i := range l.Authorities {
		if a := &l.Authorities[i]; !slices.ContainsFunc(needs, func(need fact) bool { return l.covers(a, need) }) {
			l.report(a.Site, "", "the authority %s is never asked: %s", a.Name, pick(l.anyTag(a.Tags), "no rule requires what it permits", noTag))
		}
	}
	for i := range l.Sanitizers {
		s := &l.Sanitizers[i]
		if s.Input && l.anyTag(s.Tags) && slices.ContainsFunc(needs, func(need fact) bool { return l.lifts(s, need) }) || l.cleansAnything(i) {
			continue
		}
		reason := pick(s.Output, "it reaches no confined call and no child's return", "no rule requires an audience that it gives")
		l.report(s.Site, "", "the sanitizer %s is never offered: %s", s.Name, pick(l.anyTag(s.Tags), reason, noTag))
	}
	for i, a := range l.Annotators {
		if !l.has(vm.OpAnnotate, uint32(i)) {
			l.report(a.Site, "", "the annotator %s is never asked: no rule names it", a.Name)
		}
	}
}

func pick(holds bool, yes, no string) string {
	if holds {
		return yes
	}
	return no
}

// cleansAnything reports whether a sanitizer reaches a result that can be held back, or a child's return.
func (a *Analysis) cleansAnything(sanitizer int) bool {
	s := &a.Sanitizers[sanitizer]
	if !s.Output || a.reachesReturns(s) || s.Via.Builtin == vm.BuiltinAttest {
		return a.reachesReturns(s)
	}
	return slices.ContainsFunc(a.index().targets, func(t *target) bool {
		return slices.ContainsFunc(a.waysOf(t), func(o outcome) bool {
			return a.holds(o.gifts, fact{op: vm.OpConfined}) && a.reaches(sanitizer, o)
		})
	})
}
