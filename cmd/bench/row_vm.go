package main

import (
	"strings"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/plan"
)

// decider builds an engine's input for a call, and returns a function that decides it.
type decider func(call) (allows func() bool)

func vmRow(b *bench) {
	m := b.race(decisions("APPA", vmDecider(usualPolicy())), decisions("cedar-go, indexed by tool", cedarDecider()), decisions("OPA, prepared query", opaDecider()),
		decisions("APPA, parsing the path and the address", vmDecider(strings.NewReplacer("$path", "path($path)", "$to", "emails($to)").Replace(usualPolicy()))))
	b.allocatesNothing("One decision", m[0])
	b.faster("One decision", 5, "indexed cedar-go", m[0], m[1])
	b.faster("One decision", 100, "OPA", m[0], m[2])
	b.beside("One decision through `path` and `emails`", "cedar-go, which parses neither", m[3], m[1])
}

// decisions checks an engine's denials, and then goes through all tools in turn.
func decisions(name string, prepare decider) contender {
	for _, c := range deniedCalls() {
		if prepare(c)() {
			failf("%s allows %+v", name, c)
		}
	}
	allows := make([]func() bool, toolCount)
	for i := range allows {
		allows[i] = prepare(allowedCall(i))
	}
	return loop(name, toolCount, nil, func(i int) {
		if !allows[i]() {
			failf("%s denies %+v", name, allowedCall(i))
		}
	})
}

func vmDecider(source string) decider {
	policy := loadPolicy(source)
	var machine vm.Machine
	env := &vm.Env{Answers: &vm.Answers{Direct: func(vm.Question) (vm.Answer, bool) { return vm.Answer{Status: vm.Unknown}, true }}}
	planner := &plan.Planner{Policy: must(plan.Index(policy)), Answers: env.Answers, Interner: &machine.Interner}
	audience, _ := vm.ParseAudience(readers)
	return func(c call) func() bool {
		var input struct {
			plan.Situation
			args vm.Args
		}
		check(input.args.Parse([]byte(c.arguments())))
		input.Situation = plan.Situation{
			Tool: c.tool, Label: vm.Label{Trust: map[bool]vm.Rank{true: 1}[c.trusted], Audience: audience}, Floor: vm.Label{Audience: vm.Nobody},
		}
		return func() bool {
			contract := machine.Run(policy, input.Tool, &input.args, env)
			return contract.Covered && len(contract.Denials) == 0 && planner.Check(contract, &input.Situation).Clear()
		}
	}
}
