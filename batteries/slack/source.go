// Package slack tells who can read a Slack conversation, workspace or user group.
package slack

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/singleflight"

	"github.com/appa-lang/appa/batteries/internal/api"
)

const (
	provider = "slack"
	// pageSize is large because users.list may be called only some 20 times a minute. Slack allows up to 999.
	pageSize = "500"
	// directoryAge is how long one listing of the workspace serves all channels.
	directoryAge = 5 * time.Minute
)

// Open returns the source for a token.
func Open(token string) api.Answerer { return api.Open(provider, token, connect) }

type client struct {
	api.Client
	base string

	directory atomic.Pointer[directory]
	listing   singleflight.Group
}

func connect(token string) (*api.Source, error) {
	base, err := api.Override("APPA_PROVIDER_SLACK_URL")
	if err != nil {
		return nil, err
	}
	c := &client{base: cmp.Or(base, "https://slack.com/api") + "/"}
	c.Authorize, c.Check = api.Header("Bearer "+token), check
	return &api.Source{
		Members: map[string]func(context.Context, []string) ([]string, error){
			"viewer":              c.viewer,
			"full-members":        c.fullMembers,
			"user-group/<handle>": c.userGroup,
			"channel/<id>":        c.channel,
		},
		Facts:     map[string]func(context.Context, []string) (string, error){"channel/<id>/reach": c.reach},
		Principal: c.principal,
	}, nil
}

// check reads Slack's errors, which mostly come with the status 200.
func check(r *api.Reply) error {
	var body struct {
		OK     bool   `json:"ok"`
		Error  string `json:"error"`
		Needed string `json:"needed"`
	}
	err := json.Unmarshal(r.Body, &body)
	switch {
	case r.Status == http.StatusTooManyRequests || body.Error == "ratelimited":
		if wait, ok := r.RetryAfter(); ok {
			return wait
		}
		return api.Throttled(time.Minute)
	case err == nil && body.OK && r.Status == http.StatusOK:
		return nil
	case body.Error == "channel_not_found" || body.Error == "user_not_found" || body.Error == "user_not_visible":
		return api.Unknown(body.Error)
	case body.Error == "missing_scope":
		return r.Failure("the token lacks the scope " + body.Needed)
	}
	return r.Failure(body.Error)
}

// list gathers the "members" of a method with cursors.
func list[T any](ctx context.Context, c *client, method string, query url.Values) ([]T, error) {
	query.Set("limit", pageSize)
	return api.Pages(func(cursor string) ([]T, string, error) {
		if cursor != "" {
			query.Set("cursor", cursor)
		}
		var page struct {
			Members  []T `json:"members"`
			Metadata struct {
				NextCursor string `json:"next_cursor"`
			} `json:"response_metadata"`
		}
		err := c.Get(ctx, c.base+method, query, &page)
		if err == nil && page.Members == nil {
			err = api.ErrIncomplete
		}
		return page.Members, page.Metadata.NextCursor, err
	})
}

func (c *client) viewer(ctx context.Context, _ []string) ([]string, error) {
	me, err := c.identity(ctx)
	if err != nil {
		return nil, err
	}
	if me.BotID != "" {
		return nil, api.Unknown("a bot token does not say who the user is")
	}
	u, err := c.user(ctx, me.UserID)
	return []string{me.reader(u)}, err
}

func (c *client) principal(ctx context.Context, id string) (string, error) {
	me, u, err := c.userSeenByViewer(ctx, id)
	return me.reader(u), err
}

func (c *client) fullMembers(ctx context.Context, _ []string) ([]string, error) {
	d, err := c.people(ctx)
	if err != nil {
		return nil, err
	}
	var readers []string
	for _, u := range d.users {
		if u.isPerson() && d.employs(u) && !u.IsRestricted && !u.IsUltraRestricted {
			readers = append(readers, d.reader(u))
		}
	}
	return readers, nil
}

func (c *client) userGroup(ctx context.Context, args []string) ([]string, error) {
	var reply struct {
		Groups []struct {
			Handle string   `json:"handle"`
			Users  []string `json:"users"`
		} `json:"usergroups"`
	}
	if err := c.Get(ctx, c.base+"usergroups.list", url.Values{"include_users": {"true"}}, &reply); err != nil {
		return nil, err
	}
	for _, group := range reply.Groups {
		if group.Handle == args[0] {
			return c.readers(ctx, group.Users)
		}
	}
	return nil, api.Unknown("no user group has this handle")
}

type conversation struct {
	ID                 string           `json:"id"`
	IsPrivate          bool             `json:"is_private"`
	IsIM               bool             `json:"is_im"`
	IsMPIM             bool             `json:"is_mpim"`
	IsOrgShared        bool             `json:"is_org_shared"`
	IsExtShared        bool             `json:"is_ext_shared"`
	IsPendingExtShared bool             `json:"is_pending_ext_shared"`
	PendingShared      []jsontext.Value `json:"pending_shared"`
}

func (c conversation) isPublic() bool { return !c.IsPrivate && !c.IsIM && !c.IsMPIM }

// leavesWorkspace reports whether people whom this workspace cannot list may come to read it.
func (c conversation) leavesWorkspace() bool {
	return c.IsExtShared || c.IsPendingExtShared || len(c.PendingShared) > 0 || c.IsOrgShared && c.isPublic()
}

func (c *client) conversation(ctx context.Context, id string) (conversation, error) {
	var reply struct {
		Channel conversation `json:"channel"`
	}
	err := c.Get(ctx, c.base+"conversations.info", url.Values{"channel": {id}}, &reply)
	if err == nil && reply.Channel.ID == "" {
		err = api.ErrIncomplete
	}
	return reply.Channel, err
}

// isUserID reports whether a channel id names a person, which means the direct messages with them.
func isUserID(id string) bool { return strings.HasPrefix(id, "U") || strings.HasPrefix(id, "W") }

func (c *client) channel(ctx context.Context, args []string) ([]string, error) {
	id := args[0]
	if isUserID(id) {
		me, u, err := c.userSeenByViewer(ctx, id)
		return []string{me.reader(u)}, err
	}
	info, err := c.conversation(ctx, id)
	if err != nil {
		return nil, err
	}
	if info.leavesWorkspace() {
		return nil, api.Unknown("the conversation is shared outside the workspace, so its readers cannot be listed")
	}
	ids, err := list[string](ctx, c, "conversations.members", url.Values{"channel": {id}})
	if err != nil {
		return nil, err
	}
	members, err := c.readers(ctx, ids)
	if err != nil || !info.isPublic() {
		return members, err
	}
	// Any full member can open a public channel without joining it.
	everyone, err := c.fullMembers(ctx, nil)
	return append(members, everyone...), err
}

func (c *client) reach(ctx context.Context, args []string) (string, error) {
	var outside bool
	if id := args[0]; isUserID(id) {
		me, u, err := c.userSeenByViewer(ctx, id)
		if err != nil {
			return "", err
		}
		outside = !me.employs(u)
	} else {
		info, err := c.conversation(ctx, id)
		if err != nil {
			return "", err
		}
		outside = info.leavesWorkspace()
	}
	if outside {
		return "outside", nil
	}
	return "workspace", nil
}
