package history

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/appa-lang/appa/runtime/engine"
	"github.com/appa-lang/appa/stdlib"
	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/trajectory"
)

// Verification is the outcome of replaying logs.
type Verification struct {
	Families int      `json:"families"`
	Entries  int      `json:"entries"`
	Faults   []string `json:"faults"`
}

func (s *Service) verify(ctx context.Context, only string) (*Verification, error) {
	tips, err := s.tips(ctx, only)
	v := &Verification{Families: len(tips)}
	for _, t := range tips {
		if fault := s.verifyFamily(ctx, t.id, v); fault != nil {
			v.Faults = append(v.Faults, fmt.Sprintf("%s: %v", t.id, fault))
		}
	}
	return v, errors.Join(err, ctx.Err())
}

// verifyFamily folds the log up to the entry that the stored state is of, so that it holds while events come in.
func (s *Service) verifyFamily(ctx context.Context, id string, v *Verification) error {
	stored, err := s.load(ctx, id)
	if err != nil {
		return err
	}
	folded, labels := trajectory.Family{ID: id}, map[string]vm.Label{}
	err = s.read(ctx, id, 0, stored.Seq, func(st step) error {
		v.Entries++
		actors, err := stored.ChangedBy(st.Entry)
		for _, a := range actors {
			if before, known := labels[a.Child]; known && a.Label.NarrowedBy(before) {
				return fmt.Errorf("entry %d widens a label", st.seq)
			}
			labels[a.Child] = a.Label
		}
		return errors.Join(err, folded.Apply(st.seq, st.Entry))
	})
	if err == nil && (folded.Seq != stored.Seq || !maps.Equal(folded.Rows(), stored.Rows())) {
		err = fmt.Errorf("the state stored at entry %d is not what the log gives", stored.Seq)
	}
	return err
}

func (s *Service) prune(ctx context.Context, before time.Time) ([]string, error) {
	tips, err := s.tips(ctx, "")
	pruned, e := []string{}, s.Engine
	for _, t := range tips {
		if err != nil || !t.time.Before(before) || t.kind == trajectory.Checkpoint {
			continue
		}
		if e == nil {
			e, err = s.idleEngine(ctx, t.id)
		}
		if err == nil {
			err = e.Prune(ctx, t.id, t.seq)
		}
		if err == nil {
			pruned = append(pruned, t.id)
		} else if errors.Is(err, engine.ErrActive) {
			err = nil // going through a large store takes long enough for a trajectory to wake
		}
	}
	if err == nil && s.Engine != nil {
		err = s.Engine.ForgetDeletedFiles(ctx, before)
	}
	return pruned, err
}

// idleEngine is one that opens no family, so that any stored policy will do for it to serve.
func (s *Service) idleEngine(ctx context.Context, id string) (*engine.Engine, error) {
	f, err := s.load(ctx, id)
	if err != nil {
		return nil, err
	}
	return engine.New(engine.Config{Store: s.Store, Host: hostOf(id), Policy: f.policy, Link: stdlib.Link})
}
