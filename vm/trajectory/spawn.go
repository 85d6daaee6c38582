package trajectory

import (
	"encoding/hex"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/plan"
	"github.com/appa-lang/appa/vm/schema"
)

// forks reports whether the proposal starts children that the policy tracks.
func (s *Stepper) forks() bool {
	return s.policy.Children != nil && (s.proposal.role == Spawn || s.proposal.role == FanOut)
}

// needsReturn reports whether the proposal is a spawn whose return only the agent can declare.
func (s *Stepper) needsReturn() bool { return s.forks() && s.policy.Children.Default == nil }

func (s *Stepper) isChild(name string) bool {
	_, ok := s.family.actors.get(ID{}, idOf(name))
	return ok && name != ""
}

func bindingText(binding ID) string {
	if binding == (ID{}) {
		return ""
	}
	return hex.EncodeToString(binding[:])
}

func (s *Stepper) route(number uint32) *vm.Sanitizer {
	if number == 0 {
		return nil
	}
	return &s.policy.Sanitizers[number-1]
}

// sanitizedRoutes lists the sanitizers that the actor's children may return through, numbered as in returnRule.
func (s *Stepper) sanitizedRoutes() (routes []uint32) {
	for i := range s.policy.Sanitizers {
		z := &s.policy.Sanitizers[i]
		// A schema written by a parent that is not trusted itself attests nothing.
		if z.Output && len(z.Tags)+len(z.Scope) == 0 && (!plan.IsAttest(z) || s.me.Label.Trust >= z.To.Trust) {
			routes = append(routes, uint32(i)+1)
		}
	}
	return routes
}

// standingRoutes are the offers, always open under a default return, to sanitize the next spawn's return.
func (s *Stepper) standingRoutes() (offers []offer) {
	if s.policy.Children != nil && s.policy.Children.Default != nil && s.Host.Spawns {
		for _, route := range s.sanitizedRoutes() {
			offers = append(offers, offer{ID: s.deriveNumber("route", uint64(route), 0), Returns: true, Route: route})
		}
	}
	return offers
}

func (s *Stepper) standingRoute(id uint64) uint32 {
	for _, o := range s.standingRoutes() {
		if o.ID == id {
			return o.Route
		}
	}
	return 0
}

func (s *Stepper) chooseNextReturn(route uint32) {
	floor := s.defaultFloor()
	rule, fault := s.declareReturn(route, &floor)
	if fault != "" {
		s.answer(Misused, "[appa] ", fault, ". The offer stands.")
		return
	}
	s.me.Next, s.me.HasNext, s.tx.vital = rule, true, true
	s.save()
	s.answer(Authorized, "[appa] Authorized. The next subagent that you start returns through ", s.route(route).Name, ".")
}

// defaultFloor is the policy's default return, kept between the actor's own floor and its label.
func (s *Stepper) defaultFloor() vm.Label {
	floor, given, own := s.me.Label, s.policy.Children.Default, s.floor()
	if given.Trust != nil {
		floor.Trust = min(floor.Trust, max(*given.Trust, own.Trust))
	}
	if given.Audience != nil {
		if lowest := *given.Audience; own.Audience.Implies(lowest) {
			floor.Audience = floor.Audience.Intersect(lowest)
		} else {
			floor.Audience = floor.Audience.Intersect(own.Audience)
		}
	}
	return floor
}

// childCouldTake reports whether a child could be started that may narrow to this label.
func (s *Stepper) childCouldTake(label vm.Label) bool {
	if s.policy.Children == nil || !s.Host.Spawns {
		return false
	}
	if s.policy.Children.Default == nil {
		return true
	}
	floor := s.defaultFloor()
	return slices.ContainsFunc(append(s.sanitizedRoutes(), 0), func(route uint32) bool {
		return !s.floorOf(returnRule{Floor: floor, Sanitizer: route}).NarrowedBy(label)
	})
}

