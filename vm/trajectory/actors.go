package trajectory

import (
	"fmt"
	"slices"
	"strings"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/codec"
)

// maxRecent bounds the part of an audience that is in an actor's row, and so is written again with it.
// The rest is in spills: rows that are written once and never change.
const maxRecent = 1 << 10

// spill is one part of an actor's audience. Its key counts from 0.
type spill struct{ Audience vm.Audience }

func (s *spill) code(c *codec.Codec) { codec.String(c, &s.Audience) }

// joined is the intersection of an actor's first spills.
type joined struct {
	count    uint32
	audience vm.Audience
}

func (s *Stepper) putActor(id ID, a *actor) {
	if a.Spills == 0 {
		a.Recent = a.Label.Audience
	}
	if len(a.Recent) > maxRecent {
		s.family.spills.put(&s.tx, tagSpill, id, numberID(uint64(a.Spills)), spill{a.Recent})
		a.Spills, a.Recent = a.Spills+1, vm.Public
	}
	s.family.actors.put(&s.tx, tagActor, ID{}, id, *a)
}

// restore gives its whole audience to an actor that has been read from a row.
func (f *Family) restore(id ID, a *actor) error {
	j := f.joined[id]
	if j.count > a.Spills {
		j = joined{}
	}
	for ; j.count < a.Spills; j.count++ {
		part, ok := f.spills.get(id, numberID(uint64(j.count)))
		if !ok {
			return fmt.Errorf("a part of a label is missing: %w", codec.ErrDamaged)
		}
		j.audience = j.audience.Intersect(part.Audience)
	}
	if j.count > 0 {
		if f.joined == nil {
			f.joined = map[ID]joined{}
		}
		f.joined[id] = j
	}
	a.Label.Audience = j.audience.Intersect(a.Recent)
	return nil
}

// Summary describes one trajectory.
type Summary struct {
	Child string // empty for the root
	// Spawn is the number of the entry that released a child's spawn.
	Spawn        uint64
	Label, Floor vm.Label
	// Narrowings counts the label's changes, and Causes names the first and the latest.
	Narrowings int
	Causes     []Cause
}

func (a *actor) summary() Summary {
	return Summary{a.Name, a.SpawnSeq, a.Label, a.Return.Floor, int(a.Epoch), a.Causes}
}

// Actor describes the child of that name, or the root for "".
func (f *Family) Actor(child string) (Summary, bool) {
	a, ok := f.actors.get(ID{}, idOf(child))
	return a.summary(), ok
}

// Actors describes the root, then each child by name.
func (f *Family) Actors() []Summary { return summarize(f.actors.unscoped) }

// ChangedBy describes the trajectories whose state one of f's entries changed, as it left them.
func (f *Family) ChangedBy(e *Entry) ([]Summary, error) {
	var changed table[actor, *actor]
	for key, value := range e.Changes.All() {
		if len(key) == 1+len(ID{}) && key[0] == tagActor {
			if err := changed.load(ID{}, ID(key[1:]), value); err != nil {
				return nil, err
			}
		}
	}
	for id, a := range changed.unscoped {
		if err := f.restore(id, &a); err != nil {
			return nil, err
		}
		changed.unscoped[id] = a
	}
	return summarize(changed.unscoped), nil
}

func summarize(actors map[ID]actor) (all []Summary) {
	for _, a := range actors {
		all = append(all, a.summary())
	}
	slices.SortFunc(all, func(a, b Summary) int { return strings.Compare(a.Child, b.Child) })
	return all
}

// lower combines delta into a's label and reports whether that changed it.
func (a *actor) lower(delta vm.Label, cause string) bool {
	// The earliest causes explain most denials and the latest most surprises.
	const firstCauses, allCauses = 8, 16
	if !a.Label.NarrowedBy(delta) {
		return false
	}
	// A return or a file brings a whole label, most of which the actor has. Only the rest is kept.
	delta.Audience = delta.Audience.Beyond(a.Label.Audience)
	if a.Label, a.Granted = a.Label.Combine(delta), nil; a.Spills > 0 {
		a.Recent = a.Recent.Intersect(delta.Audience)
	}
	a.Epoch++
	if a.Causes = append(slices.Clip(a.Causes), Cause{cause, delta}); len(a.Causes) > allCauses {
		a.Causes = slices.Delete(a.Causes, firstCauses, firstCauses+1)
	}
	return true
}
