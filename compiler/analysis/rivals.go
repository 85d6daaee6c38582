package analysis

import (
	"slices"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/glob"
)

// rivals finds the few branches of a chain that could hide a condition, so that not every pair is compared.
// A branch is filed under tests that all its calls pass, since only a condition inside one of those can lie inside it.
type rivals struct {
	matcher
	byTest    map[vm.Instr][]int
	byPattern map[uint32]*filedPatterns // by operand
	unfiled   []int
}

type filedPatterns struct {
	texts    []string
	branches []int
	set      *glob.Set
}

func (m matcher) rivalsIn(chain []branch) *rivals {
	r := &rivals{matcher: m, byTest: map[vm.Instr][]int{}, byPattern: map[uint32]*filedPatterns{}}
	uses := map[vm.Instr]int{}
	for _, b := range chain {
		for _, test := range passedTests(nil, literal{b.condition, true}) {
			uses[test]++
		}
	}
	for i, b := range chain {
		keys, _ := keysOf(literal{b.condition, true}, uses)
		if keys == nil {
			r.unfiled = append(r.unfiled, i)
		}
		for _, test := range keys {
			r.file(i, test)
		}
	}
	for operand, filed := range r.byPattern {
		filed.set = glob.NewSet(m.tables.Operands[operand].View.PatternMode(), filed.texts)
	}
	return r
}

func isPatternTest(op vm.Op) bool { return op == vm.OpIn || op == vm.OpLike }

func (r *rivals) file(branch int, test vm.Instr) {
	if r.byTest[test] = append(r.byTest[test], branch); !isPatternTest(test.Op) {
		return
	}
	if r.byPattern[test.A] == nil {
		r.byPattern[test.A] = new(filedPatterns)
	}
	filed := r.byPattern[test.A]
	for _, text := range r.list(test).texts {
		filed.texts, filed.branches = append(filed.texts, text), append(filed.branches, branch)
	}
}

// keysOf returns tests of which every call that meets l passes one, the least used that it can, or nil if there are none.
func keysOf(l literal, uses map[vm.Instr]int) (keys []vm.Instr, used int) {
	if l = l.plain(); !l.isAll() && !l.isAny() {
		if l.holds && (isPatternTest(l.Op) || l.Op == vm.OpEqual) {
			return []vm.Instr{l.Instr}, uses[l.Instr]
		}
		return nil, 0
	}
	x, y := l.parts()
	keys, used = keysOf(x, uses)
	others, othersUsed := keysOf(y, uses)
	switch {
	case l.isAny() && (keys == nil || others == nil):
		return nil, 0
	case l.isAny():
		return append(keys, others...), used + othersUsed
	case keys == nil || others != nil && othersUsed < used:
		return others, othersUsed
	}
	return keys, used
}

// passedTests appends the tests in l that stand with no `not`.
func passedTests(dst []vm.Instr, l literal) []vm.Instr {
	if l = l.plain(); l.isAll() || l.isAny() {
		x, y := l.parts()
		return passedTests(passedTests(dst, x), y)
	} else if l.holds {
		return append(dst, l.Instr)
	}
	return dst
}

// of lists, in order, the branches before end that a condition with these passed tests may lie inside.
func (r *rivals) of(tests []vm.Instr, end int) []int {
	// Of very many alike, only the first and the nearest are compared.
	const window = 250
	before := func(branches []int) []int {
		count, _ := slices.BinarySearch(branches, end)
		first := min(count, window)
		return slices.Concat(branches[:first], branches[max(count-window, first):count])
	}
	found := before(r.unfiled)
	for _, test := range tests {
		found = append(found, before(r.byTest[test])...)
		if filed := r.byPattern[test.A]; filed != nil {
			if probe, ok := r.probe(test); ok {
				for _, match := range filed.set.AppendMatches(nil, probe) {
					found = append(found, filed.branches[match])
				}
			}
		}
	}
	slices.Sort(found)
	return before(slices.Compact(found))
}

// probe returns one text that passes a test.
func (m matcher) probe(test vm.Instr) (string, bool) {
	switch {
	case test.Op == vm.OpEqual:
		return m.tables.Constants[test.B].Text, true
	case isPatternTest(test.Op) && len(m.list(test).probes) > 0:
		return m.list(test).probes[0], true
	}
	return "", false
}
