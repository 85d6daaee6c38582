package trajectory

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/codec"
	"github.com/appa-lang/appa/vm/plan"
)

// Stepper takes steps, one at a time. It reuses its memory, so that once warm a
// plain call, result or denial allocates nothing. It must not be copied after use.
type Stepper struct {
	Host *Host
	// Env is where calls are made. The stepper sets its Cwd and Answers.
	Env     vm.Env
	Answers vm.Answers
	Machine vm.Machine

	policy *plan.Policy
	family *Family
	event  *Event
	// id and me are the actor. A change to me counts once it is saved.
	id ID
	me actor

	proposal  proposal
	prepared  bool
	planner   plan.Planner
	situation plan.Situation

	tx         transaction
	decision   Decision
	entry      Entry
	result     Result
	digest     vm.Digest
	storeFault string

	text, recordKey, absent, encoded, packed []byte
	names                                    []string
	spellings                                map[string]string
	seenFiles                                map[string]bool
	screens                                  map[vm.FileUse]bool
	unsentFiles                              []fileRecord
}

// Result is a finished step. The family has already changed: commit the result, or Undo it.
type Result struct {
	Decision *Decision
	// Entry is the log entry, number Family.Seq.
	Entry         []byte
	Rows, Records Writes
	// Absent, if set, is a record that must not exist. If it does, step again with Event.ClosedID.
	Absent []byte
	// Vital says that losing the step would lose a label, an effect or an approval.
	Vital bool
}

// Step applies an event to a family under its policy. It returns nil, and
// changes nothing, if it needs the answers that are now pending.
func (s *Stepper) Step(f *Family, p *plan.Policy, ev *Event) *Result {
	s.prepared = s.prepared && s.policy == p
	s.policy, s.family, s.event = p, f, ev
	s.tx.reset()
	s.text, s.absent, s.storeFault = s.text[:0], s.absent[:0], ""
	s.decision = Decision{Verdict: Refuse, Reasons: s.decision.Reasons[:0]}
	s.entry = Entry{Answers: s.entry.Answers[:0]}
	if f.Seq++; f.Seq == 1 {
		s.open()
	}
	s.planner.Policy, s.planner.Answers, s.planner.Interner = p, &s.Answers, &s.Machine.Interner
	s.planner.Principal, s.planner.Fault, s.planner.Sought = f.headRow.Principal, "", s.planner.Sought[:0]

	s.dispatch()
	if s.prepared = false; s.Answers.Incomplete() {
		s.Undo()
		return nil
	}
	if s.storeFault != "" {
		s.Undo()
		s.decision = Decision{Verdict: Refuse, Class: "storage", Text: "[appa] " + s.storeFault}
		s.result = Result{Decision: &s.decision}
		return &s.result
	}
	s.log()
	r := &s.result
	r.Decision, r.Entry, r.Rows, r.Records, r.Absent, r.Vital = &s.decision, s.encoded, s.tx.rows, s.tx.records, s.absent, s.tx.vital
	return r
}

// Reset forgets an event's answers and its prepared contract, before the next event.
func (s *Stepper) Reset() {
	s.Answers.Reset()
	s.prepared = false
}

// Undo takes back the last step. It is for a Result with an Entry.
func (s *Stepper) Undo() {
	var keys, values [][]byte
	for key, value := range s.tx.undo.All() {
		keys, values = append(keys, key), append(values, value)
	}
	for i := range slices.Backward(keys) {
		if err := s.family.SetRow(keys[i], values[i]); err != nil {
			panic(fmt.Errorf("a row does not read back: %w", err))
		}
	}
	s.tx.reset()
	s.family.Seq--
}

func (s *Stepper) dispatch() {
	known := s.become(idOf(s.event.Child))
	switch s.event.Kind {
	case ToolCall:
		s.toolCall(known)
	case ToolResult:
		s.toolResult(known)
	case SessionStart:
		s.sessionStart()
	case NewSessionID:
		s.newSessionID()
	case Prompt:
		s.prompt(known)
	case TurnEnd:
		if s.decision.Verdict = Ack; known {
			s.endTurn()
		}
	case ChildStart:
		s.childStart(known)
	case ChildEnd, ChildReturn:
		s.childReturn(known)
	case SpawnResume:
		s.spawnResume(known)
	case Remedy:
		s.remedy()
	case PeerRead:
		s.peerRead()
	case Probe:
		s.probe(known)
	case Checkpoint:
		s.checkpoint()
	default:
		s.refuse("engine_invariant", "the event is unknown")
	}
}

