package trajectory

import (
	"encoding/binary"
	"errors"
	"hash/maphash"

	"github.com/go-json-experiment/json"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/plan"
)

// proposal is a call under judgement: from the event, from a stop, or from a sanitizer.
type proposal struct {
	tool, rawTool, cwd string
	role               Role
	arguments          []byte

	args     vm.Args
	err      error
	sum      vm.Digest // zero until it is needed, as a plain denial does not
	contract *vm.Contract
}

func (p *proposal) digest() vm.Digest {
	if p.sum == (vm.Digest{}) {
		p.sum = p.args.Digest(p.tool)
	}
	return p.sum
}

func (p *proposal) key() ID { return keyOf(p.digest()) }

func keyOf(digest vm.Digest) ID { return ID(digest[:len(ID{})]) }

// spellingSeed is secret, so nobody can aim two spellings at one hash. It changes no decision.
var spellingSeed = maphash.MakeSeed()

// spelling hashes a call exactly as it was sent.
func spelling(tool string, arguments []byte) uint64 {
	return maphash.String(spellingSeed, tool) ^ maphash.Bytes(spellingSeed, arguments)<<1 | 1
}

// Prepare reads a tool call's contract, which depends on no family's state, so
// that the file system can be asked before the family is locked. The next Step uses it.
func (s *Stepper) Prepare(p *plan.Policy, ev *Event) {
	s.policy, s.event, s.prepared = p, ev, false
	s.proposeEvent()
	s.prepared = !s.Answers.Incomplete()
}

// proposeEvent makes the event's call the proposal, with its contract.
func (s *Stepper) proposeEvent() {
	if ev := s.event; !s.prepared && s.parse(ev.Tool, ev.RawTool, ev.Role, ev.Arguments) {
		s.run(ev.Cwd, ev.Observed)
	}
}

func (s *Stepper) parse(tool, rawTool string, role Role, arguments []byte) bool {
	p := &s.proposal
	p.tool, p.rawTool, p.role, p.arguments, p.contract, p.sum = tool, rawTool, role, arguments, nil, vm.Digest{}
	if p.err = p.args.Parse(arguments); p.err == nil && p.args.Root().Kind() != vm.KindObject {
		p.err = errNotObject
	}
	return p.err == nil
}

var errNotObject = errors.New("they are not a JSON object")

func (s *Stepper) run(cwd string, exposed bool) {
	p := &s.proposal
	p.cwd, s.Env.Cwd, s.Env.Exposed, s.Env.Answers = cwd, cwd, exposed, &s.Answers
	p.contract = s.Machine.Run(s.policy.Policy, p.tool, &p.args, &s.Env)
}

// complete adds to the proposal's contract what the policy's code cannot know.
// If the call cannot be judged at all, it decides so and reports false.
func (s *Stepper) complete() bool {
	p := &s.proposal
	if p.err != nil {
		return s.reject("arguments", 0, "the arguments cannot be read: ", p.err.Error())
	}
	c := p.contract
	s.entry.Site = c.Site
	switch {
	case c.Covered || p.role == ReadPeer:
	case p.role == Spawn || p.role == FanOut:
		return s.reject("deny", 0, "no rule of the policy names this agent")
	default:
		return s.refuse("undeclared_tool", "no rule of the policy covers the tool ", p.tool, ", so it cannot run")
	}
	if c.ProviderRun && s.event.Kind != ToolResult {
		return s.reject("deny", c.Site, "the model's provider runs this tool, so the host may not")
	}
	if site, err := s.policy.Validate(c, p.args.Root()); err != nil {
		return s.reject("arguments", site, err.Error())
	}
	if c.Fault != "" {
		return s.fault(c.Fault)
	}
	for i := 0; i < len(c.Annotators) && len(c.Denials) == 0; i++ {
		if !s.annotate(c.Annotators[i]) {
			return false
		}
	}
	if len(c.Denials) > 0 {
		return s.forbid(c.Denials)
	}
	if c.ActAnnotated {
		c.ActAudience = c.Delta.Audience
	}
	if s.unsentFiles = s.unsentFiles[:0]; len(c.Files) > 0 {
		s.addFileLabels(c)
	}
	return (p.role != SendPeer || s.checkPeerSend(c)) && (p.role != ReadPeer || s.checkPeerRead())
}