// floorOf is the lowest label that a child may take on. A return sanitizer exempts the dimension it changes.
func (s *Stepper) floorOf(rule returnRule) vm.Label {
	if sanitizer := s.route(rule.Sanitizer); sanitizer != nil && sanitizer.OnTrust {
		rule.Floor.Trust = bottom.Trust
	} else if sanitizer != nil {
		rule.Floor.Audience = bottom.Audience
	}
	return rule.Floor
}

// declareReturn reads a remedy's label and return_schema. Without a fallback, the label is required.
func (s *Stepper) declareReturn(route uint32, fallback *vm.Label) (rule returnRule, fault string) {
	ev := s.event
	rule.Sanitizer = route
	switch attest := route != 0 && plan.IsAttest(s.route(route)); {
	case attest && len(ev.ReturnSchema) == 0:
		return rule, "attest-schema needs return_schema"
	case attest:
		if _, err := schema.Return(ev.ReturnSchema); err != nil {
			return rule, "return_schema: " + err.Error()
		}
		rule.Schema = string(ev.ReturnSchema)
	case len(ev.ReturnSchema) > 0:
		return rule, "return_schema is only for attest-schema"
	}
	if len(ev.Floor) == 0 && fallback != nil {
		rule.Floor = *fallback
		return rule, ""
	}
	rule.Floor, fault = s.readFloor(ev.Floor)
	return rule, fault
}

func (s *Stepper) readFloor(text []byte) (vm.Label, string) {
	var given struct {
		Trust    *string  `json:"trust"`
		Audience []string `json:"audience"`
	}
	floor := s.me.Label
	if len(text) == 0 || text[0] != '{' || json.Unmarshal(text, &given, json.RejectUnknownMembers(true)) != nil {
		return floor, `label is required: the lowest label that you accept back, as {"trust": RANK, "audience": [ENTRIES]}; {} is your own`
	}
	if given.Trust != nil {
		rank := slices.Index(s.policy.Ranks, *given.Trust)
		if rank < 0 {
			return floor, "label.trust must be one of " + strings.Join(s.policy.Ranks, ", ")
		}
		floor.Trust = vm.Rank(rank)
	}
	if given.Audience != nil {
		audience, ok := vm.ParseAudience(given.Audience)
		for atom := range audience.Clause().Atoms() {
			ok = ok && s.policy.Resolves(atom)
		}
		if floor.Audience = audience; !ok {
			return floor, "label.audience must be [\"public\"], or readers, levels and groups of this policy"
		}
	}
	switch {
	case floor.NarrowedBy(s.me.Label):
		return floor, "that label is above your own (" + s.policy.Describe(s.me.Label) + "), so no return could meet it"
	case s.floor().NarrowedBy(floor):
		return floor, "that label is below your own floor (" + s.policy.Describe(s.floor()) + ")"
	}
	return floor, ""
}

// maySpawn denies a spawn whose children could not be told from another's.
func (s *Stepper) maySpawn() bool {
	ev := s.event
	fanOut := s.proposal.role == FanOut
	if fanOut && (ev.CallID == "" || ev.PromptID == "") {
		return s.reject("lifecycle", 0, "a call that starts many subagents needs a call id and a prompt id")
	}
	linked := s.Host.LinksChildren && ev.CallID != ""
	if linked && !fanOut {
		return true
	}
	var prompt ID
	if fanOut {
		prompt = idOf(ev.PromptID)
	}
	for _, binding := range s.family.spawnsOfPrompt(prompt) {
		other := s.family.spawns.unscoped[binding]
		if _, open := s.family.calls.get(other.Parent, other.Call); open || !fanOut {
			return s.reject("lifecycle", 0, "another spawn is waiting for its subagent to start; propose this one after it")
		}
	}
	return true
}

