package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/appa-lang/appa/adapters/claudecode"
	"github.com/appa-lang/appa/adapters/claudecode/install"
	"github.com/appa-lang/appa/adapters/claudecode/launch"
	"github.com/appa-lang/appa/batteries"
	"github.com/appa-lang/appa/cmd/internal/cli"
	"github.com/appa-lang/appa/cmd/internal/policy"
	"github.com/appa-lang/appa/runtime/consult"
)

var doctorCommand = &cli.Command{
	Name:    "doctor",
	Summary: "Check the Claude Code install, the runtime and the policy",
	Help:    "It starts Claude Code once with no conversation, mends nothing, and exits with 1 if it finds a fault.",
	Example: "appa doctor",
	Setup: func(flags *pflag.FlagSet) cli.Run {
		asJSON := flags.Bool("json", false, "print the findings as JSON")
		return withPlaces(func(places claudecode.Places) error { return runDoctor(places, *asJSON) })
	},
}

func runDoctor(places claudecode.Places, asJSON bool) error {
	from, err := ownFolder()
	if err != nil {
		return err
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	var loaded *policy.Loaded
	findings := install.Doctor(places, dir, from, install.Trials{
		Launch: func() error { return launch.Check(places) },
		Compile: func(path string) (key string, err error) {
			if loaded, err = policy.Load(path); err != nil {
				return "", err
			}
			return loaded.Key, nil
		},
		Serve: func() error {
			services, err := consult.New(loaded.Policy, consult.Options{Dir: loaded.Dir, Sources: batteries.Sources})
			if err == nil {
				services.Close()
			}
			return err
		},
	})
	if !asJSON {
		printFindings(findings)
	} else if err := printIndented(findings); err != nil {
		return err
	}
	if slices.ContainsFunc(findings, func(f install.Finding) bool { return f.Level == install.Fault }) {
		return cli.Exit(1)
	}
	return nil
}

func printFindings(findings []install.Finding) {
	const margin = "\n                     "
	for _, f := range findings {
		text := strings.TrimSpace(f.Text)
		if f.Mend != "" {
			text += "\nto mend: " + f.Mend
		}
		fmt.Printf("%-8s %-11s %s\n", f.Level, f.Check, strings.ReplaceAll(text, "\n", margin))
	}
}
