package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/appa-lang/appa/adapters/claudecode"
	"github.com/appa-lang/appa/adapters/claudecode/link"
	"github.com/appa-lang/appa/cmd/internal/cli"
	"github.com/appa-lang/appa/cmd/internal/operator"
)

var stopCommand = &cli.Command{
	Name:    "stop",
	Summary: "Stop the runtime that clappa started",
	Help:    "No label is lost. A session that is still open starts it again at its next event.",
	Example: "appa runtime stop",
	Setup: func(*pflag.FlagSet) cli.Run {
		return withPlaces(func(places claudecode.Places) error {
			wasRunning, err := link.Runtime{URL: places.URL()}.Stop()
			if err == nil && wasRunning {
				fmt.Println("Stopped the runtime.")
			} else if err == nil {
				fmt.Println("Claude Code's runtime is not running. One that you started yourself stops on SIGTERM.")
			}
			return err
		})
	},
}

var reloadCommand = &cli.Command{
	Name:    "reload",
	Summary: "Have a runtime read its policy again",
	Help: "A broken policy changes nothing. Open conversations keep the policy that they began with.\n" +
		"With no --url it reloads the runtime that serves ./appa.db, and that of the Claude Code install.",
	Example: "appa reload\nAPPA_TOKEN=… appa reload --url https://appa.example.com",
	Setup: func(flags *pflag.FlagSet) cli.Run {
		url := flags.String("url", "", "a runtime's `ADDRESS`; $APPA_TOKEN holds the operator's token [$APPA_RUNTIME_URL]")
		return withPlaces(func(places claudecode.Places) error {
			if named := cmp.Or(*url, os.Getenv("APPA_RUNTIME_URL")); named != "" {
				return reloadAt(named)
			}
			nearby := operator.ErrDown
			if address := operator.Nearby(); address != "" && address != places.URL() {
				if nearby = reloadAt(address); nearby != nil && !errors.Is(nearby, operator.ErrDown) {
					return nearby
				}
			}
			switch err := (link.Runtime{URL: places.URL()}).Reload(); {
			case err == nil:
				fmt.Println("Reloaded the runtime of Claude Code. New conversations get its policy.")
			case !errors.Is(err, link.ErrDown):
				return err
			case nearby != nil:
				fmt.Println("No runtime is running for Claude Code or this folder. One reads the policy when it starts; name any other with --url.")
			}
			return nil
		})
	},
}

func reloadAt(address string) error {
	_, err := operator.Post(context.Background(), address, "/reload", nil)
	if err == nil {
		fmt.Printf("Reloaded %s. New conversations get its policy.\n", address)
	}
	return err
}
