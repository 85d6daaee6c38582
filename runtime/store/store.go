// Package store defines where families, their logs and shared records are kept.
//
// A commit is atomic, and once it returns, a crash of the process cannot undo it.
// Keys and values are opaque bytes. What a callback is given is good only until it returns.
// A callback may use the store.
package store

import (
	"context"
	"errors"
	"time"
)

var (
	// ErrConflict means that another runtime has already appended the batch's entry number.
	ErrConflict = errors.New("the family has moved on")
	// ErrPresent means that the record which the batch needs to be absent exists.
	ErrPresent = errors.New("the record exists")
)

// Write sets a key or, if Value is nil, deletes it. Of two writes to a key, the later wins.
type Write struct {
	Key, Value []byte
}

// Batch is all that one event changes. The store keeps no reference to it.
type Batch struct {
	// Family, if set, gets Entry as its log entry number Seq, which counts from 1 without gaps.
	Family string
	Seq    uint64
	Entry  []byte
	// Rows change the family's folded state.
	Rows []Write
	// Records change what lies outside any family's state.
	Records []Write
	// Absent, if set, is a record that must not exist.
	Absent []byte
	// Vital says that the batch changes a label, an effect or an approval, so
	// it must survive a power loss in every sync mode.
	Vital bool
}

// Store is safe for concurrent use, but one process commits to a family only once at a time.
type Store interface {
	// Commit applies b whole or not at all. After any error but ErrConflict and
	// ErrPresent it is unknown which.
	Commit(ctx context.Context, b *Batch) error
	// Load visits a family's rows as of one moment, in order of key, and returns the number of its
	// last log entry then: 0 if it is unknown. It does not read the log through.
	Load(ctx context.Context, family string, visit func(key, value []byte) error) (seq uint64, err error)
	// Log visits a family's entries after the given number, in order.
	Log(ctx context.Context, family string, after uint64, visit func(seq uint64, entry []byte) error) error
	// Families visits every family, in order of id, with its last entry.
	Families(ctx context.Context, visit func(family string, seq uint64, entry []byte) error) error
	// Record returns a copy of a record, or nil if there is none.
	Record(ctx context.Context, key []byte) ([]byte, error)
	// Records visits the records under a prefix, in order.
	Records(ctx context.Context, prefix []byte, visit func(key, value []byte) error) error
	// Prune deletes a family's log entries before the given number, and the records under each prefix.
	// The last entry always stays.
	Prune(ctx context.Context, family string, before uint64, recordPrefixes [][]byte) error
	// Shared reports whether other runtimes write to the store too.
	Shared() bool
	// Ping reports whether the store can be written.
	Ping(ctx context.Context) error
	Close() error
}

// Timeout bounds one operation of a store that is reached over a network.
const Timeout = 10 * time.Second
