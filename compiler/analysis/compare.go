package analysis

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/appa-lang/appa/vm"
)

// nameOf returns what a fact's index stands for, which unlike the index is the same in any policy.
func (a *Analysis) nameOf(f fact) string {
	switch f.op {
	case vm.OpDeltaTrust, vm.OpNeedTrust:
		return a.Ranks[f.index]
	case vm.OpNeedEffect, vm.OpNeedNoEffect, vm.OpEffect:
		return a.Effects[f.index]
	case vm.OpNeedLimit:
		return a.Effects[a.Limits[f.index].Effect]
	case vm.OpNeedAttention:
		return a.Marks[f.index]
	case vm.OpTag:
		return a.Tags[f.index]
	case vm.OpAnnotate:
		return a.Annotators[f.index].Name
	case opInScope:
		return a.Sanitizers[f.index].Name
	}
	return ""
}

// spell writes a way out, and reports whether it waits on what other calls may not do.
func (a *Analysis) spell(o outcome) (text string, waits bool) {
	var parts []string
	for _, id := range slices.Concat(o.limits, o.gifts) {
		f := a.facts[id]
		part := fmt.Sprintf("%d %q %q", f.op, a.nameOf(f), string(f.audience))
		if f.op == vm.OpNeedLimit {
			part += fmt.Sprint(a.Limits[f.index].Count, a.Limits[f.index].Window)
		}
		parts, waits = append(parts, part), waits || f.op == vm.OpNeedEffect && !a.unaided().effects[f.index] || f.op == vm.OpNeedWithin
	}
	return strings.Join(sortedSet(parts), "\n"), waits
}

// setting writes out all that the judgement of a flow reads beside its two ends.
func (a *Analysis) setting() string {
	names := func(table []string, indices []uint32) (all []string) {
		for _, i := range indices {
			all = append(all, table[i])
		}
		return sortedSet(all)
	}
	parts := []any{a.Ranks, a.Start, a.Children != nil, len(a.Internal) > 0}
	for _, s := range a.Sources {
		parts = append(parts, s.Name)
	}
	for _, s := range a.Authorities {
		parts = append(parts, s.Name, s.Trust, s.Audience, s.AnyMark, names(a.Tags, s.Tags), names(a.Effects, s.Effects), names(a.Marks, s.Marks))
	}
	for _, s := range a.Sanitizers {
		parts = append(parts, s.Name, s.Input, s.Output, s.OnTrust, s.To, s.Via.Builtin, s.Scope, names(a.Tags, s.Tags))
	}
	return jsonText(parts)
}

// fingerprint is equal for targets whose rules and acts say the same.
func (a *Analysis) fingerprint(t *target) (sum uint64) {
	for _, m := range a.rulesOf(t) {
		sum += a.ruleFingerprint(m.rule)
	}
	return sum
}

var fingerprintSeed = maphash.MakeSeed()

func (a *Analysis) ruleFingerprint(rule uint32) uint64 {
	if sum, ok := a.fingerprints[rule]; ok {
		return sum
	}
	var h maphash.Hash
	h.SetSeed(fingerprintSeed)
	for _, in := range a.RuleCode(rule) {
		maphash.WriteComparable(&h, in.Op)
		maphash.WriteComparable(&h, a.Sites[in.Site].Text)
		switch {
		case in.Op == vm.OpIn, in.Op == vm.OpLike:
			h.WriteString(strings.Join(a.Lists[in.B], "\x00"))
		case in.Op == vm.OpSchema:
			h.WriteString(a.Schemas[in.A])
		case in.Op.IsRequirement() && in.B != 0:
			h.WriteString(a.Grants[in.B-1])
		}
		for _, index := range a.actRulesOf(in) {
			maphash.WriteComparable(&h, a.ruleFingerprint(index))
		}
	}
	a.fingerprints[rule] = h.Sum64()
	return h.Sum64()
}

// traits are the parts of something, by how a change in them may open a flow.
type traits struct {
	risky   []string // to gain one
	guarded []string // to lose one
}

