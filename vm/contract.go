package vm

// Contract is all that a policy says of one call. It and its strings are good
// until the machine runs again, but for Delta and ActAudience, which may be kept.
type Contract struct {
	// Covered is false if no rule names the tool; such a call never runs.
	Covered bool
	// Site is the first rule that applied.
	Site uint32

	Delta Label
	// TrustSite and AudienceSite are the statements that last lowered Delta.
	TrustSite, AudienceSite uint32
	// ActAudience is the part of Delta that the call's acts read, which no rewrite of its arguments cleans.
	ActAudience Audience
	// ActAnnotated says that an annotator judges one of the acts, so that its delta is read by them too.
	ActAnnotated bool

	Needs   []Requirement
	Effects []Effect
	Denials []Denial
	// Fault is set if a source gave no answer, so that the contract is not known.
	Fault string

	Tags []uint32
	// OwnTags is how many of Tags come from the tool's own rules; the rest come from its acts.
	OwnTags     int
	Confined    bool
	ProviderRun bool
	Narrowing   Narrowing
	// Guarded says that a rule, and not the policy's default, made Narrowing NarrowOffer.
	Guarded bool

	Schemas     []Ref
	Annotators  []Ref
	Description string
	Files       []FileUse
}

// Ref is an entry of a table, and the statement that named it.
type Ref struct{ Index, Site uint32 }

// Requirement is something that must hold for a call to run.
type Requirement struct {
	Op Op // one for which IsRequirement holds
	// Unreadable marks a `contains` on a malformed argument, which no label meets.
	Unreadable bool
	Index      uint32 // the rank, effect, limit or mark
	Grant      uint32 // 0, or 1 + an index into Grants
	Site       uint32
	Audience   Audience
	// Subject is what the requirement is about, if its audience does not say: an argument or a part of a command.
	Subject string
}

// Effect is one that a call may have. Only a Sure one satisfies `requires effect`.
type Effect struct {
	Index uint32
	Sure  bool
}

// Denial is a reason for which a call never runs.
type Denial struct {
	Site uint32
	Text string
	// Arguments says that the arguments are at fault, and not a `deny`.
	Arguments bool
}

// FileUse is a file that a call uses. An empty Path is one that cannot be known.
type FileUse struct {
	Op   Op // OpReads, OpWrites, OpSends, OpScreens or OpExecutes
	Path string
	Site uint32
	Act  uint32 // which of the call's acts, from 1; 0 for the tool's own rules
}

func (c *Contract) reset(top Label) {
	c.Covered, c.Confined, c.ProviderRun, c.Guarded, c.ActAnnotated = false, false, false, false, false
	c.Site, c.TrustSite, c.AudienceSite, c.OwnTags, c.Narrowing = 0, 0, 0, 0, 0
	c.Delta, c.ActAudience, c.Fault, c.Description = top, Public, "", ""
	c.Needs, c.Effects, c.Denials, c.Tags = c.Needs[:0], c.Effects[:0], c.Denials[:0], c.Tags[:0]
	c.Schemas, c.Annotators, c.Files = c.Schemas[:0], c.Annotators[:0], c.Files[:0]
}

// AddEffect adds an effect, or makes one that is there sure.
func (c *Contract) AddEffect(index uint32, sure bool) {
	for i := range c.Effects {
		if c.Effects[i].Index == index {
			c.Effects[i].Sure = c.Effects[i].Sure || sure
			return
		}
	}
	c.Effects = append(c.Effects, Effect{index, sure})
}

// TraceKind says what a TraceEvent reports.
type TraceKind uint8

// The kinds of TraceEvent.
const (
	TraceRule      TraceKind = iota // a rule's body runs
	TraceCase                       // a branch is taken; Truth says whether surely
	TraceStatement                  // a statement applies
	TraceAct                        // the call does an act; its rules follow
)

// TraceEvent is a step of the machine, for coverage and explanations. Act and Fields are good only during the callback.
type TraceEvent struct {
	Kind   TraceKind
	Site   uint32
	Truth  Truth
	Act    string
	Fields []byte
}
