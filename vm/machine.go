package vm

import "slices"

// Machine runs policies. It reuses its memory, so once warm it allocates only
// for an audience it has not met. The zero value is ready; one goroutine uses it at a time.
type Machine struct {
	// Trace, if set, is told each step.
	Trace func(TraceEvent)
	Interner

	policy   *Policy
	env      *Env
	args     Value
	program  *program
	fewTests bool // of the program
	contract Contract
	arena    []byte // text that lives until the next Run

	stack  [MaxDepth]Truth
	chains []openChain
	// unsure counts the open branches that may not be the one that holds.
	unsure int
	// grants are what loosens. Unlike restrictions, they must hold on every branch.
	grants []grant
	guards []guard
	// loosened says that every branch states a narrowing rule, which may then be laxer than the policy's.
	loosened bool
	// restrictions counts restricting statements, to tell which acts have any.
	restrictions int

	// cleaned selects the second reading of `like`; unclean says that there is one.
	cleaned, unclean bool

	operands operandCache
	acts     actQueue
	ids      []uint32
	key      []byte
	atoms    []Atom
}

type grant struct {
	op    Op
	index uint32
}

// openChain gathers the grants common to the cases taken so far, in grants[start:common].
type openChain struct {
	start, common int
	taken         bool
	unsure        bool
	last          Truth
}

type guard struct {
	body  body
	truth Truth
}

// Run returns the contract of a call.
func (m *Machine) Run(p *Policy, tool string, args *Args, env *Env) *Contract {
	m.begin(p, env)
	named := p.tools[0]
	if env.BareCoversMCP {
		named = p.tools[1]
	}
	to := named[tool]
	if to.program == nil {
		m.ids = p.appendRules(m.ids, tool, env.BareCoversMCP)
		to = p.routeTo(p.programOf(m.ids, &m.key))
	}
	m.contract.Covered = to.program != nil || p.unknownFor(tool) != nil
	if !m.contract.Covered {
		return &m.contract
	}
	if to.straight {
		m.program, m.fewTests, m.cleaned = to.program, to.fewTests, false
		m.bind(args.Root())
		m.runBody(to.only)
	} else if m.eachReading(args.Root(), func() { m.runTool(to.program, tool) }) {
		m.acts.doubt()
	}
	if len(m.grants) > 0 {
		m.settleGrants()
	}
	m.contract.OwnTags = len(m.contract.Tags)
	if len(m.acts.commands) > 0 {
		m.expandCommands()
	}
	if len(m.acts.queue) > 0 {
		m.runActs()
		m.bind(args.Root())
	}
	return m.finish()
}

// eachReading runs rules on arguments as written and, if `like` met a path that
// is not clean, again as cleaned. It reports whether there were two readings.
func (m *Machine) eachReading(args Value, run func()) bool {
	m.cleaned, m.unclean = false, false
	m.bind(args)
	if run(); !m.unclean {
		return false
	}
	// Both readings' contracts apply, as two cases of one undecided branch.
	m.chains = append(m.chains, openChain{common: len(m.grants), taken: true})
	m.cleaned = true
	m.bind(args)
	run()
	m.endCase()
	m.endChain()
	return true
}

// RunAct returns the contract of one act with these fields.
func (m *Machine) RunAct(p *Policy, act string, fields []byte, env *Env) *Contract {
	m.begin(p, env)
	m.contract.Covered = true
	m.acts.queue = append(m.acts.queue, queuedAct{name: act, fields: fields, sure: true})
	m.runActs()
	return m.finish()
}

// AddFallback adds an annotator's `otherwise` rule to the contract of the last Run.
func (m *Machine) AddFallback(rule uint32) {
	m.eachReading(m.args, func() { m.runProgram(m.policy.fallbacks[rule]) })
	// It may only tighten.
	m.grants = m.grants[:0]
	m.finish()
}