func (s *Stepper) annotate(ref vm.Ref) bool {
	p, annotator := &s.proposal, &s.policy.Annotators[ref.Index]
	audiences := plan.Permitted(&s.Machine, annotator, ref.Site)
	if len(p.contract.Denials) > 0 {
		return true
	}
	question := vm.Question{Topic: vm.AskAnnotation, Name: annotator.Name, Key: mustJSON(vm.AnnotationRequest{
		Tool: p.tool, Description: p.contract.Description, Arguments: canonical(p.arguments), Cwd: p.cwd, Audiences: audiences,
	})}
	var answer vm.Answer
	memory := digestOf(annotator.Name + "\x00" + question.Key)
	if annotator.Remember {
		answer = s.askStore(vm.AskRecord, s.ownKey(recordAnnotation, ID{}, memory))
	}
	fresh := answer.Status != vm.Known
	if fresh {
		answer = s.Answers.Ask(question)
	}
	cause := answer.Text
	if answer.Status == vm.Known {
		terms, err := s.policy.ReadAnnotation(annotator, audiences, answer.Text)
		if err == nil {
			terms.AddTo(&s.Machine, p.contract, ref.Site)
			if annotator.Remember && fresh {
				s.setRecord(s.ownKey(recordAnnotation, ID{}, memory), []byte(answer.Text))
			}
			return true
		}
		cause = err.Error()
	}
	if annotator.Otherwise == nil {
		return s.refuse("annotation_refused", "the call was not checked: the annotator ", annotator.Name,
			" gave no answer (", cause, "). This is a fault, not a verdict; the call may be tried again")
	}
	s.Machine.AddFallback(*annotator.Otherwise)
	return p.contract.Fault == "" || s.fault(p.contract.Fault)
}

// check holds the completed proposal against the actor. It returns nil if it has decided the call instead.
func (s *Stepper) check(rewrites []uint32) *plan.Verdict {
	s.situate(s.proposal.tool, rewrites)
	s.situation.Spawn = s.proposal.role == Spawn || s.proposal.role == FanOut
	if s.forks() {
		s.proposal.contract.Confined = false // a child's return has its own way in
	}
	v := s.planner.Check(s.proposal.contract, &s.situation)
	if s.planner.Fault != "" {
		s.fault(s.planner.Fault)
		return nil
	}
	if level := s.planner.Unsourced(v); level != "" {
		s.reject("deny", v.Gaps[0].Site, "the check needs the members of ", level, ", and the policy gives it no source (audience.", level, ")")
		return nil
	}
	return v
}

func (s *Stepper) situate(tool string, rewrites []uint32) {
	if s.situation.History == nil {
		s.situation.History = (*history)(s)
		s.situation.Denied = func(authority uint32) bool {
			denials := s.family.denials.in(s.id)
			if len(denials) == 0 {
				return false
			}
			_, ok := denials[s.denialKey(authority)]
			return ok
		}
	}
	now := &s.situation
	now.Tool, now.Spawn, now.Label, now.Floor, now.Granted, now.Rewrites = tool, false, s.me.Label, s.floor(), s.me.Granted, rewrites
}

func (s *Stepper) denialKey(authority uint32) ID {
	call := s.proposal.digest()
	return digestOf(string(binary.BigEndian.AppendUint32(call[:], authority)))
}

// mustJSON encodes a value of ours, all of which have a JSON form.
func mustJSON(value any) string {
	text, err := json.Marshal(value, jsonOptions)
	if err != nil {
		panic(err)
	}
	return string(text)
}
