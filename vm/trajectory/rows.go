package trajectory

import (
	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/codec"
	"github.com/appa-lang/appa/vm/plan"
)

// The binary forms here are part of the store's format: changing one needs a new version and a migration.

// head is what belongs to a family as a whole.
type head struct {
	Policy, Owner, Principal string
	Secret                   ID
	Address, Title           string
	// Written combines the labels of all files written; Anywhere of those written at an unknown path.
	Written, Anywhere vm.Label
	FileWrites        uint32
}

func (h *head) code(c *codec.Codec) {
	codec.String(c, &h.Policy)
	codec.String(c, &h.Owner)
	codec.String(c, &h.Principal)
	c.Fixed(h.Secret[:])
	codec.String(c, &h.Address)
	codec.String(c, &h.Title)
	codeLabel(c, &h.Written)
	codeLabel(c, &h.Anywhere)
	codec.Uint(c, &h.FileWrites)
}

func codeLabel(c *codec.Codec, l *vm.Label) {
	codec.Uint(c, &l.Trust)
	codec.String(c, &l.Audience)
}

// actor is one trajectory. The root has the zero ID and no name.
type actor struct {
	Name   string
	Label  vm.Label
	Causes []Cause
	// The label's audience is stored as the intersection of Recent and so many spills.
	Recent vm.Audience
	Spills uint32
	// Epoch counts label changes, and Turn ended turns.
	Epoch, Turn uint32
	// Marked says that a prompt has come, so the next call starts a turn.
	Marked  bool
	Granted []plan.Grant
	Notice  string
	// Next is the return of the next spawn, if HasNext.
	Next    returnRule
	HasNext bool

	Parent, Binding, SpawnCall ID
	SpawnSeq                   uint64
	Return                     returnRule
	Running, Ended             bool
	// Last is the last return that crossed; Echo a cleaned one that will, at EchoLabel, once the child repeats it.
	Last, Echo ID
	EchoLabel  vm.Label
}

// Cause is something that narrowed a label.
type Cause struct {
	Text  string
	Delta vm.Label
}

func (a *actor) code(c *codec.Codec) {
	codec.String(c, &a.Name)
	codec.Uint(c, &a.Label.Trust)
	codec.String(c, &a.Recent)
	for i := range codec.Len(c, &a.Causes) {
		codec.String(c, &a.Causes[i].Text)
		codeLabel(c, &a.Causes[i].Delta)
	}
	codec.Uint(c, &a.Epoch)
	codec.Uint(c, &a.Turn)
	spilled := a.Spills > 0
	if c.Flags(&a.Marked, &a.HasNext, &a.Running, &a.Ended, &spilled); spilled {
		codec.Uint(c, &a.Spills)
	}
	for i := range codec.Len(c, &a.Granted) {
		codec.Uint(c, &a.Granted[i].Grant)
		codec.Uint(c, &a.Granted[i].Authority)
	}
	codec.String(c, &a.Notice)
	if a.HasNext {
		a.Next.code(c)
	}
	if a.Name != "" {
		for _, id := range [...]*ID{&a.Parent, &a.Binding, &a.SpawnCall, &a.Last, &a.Echo} {
			c.Fixed(id[:])
		}
		codec.Uint(c, &a.SpawnSeq)
		a.Return.code(c)
		codeLabel(c, &a.EchoLabel)
	}
}

// returnRule is how a child's return reaches its parent.
type returnRule struct {
	Floor     vm.Label
	Sanitizer uint32 // 0 for as spoken, else 1 + its index
	Schema    string
}

func (r *returnRule) code(c *codec.Codec) {
	codeLabel(c, &r.Floor)
	codec.Uint(c, &r.Sanitizer)
	codec.String(c, &r.Schema)
}

// call is a released call whose result has not come. It stays within 128 bytes, which a map holds without allocating.
type call struct {
	Digest vm.Digest
	Delta  vm.Label
	// Effects packs each effect's index and whether it is sure.
	Effects string
	Cwd     string
	More    *callDetail
	Seq     uint64
	// spelling is not stored. While it is known, a result that repeats the call byte for byte needs no parsing.
	spelling uint64
	Epoch    uint32
	// FileWrites is the family's count at release, plus 1, if the call reads files.
	FileWrites uint32
	Role       Role
}

// callDetail is what only a call that narrows, spawns or searches needs.
type callDetail struct {
	Cause     string
	Action    plan.Action
	Sanitizer uint32
	Narrowing vm.Narrowing
	Tags      []uint32
	Screens   []string
	Confined  bool // of a call with Screens
	Binding   ID
}

var noDetail callDetail

func (k *call) detail() *callDetail {
	if k.More == nil {
		return &noDetail
	}
	return k.More
}

