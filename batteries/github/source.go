// Package github tells who can read a GitHub repository, organization or team.
//
// It uses the GraphQL API, which gives 100 people with their addresses in one request.
package github

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/appa-lang/appa/batteries/internal/api"
)

const provider = "github"

// Open returns the source for a token.
func Open(token string) api.Answerer { return api.Open(provider, token, connect) }

type client struct{ api.GraphQL }

func connect(token string) (*api.Source, error) {
	base, err := api.Override("APPA_PROVIDER_GITHUB_URL")
	if err != nil {
		return nil, err
	}
	// An Enterprise Server has REST at /api/v3, which is the address that people know, and GraphQL at /api/graphql.
	base = strings.TrimSuffix(strings.TrimSuffix(cmp.Or(base, "https://api.github.com"), "/graphql"), "/v3")
	address, err := url.Parse(base)
	if err != nil {
		return nil, err
	}
	c, host := &client{}, strings.TrimPrefix(strings.ToLower(address.Hostname()), "api.")
	c.Endpoint, c.Authorize, c.Check = base+"/graphql", api.Header("Bearer "+token), check
	return &api.Source{
		Members: map[string]func(context.Context, []string) ([]string, error){
			"viewer":                             c.viewer,
			"org/<org>/members":                  c.organization,
			"org/<org>/team/<team>":              c.team,
			"repo/<owner>/<repo>/collaborators":  c.collaborators,
			"repo/<owner>/<repo>/readers":        c.readers,
			"host/<host>/<owner>/<repo>/readers": onHost(host, c.readers),
		},
		Facts: map[string]func(context.Context, []string) (string, error){
			"host/<host>/<owner>/<repo>/visibility": onHost(host, c.visibility),
			"repo/<owner>/<repo>/visibility":        c.visibility,
			"repo/<owner>/<repo>/origin":            c.origin,
		},
		Principal: c.principal,
	}, nil
}

func check(r *api.Reply) error {
	problems := r.GraphQLErrors()
	if len(problems) == 0 {
		return nil
	}
	if wait, ok := r.RetryAfter(); ok {
		return wait
	}
	if wait, ok := r.Reset("X-Ratelimit-Reset", time.Second); ok && r.Header.Get("X-Ratelimit-Remaining") == "0" {
		return wait
	}
	for _, problem := range problems {
		switch {
		case strings.Contains(strings.ToLower(problem.Message), "rate limit"):
			return api.Throttled(time.Minute)
		case problem.Type != "NOT_FOUND" && problem.Type != "FORBIDDEN":
			return r.Failure(problem.Message)
		}
	}
	return api.Unknown(problems[0].Message)
}

type user struct {
	Login string `json:"login"`
	// Email is the profile's public address, which GitHub lets a user choose only among verified ones.
	Email string `json:"email"`
}

func (u user) reader() string { return api.Reader(provider, strings.ToLower(u.Login), u.Email) }

func (c *client) viewer(ctx context.Context, _ []string) ([]string, error) {
	var u user
	err := c.Query(ctx, `query { viewer { login email } }`, nil, &u, "viewer")
	return []string{u.reader()}, err
}

func (c *client) principal(ctx context.Context, login string) (string, error) {
	var u user
	err := c.Query(ctx, `query($login: String!) { user(login: $login) { login email } }`, api.Variables{"login": login}, &u, "user")
	return u.reader(), err
}

const usersPage = `first: 100, after: $after) { nodes { login email } ` + api.PageInfo + ` }`

func (c *client) users(ctx context.Context, query string, variables api.Variables, path ...string) ([]string, error) {
	users, err := api.Nodes[user](ctx, &c.GraphQL, query, variables, path...)
	readers := make([]string, len(users))
	for i, u := range users {
		readers[i] = u.reader()
	}
	return readers, err
}

func (c *client) organization(ctx context.Context, args []string) ([]string, error) {
	variables := api.Variables{"org": args[0]}
	var org struct {
		IsMember bool `json:"viewerIsAMember"`
	}
	if err := c.Query(ctx, `query($org: String!) { organization(login: $org) { viewerIsAMember } }`, variables, &org, "organization"); err != nil {
		return nil, err
	}
	if !org.IsMember {
		return nil, api.Unknown("the token's user is no member of the organization, and sees only its public members")
	}
	return c.users(ctx, `query($org: String!, $after: String) { organization(login: $org) { membersWithRole(`+usersPage+` } }`,
		variables, "organization", "membersWithRole")
}

// team includes the members of child teams.
func (c *client) team(ctx context.Context, args []string) ([]string, error) {
	members, err := c.users(ctx, `query($org: String!, $team: String!, $after: String) { organization(login: $org) { team(slug: $team) { members(membership: ALL, `+usersPage+` } } }`,
		api.Variables{"org": args[0], "team": args[1]}, "organization", "team", "members")
	if errors.Is(err, api.ErrNull) {
		err = api.Unknown("the token sees no such team")
	}
	return members, err
}

// collaborators includes those who have access through a team, a base permission or ownership.
func (c *client) collaborators(ctx context.Context, args []string) ([]string, error) {
	return c.users(ctx, `query($owner: String!, $repo: String!, $after: String) { repository(owner: $owner, name: $repo) { collaborators(affiliation: ALL, `+usersPage+` } }`,
		api.Variables{"owner": args[0], "repo": args[1]}, "repository", "collaborators")
}

func (c *client) readers(ctx context.Context, args []string) ([]string, error) {
	visibility, err := c.visibility(ctx, args)
	if err != nil {
		return nil, err
	}
	if visibility != "private" {
		return nil, api.Unknown(fmt.Sprintf("the repository is %s, so its readers cannot be listed", visibility))
	}
	return c.collaborators(ctx, args)
}

type repository struct {
	Visibility string `json:"visibility"`
	IsFork     *bool  `json:"isFork"`
}

func (c *client) repository(ctx context.Context, args []string) (repo repository, err error) {
	err = c.Query(ctx, `query($owner: String!, $repo: String!) { repository(owner: $owner, name: $repo) { visibility isFork } }`,
		api.Variables{"owner": args[0], "repo": args[1]}, &repo, "repository")
	return repo, err
}

func (c *client) visibility(ctx context.Context, args []string) (string, error) {
	repo, err := c.repository(ctx, args)
	return strings.ToLower(repo.Visibility), err
}

func (c *client) origin(ctx context.Context, args []string) (string, error) {
	switch repo, err := c.repository(ctx, args); {
	case err != nil || repo.IsFork == nil:
		return "", err
	case *repo.IsFork:
		return "fork", nil
	}
	return "own", nil
}

// onHost keeps a repository on one host from being judged by its namesake on another.
func onHost[T any](host string, answer func(context.Context, []string) (T, error)) func(context.Context, []string) (T, error) {
	return func(ctx context.Context, args []string) (none T, err error) {
		if !strings.EqualFold(args[0], host) {
			return none, api.Unknown("the token is for the host " + host)
		}
		return answer(ctx, args[1:])
	}
}
