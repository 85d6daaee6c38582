package trajectory

import "slices"

// index leads from the ids that rows hold to the rows' keys. It is not stored, and
// nothing is taken out when a row goes, so what it lists is only worth a look.
type index map[ID][]ID

func (x *index) add(key ID, held ...ID) {
	if *x == nil {
		*x = index{}
	}
	for _, id := range held {
		(*x)[id] = append((*x)[id], key)
	}
}

// find returns, in order, the keys of the rows that are filed under id and that match.
func find[V any](x index, rows map[ID]V, id ID, match func(*V) bool) []ID {
	if len(x[id]) == 0 {
		return nil
	}
	keys := slices.DeleteFunc(x[id], func(key ID) bool {
		_, exists := rows[key]
		return !exists
	})
	slices.SortFunc(keys, func(a, b ID) int { return slices.Compare(a[:], b[:]) })
	x[id] = slices.Compact(keys)
	return slices.DeleteFunc(slices.Clone(x[id]), func(key ID) bool {
		row := rows[key]
		return !match(&row)
	})
}

func (f *Family) indexChild(id ID, a *actor) { f.childIndex.add(id, a.Binding, a.SpawnCall) }

func (f *Family) indexSpawn(binding ID, row *spawn) { f.spawnIndex.add(binding, row.Call, row.Prompt) }

// childOf returns the child that a spawn of one child has started, if it has.
func (s *Stepper) childOf(binding ID) actor {
	actors := s.family.actors.unscoped
	if ids := find(s.family.childIndex, actors, binding, func(a *actor) bool { return a.Binding == binding }); len(ids) > 0 {
		return actors[ids[0]]
	}
	return actor{}
}

// runningChildren lists those that one of the actor's calls started.
func (s *Stepper) runningChildren(call ID) []ID {
	return find(s.family.childIndex, s.family.actors.unscoped, call, func(a *actor) bool {
		return a.Running && a.Parent == s.id && a.SpawnCall == call
	})
}

func (f *Family) spawnsOfCall(call ID) []ID {
	return find(f.spawnIndex, f.spawns.unscoped, call, func(row *spawn) bool { return row.Call == call })
}

// spawnsOfPrompt lists the fan-outs of a prompt or, for the zero ID, the spawns of one child.
func (f *Family) spawnsOfPrompt(prompt ID) []ID {
	return find(f.spawnIndex, f.spawns.unscoped, prompt, func(row *spawn) bool { return row.Prompt == prompt })
}
