package hook

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/appa-lang/appa/adapters/wire"
)

const checkout = `"tool_name":"Bash","tool_use_id":"c1","tool_input":{"command":"git checkout other"}`

// guardingRig has a project with settings, under a policy that lets no Edit through.
func guardingRig(t *testing.T) *rig {
	r := newRig(t)
	r.write(".claude/settings.json", "{}")
	r.write(".claude/hooks/lint.sh", "true")
	r.decide = func(ev *wire.Event) wire.Reply {
		if ev.Kind == wire.ToolCall && ev.Tool == "Edit" {
			return wire.Reply{Decision: wire.DenyCall}
		}
		return wire.Reply{}
	}
	return r
}

func TestCommandThatChangesSettingsEndsTheTurn(t *testing.T) {
	for _, c := range []struct {
		name, text string
		ends       bool
	}{
		{".claude/settings.json", `{"hooks":{}}`, true},
		{".claude/settings.json", "", true},
		{".claude/settings.json", "{}", false},
		{".mcp.json", "{}", true},
		{".claude/hooks/lint.sh", "false", true},
		{".claude/hooks/runs.log", "ran", false},
		{localSettings, `{"permissions":{"allow":["Bash(git:*)"],"deny":[]}}`, false},
		{localSettings, `{"permissions":{"defaultMode":"bypassPermissions"}}`, true},
		{localSettings, `{"env":{"A":"b"}}`, true},
	} {
		for _, ending := range [][]string{
			{"PostToolUse", checkout, `"tool_response":{}`},
			{"PostToolUseFailure", checkout, `"error":"x"`},
			{"PostToolBatch", `"tool_calls":[{` + checkout + `}]`},
		} {
			r := guardingRig(t)
			r.passes(r.hook("PreToolUse", checkout))
			if r.write(c.name, c.text); c.text == "" {
				os.Remove(filepath.Join(r.dir, c.name))
			}
			if o := r.hook(ending[0], ending[1:]...); strings.Contains(o.Text("stopReason"), c.name) != c.ends {
				t.Errorf("%s as %s, at %s: %s", c.name, c.text, ending[0], o.stdout)
			}
		}
	}
}

func TestOnlyACommandsChangeIsKeptFromLoading(t *testing.T) {
	r := guardingRig(t)
	load := func(fields ...string) outcome {
		return r.hook("ConfigChange", append(fields, `"source":"project_settings"`)...)
	}
	r.hook("PreToolUse", checkout)
	r.write(".claude/settings.json", `{"by":"the command"}`)
	r.blocks(load())
	r.hook("PostToolUse", checkout, `"tool_response":{}`)
	r.blocks(load())
	r.write(".claude/settings.json", `{"by":"the person"}`)
	r.passes(load())

	r.hook("PreToolUse", checkout, `"prompt_id":"interrupted"`)
	r.write(".claude/settings.json", `{"by":"the person, later"}`)
	r.passes(load(`"prompt_id":"next"`))
}

func TestApprovedOrUnguardedChangeGoesThrough(t *testing.T) {
	r := guardingRig(t)
	change := func(text string) outcome {
		r.passes(r.hook("PreToolUse", checkout))
		r.write(".mcp.json", text)
		return r.hook("PostToolUse", checkout, `"tool_response":{}`)
	}
	guard := r.decide
	stopFor := func(mark string) {
		r.on(wire.ToolCall, wire.Reply{Decision: wire.DenyCall, Reasons: []wire.Reason{{Kind: "attention", Value: mark}}})
		r.blocks(r.hook("PreToolUse", checkout))
		r.decide = guard
	}
	stopFor("publish")
	unasked := change("0")
	r.check(unasked.Text("stopReason") != "", unasked)
	stopFor("configuration")
	r.passes(change("1"))
	second := change("2")
	r.check(second.Text("stopReason") != "", second)
	r.decide = nil
	r.passes(change("3"))
}
