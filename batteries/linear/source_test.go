package linear

import (
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/appa-lang/appa/batteries/internal/apitest"
)

const (
	variable = "APPA_PROVIDER_LINEAR_URL"
	secID    = "0a1b2c3d-0000-4000-8000-00000000000f"
)

func person(name string, traits Object) Object {
	u := Object{"id": name, "email": name + "@acme.example", "active": true, "app": false, "guest": false}
	maps.Copy(u, traits)
	return u
}

func ref(id string) Object { return Object{"id": id} }

var shape = regexp.MustCompile(`\{ (\w+)(?:\(id: \$id\) \{ (\w+)\(first: 250,)?`)

// fake follows Linear's GraphQL schema.
func fake(t *testing.T) http.HandlerFunc {
	ana, bo, cy, guest := person("ana", nil), person("bo", nil), person("cy", nil), person("guest", Object{"guest": true})
	everyone := []Object{ana, guest, person("bot", Object{"app": true}), person("left", Object{"active": false}), bo, cy}
	byAna, unshared := Object{"user": ref("ana")}, Object{"sharedWithCount": 0, "sharedWithUsers": []Object{}}
	teamsByName := map[string][]Object{"eng": {ref("eng")}, "security": {ref(secID)}, "ops": {ref("eng"), ref(secID)}, "red": {ref("red")}}
	entities := map[string]Object{
		"user bo":       bo,
		"team eng":      {"visibility": "public", "members": []Object{ana, guest}},
		"team " + secID: {"visibility": "private", "members": []Object{ana}},
		"team red":      {"visibility": "restricted", "parent": ref(secID), "members": []Object{bo}},
		"issue SEC-1": {
			"team": ref(secID), "sharedAccess": Object{"sharedWithCount": 1, "sharedWithUsers": []Object{cy}},
			"user": ref("ana"), "comments": []Object{byAna},
		},
		"issue SEC-2":       {"team": ref(secID), "sharedAccess": Object{"sharedWithCount": 2, "sharedWithUsers": []Object{cy}}},
		"issue ENG-1":       {"team": ref("eng"), "sharedAccess": unshared, "user": ref("ana"), "comments": []Object{byAna, byAna, {"externalUser": ref("x")}}},
		"issue ENG-2":       {"user": ref("ana"), "source": "intercom", "comments": []Object{}},
		"project vault":     {"teams": []Object{ref(secID), ref("red")}, "members": []Object{guest}},
		"document in-issue": {"issue": ref("SEC-1")},
		"document in-vault": {"project": ref("vault")},
		"document in-team":  {"team": ref("red")},
		"document strategy": {"initiative": Object{"visibility": "public", "leadTeam": ref("eng")}},
		"document merger":   {"initiative": Object{"visibility": "private", "leadTeam": ref(secID)}},
		"document hidden":   {"initiative": Object{"visibility": "private", "leadTeam": nil}},
		"issue SEC-3":       {"team": ref(secID), "sharedAccess": unshared, "inheritsSharedAccess": true, "parent": ref("SEC-1")},
		"issue SEC-4":       {"team": ref(secID), "sharedAccess": unshared, "inheritsSharedAccess": false, "parent": ref("SEC-1")},
		"issue SEC-5":       {"team": ref(secID), "sharedAccess": unshared, "user": ana, "comments": []Object{}, "syncedWith": []Object{{"service": "github"}}},
		"issue SEC-6":       {"team": ref(secID), "sharedAccess": unshared, "user": ana, "comments": []Object{}, "syncedWith": []Object{{"service": "slack"}}},
		"issue ENG-3":       {"user": ana, "comments": []Object{byAna, {"user": Object{"app": true}}}},
		"issue ENG-4":       {"user": ana, "botActor": Object{"type": "oauthClient"}, "comments": []Object{}},
		"document loose":    {"issue": nil},
	}
	return func(w http.ResponseWriter, r *http.Request) {
		refuse := func(status int, message string) { Reply(w, status, Object{"errors": []Object{{"message": message}}}) }
		if token := r.Header.Get("Authorization"); r.URL.Path != "/graphql" || token != "lin_api_secret" && token != "Bearer lin_oauth_secret" {
			refuse(401, "Authentication required, not authenticated")
			return
		}
		q := ReadQuery(t, r)
		match := shape.FindStringSubmatch(q.Text)
		kind, connection := match[1], match[2]
		value := entities[kind+" "+q.Variables["id"]]
		switch {
		case kind == "viewer":
			value = ana
		case kind == "users":
			value = q.Connection(everyone...)
		case q.Variables["parent"] == secID:
			value = Object{"nodes": []Object{ref("red")}}
		case kind == "teams":
			value = Object{"nodes": teamsByName[strings.ToLower(q.Variables["name"])]}
		case value == nil:
			refuse(200, "Entity not found: "+kind)
			return
		case connection != "":
			value = Object{connection: q.Connection(value[connection].([]Object)...)}
		}
		Reply(w, 200, Object{"data": Object{kind: value}})
	}
}

