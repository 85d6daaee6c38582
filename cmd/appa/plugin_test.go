package main

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/appa-lang/appa/adapters/claudecode/install"
	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
	"github.com/appa-lang/appa/cmd/internal/claudetest"
)

const usersSettings = `{
  "zeta": 1.50,
  "statusLine": {"type": "command", "command": "printf 'it'\\''s %s' mine # caf` + "\u00e9" + `"},
  "hooks": {
    "PreToolUse": [
      {"matcher": "Bash", "hooks": [{"type": "command", "command": "true"}]}
    ],
    "Stop": []
  },
  "alpha": {}
}
`

// snapshot maps each file of the home to its mode and size or text.
func snapshot(t *testing.T, h *claudetest.Home) map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir(h.Dir, func(path string, entry fs.DirEntry, err error) error {
		if info, _ := os.Lstat(path); err == nil && !entry.IsDir() {
			if files[path] = info.Mode().String(); info.Size() < 1<<20 {
				files[path] += h.Read(path)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if absent, ok := strings.CutPrefix(part, "!"); ok && strings.Contains(text, absent) {
			t.Fatalf("found %q in:\n%s", absent, around(text, absent))
		} else if !ok && !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text[max(0, len(text)-5000):])
		}
	}
}

func around(text, part string) string {
	at := strings.Index(text, part)
	return text[max(0, at-1500):min(len(text), at+1500)]
}

