package history

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/adapters/hosts"
	"github.com/appa-lang/appa/adapters/wire"
	"github.com/appa-lang/appa/runtime/engine"
	"github.com/appa-lang/appa/runtime/store/memstore"
	"github.com/appa-lang/appa/stdlib"
	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/trajectory"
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
		var sides [2]*shadow
		for i, policy := range [...]*vm.Policy{before, after} {
			if sides[i], err = newShadow(ctx, policy, hostOf(t.id)); err != nil {
				return nil, err
			}
		}
		recorded := trajectory.Family{ID: t.id}
		if err = engine.LoadFamily(ctx, s.Store, &recorded); err != nil {
			return nil, err
		}
		err = s.read(ctx, t.id, 0, t.seq, func(st step) error {
			actors, _ := recorded.ChangedBy(st.Entry)
			if was, is := sides[0].follow(st, actors), sides[1].follow(st, actors); was != is {
				changes = append(changes, Change{t.id, st.seq, st.Tool, string(vm.AppendBrief(nil, string(st.Arguments))), verdicts[was], verdicts[is], is < was})
			}
			return ctx.Err()
		})
		if err != nil {
			return nil, err
		}
	}
	return changes, nil
}

// shadow lives a recorded family again under another policy, in memory. The calls that ran then run again,
// by whatever offer it takes, and no others. Outside answers are the recorded ones.
type shadow struct {
	ctx      context.Context
	engine   *engine.Engine
	host     *hosts.Host
	now      time.Time
	answers  map[vm.Question]vm.Answer
	open     map[uint64]wire.Event // by the entry that released them
	bindings map[uint64]string
	started  map[string]bool
	// taken is the last offer that the agent took, as the log describes it.
	taken string
}

func newShadow(ctx context.Context, policy *vm.Policy, host *hosts.Host) (sh *shadow, err error) {
	sh = &shadow{ctx: ctx, host: host, answers: map[vm.Question]vm.Answer{}, open: map[uint64]wire.Event{}, bindings: map[uint64]string{}, started: map[string]bool{}}
	config := engine.Config{
		Store: memstore.New(), Host: host, Policy: policy, Link: stdlib.Link, Services: sh, Files: recordedFiles{sh},
		Now: func() time.Time { return sh.now }, StandInReviewer: true,
	}
	if host.LocalFiles {
		config.Home, _ = os.UserHomeDir()
	}
	sh.engine, err = engine.New(config)
	return sh, err
}

func (sh *shadow) Answer(_ context.Context, _ *vm.Policy, q vm.Question) vm.Answer {
	switch q.Topic {
	case vm.AskAuthority:
		return vm.Answer{Status: vm.Known, Text: `{"approve":true}`}
	case vm.AskSanitizer:
		var request vm.SanitizerRequest
		_ = json.Unmarshal([]byte(q.Key), &request)
		return vm.Answer{Status: vm.Known, Text: request.Body}
	case vm.AskAnnotation:
		return sh.answers[vm.Question{Topic: q.Topic, Name: q.Name}]
	}
	if answer, ok := sh.answers[q]; ok {
		return answer
	}
	return vm.Answer{Status: vm.Unknown}
}

type recordedFiles struct{ *shadow }

func (f recordedFiles) Answer(p *vm.Policy, _ *vm.Env, q vm.Question) vm.Answer {
	return f.shadow.Answer(f.ctx, p, q)
}

func (sh *shadow) post(ev wire.Event) (reply wire.Reply) {
	ev.RootID = "shadow"
	sh.engine.Handle(sh.ctx, "", &ev, func(r *wire.Reply) {
		reply = wire.Reply{Decision: r.Decision, Offers: r.Offers, SpawnBinding: r.SpawnBinding}
	})
	return reply
}

