package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/appa-lang/appa/adapters/client"
	"github.com/appa-lang/appa/adapters/hosts"
	"github.com/appa-lang/appa/adapters/wire"
	"github.com/appa-lang/appa/runtime/embedded"
	"github.com/appa-lang/appa/runtime/engine"
	"github.com/appa-lang/appa/runtime/history"
)

const loadPolicy = `
children { default return any }
tool mcp/crm/get { delta audience internal  narrowing silent }
tool mcp/hr/get { delta audience internal  confined  tag hr }
tool mcp/web/post { requires audience contains public }
tool mcp/db/migrate { effect migrated  requires no effect migrated }
tool mcp/pay/refund { requires attention finance }
tool agent/team/research {}
sanitizer mask on output { tag hr  audience internal -> public  via builtin redact-email }
authority finance { permits attention finance  via builtin approve }
`

// load is a whole runtime in this process, where the race detector can see it.
type load struct {
	*client.Remote
	t      *testing.T
	engine *engine.Engine
}

func startLoad(t *testing.T) *load {
	logger := slog.New(slog.DiscardHandler)
	runtime, err := embedded.Open(t.Context(), embedded.Config{
		Policy: compile(t, loadPolicy), DB: filepath.Join(t.TempDir(), "db"), LabelSync: true, Logger: logger, CachedFamilies: 1,
	})
	if err != nil {
		t.Fatal(err)
	}
	access, reloads := new(Access), 0
	listeners, err := access.Listen([]string{"127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	s := New(Config{
		Engine: runtime.Engine, Host: hosts.Generic, Access: access, Ready: runtime.Store.Ping, Logger: logger,
		Reload: func(ctx context.Context) error {
			reloads++ // a new policy each time, with the same verdicts
			return runtime.Reload(ctx, compile(t, fmt.Sprintf("tool mcp/new/tool%d {}", reloads)+loadPolicy), nil)
		},
	})
	s.MountHistory(&history.Service{Store: runtime.Store, Engine: runtime.Engine})
	remote, err := client.Dial(listeners[0].URL, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- s.Serve(t.Context(), listeners) }()
	t.Cleanup(func() {
		remote.HTTP.CloseIdleConnections()
		if err := errors.Join(<-served, runtime.Close()); err != nil {
			t.Error(err)
		}
	})
	return &load{remote, t, runtime.Engine}
}

func (l *load) request(method, path, body string) []byte {
	request, _ := http.NewRequestWithContext(l.t.Context(), method, l.URL+path, strings.NewReader(body))
	response, err := l.HTTP.Do(request)
	if err != nil {
		l.t.Error(err)
		return nil
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		l.t.Errorf("%s %s: %d %s %v", path, body, response.StatusCode, answer, err)
	}
	return answer
}

// call returns what the model sees of a call, or its denial.
func (l *load) call(s *client.Session, tool string, n int) (text string, denial *wire.Reply) {
	result, err := s.Call(l.t.Context(), tool, map[string]int{"n": n}, func(context.Context) (any, error) { return "ana@example.com", nil })
	if stopped, ok := errors.AsType[*client.Stopped](err); ok && stopped.Decision == wire.DenyCall {
		return "", stopped.Reply
	} else if err != nil {
		l.t.Errorf("%s: %s: %v", s.ID, tool, err)
	}
	return result.Text, nil
}

// remedied takes an offer of this kind, and makes the call again.
func (l *load) remedied(s *client.Session, tool string, n int, kind string) string {
	_, denial := l.call(s, tool, n)
	for i := 0; denial != nil && i < len(denial.Offers); i++ {
		if offer := denial.Offers[i]; offer.Kind == kind {
			outcome, err := s.Remedy(l.t.Context(), wire.Remedy{OfferID: offer.ID})
			text, again := l.call(s, tool, n)
			if err != nil || again != nil {
				l.t.Errorf("%s: %s: the remedy gave %+v, %v, and then %+v", s.ID, tool, outcome, err, again)
			}
			return text
		}
	}
	l.t.Errorf("%s: %s: no offer of the kind %s in %+v", s.ID, tool, kind, denial)
	return ""
}

