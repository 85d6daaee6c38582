package main

import (
	"bytes"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/adapters/hosts"
	"github.com/appa-lang/appa/adapters/wire"
	"github.com/appa-lang/appa/vm"
)

func envelopeRow(b *bench) {
	const trajectories = 256
	l := newLocal(usualPolicy()+fmt.Sprintf("tool %s { delta audience [%q]  narrowing silent }", privateRead, readers[0]), noStore(), nil)
	var agents []*agent
	var denials, blaming []*message
	for i := range trajectories {
		a, c := usualAgent(i, endless), allowedCall(i)
		c.to = outsider
		agents, denials = append(agents, a), append(denials, l.denialAfter(a, c, `"offers":[]`))
		c.to = readers[1]
		blaming = append(blaming, l.denialAfter(newAgent(privateRead, `{"path":"/hr/pay.csv"}`, endless), c, `"cause":"`+privateRead))
	}
	// Envelopes are made before the clock starts, as those of the scan are.
	batch := make([]*message, trajectories)
	events := func(name string, next func(i int) *message) contender {
		return loop(name, trajectories, func() {
			for i := range batch {
				batch[i] = next(i)
			}
		}, func(i int) { l.post(batch[i]) })
	}
	// turn brings an agent to a call, or to a result.
	turn := func(parity int) func(int) *message {
		return func(i int) *message {
			if agents[i].events%2 != parity {
				l.post(agents[i].next())
			}
			return agents[i].next()
		}
	}
	again := func(calls []*message) func(int) *message {
		return func(i int) *message {
			if agents[i].events%2 == 1 {
				l.post(agents[i].next())
			}
			randomize(calls[i].callID)
			return calls[i]
		}
	}
	m := b.race(
		events("allow_call", turn(0)),
		events("ack", turn(1)),
		events("deny_call", again(denials)),
		events("deny_call that names an earlier read", again(blaming)),
		bareScan("jsontext scan of a call", agents, func(a *agent) *message { return a.call }),
		bareScan("jsontext scan of a result", agents, func(a *agent) *message { return a.result }),
		noPolicy(agents),
	)
	for i, scan := range []sample{m[4], m[5], m[4], m[4]} {
		what := "Envelope to " + []string{"`allow_call`", "`ack`", "`deny_call`", "`deny_call` that names an earlier read"}[i]
		b.allocatesNothing(what, m[i])
		b.within(what, 4, "a bare scan", m[i], scan)
	}
	b.beside("Reading and identifying a call, with no policy, state or log", "a bare scan", m[6], m[4])
}

const privateRead = "mcp/files/read"

// denialAfter runs an agent's first call, and returns a call that is then denied with this text.
func (l *local) denialAfter(a *agent, c call, text string) *message {
	denial := newMessage(callEnvelope(c.tool, c.arguments()), text)
	l.post(a.next())
	l.post(a.next())
	copy(denial.rootID, a.call.rootID)
	l.post(denial)
	denial.want = []byte(`{"protocol":1,` + denied) // from here on, so that the search of the reply is not what is timed
	return denial
}

// noPolicy does what any check of a call must: it reads the envelope and the clock, and hashes the canonical arguments.
func noPolicy(agents []*agent) contender {
	var decoder wire.Decoder
	var args vm.Args
	return loop("floor: decode, clock and SHA-256", len(agents), nil, func(i int) {
		ev := must(decoder.Decode(agents[i].call.bytes, hosts.Generic))
		if check(args.Parse(ev.Arguments)); args.Digest(ev.Tool) == (vm.Digest{}) || time.Now().IsZero() {
			failf("the floor did no work")
		}
	})
}

// bareScan validates an envelope and finds its members, with a decoder that is used again.
func bareScan(name string, agents []*agent, pick func(*agent) *message) contender {
	var decoder jsontext.Decoder
	var input bytes.Buffer
	var unread []bytes.Buffer
	for _, a := range agents {
		unread = append(unread, *bytes.NewBuffer(pick(a).bytes))
	}
	return loop(name, len(agents), nil, func(i int) {
		input = unread[i]
		decoder.Reset(&input)
		must(decoder.ReadToken())
		for decoder.PeekKind() != '}' {
			must(decoder.ReadValue())
		}
		must(decoder.ReadToken())
	})
}
