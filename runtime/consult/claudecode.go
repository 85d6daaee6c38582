package consult

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/vm"
)

// claudeCode asks a fresh `claude -p` in an empty folder. It has no tools, no
// MCP servers and no hooks, so it can neither act nor come back to this runtime.
func (s *Services) claudeCode(settings vm.Model) completer {
	program := cmp.Or(settings.Command, "claude")
	if strings.Contains(program, "/") && !filepath.IsAbs(program) {
		program = filepath.Join(s.options.Dir, program)
	}
	// Safe mode also turns off plugins and memory files.
	// Even with no tools, it would read each @file that the artifact names and show it to the model.
	switches := map[string]string{
		"CLAUDE_CODE_SAFE_MODE": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
		"CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1", "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
	}
	env := environWithout("APPA_", "CLAUDECODE=") // which marks a nested session
	for name, value := range switches {
		env = append(env, name+"="+value)
	}
	// The user's settings are read, since they may hold the login and the gateway that all requests must go through.
	// These outrank them. With verbose, the output would be a list of messages.
	overrides, _ := json.Marshal(object{"disableAllHooks": true, "verbose": false, "env": switches}, mendText)
	return func(ctx context.Context, p prompt, running slots, limit int) ([]byte, error) {
		schema, err := json.Marshal(p.schema, mendText)
		if err != nil {
			return nil, errQuestion
		}
		argv := []string{
			program, "-p", "--model", settings.Name, "--output-format", "json", "--json-schema", string(schema), "--system-prompt", p.system,
			"--tools", "", "--strict-mcp-config", "--setting-sources", "user", "--settings", string(overrides), "--no-session-persistence",
		}
		output, err := running.run(ctx, func() ([]byte, error) {
			dir, err := os.MkdirTemp("", "appa-consult-")
			if err != nil {
				return nil, err
			}
			defer os.RemoveAll(dir)
			// The artifact goes by standard input, where other users cannot list it.
			return process{argv: argv, env: env, dir: dir}.run(ctx, []byte(p.user), limit)
		})
		if _, failed := errors.AsType[exited](err); failed {
			return nil, fmt.Errorf("%w; check that it is logged in", err)
		} else if err != nil {
			return nil, err
		}
		var result struct {
			IsError bool           `json:"is_error"`
			Answer  jsontext.Value `json:"structured_output"`
		}
		if json.Unmarshal(output, &result) != nil || result.IsError || result.Answer == nil {
			return nil, errors.New("claude gave no structured output")
		}
		return result.Answer, nil
	}
}
