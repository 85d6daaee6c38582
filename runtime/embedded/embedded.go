// Package embedded runs APPA inside a Go program: an engine with its store and its services.
// A Runtime is a client.Runtime, so sessions work on it as they do over HTTP.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/appa-lang/appa/adapters/client"
	"github.com/appa-lang/appa/adapters/hosts"
	"github.com/appa-lang/appa/adapters/wire"
	"github.com/appa-lang/appa/runtime/consult"
	"github.com/appa-lang/appa/runtime/engine"
	"github.com/appa-lang/appa/runtime/files"
	"github.com/appa-lang/appa/runtime/mcpserver"
	"github.com/appa-lang/appa/runtime/store"
	"github.com/appa-lang/appa/runtime/store/stores"
	"github.com/appa-lang/appa/stdlib"
	"github.com/appa-lang/appa/vm"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Config describes a runtime. Only Policy and DB are required.
type Config struct {
	Policy *vm.Policy // see Load
	// DB is a folder or a postgres:// URL.
	DB        string
	LabelSync bool
	Host      *hosts.Host // by default hosts.Generic
	// Consults holds the folder of the policy's commands and, for batteries, batteries.Sources.
	Consults consult.Options
	// SharedFiles says that the agent's paths are this machine's, so links are followed and files carry labels.
	SharedFiles bool
	Places      []vm.Place
	Logger      *slog.Logger
	// CachedFamilies is about how many are kept in memory; by default 16,384.
	CachedFamilies int
}

// Runtime is safe for concurrent use.
type Runtime struct {
	Engine *engine.Engine
	Store  store.Store

	config   Config
	mu       sync.Mutex
	services *consult.Services
}

// Load reads a policy that `appac build` has compiled.
func Load(appab []byte) (*vm.Policy, error) { return vm.Load(appab, stdlib.Link) }

// Open checks the policy's services and opens the store.
func Open(ctx context.Context, config Config) (*Runtime, error) {
	if config.Policy == nil || config.DB == "" {
		return nil, errors.New("a runtime needs a policy and a store")
	}
	config.Host, config.Logger = cmp.Or(config.Host, hosts.Generic), cmp.Or(config.Logger, slog.Default())
	if config.Consults.Warn == nil {
		config.Consults.Warn = func(err error) { config.Logger.Warn("calls that need this source will be stopped", "error", err) }
	}
	r := &Runtime{config: config}
	var err error
	if r.services, err = r.connect(ctx, config.Policy); err != nil {
		return nil, err
	}
	if r.Store, err = stores.Open(ctx, config.DB, stores.Options{LabelSync: config.LabelSync, Logger: config.Logger}); err != nil {
		r.services.Close()
		return nil, err
	}
	parts := engine.Config{
		Store: r.Store, Host: config.Host, Policy: config.Policy, Services: r.services,
		Link: stdlib.Link, Places: config.Places, Logger: config.Logger, CachedFamilies: config.CachedFamilies,
	}
	if config.SharedFiles {
		parts.Files = files.Host()
		parts.Home, _ = os.UserHomeDir() // with none, "~" stays undecided
	}
	if r.Engine, err = engine.New(parts); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Runtime) connect(ctx context.Context, policy *vm.Policy) (*consult.Services, error) {
	services, err := consult.New(policy, r.config.Consults)
	if err != nil {
		return nil, err
	}
	if err := services.Probe(ctx); err != nil {
		services.Close()
		return nil, err
	}
	return services, nil
}

// Reload serves a policy to the families that open from now on. On an error nothing changes.
func (r *Runtime) Reload(ctx context.Context, policy *vm.Policy, places []vm.Place) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	services, err := r.connect(ctx, policy)
	if err != nil {
		return err
	}
	if err = r.Engine.Reload(ctx, policy, services); err == nil {
		r.Engine.SetPlaces(places)
		r.services, services = services, r.services
	}
	services.Close()
	return err
}

// Close releases the store.
func (r *Runtime) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.services.Close()
	return r.Store.Close()
}

// Host returns the adapter.
func (r *Runtime) Host() *hosts.Host { return r.config.Host }

var decoders = sync.Pool{New: func() any { return new(wire.Decoder) }}

// Hook answers an event. It goes through the envelope, so it meets the same checks and limits as one posted to /hook.
func (r *Runtime) Hook(ctx context.Context, ev *wire.Event) (*wire.Reply, error) {
	body, err := ev.Append(nil)
	if err != nil {
		return nil, err
	}
	decoder := decoders.Get().(*wire.Decoder)
	defer decoders.Put(decoder)
	if ev, err = decoder.Decode(body, r.config.Host); err != nil {
		return nil, err
	}
	var status int
	var answer []byte
	r.Engine.Handle(ctx, "", ev, func(reply *wire.Reply) { status, answer = reply.HTTPStatus(), reply.Append(nil) })
	return wire.ParseReply(status, answer)
}

// Execute runs the control call that Hook has just passed.
func (r *Runtime) Execute(ctx context.Context, arguments jsontext.Value, reviewer client.Reviewer) (client.Outcome, error) {
	var remedy wire.Remedy
	if err := json.Unmarshal(arguments, &remedy); err != nil {
		return client.Outcome{}, fmt.Errorf("the arguments are malformed: %w", err)
	}
	review := func(ctx context.Context, _ string, subject vm.RulingRequest) (vm.Ruling, error) {
		if reviewer == nil {
			return vm.Ruling{}, errors.New("this session has no reviewer")
		}
		ctx, cancel := context.WithTimeout(ctx, r.Engine.Policy().Consults.ReviewTimeout)
		defer cancel()
		ruling, err := reviewer(ctx, client.Review{Text: subject.Review, Grantable: subject.Grantable})
		return vm.Ruling{Approve: ruling.Approve, Whole: ruling.Whole, By: ruling.By, How: "callback"}, cmp.Or(err, ctx.Err())
	}
	outcome := r.Engine.Execute(ctx, "", engine.Remedy{OfferID: remedy.OfferID, Label: remedy.Label, ReturnSchema: remedy.ReturnSchema, Review: review})
	return client.Outcome{RemedyOutcome: mcpserver.Describe(outcome), Text: outcome.Text}, nil
}
