package server

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	maxConnections = 10_000
	evictionSample = 64
)

// connections bounds the open connections of all listeners. At the bound a new one takes
// the place of one that has long kept us waiting, so clients that stall cannot lock others out.
type connections struct {
	limit    int
	accepted atomic.Int64 // the clock of connection.waiting
	mu       sync.Mutex
	open     map[*connection]struct{}
}

// newConnections leaves half of the file descriptors to the store and the consults.
func newConnections() *connections {
	files := syscall.Rlimit{Cur: 2 * maxConnections}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files)
	return &connections{limit: int(min(files.Cur/2, maxConnections)), open: map[*connection]struct{}{}}
}

type halfCloser interface {
	net.Conn
	CloseWrite() error
}

type connection struct {
	halfCloser
	all *connections
	// waiting is when the pending read began, or 0. No request is being answered during a read.
	waiting atomic.Int64
}

func (c *connection) Read(p []byte) (int, error) {
	c.waiting.Store(c.all.accepted.Load())
	defer c.waiting.Store(0)
	return c.halfCloser.Read(p)
}

func (c *connection) Close() error {
	c.all.mu.Lock()
	delete(c.all.open, c)
	c.all.mu.Unlock()
	return c.halfCloser.Close()
}

func (cs *connections) add(conn net.Conn) *connection {
	c := &connection{halfCloser: conn.(halfCloser), all: cs}
	cs.accepted.Add(1)
	cs.mu.Lock()
	stalled := cs.surplus()
	cs.open[c] = struct{}{}
	cs.mu.Unlock()
	for _, other := range stalled {
		other.Close()
	}
	return c
}

// surplus picks the connections to close. Busy ones are kept, even past the limit.
func (cs *connections) surplus() (stalled []*connection) {
	for len(cs.open) >= cs.limit {
		var oldest *connection
		var since, sampled int64
		for c := range cs.open {
			if waiting := c.waiting.Load(); waiting != 0 && (oldest == nil || waiting < since) {
				oldest, since = c, waiting
			}
			if sampled++; sampled == evictionSample {
				break
			}
		}
		if oldest == nil {
			break
		}
		delete(cs.open, oldest)
		stalled = append(stalled, oldest)
	}
	return stalled
}

type boundedListener struct {
	net.Listener
	all *connections
}

// Accept outlasts a shortage of file descriptors, on which fasthttp would stop serving.
func (l boundedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err == nil {
			return l.all.add(conn), nil
		}
		if !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE) && !errors.Is(err, syscall.ENOBUFS) && !errors.Is(err, syscall.ENOMEM) {
			return nil, err
		}
		time.Sleep(50 * time.Millisecond)
	}
}
