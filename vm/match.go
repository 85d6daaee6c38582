package vm

import (
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/appa-lang/appa/vm/glob"
)

// matcher holds every pattern that one program tries on one operand, so that a
// value is scanned once however many branches test it.
type matcher struct {
	op      Op
	operand uint32
	set     *glob.Set
	folded  func() *glob.Set // the same patterns in lower case
	tests   []uint32
	testsOf [][]uint32 // by pattern
	// anchored lists the tests with a pattern that a relative path cannot be held against.
	anchored []uint32
	// placed says that some pattern starts at a place, and not at / or anywhere.
	placed bool
}

type testResult struct {
	at      uint64
	matches int // how many of the values match
	last    int // 1 + the last value that did
	doubt   bool
}

func (p *Policy) numberTests() {
	p.testAt = make([]uint32, len(p.Code))
	numbers := map[Instr]uint32{}
	var paths []uint32
	for pc, in := range p.Code {
		if in.Op != OpIn && in.Op != OpLike {
			continue
		}
		in.Site = 0
		number, ok := numbers[in]
		if !ok {
			number = uint32(len(p.tests))
			numbers[in], p.tests = number, append(p.tests, in)
			if p.Operands[in.A].View == ViewPath {
				paths = append(paths, number)
			}
		}
		p.testAt[pc] = number
	}
	p.testsIn, p.usesLike = make([]uint32, len(p.Rules)), make([]bool, len(p.Rules))
	for rule := range p.testsIn {
		for _, in := range p.RuleCode(uint32(rule)) {
			if in.Op == OpIn || in.Op == OpLike {
				p.testsIn[rule]++
				p.usesLike[rule] = p.usesLike[rule] || in.Op == OpLike
			}
		}
	}
	p.probe = sync.OnceValue(func() *matcher {
		m := &matcher{tests: paths}
		p.compilePatterns(m, ViewPath)
		return m
	})
}

func (p *Policy) buildMatchers(rules []uint32) []matcher {
	var matchers []matcher
	seen := map[uint32]bool{}
	for _, rule := range rules {
		for i, in := range p.RuleCode(rule) {
			test := p.testAt[int(p.Rules[rule].Entry)+i]
			if in.Op != OpIn && in.Op != OpLike || seen[test] {
				continue
			}
			seen[test] = true
			at := slices.IndexFunc(matchers, func(m matcher) bool { return m.op == in.Op && m.operand == in.A })
			if at < 0 {
				at, matchers = len(matchers), append(matchers, matcher{op: in.Op, operand: in.A})
			}
			matchers[at].tests = append(matchers[at].tests, test)
		}
	}
	for i := range matchers {
		p.compilePatterns(&matchers[i], p.Operands[matchers[i].operand].View)
	}
	return matchers
}

// PatternMode is the syntax of the patterns that a view's values are held against.
func (v View) PatternMode() glob.Mode {
	if v == ViewPath || v == ViewURLPath {
		return glob.Path
	}
	return glob.Text
}

func (p *Policy) compilePatterns(m *matcher, view View) {
	mode := view.PatternMode()
	var patterns []string
	numbers := map[string]int{}
	for _, test := range m.tests {
		anchored := false
		for _, pattern := range p.Lists[p.tests[test].B] {
			switch view {
			case ViewPath:
				pattern = AnchorPattern(pattern)
				m.placed = m.placed || pattern != "" && pattern[0] != '/' && pattern[0] != '*'
				anchored = anchored || !strings.HasPrefix(pattern, "**") && !strings.HasPrefix(pattern, "./")
			case ViewHost, ViewScheme:
				pattern = strings.ToLower(pattern)
			}
			number, ok := numbers[pattern]
			if !ok {
				number = len(patterns)
				numbers[pattern], patterns, m.testsOf = number, append(patterns, pattern), append(m.testsOf, nil)
			}
			m.testsOf[number] = append(m.testsOf[number], test)
		}
		if anchored {
			m.anchored = append(m.anchored, test)
		}
	}
	m.set = glob.NewSet(mode, patterns)
	m.folded = sync.OnceValue(func() *glob.Set {
		lower := make([]string, len(patterns))
		for i, pattern := range patterns {
			lower[i] = strings.ToLower(pattern)
		}
		return glob.NewSet(mode, lower)
	})
}

// AnchorPattern returns a path pattern as the machine reads it: one that names
// no starting point matches anywhere, and one that ends in / takes in all below.
func AnchorPattern(pattern string) string {
	if strings.HasSuffix(pattern, "/") && pattern != "/" {
		pattern += "**"
	}
	first, _, _ := strings.Cut(pattern, "/")
	if first == "" || first == "**" || first == "~" || first == "." || first[0] == '<' && first[len(first)-1] == '>' {
		return pattern
	}
	return "**/" + pattern
}

func (m *Machine) match(in *Instr, pc int) Truth {
	if t := m.matchLone(in); t != 0 {
		return t
	}
	r := m.operand(in.A)
	like := in.Op == OpLike
	if r.unknown || like && r.nested || slices.ContainsFunc(r.values, func(v scalar) bool { return v.kind != KindString }) {
		if like {
			return False
		}
		return Undecided
	}
	result := &m.operands.tests[m.policy.testAt[pc]]
	if result.at != m.operands.now {
		matchers := m.program.matchers()
		for i := range matchers {
			if matchers[i].op == in.Op && matchers[i].operand == in.A {
				m.scan(&matchers[i], r)
			}
		}
	}
	switch {
	case result.matches == len(r.values):
		return True
	case like || result.matches == 0 && !result.doubt:
		return False
	}
	return Undecided
}

