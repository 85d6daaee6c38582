// Package pgstore keeps a store in PostgreSQL, for any number of runtimes at once.
//
// An entry is appended only if it follows the family's last, so a runtime with a
// stale state cannot commit. Every commit waits for the server's disk. Each
// operation is one statement or a series of them, and holds nothing in between,
// so service resumes as soon as a lost server is back.
package pgstore

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/appa-lang/appa/runtime/store"
)

//go:embed schema.sql
var schema string

const (
	format = 1
	// schemaLock is the advisory lock under which one of several starting runtimes makes the tables.
	schemaLock     = 0x61707061
	connectTimeout = 3 * time.Second
)

// Options are optional.
type Options struct {
	// ReadOnly opens a store that exists, and lets the server refuse every write.
	ReadOnly bool
	// Timeout replaces store.Timeout.
	Timeout time.Duration
}

// Store implements store.Store.
type Store struct {
	pool     *pgxpool.Pool
	timeout  time.Duration
	requests chan *request
	closing  context.Context
	stop     context.CancelFunc
	writers  sync.WaitGroup
}

// Open connects to a postgres:// URL, and makes the tables if the first schema of its search path lacks them.
func Open(ctx context.Context, url string, opts Options) (*Store, error) {
	s, err := open(ctx, url, opts)
	if err != nil {
		return nil, fmt.Errorf("cannot open the store %s: %w", Redact(url), err)
	}
	return s, nil
}

func open(ctx context.Context, url string, opts Options) (*Store, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	timeout := cmp.Or(opts.Timeout, store.Timeout)
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = min(connectTimeout, timeout)
	}
	if !strings.Contains(url, "pool_max_conns=") {
		config.MaxConns = 8
	}
	// The check for an absent record must see what was committed while it waited for its lock.
	session := "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ COMMITTED"
	if opts.ReadOnly {
		session += ", READ ONLY"
	}
	// If a runtime is cut off in mid-transaction, its locks stop the others until the server notices.
	session += "; SET idle_in_transaction_session_timeout = '10s'; SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 2"
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		_, err := conn.Exec(ctx, session)
		return err
	}
	s := &Store{timeout: timeout, requests: make(chan *request, 4*maxGroup)}
	if s.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config); err != nil {
		return nil, err
	}
	if err := s.do(ctx, func(ctx context.Context) error {
		return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error { return ensureSchema(ctx, tx, !opts.ReadOnly) })
	}); err != nil {
		s.pool.Close()
		return nil, err
	}
	s.closing, s.stop = context.WithCancel(context.Background())
	for range writers {
		s.writers.Go(s.writeGroups)
	}
	return s, nil
}

func ensureSchema(ctx context.Context, tx pgx.Tx, create bool) error {
	if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1)", schemaLock); err != nil {
		return err
	}
	// Unlike to_regclass, a query of the catalog sees a table made during the wait.
	var exists bool
	err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_tables WHERE tablename = 'appa_format' AND schemaname = current_schema())`).Scan(&exists)
	switch {
	case err != nil:
		return err
	case exists:
		return checkFormat(tx.QueryRow(ctx, "SELECT version FROM appa_format"))
	case !create:
		return errors.New("no store is there")
	}
	if _, err := tx.Exec(ctx, schema); err != nil {
		return fmt.Errorf("cannot make its tables: %w", err)
	}
	return nil
}

func checkFormat(row pgx.Row) error {
	var version int
	err := row.Scan(&version)
	if err == nil && version != format {
		return fmt.Errorf("it has format %d, from a newer APPA, and this one reads format %d: upgrade", version, format)
	}
	return err
}

// Error codes, from PostgreSQL's Appendix A.
const (
	readOnlyTransaction  = "25006"
	deadlockDetected     = "40P01"
	operatorIntervention = "57" // a class: shutdowns, mostly
)

// do runs one statement, within the time limit.
func (s *Store) do(ctx context.Context, statement func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	for {
		err := statement(limited)
		if err == nil || ctx.Err() != nil {
			return err
		}
		pgErr, fromServer := errors.AsType[*pgconn.PgError](err)
		if fromServer && pgErr.Code == deadlockDetected {
			continue // with a prune; the server has rolled it back
		}
		if !fromServer || pgErr.Code == readOnlyTransaction || strings.HasPrefix(pgErr.Code, operatorIntervention) {
			// The server is gone or demoted, so each other connection would cost an event too.
			s.pool.Reset()
		}
		return err
	}
}

// Shared implements store.Store.
func (*Store) Shared() bool { return true }

// Ping implements store.Store. The server refuses to lock a row where it cannot write.
func (s *Store) Ping(ctx context.Context) error {
	return s.do(ctx, func(ctx context.Context) error {
		return checkFormat(s.pool.QueryRow(ctx, "SELECT version FROM appa_format FOR KEY SHARE"))
	})
}

// Close may be called again.
func (s *Store) Close() error {
	s.stop()
	s.writers.Wait()
	// The pool would wait 15 seconds to part from a server that does not answer.
	closed := make(chan struct{})
	go func() {
		s.pool.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(time.Second):
	}
	return nil
}
