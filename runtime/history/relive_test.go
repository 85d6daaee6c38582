package history

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/appa-lang/appa/adapters/hosts"
	"github.com/appa-lang/appa/adapters/wire"
	"github.com/appa-lang/appa/compiler"
	"github.com/appa-lang/appa/runtime/engine"
	"github.com/appa-lang/appa/runtime/store/memstore"
	"github.com/appa-lang/appa/stdlib"
	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/trajectory"
)

const office = `
children { default return any }
authority lead { tag deploy  permits trust trusted  via builtin approve }
sanitizer mask on output { audience internal -> public  via builtin redact-secrets }
tool mcp/a/crm { confined  delta audience internal  effect looked }
tool mcp/a/both { confined  delta audience internal  delta trust suspicious }
tool mcp/a/mine { delta audience self }
tool mcp/a/web { delta trust suspicious }
tool mcp/a/post { requires audience contains public }
tool mcp/a/mail { requires audience contains emails($to) }
tool mcp/a/deploy { tag deploy  requires trust trusted }
tool mcp/a/ping { effect pinged  limit pinged 1 per 10 seconds }
tool mcp/a/write { if path($path) in "<appa>/**" { deny } }
tool agent/a/helper {}
`

var officePlaces = []vm.Place{{Name: "<appa>", Path: "/srv/appa"}}