func TestAnswers(t *testing.T) {
	Serve(t, variable, fake(t))
	people := func(names string) string { return strings.ReplaceAll(names, " ", "@acme.example ") + "@acme.example" }
	Cases{
		"members viewer":                     people("ana"),
		"members full-members":               people("ana bo cy"),
		"members team/ENG/members":           people("ana guest"),
		"members team/ENG/readers":           people("ana bo cy guest"),
		"members team/Security/readers":      people("ana"),
		"members team/" + secID + "/readers": people("ana"),
		"members team/RED/readers":           people("ana bo"),
		"members team/Ops/readers":           "unknown",
		"members team/None/readers":          "unknown",
		"members issue/SEC-1/readers":        people("ana cy"),
		"members issue/SEC-2/readers":        "unknown",
		"members issue/SEC-9/readers":        "unknown",
		"members project/vault/readers":      people("ana bo guest"),
		"members document/in-issue/readers":  people("ana cy"),
		"members document/in-vault/readers":  people("ana bo guest"),
		"members document/in-team/readers":   people("ana bo"),
		"members document/strategy/readers":  people("ana bo cy"),
		"members document/merger/readers":    people("ana"),
		"members document/hidden/readers":    "unknown",
		"members issue/SEC-3/readers":        people("ana cy"),
		"members issue/SEC-4/readers":        people("ana"),
		"members issue/SEC-5/readers":        "unknown",
		"members issue/SEC-6/readers":        people("ana"),
		"fact issue/SEC-5/authors":           "others",
		"fact issue/SEC-6/authors":           "members",
		"fact issue/ENG-3/authors":           "others",
		"fact issue/ENG-4/authors":           "others",
		"fact team/ENG/subteams":             "none",
		"fact team/Security/subteams":        "some",
		"members document/loose/readers":     "unknown",
		"fact issue/SEC-1/authors":           "members",
		"fact issue/ENG-1/authors":           "others",
		"fact issue/ENG-2/authors":           "others",
		"principal linear:bo":                people("bo"),
	}.Check(t, Open("lin_api_secret"))
	Cases{"members viewer": people("ana")}.Check(t, Open("lin_oauth_secret"))
	Cases{"members viewer": "failed: Authentication required"}.Check(t, Open("lin_api_revoked"))
}

func TestRateLimit(t *testing.T) {
	requests := Serve(t, variable, func(w http.ResponseWriter, _ *http.Request) {
		Reply(w, 400, Object{"errors": []Object{{"message": "Exceeded", "extensions": Object{"code": "RATELIMITED"}}}},
			"X-RateLimit-Requests-Remaining", "0", "X-RateLimit-Requests-Reset", strconv.FormatInt(time.Now().Add(time.Hour).UnixMilli(), 10))
	})
	Cases{"members viewer": "failed: rate limited", "members full-members": "failed: rate limited"}.Check(t, Open("lin_api_secret"))
	if n := requests.Load(); n != 1 {
		t.Errorf("%d requests, want 1", n)
	}
}
