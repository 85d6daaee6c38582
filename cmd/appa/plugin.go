package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/appa-lang/appa/adapters/claudecode"
	"github.com/appa-lang/appa/adapters/claudecode/install"
	"github.com/appa-lang/appa/batteries"
	"github.com/appa-lang/appa/cmd/internal/cli"
	"github.com/appa-lang/appa/cmd/internal/policy"
)

var pluginCommand = &cli.Command{
	Name:    "plugin",
	Summary: "Add APPA to an agent host, or take it out",
	Example: "appa plugin install claude-code",
	Commands: []*cli.Command{{
		Name:    "install",
		Args:    "claude-code",
		Summary: "Register the hooks, the MCP server and /appa-guide, and write clappa and a first policy",
		Help: "Running it again updates the programs and keeps your policy. APPA_CONFIG_DIR, APPA_DATA_DIR,\n" +
			"APPA_INSTALL_DIR and CLAUDE_CONFIG_DIR say where things go.",
		Example: "appa plugin install claude-code",
		Setup:   func(*pflag.FlagSet) cli.Run { return forClaudeCode(installPlugin) },
	}, {
		Name:    "remove",
		Args:    "claude-code",
		Summary: "Take out the hooks, the MCP server, /appa-guide and clappa",
		Example: "appa plugin remove claude-code --purge",
		Setup: func(flags *pflag.FlagSet) cli.Run {
			purge := flags.Bool("purge", false, "also stop the runtime and delete the policy, the store and the logs")
			return forClaudeCode(func(places claudecode.Places) error { return removePlugin(places, *purge) })
		},
	}, {
		Name:    "list",
		Summary: "Show which plugins are installed",
		Example: "appa plugin list",
		Setup:   func(*pflag.FlagSet) cli.Run { return withPlaces(listPlugins) },
	}},
}

func withPlaces(run func(claudecode.Places) error) cli.Run {
	return func([]string) error {
		places, err := claudecode.Locate(os.Getenv)
		if err != nil {
			return err
		}
		return run(places)
	}
}

func forClaudeCode(run func(claudecode.Places) error) cli.Run {
	return func(args []string) error {
		if len(args) != 1 || args[0] != "claude-code" {
			return cli.Usagef("name the host: claude-code is the only one")
		}
		return withPlaces(run)(nil)
	}
}

// ownFolder is where this program really lies, and its two companions.
func ownFolder() (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	return filepath.Dir(self), err
}

func printChanges(changed []string, heading, otherwise string) {
	if len(changed) == 0 {
		fmt.Println(otherwise)
		return
	}
	fmt.Printf("%s\n  %s\n", heading, strings.Join(changed, "\n  "))
}

// firstPolicy is the policy that ships, unless the user has one from OpenAPPA, whose rules must stay in force.
func firstPolicy(places claudecode.Places) (text []byte, note string, err error) {
	earlier := filepath.Join(places.Config, policy.DefaultTOML)
	_, noEarlier := os.Lstat(earlier)
	if _, noOwn := os.Lstat(places.Policy()); noEarlier != nil || noOwn == nil {
		text, err = fs.ReadFile(batteries.Files, "claude-code/default.appa")
		return text, "", err
	}
	loaded, err := policy.Load(earlier)
	if err == nil {
		text, err = loaded.Import()
	}
	if err != nil {
		return nil, "", fmt.Errorf("nothing was changed, since %s cannot be taken over; mend it, or move it away to start anew:\n%w", earlier, err)
	}
	return text, fmt.Sprintf("\nThe policy is %s, in APPA's language. From now on edit %s.\n", earlier, places.Policy()), nil
}

func installPlugin(places claudecode.Places) error {
	from, err := ownFolder()
	if err != nil {
		return err
	}
	first, note, err := firstPolicy(places)
	if err != nil {
		return err
	}
	changed, err := install.Install(places, from, first)
	if err != nil {
		return err
	}
	printChanges(changed, "Installed APPA for Claude Code. Wrote:", "APPA is already installed for Claude Code.")
	fmt.Print(note)
	if _, err := exec.LookPath("claude"); err != nil {
		fmt.Println("\nNote: claude is not on your PATH. Install Claude Code before you run clappa.")
	}
	if err := install.CheckPath(places); err != nil {
		fmt.Printf("\nNote: %v. Add %s to the front of it.\n", err, places.Install)
	}
	fmt.Println("\nStart a protected session with clappa, and type /appa-guide there to cover your MCP servers.")
	return nil
}

func removePlugin(places claudecode.Places, purge bool) error {
	changed, err := install.Remove(places)
	if err != nil {
		return err
	}
	printChanges(changed, "Removed APPA from Claude Code. Changed or deleted:", "APPA is not installed for Claude Code.")
	if !purge {
		if len(changed) > 0 {
			fmt.Printf("Your policy stays in %s and the store in %s; --purge deletes them.\n", places.Config, places.Data)
		}
		return nil
	}
	if err := install.Purge(places); err != nil {
		return err
	}
	fmt.Println("The runtime is stopped, and the policy, the store and the logs are deleted.")
	return nil
}

func listPlugins(places claudecode.Places) error {
	state := "not installed"
	if install.Present(places) {
		state = "installed"
	}
	fmt.Println("claude-code", state)
	return nil
}
