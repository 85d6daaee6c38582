package trajectory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/appa-lang/appa/vm/codec"
)

// The first byte of a row's key says which table it is in.
const (
	tagHead    = 'h'
	tagSpill   = 'A' // before tagActor, whose rows need it to load
	tagActor   = 'a'
	tagCall    = 'c'
	tagStop    = 's'
	tagVouch   = 'v'
	tagKept    = 'k'
	tagDenial  = 'd'
	tagEffect  = 'e'
	tagUse     = 'u'
	tagSpawn   = 'w'
	tagCrossed = 'r'
	tagMessage = 'm'
	tagTool    = 't'
)

var allTags = [...]byte{tagHead, tagSpill, tagActor, tagCall, tagStop, tagVouch, tagKept, tagDenial, tagEffect, tagUse, tagSpawn, tagCrossed, tagMessage, tagTool}

// Family is the folded state of a root trajectory and its descendants.
type Family struct {
	// ID is the root's stored id, and Seq the number of steps so far.
	ID  string
	Seq uint64

	head    table[head, *head]
	headRow head // its one row, which every event reads
	actors  table[actor, *actor]
	// By actor:
	spills  table[spill, *spill]
	calls   table[call, *call]
	stops   table[stop, *stop]
	vouches table[vouch, *vouch]
	kept    table[stamp, *stamp] // blobs that can be asked for again until the turn ends
	denials table[stamp, *stamp]
	crossed table[stamp, *stamp] // returns, with the child's epoch then
	tools   table[Tool, *Tool]

	effects table[effect, *effect]
	uses    table[stamp, *stamp] // by effect: the times of its latest uses
	spawns  table[spawn, *spawn]
	inbox   table[message, *message]

	// Worked out from the rows:
	childIndex, spawnIndex index
	joined                 map[ID]joined // by actor
}

func (f *Family) table(tag byte) anyTable {
	switch tag {
	case tagHead:
		return &f.head
	case tagActor:
		return &f.actors
	case tagSpill:
		return &f.spills
	case tagCall:
		return &f.calls
	case tagStop:
		return &f.stops
	case tagVouch:
		return &f.vouches
	case tagKept:
		return &f.kept
	case tagDenial:
		return &f.denials
	case tagEffect:
		return &f.effects
	case tagUse:
		return &f.uses
	case tagSpawn:
		return &f.spawns
	case tagCrossed:
		return &f.crossed
	case tagMessage:
		return &f.inbox
	case tagTool:
		return &f.tools
	}
	return nil
}

// SetRow loads a stored row or, with no value, deletes it. Rows come in the order of their keys, or as they were written.
func (f *Family) SetRow(key, value []byte) error {
	const size = len(ID{})
	if len(key) != 1+size && len(key) != 1+2*size || f.table(key[0]) == nil {
		return fmt.Errorf("row %x of %s: %w", key, f.ID, codec.ErrDamaged)
	}
	var scope ID
	copy(scope[:], key[1:len(key)-size])
	if err := f.setRow(key[0], scope, ID(key[len(key)-size:]), value); err != nil {
		return fmt.Errorf("row %x of %s: %w", key, f.ID, err)
	}
	return nil
}

func (f *Family) setRow(tag byte, scope, id ID, value []byte) error {
	knownActor := tag == tagActor && f.actors.has(scope, id)
	if err := f.table(tag).load(scope, id, value); err != nil {
		return err
	}
	switch tag {
	case tagHead:
		f.headRow, _ = f.head.get(ID{}, ID{})
	case tagSpill:
		if len(value) == 0 {
			delete(f.joined, scope)
		}
	case tagSpawn:
		if row, ok := f.spawns.get(scope, id); ok {
			f.indexSpawn(id, &row)
		}
	case tagActor:
		if a, ok := f.actors.get(scope, id); ok {
			if err := f.restore(id, &a); err != nil {
				return err
			}
			if f.actors.set(scope, id, a); !knownActor && a.Name != "" {
				f.indexChild(id, &a)
			}
		}
	}
	return nil
}

// Apply folds the next log entry into f. A checkpoint stands for all before it.
func (f *Family) Apply(seq uint64, e *Entry) error {
	if e.Kind == Checkpoint {
		*f = Family{ID: f.ID}
	} else if seq != f.Seq+1 {
		return fmt.Errorf("the log of %s goes from entry %d to %d", f.ID, f.Seq, seq)
	}
	f.Seq = seq
	for key, value := range e.Changes.All() {
		if err := f.SetRow(key, value); err != nil {
			return err
		}
	}
	return nil
}

// Rows returns the whole state as it is stored.
func (f *Family) Rows() map[string]string {
	var tx transaction
	f.dump(&tx)
	rows := map[string]string{}
	for key, value := range tx.rows.All() {
		rows[string(key)] = string(value)
	}
	return rows
}

func (f *Family) dump(tx *transaction) {
	for _, tag := range allTags {
		f.table(tag).dump(tx, tag)
	}
}

func (f *Family) header() head { return f.headRow }

// Policy returns the key of the policy that the family opened under; "" if it has not.
func (f *Family) Policy() string { return f.header().Policy }

// Owner returns the name of the token that opened the family.
func (f *Family) Owner() string { return f.header().Owner }

// Tools returns the inventory accepted for an actor, by name.
func (f *Family) Tools(child string) []Tool {
	return slices.SortedFunc(maps.Values(f.tools.in(idOf(child))), func(a, b Tool) int { return cmp.Compare(a.Name, b.Name) })
}

// Fork is what a new family takes from another.
type Fork struct {
	Policy    string
	principal string
	root      actor
	effects   map[ID]effect
	uses      map[ID]map[ID]stamp
	denials   map[ID]stamp
}

// Fork copies the root's state. The results of its open calls may be in the copied conversation, so they count as read.
func (f *Family) Fork() *Fork {
	root, _ := f.actors.get(ID{}, ID{})
	fork := &Fork{
		Policy: f.Policy(), principal: f.header().Principal, root: actor{Label: root.Label, Causes: root.Causes},
		effects: maps.Clone(f.effects.unscoped), uses: map[ID]map[ID]stamp{}, denials: maps.Clone(f.denials.unscoped),
	}
	for _, open := range f.calls.unscoped {
		fork.root.lower(open.Delta, open.detail().Cause)
	}
	for scope, uses := range f.uses.all {
		fork.uses[scope] = maps.Clone(uses)
	}
	return fork
}
