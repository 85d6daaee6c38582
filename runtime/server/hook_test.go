package server

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/appa-lang/appa/adapters/hosts"
	"github.com/appa-lang/appa/adapters/wire"
	"github.com/appa-lang/appa/compiler"
	"github.com/appa-lang/appa/runtime/engine"
	"github.com/appa-lang/appa/runtime/store"
	"github.com/appa-lang/appa/runtime/store/memstore"
	"github.com/appa-lang/appa/stdlib"
	"github.com/appa-lang/appa/vm"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/valyala/fasthttp"
)

const hookPolicy = `
tool mcp/crm/get { delta audience internal  narrowing silent }
tool mcp/mail/send {
  requires trust trusted
  if $subject in ["Secret*"] { requires audience contains public }
}`

// faultyStore runs a function in place of each commit.
type faultyStore struct {
	store.Store
	commit func() error
	bytes  int // of all batches so far
}

func (s *faultyStore) Commit(ctx context.Context, batch *store.Batch) error {
	s.bytes += len(batch.Entry)
	for _, row := range batch.Rows {
		s.bytes += len(row.Key) + len(row.Value)
	}
	if s.commit != nil {
		return s.commit()
	}
	return s.Store.Commit(ctx, batch)
}

// fixture is a server with no network: it takes one request after another, as a connection would.
type fixture struct {
	*Server
	store   *faultyStore
	request fasthttp.RequestCtx
	calls   int
}

type loopback struct{ net.Conn }

var loopbackAddress = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 8787}

func (loopback) LocalAddr() net.Addr  { return loopbackAddress }
func (loopback) RemoteAddr() net.Addr { return loopbackAddress }

