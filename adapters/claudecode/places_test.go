package claudecode

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestServers(t *testing.T) {
	home := t.TempDir()
	for name, text := range map[string]string{
		".claude.json": "\uFEFF" + `{"mcpServers":{"appa":{},"github":{},"my.crm":{}},
			"projects":{"HOME/p":{"mcpServers":{"db":{}}},"HOME/q":{"mcpServers":{"other":{}}}}}`,
		"p/.mcp.json":                            `{"mcpServers":{"github":{},"db":{}}}`,
		".claude/plugins/installed_plugins.json": `{"version":2,"plugins":{"slack@m":[{"installPath":"HOME/s"}]}}`,
		"s/.mcp.json":                            `{"slack":{}}`,
		"s/.claude-plugin/plugin.json":           `{"mcpServers":"./more.json"}`,
		"s/more.json":                            `{"mcpServers":{"canvas":{}}}`,
	} {
		path := filepath.Join(home, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(strings.ReplaceAll(text, "HOME", home)), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	places, err := Locate(func(name string) string { return map[string]string{"HOME": home}[name] })
	if err != nil {
		t.Fatal(err)
	}
	servers, err := places.Servers(filepath.Join(home, "p", "sub"))
	var got []string
	for _, s := range servers {
		got = append(got, s.Namespace+" "+s.Scope)
	}
	if want := []string{"db local", "github project", "my_crm user", "plugin_slack_canvas plugin", "plugin_slack_slack plugin"}; err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestNamespaceHoldsNoSeparator(t *testing.T) {
	for server, want := range map[string]string{"github": "github", "a.b c__d": "a_b_c_._d", "x___": "x_._._.", "github_": "github_."} {
		if got := Namespace(server); got != want {
			t.Errorf("Namespace(%q) = %q, want %q", server, got, want)
		}
	}
}

func TestSocketsFitHoweverDeepTheDataFolder(t *testing.T) {
	a, b := Places{Data: "/" + strings.Repeat("a", 200)}, Places{Data: "/" + strings.Repeat("b", 200)}
	if len(a.Run()) > maxRunPath || a.Run() == b.Run() {
		t.Fatalf("run folders %s and %s", a.Run(), b.Run())
	}
}

func TestCheckPrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "run")
	if err := MakePrivate(dir); err != nil {
		t.Fatal(err)
	}
	if os.Symlink(dir, dir+"-link") != nil || CheckPrivate(dir+"-link") == nil {
		t.Error("a link passed")
	}
	if os.Chmod(dir, 0o755) != nil || CheckPrivate(dir) == nil || CheckUnshared(dir) != nil {
		t.Error("a folder that others can only enter is unshared, but not private")
	}
}