func (s *Stepper) log() {
	e, ev, d := &s.entry, s.event, &s.decision
	e.Time, e.Kind, e.Child, e.CallID, e.OfferID = ev.Time, ev.Kind, ev.Child, ev.CallID, ev.OfferID
	e.Observed, e.Status, e.Verdict, e.Reasons = ev.Observed, ev.Status, d.Verdict, d.Reasons
	if ev.Kind != Remedy {
		e.Tool = ev.Tool
	}
	if ev.Kind == ToolCall {
		e.Cwd, e.Arguments = ev.Cwd, ev.Arguments
	}
	if len(d.Reasons) > 0 && d.Reasons[0].Site != 0 {
		e.Site = d.Reasons[0].Site
	}
	switch d.Verdict {
	case Refuse, Block, ReplaceOutput, Denied, Stale, NoAnswer, Misused:
		if len(d.Reasons) == 0 {
			e.Note = d.Text
		}
	}
	if known := s.Answers.Known(); len(known) > 0 {
		e.Answers = appendLoggable(e.Answers, known, ev.Kind, s.planner.Sought)
	}
	if e.Changes = s.tx.rows; ev.Kind == Checkpoint {
		var whole transaction
		s.family.dump(&whole)
		e.Changes = whole.rows
	}
	c := codec.Writer(s.encoded[:0])
	e.code(&c)
	s.encoded = c.Written()
}

// logDigest puts the digest of a value in the entry and returns it.
func (s *Stepper) logDigest(value string) ID {
	s.digest = sha256.Sum256(bytesOf(value))
	s.entry.Digest = s.digest[:]
	return ID(s.digest[:len(ID{})])
}

func (s *Stepper) open() {
	opening, top := s.event.Opening, s.policy.Top()
	h := head{
		Policy: s.policy.Key, Owner: strings.Clone(opening.Owner), Principal: vm.NormalReader(s.event.Principal),
		Secret: opening.Secret, Written: top, Anywhere: top,
	}
	root := actor{Label: s.policy.Start}
	if fork := opening.Fork; fork != nil {
		h.Principal, root = fork.principal, fork.root
		root.Label, s.tx.vital = root.Label.Combine(s.policy.Start), true
		s.copyHistory(fork)
	}
	s.putHead(h)
	s.putActor(ID{}, &root)
}

func (s *Stepper) putHead(h head) {
	s.family.head.put(&s.tx, tagHead, ID{}, ID{}, h)
	s.family.headRow = h
}

// become makes id the actor, and reports whether it exists.
func (s *Stepper) become(id ID) (known bool) {
	s.id = id
	s.me, known = s.family.actors.unscoped[id]
	return known
}

// as runs do for another actor. The present one must have been saved.
func (s *Stepper) as(id ID, do func()) {
	back, narrowed := s.id, s.entry.Narrowed
	s.become(id)
	do()
	s.become(back)
	s.entry.Narrowed = narrowed
}

func (s *Stepper) save() { s.putActor(s.id, &s.me) }

// narrow admits a value with this label, which ends every offer and approval made at the old one.
func (s *Stepper) narrow(delta vm.Label, cause string) bool {
	if !s.me.lower(delta, cause) {
		return false
	}
	s.save()
	s.dropStops()
	s.tx.vital, s.entry.Narrowed = true, true
	return true
}

// floor is the lowest label that the actor may take on.
func (s *Stepper) floor() vm.Label {
	if s.me.Name == "" {
		return bottom
	}
	return s.floorOf(s.me.Return)
}

var bottom = vm.Label{Audience: vm.Nobody}

// unseen is the label of text whose origin is not known: from anyone, and for the user alone.
var unseen = func() vm.Label {
	self, _ := vm.ParseAudience([]string{"self"})
	return vm.Label{Audience: self}
}()

// derive returns an id that only this family can make.
func (s *Stepper) derive(purpose string, a, b uint64) ID {
	secret := s.family.header().Secret
	mac := hmac.New(sha256.New, secret[:])
	mac.Write(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(append([]byte(purpose), s.id[:]...), a), b))
	return ID(mac.Sum(nil))
}

func (s *Stepper) deriveNumber(purpose string, a, b uint64) uint64 {
	id := s.derive(purpose, a, b)
	return binary.BigEndian.Uint64(id[:])
}

// sortedKeys makes a walk over rows repeatable.
func sortedKeys[V any](rows map[ID]V) []ID {
	if len(rows) == 0 {
		return nil
	}
	keys := make([]ID, 0, len(rows))
	for key := range rows {
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b ID) int { return slices.Compare(a[:], b[:]) })
	return keys
}

// endTurn closes the actor's open calls as unreported, and drops what lasts for a turn.
func (s *Stepper) endTurn() {
	f := s.family
	s.abandonCalls()
	for _, key := range sortedKeys(f.vouches.in(s.id)) {
		s.spendVouch(key)
	}
	s.dropKept()
	if s.me.Name == "" {
		s.expireMessages(0)
	}
	s.me.Marked = false
	s.me.Turn++
	s.save()
}

func (s *Stepper) checkpoint() {
	for _, id := range sortedKeys(s.family.actors.unscoped) {
		s.as(id, func() {
			s.endTurn()
			s.dropStops()
		})
	}
	s.expireMessages(maxHeldMessages)
	s.decision.Verdict, s.tx.vital = Ack, true
}

func (s *Stepper) takeInventory() {
	for _, tool := range s.event.Inventory {
		if !s.family.tools.has(s.id, idOf(tool.Name)) {
			s.family.tools.put(&s.tx, tagTool, s.id, idOf(tool.Name), Tool{strings.Clone(tool.Name), strings.Clone(tool.Tool)})
		}
	}
}