func (k *call) code(c *codec.Codec) {
	c.Fixed(k.Digest[:])
	codeLabel(c, &k.Delta)
	codec.String(c, &k.Effects)
	codec.String(c, &k.Cwd)
	codec.Uint(c, &k.Seq)
	codec.Uint(c, &k.Epoch)
	codec.Uint(c, &k.FileWrites)
	codec.Uint(c, &k.Role)
	more := k.More != nil
	if c.Flags(&more); !more {
		return
	}
	if k.More == nil {
		k.More = new(callDetail)
	}
	d := k.More
	codec.String(c, &d.Cause)
	codec.Uint(c, &d.Action)
	codec.Uint(c, &d.Sanitizer)
	codec.Uint(c, &d.Narrowing)
	codec.Uints(c, &d.Tags)
	codec.Strings(c, &d.Screens)
	c.Flags(&d.Confined)
	c.Fixed(d.Binding[:])
}

// stop is a stopped call or a held result, with its offers or its approval.
// The arguments or the result are in a blob, outside the log.
type stop struct {
	Call               vm.Digest
	Tool, RawTool, Cwd string
	Role               Role
	Seq                uint64
	Time               int64
	// Print is the fingerprint of the verdict that the offers answer.
	Print    vm.Digest
	Offers   []offer
	Rewrites []uint32
	// Repeatable says that the same call under another id than CallID accepts the narrowing.
	Repeatable bool
	CallID     ID

	Approved  bool
	Action    plan.Action
	Sanitizer uint32
	Declared  bool
	Return    returnRule

	// Held says that this is a result with the label Value, which has been through the sanitizers in Rewrites.
	// For a call, Value is its delta.
	Held      bool
	Value     vm.Label
	Tags      []uint32
	Narrowing vm.Narrowing
	Cause     string
}

type offer struct {
	ID   uint64
	Plan plan.Plan
	// Returns says that the offer declares a return, through the sanitizer Route as in returnRule.
	Returns bool
	Route   uint32
}

func (o offer) same(p offer) bool {
	return o.Plan.Equal(p.Plan) && o.Returns == p.Returns && o.Route == p.Route
}

func (s *stop) code(c *codec.Codec) {
	c.Fixed(s.Call[:])
	codec.String(c, &s.Tool)
	codec.String(c, &s.RawTool)
	codec.String(c, &s.Cwd)
	codec.Uint(c, &s.Role)
	codec.Uint(c, &s.Seq)
	codec.Uint(c, &s.Time)
	c.Fixed(s.Print[:])
	for i := range codec.Len(c, &s.Offers) {
		o := &s.Offers[i]
		codec.Uint(c, &o.ID)
		codec.Uints(c, &o.Plan.Authorities)
		codec.Uint(c, &o.Plan.Action)
		codec.Uint(c, &o.Plan.Sanitizer)
		c.Flags(&o.Returns)
		codec.Uint(c, &o.Route)
	}
	codec.Uints(c, &s.Rewrites)
	c.Flags(&s.Repeatable, &s.Approved, &s.Declared, &s.Held)
	c.Fixed(s.CallID[:])
	codec.Uint(c, &s.Action)
	codec.Uint(c, &s.Sanitizer)
	s.Return.code(c)
	codeLabel(c, &s.Value)
	codec.Uints(c, &s.Tags)
	codec.Uint(c, &s.Narrowing)
	codec.String(c, &s.Cause)
}

// vouch says that an actor's checked call is on its way to the runtime's own tool.
type vouch struct {
	Ruling string // a vm.Ruling in JSON, if the host gave one
}

func (v *vouch) code(c *codec.Codec) { codec.String(c, &v.Ruling) }

// effect is the history of one effect.
type effect struct {
	Succeeded bool
	Reserved  uint32
	// Used counts the calls that succeeded or whose outcome will never be known.
	Used uint64
}

func (e *effect) code(c *codec.Codec) {
	c.Flags(&e.Succeeded)
	codec.Uint(c, &e.Reserved)
	codec.Uint(c, &e.Used)
}

// stamp is a row that is one number, or that only needs to exist.
type stamp struct{ At int64 }

func (s *stamp) code(c *codec.Codec) { codec.Uint(c, &s.At) }

// spawn is a released spawn that children can bind to. Its key is the binding.
type spawn struct {
	Parent, Call, Prompt ID
	Seq                  uint64
	FanOut               bool
	Label                vm.Label
	Return               returnRule
}

func (s *spawn) code(c *codec.Codec) {
	c.Fixed(s.Parent[:])
	c.Fixed(s.Call[:])
	c.Fixed(s.Prompt[:])
	codec.Uint(c, &s.Seq)
	c.Flags(&s.FanOut)
	codeLabel(c, &s.Label)
	s.Return.code(c)
}

// message is a held peer message. Its body is in a blob.
type message struct {
	Label vm.Label
	Time  int64
	Seq   uint64
}

func (m *message) code(c *codec.Codec) {
	codeLabel(c, &m.Label)
	codec.Uint(c, &m.Time)
	codec.Uint(c, &m.Seq)
}

func (t *Tool) code(c *codec.Codec) {
	codec.String(c, &t.Name)
	codec.String(c, &t.Tool)
}