// follow takes a recorded step and, if it is a call, returns its verdict here.
func (sh *shadow) follow(st step, actors []trajectory.Summary) (verdict int) {
	sh.now = time.Unix(0, st.Time)
	for _, x := range st.Answers {
		sh.answers[x.Question] = x.Answer
	}
	for _, a := range actors {
		if _, seen := sh.started[a.Child]; !seen && a.Child != "" {
			sh.started[a.Child] = sh.post(wire.Event{Kind: wire.ChildStart, ChildID: a.Child, SpawnBinding: sh.bindings[a.Spawn]}).Decision != wire.Refuse
		}
	}
	ev := wire.Event{RootID: "shadow", Kind: wire.Kind(st.Kind)}
	if sh.started[st.Child] {
		ev.ChildID = st.Child // a child that this policy would not start acts as its root
	}
	switch st.Kind {
	case trajectory.ToolCall:
		if st.Tool != hosts.ControlID && st.Call == 0 && (len(st.Reasons) == 0 || st.Reasons[0].Kind != "lifecycle") {
			return sh.call(st, ev)
		}
	case trajectory.ToolResult:
		sh.result(st)
	case trajectory.Remedy:
		if len(st.Offers) > 0 {
			sh.taken = st.Offers[0]
		}
	case trajectory.TurnEnd, trajectory.Prompt:
		if ev.ChildID == st.Child {
			sh.post(ev)
		}
	case trajectory.ChildEnd, trajectory.ChildReturn:
		if ev.Value = string(st.Digest); ev.ChildID != "" && st.Verdict == trajectory.Ack && !st.returnsNothing() {
			sh.post(ev)
		}
	}
	return 0
}

func (st step) returnsNothing() bool { return st.Note == trajectory.NoteEnded }

func (sh *shadow) call(st step, ev wire.Event) (verdict int) {
	ev.Tool, ev.Arguments, ev.Cwd, ev.Observed = sh.host.Raw(st.Tool), st.Arguments, st.Cwd, st.Observed
	ev.CallID = strconv.FormatUint(st.seq, 10)
	if ev.PromptID = ev.CallID; !st.Observed {
		sh.engine.Judge(sh.ctx, &ev, func(r *wire.Reply) { verdict = verdictOf(r) })
	}
	if st.Verdict != trajectory.AllowCall && !st.Observed {
		return verdict
	}
	reply := sh.post(ev)
	for tries := 0; reply.Decision == wire.DenyCall && len(reply.Offers) > 0 && tries < 4; tries++ {
		sh.take(ev.ChildID, reply.Offers)
		reply = sh.post(ev)
	}
	if sh.taken = ""; reply.Decision == wire.AllowCall {
		sh.open[st.seq], sh.bindings[st.seq] = ev, reply.SpawnBinding
	}
	return verdict
}

// take executes the offer most like the one that the agent took.
func (sh *shadow) take(child string, offers []wire.Offer) {
	offer := offers[max(0, slices.IndexFunc(offers, func(o wire.Offer) bool {
		return o.Sanitizer != "" && strings.HasSuffix(sh.taken, " "+o.Sanitizer) || o.Withholds && strings.HasSuffix(sh.taken, " withhold")
	}))]
	sh.post(wire.Event{Kind: wire.ToolCall, ChildID: child, Tool: sh.host.Raw(hosts.ControlID), Arguments: jsontext.Value(`{"offer_id":"` + offer.ID + `"}`)})
	remedy := engine.Remedy{OfferID: offer.ID}
	if offer.Returns != nil {
		remedy.Label = jsontext.Value(`{"trust":` + strconv.Quote(sh.engine.Policy().Ranks[0]) + `,"audience":[]}`)
	}
	sh.engine.Execute(sh.ctx, "", remedy)
}

func (sh *shadow) result(st step) {
	ev, ok := sh.open[st.Call]
	if !ok {
		return
	}
	delete(sh.open, st.Call)
	ev.Kind, ev.Outcome = wire.ToolResult, wire.Outcome{Status: wire.Status(st.Status), Body: jsontext.Value(`""`)}
	if sh.bindings[st.Call] != "" {
		ev.Outcome.Status = wire.Indeterminate // what its child returned has crossed already
	}
	if held := sh.post(ev).Offers; len(held) > 0 {
		sh.take(ev.ChildID, held[len(held)-1:])
	}
}
