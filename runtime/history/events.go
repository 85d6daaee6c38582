package history

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/trajectory"
)

// A page ends at so many events, or so many bytes of arguments.
const (
	pageEvents = 5000
	pageBytes  = 8 << 20
)

// shownClauses bounds what is spelled out of a label, which each narrowing repeats.
const shownClauses = 32

// Label is a trajectory's label in words.
type Label struct {
	Child    string `json:"child,omitempty"`
	Trust    string `json:"trust"`
	Audience string `json:"audience"`
	// Lowered says that trust is below the top rank.
	Lowered    bool `json:"lowered,omitzero"`
	Narrowings int  `json:"narrowings,omitzero"`
	// Spawn is the entry that released a child's spawn.
	Spawn uint64 `json:"spawn,omitzero"`
}

func (f *family) label(a trajectory.Summary) Label {
	audience := string(a.Label.Audience.AppendShort(nil, shownClauses))
	return Label{a.Child, f.policy.Ranks[a.Label.Trust], audience, a.Label.Trust < f.policy.Top().Trust, a.Narrowings, a.Spawn}
}

// Family is a root trajectory with its children.
type Family struct {
	Trajectory string    `json:"trajectory"`
	Events     uint64    `json:"events"`
	Active     time.Time `json:"active"`
	Pruned     bool      `json:"pruned,omitzero"`
	Policy     string    `json:"policy"`
	Labels     []Label   `json:"labels"` // the root's first
}

// Listing is the latest families.
type Listing struct {
	Families []Family `json:"families"`
	Total    int      `json:"total"`
	// Live says that a runtime gave the answer, or may be writing to the store.
	Live bool `json:"live"`
}

func (s *Service) list(ctx context.Context, r Request) (*Listing, error) {
	tips, err := s.tips(ctx, r.Trajectory)
	listing := &Listing{Total: len(tips), Live: s.Engine != nil || s.Store.Shared()}
	for _, t := range tips {
		if err != nil || t.time.Before(r.Since) || r.Limit > 0 && len(listing.Families) == r.Limit {
			break
		}
		var f *family
		if f, err = s.load(ctx, t.id); err == nil {
			listed := Family{Trajectory: t.id, Events: t.seq, Active: t.time, Pruned: t.kind == trajectory.Checkpoint, Policy: f.Policy()}
			for _, a := range f.Actors() {
				listed.Labels = append(listed.Labels, f.label(a))
			}
			listing.Families = append(listing.Families, listed)
		}
	}
	return listing, err
}

// Rule is a position in a policy with its source.
type Rule struct {
	Position string `json:"position"`
	Source   string `json:"source"`
}

func (f *family) rule(site uint32) *Rule {
	if site == 0 || int(site) >= len(f.policy.Sites) {
		return nil
	}
	return &Rule{f.policy.Position(site), f.policy.Sites[site].Text}
}

// Reason is one cause of a denial.
type Reason struct {
	Kind  string `json:"kind"`
	Text  string `json:"text"`
	Value string `json:"value,omitempty"`
	Cause string `json:"cause,omitempty"`
	Rule  *Rule  `json:"rule,omitzero"`
}

// Ruling is an authority's answer.
type Ruling struct {
	Authority string `json:"authority"`
	vm.Ruling
}

// Event is a log entry in words.
type Event struct {
	Trajectory string    `json:"trajectory,omitempty"`
	Seq        uint64    `json:"seq"`
	Time       time.Time `json:"time"`
	Event      string    `json:"event"`
	Child      string    `json:"child,omitempty"`
	Tool       string    `json:"tool,omitempty"`
	CallID     string    `json:"call_id,omitempty"`
	Cwd        string    `json:"cwd,omitempty"`
	// Arguments are whole; a brief event has only their start, in Summary.
	Arguments jsontext.Value `json:"arguments,omitzero"`
	Summary   string         `json:"summary,omitempty"`
	// Call is the entry that released a result's call.
	Call   uint64 `json:"call,omitzero"`
	Status string `json:"status,omitempty"`
	Digest string `json:"sha256,omitempty"`

	Decision string   `json:"decision"`
	Note     string   `json:"note,omitempty"`
	Rule     *Rule    `json:"rule,omitzero"`
	Reasons  []Reason `json:"reasons,omitempty"`
	Offers   []string `json:"offers,omitempty"`
	Rulings  []Ruling `json:"rulings,omitempty"`
	Narrowed bool     `json:"narrowed,omitzero"`
	// Labels are those of the trajectories whose state the event changed.
	Labels  []Label       `json:"labels,omitempty"`
	Answers []vm.Exchange `json:"answers,omitempty"`
}

