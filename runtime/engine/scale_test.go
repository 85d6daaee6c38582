package engine_test

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/appa-lang/appa/adapters/wire"
	"github.com/appa-lang/appa/runtime/engine"
	"github.com/appa-lang/appa/runtime/store"
	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/trajectory"
)

const channels = `
children { default return any }
source chat { selector "channel/<id>"  via url "https://example.com/" }
tool agent/t/worker {}
tool mcp/chat/read { delta audience @chat:channel/$id }
tool mcp/chat/post { requires audience contains @chat:channel/$id }
`

func channel(n int) string { return fmt.Sprintf(`{"id":"C%08d"}`, n*7919%10007) }

func TestTheLogGrowsEvenlyWithDistinctAudiences(t *testing.T) {
	a := newWorld(t, channels).agent("s")
	var sizes []int
	for n := range 600 {
		if a.read("mcp/chat/read", channel(n)); n%200 == 199 {
			sizes = append(sizes, len(a.stored()))
		}
	}
	if first, last := sizes[0], sizes[2]-sizes[1]; last > first*5/4 {
		t.Errorf("the first 200 audiences took %d bytes, and the third 200 took %d", first, last)
	}
}

// A long label is stored in parts, and none may be lost to a restart, a step that is taken back, a child or a prune.
func TestLongLabelsAreKeptWhole(t *testing.T) {
	a := newWorld(t, "narrowing silent\n"+channels).agent("s")
	reads := 0
	read := func(reader *agent, count int) {
		for range count {
			c := reader.call("mcp/chat/read", channel(reads)).is(wire.AllowCall)
			a.engine.Judge(t.Context(), &wire.Event{Kind: wire.TurnEnd, RootID: "s", ChildID: reader.child}, func(*wire.Reply) {})
			if c.succeeds(`"ok"`); reads%37 == 0 {
				a.restart()
			}
			reads++
		}
	}
	read(a, 100)
	spawn, child := a.spawn("k")
	read(child, 100)
	read(a, 100)
	child.expect(returns("done"), wire.Ack)
	spawn.report(success(`"done"`), naming("k", "done"))
	a.restart()
	if got := strings.Count(a.status().Audience, "@chat:"); got != reads {
		t.Fatalf("the label has %d of %d audiences", got, reads)
	}

	stored, last := trajectory.Family{ID: "generic:s"}, map[string]vm.Label{}
	if err := engine.LoadFamily(t.Context(), a.config.Store, &stored); err != nil {
		t.Fatal(err)
	}
	err := a.config.Store.Log(t.Context(), stored.ID, 0, func(seq uint64, data []byte) error {
		entry, err := trajectory.DecodeEntry(data)
		if err != nil {
			return err
		}
		changed, err := stored.ChangedBy(entry)
		for _, actor := range changed {
			if before, seen := last[actor.Child]; seen && actor.Label.NarrowedBy(before) {
				t.Errorf("entry %d widens a label", seq)
			}
			last[actor.Child] = actor.Label
		}
		return err
	})
	if root, _ := stored.Actor(""); err != nil || last[""] != root.Label {
		t.Errorf("the log ends at another label than the state (%v)", err)
	}

	before := a.status()
	if err := a.engine.Prune(t.Context(), stored.ID, stored.Seq); err != nil {
		t.Fatal(err)
	}
	a.restart()
	a.has(before.Trust, before.Audience)
}

// hungStore fails each commit and each read of a record, but only once it is let go.
type hungStore struct {
	store.Store
	hung     bool
	letGo    chan struct{}
	attempts atomic.Int32
}

func (s *hungStore) hang() error {
	s.attempts.Add(1)
	<-s.letGo
	return context.DeadlineExceeded
}

func (s *hungStore) Commit(ctx context.Context, b *store.Batch) error {
	if s.hung {
		return s.hang()
	}
	return s.Store.Commit(ctx, b)
}

func (s *hungStore) Records(ctx context.Context, prefix []byte, visit func(key, value []byte) error) error {
	if s.hung {
		return s.hang()
	}
	return s.Store.Records(ctx, prefix, visit)
}

func TestAStoreThatHangsIsWaitedForOnce(t *testing.T) {
	const events = 10
	for _, tool := range []string{"mcp/a/plain", "mcp/a/read"} {
		disk := &hungStore{letGo: make(chan struct{})}
		a := newWorld(t, "tool mcp/a/plain {}  tool mcp/a/read { reads $path }", func(c *engine.Config) { disk.Store, c.Store = c.Store, disk }).agent("s")
		call := func() wire.Decision { return a.call(tool, `{"path":"/a/b/c/d"}`).Decision }
		call()
		disk.hung = true
		decisions := make(chan wire.Decision)
		for range events {
			go func() { decisions <- call() }()
		}
		for stacks := make([]byte, 1<<20); bytes.Count(stacks[:runtime.Stack(stacks, true)], []byte("(*cache).lock(")) < events-1 || disk.attempts.Load() == 0; {
			time.Sleep(time.Millisecond)
		}
		close(disk.letGo)
		for range events {
			if decision := <-decisions; decision != wire.Refuse {
				t.Errorf("%s: got %s", tool, decision)
			}
		}
		// An event that had not quite found its place in the queue makes an attempt of its own.
		if disk.hung = false; disk.attempts.Load() > 3 || call() != wire.AllowCall {
			t.Errorf("%s: %d events waited for the store %d times, or it did not recover", tool, events, disk.attempts.Load())
		}
	}
}

func TestASourceThatFailsIsNotAskedForEachAudience(t *testing.T) {
	a := newWorld(t, "narrowing silent\n"+channels+"tool mcp/a/mail { requires audience contains emails($to) }").agent("s")
	a.serve = func(vm.Question) vm.Answer { return vm.Answer{Text: "it timed out"} }
	for n := range 100 {
		a.read("mcp/chat/read", channel(n))
	}
	a.call("mcp/a/mail", `{"to":"ana@example.com"}`).is(wire.DenyCall, "it timed out")
	if len(a.asked) > 16 {
		t.Errorf("the source was asked %d times", len(a.asked))
	}
}

func TestANameInALabelIsBounded(t *testing.T) {
	a := newWorld(t, "narrowing silent\n"+channels).agent("s")
	a.call("mcp/chat/read", `{"id":"`+strings.Repeat("x", 1024)+`"}`).is(wire.AllowCall)
	a.call("mcp/chat/read", `{"id":"`+strings.Repeat("x", 1025)+`"}`).is(wire.DenyCall, "1,024 bytes")
}
