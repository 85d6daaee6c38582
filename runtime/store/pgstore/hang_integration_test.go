//go:build integration

package pgstore_test

import (
	"net"
	"net/url"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/appa-lang/appa/runtime/store"
	"github.com/appa-lang/appa/runtime/store/pgstore"
)

// proxy stands before a server, and can drop what goes either way while the connections stay open.
type proxy struct{ dropRequests, dropAnswers atomic.Bool }

func (p *proxy) start(t *testing.T, direct string) (through string) {
	address, err := url.Parse(direct)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	query := address.Query()
	socket := query.Get("host") + "/.s.PGSQL." + query.Get("port")
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("unix", socket)
			if err != nil {
				client.Close()
				continue
			}
			go relay(server, client, &p.dropRequests)
			go relay(client, server, &p.dropAnswers)
		}
	}()
	query.Set("host", "127.0.0.1")
	query.Set("port", strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	address.RawQuery = query.Encode()
	return address.String()
}

func relay(to, from net.Conn, drop *atomic.Bool) {
	defer to.Close()
	for buffer := make([]byte, 4096); ; {
		n, err := from.Read(buffer)
		if err == nil && !drop.Load() {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

func hungServer(t *testing.T, direct string) {
	var p proxy
	ctx := t.Context()
	witness := open(t, direct)
	s, err := pgstore.Open(ctx, p.start(t, direct), pgstore.Options{Timeout: 500 * time.Millisecond})
	must(t, err)
	defer s.Close()
	for family, drop := range map[string]*atomic.Bool{"unsent": &p.dropRequests, "unanswered": &p.dropAnswers} {
		must(t, s.Commit(ctx, &store.Batch{Family: family, Seq: 1}))
		drop.Store(true)
		if s.Commit(ctx, &store.Batch{Family: family, Seq: 2}) == nil || s.Ping(ctx) == nil {
			t.Errorf("%s: no error while the server hangs", family)
		}
		drop.Store(false)
		for tries := 0; s.Ping(ctx) != nil; tries++ {
			if tries == 60 {
				t.Fatalf("%s: the store does not recover", family)
			}
		}
		// The commit that failed may have happened, and the store must say which.
		stored, err := witness.Load(ctx, family, nil)
		must(t, err)
		if seq, err := s.Load(ctx, family, nil); err != nil || seq != stored {
			t.Errorf("%s: the last entry is %d, not %d (%v)", family, stored, seq, err)
		}
		must(t, s.Commit(ctx, &store.Batch{Family: family, Seq: stored + 1}))
	}
}
