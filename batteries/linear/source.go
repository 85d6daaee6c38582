// Package linear tells who can read a Linear team, issue, project or document.
package linear

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/appa-lang/appa/batteries/internal/api"
)

const provider = "linear"

// Open returns the source for a personal API key or an OAuth token.
func Open(token string) api.Answerer { return api.Open(provider, token, connect) }

type client struct{ api.GraphQL }

func connect(token string) (*api.Source, error) {
	base, err := api.Override("APPA_PROVIDER_LINEAR_URL")
	if err != nil {
		return nil, err
	}
	// A personal key goes bare, and an OAuth token as a bearer.
	if !strings.HasPrefix(token, "lin_api_") && !strings.HasPrefix(token, "Bearer ") {
		token = "Bearer " + token
	}
	c := &client{}
	c.Endpoint = strings.TrimSuffix(cmp.Or(base, "https://api.linear.app"), "/graphql") + "/graphql"
	c.Authorize, c.Check = api.Header(token), check
	return &api.Source{
		Members: map[string]func(context.Context, []string) ([]string, error){
			"viewer":                c.viewer,
			"full-members":          c.gather((*readers).addFullMembers),
			"team/<key>/members":    c.gather((*readers).addNamedTeamMembers),
			"team/<key>/readers":    c.gather((*readers).addNamedTeam),
			"issue/<id>/readers":    c.gather((*readers).addIssue),
			"project/<id>/readers":  c.gather((*readers).addProject),
			"document/<id>/readers": c.gather((*readers).addDocument),
		},
		Facts: map[string]func(context.Context, []string) (string, error){
			"issue/<id>/authors":  c.authors,
			"team/<key>/subteams": c.subteams,
		},
		Principal: c.principal,
	}, nil
}

// check reads Linear's errors. A rate limit comes with the status 400, and only its code tells it apart.
func check(r *api.Reply) error {
	problems := r.GraphQLErrors()
	if len(problems) == 0 {
		return nil
	}
	for _, problem := range problems {
		switch {
		case problem.Extensions.Code == "RATELIMITED" || r.Status == http.StatusTooManyRequests:
			return throttled(r)
		case !strings.HasPrefix(problem.Message, "Entity not found"):
			return r.Failure(problem.Message)
		}
	}
	return api.Unknown(problems[0].Message)
}

func throttled(r *api.Reply) api.Throttled {
	if wait, ok := r.RetryAfter(); ok {
		return wait
	}
	budget := "Complexity"
	if r.Header.Get("X-Ratelimit-Requests-Remaining") == "0" {
		budget = "Requests"
	}
	// Both budgets refill steadily, so a request succeeds long before the reset.
	const longest = api.Throttled(time.Minute)
	if wait, ok := r.Reset("X-Ratelimit-"+budget+"-Reset", time.Millisecond); ok {
		return min(wait, longest)
	}
	return longest
}

const userFields = "id email active app guest"

type user struct {
	ID     string `json:"id"`
	Email  string `json:"email"` // the address that the user signs in with
	Active bool   `json:"active"`
	App    bool   `json:"app"`
	Guest  bool   `json:"guest"`
}

func (u user) reader() string { return api.Reader(provider, u.ID, u.Email) }

func (c *client) viewer(ctx context.Context, _ []string) ([]string, error) {
	var u user
	err := c.Query(ctx, `query { viewer { `+userFields+` } }`, nil, &u, "viewer")
	if err == nil && u.App {
		err = api.Unknown("an application's token does not say who the user is")
	}
	return []string{u.reader()}, err
}

func (c *client) principal(ctx context.Context, id string) (string, error) {
	var u user
	err := c.get(ctx, "user", id, userFields, &u)
	return u.reader(), err
}

// get decodes some fields of the entity of a kind, such as "issue", that has an id.
func (c *client) get(ctx context.Context, kind, id, fields string, out any) error {
	return c.Query(ctx, `query($id: String!) { `+kind+`(id: $id) { `+fields+` } }`, api.Variables{"id": id}, out, kind)
}

