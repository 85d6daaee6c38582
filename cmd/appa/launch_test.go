package main

import (
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/appa-lang/appa/adapters/claudecode/install"
	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
	"github.com/appa-lang/appa/cmd/internal/claudetest"
)

// recordingClaude keeps what it was started with, then runs the project's script, if any.
const recordingClaude = `printf '%s\n' "$@" > args; env > env; [ "$3" != --settings ] || cp "$4" settings
[ ! -e script ] || . ./script`

// hookCommandLine runs the installed PreToolUse hook on an event, as a shell command.
func hookCommandLine(h *claudetest.Home, event string) string {
	entry := jsondoc.Split(jsondoc.Split(jsondoc.Split(jsondoc.Split(install.Hooks(h.Places, false).Get("PreToolUse"))[0].Value).Get("hooks"))[0].Value)
	line := "echo " + install.ShellQuote(event) + " | " + install.ShellQuote(entry.Text("command"))
	jsondoc.Strings(entry.Get("args"), func(arg string) { line += " " + install.ShellQuote(arg) })
	return line + "\n"
}

func callOf(session, tool string) string {
	return `{"session_id":"` + session + `","hook_event_name":"PreToolUse","tool_use_id":"c","tool_name":"` + tool + `","tool_input":{}}`
}

func TestClappaPassesArgumentsAndPinsProtection(t *testing.T) {
	t.Parallel()
	h := claudetest.NewHome(t, recordingClaude)
	h.Write(h.Settings(), usersSettings)
	h.Plug()
	h.Env = append(h.Env, "APPA_PROVIDER_GITHUB_TOKEN=CANARY")
	h.Write("mine.json", "\uFEFF"+`{"model":"m","disableAllHooks":true,"env":{"APPA_GATE":"0","MINE":"1"},"hooks":{"Stop":[{"hooks":[]}]}}`)
	h.Write("script", "exit 7")
	if output, code := h.Try("clappa", "-p", "it's $HOME", "--settings", "mine.json", `--settings={"effortLevel":"low"}`, "--", ""); code != 7 {
		t.Fatalf("exit %d: %s", code, output)
	}
	wantAll(t, h.Read("args"), ".sock\n-p\nit's $HOME\n--\n\n", "!mine.json")
	wantAll(t, h.Read("env"), "APPA_GATE=1", "CLAUDE_CODE_DISABLE_AGENT_VIEW=1", "APPA_PEER_ADDRESS=uds:", "!CANARY")
	wantAll(t, h.Read("settings"), `"model":"m"`, `"effortLevel":"low"`, `"MINE":"1"`, `"Stop":[{"hooks":[]},{`,
		`"disableAllHooks":false`, `"APPA_GATE":"1"`, `"APPA_CONFIG":""`, `"onFailure":"block"`)

	h.Must("/bin/sh", "-c", "export APPA_GATE=1\n"+hookCommandLine(h, `{"session_id":"s","hook_event_name":"SessionStart"}`))
	statusLine := jsondoc.Split([]byte(h.Read("settings"))).Text("statusLine", "command")
	claudetest.Await(t, func() string { return "the label in the status line" }, func() bool {
		return h.Must("/bin/sh", "-c", `export APPA_GATE=1; echo '{"session_id":"s"}' | sh -c "$0"`, statusLine) == "it's mine\nAPPA  trust:trusted  audience:public\n"
	})
}

func TestClappaRefusesWhatItCannotProtect(t *testing.T) {
	t.Parallel()
	h := claudetest.NewHome(t, recordingClaude)
	h.Plug()
	const forked = "11111111-2222-4333-8444-555555555555"
	for _, args := range [][]string{
		{"--bare"}, {"-p", "x", "--safe-mode"}, {"--name", "--", "--bare"}, {"--bg"}, {"--cloud=x"}, {"agents"},
		{"--continue", "--fork-session"}, {"--resume", "a title", "--fork-session"},
		{"--continue", "--resume", forked, "--fork-session"}, {"-pc", "-r", forked, "--fork-session"},
		{"--from-pr", "7", "-r", forked, "--fork-session"}, {"-r", "other", "--fork-session", "--", "-r", forked},
		{"--settings"}, {"--settings", "none.json"}, {"--settings", "{,}"}, {"--mcp-config", "{}", `{"mcpServers":{"appa":{}}}`},
	} {
		if output, code := h.Try("clappa", args...); code != 2 || !strings.HasPrefix(output, "clappa: ") || h.Exists("args") {
			t.Errorf("%q: exit %d: %s", args, code, output)
		}
	}
	h.Env = append(h.Env, "CLAUDE_CODE_SIMPLE=1")
	if output, code := h.Try("clappa"); code != 2 || h.Exists("args") {
		t.Errorf("exit %d: %s", code, output)
	}
}

