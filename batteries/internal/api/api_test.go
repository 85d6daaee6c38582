package api_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/appa-lang/appa/batteries/internal/api"
	. "github.com/appa-lang/appa/batteries/internal/apitest"
	"github.com/appa-lang/appa/vm"
)

const variable = "APPA_PROVIDER_DEMO_URL"

// open returns a source whose selector "list/<name>" is the JSON array at its address.
func open(token string) api.Answerer {
	return api.Open("demo", token, func(token string) (*api.Source, error) {
		base, err := api.Override(variable)
		client := &api.Client{Authorize: api.Header(token), Check: func(r *api.Reply) error {
			if wait, ok := r.RetryAfter(); ok {
				return wait
			} else if r.Status != http.StatusOK {
				return r.Failure(string(r.Body))
			}
			return nil
		}}
		return &api.Source{Members: map[string]func(context.Context, []string) ([]string, error){
			"list/<name>": func(ctx context.Context, _ []string) (list []string, err error) {
				err = client.Get(ctx, base, nil, &list)
				return list, err
			},
		}}, err
	})
}

func TestMembersAreNormalOrTheAnswerFails(t *testing.T) {
	for body, want := range map[string]string{
		`["b@EXAMPLE.com", "demo:7", "a@example.com", "b@example.com"]`: "a@example.com b@example.com demo:7",
		`["a@example.com", "internal"]`:                                 "failed: lacks",
		`["other:7"]`:                                                   "failed: lacks",
		`["demo:"]`:                                                     "failed: lacks",
		`<html>`:                                                        "failed: not the JSON",
	} {
		Serve(t, variable, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
		Cases{"members list/a": want}.Check(t, open("secret"))
	}
}

func TestSomeQuestionsNeedNoRequest(t *testing.T) {
	requests := Serve(t, variable, func(http.ResponseWriter, *http.Request) {})
	Cases{"members list/a": "unknown", "fact anything": "unknown", "principal demo:7": "unknown"}.Check(t, open(" \n"))
	Cases{
		"members list/..":   "unknown",
		"members list/":     "unknown",
		"members list/a\nb": "unknown",
		"principal other:7": "unknown",
		"members list/a/b":  "failed: no selector",
		"fact list/a":       "failed: no selector",
		"annotation list/a": "failed: cannot answer",
	}.Check(t, open("secret"))
	if n := requests.Load(); n != 0 {
		t.Errorf("%d requests, want none", n)
	}
}

func TestAnErrorHoldsNoToken(t *testing.T) {
	// The second padding puts the token across the place where a message is cut.
	for _, padding := range []int{0, 280} {
		Serve(t, variable, func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, strings.Repeat("x", padding)+"\x1b\n"+r.Header.Get("Authorization"), http.StatusUnauthorized)
		})
		answer := open("secret-0123456789\r\n")(t.Context(), vm.Question{Topic: vm.AskMembers, Key: "list/a"})
		if answer.Status != vm.Failed || !strings.HasSuffix(answer.Text, "[token]") || strings.ContainsAny(answer.Text, "\x1b\n") {
			t.Errorf("answer = %+v", answer)
		}
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	elsewhere := Serve(t, variable, func(http.ResponseWriter, *http.Request) {})
	target := os.Getenv(variable)
	Serve(t, variable, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, target, http.StatusFound) })
	Cases{"members list/a": "failed: HTTP 302"}.Check(t, open("secret"))
	if elsewhere.Load() != 0 {
		t.Error("the token went to another address")
	}
}

func TestRetries(t *testing.T) {
	for _, c := range []struct {
		name, retryAfter string
		status, times    int
		want             string
		requests         int32
	}{
		{"a passing fault", "", 503, 2, "a@example.com", 4},
		{"a lasting fault", "", 502, 99, "failed: HTTP 502", 6},
		{"a refusal", "", 401, 99, "failed: HTTP 401", 2},
		{"a short rate limit", "0", 429, 1, "a@example.com", 3},
		{"a long rate limit is not asked again", "3000", 429, 99, "failed: rate limited", 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			var requests *atomic.Int32
			requests = Serve(t, variable, func(w http.ResponseWriter, _ *http.Request) {
				if int(requests.Load()) <= c.times {
					Reply(w, c.status, "no", "Retry-After", c.retryAfter)
				} else {
					Reply(w, 200, []string{"a@example.com"})
				}
			})
			Cases{"members list/a": c.want, "members list/b": c.want}.Check(t, open("secret"))
			if got := requests.Load(); got != c.requests {
				t.Errorf("%d requests for two questions, want %d", got, c.requests)
			}
		})
	}
}

func TestConnectionsAreKept(t *testing.T) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "[]") }))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	t.Setenv(variable, server.URL)
	source := open("secret")
	for range 20 {
		Cases{"members list/a": ""}.Check(t, source)
	}
	if n := connections.Load(); n != 1 {
		t.Errorf("%d connections for 20 questions, want 1", n)
	}
}

func TestOverride(t *testing.T) {
	for text, want := range map[string]string{
		"":                              "",
		" https://git.example/api/ ":    "https://git.example/api",
		"http://127.0.0.1:81":           "http://127.0.0.1:81",
		"http://[::1]:81":               "http://[::1]:81",
		"http://localhost":              "http://localhost",
		"http://git.example":            "refused",
		"http://localhost.git.example":  "refused",
		"git.example":                   "refused",
		"https://me:secret@git.example": "refused",
		"https://git.example?secret":    "refused",
	} {
		t.Setenv(variable, text)
		got, err := api.Override(variable)
		if err != nil && strings.Contains(err.Error(), variable) && !strings.Contains(err.Error(), "secret") {
			got = "refused"
		}
		if got != want {
			t.Errorf("Override(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestAListWithoutAnEndFails(t *testing.T) {
	pages := 0
	for want, next := range map[string]func() string{
		"repeats a page": func() string { return "again" },
		"longer than":    func() string { pages++; return strconv.Itoa(pages) },
	} {
		list, err := api.Pages(func(string) ([]int, string, error) { return make([]int, 100), next(), nil })
		if list != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %d items and %v, want an error with %q", len(list), err, want)
		}
	}
}

func TestAPartOfAConnectionIsNoAnswer(t *testing.T) {
	for _, body := range []string{
		`{}`, `{"data": null}`, `{"data": {"users": null}}`, `{"data": {"users": {"nodes": []}}}`,
		`{"data": {"users": {"pageInfo": {"hasNextPage": false}}}}`,
		`{"data": {"users": {"nodes": [], "pageInfo": {"hasNextPage": true}}}}`,
	} {
		Serve(t, variable, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
		g := &api.GraphQL{Endpoint: os.Getenv(variable)}
		g.Authorize, g.Check = api.Header("secret"), func(*api.Reply) error { return nil }
		if _, err := api.Nodes[Object](t.Context(), g, "query", nil, "users"); !errors.Is(err, api.ErrIncomplete) {
			t.Errorf("%s: error %v, want %v", body, err, api.ErrIncomplete)
		}
	}
}
