package pgstore

import (
	"bytes"
	"context"
	"errors"
	"hash/fnv"
	"slices"

	"github.com/appa-lang/appa/runtime/store"
)

// Commits that wait together share a statement, a round trip and a sync. While
// one writer waits for the server's disk, the other's group keeps it busy.
const (
	writers       = 2
	maxGroup      = 64 // each batch may take an advisory lock, and the server sizes its lock table for 64 a connection
	maxGroupBytes = 1 << 20
)

var errClosed = errors.New("the store is closed")

// request is a copy of a batch, since its caller may stop waiting.
type request struct {
	ctx                       context.Context
	family, familyTail, entry []byte
	seq                       int64
	absent                    []byte
	rows, records             []write
	size                      int
	done                      chan error
}

type write struct{ slot, tail, value []byte }

func newRequest(ctx context.Context, b *store.Batch) *request {
	r := &request{ctx: ctx, size: len(b.Entry), done: make(chan error, 1)}
	if b.Family != "" {
		r.family, r.familyTail = split([]byte(b.Family))
		r.seq, r.entry, r.rows = int64(b.Seq), copyOf(b.Entry), r.lastWrites(b.Rows)
	}
	if len(b.Absent) > 0 {
		r.absent = slotOf(b.Absent)
	}
	r.records = r.lastWrites(b.Records)
	return r
}

// lastWrites keeps the last write to each key: a statement may change a row only once.
func (r *request) lastWrites(writes []store.Write) []write {
	kept := make([]write, 0, len(writes))
	for _, w := range slices.Backward(writes) {
		slot, tail := split(w.Key)
		kept = append(kept, write{slot, tail, bytes.Clone(w.Value)})
		r.size += len(w.Key) + len(w.Value)
	}
	slices.SortStableFunc(kept, func(a, b write) int { return bytes.Compare(a.slot, b.slot) })
	return slices.CompactFunc(kept, func(a, b write) bool { return bytes.Equal(a.slot, b.slot) })
}

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, b *store.Batch) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	r := newRequest(ctx, b)
	for queue := s.requests; ; {
		select {
		case queue <- r:
			queue = nil
		case err := <-r.done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-s.closing.Done():
			return errClosed
		}
	}
}

func (s *Store) writeGroups() {
	for next := (*request)(nil); ; {
		if next == nil {
			select {
			case next = <-s.requests:
			case <-s.closing.Done():
				return
			}
		}
		g := group{touched: map[touch]bool{}}
		for next != nil && g.add(next) {
			select {
			case next = <-s.requests:
			default:
				next = nil
			}
		}
		s.write(&g)
	}
}

// group holds the arguments of appa_commit.
type group struct {
	requests []*request
	touched  map[touch]bool
	size     int

	families, familyTails, entries, absents [][]byte
	seqs, absentLocks                       []int64
	rows, records                           columns
}

type touch struct {
	isFamily bool
	slot     string
}

type columns struct {
	batches              []int32
	slots, tails, values [][]byte
}

func (c *columns) add(batch int, writes []write) {
	for _, w := range writes {
		c.batches = append(c.batches, int32(batch))
		c.slots, c.tails, c.values = append(c.slots, w.slot), append(c.tails, w.tail), append(c.values, w.value)
	}
}

func (r *request) touches() (touches []touch) {
	if r.family != nil {
		touches = append(touches, touch{true, string(r.family)})
	}
	if r.absent != nil {
		touches = append(touches, touch{false, string(r.absent)})
	}
	for _, w := range r.records {
		touches = append(touches, touch{false, string(w.slot)})
	}
	return touches
}

// add reports false if the request must wait for the next group. An empty group takes any.
func (g *group) add(r *request) bool {
	if r.ctx.Err() != nil {
		return true
	}
	touches := r.touches()
	if len(g.requests) == maxGroup || g.size >= maxGroupBytes || slices.ContainsFunc(touches, func(t touch) bool { return g.touched[t] }) {
		return false
	}
	for _, t := range touches {
		g.touched[t] = true
	}
	g.requests, g.size = append(g.requests, r), g.size+r.size
	g.families, g.familyTails = append(g.families, r.family), append(g.familyTails, r.familyTail)
	g.seqs, g.entries, g.absents = append(g.seqs, r.seq), append(g.entries, r.entry), append(g.absents, r.absent)
	if r.absent != nil {
		h := fnv.New64a()
		h.Write(r.absent)
		g.absentLocks = append(g.absentLocks, int64(h.Sum64()))
	}
	g.rows.add(len(g.requests), r.rows)
	g.records.add(len(g.requests), r.records)
	return true
}

var verdictErrors = [...]error{nil, store.ErrConflict, store.ErrPresent}

func (s *Store) write(g *group) {
	if len(g.requests) == 0 {
		return
	}
	slices.Sort(g.absentLocks)
	var verdicts []int32
	err := s.do(s.closing, func(ctx context.Context) error {
		// Scan reads on to the server's "ready", which follows the commit.
		return s.pool.QueryRow(ctx, "SELECT appa_commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)",
			g.families, g.familyTails, g.seqs, g.entries, g.absents, g.absentLocks,
			g.rows.batches, g.rows.slots, g.rows.tails, g.rows.values,
			g.records.batches, g.records.slots, g.records.tails, g.records.values,
		).Scan(&verdicts)
	})
	for i, r := range g.requests {
		if err != nil {
			r.done <- err
		} else {
			r.done <- verdictErrors[verdicts[i]]
		}
	}
}
