// Package install puts APPA into a user's Claude Code, checks it, and takes it out.
//
// It changes no byte of the user's settings but its own entries, and either does all of its work or none.
package install

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/appa-lang/appa/adapters/claudecode"
	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
	"github.com/appa-lang/appa/adapters/claudecode/link"
)

// Guide is the /appa-guide skill.
//
//go:embed guide.md
var Guide []byte

// signature marks the launcher and the skill as ours to replace.
const signature = "Written by `appa plugin install claude-code`, which overwrites it."

var programs = []string{"appa", "appa-hook", "appac"}

func skillFile(p claudecode.Places) string { return filepath.Join(p.Skill(), "SKILL.md") }

// keptFile lists the user's empty containers, one a line.
func keptFile(p claudecode.Places) string { return filepath.Join(p.Data, "kept-settings") }

// ShellQuote makes text one word of a shell command.
func ShellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func launcherScript(p claudecode.Places) []byte {
	return fmt.Appendf(nil, "#!/bin/sh\n# %s\nexport APPA_CONFIG_DIR=%s APPA_DATA_DIR=%s APPA_INSTALL_DIR=%s\nexec %s launch \"$@\"\n",
		signature, ShellQuote(p.Config), ShellQuote(p.Data), ShellQuote(p.Install), ShellQuote(p.Program("appa")))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func signed(path string) bool {
	data, _ := os.ReadFile(path)
	return bytes.Contains(data, []byte(signature))
}

func loadKept(p claudecode.Places) *[]string {
	data, _ := os.ReadFile(keptFile(p))
	return new(strings.Fields(string(data)))
}

func loadSettings(path string, kept *[]string) (settings, error) {
	doc, err := jsondoc.Load(path)
	return settings{Document: doc, path: path, kept: kept}, err
}

// Install deploys the programs that lie in from, and writes policy unless there
// is one. It returns the files that it changed: none if all is in place.
func Install(p claudecode.Places, from string, policy []byte) ([]string, error) {
	return atomically(func(c *change) error {
		for _, path := range []string{p.Launcher(), skillFile(p)} {
			if exists(path) && !signed(path) {
				return fmt.Errorf("%s is someone else's: move it away, or if it is OpenAPPA's, remove that plugin first", path)
			}
		}
		if info, err := os.Stat(p.Store()); err == nil && !info.IsDir() {
			return fmt.Errorf("%s is a file, such as OpenAPPA's database, which APPA cannot open: move it away", p.Store())
		}
		for _, name := range programs {
			program, err := os.ReadFile(filepath.Join(from, name))
			if err != nil {
				return fmt.Errorf("%s must lie beside appa: %w", name, err)
			}
			if err := c.write(p.Program(name), program, 0o700); err != nil {
				return err
			}
		}
		if !exists(p.Policy()) {
			if err := c.write(p.Policy(), policy, 0o600); err != nil {
				return err
			}
		}
		if err := c.write(skillFile(p), Guide, 0o644); err != nil {
			return err
		}
		if err := c.write(p.Launcher(), launcherScript(p), 0o755); err != nil {
			return err
		}

		defer lockState(p.ClaudeState)()
		kept := loadKept(p)
		for _, edit := range []struct {
			path string
			add  func(settings, claudecode.Places) error
		}{{p.Settings(), settings.addHooks}, {p.ClaudeState, settings.addServer}} {
			s, err := loadSettings(edit.path, kept)
			if err != nil {
				return err
			}
			if exists(s.path) {
				s.keepIfEmpty()
			}
			if err := edit.add(s, p); err != nil {
				return err
			}
			if err := c.write(s.path, s.Bytes(), 0o600); err != nil {
				return err
			}
		}
		if len(*kept) == 0 {
			return nil
		}
		return c.write(keptFile(p), []byte(strings.Join(*kept, "\n")+"\n"), 0o600)
	})
}

// Remove takes out the hooks, the MCP server, the skill and the launcher, and returns the files that
// it changed. The policy, the store and the deployed programs stay: open sessions still use them.
func Remove(p claudecode.Places) ([]string, error) {
	changed, err := atomically(func(c *change) error {
		defer lockState(p.ClaudeState)()
		for _, edit := range []struct {
			path string
			drop func(settings) bool
		}{{p.Settings(), settings.dropHooks}, {p.ClaudeState, settings.dropServer}} {
			s, err := loadSettings(edit.path, loadKept(p))
			switch {
			case err != nil || !edit.drop(s):
			case s.vacated() && followLinks(s.path) == s.path:
				err = c.remove(s.path)
			default:
				err = c.write(s.path, s.Bytes(), 0o600)
			}
			if err != nil {
				return err
			}
		}
		for _, path := range []string{skillFile(p), p.Launcher(), keptFile(p)} {
			if signed(path) || path == keptFile(p) && exists(path) {
				if err := c.remove(path); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err == nil {
		removeIfEmpty(p.Skill(), filepath.Dir(p.Skill()))
	}
	return changed, err
}

func removeIfEmpty(dirs ...string) {
	for _, dir := range dirs {
		if info, err := os.Lstat(dir); err == nil && info.IsDir() {
			_ = os.Remove(dir) // fails if it holds anything
		}
	}
}

// Purge stops the runtime and deletes the policy, the store, the logs and the deployed programs.
func Purge(p claudecode.Places) error {
	if _, err := (link.Runtime{URL: p.URL()}).Stop(); err != nil {
		return err
	}
	// The variables may name a folder that holds other things, such as a project that is itself called appa.
	doomed := []string{p.Policy(), p.Store(), p.Log(), p.Log() + ".1", p.Records(), p.Run()}
	for _, name := range programs {
		doomed = append(doomed, p.Program(name))
	}
	standard, err := claudecode.Locate(func(name string) string {
		if strings.HasPrefix(name, "APPA_") {
			return ""
		}
		return os.Getenv(name)
	})
	if err == nil && p.Config == standard.Config {
		doomed = append(doomed, p.Config)
	}
	if err == nil && p.Data == standard.Data {
		doomed = append(doomed, p.Data)
	}
	var failed error
	for _, path := range doomed {
		if err := os.RemoveAll(path); !errors.Is(err, fs.ErrNotExist) {
			failed = errors.Join(failed, err)
		}
	}
	removeIfEmpty(p.Bin(), p.Data, p.Config)
	return failed
}

// Present reports whether there is an install. Doctor says whether it is whole.
func Present(p claudecode.Places) bool { return signed(p.Launcher()) }
