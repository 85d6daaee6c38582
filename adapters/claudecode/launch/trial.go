package launch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/appa-lang/appa/adapters/claudecode"
	"github.com/appa-lang/appa/adapters/claudecode/install"
	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
)

// Check fails if a launch with no arguments would be refused.
func Check(places claudecode.Places) (err error) {
	s := &session{places: places, id: newID(), claude: "claude"}
	if err := checkEnvironment(os.Getenv); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp("", "appa-trial-"); err != nil {
		return err
	}
	defer os.RemoveAll(s.dir)
	return s.checkHooksRun(s.pinned())
}

// checkHooksRun starts Claude Code once with no conversation, to see a hook run with the pinned variables. Managed settings,
// a wrapper script or one mistyped value can each turn all hooks off without a word, and only Claude Code knows them all.
func (s *session) checkHooksRun(pinned jsondoc.Members) error {
	seen, err := s.trial(s.merged(pinned), pinned)
	if err != nil {
		return err
	}
	if seen == nil {
		if s.settings != nil {
			// Only if hooks run without the user's settings are those to blame.
			if control, _ := s.trial(nil, pinned); control != nil {
				return refuse("a value in your --settings is mistyped, so Claude Code would skip them, and the hooks with them; plain claude says which")
			}
		}
		return refuse("Claude Code does not run APPA's hooks here, so nothing would be checked. Managed settings can forbid them " +
			"(disableAllHooks, allowManagedHooksOnly, strictPluginOnlyCustomization), and so can a script that wraps claude")
	}
	for i, variable := range pinned {
		got, want := seen[i], jsondoc.Text(variable.Value)
		if got != want && (strings.HasPrefix(variable.Name, "APPA_") || isOn(got) != isOn(want)) {
			return refuse("managed settings, or a script that wraps claude, set %s to %q, and protection needs %q", variable.Name, got, want)
		}
	}
	return nil
}

// trial returns the values that a hook finds in the pinned variables, or nil if it does not run.
func (s *session) trial(settings, pinned jsondoc.Members) ([]string, error) {
	proof, script := filepath.Join(s.dir, "hook-ran"), `printf > "$0" '%s\0'`
	for _, variable := range pinned {
		script += ` "$` + variable.Name + `"`
	}
	probe := jsondoc.Members{}.With("hooks", jsondoc.Array(install.Command("/bin/sh", "-c", script, proof).Object()))
	hooks := jsondoc.Split(settings.Get("hooks")).Without("SessionEnd", "Setup", "InstructionsLoaded").With("SessionStart", jsondoc.Array(probe.Object()))
	path, err := s.write("trial.json", settings.With("hooks", hooks.Object()))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	// The user's own settings are left out, so that their hooks do not run twice. Their variables may say how to reach the server of managed settings.
	claude := exec.CommandContext(ctx, s.claude, "--settings", path, "--setting-sources", "", "--strict-mcp-config", "--init-only")
	variables := pinned
	if own, err := jsondoc.Load(s.places.Settings()); err == nil {
		variables = jsondoc.Split(jsondoc.Merge(own.Get("env"), pinned.Object()))
	}
	claude.Env, claude.WaitDelay = s.environment(variables), time.Second
	output, err := claude.CombinedOutput()
	written, unread := os.ReadFile(proof)
	if seen := strings.Split(string(written), "\x00"); errors.Join(unread, os.Remove(proof)) == nil && len(seen) > len(pinned) {
		return seen, nil
	} else if err != nil {
		return nil, fmt.Errorf("claude did not start: %w\n%s", err, bytes.TrimSpace(output))
	}
	return nil, nil
}