// AddDelta lowers the delta of the last Run's contract.
func (m *Machine) AddDelta(delta Label, site uint32) {
	c := &m.contract
	if delta.Trust < c.Delta.Trust {
		c.Delta.Trust, c.TrustSite = delta.Trust, site
	}
	if narrower := m.Intersect(c.Delta.Audience, delta.Audience); narrower != c.Delta.Audience {
		c.Delta.Audience, c.AudienceSite = narrower, site
	}
}

func (m *Machine) begin(p *Policy, env *Env) {
	if m.policy != p {
		m.policy = p
		m.operands.fit(p)
	}
	m.env = env
	m.contract.reset(p.Top())
	m.arena, m.chains, m.grants, m.guards = m.arena[:0], m.chains[:0], m.grants[:0], m.guards[:0]
	m.unsure, m.loosened = 0, false
	m.acts.queue, m.acts.commands, m.acts.running, m.acts.number = m.acts.queue[:0], m.acts.commands[:0], nil, 0
}

func (m *Machine) finish() *Contract {
	c := &m.contract
	if !m.loosened {
		c.Narrowing = max(c.Narrowing, m.policy.Narrowing)
	}
	return c
}

func (m *Machine) runTool(prog *program, tool string) {
	depth := len(m.chains)
	if !m.runProgram(prog) && !m.runProgram(m.policy.unknownFor(tool)) {
		m.deny(m.contract.Site, "no rule covers these arguments", true)
	}
	m.endOverrides(depth)
}

// runProgram runs a program's overrides and, unless one surely holds, its rules.
// It reports whether that covers the call. If not, the caller runs a default. Either way it then calls endOverrides.
func (m *Machine) runProgram(prog *program) bool {
	if prog == nil {
		return false
	}
	m.program, m.fewTests = prog, prog.fewTests
	if len(prog.overrides) > 0 && m.runOverrides(prog) {
		return true
	}
	for _, rule := range prog.rules {
		m.runBody(m.policy.bodyOf(rule))
	}
	return len(prog.rules) > 0
}

func (m *Machine) runOverrides(prog *program) (replaced bool) {
	m.guards = m.guards[:0]
	for _, rule := range prog.overrides {
		if pc := m.exec(int(m.policy.Rules[rule].Entry)); m.stack[0] != False {
			m.guards = append(m.guards, guard{body{uint32(pc), m.policy.Rules[rule].Site}, m.stack[0]})
			replaced = replaced || m.stack[0] == True
		}
	}
	if !replaced && len(m.guards) > 0 {
		// Each override is one case of an undecided branch, and the ordinary rules are its last.
		m.openChain()
		m.chains[len(m.chains)-1].unsure = true
		m.unsure++
	}
	for _, g := range m.guards {
		before := len(m.grants)
		if replaced && g.truth != True {
			m.unsure++
			m.runBody(g.body)
			m.unsure--
			m.grants = m.grants[:before]
		} else if m.runBody(g.body); !replaced {
			m.endCase()
		}
	}
	return replaced
}

func (m *Machine) endOverrides(depth int) {
	for len(m.chains) > depth {
		m.endCase()
		m.endChain()
	}
}

func (m *Machine) runBody(b body) {
	if m.contract.Site == 0 {
		m.contract.Site = b.site
	}
	if m.Trace != nil {
		m.Trace(TraceEvent{Kind: TraceRule, Site: b.site})
	}
	m.exec(int(b.pc))
}

