package engine

import (
	"context"

	"github.com/appa-lang/appa/adapters/wire"
	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/trajectory"
)

// startSession finds the family that a session id belongs to: its own, its launch's, or a fork of another.
func (w *worker) startSession(ev *wire.Event) (*trajectory.Decision, error) {
	prefix := w.config.Host.Prefix + ":"
	root := prefix + ev.RootID
	w.event.Principal = ev.Principal
	known, err := w.inspect(root, func(*slot) {})
	if err != nil {
		return nil, err
	}
	if known {
		return w.decide(root)
	}
	var launched []byte
	if ev.Launch != "" {
		if launched, err = w.config.Store.Record(w.ctx, []byte(trajectory.LaunchKey(w.owner, ev.Launch))); err != nil {
			return nil, err
		}
	}
	switch {
	case launched != nil && ev.Start != "resume":
		w.event.Kind, w.event.Alias, w.event.Clear = trajectory.NewSessionID, root, ev.Start == "clear"
		if decision, err := w.decide(string(launched)); err != nil || decision.Verdict != trajectory.Stale {
			return decision, err
		}
		w.event.Kind = trajectory.SessionStart
	case ev.ForkedFrom != "":
		if _, err := w.inspect(prefix+ev.ForkedFrom, func(s *slot) { w.fork = s.family.Fork() }); err != nil {
			return nil, err
		}
	}
	// The host is going on with a conversation, and what that has read is not known.
	if continued := ev.Start == "resume" || ev.Start == "fork" || ev.Start == "compact"; continued && w.fork == nil && w.config.Host.Notices {
		w.event.Observed = true
	}
	return w.decide(root)
}

// Admit narrows a trajectory that has started by the label of something that it read outside its family.
func (e *Engine) Admit(ctx context.Context, rootID, childID string, label vm.Label) error {
	w := e.begin(ctx, "")
	defer w.end()
	w.event = trajectory.Event{Kind: trajectory.SessionStart, Child: childID, Read: &label}
	_, err := w.decide(w.rootID(rootID))
	return err
}

// inspect shows look a family's present state, and reports whether there is one.
func (w *worker) inspect(id string, look func(*slot)) (known bool, err error) {
	s, err := w.lock(id, true)
	if err != nil {
		return false, err
	}
	defer w.unlock()
	if s.family.Seq > 0 {
		look(s)
	}
	return s.family.Seq > 0, nil
}
