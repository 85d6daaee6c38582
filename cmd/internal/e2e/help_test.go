package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/appa-lang/appa/cmd/internal/cli"
)

var (
	listedCommand = regexp.MustCompile(`(?m)^  ([a-z]+) `)
	listedFlag    = regexp.MustCompile(`(?m)^  (?:-\w,|   ) (--[a-z-]+)`)
	typedFlag     = regexp.MustCompile(` (--[a-z][a-z-]*)`)
)

// section returns the lines under a heading of a help text.
func section(help, heading string) string {
	_, text, _ := strings.Cut(help, "\n"+heading+":\n")
	text, _, _ = strings.Cut(text, "\n\n")
	return text
}

func captures(pattern *regexp.Regexp, text string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// answer runs a command line in an empty folder, and returns all that it prints.
func answer(t *testing.T, code int, line string) string {
	t.Helper()
	words := strings.Fields(line)
	command := Command(t, t.TempDir(), words[0], words[1:]...)
	output, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() != code {
		t.Errorf("%s: want exit code %d, got %v\n%s", line, code, err, output)
	}
	return string(output)
}

// TestEveryCommandHelps walks the command tables as a user does, from each program's --help.
func TestEveryCommandHelps(t *testing.T) {
	var walk func(t *testing.T, path string) (commands []string)
	walk = func(t *testing.T, path string) []string {
		help := answer(t, 0, path+" --help")
		contains(t, answer(t, 0, path+" --version"), strings.Fields(path)[0]+" "+cli.Version+"\n")
		contains(t, answer(t, 2, path+" --hlep"), "did you mean --help?")

		example, flags := section(help, "Example"), captures(listedFlag, section(help, "Flags"))
		commands := captures(listedCommand, section(help, "Commands"))
		contains(t, example, path)
		for line := range strings.Lines(example) {
			own, _, _ := strings.Cut(line, " -- ")
			for _, flag := range captures(typedFlag, own) {
				if len(commands) == 0 && !slices.Contains(flags, flag) {
					t.Errorf("%s: the example has %s, which the help does not list", path, flag)
				}
			}
		}
		if strings.Contains(help, "[=true|false]") {
			t.Errorf("%s: a switch is shown with a value:\n%s", path, help)
		}
		if len(flags) > 0 {
			contains(t, answer(t, 2, path+" "+flags[0]+"x"), "did you mean "+flags[0]+"?")
		}
		for _, name := range commands {
			walk(t, path+" "+name)
		}
		return commands
	}

	tables := map[string][]string{}
	for _, path := range []string{"appa", "appac", "appa-hook", "appa mcp"} {
		tables[path] = walk(t, path)
	}
	for program, other := range map[string]string{"appa": "appac", "appac": "appa"} {
		if len(tables[program]) < 10 {
			t.Errorf("%s lists only %v", program, tables[program])
		}
		for _, name := range tables[program] {
			contains(t, answer(t, 2, program+" "+name+"x"), "did you mean "+name+"?")
			if !slices.Contains(tables[other], name) {
				contains(t, answer(t, 2, other+" "+name), "did you mean `"+program+" "+name+"`")
			}
		}
	}
}
