package vm

import (
	"slices"
	"strings"
)

// maxSelectorValues bounds the list that fills a selector's segment.
const maxSelectorValues = 100

func (m *Machine) apply(in *Instr) {
	p, c := m.policy, &m.contract
	switch in.Op {
	case OpDeltaTrust:
		m.restrictions++
		m.AddDelta(Label{Trust: Rank(in.A)}, in.Site)
	case OpDeltaAudience:
		m.restrictions++
		audience := m.Audience(in.A, in.Site)
		m.AddDelta(Label{c.Delta.Trust, audience}, in.Site)
		if m.acts.running != nil {
			c.ActAudience = m.Intersect(c.ActAudience, audience)
		}
	case OpDeny:
		m.deny(in.Site, p.Strings[in.A], false)
	case OpEffect:
		c.AddEffect(in.A, false)
		m.grants = append(m.grants, grant{in.Op, in.A})
	case OpTag:
		m.grants = append(m.grants, grant{in.Op, in.A})
	case OpConfined:
		m.grants = append(m.grants, grant{op: in.Op})
	case OpNarrowing:
		c.Narrowing = max(c.Narrowing, Narrowing(in.A))
		c.Guarded = c.Guarded || Narrowing(in.A) == NarrowOffer
		m.grants = append(m.grants, grant{op: in.Op})
	case OpSchema:
		c.Schemas = append(c.Schemas, Ref{in.A, in.Site})
	case OpDescribe:
		// The least one, so that the order of rules does not matter.
		if text := p.Strings[in.A]; c.Description == "" || text < c.Description {
			c.Description = text
		}
	case OpAnnotate:
		m.restrictions++
		c.ActAnnotated = c.ActAnnotated || m.acts.running != nil
		if !slices.ContainsFunc(c.Annotators, func(r Ref) bool { return r.Index == in.A }) {
			c.Annotators = append(c.Annotators, Ref{in.A, in.Site})
		}
	case OpProviderRun:
		c.ProviderRun = true
	case OpAct:
		m.queueAct(&p.Acts[in.A], in.Site)
	case OpShell:
		m.queueShell(in.A, in.Site)
	case OpReads, OpWrites, OpSends, OpScreens, OpExecutes:
		paths := m.operand(in.A)
		for _, path := range paths.values {
			c.Files = append(c.Files, FileUse{in.Op, path.text, in.Site, m.acts.number})
		}
		if paths.unknown {
			c.Files = append(c.Files, FileUse{in.Op, "", in.Site, m.acts.number})
		}
	default:
		m.deny(in.Site, "the policy holds an instruction that cannot run", false)
	}
}

// require adds the requirement that an instruction states.
func (m *Machine) require(in *Instr) {
	m.restrictions++
	need := push(&m.contract.Needs)
	*need = Requirement{}
	need.Op, need.Grant, need.Site = in.Op, in.B, in.Site
	if m.acts.running != nil {
		need.Subject = m.describeAct()
	}
	if in.Op == OpNeedContains || in.Op == OpNeedWithin {
		m.fill(&m.policy.Audiences[in.A], need)
	} else {
		need.Index = in.A
	}
}

func (m *Machine) deny(site uint32, text string, arguments bool) {
	m.restrictions++
	m.contract.Denials = append(m.contract.Denials, Denial{site, text, arguments})
}

// Audience fills an audience from the arguments of the last Run. The result may be kept.
// If an argument does not fit, the contract gets a denial.
func (m *Machine) Audience(index, site uint32) Audience {
	expr := &m.policy.Audiences[index]
	if expr.IsStatic() {
		return expr.Static
	}
	need := Requirement{Site: site}
	m.fill(expr, &need)
	return Audience(m.Intern(string(need.Audience)))
}

// fill sets need's audience, which lives in the arena.
func (m *Machine) fill(expr *AudienceExpr, need *Requirement) {
	if len(expr.Readers) == 1 && len(expr.Selectors) == 0 && expr.Static == Nobody {
		// The usual recipient is one that is already in normal form.
		text, ok := m.plainText(expr.Readers[0])
		if !ok {
			text, ok = m.onlyText(expr.Readers[0])
		}
		if ok && isNormalReader(text) {
			start, arena := len(m.arena), append(append(append(m.arena, readerTag), text...), atomEnd, clauseEnd)
			m.arena, need.Audience = arena, Audience(Borrow(arena)[start:])
			return
		}
	}
	if need.Audience = expr.Static; !expr.IsStatic() && expr.Static != Public {
		m.fillAll(expr, need)
	}
}

