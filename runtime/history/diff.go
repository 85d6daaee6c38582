package history

import (
	"context"
	"errors"
	"slices"

	"github.com/appa-lang/appa/adapters/wire"
	"github.com/appa-lang/appa/stdlib"
	"github.com/appa-lang/appa/vm"
)

// Change is a recorded call that two policies judge differently.
type Change struct {
	Trajectory string `json:"trajectory"`
	Seq        uint64 `json:"seq"`
	Tool       string `json:"tool"`
	Summary    string `json:"summary"`
	Before     string `json:"before"`
	After      string `json:"after"`
	// Opens says that the new verdict is the laxer.
	Opens bool `json:"opens"`
}

// verdicts are the kinds of answer to a call, laxest first.
var verdicts = []string{"allow", "narrowing", "remedy", "unknown", "deny"}

func verdictOf(r *wire.Reply) int {
	kind := "deny"
	switch {
	case r.Decision == wire.AllowCall:
		kind = "allow"
	case r.Class == "annotation_refused" || len(r.Reasons) > 0 && r.Reasons[0].Kind == "fault":
		kind = "unknown"
	case slices.ContainsFunc(r.Offers, func(o wire.Offer) bool { return o.Kind == "accept" || o.Kind == "return" }):
		kind = "narrowing"
	case len(r.Offers) > 0:
		kind = "remedy"
	}
	return slices.Index(verdicts, kind)
}

func (s *Service) diff(ctx context.Context, oldPolicy, newPolicy []byte) ([]Change, error) {
	before, errBefore := vm.Load(oldPolicy, stdlib.Link)
	after, errAfter := vm.Load(newPolicy, stdlib.Link)
	tips, err := s.tips(ctx, "")
	if err = errors.Join(errBefore, errAfter, err); err != nil {
		return nil, err
	}
	changes := []Change{}
	for _, t := range slices.Backward(tips) {
		f, err := s.load(ctx, t.id)
		if err == nil {
			err = s.relive(ctx, f, []*vm.Policy{before, after}, func(st step, got []int) {
				if was, is := got[0], got[1]; was != is {
					changes = append(changes, Change{t.id, st.seq, st.Tool, string(vm.AppendBrief(nil, string(st.Arguments))), verdicts[was], verdicts[is], is < was})
				}
			})
		}
		if err != nil {
			return nil, err
		}
	}
	return changes, nil
}
