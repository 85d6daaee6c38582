package github

import (
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/appa-lang/appa/batteries/internal/apitest"
)

const variable = "APPA_PROVIDER_GITHUB_URL"

// fake follows GitHub's GraphQL reference. An account with no public address has an empty one.
func fake(t *testing.T, path string) http.HandlerFunc {
	ana, bo, cy := Object{"login": "Ana", "email": "ana@Acme.example"}, Object{"login": "Bo", "email": ""}, Object{"login": "cy", "email": ""}
	repositories := map[string]Object{
		"site":    {"visibility": "PUBLIC", "isFork": false},
		"api":     {"visibility": "PRIVATE", "isFork": false},
		"handout": {"visibility": "INTERNAL", "isFork": false},
		"copy":    {"visibility": "PRIVATE", "isFork": true},
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != path || r.Header.Get("Authorization") != "Bearer ghp_secret" || r.UserAgent() == "" {
			Reply(w, 401, Object{"message": "Bad credentials"})
			return
		}
		q := ReadQuery(t, r)
		has := func(text string) bool { return strings.Contains(q.Text, text) }
		data := func(name string, value Object) { Reply(w, 200, Object{"data": Object{name: value}}) }
		refuse := func(kind string) {
			Reply(w, 200, Object{"data": nil, "errors": []Object{{"type": kind, "message": "Refused."}}})
		}
		switch repo := q.Variables["repo"]; {
		case has("after") && !has("first: 100,"):
			refuse("EXCESSIVE_PAGINATION")
		case has("viewer {"):
			data("viewer", ana)
		case q.Variables["login"] == "ana":
			data("user", ana)
		case has("viewerIsAMember"):
			data("organization", Object{"viewerIsAMember": q.Variables["org"] == "acme"})
		case has("membersWithRole("):
			data("organization", Object{"membersWithRole": q.Connection(ana, bo)})
		case q.Variables["team"] == "core":
			data("organization", Object{"team": Object{"members": q.Connection(bo)}})
		case q.Variables["team"] != "":
			data("organization", Object{"team": nil})
		case repositories[repo] == nil:
			refuse("NOT_FOUND")
		case !has("collaborators("):
			data("repository", repositories[repo])
		case repo == "copy":
			refuse("FORBIDDEN")
		case !has("affiliation: ALL"): // the schema gives it no default
			data("repository", Object{"collaborators": q.Connection(ana)})
		default:
			data("repository", Object{"collaborators": q.Connection(ana, bo, cy)})
		}
	}
}

func TestAnswers(t *testing.T) {
	Serve(t, variable, fake(t, "/graphql"))
	Cases{
		"members viewer":                            "ana@acme.example",
		"members org/acme/members":                  "ana@acme.example github:bo",
		"members org/other/members":                 "unknown",
		"members org/acme/team/core":                "github:bo",
		"members org/acme/team/none":                "unknown",
		"members repo/acme/api/readers":             "ana@acme.example github:bo github:cy",
		"members repo/acme/site/readers":            "unknown",
		"members repo/acme/handout/readers":         "unknown",
		"members repo/acme/copy/readers":            "unknown",
		"members repo/acme/site/collaborators":      "ana@acme.example github:bo github:cy",
		"fact repo/acme/site/visibility":            "public",
		"fact repo/acme/api/visibility":             "private",
		"fact repo/acme/handout/visibility":         "internal",
		`fact repo/acme/api") { id } #/visibility`:  "unknown",
		"fact repo/acme/api/origin":                 "own",
		"fact repo/acme/copy/origin":                "fork",
		"fact host/127.0.0.1/acme/api/visibility":   "private",
		"fact host/git.example/acme/api/visibility": "unknown",
		"members host/127.0.0.1/acme/api/readers":   "ana@acme.example github:bo github:cy",
		"members host/git.example/acme/api/readers": "unknown",
		"principal github:ana":                      "ana@acme.example",
		"principal github:nobody":                   "unknown",
	}.Check(t, Open("ghp_secret"))
	Cases{"members viewer": "failed: HTTP 401: Bad credentials"}.Check(t, Open("ghp_expired"))
}

func TestEnterpriseServer(t *testing.T) {
	Serve(t, variable, fake(t, "/api/graphql"))
	root := os.Getenv(variable)
	for _, path := range []string{"/api", "/api/v3/", "/api/graphql"} {
		t.Setenv(variable, root+path)
		Cases{"fact repo/acme/api/visibility": "private"}.Check(t, Open("ghp_secret"))
	}
}

func TestRateLimits(t *testing.T) {
	reset := strconv.FormatInt(time.Now().Add(2*time.Hour).Unix(), 10)
	primary := Object{"errors": []Object{{"type": "RATE_LIMITED", "message": "Exceeded."}}}
	secondary := Object{"message": "You have exceeded a secondary rate limit."}
	for name, reply := range map[string]func(http.ResponseWriter){
		"primary": func(w http.ResponseWriter) {
			Reply(w, 200, primary, "X-Ratelimit-Remaining", "0", "X-Ratelimit-Reset", reset)
		},
		"secondary with wait": func(w http.ResponseWriter) { Reply(w, 403, secondary, "Retry-After", "600") },
		"secondary":           func(w http.ResponseWriter) { Reply(w, 403, secondary) },
	} {
		requests := Serve(t, variable, func(w http.ResponseWriter, _ *http.Request) { reply(w) })
		Cases{"members viewer": "failed: rate limited", "fact repo/a/b/origin": "failed: rate limited"}.Check(t, Open("ghp_secret"))
		if n := requests.Load(); n != 1 {
			t.Errorf("%s: %d requests, want 1", name, n)
		}
	}
}

func TestTheLastPermittedRequestCounts(t *testing.T) {
	Serve(t, variable, func(w http.ResponseWriter, _ *http.Request) {
		Reply(w, 200, Object{"data": Object{"viewer": Object{"login": "bo"}}}, "X-Ratelimit-Remaining", "0", "X-Ratelimit-Reset", "99999999999")
	})
	Cases{"members viewer": "github:bo"}.Check(t, Open("ghp_secret"))
}
