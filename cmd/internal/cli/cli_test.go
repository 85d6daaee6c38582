package cli

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestExecute(t *testing.T) {
	var stdout, stderr strings.Builder
	program := &Command{Name: "app", Summary: "Do things", Commands: []*Command{
		{Name: "build", Args: "FILE", Summary: "Build a file", Example: "app build a", Setup: func(flags *pflag.FlagSet) Run {
			output := flags.String("output", "", "where to write")
			return func(args []string) error {
				fmt.Fprint(&stdout, *output, args)
				return map[string]error{"bad": errors.New("it broke"), "quiet": Exit(3)}[args[0]]
			}
		}},
		{Name: "secret", Hidden: true, RawArgs: true, Setup: func(*pflag.FlagSet) Run {
			return func(args []string) error { return Usagef("got %v", args) }
		}},
		{Name: "group", Summary: "Hold others", Commands: []*Command{
			{Name: "list", Setup: func(*pflag.FlagSet) Run { return func([]string) error { return nil } }},
		}},
	}}
	for _, c := range []struct {
		args           string
		code           int
		stdout, stderr string
	}{
		{"build a --output o", 0, "o[a]", ""},
		{"build bad", 1, "[bad]", "app build: it broke\n"},
		{"build quiet", 3, "[quiet]", ""},
		{"biuld a", 2, "", `unknown command "biuld"; did you mean build?`},
		{"list", 2, "", "did you mean `app group list`?"},
		{"secrt", 2, "", "unknown command \"secrt\"\n"},
		{"build --ouput o", 2, "", "did you mean --output?"},
		{"build -output o", 2, "", "did you mean --output?"},
		{"build --help", 0, "Example:\n  app build a", ""},
		{"help build", 0, "app build [flags] FILE", ""},
		{"secret --help", 2, "", "got [--help]"},
		{"group", 2, "", "app group COMMAND"},
		{"group list", 0, "", ""},
		{"group list x", 2, "", `unexpected argument "x"`},
		{"--version", 0, "app " + Version, ""},
		{"", 2, "", "build   Build a file"},
	} {
		stdout.Reset()
		stderr.Reset()
		code := program.Execute(strings.Fields(c.args), &stdout, &stderr)
		shows := func(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }
		if code != c.code || !shows(stdout.String(), c.stdout) || !shows(stderr.String(), c.stderr) {
			t.Errorf("app %s: exit %d\nstdout: %s\nstderr: %s", c.args, code, &stdout, &stderr)
		}
	}
}
