package server

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/appa-lang/appa/adapters/wire"
	"github.com/valyala/fasthttp"
)

const (
	// prefetched is how much of a body fasthttp has read before the request is handled.
	prefetched = 8 << 10
	chunked    = -1 // as a content length
	// maxHeld bounds the room of all bodies that are not yet whole.
	maxHeld = 256 << 20
)

// uploads reads long bodies. Room is made as their bytes come, never for a length that is only announced.
// Past maxHeld, the upload that has been silent longest is cut off.
type uploads struct {
	clock atomic.Int64
	spare sync.Pool // of *upload

	mu   sync.Mutex
	held int
	open map[*upload]int // the room that each counts for
}

// sender is a connection, which is cut off by a deadline that has passed.
type sender interface{ SetReadDeadline(time.Time) error }

type upload struct {
	body   []byte
	sender sender
	heard  atomic.Int64 // the clock at its last bytes
}

// isLong reports whether a request has more of a body than fasthttp has read.
func isLong(c *fasthttp.RequestCtx) bool {
	length := c.Request.Header.ContentLength()
	return length > prefetched || length == chunked
}

// receive reads a body of this length, or a chunked one. The caller releases it, even after an error.
func (us *uploads) receive(from sender, stream io.Reader, length int) (*upload, error) {
	u, _ := us.spare.Get().(*upload)
	if u == nil {
		u = &upload{body: make([]byte, 0, 2*prefetched)}
	}
	if length > wire.MaxEnvelope {
		return u, fasthttp.ErrBodyTooLarge
	}
	most := length
	if length == chunked {
		most = wire.MaxEnvelope + 1
	}
	u.sender = from
	us.hold(u, cap(u.body))
	defer us.hold(u, 0)
	for len(u.body) < most {
		if len(u.body) == cap(u.body) {
			room := min(2*cap(u.body), most)
			us.hold(u, room)
			u.body = append(make([]byte, 0, room), u.body...)
		}
		n, err := stream.Read(u.body[len(u.body):cap(u.body)])
		u.body = u.body[:len(u.body)+n]
		u.heard.Store(us.clock.Add(1))
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return u, err
		}
	}
	switch {
	case len(u.body) > wire.MaxEnvelope:
		return u, fasthttp.ErrBodyTooLarge
	case len(u.body) < length:
		return u, io.ErrUnexpectedEOF
	}
	return u, nil
}

// hold sets the room that an upload counts for.
func (us *uploads) hold(u *upload, room int) {
	us.mu.Lock()
	defer us.mu.Unlock()
	us.forget(u)
	for us.held+room > maxHeld {
		var silent *upload
		for other := range us.open {
			if silent == nil || other.heard.Load() < silent.heard.Load() {
				silent = other
			}
		}
		us.forget(silent)
		_ = silent.sender.SetReadDeadline(time.Unix(1, 0)) // it fails only once the connection is closed
	}
	if room > 0 {
		if us.open == nil {
			us.open = map[*upload]int{}
		}
		us.open[u], us.held = room, us.held+room
		u.heard.Store(us.clock.Add(1))
	}
}

func (us *uploads) forget(u *upload) {
	us.held -= us.open[u]
	delete(us.open, u)
}

func (us *uploads) release(u *upload) {
	if u.body, u.sender = u.body[:0], nil; cap(u.body) <= maxKeptBuffer {
		us.spare.Put(u)
	}
}