// converse plays one family, whose label it can foretell, and reports whether that ended private.
func (l *load) converse(s *client.Session, random *rand.Rand) (private bool) {
	for n := range 12 {
		if random.IntN(4) == 0 {
			l.evict()
		}
		switch random.IntN(10) {
		case 0:
			l.call(s, "mcp/crm/get", n)
			private = true
		case 1:
			l.remedied(s, "mcp/pay/refund", n, "authority")
		case 2:
			if !private && strings.Contains(l.remedied(s, "mcp/hr/get", n, "output_sanitizer"), "ana@") {
				l.t.Errorf("%s: the address was not redacted", s.ID)
			}
		case 3:
			reads := random.IntN(3) == 0
			if _, err := s.Spawn(l.t.Context(), "agent/team/research", nil, func(_ context.Context, child *client.Child) (string, error) {
				if reads {
					l.call(child.Session, "mcp/crm/get", n)
				}
				return fmt.Sprint("answer ", n), nil
			}); err != nil {
				l.t.Errorf("%s: %v", s.ID, err)
			}
			private = private || reads
		case 4:
			if err := s.EndTurn(l.t.Context()); err != nil {
				l.t.Errorf("%s: %v", s.ID, err)
			}
		default:
			var parallel sync.WaitGroup
			for range 1 + random.IntN(3) {
				parallel.Go(func() { l.wantPrivate(s, private) })
			}
			parallel.Wait()
		}
	}
	return private
}

// evict pushes most families out of the cache, by asking for others.
func (l *load) evict() {
	for i := range 128 {
		if _, err := l.engine.Status(l.t.Context(), "", fmt.Sprint("generic:absent", i)); !errors.Is(err, engine.ErrUnknownTrajectory) {
			l.t.Errorf("an unknown trajectory: %v", err)
		}
	}
}

func (l *load) wantPrivate(s *client.Session, want bool) {
	if _, denial := l.call(s, "mcp/web/post", 0); (denial != nil) != want {
		l.t.Errorf("%s: private is %t, but a public post got %+v", s.ID, want, denial)
	}
}

// operate does all that an operator may, until the agents are done.
func (l *load) operate(random *rand.Rand, done *atomic.Bool) {
	for first := true; first || !done.Load(); first = false {
		l.request("POST", "/reload", "")
		for _, path := range []string{"/status", "/status?trajectory=generic:shared", "/metrics", "/policy-key", "/ready"} {
			l.request("GET", path, "")
		}
		l.request("POST", "/history", `{"op":"list","limit":20}`)
		op := []history.Op{history.Events, history.AsTest, history.Verify}[random.IntN(3)]
		l.request("POST", "/history", fmt.Sprintf(`{"op":%q,"trajectory":"generic:shared"}`, op))
	}
}

func TestMixedLoadWithReloadsAndEvictions(t *testing.T) {
	const agents, families = 8, 6
	l := startLoad(t)
	shared := &client.Session{Runtime: l.Remote, ID: "shared"}
	l.wantPrivate(shared, false)

	var working, operating sync.WaitGroup
	var done atomic.Bool
	var migrations atomic.Int32
	for seed := range uint64(2) {
		operating.Go(func() { l.operate(rand.New(rand.NewPCG(seed, 1)), &done) })
	}
	for seed := range uint64(agents) {
		working.Go(func() {
			random, private := rand.New(rand.NewPCG(seed, 2)), map[*client.Session]bool{}
			for family := range families {
				s := &client.Session{Runtime: l.Remote, ID: fmt.Sprintf("agent%d-%d", seed, family)}
				private[s] = l.converse(s, random)
				if _, denial := l.call(shared, "mcp/db/migrate", family); denial == nil {
					migrations.Add(1)
				}
			}
			for s, want := range private {
				l.wantPrivate(s, want)
			}
		})
	}
	working.Wait()
	done.Store(true)
	operating.Wait()

	if n := migrations.Load(); n != 1 {
		t.Errorf("a once-only tool ran %d times", n)
	}
	if cached := strings.Count(string(l.request("GET", "/status", "")), `"trajectory"`); cached > agents*families {
		t.Errorf("all %d families are still in the cache", cached)
	}
	var verified history.Verification
	if err := json.Unmarshal(l.request("POST", "/history", `{"op":"verify"}`), &verified); err != nil || verified.Families != agents*families+1 || len(verified.Faults) > 0 {
		t.Errorf("the log and the state: %+v, %v", verified, err)
	}
}
