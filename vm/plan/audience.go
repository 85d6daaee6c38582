package plan

import (
	"slices"
	"strings"

	"github.com/appa-lang/appa/vm"
)

// derives reports whether an atom lies in a clause by symbols and declarations alone.
// rest is what is left of the clause after seeking earlier atoms.
func (p *Policy) derives(atom vm.Atom, clause vm.Clause, rest *vm.Clause) bool {
	if level := atom.Level(); level != vm.NoLevel {
		return level <= clause.Level()
	}
	if rest.Seek(atom) {
		return true
	}
	name, isGroup := atom.Group()
	if !isGroup {
		return false
	}
	group := p.Group(name)
	return group != nil && group.Within != vm.NoLevel && group.Within <= clause.Level()
}

func (p *Policy) derivesInto(inner, outer vm.Clause) bool {
	rest := outer
	for atom := range inner.Atoms() {
		if !p.derives(atom, outer, &rest) {
			return false
		}
	}
	return true
}

func (p *Policy) surelyContains(audience, readers vm.Audience) bool {
	for clause := range audience.Clauses() {
		if readers == vm.Public || !p.derivesInto(readers.Clause(), clause) {
			return false
		}
	}
	return true
}

// surelyLacks reports whether some of readers is outside audience, whatever any source says.
func (p *Policy) surelyLacks(audience, readers vm.Audience) bool {
	for clause := range audience.Clauses() {
		if readers == vm.Public || clause == "" && readers != vm.Nobody ||
			p.isLiteral(clause) && p.isLiteral(readers.Clause()) && !readers.Clause().Inside(clause) {
			return true
		}
	}
	return false
}

// Lacks reports whether an atom, or the public for "", may be outside an audience by its symbols; with surely, whether it must be.
func (p *Policy) Lacks(audience vm.Audience, atom vm.Atom, surely bool) bool {
	for clause := range audience.Clauses() {
		if rest := clause; atom == "" || !p.derives(atom, clause, &rest) && (!surely || p.isLiteral(clause)) {
			return true
		}
	}
	return false
}

func (p *Policy) surelyWithin(audience, bound vm.Audience) bool {
	for clause := range audience.Clauses() {
		if bound != vm.Public && p.derivesInto(clause, bound.Clause()) {
			return true
		}
	}
	return bound == vm.Public
}

func (p *Policy) isLiteral(clause vm.Clause) bool {
	if clause.Literal() {
		return true
	}
	for atom := range clause.Atoms() {
		if reader, ok := atom.Reader(); !ok || p.providerOf(reader) != "" {
			return false
		}
	}
	return true
}

// providerOf returns the configured provider that qualifies a reader, if any.
func (p *Policy) providerOf(reader string) string {
	if colon := strings.IndexByte(reader, ':'); colon >= 0 && p.Source(reader[:colon]) != nil {
		return reader[:colon]
	}
	return ""
}

// members is who is known to be in a clause, as sorted lists.
type members struct {
	lists [][]string
	// unknown names a level or selector whose members could not be had, so that there may be more.
	unknown string
}

func (m *members) has(reader string) bool {
	return slices.ContainsFunc(m.lists, func(list []string) bool {
		_, found := slices.BinarySearch(list, reader)
		return found
	})
}

func (m *members) all(yield func(string) bool) {
	for _, list := range m.lists {
		for _, reader := range list {
			if !yield(reader) {
				return
			}
		}
	}
}

func (p *Planner) membersOf(clause vm.Clause) *members {
	m := new(members)
	var readers []string
	for atom := range clause.Atoms() {
		if reader, ok := atom.Reader(); ok {
			readers = append(readers, p.principalOf(reader))
		} else {
			p.addMembers(m, atom)
		}
	}
	slices.Sort(readers)
	m.lists = append(m.lists, readers)
	return m
}

func (p *Planner) addMembers(m *members, atom vm.Atom) {
	if level := atom.Level(); level != vm.NoLevel {
		p.addLevel(m, level)
	} else if name, _ := atom.Group(); strings.Contains(name, ":") {
		p.addSelectors(m, name)
	} else if group := p.Policy.Group(name); group != nil {
		p.addSelectors(m, group.From...)
	} else {
		m.unknown = atom.String()
	}
}

func (p *Planner) addLevel(m *members, level vm.Level) {
	own := p.Policy.Self
	if p.Principal != "" {
		m.lists = append(m.lists, []string{p.Principal})
	} else {
		p.addSelectors(m, own...)
	}
	if level == vm.Internal {
		own = p.Policy.Internal
		p.addSelectors(m, own...)
	}
	for _, group := range p.Policy.Groups {
		if group.Within != vm.NoLevel && group.Within <= level {
			p.addSelectors(m, group.From...)
		}
	}
	if len(own) == 0 && (level == vm.Internal || p.Principal == "") {
		m.unknown = level.String()
	}
}