// exec runs to the next OpReturn or OpGuard and returns the place after it. A guard's value is left in stack[0].
func (m *Machine) exec(pc int) int {
	code, top := m.policy.code, -1
	untaken := false // an `if` has begun, and gets its chain only once a case is taken
	for {
		in := &code[pc]
		for ; in.Op.IsRequirement(); in = &code[pc] { // they come in runs
			m.traceStatement(in)
			m.require(in)
			pc++
		}
		pc++
		switch in.Op {
		case OpReturn, OpGuard:
			return pc
		case OpTrue:
			top++
			m.stack[top] = True
		case OpIn, OpLike:
			top++
			m.stack[top] = m.match(in, pc-1)
		case OpHas, OpEqual, OpLess, OpAtMost:
			top++
			m.stack[top] = m.compare(in)
		case OpNot:
			m.stack[top] = m.stack[top].not()
		case OpAnd:
			top--
			m.stack[top] = m.stack[top].and(m.stack[top+1])
		case OpOr:
			top--
			m.stack[top] = m.stack[top].or(m.stack[top+1])
		case OpSkipFalse:
			if m.stack[top] == False {
				pc = int(in.A)
			}
		case OpSkipTrue:
			if m.stack[top] == True {
				pc = int(in.A)
			}
		case OpIf:
			if untaken = in.A == 0 || m.Trace != nil || m.matchLone(&code[pc]) != truth(code[pc+1].Op == OpNot); !untaken {
				pc = int(in.A)
			}
		case OpCase:
			if top = -1; m.stack[0] != False {
				if untaken {
					m.openChain()
				}
				untaken = false
				m.beginCase(m.stack[0], in.Site)
			} else if pc = int(in.A); untaken && m.Trace == nil && isEmptyElse(code[pc:]) {
				untaken, pc = false, pc+emptyElse // an `if` with no else has failed, and nothing follows from it
			}
		case OpDone:
			if m.endCase() == True {
				pc = int(in.A)
			}
		case OpEndIf:
			m.endChain()
		default:
			m.traceStatement(in)
			m.apply(in)
		}
	}
}

func (m *Machine) traceStatement(in *Instr) {
	if m.Trace != nil {
		m.Trace(TraceEvent{Kind: TraceStatement, Site: in.Site})
	}
}

func (m *Machine) openChain() {
	chain := push(&m.chains)
	*chain = openChain{}
	chain.start, chain.common = len(m.grants), len(m.grants)
}

// push adds an item, whose old content the caller must overwrite in place. Appending a literal
// builds it on the stack first, and the processor stalls on copying what it has just written.
func push[T any](items *[]T) *T {
	n := len(*items)
	if n == cap(*items) {
		*items = slices.Grow(*items, 1)
	}
	*items = (*items)[:n+1]
	return &(*items)[n]
}

func (m *Machine) beginCase(t Truth, site uint32) {
	chain := &m.chains[len(m.chains)-1]
	if chain.last = t; t != True && !chain.unsure {
		chain.unsure = true
		m.unsure++
	}
	if m.Trace != nil {
		if m.unsure > 0 {
			t = Undecided
		}
		m.Trace(TraceEvent{Kind: TraceCase, Site: site, Truth: t})
	}
}

// endCase keeps the grants that this case shares with those before it, and returns the case's truth.
func (m *Machine) endCase() Truth {
	chain := &m.chains[len(m.chains)-1]
	if chain.taken {
		own := m.grants[chain.common:]
		shared := slices.DeleteFunc(m.grants[chain.start:chain.common], func(g grant) bool { return !slices.Contains(own, g) })
		m.grants = m.grants[:chain.start+len(shared)]
	}
	chain.taken, chain.common = true, len(m.grants)
	return chain.last
}

func (m *Machine) endChain() {
	if m.chains[len(m.chains)-1].unsure {
		m.unsure--
	}
	m.chains = m.chains[:len(m.chains)-1]
}

func (m *Machine) settleGrants() {
	c := &m.contract
	for _, g := range m.grants {
		switch g.op {
		case OpTag:
			if !slices.Contains(c.Tags, g.index) {
				c.Tags = append(c.Tags, g.index)
			}
		case OpEffect:
			c.AddEffect(g.index, true)
		case OpConfined:
			c.Confined = true
		case OpNarrowing:
			m.loosened = true
		}
	}
	m.grants = m.grants[:0]
}

// keep copies text into the arena.
func (m *Machine) keep(parts ...string) string {
	start := len(m.arena)
	for _, part := range parts {
		m.arena = append(m.arena, part...)
	}
	return Borrow(m.arena[start:])
}
