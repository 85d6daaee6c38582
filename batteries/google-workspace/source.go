// Package googleworkspace tells who is in a Google Workspace or one of its groups, and who can read a Drive file.
package googleworkspace

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/batteries/internal/api"
)

const provider = "google-workspace"

// Open returns the source for a token: an access token, or the JSON of a user's refreshable credentials.
func Open(token string) api.Answerer { return api.Open(provider, token, connect) }

type client struct {
	api.Client
	userInfo, directory, drive string
}

func connect(token string) (*api.Source, error) {
	base, err := api.Override("APPA_PROVIDER_GOOGLE_WORKSPACE_URL")
	if err != nil {
		return nil, err
	}
	c := &client{
		userInfo:  cmp.Or(base, "https://openidconnect.googleapis.com") + "/v1/userinfo",
		directory: cmp.Or(base, "https://admin.googleapis.com") + "/admin/directory/v1",
		drive:     cmp.Or(base, "https://www.googleapis.com") + "/drive/v3",
	}
	c.Authorize, c.Check = api.Header("Bearer "+token), check
	source := &api.Source{
		Members: map[string]func(context.Context, []string) ([]string, error){
			"viewer":                c.viewer,
			"full-members":          c.fullMembers,
			"group/<group-address>": c.group,
			"file/<id>/people":      c.people,
		},
		Facts:     map[string]func(context.Context, []string) (string, error){"file/<id>/sharing": c.sharing},
		Principal: c.principal,
	}
	if strings.HasPrefix(token, "{") {
		login, err := readLogin(token, cmp.Or(base, "https://oauth2.googleapis.com")+"/token")
		if err != nil {
			return nil, err
		}
		c.Authorize, source.Secrets = login.authorize, login.secrets
	}
	return source, nil
}

// notShown are the reasons for which Google keeps a thing from a sound token.
var notShown = []string{
	"notFound", "forbidden", "insufficientPermissions", "insufficientFilePermissions", "appNotAuthorizedToFile", "teamDriveMembershipRequired",
}

func check(r *api.Reply) error {
	if r.Status == http.StatusOK {
		return nil
	}
	var body struct {
		Error struct {
			Message string `json:"message"`
			Errors  []struct {
				Reason string `json:"reason"`
			} `json:"errors"`
		} `json:"error"`
	}
	_ = json.Unmarshal(r.Body, &body) // the status alone must do for any other shape
	reason := ""
	if len(body.Error.Errors) > 0 {
		reason = body.Error.Errors[0].Reason
	}
	switch {
	case r.Status == http.StatusTooManyRequests, reason == "userRateLimitExceeded", reason == "rateLimitExceeded", reason == "quotaExceeded":
		wait, _ := r.RetryAfter()
		return max(wait, api.Throttled(time.Second))
	// Only an administrator may list the directory, and a user without that right still has Drive.
	case slices.Contains(notShown, reason):
		return api.Unknown(body.Error.Message)
	}
	return r.Failure(body.Error.Message)
}

// list gathers the items under one key of a method with page tokens. Google omits the key of an empty list.
func list[T any](ctx context.Context, c *client, endpoint, key string, query url.Values) ([]T, error) {
	return api.Pages(func(token string) (items []T, next string, err error) {
		if token != "" {
			query.Set("pageToken", token)
		}
		var page map[string]jsontext.Value
		if err := c.Get(ctx, endpoint, query, &page); err != nil {
			return nil, "", err
		}
		for name, out := range map[string]any{key: &items, "nextPageToken": &next} {
			if page[name] != nil && json.Unmarshal(page[name], out) != nil {
				return nil, "", api.ErrIncomplete
			}
		}
		return items, next, nil
	})
}

type account struct {
	Email    string `json:"email"`
	Verified bool   `json:"email_verified"`
	// Domain is set only for an account of a Workspace.
	Domain string `json:"hd"`
}

func (c *client) account(ctx context.Context) (me account, err error) {
	if err = c.Get(ctx, c.userInfo, nil, &me); err == nil && !me.Verified {
		err = api.Unknown("the token's account has no verified address; the token needs the scopes openid and email")
	}
	return me, err
}

func (c *client) viewer(ctx context.Context, _ []string) ([]string, error) {
	me, err := c.account(ctx)
	return []string{me.Email}, err
}