// beyond words each way in which t may be laxer than it was.
func (t traits) beyond(was traits, subject string) (changes []string) {
	for _, part := range t.risky {
		if !slices.Contains(was.risky, part) {
			changes = append(changes, subject+" now has "+part)
		}
	}
	for _, part := range was.guarded {
		if !slices.Contains(t.guarded, part) {
			changes = append(changes, subject+" no longer has "+part)
		}
	}
	return changes
}

// traces lists what a call leaves behind for later ones. Its effects count only if the judge's rules ask about them.
func (a *Analysis) traces(c *call, judge *Analysis) (t traits) {
	for _, effect := range c.contract.Effects {
		name := a.Effects[effect.Index]
		for _, need := range judge.requirements() {
			switch {
			case judge.nameOf(need) != name:
			case need.op == vm.OpNeedEffect && effect.Sure:
				t.risky = append(t.risky, "the effect "+name)
			case need.op == vm.OpNeedNoEffect || need.op == vm.OpNeedLimit:
				t.guarded = append(t.guarded, "the effect "+name)
			}
		}
	}
	for _, use := range c.contract.Files {
		t.guarded = append(t.guarded, "a file that it "+use.Op.String())
	}
	for _, need := range c.contract.Needs {
		if need.Grant != 0 {
			t.risky = append(t.risky, "grantable "+jsonText(a.Grants[need.Grant-1]))
		}
	}
	return t
}

// changedDeclarations compares those that decide who is in an audience, who answers, and what.
func changedDeclarations(before, after *Analysis) (changes []string) {
	old := before.declarations()
	for name, t := range after.declarations() {
		if was, existed := old[name]; existed {
			changes = append(changes, t.beyond(was, name)...)
		}
	}
	if programsText(before.Programs) != programsText(after.Programs) {
		changes = append(changes, "a `program` has changed how commands are read")
	}
	return changes
}

func (a *Analysis) declarations() map[string]traits {
	members := map[string][]string{"audience self": a.Self, "audience internal": a.Internal}
	for _, g := range a.Groups {
		if members["group "+g.Name] = g.From; g.Within != vm.NoLevel {
			level := "audience " + g.Within.String()
			members[level] = slices.Concat(members[level], g.From)
		}
	}
	all := map[string]traits{}
	for name, selectors := range members {
		all[name] = traits{risky: selectors}
	}
	bound := func(via vm.Binding, more ...string) traits {
		return traits{risky: append(more, via.String()+pick(via.Dir != "", " in "+via.Dir, ""))}
	}
	for _, s := range a.Authorities {
		all["authority "+s.Name] = bound(s.Via)
	}
	for _, s := range a.Sanitizers {
		all["sanitizer "+s.Name] = bound(s.Via, a.DescribeMove(&s))
	}
	for _, s := range a.Sources {
		all["source "+s.Name] = bound(s.Via, "lookup "+jsonText(s.Lookup), "readers "+jsonText(s.Readers))
	}
	for _, s := range a.Annotators {
		t := bound(s.Via, "hint "+jsonText(s.Hint))
		for _, effect := range s.Effects {
			t.risky = append(t.risky, "leave to give the effect "+a.Effects[effect])
		}
		for _, rank := range s.Ranks {
			t.guarded = append(t.guarded, "the rank "+a.Ranks[rank])
		}
		for _, mark := range s.Marks {
			t.guarded = append(t.guarded, "the mark "+a.Marks[mark])
		}
		for _, entry := range append(a.Audiences[s.Audiences].Static.Entries(), pick(s.Self, "self", "public")) {
			if entry != "public" {
				t.guarded = append(t.guarded, "the audience "+entry)
			}
		}
		if s.Otherwise != nil {
			var fallback []string
			for _, in := range a.RuleCode(*s.Otherwise) {
				fallback = append(fallback, a.Sites[in.Site].Text)
			}
			t.risky = append(t.risky, "otherwise { "+strings.Join(slices.Compact(fallback), "  ")+"}")
		}
		all["annotator "+s.Name] = t
	}
	return all
}

func programsText(block []vm.Directive) string {
	var lines []string
	for _, d := range block {
		lines = append(lines, fmt.Sprintf("%v%q{%s}", d.Override, d.Words, programsText(d.Block)))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
