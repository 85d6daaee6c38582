package history

import (
	"context"
	"testing"
	"time"

	"github.com/appa-lang/appa/adapters/hosts"
	"github.com/appa-lang/appa/adapters/wire"
	"github.com/appa-lang/appa/runtime/engine"
	"github.com/appa-lang/appa/runtime/store"
	"github.com/appa-lang/appa/runtime/store/memstore"
	"github.com/appa-lang/appa/stdlib"
)

// busyStore lets something happen as soon as the families are listed.
type busyStore struct {
	store.Store
	then func()
}

func (s busyStore) Families(ctx context.Context, visit func(string, uint64, []byte) error) error {
	defer s.then()
	return s.Store.Families(ctx, visit)
}

func TestPruneSparesATrajectoryThatWakesMeanwhile(t *testing.T) {
	policy := compile(t, "tool mcp/a/b {}")
	db := memstore.New()
	e, err := engine.New(engine.Config{Store: db, Host: hosts.Generic, Policy: policy, Link: stdlib.Link})
	if err != nil {
		t.Fatal(err)
	}
	call := func(root, id string) {
		e.Handle(t.Context(), "", &wire.Event{Kind: wire.ToolCall, RootID: root, CallID: id, Tool: "mcp/a/b", Arguments: []byte("{}")}, func(*wire.Reply) {})
	}
	call("idle", "1")
	call("waking", "1")
	service := Service{Store: busyStore{db, func() { call("waking", "2") }}, Engine: e}
	pruned, err := service.Answer(t.Context(), Request{Op: Prune, Before: time.Now().Add(time.Hour)})
	if string(pruned) != `["generic:idle"]` {
		t.Fatalf("pruned %s, %v", pruned, err)
	}
}
