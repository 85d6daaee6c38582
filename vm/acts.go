package vm

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxActs bounds the acts of one call.
const MaxActs = 100_000

// ReadAct is the act through which `screens` judges a file, by its field "path".
const ReadAct = "read"

// SendActPrefix starts the acts that need the audience public unless a destination rule covers them.
const SendActPrefix = "send_"

type queuedAct struct {
	name   string
	fields []byte
	site   uint32
	// sure is false for an act in a branch that may not hold. Such an act grants nothing.
	sure bool
	// mayNotRun is set for a part of a command, which can succeed without it. Such an act proves no effect.
	mayNotRun bool
}

type queuedCommand struct {
	text        string
	site        uint32
	known, sure bool
}

type actQueue struct {
	commands []queuedCommand
	queue    []queuedAct
	running  *queuedAct
	number   uint32 // of the running act, from 1
	args     Args
	// common holds the grants of every restricting act so far; idle those of the other acts.
	common, idle []grant
	choices      []int
}

// doubt marks all that is queued as done in a branch that may not hold.
func (a *actQueue) doubt() {
	for i := range a.queue {
		a.queue[i].sure = false
	}
	for i := range a.commands {
		a.commands[i].sure = false
	}
}

func (m *Machine) queue(act queuedAct) bool {
	if len(m.acts.queue) == MaxActs {
		m.deny(act.site, "the call has more than the limit of 100,000 parts", true)
	}
	if len(m.acts.queue) > MaxActs {
		return false
	}
	m.acts.queue = append(m.acts.queue, act)
	return true
}

// queueAct queues an act for each combination of its fields' values. An unknown value is one more choice: no field.
func (m *Machine) queueAct(call *ActCall, site uint32) {
	choices := m.acts.choices[:0]
	for _, field := range call.Fields {
		m.operand(field.Operand) // now, as it writes to the arena too
		choices = append(choices, 0)
	}
	m.acts.choices = choices
	for more := true; more; {
		start := len(m.arena)
		m.arena = append(m.arena, '{')
		for i, field := range call.Fields {
			if values := m.operand(field.Operand).values; choices[i] < len(values) {
				if len(m.arena) > start+1 {
					m.arena = append(m.arena, ',')
				}
				m.arena, _ = jsontext.AppendQuote(m.arena, field.Name)
				m.arena = values[choices[i]].appendJSON(append(m.arena, ':'))
			}
		}
		m.arena = append(m.arena, '}')
		if !m.queue(queuedAct{call.Name, m.arena[start:], site, m.unsure == 0, false}) {
			return
		}
		more = false
		for i := 0; i < len(choices) && !more; i++ {
			r := m.operand(call.Fields[i].Operand)
			choices[i]++
			if more = choices[i] < len(r.values) || r.unknown && choices[i] == len(r.values); !more {
				choices[i] = 0
			}
		}
	}
}

func (v scalar) appendJSON(dst []byte) []byte {
	switch v.kind {
	case KindString:
		dst, _ = jsontext.AppendQuote(dst, v.text) // invalid UTF-8 becomes U+FFFD
		return dst
	case KindNumber:
		return strconv.AppendFloat(dst, v.number, 'e', -1, 64)
	}
	return strconv.AppendBool(dst, v.kind == KindTrue)
}

func (m *Machine) queueShell(operand, site uint32) {
	r := m.operand(operand)
	// A list may be one command's words or several commands, so it is not known.
	command := queuedCommand{known: !r.unknown && !r.list && r.values[0].kind == KindString, site: site, sure: m.unsure == 0}
	if command.known {
		command.text = r.values[0].text
	}
	m.acts.commands = append(m.acts.commands, command)
}

// expandCommands runs after the tool's rules, since the view must know whether the result can be held back.
func (m *Machine) expandCommands() {
	m.env.Confined = m.contract.Confined && !m.env.Exposed
	for _, command := range m.acts.commands {
		m.policy.views.Shell(command.text, command.known, m.env, func(act string, fields []byte) {
			name, start := m.keep(act), len(m.arena)
			m.arena = append(m.arena, fields...)
			m.queue(queuedAct{name, m.arena[start:], command.site, command.sure, true})
		})
	}
}

func (m *Machine) runActs() {
	a := &m.acts
	a.common, a.idle = a.common[:0], a.idle[:0]
	restricted := false
	for i := range a.queue {
		a.running, a.number = &a.queue[i], uint32(i+1)
		before := m.restrictions
		m.runAct(a.running)
		if !a.running.sure {
			m.grants = m.grants[:0]
		} else if a.running.mayNotRun {
			m.grants = slices.DeleteFunc(m.grants, func(g grant) bool { return g.op == OpEffect })
		}
		switch {
		case m.restrictions == before:
			for _, g := range m.grants {
				if !slices.Contains(a.idle, g) {
					a.idle = append(a.idle, g)
				}
			}
		case restricted:
			a.common = slices.DeleteFunc(a.common, func(g grant) bool { return !slices.Contains(m.grants, g) })
		default:
			a.common, restricted = append(a.common, m.grants...), true
		}
		m.grants = m.grants[:0]
	}
	if a.running, a.number = nil, 0; restricted {
		m.grants = append(m.grants, a.common...)
	} else {
		m.grants = append(m.grants, a.idle...)
	}
	m.settleGrants()
}

func (m *Machine) runAct(act *queuedAct) {
	if m.Trace != nil {
		m.Trace(TraceEvent{Kind: TraceAct, Site: act.site, Act: act.name, Fields: act.fields})
	}
	if err := m.acts.args.Parse(act.fields); err != nil {
		m.deny(act.site, m.keep("a part of the call cannot be read: ", err.Error()), true)
		return
	}
	m.eachReading(m.acts.args.Root(), func() { m.runActRules(act) })
}

func (m *Machine) runActRules(act *queuedAct) {
	depth := len(m.chains)
	switch {
	case m.runProgram(m.policy.acts[act.name]):
	case strings.HasPrefix(act.name, SendActPrefix):
		m.restrictions++
		m.contract.Needs = append(m.contract.Needs, Requirement{Op: OpNeedContains, Audience: Public, Site: act.site, Subject: m.describeAct()})
	default:
		m.deny(act.site, m.keep("the policy has no rule for the act ", act.name), false)
	}
	m.endOverrides(depth)
}

// describeAct names the running act and its text fields, to tell the agent which part of a call is at fault.
func (m *Machine) describeAct() string {
	start := len(m.arena)
	m.arena = append(m.arena, m.acts.running.name...)
	for i := 0; m.args.Kind() == KindObject && i < m.args.Len(); i++ {
		if field := m.args.At(i); field.Kind() == KindString {
			m.arena = AppendBrief(append(m.arena, ' '), field.Text())
		}
	}
	return Borrow(m.arena[start:])
}