func (p *Planner) addSelectors(m *members, selectors ...string) {
	for _, qualified := range selectors {
		provider, selector, _ := strings.Cut(qualified, ":")
		if answer := p.ask(vm.AskMembers, provider, selector); answer.Status == vm.Known {
			m.lists = append(m.lists, answer.List)
		} else if m.unknown == "" {
			m.unknown = "@" + qualified
		}
	}
}

func (p *Planner) principalOf(reader string) string {
	if provider := p.Policy.providerOf(reader); provider != "" {
		if answer := p.ask(vm.AskPrincipal, provider, reader); answer.Status == vm.Known {
			return answer.Text
		}
	}
	return reader
}

func (p *Planner) ask(topic vm.Topic, provider, key string) vm.Answer {
	answer := p.Answers.Ask(vm.Question{Topic: topic, Name: provider, Key: key})
	if answer.Status == vm.Failed && p.Fault == "" {
		p.Fault = vm.SourceFault(provider, answer)
	}
	return answer
}

// Shortfall is why an audience test failed.
type Shortfall struct {
	// Count is how many of the required entries are outside the audience, and First is one of them.
	Count int
	First vm.Atom
	// Unknown is a level or group whose members would have been needed, and are not known.
	Unknown string
}

// bound is one clause of the audience under test.
type bound struct {
	clause, rest vm.Clause
	literal      bool
	members      *members // fetched when symbols first fail
}

// Contains tests whether all of readers, one clause or public, are in audience.
func (p *Planner) Contains(audience, readers vm.Audience) (Shortfall, bool) {
	if audience == vm.Public || readers == vm.Public {
		return Shortfall{}, audience == vm.Public
	}
	p.bounds = p.bounds[:0]
	for clause := range audience.Clauses() {
		p.bounds = append(p.bounds, bound{})
		b := &p.bounds[len(p.bounds)-1]
		b.clause, b.rest, b.literal = clause, clause, p.Policy.isLiteral(clause)
	}
	var short Shortfall
	for atom := range readers.Clause().Atoms() {
		if unknown, in := p.inBounds(atom); !in {
			if short.Count++; short.Count == 1 {
				short.First, short.Unknown = atom, unknown
			}
		}
	}
	return short, short.Count == 0
}

func (p *Planner) inBounds(atom vm.Atom) (unknown string, in bool) {
	reader, isReader := atom.Reader()
	plain := isReader && p.Policy.providerOf(reader) == ""
	p.undecided = p.undecided[:0]
	for i := range p.bounds {
		b := &p.bounds[i]
		if !p.Policy.derives(atom, b.clause, &b.rest) {
			if b.clause == "" || b.literal && plain {
				return "", false
			}
			p.undecided = append(p.undecided, b)
		}
	}
	if len(p.undecided) == 0 {
		return "", true
	}
	wanted := p.membersOf(vm.Union(atom).Clause())
	if isReader {
		p.Sought = append(p.Sought, wanted.lists[0]...)
	}
	// A group that is empty, or not fully known, proves nothing about who will read.
	unknown, in = wanted.unknown, wanted.unknown == "" && slices.ContainsFunc(wanted.lists, func(l []string) bool { return len(l) > 0 })
	for _, b := range p.undecided {
		if b.members == nil && (in || p.Answers.Incomplete()) {
			b.members = p.membersOf(b.clause)
		}
		for reader := range wanted.all {
			if in && !b.members.has(reader) {
				unknown, in = b.members.unknown, false
			}
		}
	}
	return unknown, in
}

// Within tests whether everyone in audience is in limit, one clause or public.
func (p *Planner) Within(audience, limit vm.Audience) (Shortfall, bool) {
	if holds := p.Policy.surelyWithin(audience, limit); holds || audience == vm.Public {
		return Shortfall{}, holds
	}
	// Only a fully known clause bounds the audience from above.
	var known []*members
	var short Shortfall
	for clause := range audience.Clauses() {
		if m := p.membersOf(clause); m.unknown == "" {
			known = append(known, m)
		} else {
			short.Unknown = m.unknown
		}
	}
	permitted := p.membersOf(limit.Clause())
	if len(known) == 0 {
		return short, false
	}
	for reader := range known[0].all {
		if !permitted.has(reader) && !slices.ContainsFunc(known[1:], func(m *members) bool { return !m.has(reader) }) {
			if permitted.unknown != "" {
				short.Unknown = permitted.unknown
			}
			return short, false
		}
	}
	return Shortfall{}, true
}
