package vm

import (
	"slices"
	"strings"
)

// scalar is one value of an operand.
type scalar struct {
	kind Kind
	// folded marks a path on a file system that ignores case.
	folded bool
	text   string
	number float64
}

// reading is what an operand comes to.
type reading struct {
	values []scalar
	// unknown says that there may be other values: something is missing, mistyped or unreadable.
	unknown bool
	present bool // some argument is there and not null
	list    bool
	nested  bool // a list lies in a list, or on the way
}

// operandCache evaluates each operand and each pattern test once for a set of arguments.
type operandCache struct {
	now      uint64
	scalars  []scalar
	readings []cachedReading
	tests    []testResult
}

type cachedReading struct {
	at uint64
	reading
}

func (c *operandCache) fit(p *Policy) {
	if len(c.readings) < len(p.Operands) {
		c.readings = make([]cachedReading, len(p.Operands))
	}
	if len(c.tests) < len(p.tests) {
		c.tests = make([]testResult, len(p.tests))
	}
}

// release gives back the room of the last reading, which stays good until the next.
func (c *operandCache) release(r reading) { c.scalars = c.scalars[:len(c.scalars)-len(r.values)] }

func (m *Machine) bind(args Value) {
	m.args = args
	m.operands.now++
	m.operands.scalars = m.operands.scalars[:0]
}

// read returns an argument's values, with lists flattened.
func (m *Machine) read(arg *Arg) reading {
	var r reading
	start := len(m.operands.scalars)
	if len(arg.Path) == 0 {
		m.collect(&r, Value{}, nil, arg.Default)
	} else {
		m.collect(&r, m.args, arg.Path, arg.Default)
	}
	r.values = m.operands.scalars[start:]
	r.unknown = r.unknown || len(r.values) == 0
	return r
}

func (m *Machine) collect(r *reading, v Value, path []string, fallback *Constant) {
	for len(path) > 0 && v.Kind() == KindObject {
		v, path = m.member(v, path[0]), path[1:]
	}
	switch kind := v.Kind(); {
	case kind == KindArray:
		r.nested = r.nested || r.list || len(path) > 0
		r.list, r.present = true, r.present || len(path) == 0
		for i := range v.Len() {
			m.collect(r, v.At(i), path, fallback)
		}
	case kind <= KindNull && fallback != nil:
		m.operands.scalars = append(m.operands.scalars, scalar{kind: fallback.Kind, text: fallback.Text, number: fallback.Number})
	case kind <= KindNull || len(path) > 0:
		r.unknown = true
	case kind == KindObject:
		r.unknown, r.present = true, true
	default:
		r.present = true
		m.operands.scalars = append(m.operands.scalars, scalar{kind: kind, text: v.Text(), number: v.Number()})
	}
}

func (m *Machine) operand(index uint32) *reading {
	cached := &m.operands.readings[index]
	if cached.at != m.operands.now {
		cached.at = m.operands.now
		o, r, start := &m.policy.Operands[index], &cached.reading, len(m.operands.scalars)
		if text, ok := m.loneString(o); ok {
			r.unknown, r.present, r.list, r.nested = !m.view(o.View, text) || len(m.operands.scalars) == start, true, false, false
			r.values = m.operands.scalars[start:]
		} else {
			*r = m.evaluate(o)
		}
	}
	return &cached.reading
}

// loneString returns what the usual operand reads: one top-level string.
func (m *Machine) loneString(o *Operand) (string, bool) {
	if len(o.Args) != 1 || len(o.Args[0].Path) != 1 || o.View >= ViewFact {
		return "", false
	}
	v := m.member(m.args, o.Args[0].Path[0])
	if v.Kind() != KindString {
		return "", false
	}
	return v.Text(), true
}

// onlyText returns an operand's value, if it has just one and that is text.
func (m *Machine) onlyText(index uint32) (string, bool) {
	if r := m.operand(index); !r.unknown && len(r.values) == 1 && r.values[0].kind == KindString {
		return r.values[0].text, true
	}
	return "", false
}

func (m *Machine) evaluate(o *Operand) reading {
	switch o.View {
	case ViewPlain:
		return m.read(&o.Args[0])
	case ViewReader:
		r := m.read(&o.Args[0])
		r.unknown = r.unknown || r.list || r.values[0].kind != KindString
		return r
	}
	var r reading
	inputs := len(m.operands.scalars)
	for i := range o.Args {
		before := len(m.operands.scalars)
		in := m.read(&o.Args[i])
		// Among several address lists, an absent or empty one is ordinary.
		ordinary := o.View == ViewEmails && len(m.operands.scalars) == before && m.isBlank(&o.Args[i])
		r.unknown, r.present = r.unknown || in.unknown && !ordinary, r.present || in.present
	}
	outputs := len(m.operands.scalars)
	switch o.View {
	case ViewAdapter:
		m.yield(m.env.Adapter, false)
	case ViewFact:
		r.unknown = !m.askFacts(o.Selector)
	default:
		for i := inputs; i < outputs; i++ {
			in := m.operands.scalars[i]
			r.unknown = in.kind != KindString || !m.view(o.View, in.text) || r.unknown
		}
	}
	r.values = m.operands.scalars[outputs:]
	r.unknown = r.unknown || len(r.values) == 0
	return r
}

