package linear

import (
	"context"

	"github.com/appa-lang/appa/batteries/internal/api"
)

// readers gathers who can read something. Each team, and the workspace, is fetched once.
type readers struct {
	*client
	list      []string
	teams     map[string]bool
	workspace bool
}

// gather turns one of the add methods into a selector's answer.
func (c *client) gather(add func(*readers, context.Context, string) error) func(context.Context, []string) ([]string, error) {
	return func(ctx context.Context, args []string) ([]string, error) {
		r := &readers{client: c, teams: map[string]bool{}}
		err := add(r, ctx, append(args, "")[0])
		return r.list, err
	}
}

func (r *readers) add(users ...user) {
	for _, u := range users {
		if u.Active && !u.App {
			r.list = append(r.list, u.reader())
		}
	}
}

func (r *readers) addFullMembers(ctx context.Context, _ string) error {
	if r.workspace {
		return nil
	}
	r.workspace = true
	users, err := api.Nodes[user](ctx, &r.GraphQL, `query($after: String) { `+page("users", userFields)+` }`, nil, "users")
	for _, u := range users {
		if !u.Guest {
			r.add(u)
		}
	}
	return err
}

func (r *readers) addMembers(ctx context.Context, kind, id string) error {
	members, err := related[user](ctx, r.client, kind, id, "members", userFields)
	r.add(members...)
	return err
}

func (r *readers) addNamedTeamMembers(ctx context.Context, name string) error {
	id, err := r.teamID(ctx, name)
	if err != nil {
		return err
	}
	return r.addMembers(ctx, "team", id)
}

func (r *readers) addNamedTeam(ctx context.Context, name string) error {
	id, err := r.teamID(ctx, name)
	if err != nil {
		return err
	}
	return r.addTeam(ctx, id)
}

func (r *readers) addTeam(ctx context.Context, id string) error {
	if r.teams[id] {
		return nil
	}
	r.teams[id] = true
	var team struct {
		Visibility string     `json:"visibility"`
		Parent     *reference `json:"parent"`
	}
	if err := r.get(ctx, "team", id, "visibility parent { id }", &team); err != nil {
		return err
	}
	// Members count in a public team too, since they may be guests.
	switch err := r.addMembers(ctx, "team", id); {
	case err != nil || team.Visibility == "private":
		return err
	case team.Visibility == "public":
		return r.addFullMembers(ctx, "")
	case team.Visibility == "restricted" && team.Parent != nil:
		return r.addTeam(ctx, team.Parent.ID)
	}
	return api.Unknown("the team's visibility does not say who reads it")
}

type issue struct {
	Team     reference  `json:"team"`
	Copies   copies     `json:"syncedWith"`
	Parent   *reference `json:"parent"`
	Inherits bool       `json:"inheritsSharedAccess"`
	Access   struct {
		Count int    `json:"sharedWithCount"`
		Users []user `json:"sharedWithUsers"`
	} `json:"sharedAccess"`
}

const issueFields = "team { id } " + copyFields + " parent { id } inheritsSharedAccess sharedAccess { sharedWithCount sharedWithUsers { " + userFields + " } }"

func (r *readers) addIssue(ctx context.Context, id string) error {
	var i issue
	if err := r.get(ctx, "issue", id, issueFields, &i); err != nil {
		return err
	}
	if i.Copies.inAnotherTracker() {
		return api.Unknown("the issue is synced with another tracker, whose readers cannot be listed")
	}
	if err := r.addShares(ctx, i); err != nil {
		return err
	}
	return r.addTeam(ctx, i.Team.ID)
}

// addShares adds those outside an issue's team who were given it, or an issue that it inherits from.
func (r *readers) addShares(ctx context.Context, i issue) error {
	if i.Access.Count > len(i.Access.Users) || i.Inherits && i.Parent == nil {
		return api.Unknown("the issue is shared with users whom the token cannot see")
	}
	if r.add(i.Access.Users...); !i.Inherits {
		return nil
	}
	var parent issue
	if err := r.get(ctx, "issue", i.Parent.ID, issueFields, &parent); err != nil {
		return err
	}
	return r.addShares(ctx, parent)
}

func (r *readers) addProject(ctx context.Context, id string) error {
	teams, err := related[reference](ctx, r.client, "project", id, "teams", "id")
	if err != nil {
		return err
	}
	for _, team := range teams {
		if err := r.addTeam(ctx, team.ID); err != nil {
			return err
		}
	}
	return r.addMembers(ctx, "project", id)
}

func (r *readers) addDocument(ctx context.Context, id string) error {
	var document struct {
		Issue      *reference `json:"issue"`
		Project    *reference `json:"project"`
		Team       *reference `json:"team"`
		Initiative *struct {
			Visibility string     `json:"visibility"`
			Team       *reference `json:"leadTeam"`
		} `json:"initiative"`
	}
	switch err := r.get(ctx, "document", id, "issue { id } project { id } team { id } initiative { visibility leadTeam { id } }", &document); {
	case err != nil:
		return err
	case document.Issue != nil:
		return r.addIssue(ctx, document.Issue.ID)
	case document.Project != nil:
		return r.addProject(ctx, document.Project.ID)
	case document.Team != nil:
		return r.addTeam(ctx, document.Team.ID)
	case document.Initiative != nil && document.Initiative.Team != nil && document.Initiative.Visibility != "public":
		return r.addTeam(ctx, document.Initiative.Team.ID)
	case document.Initiative != nil && document.Initiative.Visibility == "public":
		return r.addFullMembers(ctx, "")
	}
	return api.Unknown("the document belongs to no issue, project, team or initiative that the token can see")
}
