package slack

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/appa-lang/appa/batteries/internal/apitest"
	"github.com/appa-lang/appa/vm"
)

const variable = "APPA_PROVIDER_SLACK_URL"

func person(id string, traits Object) Object {
	u := Object{"id": id, "team_id": "T1", "is_email_confirmed": true, "profile": Object{"email": strings.ToLower(id[1:]) + "@acme.example"}}
	maps.Copy(u, traits)
	return u
}

// fake follows Slack's Web API reference, and counts the listings of the workspace.
func fake(listings *atomic.Int32) http.HandlerFunc {
	listed := []Object{
		person("UANA", nil),
		person("UBO", Object{"is_app_user": true}),
		person("UCY", Object{"is_email_confirmed": false}),
		person("WDI", Object{"team_id": "T2", "enterprise_user": Object{"teams": []string{"T2", "T1"}}}),
		person("UGUEST", Object{"is_restricted": true}),
		person("USINGLE", Object{"is_ultra_restricted": true}),
		person("UGONE", Object{"deleted": true}),
		person("UBOT", Object{"is_bot": true}),
		person("USLACKBOT", nil),
	}
	users := append([]Object{person("UNEW", nil), person("UFAR", Object{"team_id": "T9", "is_stranger": true})}, listed...)
	channels := map[string]Object{
		"CPUBLIC":  {"members": []string{"UANA", "UGUEST"}},
		"CPRIVATE": {"members": []string{"UANA", "UBOT", "UGONE", "UNEW", "USINGLE"}, "is_private": true},
		"DANA":     {"members": []string{"UANA", "UBO"}, "is_im": true, "is_org_shared": true},
		"CCONNECT": {"is_ext_shared": true},
		"CPENDING": {"is_pending_ext_shared": true},
		"CORG":     {"is_org_shared": true},
	}
	return func(w http.ResponseWriter, r *http.Request) {
		ok := func(body Object) { body["ok"] = true; Reply(w, 200, body) }
		refuse := func(code string) { Reply(w, 200, Object{"ok": false, "error": code, "needed": "users:read"}) }
		cursor, token := r.FormValue("cursor"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		channel := channels[r.FormValue("channel")]
		user := slices.IndexFunc(users, func(u Object) bool { return u["id"] == r.FormValue("user") })
		switch method := r.URL.Path[1:]; {
		case token == "xoxp-narrow":
			refuse("missing_scope")
		case token == "xoxb-secret" && method == "auth.test":
			ok(Object{"team_id": "T1", "user_id": "UBOT", "bot_id": "B1"})
		case token != "xoxp-secret" && token != "xoxb-secret":
			refuse("invalid_auth")
		case method == "auth.test":
			ok(Object{"team_id": "T1", "user_id": "UANA"})
		case method == "users.list":
			if cursor == "" {
				listings.Add(1)
			}
			page, next := Page(listed, cursor)
			ok(Object{"members": page, "response_metadata": Object{"next_cursor": next}})
		case r.FormValue("user") == "UHIDDEN":
			refuse("user_not_visible")
		case method == "users.info" && user < 0:
			refuse("user_not_found")
		case method == "users.info":
			ok(Object{"user": users[user]})
		case method == "usergroups.list" && r.FormValue("include_users") == "true":
			ok(Object{"usergroups": []Object{{"handle": "finance", "users": []string{"UBO", "UCY"}}}})
		case channel == nil:
			refuse("channel_not_found")
		case method == "conversations.info":
			info := Object{"id": r.FormValue("channel")}
			maps.Copy(info, channel)
			ok(Object{"channel": info})
		case method == "conversations.members":
			page, next := Page(channel["members"].([]string), cursor)
			ok(Object{"members": page, "response_metadata": Object{"next_cursor": next}})
		}
	}
}

func TestAnswers(t *testing.T) {
	var listings atomic.Int32
	Serve(t, variable, fake(&listings))
	Cases{
		"members viewer":                       "ana@acme.example",
		"members full-members":                 "ana@acme.example bo@acme.example di@acme.example slack:UCY",
		"members user-group/finance":           "bo@acme.example slack:UCY",
		"members user-group/none":              "unknown",
		"members channel/CPUBLIC":              "ana@acme.example bo@acme.example di@acme.example guest@acme.example slack:UCY",
		"members channel/CPRIVATE":             "ana@acme.example new@acme.example single@acme.example",
		"members channel/DANA":                 "ana@acme.example bo@acme.example",
		"members channel/CCONNECT":             "unknown",
		"members channel/CNONE":                "unknown",
		"members channel/UBO":                  "bo@acme.example",
		"members channel/UFAR":                 "slack:UFAR",
		"fact channel/CPUBLIC/reach":           "workspace",
		"fact channel/DANA/reach":              "workspace",
		"fact channel/WDI/reach":               "workspace",
		"fact channel/CCONNECT/reach":          "outside",
		"fact channel/CPENDING/reach":          "outside",
		"fact channel/CORG/reach":              "outside",
		"fact channel/UFAR/reach":              "outside",
		"fact channel/UHIDDEN/reach":           "unknown",
		"fact channel/UNONE/reach":             "unknown",
		"fact channel/C&channel=CPUBLIC/reach": "unknown",
		"principal slack:UANA":                 "ana@acme.example",
		"principal slack:UFAR":                 "slack:UFAR",
	}.Check(t, Open("xoxp-secret"))
	if n := listings.Load(); n != 1 {
		t.Errorf("the workspace was listed %d times, want once", n)
	}
	Cases{"members viewer": "unknown", "fact channel/CPUBLIC/reach": "workspace"}.Check(t, Open("xoxb-secret"))
	Cases{"fact channel/CPUBLIC/reach": "failed: invalid_auth"}.Check(t, Open("xoxp-revoked"))
	Cases{"members full-members": "failed: lacks the scope users:read"}.Check(t, Open("xoxp-narrow"))
}

func TestAListingOutlivesTheCallThatBeganIt(t *testing.T) {
	var listings atomic.Int32
	slack, gaveUp := fake(&listings), make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	Serve(t, variable, func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("cursor") != "" {
			cancel()
			<-gaveUp
		}
		slack(w, r)
	})
	source := Open("xoxp-secret")
	if answer := source(ctx, vm.Question{Topic: vm.AskMembers, Key: "full-members"}); answer.Status != vm.Failed {
		t.Errorf("answer = %+v, want a fault", answer)
	}
	close(gaveUp)
	Cases{"members user-group/finance": "bo@acme.example slack:UCY"}.Check(t, source)
	if n := listings.Load(); n != 1 {
		t.Errorf("the workspace was listed %d times, want once", n)
	}
}

func TestARateLimitHoldsOnlyItsMethod(t *testing.T) {
	var listings, refused atomic.Int32
	slack := fake(&listings)
	Serve(t, variable, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/users.list" {
			refused.Add(1)
			Reply(w, 429, Object{"ok": false, "error": "ratelimited"}, "Retry-After", "600")
		} else {
			slack(w, r)
		}
	})
	source := Open("xoxp-secret")
	Cases{"members full-members": "failed: rate limited", "members channel/CPUBLIC": "failed: rate limited"}.Check(t, source)
	Cases{"fact channel/CPUBLIC/reach": "workspace"}.Check(t, source)
	if n := refused.Load(); n != 1 {
		t.Errorf("users.list was called %d times, want once", n)
	}
}