func TestRemovalRestoresSettingsByteForByte(t *testing.T) {
	for name, text := range map[string]string{
		"none":     "",
		"empty":    "{}",
		"indented": usersSettings,
		"windows":  "\uFEFF" + strings.ReplaceAll(strings.ReplaceAll(usersSettings, "  ", "\t"), "\n", "\r\n"),
		"one line": `{"mcpServers":{},"hooks":{}}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := claudetest.NewHome(t, "")
			if text != "" {
				h.Write(h.Settings(), text)
				h.Write(h.ClaudeState, text)
			}
			before := snapshot(t, h)
			h.Plug()
			wantAll(t, h.Read(h.Settings()), h.Program("appa-hook"), "!onFailure")
			wantAll(t, h.Read(h.ClaudeState), h.Program("appa"))
			installed := snapshot(t, h)
			if wantAll(t, h.Plug(), "already installed"); !maps.Equal(snapshot(t, h), installed) {
				t.Fatal("a second install changed something")
			}
			h.Must("appa", "plugin", "remove", "claude-code", "--purge")
			if after := snapshot(t, h); !maps.Equal(after, before) {
				t.Fatalf("got %q\nwant %q", after, before)
			}
		})
	}
}

func TestInstallKeepsLinksEditsAndLaterEntries(t *testing.T) {
	t.Parallel()
	h := claudetest.NewHome(t, "")
	h.Write("~/dotfiles/settings.json", usersSettings)
	h.Must("/bin/sh", "-c", "mkdir ~/.claude && ln -s ../dotfiles/settings.json ~/.claude/")
	h.Plug()
	h.Write(h.Policy(), "# mine\n")
	doc, _ := jsondoc.Load(h.Settings())
	doc.Append([]string{"hooks", "PostToolUse", "0", "hooks"}, "", []byte(`{"type":"command","command":"added-later"}`))
	h.Write(h.Settings(), string(doc.Bytes()))
	h.Plug()
	h.Must("appa", "plugin", "remove", "claude-code")

	if _, err := os.Readlink(h.Settings()); err != nil || h.Read(h.Policy()) != "# mine\n" || h.Exists(h.Launcher()) || h.Exists(h.Skill()) {
		t.Fatalf("link: %v; files: %q", err, snapshot(t, h))
	}
	wantAll(t, h.Read("~/dotfiles/settings.json"), "added-later", `"zeta": 1.50`, "!appa")
}

func TestFailedInstallChangesNothing(t *testing.T) {
	for name, c := range map[string]struct{ file, text, want string }{
		"comment":          {"~/.claude/settings.json", "{\n // mine\n}", "settings.json:2:2"},
		"mistyped hooks":   {"~/.claude/settings.json", `{"hooks":{"Stop":{}}}`, "hooks.Stop must be"},
		"foreign server":   {"~/.claude.json", `{"mcpServers":{"appa":{"type":"http"}}}`, "another MCP server named appa"},
		"foreign skill":    {"~/.claude/skills/appa-guide/SKILL.md", "mine", "someone else's"},
		"foreign launcher": {"~/.local/bin/clappa", "mine", "someone else's"},
		"broken appa.toml": {"~/.config/appa/appa.toml", "[policy]\nversion = 7", "appa.toml:2:"},
		"no such folder":   {"~/.local/bin", "a file", "not a directory"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := claudetest.NewHome(t, "")
			h.Write(h.Settings(), usersSettings)
			h.Write(c.file, c.text)
			before := snapshot(t, h)
			output, code := h.Try("appa", "plugin", "install", "claude-code")
			wantAll(t, output, c.want, "nothing was changed")
			if code != 1 || !maps.Equal(snapshot(t, h), before) || h.Exists(h.Data) {
				t.Fatalf("exit %d, files %q", code, snapshot(t, h))
			}
		})
	}
}

func TestInstallTakesOverFromOpenAPPA(t *testing.T) {
	t.Parallel()
	h := claudetest.NewHome(t, recordingClaude)
	h.Write(filepath.Join(h.Config, "appa.toml"), `include = ["batteries/claude-code/appa.toml"]
[policy]
version = 2
[[policy.tool]]
name = "mcp__pay__refund"
requires = { attention = ["blocked"] }
[externals]
timeout_ms = 2000
max_body_bytes = 65536`)
	h.Write(h.Store(), "SQLite format 3")
	output, _ := h.Try("appa", "plugin", "install", "claude-code")
	wantAll(t, output, "OpenAPPA's database", "nothing was changed")
	h.Must("/bin/mv", h.Store(), "old.db")
	wantAll(t, h.Plug(), "From now on edit")
	wantAll(t, h.Plug(), "already installed", "!From now on")
	h.Write("script", hookCommandLine(h, callOf("s", "mcp__pay__refund")))
	wantAll(t, h.Must("clappa"), `"deny"`, "policy.appa:")
}

func TestPurgeSparesWhatIsNotOurs(t *testing.T) {
	t.Parallel()
	h := claudetest.NewHome(t, "")
	h.Env = append(h.Env, "APPA_CONFIG_DIR="+h.Project, "APPA_DATA_DIR=it's here")
	h.Write("thesis.txt", "years of work")
	h.Plug()
	h.Must("clappa")
	h.Must("appa", "plugin", "remove", "claude-code", "--purge")
	if left, _ := os.ReadDir(h.Project); len(left) != 1 || !h.Exists("thesis.txt") {
		t.Fatalf("left %v", left)
	}
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	h := claudetest.NewHome(t, "")
	output, code := h.Try("appa", "doctor")
	if wantAll(t, output, "is missing", "appa plugin install claude-code"); code != 1 {
		t.Fatalf("exit %d", code)
	}
	h.Plug()
	h.Must("clappa")
	wantAll(t, h.Must("appa", "doctor"), "running at unix:", "!warning")

	h.Write("~/bin/claude", "#!/bin/sh\n"+claudetest.RunsTrialHook+"echo '2.1.99 (Claude Code)'")
	h.Write("~/.claude/plugins/installed_plugins.json", `{"plugins":{"lint@m":[{"installPath":"`+h.Path("~/lint")+`"}]}}`)
	h.Write("~/lint/hooks/hooks.json", usersSettings)
	h.Write("~/lint/.claude-plugin/plugin.json", `{"hooks":["./more.json"]}`)
	h.Write("~/lint/more.json", usersSettings)
	h.Write(".claude/settings.json", usersSettings)
	h.Write(h.Policy(), h.Read(h.Policy())+"\ntool mcp/a/b { deny }\n")
	wantAll(t, h.Must("appa", "doctor"), "a PreToolUse hook in "+h.Project, "earlier version of the policy", "2.1.99 is older", "lint/hooks/hooks.json", "lint/more.json")
	h.Must("appa", "reload")
	wantAll(t, h.Must("appa", "doctor", "--json"), `"level"`, "!earlier version")

	h.Must("appa", "runtime", "stop")
	h.Write(h.Policy(), `authority a { permits attention *  via url "http://127.0.0.1:1/" token APPA_A_TOKEN }`)
	if output, code = h.Try("appa", "doctor"); code != 1 || !strings.Contains(output, "APPA_A_TOKEN") {
		t.Fatalf("a runtime that cannot start: exit %d\n%s", code, output)
	}
	output, _ = h.Try("/usr/bin/env", "APPA_RUNTIME_URL=unix:"+h.Path("none.sock"), h.Program("appa"), "doctor")
	wantAll(t, output, "unset APPA_RUNTIME_URL", "!APPA_A_TOKEN")

	h.Write(h.Policy(), "\ntool mcp/a/b { requires trust trustd }\n")
	h.Write(h.Settings(), "{}")
	output, _ = h.Try("appa", "doctor")
	wantAll(t, output, "policy.appa:2:", "lacks APPA's SessionStart hook")
}

func TestGuideWorksAsWritten(t *testing.T) {
	t.Parallel()
	h := claudetest.NewHome(t, "")
	h.Plug()
	blocks := strings.Split(string(install.Guide), "```")
	commands := ""
	for _, block := range blocks {
		if rules, ok := strings.CutPrefix(block, "appa\n"); ok {
			h.Write("DRAFT/policy.appa", h.Read(h.Policy())+rules)
		} else if lines, ok := strings.CutPrefix(block, "sh\n"); ok {
			commands += lines + "\n"
		}
	}
	commands = strings.ReplaceAll(commands, "POLICY", "DRAFT/policy.appa") + "appa battery status\nappa reload\n"
	wantAll(t, h.Must("/bin/sh", "-ec", "PATH="+install.ShellQuote(h.Bin())+":$PATH\n"+commands), "SERVER")
}
