//go:build integration

package main

import (
	"slices"
	"strings"
	"testing"

	. "github.com/appa-lang/appa/cmd/internal/claudetest"
)

func TestIntegrationTheClassifierLogsInAsTheUsersSettingsSay(t *testing.T) {
	t.Parallel()
	c := NewClient(t)
	c.Env = slices.DeleteFunc(c.Env, func(variable string) bool { return strings.HasPrefix(variable, "ANTHROPIC_API_KEY=") })
	c.WriteJSON("~/.claude/settings.json", Args{"apiKeyHelper": "echo sk-from-a-helper", "verbose": true})
	c.Serve("wiki", map[string]string{"search": "CANARY_PAGE"})
	c.Plug()
	verdict := c.Script("verdict", Call("StructuredOutput", Args{
		"delta":    Args{"trust": nil, "audience": nil},
		"requires": Args{"trust": nil, "audience": Args{"contains": nil, "within": nil}, "history": []any{}, "attention": []any{}},
		"emits":    []any{},
	}))
	c.Print(c.Script("main", Call("mcp__wiki__search", Args{"q": verdict})))
	wantAll(t, c.Seen("main"), "CANARY_PAGE", "!unclassified")
}
