package claudetest

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/appa-lang/appa/adapters/claudecode/install"
	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
	"github.com/appa-lang/appa/cmd/internal/e2e"
)

const apiKey = "sk-scripted-model-needs-no-key"

var installClient = sync.OnceValues(func() ([]byte, error) {
	return exec.Command(filepath.Join(e2e.Root(), ".ci", "install-claude-code")).CombinedOutput()
})

// Client is a home with the real Claude Code, past its first-run dialogs.
type Client struct {
	*Home
	*Model

	mu       sync.Mutex
	mcpCalls []string
}

// NewClient makes such a home, without APPA as yet.
func NewClient(t *testing.T) *Client {
	t.Helper()
	if output, err := installClient(); err != nil {
		t.Fatalf("install Claude Code: %v\n%s", err, output)
	}
	claude := filepath.Join(e2e.Root(), ".tools", "claude-code", install.TestedVersion, "claude")
	model := &Model{scripts: map[string][]Turn{}, seen: map[string]string{}}
	api := httptest.NewServer(model)
	t.Cleanup(api.Close)
	c := &Client{Home: newHome(t, "exec "+install.ShellQuote(claude)+` "$@"`), Model: model}
	c.Env = append(c.Env, "ANTHROPIC_API_KEY="+apiKey, "ANTHROPIC_BASE_URL="+api.URL, "HTTPS_PROXY="+api.URL, "HTTP_PROXY="+api.URL, "NO_PROXY=127.0.0.1",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_TELEMETRY=1", "DISABLE_ERROR_REPORTING=1", "DISABLE_AUTOUPDATER=1", "ENABLE_TOOL_SEARCH=false")
	c.WriteJSON(c.ClaudeState, Args{
		"hasCompletedOnboarding": true,
		"customApiKeyResponses":  Args{"approved": []string{apiKey[len(apiKey)-20:]}},
		"projects":               Args{c.Project: Args{"hasTrustDialogAccepted": true}},
	})
	return c
}

// WriteJSON writes a value to a file.
func (h *Home) WriteJSON(name string, value any) {
	h.t.Helper()
	data, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		h.t.Fatal(err)
	}
	h.Write(name, string(data))
}

// Serve gives the user an MCP server whose tools each return a fixed text.
func (c *Client) Serve(name string, replies map[string]string) {
	c.t.Helper()
	server := mcp.NewServer(&mcp.Implementation{Name: name, Version: "1"}, nil)
	for tool, reply := range replies {
		server.AddTool(&mcp.Tool{Name: tool, InputSchema: Args{"type": "object"}}, func(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.mcpCalls = append(c.mcpCalls, fmt.Sprintf("%s/%s %s", name, tool, call.Params.Arguments))
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: reply}}}, nil
		})
	}
	listener := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	c.t.Cleanup(listener.Close)
	entry := fmt.Appendf(nil, `{"mcpServers":{%q:{"type":"http","url":%q,"alwaysLoad":true}}}`, name, listener.URL)
	c.Write(c.ClaudeState, string(jsondoc.Merge([]byte(c.Read(c.ClaudeState)), entry)))
}

// Ran lists the calls that reached those servers and hold this text, each as "server/tool ARGUMENTS".
func (c *Client) Ran(text string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.mcpCalls), func(call string) bool { return !strings.Contains(call, text) })
}

// Permissive are the flags under which Claude Code itself asks nothing, so that whatever is stopped, APPA stopped.
func (c *Client) Permissive() []string {
	tools := "Bash,Read,Write,Edit,NotebookEdit,Grep,Glob,Agent,Skill,SendMessage,Workflow,Monitor"
	for _, server := range jsondoc.Split(jsondoc.Split([]byte(c.Read(c.ClaudeState))).Get("mcpServers")) {
		tools += ",mcp__" + server.Name
	}
	return []string{"--allowedTools", tools, "--permission-mode", "manual"}
}

// Print runs `clappa -p`, and returns what it printed.
func (c *Client) Print(prompt string, args ...string) string {
	c.t.Helper()
	return c.Must("clappa", slices.Concat([]string{"-p", prompt}, c.Permissive(), args)...)
}