// isBlank reports whether an argument is absent, null or an empty list, as opposed to mistyped.
func (m *Machine) isBlank(arg *Arg) bool {
	v := m.args
	for _, key := range arg.Path {
		if v.Kind() != KindObject {
			break
		}
		v = v.Get(key)
	}
	return v.Kind() <= KindNull || v.Kind() == KindArray && v.Len() == 0
}

func (m *Machine) yield(text string, folded bool) {
	s := push(&m.operands.scalars)
	s.kind, s.folded, s.text, s.number = KindString, folded, text, 0
}

// view yields the readings of text, and reports whether they are all there is.
func (m *Machine) view(view View, text string) (ok bool) {
	start := len(m.arena)
	switch view {
	case ViewPlain, ViewReader:
		m.yield(text, false)
		return true
	case ViewPath:
		return m.viewPath(text)
	case ViewEmails:
		if strings.TrimSpace(text) == "" {
			return true
		}
		m.arena, ok = m.policy.views.AppendEmails(m.arena, text)
		for rest := Borrow(m.arena[start:]); ok && rest != ""; {
			var address string
			address, rest, _ = strings.Cut(rest, "\n")
			m.yield(address, false)
		}
	default:
		if m.arena, ok = m.policy.views.AppendURL(m.arena, text, view); ok {
			m.yield(Borrow(m.arena[start:]), false)
		}
	}
	return ok
}

// viewPath yields a path as it is spelled and, where that differs, as the file system has it.
func (m *Machine) viewPath(text string) bool {
	clean, ok := m.absolute(text, true)
	if !ok {
		return false
	}
	m.yield(clean, false)
	if m.env.Answers == nil || !strings.HasPrefix(clean, "/") {
		return true
	}
	// A tool may clean the path before it opens it, or leave ".." to the file system.
	ok = m.resolve(clean, clean)
	if strings.Contains(text, "..") {
		raw, _ := m.absolute(text, false)
		ok = m.resolve(raw, clean) && ok
	}
	return ok
}

func (m *Machine) absolute(text string, clean bool) (path string, ok bool) {
	start := len(m.arena)
	m.arena, ok = m.policy.views.AppendPath(m.arena, text, m.env.Cwd, m.env.Home, clean)
	return Borrow(m.arena[start:]), ok && len(m.arena) > start
}

func (m *Machine) resolve(path, clean string) bool {
	answer := m.env.Answers.Ask(Question{AskFiles, FilesResolve, path})
	if answer.Status == Known {
		if folded := slices.Contains(answer.List, FileFoldsCase); folded || answer.Text != clean {
			m.yield(m.keep(answer.Text), folded)
		}
		for _, word := range answer.List {
			if alias, found := strings.CutPrefix(word, FileAlias); found {
				m.yield(m.keep(alias), false)
			}
		}
	}
	return answer.Status != Failed
}

// askFacts yields what the source says of each filling of s, and reports whether it knew all.
func (m *Machine) askFacts(s *Selector) bool {
	start := len(m.atoms)
	known := m.fillSelector(s, true) == nil && m.env.Answers != nil
	selectors := m.atoms[start:]
	m.atoms = m.atoms[:start]
	if !known {
		return false
	}
	for _, atom := range selectors {
		switch answer := m.env.Answers.Ask(Question{AskFact, s.Provider, string(atom[len("@:")+len(s.Provider):])}); answer.Status {
		case Known:
			m.yield(answer.Text, false)
			continue
		case Failed:
			m.contract.Fault = SourceFault(s.Provider, answer)
		}
		known = false
	}
	return known
}

// SourceFault words a source's failure as clients expect it.
func SourceFault(provider string, answer Answer) string {
	return "audience source " + provider + " gave no answer (" + answer.Text + ")"
}

func (m *Machine) compare(in *Instr) Truth {
	r := m.operand(in.A)
	if in.Op == OpHas {
		return truth(r.present)
	}
	want := &m.policy.Constants[in.B]
	var t Truth
	if r.unknown {
		return Undecided
	}
	for i := range r.values {
		switch v := &r.values[i]; {
		case isBoolean(v.kind) && isBoolean(want.Kind):
			t |= truth(v.kind == want.Kind)
		case v.kind != want.Kind:
			return Undecided
		case v.kind == KindString:
			t |= truth(v.text == want.Text || v.folded && strings.EqualFold(v.text, want.Text))
		case in.Op == OpEqual:
			t |= truth(v.number == want.Number)
		default:
			t |= truth(v.number < want.Number || in.Op == OpAtMost && v.number == want.Number)
		}
	}
	return t
}

func isBoolean(k Kind) bool { return k == KindFalse || k == KindTrue }
