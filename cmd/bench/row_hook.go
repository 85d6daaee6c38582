package main

import (
	"fmt"
	"os"
)

func hookRow(b *bench) {
	self := must(os.Executable())
	hook := func(name string, s *server) contender { return b.newLoad(s, hookProtocol, usualLength).contender(name) }
	opa := b.opaServer() // first, since building it can take longer than the others keep a silent connection
	appa := b.usualRuntime(b.folder())
	for _, c := range deniedCalls()[1:3] { // an unknown tool is refused, and the last needs a lower label
		appa.post("/hook", newMessage(callEnvelope(c.tool, c.arguments()), denied))
	}
	echoProtocol := func(envelope, _ string) (path, body, want string) { return "/", envelope, `"tool"` }
	m := b.race(
		hook("APPA", appa),
		hook("floor", b.serve(self, serveCommand, "full", b.folder())),
		hook("APPA, `--sync=label`", b.usualRuntime(b.folder(), "--sync=label")),
		hook("floor, `--sync=label`", b.serve(self, serveCommand, "label", b.folder())),
		b.newLoad(opa, opaProtocol, usualLength).contender("OPA's server"),
		b.newLoad(b.serve(self, serveCommand, "echo"), echoProtocol, usualLength).contender("fasthttp echo"),
	)
	b.judgeHook("`/hook`", 2, m[0], m[1], m[4])
	b.judgeHook("`/hook` with `--sync=label`", 3, m[2], m[3], m[4])
}

// judgeHook holds APPA to 90% of the floor where the floor itself misses the target.
func (b *bench) judgeHook(what string, times float64, ours, floor, opa sample) {
	b.faster(what, times, "OPA's server", ours, opa)
	if limit := opa.each / floor.each; limit < times {
		b.faster(what, 0.9, fmt.Sprintf("the floor, which is only %.2f× OPA", limit), ours, floor)
	}
}
