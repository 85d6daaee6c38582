package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/appa-lang/appa/adapters/inventory"
	"github.com/appa-lang/appa/adapters/wire"
	"github.com/appa-lang/appa/runtime/store"
	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/plan"
	"github.com/appa-lang/appa/vm/trajectory"
)

const (
	// maxRounds bounds how often one event may ask for more answers.
	maxRounds = 64
	// maxConflicts bounds how often it may lose a race with another runtime.
	maxConflicts = 64
)

// worker is the memory that one event needs, reused by later ones.
type worker struct {
	*Engine
	ctx     context.Context
	stepper trajectory.Stepper
	event   trajectory.Event
	batch   store.Batch
	reply   wire.Reply

	owner     string
	fork      *trajectory.Fork
	inventory *inventory.Inventory
	review    Reviewer
	// dry takes the step back instead of committing it.
	dry bool
	// unread is why a record could not be read. The event then asks the store for no more.
	unread error
	// idleAt is the entry that a checkpoint must follow.
	idleAt uint64

	// policy is the family's. locked is its slot, while this worker holds it.
	policy *plan.Policy
	locked *slot

	root, tool, key []byte
	found           []string
	collect         func(key, value []byte) error // adds to found
	reasons         []wire.Reason
}

func (e *Engine) newWorker() *worker {
	w := &worker{Engine: e}
	w.collect = func(_, value []byte) error {
		w.found = append(w.found, string(value))
		return nil
	}
	w.resetStepper()
	return w
}

func (w *worker) resetStepper() {
	host := w.config.Host
	w.stepper = trajectory.Stepper{Host: &w.host, Env: vm.Env{Adapter: host.Name, BareCoversMCP: host.BareCoversMCP, Home: w.config.Home}}
	w.stepper.Machine.Trace, w.stepper.Answers.Direct = w.config.Trace, w.answerAtOnce
}

func (e *Engine) begin(ctx context.Context, owner string) *worker {
	w := e.workers.Get().(*worker)
	w.ctx, w.owner, w.stepper.Env.Places = ctx, owner, *e.places.Load()
	return w
}

func (w *worker) end() {
	w.event = trajectory.Event{}
	w.ctx, w.fork, w.inventory, w.review, w.unread, w.dry = nil, nil, nil, nil, nil, false
	w.stepper.Reset()
	w.workers.Put(w)
}

// rootID returns the stored id of a host's root id. It is good until the next call.
func (w *worker) rootID(id string) string {
	w.root = append(append(append(w.root[:0], w.config.Host.Prefix...), ':'), id...)
	return vm.Borrow(w.root)
}

// lock takes a family for the worker's owner.
func (w *worker) lock(id string, fresh bool) (*slot, error) {
	s, err := w.acquire(w.ctx, id, fresh)
	if err != nil {
		return nil, err
	}
	if s.family.Seq > 0 && w.owner != "" && s.family.Owner() != w.owner {
		s.unlock()
		return nil, &refusal{"principal", errForeign}
	}
	w.locked = s
	return s, nil
}

var errForeign = errors.New("this trajectory belongs to another token; a new conversation needs a root id of its own, such as a UUID")

func (w *worker) unlock() {
	if w.locked != nil {
		w.locked.unlock()
		w.locked = nil
	}
}

// decide steps the worker's event on a family until it has its answers and its commit.
func (w *worker) decide(id string) (decision *trajectory.Decision, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			w.config.Logger.Error("a step panicked", "cause", cause, "stack", string(debug.Stack()))
			if w.locked != nil {
				w.locked.forget()
			}
			w.resetStepper()
			decision, err = nil, &refusal{"engine_invariant", fmt.Errorf("the runtime met a fault of its own: %T", cause)}
		}
		w.unlock()
	}()
	for rounds, conflicts := 0, 0; ; {
		decision, err = w.try(id)
		w.unlock()
		switch {
		case decision != nil:
			return decision, nil
		case errors.Is(err, store.ErrPresent):
			w.event.ClosedID = true
		case errors.Is(err, store.ErrConflict):
			if conflicts++; conflicts == maxConflicts {
				return nil, refuse("contended", "too many runtimes are writing to this trajectory at once; send the event again")
			}
			time.Sleep(mathrand.N(time.Duration(conflicts-1)*time.Millisecond + 1))
		case err != nil:
			return nil, err
		default:
			if rounds++; rounds == maxRounds {
				return nil, refuse("resolution_diverged", "the event needs too many rounds of answers")
			}
			if err := w.fetch(); err != nil {
				return nil, err
			}
		}
	}
}

