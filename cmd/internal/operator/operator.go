// Package operator finds a runtime's log for the commands that read it: through the runtime while it runs, else in its store.
package operator

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/spf13/pflag"

	"github.com/appa-lang/appa/adapters/claudecode"
	"github.com/appa-lang/appa/adapters/client"
	"github.com/appa-lang/appa/cmd/internal/policy"
	"github.com/appa-lang/appa/runtime/history"
	"github.com/appa-lang/appa/runtime/store/stores"
)

// addressFile, in a store's folder, says where the runtime that last opened it listens.
const addressFile = "RUNTIME-ADDRESS"

// Announce lets commands that are given a store in use find its runtime.
func Announce(db, address string) error {
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		if absolute, err := filepath.Abs(path); err == nil {
			address = "unix:" + absolute
		}
	}
	return os.WriteFile(filepath.Join(db, addressFile), []byte(address), 0o600)
}

// Nearby returns the address of the runtime that last opened $APPA_DB or else ./appa.db, or "".
func Nearby() string {
	address, _ := os.ReadFile(filepath.Join(cmp.Or(os.Getenv("APPA_DB"), "appa.db"), addressFile))
	return string(address)
}

// Source is where requests go.
type Source struct {
	db, url string

	mu sync.Mutex
	// shared is a database that stays open, as others can use it meanwhile.
	shared *history.Service
}

// Flags declares --db and --url.
func Flags(flags *pflag.FlagSet) *Source {
	s := new(Source)
	flags.StringVar(&s.db, "db", "", "the store: a `DIR`, in use or not, or a postgres:// URL [$APPA_DB]")
	flags.StringVar(&s.url, "url", "", "a runtime's `ADDRESS`; $APPA_TOKEN holds the operator's token [$APPA_RUNTIME_URL]")
	return s
}

// Named reports whether a flag names the source.
func (s *Source) Named() bool { return s.db+s.url != "" }

// Ask decodes the answer to a request into answer.
func (s *Source) Ask(ctx context.Context, request history.Request, answer any) error {
	data, err := s.Answer(ctx, request)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, answer, history.JSON)
}

// Answer returns the answer to a request, in JSON.
func (s *Source) Answer(ctx context.Context, request history.Request) ([]byte, error) {
	db, url := s.db, s.url
	if !s.Named() {
		db, url = defaults()
	}
	if url != "" {
		return askRuntime(ctx, url, request)
	}
	answer, err := s.askStore(ctx, db, request)
	if errors.Is(err, stores.ErrInUse) {
		if address, unread := os.ReadFile(filepath.Join(db, addressFile)); unread == nil {
			return askRuntime(ctx, string(address), request)
		}
	}
	return answer, err
}

// defaults prefers the environment, then a store in this folder, then the Claude Code install, then the usual port.
func defaults() (db, url string) {
	if db, url = os.Getenv("APPA_DB"), os.Getenv("APPA_RUNTIME_URL"); db+url != "" {
		return db, url
	}
	candidates := []string{"appa.db"}
	if places, err := claudecode.Locate(os.Getenv); err == nil {
		candidates = append(candidates, places.Store())
	}
	for _, db := range candidates {
		if info, err := os.Stat(db); err == nil && info.IsDir() {
			return db, ""
		}
	}
	return "", client.DefaultURL
}

// askStore keeps a folder open only for the one request, so that a runtime can start in it.
func (s *Source) askStore(ctx context.Context, db string, request history.Request) (answer []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shared != nil && !request.Op.Writes() {
		return s.shared.Answer(ctx, request)
	}
	// Read-only first: opening for writing would make a store of a mistyped name.
	opened, err := stores.Open(ctx, db, stores.Options{ReadOnly: true})
	if err == nil && request.Op.Writes() {
		if err = opened.Close(); err == nil {
			opened, err = stores.Open(ctx, db, stores.Options{})
		}
	}
	if err != nil {
		return nil, err
	}
	service := &history.Service{Store: opened, Places: policy.Places()}
	if opened.Shared() && !request.Op.Writes() {
		s.shared = service
	} else {
		defer func() { err = errors.Join(err, opened.Close()) }()
	}
	return service.Answer(ctx, request)
}

func askRuntime(ctx context.Context, address string, request history.Request) ([]byte, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	answer, err := Post(ctx, address, "/history", body)
	if errors.Is(err, ErrDown) {
		err = fmt.Errorf("%w; name one with --url, or its store with --db", err)
	}
	return answer, err
}

// ErrDown is wrapped by the error of a request that found no runtime.
var ErrDown = errors.New("no runtime answers")

// Post calls one of a runtime's routes with the operator's token.
func Post(ctx context.Context, address, route string, body []byte) ([]byte, error) {
	remote, err := client.Dial(address, client.Options{Token: os.Getenv("APPA_TOKEN")})
	if err != nil {
		return nil, err
	}
	defer remote.Close()
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, remote.URL+route, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := remote.HTTP.Do(post)
	if down, ok := errors.AsType[*net.OpError](err); ok && down.Op == "dial" {
		return nil, fmt.Errorf("%w at %s", ErrDown, address)
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil || response.StatusCode == http.StatusOK {
		return body, err
	}
	var refusal struct {
		Error string `json:"error"`
	}
	if json.Unmarshal(body, &refusal) != nil && response.StatusCode == http.StatusUnprocessableEntity {
		refusal.Error = string(body) // a policy's diagnostics
	}
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		refusal.Error += " (set $APPA_TOKEN)"
	}
	return nil, errors.New(cmp.Or(refusal.Error, response.Status))
}
