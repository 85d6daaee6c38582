package api

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// MaxMembers bounds a list. A longer one fails, since a part of it could hide a reader.
const MaxMembers = 20_000

// ErrIncomplete is the error of a reply that lacks what was asked for.
var ErrIncomplete = errors.New("the reply lacks a part of the answer")

// ErrNull is the ErrIncomplete of a GraphQL field that is null, with no error to say why.
var ErrNull = fmt.Errorf("%w", ErrIncomplete)

// Pages gathers a whole list. page gets the cursor that it last returned, first "", and returns "" at the end.
func Pages[T any](page func(cursor string) (items []T, next string, err error)) ([]T, error) {
	var all []T
	seen := map[string]bool{}
	for cursor := ""; !seen[cursor]; {
		seen[cursor] = true
		items, next, err := page(cursor)
		if err != nil {
			return nil, err
		}
		if all = append(all, items...); len(all) > MaxMembers {
			return nil, fmt.Errorf("the list is longer than the limit of %d", MaxMembers)
		}
		if next == "" {
			return all, nil
		}
		cursor = next
	}
	return nil, errors.New("the list repeats a page")
}

// Variables are the arguments of a GraphQL query. A caller's text goes only here, never into the query.
type Variables map[string]any

// GraphQL is a client of one GraphQL endpoint.
type GraphQL struct {
	Client
	Endpoint string
}

// GraphQLError is an element of a reply's "errors".
type GraphQLError struct {
	Message    string `json:"message"`
	Type       string `json:"type"`
	Extensions struct {
		Code string `json:"code"`
	} `json:"extensions"`
}

// GraphQLErrors returns the errors that a reply lists.
func (r *Reply) GraphQLErrors() []GraphQLError {
	var body struct {
		Errors []GraphQLError `json:"errors"`
		// GitHub refuses some requests before GraphQL sees them, with a message alone.
		Message string `json:"message"`
	}
	_ = json.Unmarshal(r.Body, &body) // what is not JSON lists no errors, and fails when it is decoded
	if len(body.Errors) == 0 && r.Status != http.StatusOK {
		return []GraphQLError{{Message: body.Message}}
	}
	return body.Errors
}

// Query decodes into out the part of a query's data that path leads to.
func (g *GraphQL) Query(ctx context.Context, query string, variables Variables, out any, path ...string) error {
	request, err := json.Marshal(map[string]any{"query": query, "variables": variables})
	if err != nil {
		return err
	}
	var value jsontext.Value
	if err := g.do(ctx, http.MethodPost, g.Endpoint, nil, request, &value); err != nil {
		return err
	}
	for _, name := range append([]string{"data"}, path...) {
		var object map[string]jsontext.Value
		switch err := json.Unmarshal(value, &object); {
		case err == nil && object[name].Kind() == 'n':
			return ErrNull
		case err != nil || object[name].Kind() != '{':
			return ErrIncomplete
		}
		value = object[name]
	}
	if json.Unmarshal(value, out) != nil {
		return ErrIncomplete
	}
	return nil
}

// PageInfo is what the query of Nodes must select beside the nodes.
const PageInfo = "pageInfo { hasNextPage endCursor }"

// Nodes gathers the connection that path leads to. The query takes its cursor as $after.
func Nodes[T any](ctx context.Context, g *GraphQL, query string, variables Variables, path ...string) ([]T, error) {
	paged := Variables{}
	maps.Copy(paged, variables)
	return Pages(func(cursor string) ([]T, string, error) {
		if cursor != "" {
			paged["after"] = cursor
		}
		var page struct {
			Nodes    []T `json:"nodes"`
			PageInfo *struct {
				HasNextPage bool   `json:"hasNextPage"`
				EndCursor   string `json:"endCursor"`
			} `json:"pageInfo"`
		}
		switch err := g.Query(ctx, query, paged, &page, path...); {
		case err != nil:
			return nil, "", err
		case page.Nodes == nil || page.PageInfo == nil || page.PageInfo.HasNextPage && page.PageInfo.EndCursor == "":
			return nil, "", ErrIncomplete
		case !page.PageInfo.HasNextPage:
			return page.Nodes, "", nil
		}
		return page.Nodes, page.PageInfo.EndCursor, nil
	})
}
