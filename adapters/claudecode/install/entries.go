package install

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/adapters/claudecode"
	"github.com/appa-lang/appa/adapters/claudecode/hook"
	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
)

var events = []struct {
	name, matcher  string
	gates, turnEnd bool
}{
	{name: "SessionStart"},
	{name: "InstructionsLoaded"},
	{name: "UserPromptSubmit", gates: true},
	{name: "PreToolUse", matcher: "*", gates: true},
	{name: "PostToolUse", matcher: "*"},
	{name: "PostToolUseFailure", matcher: "*"},
	{name: "PermissionDenied", matcher: "*"},
	{name: "PostToolBatch", gates: true},
	{name: "ConfigChange", matcher: "project_settings|local_settings"},
	{name: "SubagentStart"},
	{name: "SubagentStop"},
	{name: "ElicitationResult", matcher: claudecode.ServerName},
	{name: "Stop", turnEnd: true},
	{name: "StopFailure", turnEnd: true},
	{name: "SessionEnd", turnEnd: true},
}

// Command is a hook that runs a program directly. A project can silence one that goes through a shell.
func Command(program string, args ...string) jsondoc.Members {
	quoted := make([]jsontext.Value, len(args))
	for i, arg := range args {
		quoted[i] = jsondoc.Quote(arg)
	}
	return jsondoc.Members{}.WithText("type", "command").WithText("command", program).With("args", jsondoc.Array(quoted...))
}

// Hooks is the "hooks" setting. Claude Code runs an entry that it finds in two places
// once, so a launch repeats the installed ones and adds that their failure blocks.
// The installed ones must not say so, or a missing program would block plain claude.
func Hooks(p claudecode.Places, failureBlocks bool) jsondoc.Members {
	var hooks jsondoc.Members
	for _, event := range events {
		args := []string{"--deployment-url", p.URL(), "--data-dir", p.Data, "--config", p.Policy(), "--ensure-runtime"}
		patience := hook.Patience
		if event.turnEnd {
			args[len(args)-1], patience = "--turn-end", hook.TurnEndPatience
		}
		entry := Command(p.Program("appa-hook"), args...).With("timeout", jsontext.Value(strconv.Itoa(int(patience/time.Second)+10)))
		if event.gates && failureBlocks {
			entry = entry.WithText("onFailure", "block")
		}
		var group jsondoc.Members
		if event.matcher != "" {
			group = group.WithText("matcher", event.matcher)
		}
		hooks = hooks.With(event.name, jsondoc.Array(group.With("hooks", jsondoc.Array(entry.Object())).Object()))
	}
	return hooks
}

// Server is the entry of APPA's MCP server.
func Server(p claudecode.Places) jsondoc.Members {
	return Command(p.Program("appa"), "mcp", "--data-dir", p.Data).WithText("type", "stdio").With("alwaysLoad", jsondoc.Bool(true))
}

// runs knows our entries by program and first argument, so also those of a data folder that has moved.
func runs(entry jsontext.Value, program, firstArgument string) bool {
	fields := jsondoc.Split(entry)
	args := jsondoc.Split(fields.Get("args"))
	return filepath.Base(fields.Text("command")) == program && len(args) > 0 && jsondoc.Text(args[0].Value) == firstArgument
}

func isOurHook(entry jsontext.Value) bool   { return runs(entry, "appa-hook", "--deployment-url") }
func isOurServer(entry jsontext.Value) bool { return runs(entry, "appa", "mcp") }

// settings is one of Claude Code's files while it is edited.
type settings struct {
	*jsondoc.Document
	path string
	// kept are the empty containers that the user had before the install, which removal leaves in place.
	kept *[]string
}

func (s settings) key(path []string) string {
	return strings.Join(append([]string{filepath.Base(s.path)}, path...), "/")
}

func (s settings) empty(path ...string) bool {
	value := s.Get(path...)
	return value != nil && len(jsondoc.Split(value)) == 0
}

// container makes sure that path holds an object or an array, as blank is.
func (s settings) container(blank string, path ...string) error {
	switch value := s.Get(path...); {
	case value == nil:
		s.Append(path[:len(path)-1], path[len(path)-1], jsontext.Value(blank))
	case value[0] != blank[0]:
		return fmt.Errorf("%s: %s must be like %s", s.path, strings.Join(path, "."), blank)
	default:
		s.keepIfEmpty(path...)
	}
	return nil
}

func (s settings) keepIfEmpty(path ...string) {
	if s.empty(path...) && !slices.Contains(*s.kept, s.key(path)) {
		*s.kept = append(*s.kept, s.key(path))
	}
}

// vacated reports whether a container is left empty, and was ours.
func (s settings) vacated(path ...string) bool {
	return s.empty(path...) && !slices.Contains(*s.kept, s.key(path))
}

func (s settings) addHooks(p claudecode.Places) error {
	if err := s.container("{}", "hooks"); err != nil {
		return err
	}
	for _, event := range Hooks(p, false) {
		if s.hasHook(event) {
			continue
		}
		if err := s.container("[]", "hooks", event.Name); err != nil {
			return err
		}
		s.dropHook(event.Name)
		s.Append([]string{"hooks", event.Name}, "", jsondoc.Split(event.Value)[0].Value)
	}
	return nil
}

func (s settings) hasHook(event jsondoc.Member) bool {
	want := jsondoc.Split(event.Value)[0].Value
	return slices.ContainsFunc(jsondoc.Split(s.Get("hooks", event.Name)), func(group jsondoc.Member) bool { return jsondoc.Equal(group.Value, want) })
}

func (s settings) dropHook(event string) (dropped bool) {
	for g, group := range slices.Backward(jsondoc.Split(s.Get("hooks", event))) {
		entries := jsondoc.Split(jsondoc.Split(group.Value).Get("hooks"))
		left := len(entries)
		for e, entry := range slices.Backward(entries) {
			if !isOurHook(entry.Value) {
				continue
			}
			dropped, left = true, left-1
			if left > 0 {
				s.Delete("hooks", event, strconv.Itoa(g), "hooks", strconv.Itoa(e))
			} else {
				s.Delete("hooks", event, strconv.Itoa(g))
			}
		}
	}
	return dropped
}

func (s settings) dropHooks() (dropped bool) {
	for _, event := range slices.Backward(jsondoc.Split(s.Get("hooks"))) {
		if s.dropHook(event.Name) {
			if dropped = true; s.vacated("hooks", event.Name) {
				s.Delete("hooks", event.Name)
			}
		}
	}
	if dropped && s.vacated("hooks") {
		s.Delete("hooks")
	}
	return dropped
}

func (s settings) addServer(p claudecode.Places) error {
	want, present := Server(p).Object(), s.Get("mcpServers", claudecode.ServerName)
	if jsondoc.Equal(present, want) {
		return nil
	} else if present != nil && !isOurServer(present) {
		return fmt.Errorf("%s has another MCP server named appa: remove it with `claude mcp remove --scope user appa`", s.path)
	}
	if err := s.container("{}", "mcpServers"); err != nil {
		return err
	}
	s.Delete("mcpServers", claudecode.ServerName)
	s.Append([]string{"mcpServers"}, claudecode.ServerName, want)
	return nil
}

func (s settings) dropServer() bool {
	if !isOurServer(s.Get("mcpServers", claudecode.ServerName)) {
		return false
	}
	if s.Delete("mcpServers", claudecode.ServerName); s.vacated("mcpServers") {
		s.Delete("mcpServers")
	}
	return true
}
