package analysis

import (
	"slices"
	"strings"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/glob"
)

// literal is a condition, or its opposite.
type literal struct {
	*condition
	holds bool
}

func (l literal) negated() literal { return literal{l.condition, !l.holds} }

// plain takes away any `not` at the top.
func (l literal) plain() literal {
	for l.Op == vm.OpNot {
		l = literal{l.left, !l.holds}
	}
	return l
}

func (l literal) isAll() bool { return l.Op == vm.OpAnd && l.holds || l.Op == vm.OpOr && !l.holds }
func (l literal) isAny() bool { return l.negated().isAll() }

func (l literal) parts() (literal, literal) {
	return literal{l.left, l.holds}, literal{l.right, l.holds}
}

// matcher compares conditions, for arguments that decide them. It may miss an implication, but claims no false one.
type matcher struct {
	tables *vm.Tables
	lists  map[listKey]*patternList
	// steps bounds the work on one pair, which can otherwise double with each `and` and `or`.
	steps *int
}

type listKey struct {
	list uint32
	view vm.View
}

type patternList struct {
	texts []string
	set   *glob.Set
	// probes stand for all that the patterns match: only a wildcard can match their fillers.
	probes []string
}

func newMatcher(a *Analysis) matcher { return matcher{a.Tables, map[listKey]*patternList{}, new(int)} }

const maxSteps = 10_000

func (m matcher) impossible(l literal) bool {
	*m.steps = maxSteps
	return m.contradicts(l)
}

func (m matcher) contradicts(l literal) bool {
	if l = l.plain(); l.isAll() || l.isAny() {
		x, y := l.parts()
		if l.isAny() {
			return m.contradicts(x) && m.contradicts(y)
		}
		return m.contradicts(x) || m.contradicts(y) || m.follows(x, y.negated())
	}
	return l.Op == vm.OpTrue && !l.holds
}

func (m matcher) implies(p, q literal) bool {
	*m.steps = maxSteps
	return m.follows(p, q)
}

func (m matcher) follows(p, q literal) bool {
	p, q = p.plain(), q.plain()
	p1, p2 := p.parts()
	q1, q2 := q.parts()
	switch *m.steps--; {
	case *m.steps < 0:
		return false
	case q.Op == vm.OpTrue || p.Op == vm.OpTrue:
		return q.Op == vm.OpTrue && q.holds || p.Op == vm.OpTrue && !p.holds
	case p.isAny():
		return m.follows(p1, q) && m.follows(p2, q)
	case q.isAll():
		return m.follows(p, q1) && m.follows(p, q2)
	case p.isAll() || q.isAny():
		return p.isAll() && (m.follows(p1, q) || m.follows(p2, q)) || q.isAny() && (m.follows(p, q1) || m.follows(p, q2))
	case p.A != q.A:
		return false
	case p.Instr == q.Instr:
		return p.holds == q.holds
	case p.holds && q.holds:
		return m.inside(p.Instr, q.Instr)
	case !p.holds && !q.holds:
		return m.inside(q.Instr, p.Instr)
	}
	return p.holds && (m.apart(p.Instr, q.Instr) || m.apart(q.Instr, p.Instr))
}

// inside reports whether all that passes one test of an operand passes another.
func (m matcher) inside(p, q vm.Instr) bool {
	switch {
	case q.Op == vm.OpLess || q.Op == vm.OpAtMost:
		if p.Op < vm.OpEqual || m.tables.Constants[p.B].Kind != vm.KindNumber {
			return false
		}
		mine, bound := m.tables.Constants[p.B].Number, m.tables.Constants[q.B].Number
		return mine < bound || mine == bound && (q.Op == vm.OpAtMost || p.Op == vm.OpLess)
	case q.Op != vm.OpIn && q.Op != vm.OpLike:
		return false
	case p.Op == vm.OpEqual:
		return m.tables.Constants[p.B].Kind == vm.KindString && m.list(q).matches(m.tables.Constants[p.B].Text)
	case p.Op != vm.OpIn && p.Op != vm.OpLike:
		return false
	}
	outer, probes := m.list(q), m.list(p).probes
	// An empty list is a place left for others to add to.
	return len(probes) > 0 && !slices.ContainsFunc(probes, func(probe string) bool { return !outer.matches(probe) })
}

// apart reports whether the one value that passes p fails q.
func (m matcher) apart(p, q vm.Instr) bool {
	if p.Op != vm.OpEqual || q.Op == vm.OpHas {
		return false
	}
	if mine := m.tables.Constants[p.B]; q.Op == vm.OpEqual {
		other := m.tables.Constants[q.B]
		return mine.Kind != other.Kind || mine.Number != other.Number || mine.Kind == vm.KindString && mine.Text != other.Text
	}
	return q.Op != vm.OpLike && !m.inside(p, q)
}

func (m matcher) list(test vm.Instr) *patternList {
	key := listKey{test.B, m.tables.Operands[test.A].View}
	if m.lists[key] != nil {
		return m.lists[key]
	}
	list, mode := new(patternList), key.view.PatternMode()
	filler := strings.Repeat("\x00", 16) // longer than any row of ? that a pattern will have
	for _, pattern := range m.tables.Lists[test.B] {
		if key.view == vm.ViewPath {
			pattern = vm.AnchorPattern(pattern)
		}
		list.texts = append(list.texts, pattern)
		if mode == glob.Path && strings.Contains(pattern, "**") {
			none := strings.NewReplacer("**/", "", "/**", "").Replace(pattern)
			list.probes = append(list.probes, fillPattern(none, filler, true))
			pattern = strings.ReplaceAll(pattern, "**", "*/*/*/*/*/*/*/*")
		}
		list.probes = append(list.probes, fillPattern(pattern, filler, mode == glob.Path))
	}
	m.lists[key], list.set = list, glob.NewSet(mode, list.texts)
	return list
}

func (l *patternList) matches(text string) bool {
	return len(l.set.AppendMatches(nil, text)) > 0
}
