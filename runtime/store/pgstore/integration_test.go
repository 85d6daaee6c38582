//go:build integration

package pgstore_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/appa-lang/appa/runtime/store"
	"github.com/appa-lang/appa/runtime/store/pgstore"
	"github.com/appa-lang/appa/runtime/store/pgstore/pgtest"
	"github.com/appa-lang/appa/runtime/store/storetest"
)

var must = storetest.Must

func open(t *testing.T, url string) store.Store {
	t.Helper()
	s, err := pgstore.Open(t.Context(), url, pgstore.Options{})
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestIntegrationPostgres(t *testing.T) {
	// With these defaults a careless client would lose commits and miss conflicts.
	server := pgtest.For(t, "synchronous_commit=off", "wal_writer_delay=10s", "default_transaction_isolation=repeatable read")
	database := func(t *testing.T) string {
		url, err := server.NewDatabase()
		must(t, err)
		return url
	}
	storetest.Run(t, func(t *testing.T) func() store.Store {
		url := database(t)
		return func() store.Store { return open(t, url) }
	})
	for name, test := range map[string]func(*testing.T, string){
		"RacingReplicas":   racingReplicas,
		"StaleAppends":     staleAppends,
		"RefusedDatabases": refusedDatabases,
		"HungServer":       hungServer,
		"LostServer":       func(t *testing.T, url string) { lostServer(t, server, url) },
	} {
		t.Run(name, func(t *testing.T) { test(t, database(t)) })
	}
}

// racingReplicas start at once on an empty database, and count together in a few families.
func racingReplicas(t *testing.T, url string) {
	const replicas, each, appends, families = 4, 6, 25, 3
	var wg sync.WaitGroup
	var firsts atomic.Int32
	for replica := range uint64(replicas) {
		wg.Go(func() {
			s, err := pgstore.Open(t.Context(), url, pgstore.Options{})
			if err != nil {
				t.Error(err)
				return
			}
			t.Cleanup(func() { _ = s.Close() })
			for i := range uint64(each) {
				wg.Go(func() {
					r := rand.New(rand.NewPCG(replica, i))
					for n := range appends {
						once := fmt.Sprint("once", n)
						err := s.Commit(t.Context(), &store.Batch{Absent: []byte(once), Records: storetest.Put(once, "")})
						if err == nil {
							firsts.Add(1)
						} else if !errors.Is(err, store.ErrPresent) {
							t.Error(err)
						}
						if err := count(t, s, fmt.Sprint(r.IntN(families)), r); err != nil {
							t.Error(err)
						}
					}
				})
			}
		})
	}
	wg.Wait()
	s, total := open(t, url), 0
	for family := range families {
		_, rows := storetest.Rows(t, s, fmt.Sprint(family))
		total += len(rows["count"])
	}
	if total != replicas*each*appends || firsts.Load() != appends {
		t.Fatalf("counted %d of %d, and %d were first at %d records", total, replicas*each*appends, firsts.Load(), appends)
	}
}

// count adds a stroke to a family's row, and contends for some records in a random order.
func count(t *testing.T, s store.Store, family string, r *rand.Rand) error {
	for {
		var strokes string
		seq, err := s.Load(t.Context(), family, func(_, value []byte) error { strokes = string(value); return nil })
		if err != nil {
			return err
		}
		records := append(storetest.Put(fmt.Sprint(r.IntN(4)), "v"), store.Write{Key: fmt.Append(nil, r.IntN(4))})
		err = s.Commit(t.Context(), &store.Batch{Family: family, Seq: seq + 1, Rows: storetest.Put("count", strokes+"|"), Records: records})
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

func staleAppends(t *testing.T, url string) {
	s, ctx := open(t, url), t.Context()
	for seq := range uint64(3) {
		must(t, s.Commit(ctx, &store.Batch{Family: "f", Seq: seq + 1, Records: storetest.Put("there", "")}))
	}
	must(t, s.Prune(ctx, "f", 3, nil))
	for _, b := range []store.Batch{
		{Family: "f", Seq: 1}, {Family: "f", Seq: 2}, {Family: "f", Seq: 3}, {Family: "f", Seq: 5},
		{Family: "f", Seq: 3, Absent: []byte("there")}, {Family: "unknown", Seq: 2},
	} {
		b.Rows, b.Records = storetest.Put("k", "v"), storetest.Put("k", "v")
		if err := s.Commit(ctx, &b); !errors.Is(err, store.ErrConflict) {
			t.Errorf("entry %d of %s: got %v, want a conflict", b.Seq, b.Family, err)
		}
	}
	record, err := s.Record(ctx, []byte("k"))
	if seq, rows := storetest.Rows(t, s, "f"); seq != 3 || len(rows) > 0 || record != nil || err != nil || !s.Shared() {
		t.Errorf("at entry %d, with rows %q and record %q, error %v", seq, rows, record, err)
	}
}

func refusedDatabases(t *testing.T, url string) {
	refused := func(url string, opts pgstore.Options, want string) {
		t.Helper()
		_, err := pgstore.Open(t.Context(), url, opts)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), pgtest.Password) {
			t.Errorf("got %v, want %q and no password", err, want)
		}
	}
	refused(strings.Replace(url, "@", "-not@", 1), pgstore.Options{}, "password authentication failed")
	refused(url, pgstore.Options{ReadOnly: true}, "no store is there")
	must(t, pgtest.Exec(url, "CREATE TABLE appa_log (theirs text)"))
	refused(url, pgstore.Options{}, `"appa_log" already exists`)
	must(t, pgtest.Exec(url, "DROP TABLE appa_log"))

	s := open(t, url)
	reader, err := pgstore.Open(t.Context(), url, pgstore.Options{ReadOnly: true})
	must(t, err)
	defer reader.Close()
	if reader.Commit(t.Context(), &store.Batch{Family: "f", Seq: 1}) == nil || reader.Ping(t.Context()) == nil {
		t.Error("a read-only store took a write")
	}
	must(t, pgtest.Exec(url, "UPDATE appa_format SET version = 2"))
	refused(url, pgstore.Options{}, "format 2, from a newer APPA")
	if s.Ping(t.Context()) == nil {
		t.Error("a store that has been upgraded counts as ready")
	}
}

func lostServer(t *testing.T, server *pgtest.Server, url string) {
	s, ctx := open(t, url), t.Context()
	for seq := uint64(1); seq <= 20; seq++ {
		must(t, s.Commit(ctx, &store.Batch{Family: "f", Seq: seq}))
	}
	server.Crash()
	next := &store.Batch{Family: "f", Seq: 21}
	for range 3 {
		_, readErr := s.Record(ctx, []byte("k"))
		for _, err := range []error{s.Commit(ctx, next), readErr, s.Ping(ctx)} {
			var timeout interface{ Timeout() bool }
			if err == nil || errors.As(err, &timeout) && timeout.Timeout() || strings.Contains(err.Error(), pgtest.Password) {
				t.Errorf("got %v, want a prompt error with no password", err)
			}
		}
	}
	must(t, server.Start())
	must(t, s.Commit(ctx, next))
}