type user struct {
	Email     string `json:"primaryEmail"`
	Suspended bool   `json:"suspended"`
	Archived  bool   `json:"archived"`
	IsGuest   bool   `json:"isGuestUser"`
}

func (c *client) principal(ctx context.Context, key string) (string, error) {
	var u user
	err := c.Get(ctx, c.directory+"/users/"+url.PathEscape(key), nil, &u)
	return u.Email, err
}

func (c *client) fullMembers(ctx context.Context, _ []string) ([]string, error) {
	me, err := c.account(ctx)
	if err != nil {
		return nil, err
	}
	if me.Domain == "" {
		return nil, api.Unknown("the token's account belongs to no Workspace")
	}
	users, err := list[user](ctx, c, c.directory+"/users", "users", url.Values{
		"customer":   {"my_customer"},
		"fields":     {"nextPageToken,users(primaryEmail,suspended,archived,isGuestUser)"},
		"maxResults": {"500"},
	})
	var readers []string
	for _, u := range users {
		if !u.Suspended && !u.Archived && !u.IsGuest {
			readers = append(readers, u.Email)
		}
	}
	return readers, err
}

func (c *client) group(ctx context.Context, args []string) ([]string, error) {
	type member struct {
		Type   string `json:"type"`
		Email  string `json:"email"`
		Status string `json:"status"`
	}
	members, err := list[member](ctx, c, c.directory+"/groups/"+url.PathEscape(args[0])+"/members", "members",
		url.Values{"includeDerivedMembership": {"true"}, "maxResults": {"200"}})
	var readers []string
	for _, m := range members {
		switch {
		case m.Type == "CUSTOMER":
			everyone, err := c.fullMembers(ctx, nil)
			if err != nil {
				return nil, err
			}
			readers = append(readers, everyone...)
		// A nested group stays a reader beside its members, because those of another organization's group are not listed.
		case m.Status != "SUSPENDED" && m.Status != "ARCHIVED":
			readers = append(readers, m.Email)
		}
	}
	return readers, err
}

type permission struct {
	Type    string `json:"type"`
	Email   string `json:"emailAddress"`
	Domain  string `json:"domain"`
	Deleted bool   `json:"deleted"`
	View    string `json:"view"`
}

// isForPublished reports whether p shows only what was published of a file, such as one sheet, or a form without its answers.
// Such readers may not have the whole, and yet see a part of what is written, so only "anyone" is safe both ways.
func (p permission) isForPublished() bool { return p.View == "published" }

func (p permission) namesSomeone() bool {
	return (p.Type == "user" || p.Type == "group") && !p.isForPublished()
}

func (c *client) permissions(ctx context.Context, id string) ([]permission, error) {
	permissions, err := list[permission](ctx, c, c.drive+"/files/"+url.PathEscape(id)+"/permissions", "permissions", url.Values{
		"fields":                    {"nextPageToken,permissions(type,emailAddress,domain,deleted,view)"},
		"includePermissionsForView": {"published"},
		"pageSize":                  {"100"},
		"supportsAllDrives":         {"true"},
	})
	if err == nil && len(permissions) == 0 {
		err = api.ErrIncomplete // every file has an owner or an organizer
	}
	return permissions, err
}

// people lists the users and groups that a file is shared with by name.
func (c *client) people(ctx context.Context, args []string) ([]string, error) {
	permissions, err := c.permissions(ctx, args[0])
	var readers []string
	for _, p := range permissions {
		if p.namesSomeone() && !p.Deleted {
			readers = append(readers, p.Email)
		}
	}
	return readers, err
}

// sharing tells who else can open a file: nobody, the viewer's organization, or anyone.
func (c *client) sharing(ctx context.Context, args []string) (string, error) {
	permissions, err := c.permissions(ctx, args[0])
	if err != nil {
		return "", err
	}
	sharing := "people"
	for _, p := range permissions {
		if p.namesSomeone() {
			continue
		}
		if p.Type != "domain" || p.isForPublished() {
			return "anyone", nil
		}
		me, err := c.account(ctx)
		if err != nil || me.Domain == "" || !strings.EqualFold(p.Domain, me.Domain) {
			return "anyone", err
		}
		sharing = "organization"
	}
	return sharing, nil
}
