package trajectory

import (
	"strings"

	"github.com/appa-lang/appa/vm"
)

// Principal returns the reader who stands for self, or "".
func (f *Family) Principal() string { return f.header().Principal }

func (s *Stepper) sessionStart() {
	if read := s.event.Read; read != nil {
		s.narrow(*read, "something read outside this conversation")
	}
	if s.greet() && s.decision.Verdict == Ack && s.Host.Notices {
		if advice := s.routeAdvice(); advice != "" {
			s.answer(Context, "[appa] What a subagent reads narrows this session when it returns.", advice)
		}
	}
}

// greet does what any start of a session does, and reports whether it may go on in this family.
func (s *Stepper) greet() bool {
	if principal := s.event.Principal; principal != "" && vm.NormalReader(principal) != s.family.header().Principal {
		return s.refuse("principal", "this session was opened for another principal")
	}
	s.takeInventory()
	s.listRoutes()
	s.register()
	if s.decision.Verdict = Ack; s.event.Observed {
		s.narrow(unseen, "a part of this conversation that APPA did not see")
		s.answer(Context, "[appa] APPA did not see all that this conversation has read, so it goes on at ", s.policy.Describe(s.me.Label),
			". A new conversation starts clean.")
	}
	return true
}

// newSessionID keeps a conversation's label when its host gives it a new id.
// The exception is a cleared conversation with nothing in flight: then the verdict is Stale, and the id starts a family of its own.
func (s *Stepper) newSessionID() {
	ev := s.event
	if ev.Clear && !s.inFlight() {
		s.decision.Verdict = Stale
		return
	}
	if !s.greet() {
		return
	}
	s.setRecord(AliasKey(ev.Alias), []byte(s.family.ID))
	s.tx.vital, s.entry.Note = true, "continues as "+ev.Alias
	if ev.Clear {
		s.answer(Context, "[appa] A subagent or a call was still running, so this session keeps its label (",
			s.policy.Describe(s.me.Label), "). Tell the user to clear it again once that has finished.")
	}
}

func (s *Stepper) inFlight() bool {
	f := s.family
	for id, a := range f.actors.unscoped {
		// Calls from before the last prompt were interrupted, and their output was never used.
		if a.Running || len(f.calls.in(id)) > 0 && !a.Marked {
			return true
		}
	}
	return len(f.spawns.unscoped) > 0
}

// register moves the event's launch and address to this family.
func (s *Stepper) register() {
	ev, h := s.event, s.family.header()
	if ev.Launch != "" {
		s.setRecord(LaunchKey(h.Owner, ev.Launch), []byte(s.family.ID))
		s.tx.vital = true
	}
	if ev.Address == "" && (ev.Title == "" || ev.Title == h.Title) {
		return
	}
	if ev.Title != "" {
		h.Title = strings.Clone(ev.Title)
	}
	if ev.Address != "" {
		h.Address = strings.Clone(ev.Address)
	}
	s.putHead(h)
	var holder peer
	if h.Address != "" && (ev.Address != "" || s.record(addressKey(h.Owner, h.Address), holder.code) && holder.Family == s.family.ID) {
		s.setRecord(addressKey(h.Owner, h.Address), s.encode(s.asPeer().code))
	}
}

func (s *Stepper) prompt(known bool) {
	ev := s.event
	if s.decision.Verdict = Ack; !known {
		if ev.Peer {
			s.block("this subagent was never started")
		}
		return
	}
	if ev.Settles != "" {
		s.settleBackground(callKey(ev.Settles))
	}
	if ev.Child == "" {
		s.register()
	}
	if ev.Peer {
		s.receivePeer()
	} else if !s.me.Marked && ev.Settles == "" {
		s.me.Marked = true
		s.save()
	}
	if s.decision.Verdict == Ack && s.Host.Notices {
		s.tellNotice()
	}
}

// settleBackground ends all that a background call left running.
func (s *Stepper) settleBackground(call ID) {
	f := s.family
	s.abandon(call)
	for _, binding := range f.spawnsOfCall(call) {
		if f.spawns.unscoped[binding].Parent == s.id {
			f.spawns.remove(&s.tx, tagSpawn, ID{}, binding)
		}
	}
	for _, id := range s.runningChildren(call) {
		s.as(id, func() {
			s.me.Running = false
			s.endTurn()
		})
	}
}
