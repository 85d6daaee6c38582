package googleworkspace

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"unicode"

	. "github.com/appa-lang/appa/batteries/internal/apitest"
)

const variable = "APPA_PROVIDER_GOOGLE_WORKSPACE_URL"

func refuse(w http.ResponseWriter, status int, reason string) {
	Reply(w, status, Object{"error": Object{"code": status, "message": "Refused: " + reason, "errors": []Object{{"reason": reason}}}})
}

// fake follows the references of the Directory API, the Drive API and OpenID Connect.
func fake(w http.ResponseWriter, r *http.Request) {
	owner := Object{"type": "user", "emailAddress": "ana@acme.example"}
	lists := map[string][]Object{
		"/admin/directory/v1/users": {
			{"primaryEmail": "ana@acme.example"}, {"primaryEmail": "left@acme.example", "suspended": true},
			{"primaryEmail": "old@acme.example", "archived": true}, {"primaryEmail": "bo@acme.example"},
		},
		"/admin/directory/v1/groups/hr@acme.example/members": {
			{"type": "USER", "email": "bo@acme.example", "status": "ACTIVE"}, {"type": "USER", "email": "left@acme.example", "status": "SUSPENDED"},
			{"type": "GROUP", "email": "audit@firm.example"},
		},
		"/admin/directory/v1/groups/all@acme.example/members":   {{"type": "CUSTOMER", "id": "C0"}},
		"/admin/directory/v1/groups/empty@acme.example/members": {},
		"/drive/v3/files/pay/permissions":                       {owner, {"type": "user", "deleted": true}, {"type": "group", "emailAddress": "hr@acme.example"}},
		"/drive/v3/files/plan/permissions":                      {owner, {"type": "domain", "domain": "acme.example"}},
		"/drive/v3/files/deal/permissions":                      {owner, {"type": "domain", "domain": "acme.example"}, {"type": "domain", "domain": "firm.example"}},
		"/drive/v3/files/poll/permissions":                      {owner, {"type": "domain", "domain": "acme.example", "view": "published"}},
		"/drive/v3/files/site/permissions":                      {owner, {"type": "user", "emailAddress": "bo@acme.example", "view": "published"}},
		"/drive/v3/files/link/permissions":                      {owner, owner, {"type": "anyone"}},
	}
	token, path := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ya29."), r.URL.Path
	switch {
	case token != "admin" && token != "member" && token != "consumer":
		refuse(w, 401, "authError")
	case path == "/v1/userinfo" && token == "consumer":
		Reply(w, 200, Object{"email": "ana@mail.example", "email_verified": true})
	case path == "/v1/userinfo":
		Reply(w, 200, Object{"email": "ana@acme.example", "email_verified": true, "hd": "acme.example"})
	case strings.HasPrefix(path, "/admin/") && token != "admin":
		refuse(w, 403, "forbidden")
	case path == "/admin/directory/v1/users/101":
		Reply(w, 200, Object{"primaryEmail": "bo@acme.example"})
	case path == "/drive/v3/files/guest/permissions":
		refuse(w, 403, "teamDriveMembershipRequired")
	case lists[path] == nil:
		refuse(w, 404, "notFound")
	case strings.HasSuffix(path, "/members") && r.FormValue("includeDerivedMembership") != "true",
		strings.HasSuffix(path, "/users") && r.FormValue("customer") != "my_customer",
		strings.HasSuffix(path, "/permissions") && r.FormValue("fields") == "":
		refuse(w, 400, "badRequest")
	default:
		body := Object{}
		page, next := Page(lists[path], r.FormValue("pageToken"))
		fields := r.FormValue("fields")
		if fields != "" { // a reply holds only the fields that were asked for
			selected := strings.FieldsFunc(fields, func(c rune) bool { return !unicode.IsLetter(c) })
			for _, item := range page {
				maps.DeleteFunc(item, func(name string, _ any) bool { return !slices.Contains(selected, name) })
			}
		}
		if len(page) > 0 {
			body[path[strings.LastIndex(path, "/")+1:]] = page
		}
		if next != "" && (fields == "" || strings.Contains(fields, "nextPageToken")) {
			body["nextPageToken"] = next
		}
		Reply(w, 200, body)
	}
}

func TestAnswers(t *testing.T) {
	Serve(t, variable, fake)
	Cases{
		"members viewer":                   "ana@acme.example",
		"members full-members":             "ana@acme.example bo@acme.example",
		"members group/hr@acme.example":    "audit@firm.example bo@acme.example",
		"members group/all@acme.example":   "ana@acme.example bo@acme.example",
		"members group/empty@acme.example": "",
		"members group/none@acme.example":  "unknown",
		"members file/pay/people":          "ana@acme.example hr@acme.example",
		"members file/pay?x=/people":       "unknown",
		"fact file/pay/sharing":            "people",
		"fact file/plan/sharing":           "organization",
		"fact file/deal/sharing":           "anyone",
		"fact file/link/sharing":           "anyone",
		"fact file/poll/sharing":           "anyone",
		"fact file/site/sharing":           "anyone",
		"members file/site/people":         "ana@acme.example",
		"fact file/guest/sharing":          "unknown",
		"fact file/none/sharing":           "unknown",
		"principal google-workspace:101":   "bo@acme.example",
	}.Check(t, Open("ya29.admin"))
	Cases{"members full-members": "unknown", "fact file/plan/sharing": "organization"}.Check(t, Open("ya29.member"))
	Cases{"members full-members": "unknown", "fact file/plan/sharing": "anyone"}.Check(t, Open("ya29.consumer"))
	Cases{"members viewer": "failed: HTTP 401"}.Check(t, Open("ya29.expired"))
}

func TestQuotas(t *testing.T) {
	for reason, want := range map[string]string{"userRateLimitExceeded": "ana@acme.example", "dailyLimitExceeded": "failed: dailyLimitExceeded"} {
		var refused atomic.Bool
		Serve(t, variable, func(w http.ResponseWriter, r *http.Request) {
			if refused.Swap(true) {
				fake(w, r)
			} else {
				refuse(w, 403, reason)
			}
		})
		Cases{"members viewer": want}.Check(t, Open("ya29.admin"))
	}
}

func TestAccessTokensAreRenewed(t *testing.T) {
	var renewals atomic.Int32
	Serve(t, variable, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/token" && r.Header.Get("X-Goog-User-Project") == "billing":
			fake(w, r)
		case r.PostFormValue("grant_type") != "refresh_token" || r.PostFormValue("refresh_token") != "1//good":
			Reply(w, 400, Object{"error": "invalid_grant", "error_description": r.PostFormValue("refresh_token") + " " + r.PostFormValue("client_secret")})
		case renewals.Add(1) == 1:
			Reply(w, 200, Object{"access_token": "ya29.admin", "expires_in": 1}) // as good as expired
		default:
			Reply(w, 200, Object{"access_token": "ya29.admin", "expires_in": 3599})
		}
	})
	const login = `{"type": "authorized_user", "client_id": "app", "client_secret": "hush", "quota_project_id": "billing", "refresh_token": "1//good"}`
	source := Open(login)
	for range 4 {
		Cases{"members viewer": "ana@acme.example"}.Check(t, source)
	}
	if n := renewals.Load(); n != 2 {
		t.Errorf("%d renewals, want 2", n)
	}
	Cases{"members viewer": `failed: "invalid_grant" "[token] [token]"`}.Check(t, Open(strings.Replace(login, "good", "revoked", 1)))
	Cases{"members viewer": `failed: of the type "authorized_user"`}.Check(t, Open(`{"type": "service_account"}`))
}