func (s *Stepper) releaseSpawn(key ID, approval *stop) (binding ID, ok bool) {
	row := spawn{Parent: s.id, Call: key, Seq: s.family.Seq, Label: s.me.Label, FanOut: s.proposal.role == FanOut}
	switch {
	case approval != nil && approval.Declared:
		row.Return = approval.Return
	case s.me.HasNext:
		row.Return, s.me.Next, s.me.HasNext = s.me.Next, returnRule{}, false
		row.Return.Floor = row.Return.Floor.Combine(s.me.Label)
		if s.save(); !slices.Contains(s.sanitizedRoutes(), row.Return.Sanitizer) {
			return ID{}, s.reject("return", 0, "your trust has fallen since you chose a sanitized return, so it no longer applies; a new spawn returns as spoken")
		}
	default:
		row.Return.Floor = s.defaultFloor()
	}
	if row.FanOut {
		row.Prompt = idOf(s.event.PromptID)
		for _, other := range s.family.spawnsOfPrompt(row.Prompt) {
			s.family.spawns.remove(&s.tx, tagSpawn, ID{}, other)
		}
	}
	binding = s.derive("spawn", s.family.Seq, 0)
	s.family.spawns.put(&s.tx, tagSpawn, ID{}, binding, row)
	s.family.indexSpawn(binding, &row)
	return binding, true
}

// findSpawn returns the one waiting spawn that the event's child can be from, or why there is none.
func (s *Stepper) findSpawn() (binding ID, reason string) {
	ev, spawns := s.event, s.family.spawns.unscoped
	if ev.SpawnBinding != "" {
		raw, err := hex.DecodeString(ev.SpawnBinding)
		copy(binding[:], raw)
		if _, ok := spawns[binding]; !ok || err != nil || len(raw) != len(binding) {
			return binding, "no waiting spawn has this binding"
		}
		return binding, ""
	}
	var candidates []ID
	switch {
	case ev.SpawnCall != "":
		candidates = s.family.spawnsOfCall(callKey(ev.SpawnCall))
	case ev.PromptID != "":
		candidates = s.family.spawnsOfPrompt(idOf(ev.PromptID))
	}
	// On a call, a prompt id is just the turn's; on a start, it says that the child is from a fan-out.
	if ev.Kind == ChildStart && ev.PromptID != "" {
		candidates = slices.DeleteFunc(candidates, func(id ID) bool { return !spawns[id].FanOut })
	} else if ev.SpawnCall == "" {
		candidates = append(candidates, s.family.spawnsOfPrompt(ID{})...)
	}
	switch len(candidates) {
	case 0:
		return ID{}, "no released spawn is waiting for this subagent"
	case 1:
		return candidates[0], ""
	}
	return ID{}, "several spawns are waiting, and nothing says which one started this subagent"
}

// bindChild opens the event's unknown child, or says why it cannot.
func (s *Stepper) bindChild() (reason string) {
	binding, reason := s.findSpawn()
	if reason == "" {
		s.openChild(s.event.Child, binding)
		s.become(s.id)
	}
	return reason
}

func (s *Stepper) openChild(name string, binding ID) {
	f := s.family
	row, _ := f.spawns.get(ID{}, binding)
	parent, _ := f.actors.get(ID{}, row.Parent)
	// Causes quote arguments, and the parent may have made narrower calls since the spawn.
	causes := slices.DeleteFunc(slices.Clone(parent.Causes), func(c Cause) bool { return row.Label.NarrowedBy(c.Delta) })
	child := actor{
		Name: strings.Clone(name), Label: row.Label, Causes: causes, Running: true,
		Parent: row.Parent, Binding: binding, SpawnCall: row.Call, SpawnSeq: row.Seq, Return: row.Return,
	}
	s.putActor(idOf(name), &child)
	f.indexChild(idOf(name), &child)
	s.copyDenials(idOf(name), f.denials.in(row.Parent))
	if s.tx.vital = true; !row.FanOut {
		f.spawns.remove(&s.tx, tagSpawn, ID{}, binding)
	}
}
