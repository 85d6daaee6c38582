package launch

import (
	"os"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/adapters/claudecode"
	"github.com/appa-lang/appa/adapters/claudecode/install"
	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
)

// pinned are the variables that protection rests on. They go into --settings as well, as
// a project's settings beat the process's environment; so even the empty ones are set.
func (s *session) pinned() jsondoc.Members {
	attach := ""
	if !s.limitsRead && !s.hasReadRule() {
		attach = "1"
	}
	env := jsondoc.Members{}.
		WithText("APPA_GATE", "1").
		WithText("APPA_LAUNCH", s.id).
		WithText("APPA_PEER_ADDRESS", s.address).
		WithText("APPA_FORKED_FROM", s.forkedFrom).
		WithText("APPA_ATTACH", attach).
		WithText("APPA_RUNTIME_URL", os.Getenv("APPA_RUNTIME_URL")).
		WithText("APPA_CONFIG", "").
		WithText("APPA_CONFIG_DIR", s.places.Config).
		WithText("APPA_DATA_DIR", s.places.Data).
		WithText("APPA_INSTALL_DIR", s.places.Install).
		WithText("CLAUDE_CODE_DISABLE_AGENT_VIEW", "1").
		WithText("CLAUDE_CODE_DISABLE_FILE_MENTIONS", "1").
		WithText("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", "0")
	for _, name := range hookSwitches {
		env = env.WithText(name, "")
	}
	return env
}

// hasReadRule reports whether Claude Code's own permissions limit Read. The hook cannot apply those, so it then attaches no @file.
func (s *session) hasReadRule() (found bool) {
	dir, _ := os.Getwd()
	layers := []jsontext.Value{s.settings}
	for _, path := range s.places.SettingsFiles(dir) {
		if doc, err := jsondoc.Load(path); err == nil {
			layers = append(layers, doc.Get())
		}
	}
	for _, layer := range layers {
		for _, list := range []string{"deny", "ask"} {
			jsondoc.Strings(jsondoc.Split(layer).Get("permissions", list), func(rule string) { found = found || strings.HasPrefix(rule, "Read") })
		}
	}
	return found
}

// environment is the user's without APPA's variables, which hold the policy's tokens, and with the pinned ones.
func (s *session) environment(pinned jsondoc.Members) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "APPA_") })
	for _, variable := range pinned {
		env = append(env, variable.Name+"="+jsondoc.Text(variable.Value))
	}
	// For /appa-guide, which runs appa and appac.
	return append(env, "PATH="+s.places.Bin()+string(os.PathListSeparator)+os.Getenv("PATH"))
}

// merged is the user's --settings with ours on top.
func (s *session) merged(pinned jsondoc.Members) jsondoc.Members {
	ownTools := jsondoc.Array(jsondoc.Quote("mcp__" + claudecode.ServerName))
	ours := jsondoc.Members{}.
		With("disableAllHooks", jsondoc.Bool(false)).
		With("disableSkillShellExecution", jsondoc.Bool(true)).
		With("env", pinned.Object()).
		With("hooks", install.Hooks(s.places, true).Object()).
		With("permissions", jsondoc.Members{}.With("allow", ownTools).Object()).
		With("statusLine", s.statusLine().Object())
	return jsondoc.Split(jsondoc.Merge(s.settings, ours.Object()))
}

// statusLine shows the label, below the user's own status line if they have one.
func (s *session) statusLine() jsondoc.Members {
	theirs := jsondoc.Split(s.settings).Get("statusLine")
	if doc, err := jsondoc.Load(s.places.Settings()); err == nil && theirs == nil {
		theirs = doc.Get("statusLine")
	}
	line := jsondoc.Split(theirs)
	command := install.ShellQuote(s.places.Program("appa-hook")) + " --status-line --deployment-url " + install.ShellQuote(s.places.URL())
	if first := line.Text("command"); first != "" {
		command = `input=$(cat); printf '%s\n' "$(printf '%s\n' "$input" | eval ` + install.ShellQuote(first) + `)"; printf '%s\n' "$input" | ` + command
	}
	return line.WithText("type", "command").WithText("command", command)
}

// servers is for --mcp-config, the one source that a project's server of the same name does not shadow.
func (s *session) servers(pinned jsondoc.Members) jsondoc.Members {
	server := install.Server(s.places).With("env", pinned.Object())
	return jsondoc.Members{}.With("mcpServers", jsondoc.Members{}.With(claudecode.ServerName, server.Object()).Object())
}