func (f *family) event(st step, brief bool) (Event, error) {
	e := Event{
		Seq: st.seq, Time: time.Unix(0, st.Time), Event: string(st.Kind), Child: st.Child, Tool: st.Tool, Call: st.Call, Status: string(st.Status),
		Decision: string(st.Verdict), Note: st.Note, Rule: f.rule(st.Site), Offers: st.Offers, Narrowed: st.Narrowed, Rulings: rulingsOf(st),
	}
	if brief {
		e.Summary = string(vm.AppendBrief(nil, vm.Borrow(st.Arguments)))
	} else {
		e.Trajectory, e.CallID, e.Cwd, e.Digest, e.Answers = f.ID, st.CallID, st.Cwd, hex.EncodeToString(st.Digest), st.Answers
		if len(st.Arguments) > 0 {
			e.Arguments = st.Arguments
		}
	}
	for _, r := range st.Reasons {
		e.Reasons = append(e.Reasons, Reason{r.Kind, r.Text, r.Value, r.Cause, f.rule(r.Site)})
	}
	actors, err := f.ChangedBy(st.Entry)
	for _, a := range actors {
		e.Labels = append(e.Labels, f.label(a))
	}
	return e, err
}

func rulingsOf(st step) (rulings []Ruling) {
	for _, x := range st.Answers {
		if x.Question.Topic == vm.AskAuthority && x.Answer.Status == vm.Known {
			if r := (Ruling{Authority: x.Question.Name}); json.Unmarshal([]byte(x.Answer.Text), &r.Ruling) == nil {
				rulings = append(rulings, r)
			}
		}
	}
	return rulings
}

// Page is a run of a family's events. More follow if the last one's number is below Last.
type Page struct {
	Trajectory string  `json:"trajectory"`
	Events     []Event `json:"events"`
	Last       uint64  `json:"last"`
}

func (s *Service) events(ctx context.Context, r Request) (*Page, error) {
	f, err := s.load(ctx, r.Trajectory)
	if err != nil {
		return nil, err
	}
	page, size := &Page{Trajectory: f.ID, Last: f.Seq}, 0
	err = s.read(ctx, f.ID, r.After, f.Seq, func(st step) error {
		event, err := f.event(st, r.Brief)
		if size += len(event.Arguments); r.AsText {
			text := event.Arguments.Clone()
			_ = text.Indent(jsontext.WithIndent("  ")) // what cannot be indented is shown as it came
			event.Summary, event.Arguments = string(text), nil
		}
		page.Events = append(page.Events, event)
		if err == nil && (len(page.Events) >= min(cmp.Or(r.Limit, pageEvents), pageEvents) || size > pageBytes) {
			return errEnough
		}
		return err
	})
	return page, err
}

// Read is something that narrowed a label, and its own label.
type Read struct {
	What     string `json:"what"`
	Trust    string `json:"trust"`
	Audience string `json:"audience"`
}

// Denial is the last event that was turned down, with the label then and the reads behind it. Event is nil if there is none.
type Denial struct {
	Event *Event `json:"event"`
	Label Label  `json:"label"`
	Reads []Read `json:"reads"`
}

func isDenial(st step) bool {
	return slices.Contains([]trajectory.Verdict{trajectory.DenyCall, trajectory.Refuse, trajectory.Block, trajectory.Denied}, st.Verdict)
}

func (s *Service) why(ctx context.Context, only string) (*Denial, error) {
	tips, err := s.tips(ctx, only)
	var last step
	var id string
	for _, t := range tips {
		if err != nil || last.Entry != nil && t.time.UnixNano() < last.Time {
			break
		}
		var found step
		if found, err = s.findLast(ctx, t.id, t.seq, isDenial); found.Entry != nil && (last.Entry == nil || found.Time > last.Time) {
			last, id = found, t.id
		}
	}
	if err != nil || last.Entry == nil {
		return &Denial{}, err
	}
	f, err := s.load(ctx, id)
	if err != nil {
		return nil, err
	}
	event, err := f.event(last, false)
	if err != nil {
		return nil, err
	}
	var then trajectory.Summary
	started, err := s.findLast(ctx, id, last.seq, func(st step) bool {
		actors, _ := f.ChangedBy(st.Entry)
		at := slices.IndexFunc(actors, func(a trajectory.Summary) bool { return a.Child == last.Child })
		if at >= 0 {
			then = actors[at]
		}
		return at >= 0
	})
	denial := &Denial{Event: &event}
	if started.Entry != nil {
		denial.Label = f.label(then)
	}
	for _, cause := range then.Causes {
		denial.Reads = append(denial.Reads, Read{cause.Text, f.policy.Ranks[cause.Delta.Trust], cause.Delta.Audience.String()})
	}
	return denial, err
}