// try takes one step. It returns no decision if questions are pending.
func (w *worker) try(id string) (*trajectory.Decision, error) {
	ev := &w.event
	s, err := w.enter(id)
	if err != nil {
		return nil, err
	}
	if ev.Kind == trajectory.ToolCall && ev.Role != trajectory.Control && w.config.Files != nil && w.policy.ReadsFiles {
		w.unlock()
		if w.stepper.Prepare(w.policy, ev); w.stepper.Answers.Incomplete() {
			return nil, nil
		}
		if s, err = w.enter(id); err != nil {
			return nil, err
		}
	}
	if ev.Kind == trajectory.Checkpoint && s.family.Seq != w.idleAt {
		return nil, ErrActive
	}
	if err := w.checkInventory(&s.family); err != nil {
		return nil, err
	}
	ev.Time = w.config.Now().UnixNano()
	result := w.stepper.Step(&s.family, w.policy, ev)
	switch {
	case w.unread != nil:
		return nil, s.fail(w.ctx, w.unread)
	case result == nil:
		return nil, nil
	case result.Entry == nil:
		if err := w.confirm(s); err != nil {
			return nil, err
		}
	case w.dry:
		w.stepper.Undo()
	default:
		if err := w.commit(s, result); err != nil {
			return nil, err
		}
		s.policy = w.policy
	}
	return result.Decision, nil
}

// enter locks a family and settles the policy that the event is judged under.
func (w *worker) enter(id string) (*slot, error) {
	// A step that commits nothing, or that troubles a person, must not rest on old state.
	s, err := w.lock(id, w.dry || w.event.Kind == trajectory.Checkpoint || w.event.Kind == trajectory.Remedy)
	if err != nil {
		return nil, err
	}
	if w.policy = s.policy; s.family.Seq > 0 {
		return s, nil
	}
	w.event.Opening = &trajectory.Opening{Owner: w.owner, Fork: w.fork}
	_, _ = rand.Read(w.event.Opening.Secret[:]) // it never fails
	if w.policy = w.serving.Load().policy; w.fork != nil {
		w.policy, err = w.policyOf(w.ctx, w.fork.Policy)
	}
	return s, err
}

// confirm does for a step that commits nothing what a commit would: it finds out whether the step saw old state.
func (w *worker) confirm(s *slot) error {
	if !w.config.Store.Shared() {
		return nil
	}
	seen := s.family.Seq
	err := w.catchUp(w.ctx, s)
	if err != nil {
		return s.fail(w.ctx, err)
	}
	if seen == 0 {
		s.forget()
	}
	if s.family.Seq != seen {
		return store.ErrConflict
	}
	return nil
}

func (w *worker) commit(s *slot, result *trajectory.Result) error {
	b := &w.batch
	b.Family, b.Seq, b.Entry, b.Vital = s.family.ID, s.family.Seq, result.Entry, result.Vital
	b.Rows, b.Records, b.Absent = b.Rows[:0], b.Records[:0], nil
	if len(result.Absent) > 0 {
		b.Absent = result.Absent
	}
	for key, value := range result.Rows.All() {
		b.Rows = append(b.Rows, store.Write{Key: key, Value: value})
	}
	for key, value := range result.Records.All() {
		b.Records = append(b.Records, store.Write{Key: key, Value: value})
	}
	switch err := w.config.Store.Commit(w.ctx, b); {
	case err == nil:
		return nil
	case errors.Is(err, store.ErrPresent), errors.Is(err, store.ErrConflict):
		w.stepper.Undo()
		s.contested = s.contested || errors.Is(err, store.ErrConflict)
		return err
	default:
		return s.fail(w.ctx, err) // the commit may or may not have happened, and only the store knows
	}
}

func (w *worker) checkInventory(f *trajectory.Family) error {
	if w.inventory == nil {
		return nil
	}
	if faults := w.inventory.Check(w.config.Host, acceptedTools(f, w.event.Child)); len(faults) > 0 {
		return refuse("inventory_refused", "the inventory is refused: "+faults[0])
	}
	return nil
}

func acceptedTools(f *trajectory.Family, child string) []Tool {
	accepted := []Tool{}
	for _, tool := range f.Tools(child) {
		accepted = append(accepted, Tool(tool))
	}
	return accepted
}
