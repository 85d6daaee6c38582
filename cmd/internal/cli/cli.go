// Package cli runs a table of commands: flags, help, spelling hints and exit codes.
//
// A command exits 0 on success, 1 when its work fails and 2 when it was called wrongly.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Version is the release. A build may set it with -ldflags -X.
var Version = "0.1.0"

// Command is a program, or one of its subcommands at any depth.
type Command struct {
	Name    string
	Args    string // the operands, as in "POLICY [PATH...]". If empty, none is accepted
	Summary string // one line, without a full stop
	Help    string // further paragraphs
	Example string // command lines
	Hidden  bool
	// RawArgs hands all arguments to the command unread, --help too.
	RawArgs bool
	// Setup declares the flags and returns what runs once they are parsed.
	// A command that only groups others has none.
	Setup    func(flags *pflag.FlagSet) Run
	Commands []*Command
	// Sibling is the other program, to which a user who picks the wrong one is sent.
	Sibling Sibling
}

// Sibling names a program and some of its commands.
type Sibling struct {
	Name     string
	Commands []string
}

// Run does a command's work on its operands.
type Run func(args []string) error

// Exit is an error that ends the program with this code, and prints nothing.
type Exit int

func (e Exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

type usageError struct{ error }

// Usagef returns an error that points to --help and exits with 2.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs the program and exits.
func Main(program *Command) {
	os.Exit(program.Execute(os.Args[1:], os.Stdout, os.Stderr))
}

// Execute runs the command that args name, and returns the exit code.
func (c *Command) Execute(args []string, stdout, stderr io.Writer) int {
	if len(args) == 1 && args[0] == "version" {
		args = []string{"--version"}
	}
	if len(args) > 0 && args[0] == "help" {
		args = append(slices.Clone(args[1:]), "--help")
	}
	path := c.Name
	for len(args) > 0 {
		i := slices.IndexFunc(c.Commands, func(sub *Command) bool { return sub.Name == args[0] })
		if i < 0 {
			break
		}
		c, path, args = c.Commands[i], path+" "+args[0], args[1:]
	}

	err := c.run(path, args, stdout, stderr)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[Exit](err); ok {
		return int(code)
	}
	fmt.Fprintf(stderr, "%s: %s\n", path, strings.TrimRight(err.Error(), "\n"))
	if _, ok := errors.AsType[usageError](err); ok {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", path)
		return 2
	}
	return 1
}

func (c *Command) run(path string, args []string, stdout, stderr io.Writer) error {
	flags := pflag.NewFlagSet(path, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	var run Run
	if c.Setup != nil {
		run = c.Setup(flags)
	}
	if c.RawArgs {
		return run(args)
	}
	if len(c.Commands) > 0 && c.Args == "" && len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		var meant []string
		if slices.Contains(c.Sibling.Commands, args[0]) {
			meant = append(meant, "`"+c.Sibling.Name+" "+args[0]+"`")
		}
		for _, group := range c.Commands {
			if slices.Contains(group.visibleNames(), args[0]) {
				meant = append(meant, "`"+path+" "+group.Name+" "+args[0]+"`")
			}
		}
		if meant != nil {
			return Usagef("unknown command %q; did you mean %s?", args[0], strings.Join(meant, " or "))
		}
		return Usagef("unknown command %q%s", args[0], suggest(args[0], c.visibleNames(), ""))
	}
	version := flags.Bool("version", false, "")
	flags.Lookup("version").Hidden = true
	switch err := flags.Parse(args); {
	case errors.Is(err, pflag.ErrHelp):
		c.printHelp(stdout, path, flags)
		return nil
	case err != nil:
		return Usagef("%v%s", err, suggestFlag(err, flags))
	case *version:
		program, _, _ := strings.Cut(path, " ")
		fmt.Fprintln(stdout, program, Version)
		return nil
	case run == nil:
		c.printHelp(stderr, path, flags)
		return Exit(2)
	case c.Args == "" && flags.NArg() > 0:
		return Usagef("unexpected argument %q", flags.Arg(0))
	}
	return run(flags.Args())
}

func (c *Command) visibleNames() []string {
	var names []string
	for _, sub := range c.Commands {
		if !sub.Hidden {
			names = append(names, sub.Name)
		}
	}
	return names
}
