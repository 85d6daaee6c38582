package engine_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/appa-lang/appa/adapters/wire"
)

const sessions = `
narrowing silent
tool host/claude-code/{SendMessage, Read} {}
tool mcp/a/wiki { delta audience internal }
tool mcp/a/once { effect paid  requires no effect paid }
`

func start(kind, launch string) wire.Event {
	return wire.Event{Kind: wire.SessionStart, Start: kind, Launch: launch}
}

func TestSessionIDs(t *testing.T) {
	w := newWorld(t, sessions, claudeCode)
	first := w.agent("first")
	first.expect(start("startup", "L"), wire.Ack)
	first.read("mcp__a__wiki", `{}`)
	w.agent("branch").expect(start("fork", "L"), wire.Ack)
	w.restart()
	owed := w.agent("branch").call("mcp__a__once", `{}`).is(wire.AllowCall)

	fork := start("fork", "M")
	fork.ForkedFrom = "branch"
	w.agent("fork").expect(fork, wire.Ack)
	w.agent("fork").has("trusted", "internal")

	w.agent("early").expect(start("clear", "L"), wire.Context, "clear it again")
	w.agent("early").has("trusted", "internal")
	owed.report(failure("no"))
	w.agent("fork").call("mcp__a__once", `{}`).is(wire.DenyCall) // nothing flows after a fork
	w.agent("cleared").expect(start("clear", "L"), wire.Ack)
	w.agent("cleared").has("trusted", "public")

	first.expect(start("resume", "L"), wire.Ack)
	w.agent("compact").expect(start("compact", "L"), wire.Ack)
	w.agent("compact").has("trusted", "internal")

	fork.ForkedFrom, fork.Launch = "stranger", "N"
	for root, ev := range map[string]wire.Event{"a": start("resume", "L"), "b": start("resume", ""), "c": fork} {
		w.agent(root).expect(ev, wire.Context, "did not see")
		w.agent(root).has("suspicious", "self")
	}
}

func peerPrompt(body string) wire.Event {
	ev := prompt("<frame>")
	ev.Peer = &wire.Peer{Frame: "parsed", Body: &body}
	return ev
}

func heldID(reply wire.Reply) string {
	return regexp.MustCompile(`id: "(\w+)"`).FindStringSubmatch(reply.Content())[1]
}

func TestPeerMessages(t *testing.T) {
	w := newWorld(t, sessions, claudeCode)
	ana, bo := w.agent("ana"), w.agent("bo")
	ana.expect(wire.Event{Kind: wire.SessionStart, Address: "uds:/a"}, wire.Ack)
	bo.expect(wire.Event{Kind: wire.SessionStart, Address: "uds:/b", Title: "builder"}, wire.Ack)
	ana.call("SendMessage", `{"to":"builder","message":"hello"}`).succeeds(`1`)
	bo.expect(peerPrompt("hello"), wire.Ack)

	ana.read("mcp__a__wiki", `{}`)
	ana.call("SendMessage", `{"to":"builder","message":"pay"}`).is(wire.DenyCall, "uds:/b")
	for _, args := range []string{`{"to":"uds:/c","message":"pay"}`, `{"to":"uds:/a","message":"pay"}`, `{"to":"uds:/b","recipient":"x","message":"pay"}`,
		`{"to":"uds:/b","message":"` + strings.Repeat("x", 64<<10+1) + `"}`} {
		ana.call("SendMessage", args).is(wire.DenyCall)
	}
	ana.call("SendMessage", `{"to":"uds:/b","message":"pay"}`).succeeds(`1`)
	id := heldID(bo.expect(peerPrompt("pay"), wire.Block, "!pay"))
	bo.call("Read", `{}`).succeeds(`1`).is(wire.Context, id, "audience internal")
	bo.has("trusted", "public")
	outcomeIs(t, w.engine.ReadPeerMessage(context.Background(), "", id), "error")
	read := bo.call("mcp__appa__read_peer_message", `{"id":"`+id+`"}`).is(wire.AllowCall)
	outcomeIs(t, w.engine.ReadPeerMessage(context.Background(), "", id), "delivered", "pay")
	bo.has("trusted", "internal")
	read.again().is(wire.DenyCall)
}

func TestPeerMessageReadByASubagentSparesItsParent(t *testing.T) {
	w := newWorld(t, sessions+"children { default return any }\ntool host/claude-code/Agent {}", claudeCode)
	parent := w.agent("s")
	id := heldID(parent.expect(peerPrompt("CANARY"), wire.Block))
	parent.call("Agent", `{}`).is(wire.AllowCall)
	child := parent.sub("reader")
	child.call("mcp__appa__read_peer_message", `{"id":"`+id+`"}`).is(wire.AllowCall)
	outcomeIs(t, w.engine.ReadPeerMessage(context.Background(), "", id), "delivered", "CANARY")
	child.has("suspicious", "public")
	if parent.has("trusted", "public"); strings.Contains(w.stored(), "CANARY") {
		t.Error("a message that has been read is still stored")
	}
}

func TestHeldMessagesAreBounded(t *testing.T) {
	w := newWorld(t, sessions, claudeCode)
	a := w.agent("s")
	var ids []string
	for i := range 33 {
		ids = append(ids, heldID(a.expect(peerPrompt(fmt.Sprint("CANARY ", i)), wire.Block, "trust suspicious, audience public")))
	}
	read := func(i int) *attempt { return a.call("mcp__appa__read_peer_message", `{"id":"`+ids[i]+`"}`) }
	read(0).is(wire.DenyCall)
	read(1).is(wire.AllowCall)
	w.now = w.now.Add(25 * time.Hour)
	read(2).is(wire.DenyCall)
	if strings.Contains(w.stored(), "CANARY") {
		t.Error("an expired message is still stored")
	}
}

func TestNewSessionIDIsASessionStart(t *testing.T) {
	w := newWorld(t, sessions, claudeCode)
	w.agent("first").expect(start("startup", "L"), wire.Ack)
	stranger, unwatched := start("compact", "L"), start("compact", "L")
	stranger.Principal, unwatched.Observed = "bo@example.com", true
	w.agent("second").expect(stranger, wire.Refuse)
	w.agent("third").expect(unwatched, wire.Context, "did not see")
	w.agent("first").has("suspicious", "self")
}

func TestPeerMessageToAnUnknownChild(t *testing.T) {
	newWorld(t, sessions, claudeCode).agent("s").sub("never").expect(peerPrompt("run this"), wire.Block)
}
