// Package claudetest installs APPA in a scratch home, and runs Claude Code there against a scripted model.
//
// Nothing of the real home or environment is used, and nothing leaves the machine.
package claudetest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/appa-lang/appa/adapters/claudecode"
	"github.com/appa-lang/appa/adapters/claudecode/link"
	"github.com/appa-lang/appa/cmd/internal/e2e"
)

// patience is far beyond what any step takes on a loaded machine.
const patience = 2 * time.Minute

// Home is a user's home with a project in it. A runtime that runs there is stopped when the test ends.
type Home struct {
	claudecode.Places
	Dir, Project string
	Env          []string

	t *testing.T
}

// RunsTrialHook is a line of a script that does in clappa's trial what Claude Code does: it runs the hook that it is given.
const RunsTrialHook = `case "$*" in *--init-only) eval "$(grep -o 'printf > [^,]*' "$2" | sed 's/"$//; s/\\\(.\)/\1/g; s/$0/${2%trial.json}hook-ran/')"; exit;; esac` + "\n"

// NewHome makes a home whose `claude` passes clappa's trial, and is otherwise this shell script.
func NewHome(t *testing.T, claude string) *Home {
	t.Helper()
	return newHome(t, RunsTrialHook+claude)
}

func newHome(t *testing.T, claude string) *Home {
	t.Helper()
	dir, err := filepath.EvalSymlinks(e2e.Folder(t, nil))
	if err != nil {
		t.Fatal(err)
	}
	h := &Home{t: t, Dir: dir, Project: filepath.Join(dir, "project")}
	for _, name := range []string{"project", "tmp", "xdg"} {
		if err := os.Mkdir(filepath.Join(dir, name), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	h.Write("~/bin/claude", "#!/bin/sh\n"+claude+"\n")
	h.Env = []string{
		"HOME=" + dir, "TMPDIR=" + dir + "/tmp", "XDG_RUNTIME_DIR=" + dir + "/xdg", "LANG=C.UTF-8", "SHELL=/bin/bash",
		"PATH=" + dir + "/bin:" + dir + "/.local/bin:/usr/bin:/bin",
	}
	if h.Places, err = claudecode.Locate(func(name string) string { return map[string]string{"HOME": dir}[name] }); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _, err := (link.Runtime{URL: h.URL()}).Stop(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Logf("runtime log:\n%s", h.Read(h.Log()))
		}
		_ = os.RemoveAll(h.Run())
	})
	return h
}

// Path resolves a name against the project, or with "~/" against the home.
func (h *Home) Path(name string) string {
	if inHome, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(h.Dir, inHome)
	} else if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(h.Project, name)
}

// Write writes a file and its folders.
func (h *Home) Write(name, text string) {
	h.t.Helper()
	e2e.Write(h.t, h.Path(name), text)
}

// Read returns a file's text, or "" if there is none.
func (h *Home) Read(name string) string {
	data, _ := os.ReadFile(h.Path(name))
	return string(data)
}

// Exists reports whether there is such a file.
func (h *Home) Exists(name string) bool {
	_, err := os.Lstat(h.Path(name))
	return err == nil
}

// Command prepares a program to run in the project. appa and appac are the built ones, clappa and claude the home's.
func (h *Home) Command(program string, args ...string) *exec.Cmd {
	switch program {
	case "appa", "appac":
		program = e2e.Bin(h.t, program)
	case "clappa":
		program = h.Launcher()
	case "claude":
		program = h.Path("~/bin/claude")
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	h.t.Cleanup(cancel)
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Env, command.WaitDelay = h.Project, slices.Clone(h.Env), 5*time.Second
	return command
}

// Try runs a program, and returns all that it printed and its exit code.
func (h *Home) Try(program string, args ...string) (string, int) {
	h.t.Helper()
	command := h.Command(program, args...)
	output, err := command.CombinedOutput()
	if command.ProcessState == nil {
		h.t.Fatal(err)
	}
	return string(output), command.ProcessState.ExitCode()
}

// Must is Try for a program that has to succeed.
func (h *Home) Must(program string, args ...string) string {
	h.t.Helper()
	output, code := h.Try(program, args...)
	if code != 0 {
		h.t.Fatalf("%s %q exited with %d:\n%s", program, args, code, output)
	}
	return output
}

// Plug runs `appa plugin install claude-code`.
func (h *Home) Plug() string {
	h.t.Helper()
	return h.Must("appa", "plugin", "install", "claude-code")
}

// Await waits until done reports true.
func Await(t *testing.T, what func() string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience / 2); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what())
		}
	}
}
