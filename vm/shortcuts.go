package vm

import (
	"slices"

	"github.com/appa-lang/appa/vm/glob"
)

// This file holds the machine's short cuts for plain rules on flat arguments. Each gives what the long way would, or says nothing.

// fewTests is how many a program may have for trying each lone pattern to beat a matcher.
const fewTests = 4

// plainKey is the key of an operand that is a top-level argument as it is. Other operands have none.
type plainKey struct {
	name string
	slot uint
}

func (p *Policy) indexShortCuts() {
	p.plainKeys, p.lone, p.code = make([]plainKey, len(p.Operands)), make([]*glob.Pattern, len(p.Lists)), slices.Clone(p.Code)
	for i, o := range p.Operands {
		if (o.View == ViewPlain || o.View == ViewReader) && len(o.Args[0].Path) == 1 {
			p.plainKeys[i] = plainKey{o.Args[0].Path[0], slotOf(o.Args[0].Path[0])}
		}
	}
	for rule := range p.Rules {
		for i, in := range p.RuleCode(uint32(rule)) {
			pc := int(p.Rules[rule].Entry) + i
			if in.Op == OpIf {
				p.code[pc].A = 0
			} else if in.Op == OpIn && p.Operands[in.A].View == ViewPlain && len(p.Lists[in.B]) == 1 {
				pattern := glob.Compile(glob.Text, p.Lists[in.B][0])
				if p.lone[in.B] = &pattern; i > 0 && p.Code[pc-1].Op == OpIf {
					p.code[pc-1].A = p.endOfPlainIf(pc + 1)
				}
			}
		}
	}
}

// endOfPlainIf takes the place after an `if`'s first test. It returns the place after the `if` if that has no other test and no else, or 0.
func (p *Policy) endOfPlainIf(pc int) uint32 {
	if p.Code[pc].Op == OpNot {
		pc++
	}
	if in := p.Code[pc]; in.Op == OpCase && isEmptyElse(p.Code[in.A:]) {
		return in.A + emptyElse
	}
	return 0
}

const emptyElse = 4

func isEmptyElse(code []Instr) bool {
	return len(code) > emptyElse && code[0].Op == OpTrue && code[1].Op == OpCase && code[2].Op == OpDone && code[3].Op == OpEndIf
}

// plainText returns the value of a plain operand, if it is there under its key alone, in any letter case.
func (m *Machine) plainText(operand uint32) (string, bool) {
	if key, a := &m.policy.plainKeys[operand], m.args.args; key.name != "" && a != nil {
		if at := a.flat[key.slot%flatSlots]; at != 0 {
			if n := &a.nodes[at]; n.key == key.name {
				return n.text, true
			}
		}
	}
	return "", false
}

// matchLone tests plain text against a list of one pattern. It returns 0 for any other test.
func (m *Machine) matchLone(in *Instr) Truth {
	if lone := m.policy.lone[in.B]; lone != nil && m.fewTests && in.Op == OpIn {
		if text, ok := m.plainText(in.A); ok {
			return truth(lone.Match(text))
		}
	}
	return 0
}