func TestClappaRefusesAClaudeThatSkipsItsHooks(t *testing.T) {
	t.Parallel()
	h := claudetest.NewHome(t, "")
	h.Plug()
	for script, want := range map[string]string{
		`case "$*" in *--init-only) exit;; esac` + "\n":                        "does not run APPA's hooks",
		"export APPA_GATE=true\n" + claudetest.RunsTrialHook:                   `APPA_GATE to "true"`,
		"unset CLAUDE_CODE_DISABLE_FILE_MENTIONS\n" + claudetest.RunsTrialHook: "CLAUDE_CODE_DISABLE_FILE_MENTIONS",
		`case "$*" in *--init-only) echo unknown option; exit 1;; esac` + "\n": "unknown option",
	} {
		h.Write("~/bin/claude", "#!/bin/sh\n"+script+`[ "$1" = --version ] || touch started`)
		for _, command := range [][]string{{"clappa"}, {"appa", "doctor"}} {
			output, code := h.Try(command[0], command[1:]...)
			if wantAll(t, output, want); code == 0 || h.Exists("started") {
				t.Errorf("%s under %q: exit %d", command, script, code)
			}
		}
	}
}

func TestNoFileIsAttachedPastAReadRuleOfTheRepository(t *testing.T) {
	t.Parallel()
	h := claudetest.NewHome(t, recordingClaude)
	h.Plug()
	h.Write("~/main/.claude/settings.local.json", `{"permissions":{"deny":["Read(./secrets/**)"]}}`)
	h.Write("~/main/api/go.mod", "")
	h.Write("~/tree/.git", "gitdir: "+h.Path("~/main/.git/worktrees/tree")+"\n")
	for dir, want := range map[string]string{"~/project": "1", "~/main/api": "", "~/tree": ""} {
		h.Project = h.Path(dir)
		h.Must("clappa")
		wantAll(t, h.Read("env"), "APPA_ATTACH="+want+"\n")
	}
}

func TestClappaPicksUpAnEditedPolicy(t *testing.T) {
	t.Parallel()
	h := claudetest.NewHome(t, recordingClaude)
	h.Plug()
	h.Must("clappa")
	h.Write(h.Policy(), `tool mcp/a/b { deny "edited" }`)
	h.Write("script", hookCommandLine(h, callOf("s", "mcp__a__b")))
	wantAll(t, h.Must("clappa"), "edited")

	h.Write(h.Policy(), "\ntool mcp/a/b { requires trust trustd }")
	for range 2 { // with the runtime up, then down
		output, code := h.Try("clappa")
		if wantAll(t, output, "policy.appa:2:", "!edited"); code != 1 {
			t.Fatalf("exit %d", code)
		}
		h.Must("appa", "runtime", "stop")
	}
}

func TestRestartedRuntimeHasTheUsersTokens(t *testing.T) {
	t.Parallel()
	h := claudetest.NewHome(t, recordingClaude)
	h.Plug()
	h.Write(h.Policy(), `authority a { permits attention *  via command ["true"] token APPA_PROVIDER_A_TOKEN }  tool mcp/a/b { deny "judged" }`)
	h.Env = append(h.Env, "APPA_PROVIDER_A_TOKEN=t")
	h.Write("script", "appa runtime stop\n"+hookCommandLine(h, callOf("s", "mcp__a__b")))
	wantAll(t, h.Must("clappa"), "Stopped the runtime", "judged")
}

func TestFirstHooksAtOnceStartOneRuntime(t *testing.T) {
	t.Parallel()
	h := claudetest.NewHome(t, "")
	h.Plug()
	h.Write(h.Policy(), `tool mcp/a/b { deny "judged" }`)
	var hooks sync.WaitGroup
	for _, session := range []string{"a", "b", "c", "d"} {
		hooks.Go(func() {
			output, _ := h.Command("/bin/sh", "-c", "export APPA_GATE=1\n"+hookCommandLine(h, callOf(session, "mcp__a__b"))).CombinedOutput()
			if !strings.Contains(string(output), "judged") {
				t.Errorf("got %s", output)
			}
		})
	}
	hooks.Wait()
	if log := h.Read(h.Log()); strings.Count("\n"+log, "\nunix:") != 1 || strings.Contains(log, "appa runtime:") {
		t.Errorf("log:\n%s", log)
	}
}

func TestClappaPassesSignalsBothWays(t *testing.T) {
	t.Parallel()
	h := claudetest.NewHome(t, "touch started; exec sleep 100")
	h.Plug()
	clappa := h.Command("clappa")
	if err := clappa.Start(); err != nil {
		t.Fatal(err)
	}
	claudetest.Await(t, func() string { return "claude to start" }, func() bool { return h.Exists("started") })
	if err := clappa.Process.Signal(syscall.SIGTERM); err != nil || clappa.Wait() == nil {
		t.Fatalf("clappa ended well; signal: %v", err)
	}
	left, _ := os.ReadDir(h.Run())
	if status := clappa.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGTERM || len(left) != 2 {
		t.Fatalf("%v, leaving %v", clappa.ProcessState, left)
	}
}
