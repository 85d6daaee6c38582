package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/appa-lang/appa/adapters/hosts"
	"github.com/appa-lang/appa/batteries"
	"github.com/appa-lang/appa/cmd/internal/cli"
	"github.com/appa-lang/appa/cmd/internal/operator"
	"github.com/appa-lang/appa/cmd/internal/policy"
	"github.com/appa-lang/appa/runtime/consult"
	"github.com/appa-lang/appa/runtime/embedded"
	"github.com/appa-lang/appa/runtime/history"
	"github.com/appa-lang/appa/runtime/server"
	"github.com/appa-lang/appa/runtime/store/stores"
	"github.com/spf13/pflag"
)

var runtimeCommand = &cli.Command{
	Name:    "runtime",
	Summary: "Serve a policy on /hook and /mcp",
	Help:    "Prints each address once it listens, logs to stderr, and drains on SIGTERM.",
	Example: "appa runtime --policy policy.appa --adapter generic\n" +
		"appa runtime --policy policy.appab --db postgres://db/appa --listen :8787 --tokens tokens --allowed-host appa",
	Commands: []*cli.Command{stopCommand},
	Setup: func(flags *pflag.FlagSet) cli.Run {
		o := &runtimeOptions{flags: flags}
		o.declare()
		return func([]string) error { return o.serve() }
	},
}

type runtimeOptions struct {
	flags                                *pflag.FlagSet
	policy, db, adapter, sync, logFormat string
	listen, protect                      []string
	sharedFiles                          bool
	verbosity                            int
	access                               server.Access
}

// OpenAPPA's names for our flags.
var runtimeAliases = map[string]string{"config": "policy", "mcp-allowed-host": "allowed-host"}

var runtimeVariables = map[string]string{
	"policy": "APPA_CONFIG", "db": "APPA_DB", "tokens": "APPA_TOKENS_FILE", "allowed-host": "APPA_MCP_ALLOWED_HOST",
}

func (o *runtimeOptions) declare() {
	f := o.flags
	f.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(runtimeAliases[name], name))
	})
	f.StringVar(&o.policy, "policy", "", "the policy `FILE`: .appa, .appab or .toml; also --config (default policy.appa, else appa.toml)")
	f.StringVar(&o.db, "db", "appa.db", "the store: a `DIR`, or a postgres:// URL")
	f.StringArrayVar(&o.listen, "listen", []string{"127.0.0.1:8787"}, "an `ADDRESS`, HOST:PORT or unix:PATH; port 0 picks one; repeats")
	f.StringVar(&o.adapter, "adapter", hosts.ClaudeCode.Name, "the host's `NAME`: "+strings.Join(hosts.Names(), ", "))
	f.StringVar(&o.sync, "sync", "full", "the `MODE` of fsync: full for every event, or label for those that change a label, effect or approval")
	f.StringVar(&o.access.TokenFile, "tokens", "", "a `FILE` of lines NAME TOKEN; the name operator is the operator's")
	f.BoolVar(&o.access.Mesh, "mesh", false, "the network authenticates agents, so they need no token")
	f.StringVar(&o.access.CertFile, "tls-cert", "", "serve TLS with this PEM `FILE`")
	f.StringVar(&o.access.KeyFile, "tls-key", "", "the certificate's key `FILE`")
	f.StringSliceVar(&o.access.Hosts, "allowed-host", nil, "a `NAME` under which clients reach the runtime; repeats; also --mcp-allowed-host")
	f.BoolVar(&o.sharedFiles, "shared-files", false, "the agent's paths are this machine's (the default for claude-code and amp)")
	f.StringArrayVar(&o.protect, "protect", nil, "a further `PATH` that policies know as <appa>; repeats")
	f.StringVar(&o.logFormat, "log-format", "text", "the `FORMAT` of the log: text or json")
	f.CountVarP(&o.verbosity, "verbose", "v", "log every event")
	for name, variable := range runtimeVariables {
		f.Lookup(name).Usage += " [$" + variable + "]"
	}
}

// settle fills in what the flags left open, and checks them.
func (o *runtimeOptions) settle() (*hosts.Host, error) {
	for name, variable := range runtimeVariables {
		flag := o.flags.Lookup(name)
		if value := os.Getenv(variable); value != "" && !flag.Changed {
			if err := flag.Value.Set(value); err != nil {
				return nil, fmt.Errorf("%s: %w", variable, err)
			}
		} else if flag.Changed && flag.Value.String() == "" {
			return nil, fmt.Errorf("--%s is empty", name) // an unset shell variable must not turn tokens off
		}
	}
	for i, name := range o.access.Hosts {
		o.access.Hosts[i] = strings.TrimSpace(name)
	}
	if o.policy == "" {
		var err error
		if o.policy, err = policy.Usual(); err != nil {
			return nil, err
		}
	}
	if o.sync != "full" && o.sync != "label" {
		return nil, fmt.Errorf("--sync is full or label, not %q", o.sync)
	}
	if o.logFormat != "text" && o.logFormat != "json" {
		return nil, fmt.Errorf("--log-format is text or json, not %q", o.logFormat)
	}
	host, err := hosts.Named(o.adapter)
	if err == nil && !o.flags.Changed("shared-files") {
		o.sharedFiles = host.LocalFiles
	}
	return host, err
}

func (o *runtimeOptions) logger(out io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{}
	if o.verbosity > 0 {
		options.Level = slog.LevelDebug
	}
	if o.logFormat == "json" {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}

func (o *runtimeOptions) serve() (err error) {
	host, err := o.settle()
	if err != nil {
		return cli.Usagef("%w", err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop)                            // a second signal kills
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a log reader that leaves does not
	queue := server.NewLogQueue(os.Stderr)
	defer queue.Flush()
	logger := o.logger(queue)

	// All that can be refused comes before the store, which a failed start then leaves untouched.
	loaded, err := policy.Load(o.policy)
	if err != nil {
		return policy.Report(err)
	}
	listeners, err := o.access.Listen(o.listen)
	if err != nil {
		return err
	}
	defer listeners.Close()
	policyPath := absolute(o.policy)
	runtime, err := embedded.Open(ctx, embedded.Config{
		Policy: loaded.Policy, DB: o.db, LabelSync: o.sync == "label", Host: host,
		Consults:    consult.Options{Dir: loaded.Dir, Sources: batteries.Sources},
		SharedFiles: o.sharedFiles, Places: o.places(loaded.Paths), Logger: logger,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, runtime.Close()) }()

	s := server.New(server.Config{
		Engine: runtime.Engine, Host: host, Access: &o.access, Ready: runtime.Store.Ping,
		PolicyPath: policyPath, Version: cli.Version, Logger: logger,
		Reload: func(ctx context.Context) error {
			loaded, err := policy.Load(o.policy)
			if err != nil {
				return err
			}
			return runtime.Reload(ctx, loaded.Policy, o.places(loaded.Paths))
		},
	})
	s.MountHistory(&history.Service{Store: runtime.Store, Engine: runtime.Engine, Places: o.places(loaded.Paths)})
	if !runtime.Store.Shared() {
		if err := operator.Announce(o.db, listeners[0].URL); err != nil {
			return err
		}
	}
	for _, listener := range listeners {
		fmt.Println(listener.URL)
	}
	logger.Info("serving", "version", cli.Version, "adapter", host.Name, "policy", policyPath, "policy_key", loaded.Key,
		"store", stores.Describe(o.db), "sync", o.sync)
	if n := len(loaded.Warnings); n > 0 {
		logger.Warn("the policy has warnings; `appac check` shows them", "count", n)
	}
	return s.Serve(ctx, listeners)
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}
