// Package analysis proves what a compiled policy allows.
//
// It reads the same bytecode as the VM, with arguments, membership, annotators,
// time, children and files at their worst, so "impossible" is a proof. Where it
// must give up precision it forgets restrictions, never what loosens them. A
// witness is only what the real machine and planner have released.
package analysis

import (
	"slices"

	"github.com/appa-lang/appa/vm"
)

// Analysis holds what has been worked out about one policy. One goroutine uses it at a time.
type Analysis struct {
	*vm.Policy

	rules   []*rule // decoded on first use
	catalog *catalog

	facts   []fact
	factIDs map[fact]uint32
	shell   []outcome
	actWays map[uint32][]outcome // by ActCall
	world   *world
	needs   []fact

	fingerprints map[uint32]uint64 // by rule
	permitters   map[fact][]*vm.Authority
}

// New starts the analysis of a policy. All work is done on demand.
func New(policy *vm.Policy) *Analysis {
	return &Analysis{
		Policy: policy, rules: make([]*rule, len(policy.Rules)),
		factIDs: map[fact]uint32{}, actWays: map[uint32][]outcome{}, fingerprints: map[uint32]uint64{},
		permitters: map[fact][]*vm.Authority{},
	}
}

// Finding is something in a policy that its author cannot have meant.
type Finding struct {
	Site      uint32
	Msg, Hint string
}

// rule is a rule's code, with its jumps turned back into nesting.
type rule struct {
	guard *condition // always true, unless it is an override
	body  block
}

type block struct {
	statements []vm.Instr
	chains     [][]branch // each ends in a branch that is always true
}

type branch struct {
	condition *condition
	site      uint32
	body      block
}

// condition is a test, OpTrue, or OpNot, OpAnd or OpOr of its parts. Its Site is not set, so equal tests are equal.
type condition struct {
	vm.Instr
	left, right *condition
}

var always = &condition{Instr: vm.Instr{Op: vm.OpTrue}}

func isTest(op vm.Op) bool { return vm.OpHas <= op && op <= vm.OpAtMost }

func (a *Analysis) rule(index uint32) *rule {
	if a.rules[index] == nil {
		d, r := decoder{a.Code[a.Rules[index].Entry:]}, &rule{guard: always}
		if a.Rules[index].Override {
			r.guard, _ = d.condition()
		}
		r.body = d.block()
		a.rules[index] = r
	}
	return a.rules[index]
}

// decoder relies on the shapes that the verifier has checked.
type decoder struct{ code []vm.Instr }

func (d *decoder) next() vm.Instr {
	in := d.code[0]
	d.code = d.code[1:]
	return in
}

func (d *decoder) condition() (*condition, uint32) {
	var stack []*condition
	for {
		in, top := d.next(), len(stack)-1
		c := &condition{Instr: vm.Instr{Op: in.Op, A: in.A, B: in.B}}
		switch in.Op {
		case vm.OpCase, vm.OpGuard:
			return stack[0], in.Site
		case vm.OpSkipFalse, vm.OpSkipTrue:
		case vm.OpNot:
			c.left, stack[top] = stack[top], c
		case vm.OpAnd, vm.OpOr:
			c.left, c.right = stack[top-1], stack[top]
			stack = append(stack[:top-1], c)
		default:
			stack = append(stack, c)
		}
	}
}

func (d *decoder) block() (b block) {
	for {
		switch in := d.next(); in.Op {
		case vm.OpReturn, vm.OpDone:
			return b
		case vm.OpIf:
			var chain []branch
			for d.code[0].Op != vm.OpEndIf {
				c, site := d.condition()
				chain = append(chain, branch{c, site, d.block()})
			}
			d.next()
			b.chains = append(b.chains, chain)
		default:
			b.statements = append(b.statements, in)
		}
	}
}

// actNames lists the acts that have a rule.
func (a *Analysis) actNames() []string {
	var names []string
	for _, r := range a.Rules {
		if r.Kind == vm.RuleAct {
			names = append(names, r.Names...)
		}
	}
	return sortedSet(names)
}

// actRulesOf lists the rules of the acts that an instruction may do.
func (a *Analysis) actRulesOf(in vm.Instr) (rules []uint32) {
	if in.Op == vm.OpAct {
		return a.ActRules(a.Acts[in.A].Name)
	}
	for i := 0; in.Op == vm.OpShell && i < len(a.Rules); i++ {
		if a.Rules[i].Kind == vm.RuleAct {
			rules = append(rules, uint32(i))
		}
	}
	return rules
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

// has reports whether any instruction of the policy is this operation on this index.
func (a *Analysis) has(op vm.Op, index uint32) bool {
	return slices.ContainsFunc(a.Code, func(in vm.Instr) bool { return in.Op == op && in.A == index })
}
