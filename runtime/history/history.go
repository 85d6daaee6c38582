// Package history answers an operator's questions from a store's log, and looks after the store.
//
// The same Service runs inside a runtime, behind its operator's routes, and in a command that has opened the store itself.
package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/adapters/hosts"
	"github.com/appa-lang/appa/runtime/engine"
	"github.com/appa-lang/appa/runtime/store"
	"github.com/appa-lang/appa/runtime/store/stores"
	"github.com/appa-lang/appa/stdlib"
	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/trajectory"
)

// Op is a kind of request.
type Op string

// The requests, and what each is answered with.
const (
	List   Op = "list"   // Listing
	Events Op = "events" // Page
	Why    Op = "why"    // Denial
	AsTest Op = "test"   // string
	Verify Op = "verify" // Verification
	Diff   Op = "diff"   // []Change
	Prune  Op = "prune"  // []string, the families pruned
	Backup Op = "backup" // string, the folder
)

// Writes reports whether op needs the store open for writing.
func (op Op) Writes() bool { return op == Prune || op == Backup }

// Request is a question. Each op reads only the fields that it needs.
type Request struct {
	Op Op `json:"op"`
	// Trajectory is a stored id, or enough of the host's id to tell it from the others.
	Trajectory string `json:"trajectory,omitempty"`
	After      uint64 `json:"after,omitzero"`
	Limit      int    `json:"limit,omitzero"`
	// Brief cuts arguments short and leaves out answers.
	Brief bool `json:"brief,omitzero"`
	// AsText gives whole arguments in Summary, for a reader whose JSON would round numbers and drop repeated keys.
	AsText bool `json:"as_text,omitzero"`
	// Since bounds List from below, and Before bounds Prune from above.
	Since  time.Time `json:"since,omitzero"`
	Before time.Time `json:"before,omitzero"`
	Folder string    `json:"folder,omitempty"`
	// Old and New are .appab files.
	Old []byte `json:"old,omitempty"`
	New []byte `json:"new,omitempty"`
}

// JSON holds the options for requests and answers. Logged arguments are as the agent sent them, faults and all.
var JSON = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Service answers requests. It is safe for concurrent use.
type Service struct {
	Store store.Store
	// Engine is the one that serves the store, if this process has one.
	Engine *engine.Engine
	// Places are what <appa> and <claude> stand for when a trajectory is lived again.
	Places []vm.Place

	policies sync.Map
}