// scan fills in the results of all of a matcher's tests.
func (m *Machine) scan(mt *matcher, r *reading) {
	results, operand := m.operands.tests, &m.policy.Operands[mt.operand]
	for _, test := range mt.tests {
		results[test] = testResult{at: m.operands.now}
	}
	for i, value := range r.values {
		switch {
		case mt.op == OpLike:
			m.ids = mt.set.AppendMatches(m.ids[:0], m.likeReading(value.text, &operand.Args[0]))
		case operand.View != ViewPath:
			m.ids = mt.set.AppendMatches(m.ids[:0], value.text)
		default:
			m.matchPath(mt, value)
			if !strings.HasPrefix(value.text, "/") {
				for _, test := range mt.anchored {
					results[test].doubt = true
				}
			}
		}
		for _, pattern := range m.ids {
			for _, test := range mt.testsOf[pattern] {
				if result := &results[test]; result.last != i+1 {
					result.matches, result.last = result.matches+1, i+1
				}
			}
		}
	}
}

// matchPath sets ids to the patterns that match any spelling of a path: as it is, or from a place.
func (m *Machine) matchPath(mt *matcher, value scalar) {
	set, text := mt.set, value.text
	if value.folded {
		set, text = mt.folded(), strings.ToLower(text)
	}
	if m.ids = set.AppendMatches(m.ids[:0], text); !mt.placed {
		return
	}
	from := func(name, folder string) {
		if value.folded {
			folder = strings.ToLower(folder)
		}
		if rest, ok := strings.CutPrefix(text, strings.TrimSuffix(folder, "/")); ok && folder != "" && (rest == "" || rest[0] == '/') {
			m.key = append(append(m.key[:0], name...), rest...)
			m.ids = set.AppendMatches(m.ids, Borrow(m.key))
		}
	}
	if !strings.HasPrefix(text, "/") {
		if first, _, _ := strings.Cut(text, "/"); first != ".." && first != "~" {
			m.key = append(append(m.key[:0], "./"...), text...)
			m.ids = set.AppendMatches(m.ids, Borrow(m.key))
		}
		return
	}
	if m.env.Cwd != "" {
		cwd, _ := m.absolute(m.env.Cwd, true)
		from(".", cwd)
		if m.env.Answers != nil && strings.HasPrefix(cwd, "/") {
			if real := m.env.Answers.Ask(Question{AskFiles, FilesResolve, cwd}); real.Status == Known && real.Text != cwd {
				from(".", real.Text)
			}
		}
	}
	if m.env.Home != "" {
		from("~", m.env.Home)
	} else {
		from("~", usualHome(value.text))
	}
	for _, place := range m.env.Places {
		from(place.Name, place.Path)
	}
}

// usualHome returns the home folder that a path lies in by convention, for an agent whose own is not known.
func usualHome(path string) string {
	for _, homes := range [...]string{"/home/", "/Users/"} {
		if rest, ok := strings.CutPrefix(path, homes); ok {
			user, _, _ := strings.Cut(rest, "/")
			return path[:len(homes)+len(user)]
		}
	}
	return "/root"
}

// PathProbe returns a function that names the set of path tests that a clean,
// absolute path passes; "" if none. The policy treats paths with equal names alike.
func (p *Policy) PathProbe(env *Env) func(path string) string {
	m, mt := &Machine{policy: p, env: env}, p.probe()
	var tests []uint32
	return func(path string) string {
		m.arena, tests = m.arena[:0], tests[:0]
		m.matchPath(mt, scalar{text: path})
		for _, pattern := range m.ids {
			tests = append(tests, mt.testsOf[pattern]...)
		}
		slices.Sort(tests)
		m.key = appendIndices(m.key[:0], slices.Compact(tests))
		return m.Intern(Borrow(m.key))
	}
}

// likeReading returns a selector's value as written or, in the second reading, cleaned as a path.
func (m *Machine) likeReading(text string, arg *Arg) string {
	cleaned := cleanSelectorValue(text, arg)
	if m.cleaned {
		return cleaned
	}
	m.unclean = m.unclean || cleaned != text
	return text
}

// cleanSelectorValue resolves dots and repeated slashes in a path, or in the path of a URL.
// It leaves alone what looks like prose or a command, unless the argument's name says it is a path.
func cleanSelectorValue(text string, arg *Arg) string {
	slash := strings.IndexByte(text, '/')
	if slash < 0 || !strings.Contains(text, "./") && !strings.Contains(text, "//") && !strings.HasSuffix(text, ".") {
		return text
	}
	if strings.ContainsAny(text[:slash], " \t\n") && !namesPath(arg) {
		return text
	}
	start := 0
	if strings.HasSuffix(text[:slash], ":") && strings.HasPrefix(text[slash:], "//") {
		host := strings.IndexByte(text[slash+2:], '/')
		if host < 0 {
			return text
		}
		start = slash + 2 + host
	}
	cleaned := path.Clean(text[start:])
	if cleaned == text[start:] || cleaned == strings.TrimSuffix(text[start:], "/") {
		return text
	}
	if strings.HasSuffix(text, "/") && cleaned != "/" {
		cleaned += "/"
	}
	return text[:start] + cleaned
}

func namesPath(arg *Arg) bool {
	name := strings.ToLower(argName(arg))
	return strings.Contains(name, "path") || strings.Contains(name, "file") || strings.Contains(name, "dir")
}
