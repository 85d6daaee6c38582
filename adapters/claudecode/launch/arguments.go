package launch

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/adapters/claudecode"
	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
)

// Refusal is a way of starting Claude Code that cannot be protected.
type Refusal struct{ error }

func refuse(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

// request is what the user asked for.
type request struct {
	args       []string       // to pass on
	settings   jsontext.Value // each --settings, merged; nil if there is none
	forkedFrom string
	ownSocket  bool
	limitsRead bool // a flag denies some reads
}

// picksConversation reports whether a flag names an earlier conversation, also in a run of short ones such as -pc.
func picksConversation(flag string) bool {
	short := strings.HasPrefix(flag, "-") && !strings.HasPrefix(flag, "--")
	return flag == "--resume" || flag == "--continue" || flag == "--from-pr" || short && strings.ContainsAny(flag, "cr")
}

// parse looks at every argument, also after "--": only Claude Code knows which of its flags take that as a value.
func parse(args []string) (request, error) {
	var r request
	var resumes string
	sources := 0
	if len(args) > 0 && slices.Contains([]string{"agents", "attach", "remote-control", "rc"}, args[0]) {
		return r, refuse("`%s` reaches sessions that run elsewhere, where they cannot be checked", args[0])
	}
	for i := 0; i < len(args); i++ {
		name, value, joined := strings.Cut(args[i], "=")
		values := []string{value}
		if !joined {
			values = operands(args[i+1:])
		}
		if picksConversation(name) {
			sources++
		}
		switch name {
		case "--bare", "--safe-mode":
			return r, refuse("%s turns the hooks off; use plain claude for an unprotected session", name)
		case "--bg", "--background", "--cloud", "--remote", "--environment", "--desktop", "--tmux":
			return r, refuse("%s moves the session out of this launch, where it cannot be checked", name)
		case "--teleport":
			return r, refuse("%s brings in a conversation that was not checked", name)
		case "--messaging-socket-path":
			r.ownSocket = true
		case "--disallowedTools", "--disallowed-tools", "--tools", "--restricted":
			r.limitsRead = true
		case "--resume", "-r":
			resumes = strings.Join(values[:min(len(values), 1)], "")
		case "--mcp-config":
			for _, config := range values {
				if doc, err := open(name, config); err == nil && doc.Get("mcpServers", claudecode.ServerName) != nil {
					return r, refuse("--mcp-config defines a server named appa, which is OpenAPPA's name; give it another")
				}
			}
		case "--settings":
			if len(values) == 0 {
				return r, refuse("--settings needs a file or a JSON object")
			}
			doc, err := open(name, values[0])
			if err != nil {
				return r, Refusal{err}
			}
			// Of two --settings Claude Code keeps only the last.
			if r.settings = jsondoc.Merge(r.settings, doc.Get()); !joined {
				i++
			}
			continue
		}
		r.args = append(r.args, args[i])
	}
	if slices.Contains(args, "--fork-session") {
		// Of several, Claude Code would fork one and the label come from another.
		if sources != 1 || !regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`).MatchString(resumes) {
			return r, refuse("--fork-session needs one --resume SESSION-ID and no --continue, so that the fork can start from that session's label")
		}
		r.forkedFrom = resumes
	}
	return r, nil
}

// operands are the arguments up to the next flag.
func operands(args []string) []string {
	if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") }); i >= 0 {
		return args[:i]
	}
	return args
}

// open reads a flag's value, which is JSON or the name of a file.
func open(flag, value string) (*jsondoc.Document, error) {
	if strings.HasPrefix(strings.TrimSpace(value), "{") {
		return jsondoc.Open(flag, []byte(value))
	}
	if info, err := os.Stat(value); err == nil && flag == "--mcp-config" && !info.Mode().IsRegular() {
		return nil, errors.New("reading a pipe would leave nothing for Claude Code")
	}
	data, err := os.ReadFile(value)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return jsondoc.Open(value, data)
}

// checkEnvironment refuses the variables that do what --bare and --safe-mode do.
func checkEnvironment(getenv func(string) string) error {
	for _, name := range hookSwitches {
		if isOn(getenv(name)) {
			return refuse("%s turns the hooks off; unset it", name)
		}
	}
	if getenv("APPA_RUNTIME_URL") != "" && getenv("APPA_TOKEN") != "" {
		return refuse("APPA_TOKEN would be within the agent's reach; serve that runtime on a private unix: socket instead")
	}
	return nil
}

func isOn(value string) bool {
	return !slices.Contains([]string{"", "0", "false", "no", "off"}, strings.ToLower(strings.TrimSpace(value)))
}

var hookSwitches = []string{"CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"}