func (m *Machine) fillAll(expr *AudienceExpr, need *Requirement) {
	m.atoms = m.atoms[:0]
	for atom := range expr.Static.Clause().Atoms() {
		m.atoms = append(m.atoms, atom)
	}
	for i := range expr.Selectors {
		if bad := m.fillSelector(&expr.Selectors[i], false); bad != nil {
			m.deny(need.Site, m.keep("the argument ", argName(bad),
				" must be a name, or a list of 1 to 100 names, that has 1 to 1,024 bytes, has no / and does not start with $"), true)
		}
	}
	anyone := false
	for _, operand := range expr.Readers {
		anyone = !m.fillReaders(operand, need) || anyone
	}
	if anyone {
		need.Audience = Public
		return
	}
	start := len(m.arena)
	m.arena = appendClause(m.arena, m.atoms)
	need.Audience = Audience(Borrow(m.arena[start:]))
}

// fillReaders adds an operand's readers to atoms. It reports false if the recipient could be anyone.
func (m *Machine) fillReaders(index uint32, need *Requirement) bool {
	operand, readers := &m.policy.Operands[index], m.operand(index)
	strict := operand.View == ViewReader
	if readers.unknown {
		if strict {
			m.deny(need.Site, m.keep("the argument ", argName(&operand.Args[0]), " must be a string"), true)
		} else if len(operand.Args) > 0 {
			need.Subject = m.keep("the recipient in ", argName(&operand.Args[0]), ", which is missing or cannot be read")
		}
		return false
	}
	for _, value := range readers.values {
		text := value.text
		switch {
		case value.kind != KindString || !printable(text) || text == "@":
			need.Subject, need.Unreadable = "a recipient that is not well-formed", strict
			return false
		case strict && text[0] == groupTag:
			if !m.policy.Resolves(Atom(text)) {
				m.deny(need.Site, m.keep("the recipient ", text, " is no group of this policy"), true)
			}
			m.atoms = append(m.atoms, Atom(text))
		case text == "public" || text == "self" || text == "internal" || text[0] == groupTag:
			// The tool does not know our levels and groups, and may take the word for anything.
			need.Subject = m.keep("the recipient ", text)
			return false
		default:
			start := len(m.arena)
			m.arena = appendReader(append(m.arena, readerTag), text)
			m.atoms = append(m.atoms, Atom(Borrow(m.arena[start:])))
		}
	}
	return true
}

// fillSelector adds a selector's group atoms to atoms, or returns the argument that does not fit.
func (m *Machine) fillSelector(s *Selector, numbers bool) *Arg {
	count := 1
	for n := 0; n < count; n++ {
		start, lists := len(m.arena), 0
		m.arena = append(append(append(m.arena, groupTag), s.Provider...), ':')
		for i, segment := range s.Segments {
			if i > 0 {
				m.arena = append(m.arena, '/')
			}
			if segment.Arg == nil {
				m.arena = append(m.arena, segment.Text...)
				continue
			}
			read := m.read(segment.Arg)
			m.operands.release(read)
			if len(read.values) > 1 {
				lists, count = lists+1, len(read.values)
			}
			if read.unknown || read.nested || lists > 1 || count > maxSelectorValues {
				return segment.Arg
			}
			value := read.values[min(n, len(read.values)-1)]
			if value.kind != KindString && (!numbers || value.kind != KindNumber) || !isSegment(value.text) {
				return segment.Arg
			}
			m.arena = append(m.arena, value.text...)
		}
		m.atoms = append(m.atoms, Atom(Borrow(m.arena[start:])))
	}
	return nil
}

func isSegment(text string) bool {
	const longest = 1 << 10 // as it may stay in a label for good
	return len(text) <= longest && printable(text) && text[0] != '$' && strings.IndexByte(text, '/') < 0 && text != "." && text != ".."
}

func argName(arg *Arg) string { return strings.Join(arg.Path, ".") }
