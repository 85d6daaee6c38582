package main

import (
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/appa-lang/appa/cmd/internal/cli"
)

var importCommand = &cli.Command{
	Name:    "import",
	Args:    "APPA.TOML",
	Summary: "Print an OpenAPPA policy in our language",
	Help:    "The result gives the same verdicts, with all included files merged. Keep it in the TOML file's folder, which services' commands are relative to.",
	Example: "appac import appa.toml -o policy.appa",
	Setup: func(flags *pflag.FlagSet) cli.Run {
		out := flags.StringP("output", "o", "-", "write to a new `FILE`; - is standard output")
		return func(args []string) error {
			if len(args) == 0 || !strings.EqualFold(filepath.Ext(args[0]), ".toml") {
				return cli.Usagef("name a .toml policy")
			}
			loaded, err := loadOperand(args)
			if err != nil {
				return err
			}
			printWarnings(loaded)
			text, err := loaded.Import()
			if err != nil {
				return err
			}
			return create(*out, text)
		}
	},
}
