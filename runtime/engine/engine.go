// Package engine drives the state machine: it loads families, fetches what a
// step asks for, and commits the step before its answer is given.
//
// A family is locked from its step to its commit, and never while a service or
// the file system is asked. Any error is a refusal.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/appa-lang/appa/adapters/hosts"
	"github.com/appa-lang/appa/runtime/store"
	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/plan"
	"github.com/appa-lang/appa/vm/trajectory"
)

// Services answers for sources, annotators, sanitizers and authorities, given the asking family's policy.
type Services interface {
	Answer(context.Context, *vm.Policy, vm.Question) vm.Answer
}

// Files answers questions on the agent's file system.
type Files interface {
	Answer(*vm.Policy, *vm.Env, vm.Question) vm.Answer
}

// Config is what an Engine is made of. Store, Host, Policy and Link are required.
type Config struct {
	Store    store.Store
	Host     *hosts.Host
	Policy   *vm.Policy
	Services Services
	// Link loads the stored policies of older families.
	Link vm.Linker
	// Files is nil if the runtime does not share the agent's file system.
	Files  Files
	Home   string
	Places []vm.Place
	Now    func() time.Time
	Trace  func(vm.TraceEvent)
	Logger *slog.Logger
	// CachedFamilies bounds memory; any other family is read from its stored state when it is next used.
	CachedFamilies int
	// StandInReviewer has Services answer for people too. It is for tests of policies.
	StandInReviewer bool
}

// Engine decides events. It is safe for concurrent use.
type Engine struct {
	config  Config
	host    trajectory.Host
	serving atomic.Pointer[deployment]
	places  atomic.Pointer[[]vm.Place]
	// policies holds each *plan.Policy in use by its key, and running each offer being executed.
	policies, running sync.Map
	families          cache
	workers           sync.Pool
}

// deployment is what a reload replaces.
type deployment struct {
	policy   *plan.Policy
	services Services
}

// New stores the policy and returns an engine that serves it.
func New(config Config) (*Engine, error) {
	if config.Now == nil {
		config.Now = time.Now
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	h := config.Host
	e := &Engine{config: config, host: trajectory.Host{
		Raw: h.Raw, Control: h.Raw(hosts.ControlID), ReadPeer: h.Raw("mcp/appa/read_peer_message"),
		Spawns:           startsChildren(h, "agent/a/a") || startsChildren(h, "host/"+h.Name+"/Agent"),
		ReplacesFailures: h.ReplacesFailures, LinksChildren: h.LinksChildren, Notices: h.Notices,
	}}
	e.families.init(cmp.Or(config.CachedFamilies, usualCachedFamilies))
	e.workers.New = func() any { return e.newWorker() }
	e.SetPlaces(config.Places)
	return e, e.Reload(context.Background(), config.Policy, config.Services)
}

func startsChildren(h *hosts.Host, tool string) bool {
	_, role, ok := h.Canonical(nil, h.Raw(tool))
	return ok && role == hosts.Spawn
}

// PolicyKey names the record that holds a policy's .appab.
func PolicyKey(key string) []byte { return []byte("policy/" + key) }

// Reload makes new families open under a policy. All families use its services. On an error nothing changes.
func (e *Engine) Reload(ctx context.Context, policy *vm.Policy, services Services) error {
	indexed, err := plan.Index(policy)
	if err != nil {
		return err
	}
	key := PolicyKey(policy.Key)
	batch := &store.Batch{Records: []store.Write{{Key: key, Value: policy.Bytes}}, Absent: key, Vital: true}
	if err := e.config.Store.Commit(ctx, batch); err != nil && !errors.Is(err, store.ErrPresent) {
		return fmt.Errorf("store the policy: %w", err)
	}
	// Cached families keep their own; the rest are loaded again when asked for.
	e.policies.Clear()
	e.policies.Store(policy.Key, indexed)
	e.serving.Store(&deployment{indexed, services})
	return nil
}

// Policy returns the policy that new families open under.
func (e *Engine) Policy() *vm.Policy { return e.serving.Load().policy.Policy }

// SetPlaces replaces Config.Places.
func (e *Engine) SetPlaces(places []vm.Place) { e.places.Store(&places) }

// StoredPolicy loads the policy with this key from a store.
func StoredPolicy(ctx context.Context, s store.Store, key string, link vm.Linker) (*vm.Policy, error) {
	data, err := s.Record(ctx, PolicyKey(key))
	if err != nil {
		return nil, err
	}
	policy, err := vm.Load(data, link)
	if err == nil && policy.Key != key {
		err = errors.New("its checksum is not its key")
	}
	if err != nil {
		return nil, &refusal{"policy_unavailable", fmt.Errorf("the stored policy %.12s cannot be used: %w", key, err)}
	}
	return policy, nil
}

func (e *Engine) policyOf(ctx context.Context, key string) (*plan.Policy, error) {
	if known, ok := e.policies.Load(key); ok {
		return known.(*plan.Policy), nil
	}
	policy, err := StoredPolicy(ctx, e.config.Store, key, e.config.Link)
	if err != nil {
		return nil, err
	}
	indexed, err := plan.Index(policy)
	if err != nil {
		return nil, &refusal{"policy_unavailable", err}
	}
	known, _ := e.policies.LoadOrStore(key, indexed)
	return known.(*plan.Policy), nil
}

// refusal is an error with its class in the protocol. Any other error is the store's.
type refusal struct {
	class string
	error
}

func refuse(class, text string) error { return &refusal{class, errors.New(text)} }

func (r *refusal) Unwrap() error { return r.error }

// explain logs an error and returns its class and its text for the agent.
func (e *Engine) explain(err error) (class, text string) {
	if r, ok := errors.AsType[*refusal](err); ok {
		e.config.Logger.Warn("event refused", "class", r.class, "error", err)
		return r.class, "[appa] " + err.Error()
	}
	e.config.Logger.Error("the store failed", "error", err)
	return "storage", "[appa] the event could not be recorded, so it is refused: " + err.Error()
}