func compile(t testing.TB, source string) *vm.Policy {
	t.Helper()
	compiled, diagnostics := compiler.Compile("policy.appa", compiler.Options{ReadFile: func(string) ([]byte, error) { return []byte(source), nil }})
	if compiled == nil {
		t.Fatal(diagnostics)
	}
	policy, err := vm.Load(compiled.Bytes, stdlib.Link)
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func newFixture(t testing.TB) *fixture {
	t.Helper()
	policy := compile(t, hookPolicy)
	f := &fixture{store: &faultyStore{Store: memstore.New()}}
	logger := slog.New(slog.DiscardHandler)
	e, err := engine.New(engine.Config{Store: f.store, Host: hosts.ClaudeCode, Policy: policy, Link: stdlib.Link, Logger: logger})
	if err != nil {
		t.Fatal(err)
	}
	access := &Access{TokenFile: "tokens"}
	access.secrets.Store(&secrets{tokens: tokens{{sha256.Sum256([]byte("secret")), Caller{Agent, "billing"}}}})
	f.Server = New(Config{Engine: e, Host: hosts.ClaudeCode, Access: access, Ready: f.store.Ping, Logger: logger})
	f.request.Init2(loopback{}, nil, false)
	f.request.Request.SetRequestURI("/hook")
	f.request.Request.Header.SetMethod("POST")
	f.request.Request.Header.SetHost("127.0.0.1:8787")
	f.request.Request.Header.Set("Authorization", "Bearer secret")
	return f
}

const idMark = "00000000"

func envelope(event, tool, subject, rest string) []byte {
	return fmt.Appendf(nil, `{"protocol":1,"adapter":"claude-code","event":%q,"root_id":"671ade86-61af-4cbd-872b-5137991fae34",`+
		`"call_id":"toolu_01A09q90qw90lq%s","tool":%q,"arguments":{"to":["ana@example.com"],"subject":%q,"body":"The minutes are attached.\nAna"}%s}`,
		event, idMark, tool, subject, rest)
}

const succeeded = `,"outcome":{"status":"success","body":{"id":"m-1"}}`

var (
	allowedCall = envelope("tool_call", "mcp__mail__send", "Minutes", `,"cwd":"/home/dev/project"`)
	itsResult   = envelope("tool_result", "mcp__mail__send", "Minutes", succeeded)
	deniedCall  = envelope("tool_call", "mcp__mail__send", "Secret plans", `,"cwd":"/home/dev/project"`)
	idAt        = func(body []byte) int { return bytes.Index(body, []byte(idMark)) }
)

func (f *fixture) number(id []byte) {
	for i, n := 0, f.calls; n > 0; i, n = i+1, n/10 {
		id[i] = '0' + byte(n%10)
	}
}

// post sends an envelope under the current call id.
func (f *fixture) post(t testing.TB, body []byte, want string) {
	f.request.Request.SetBody(body)
	f.number(f.request.Request.Body()[idAt(body):])
	f.handle(&f.request)
	if !strings.Contains(vm.Borrow(f.request.Response.Body()), want) {
		t.Fatalf("want %s, got %s", want, f.request.Response.Body())
	}
}

// narrowed returns a fixture whose commits cost nothing from now on.
func narrowed(t testing.TB) *fixture {
	f := newFixture(t)
	f.post(t, envelope("tool_call", "mcp__crm__get", "", ""), "allow_call")
	f.post(t, envelope("tool_result", "mcp__crm__get", "", succeeded), "ack")
	f.store.commit = func() error { return nil }
	return f
}

func (f *fixture) callAndResult(t testing.TB) {
	f.calls++
	f.post(t, allowedCall, `"allow_call"`)
	f.post(t, itsResult, `"ack"`)
}

func (f *fixture) denial(t testing.TB) {
	f.calls++
	f.post(t, deniedCall, `"offers":[]`)
}

func TestHookDoesNotAllocate(t *testing.T) {
	f := narrowed(t)
	for name, step := range map[string]func(testing.TB){"allow_call and ack": f.callAndResult, "a denial without offers": f.denial} {
		if n := testing.AllocsPerRun(2000, func() { step(t) }); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func TestLateCallsCostNoMoreThanEarlyOnes(t *testing.T) {
	f := narrowed(t)
	bytesOf := func(calls int) int {
		f.store.bytes = 0
		for range calls {
			f.callAndResult(t)
		}
		return f.store.bytes
	}
	early, _, late := bytesOf(100), bytesOf(30_000), bytesOf(100)
	if allocations := testing.AllocsPerRun(100, func() { f.callAndResult(t) }); late > early*11/10 || allocations != 0 {
		t.Errorf("100 calls wrote %d bytes at first and %d after 30,000, with %v allocations each", early, late, allocations)
	}
}

func TestFaultsRefuse(t *testing.T) {
	for class, commit := range map[string]func() error{
		"storage":          func() error { return errors.New("no space left on device") },
		"engine_invariant": func() error { panic("broken") },
	} {
		f := newFixture(t)
		f.store.commit = commit
		if f.post(t, allowedCall, `"class":"`+class+`"`); f.request.Response.StatusCode() != 409 {
			t.Errorf("%s: status %d", class, f.request.Response.StatusCode())
		}
		f.store.commit = nil
		f.callAndResult(t) // and the family serves on
	}
}

func TestMountedRoutes(t *testing.T) {
	f := newFixture(t)
	for role, want := range map[Role]string{Agent: "billing", Operator: "operator's token", 0: "operator's token", Anyone: "engine_invariant"} {
		f.Mount("/hook", Route{Needs: role, Handle: func(c *fasthttp.RequestCtx, caller Caller) {
			if SendValue(c, caller.Name); role == Anyone {
				panic("broken")
			}
		}})
		if f.post(t, allowedCall, want); role == Anyone && !f.request.Response.ConnectionClose() {
			t.Error("the connection goes on after a panic")
		}
	}
}

func BenchmarkCallAndResult(b *testing.B) {
	for f := narrowed(b); b.Loop(); {
		f.callAndResult(b)
	}
}

// BenchmarkEnvelopeToReply leaves out HTTP, the token and the metrics.
func BenchmarkEnvelopeToReply(b *testing.B) {
	f, x := narrowed(b), newExchange()
	bodies := [][]byte{bytes.Clone(allowedCall), bytes.Clone(itsResult)}
	ids := [][]byte{bodies[0][idAt(allowedCall):], bodies[1][idAt(itsResult):]}
	for b.Loop() {
		f.calls++
		for i, want := range []wire.Decision{wire.AllowCall, wire.Ack} {
			f.number(ids[i])
			ev, _ := x.decoder.Decode(bodies[i], f.Host)
			if f.Engine.Handle(f.work, "billing", ev, x.take); x.reply.Decision != want {
				b.Fatalf("%s", x.body)
			}
		}
	}
}

func BenchmarkDenial(b *testing.B) {
	for f := narrowed(b); b.Loop(); {
		f.denial(b)
	}
}

func BenchmarkBareScanOfCallAndResult(b *testing.B) {
	for b.Loop() {
		if !jsontext.Value(allowedCall).IsValid() || !jsontext.Value(itsResult).IsValid() {
			b.Fatal("invalid")
		}
	}
}