// page selects a connection, 250 at a time: the most that Linear allows.
func page(connection, fields string) string {
	return connection + `(first: 250, after: $after) { nodes { ` + fields + ` } ` + api.PageInfo + ` }`
}

// related gathers a connection of an entity, such as a team's members.
func related[T any](ctx context.Context, c *client, kind, id, connection, fields string) ([]T, error) {
	query := `query($id: String!, $after: String) { ` + kind + `(id: $id) { ` + page(connection, fields) + ` } }`
	return api.Nodes[T](ctx, &c.GraphQL, query, api.Variables{"id": id}, kind, connection)
}

type reference struct {
	ID string `json:"id"`
}

var uuid = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)

// teamID finds a team as Linear's tools name one: by id, key or name.
func (c *client) teamID(ctx context.Context, name string) (string, error) {
	if uuid.MatchString(name) {
		return name, nil
	}
	var teams struct {
		Nodes []reference `json:"nodes"`
	}
	const query = `query($name: String!) { teams(first: 2, filter: { or: [{ key: { eqIgnoreCase: $name } }, { name: { eqIgnoreCase: $name } }] }) { nodes { id } } }`
	if err := c.Query(ctx, query, api.Variables{"name": name}, &teams, "teams"); err != nil {
		return "", err
	}
	if len(teams.Nodes) != 1 {
		return "", api.Unknown("no team, or more than one, has this key or name")
	}
	return teams.Nodes[0].ID, nil
}

// subteams tells whether a team has "some" or "none". A listing for a team includes theirs, which have other readers.
func (c *client) subteams(ctx context.Context, args []string) (string, error) {
	id, err := c.teamID(ctx, args[0])
	if err != nil {
		return "", err
	}
	var teams struct {
		Nodes []reference `json:"nodes"`
	}
	const query = `query($parent: ID!) { teams(first: 1, includeArchived: true, filter: { parent: { id: { eq: $parent } } }) { nodes { id } } }`
	switch err := c.Query(ctx, query, api.Variables{"parent": id}, &teams, "teams"); {
	case err != nil || teams.Nodes == nil:
		return "", err
	case len(teams.Nodes) > 0:
		return "some", nil
	}
	return "none", nil
}

const copyFields = "syncedWith { service }"

// copies are the places outside Linear that an issue is synced with.
type copies []syncedCopy

type syncedCopy struct {
	Service string `json:"service"`
}

// inAnotherTracker reports whether the issue's own text is read and edited elsewhere. Slack gets only one thread of comments.
func (c copies) inAnotherTracker() bool {
	return slices.ContainsFunc(c, func(s syncedCopy) bool { return s.Service != "slack" })
}

// authors tells whether only the workspace's people wrote an issue and its comments.
func (c *client) authors(ctx context.Context, args []string) (string, error) {
	type writing struct {
		User      *user      `json:"user"`
		Bot       *struct{}  `json:"botActor"`
		Copies    copies     `json:"syncedWith"`
		Outsider  *reference `json:"externalUser"`
		Requester *reference `json:"requester"`
		Source    string     `json:"source"`
	}
	var issue writing
	const fields = "user: creator { app } botActor { type } externalUser: externalUserCreator { id } " +
		"requester: asksExternalUserRequester { id } source: integrationSourceType " + copyFields
	if err := c.get(ctx, "issue", args[0], fields, &issue); err != nil {
		return "", err
	}
	comments, err := related[writing](ctx, c, "issue", args[0], "comments", "user { app } botActor { type } externalUser { id }")
	for _, w := range append(comments, issue) {
		if w.User == nil || w.User.App || w.Bot != nil || w.Outsider != nil || w.Requester != nil || w.Source != "" || w.Copies.inAnotherTracker() {
			return "others", err
		}
	}
	return "members", err
}