// Answer returns the answer to a request, in JSON.
func (s *Service) Answer(ctx context.Context, r Request) ([]byte, error) {
	var answer any
	var err error
	if r.Trajectory != "" {
		if r.Trajectory, err = s.resolve(ctx, r.Trajectory); err != nil {
			return nil, err
		}
	}
	switch r.Op {
	case List:
		answer, err = s.list(ctx, r)
	case Events:
		answer, err = s.events(ctx, r)
	case Why:
		answer, err = s.why(ctx, r.Trajectory)
	case AsTest:
		answer, err = s.asTest(ctx, r.Trajectory)
	case Verify:
		answer, err = s.verify(ctx, r.Trajectory)
	case Diff:
		answer, err = s.diff(ctx, r.Old, r.New)
	case Prune:
		answer, err = s.prune(ctx, r.Before)
	case Backup:
		answer, err = r.Folder, stores.Backup(s.Store, r.Folder)
	default:
		err = fmt.Errorf("unknown request %.40q", r.Op)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(answer, JSON)
}

// tip is a family's last entry.
type tip struct {
	id   string
	seq  uint64
	time time.Time
	kind trajectory.Kind
}

// tips lists the family with this id, or all for "", latest first.
func (s *Service) tips(ctx context.Context, only string) (tips []tip, err error) {
	err = s.Store.Families(ctx, func(id string, seq uint64, data []byte) error {
		if only != "" && id != only {
			return nil
		}
		// A damaged entry must not hide its family from verify.
		t := tip{id: strings.Clone(id), seq: seq}
		if entry, err := trajectory.DecodeEntry(data); err == nil {
			t.time, t.kind = time.Unix(0, entry.Time), entry.Kind
		}
		tips = append(tips, t)
		return nil
	})
	slices.SortStableFunc(tips, func(a, b tip) int { return b.time.Compare(a.time) })
	return tips, err
}

// resolve returns the family that a person means.
func (s *Service) resolve(ctx context.Context, given string) (string, error) {
	candidates := []string{given}
	for _, name := range hosts.Names() {
		host, _ := hosts.Named(name)
		candidates = append(candidates, host.Prefix+":"+given)
	}
	for _, id := range candidates {
		if seq, err := s.Store.Load(ctx, id, func(_, _ []byte) error { return nil }); err != nil || seq > 0 {
			return id, err
		}
		if family, err := s.Store.Record(ctx, []byte(trajectory.AliasKey(id))); err != nil || family != nil {
			return string(family), err
		}
	}
	tips, err := s.tips(ctx, "")
	tips = slices.DeleteFunc(tips, func(t tip) bool {
		return !slices.ContainsFunc(candidates, func(id string) bool { return strings.HasPrefix(t.id, id) || strings.HasPrefix(id, t.id+":") })
	})
	switch {
	case err != nil:
		return "", err
	case len(tips) == 0:
		return "", fmt.Errorf("no trajectory is named %q; `appa status` lists them", given)
	case len(tips) > 1:
		return "", fmt.Errorf("%q could be %q, %q or more; give more of the id", given, tips[0].id, tips[1].id)
	}
	return tips[0].id, nil
}

// family is a family's stored state with its policy.
type family struct {
	trajectory.Family
	policy *vm.Policy
}

func (s *Service) load(ctx context.Context, id string) (*family, error) {
	f := &family{Family: trajectory.Family{ID: id}}
	if err := engine.LoadFamily(ctx, s.Store, &f.Family); err != nil {
		return nil, err
	}
	if f.Seq == 0 {
		return nil, engine.ErrUnknownTrajectory
	}
	known, ok := s.policies.Load(f.Policy())
	if !ok {
		policy, err := engine.StoredPolicy(ctx, s.Store, f.Policy(), stdlib.Link)
		if err != nil {
			return nil, err
		}
		known, _ = s.policies.LoadOrStore(f.Policy(), policy)
	}
	f.policy = known.(*vm.Policy)
	return f, nil
}

// hostOf returns the host whose ids have the family's prefix.
func hostOf(id string) *hosts.Host {
	for _, name := range hosts.Names() {
		if host, _ := hosts.Named(name); strings.HasPrefix(id, host.Prefix+":") {
			return host
		}
	}
	return hosts.Generic
}

// step is a log entry with its number.
type step struct {
	seq uint64
	*trajectory.Entry
}

var errEnough = errors.New("enough entries")

// read visits the entries in (after, until], which visit may keep.
func (s *Service) read(ctx context.Context, id string, after, until uint64, visit func(step) error) error {
	err := s.Store.Log(ctx, id, after, func(seq uint64, data []byte) error {
		if seq > until {
			return errEnough
		}
		entry, err := trajectory.DecodeEntry(slices.Clone(data))
		if err != nil {
			return fmt.Errorf("entry %d of %s: %w", seq, id, err)
		}
		return visit(step{seq, entry})
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// findLast returns the last entry up to a number that match accepts, or one with no Entry.
func (s *Service) findLast(ctx context.Context, id string, until uint64, match func(step) bool) (found step, err error) {
	for window := uint64(256); until > 0 && found.Entry == nil && err == nil; window *= 2 {
		after := until - min(until, window)
		err = s.read(ctx, id, after, until, func(st step) error {
			if match(st) {
				found = st
			}
			return nil
		})
		until = after
	}
	return found, err
}