func compile(t *testing.T, text string) *vm.Policy {
	t.Helper()
	result, diags := compiler.Compile("policy.appa", compiler.Options{ReadFile: func(string) ([]byte, error) { return []byte(text), nil }})
	if result == nil {
		t.Fatal(diags)
	}
	policy, err := vm.Load(result.Bytes, stdlib.Link)
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

// recorder is a host that lives sessions for the log.
type recorder struct {
	*Service
	*rand.Rand
	now   time.Time
	calls int
	// unwritable: something happened that a test has no step for.
	unwritable bool
}

func (*recorder) Answer(_ context.Context, _ *vm.Policy, q vm.Question) vm.Answer {
	return map[vm.Topic]vm.Answer{vm.AskAuthority: {Status: vm.Known, Text: `{"approve":true}`}, vm.AskSanitizer: {Status: vm.Known, Text: `""`}}[q.Topic]
}

func newRecorder(t *testing.T, policy *vm.Policy, seed uint64) *recorder {
	r := &recorder{Service: &Service{Store: memstore.New(), Places: officePlaces}, Rand: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(2e9, 0)}
	var err error
	r.Engine, err = engine.New(engine.Config{
		Store: r.Store, Host: hosts.Generic, Policy: policy, Link: stdlib.Link, Services: r, Places: officePlaces, Now: func() time.Time { return r.now },
	})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *recorder) post(ev wire.Event) (reply wire.Reply) {
	r.Engine.Handle(context.Background(), "", &ev, func(got *wire.Reply) {
		reply = wire.Reply{Decision: got.Decision, Offers: got.Offers, SpawnBinding: got.SpawnBinding}
	})
	return reply
}

func (r *recorder) propose(ev *wire.Event) wire.Reply {
	r.calls++
	ev.Kind, ev.CallID = wire.ToolCall, fmt.Sprint("c", r.calls)
	return r.post(*ev)
}

func (r *recorder) takeAny(ev wire.Event, offers []wire.Offer) {
	id := offers[r.IntN(len(offers))].ID
	ev.Tool, ev.Arguments, ev.Outcome = hosts.ControlID, []byte(`{"offer_id":"`+id+`"}`), wire.Outcome{}
	r.propose(&ev)
	r.Engine.Execute(context.Background(), "", engine.Remedy{OfferID: id})
}

func (r *recorder) live(root, child string, calls int) {
	tools := []string{"crm", "both", "mine", "web", "post", "post", "mail", "deploy", "ping", "ping", "write", "other", "helper"}
	arguments := []string{`{"to":"ana@example.com","path":"/srv/appa/x"}`, `{"to":"bo@example.com","path":"/tmp/x","n":1.50,"a b":"` + "\U000e0041\u202e" + `"}`}
	for range calls {
		r.now = r.now.Add(time.Duration(r.IntN(4000)) * time.Millisecond)
		ev := wire.Event{RootID: root, ChildID: child, Tool: "mcp/a/" + tools[r.IntN(len(tools))], Arguments: []byte(arguments[r.IntN(2)])}
		if ev.Tool == "mcp/a/helper" && child == "" {
			ev.Tool = "agent/a/helper"
		}
		reply := r.propose(&ev)
		if len(reply.Offers) > 0 && r.IntN(4) > 0 {
			r.takeAny(ev, reply.Offers)
			reply = r.propose(&ev)
		}
		if reply.Decision != wire.AllowCall {
			continue
		}
		ev.Kind, ev.Outcome = wire.ToolResult, wire.Outcome{Status: wire.Success, Body: []byte(`"x"`)}
		switch {
		case reply.SpawnBinding != "":
			ev.SpawnedID, ev.Value = "k"+ev.CallID, []string{"", "x"}[r.IntN(2)]
			r.post(wire.Event{Kind: wire.ChildStart, RootID: root, ChildID: ev.SpawnedID, SpawnBinding: reply.SpawnBinding})
			r.live(root, ev.SpawnedID, 3)
			r.post(wire.Event{Kind: wire.ChildEnd, RootID: root, ChildID: ev.SpawnedID, Value: ev.Value})
		case r.IntN(8) == 0:
			ev.Outcome = wire.Outcome{Status: wire.Failure, Message: new("no")}
		case r.IntN(30) == 0:
			ev.Outcome, r.unwritable = wire.Outcome{Status: wire.SuccessWithoutBody}, true
		case r.IntN(8) == 0:
			r.post(wire.Event{Kind: wire.TurnEnd, RootID: root, ChildID: child})
			continue
		}
		if held := r.post(ev).Offers; len(held) > 0 && r.IntN(2) == 0 {
			r.takeAny(wire.Event{RootID: root, ChildID: child}, held)
		}
	}
}

func TestRandomSessionsAreLivedAgainAsRecorded(t *testing.T) {
	policy := compile(t, office)
	for seed := range uint64(60) {
		r := newRecorder(t, policy, seed)
		r.post(wire.Event{Kind: wire.SessionStart, RootID: "s", Principal: "ana@example.com"})
		r.live("s", "", 12)

		text, err := r.asTest(t.Context(), "generic:s")
		if err != nil || strings.Contains(text, "does not pass") && !r.unwritable {
			t.Fatalf("seed %d: %v\n%s", seed, err, text)
		}
		f, _ := r.load(t.Context(), "generic:s")
		stopped := map[string]bool{}
		err = r.relive(t.Context(), f, []*vm.Policy{policy}, func(st step, got []int) {
			// A verdict is that of the first proposal, so a call that ran after a stop may count as stopped.
			call, verdict := st.Child+st.Tool+string(st.Arguments), verdicts[got[0]]
			ran, offered := st.Verdict == trajectory.AllowCall, verdict == "narrowing" || verdict == "remedy"
			stopped[call] = stopped[call] || !ran
			if ran && verdict != "allow" && (!offered || !stopped[call]) || !ran && (verdict == "allow" || offered != (len(st.Offers) > 0)) {
				t.Fatalf("seed %d, entry %d: %s got %s, and was %s\n%s", seed, st.seq, st.Tool, verdicts[got[0]], st.Verdict, text)
			}
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestDiffKnowsLabelsThatNoRecordedCallBrought(t *testing.T) {
	strict := compile(t, office+"narrowing silent")
	lax := compile(t, strings.Replace(office, "requires audience contains public", "", 1)+"narrowing silent")
	r := newRecorder(t, strict, 0)
	call := func(root, tool string) {
		r.propose(&wire.Event{RootID: root, Tool: tool, Arguments: []byte(`{}`)})
		r.post(wire.Event{Kind: wire.TurnEnd, RootID: root})
	}
	call("pruned", "mcp/a/crm")
	if _, err := r.prune(t.Context(), r.now.Add(time.Hour)); err != nil {
		t.Fatal(err)
	}
	r.post(wire.Event{Kind: wire.SessionStart, RootID: "fork", Start: "fork", Launch: "L", ForkedFrom: "pruned"})
	r.post(wire.Event{Kind: wire.SessionStart, RootID: "unseen", Start: "resume"})
	for _, root := range []string{"pruned", "fork", "unseen", "clean"} {
		call(root, "mcp/a/post")
	}
	changes, err := r.diff(t.Context(), strict.Bytes, lax.Bytes)
	if err != nil || len(changes) != 3 || strings.Contains(fmt.Sprint(changes), "clean") {
		t.Fatal(changes, err)
	}
}
