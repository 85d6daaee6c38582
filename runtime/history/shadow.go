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

const shadowRoot = "shadow"

// relive lives a family again under each policy, and shows visit every call with its verdicts.
func (s *Service) relive(ctx context.Context, f *family, policies []*vm.Policy, visit func(step, []int)) (err error) {
	// A shadow under the family's own policy is the control: where it ends above the
	// recorded label, something that no call shows was read, as in a fork or a peer's message.
	control := slices.IndexFunc(policies, func(p *vm.Policy) bool { return p.Key == f.policy.Key })
	if control < 0 {
		control, policies = len(policies), append(slices.Clip(policies), f.policy)
	}
	shadows, got := make([]*shadow, len(policies)), make([]int, len(policies))
	for i, policy := range policies {
		if shadows[i], err = s.newShadow(ctx, policy, f); err != nil {
			return err
		}
	}
	return s.read(ctx, f.ID, 0, f.Seq, func(st step) error {
		actors, err := f.ChangedBy(st.Entry)
		for i, sh := range shadows {
			got[i] = sh.follow(st, actors)
		}
		if st.isJudged() {
			visit(st, got)
		}
		for _, a := range actors {
			for _, read := range append(slices.Clip(a.Causes), trajectory.Cause{Delta: a.Label}) {
				if !shadows[control].lacks(a.Child, read.Delta) {
					continue
				}
				for _, sh := range shadows {
					sh.admit(a.Child, f.policy.Ranks[read.Delta.Trust], read.Delta.Audience)
				}
			}
		}
		return errors.Join(err, ctx.Err())
	})
}

// isJudged reports whether a step put a call to the policy.
func (st step) isJudged() bool {
	return st.Kind == trajectory.ToolCall && st.Tool != hosts.ControlID && st.Call == 0 && !st.Observed &&
		(len(st.Reasons) == 0 || st.Reasons[0].Kind != "lifecycle")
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
	held     map[string][]wire.Offer // by actor and tool
	// taken is the last offer that the agent took, as the log describes it.
	taken string
}

func (s *Service) newShadow(ctx context.Context, policy *vm.Policy, f *family) (sh *shadow, err error) {
	host := hostOf(f.ID)
	sh = &shadow{
		ctx: ctx, host: host, answers: map[vm.Question]vm.Answer{}, open: map[uint64]wire.Event{},
		bindings: map[uint64]string{}, started: map[string]bool{}, held: map[string][]wire.Offer{},
	}
	config := engine.Config{
		Store: memstore.New(), Host: host, Policy: policy, Link: stdlib.Link, Services: sh, Files: recordedFiles{sh},
		Now: func() time.Time { return sh.now }, StandInReviewer: true, Places: s.Places,
	}
	if host.LocalFiles {
		config.Home, _ = os.UserHomeDir()
	}
	if sh.engine, err = engine.New(config); err == nil {
		sh.post(wire.Event{Kind: wire.SessionStart, Principal: f.Principal()})
	}
	return sh, err
}

// lacks reports whether a trajectory here is yet to be narrowed by a label.
func (sh *shadow) lacks(child string, label vm.Label) bool {
	status, err := sh.engine.Status(sh.ctx, "", strings.TrimSuffix(sh.host.Prefix+":"+shadowRoot+":"+child, ":"))
	return err == nil && status.Label.NarrowedBy(label)
}

// admit narrows a trajectory. A rank that this policy lacks is its lowest.
func (sh *shadow) admit(child, rank string, audience vm.Audience) {
	if !sh.started[child] {
		child = ""
	}
	label := vm.Label{Trust: vm.Rank(max(0, slices.Index(sh.engine.Policy().Ranks, rank))), Audience: audience}
	_ = sh.engine.Admit(sh.ctx, shadowRoot, child, label) // a store in memory does not fail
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
	ev.RootID = shadowRoot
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
	ev := wire.Event{RootID: shadowRoot, Kind: wire.Kind(st.Kind)}
	if sh.started[st.Child] {
		ev.ChildID = st.Child // a child that this policy would not start acts as its root
	}
	switch st.Kind {
	case trajectory.ToolCall:
		if st.isJudged() || st.Observed {
			return sh.call(st, ev)
		}
	case trajectory.ToolResult:
		sh.result(st)
	case trajectory.Remedy:
		if st.Verdict == trajectory.Delivered {
			sh.acceptHeld(st, ev.ChildID)
		} else if len(st.Offers) > 0 {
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
	// A result that was held then reaches the agent only if it was asked for.
	if sh.held[st.Child+" "+st.Tool] = sh.post(ev).Offers; len(st.Offers) == 0 {
		sh.acceptHeld(st, ev.ChildID)
	}
}

func (sh *shadow) acceptHeld(st step, child string) {
	if held := sh.held[st.Child+" "+st.Tool]; len(held) > 0 {
		sh.take(child, held[len(held)-1:])
	}
	delete(sh.held, st.Child+" "+st.Tool)
}
