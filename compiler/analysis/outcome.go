package analysis

import (
	"slices"

	"github.com/appa-lang/appa/vm"
)

// fact is a statement, apart from where it stands.
type fact struct {
	op       vm.Op
	index    uint32
	audience vm.Audience
	// open says that arguments add entries to audience.
	open bool
}

// opInScope is a gift: the sanitizer at index may be used on the call's tool.
const opInScope vm.Op = 255

var (
	// private is what all deltas but public have in common, and so what is left when they are merged.
	private    = fact{op: vm.OpDeltaAudience, open: true}
	denied     = fact{op: vm.OpDeny}
	needPublic = fact{op: vm.OpNeedContains, audience: vm.Public}
)

// set holds the sorted ids of facts. It is never changed in place.
type set []uint32

func (a *Analysis) setOf(facts ...fact) set {
	s := make(set, len(facts))
	for i, f := range facts {
		id, ok := a.factIDs[f]
		if !ok {
			id = uint32(len(a.facts))
			a.facts, a.factIDs[f] = append(a.facts, f), id
		}
		s[i] = id
	}
	slices.Sort(s)
	return slices.Compact(s)
}

func (a *Analysis) holds(s set, f fact) bool {
	id, ok := a.factIDs[f]
	return ok && s.has(id)
}

func (s set) has(id uint32) bool {
	_, found := slices.BinarySearch(s, id)
	return found
}

func (s set) inside(other set) bool {
	return len(s) <= len(other) && !slices.ContainsFunc(s, func(id uint32) bool { return !other.has(id) })
}

func (s set) with(other set) set {
	if other.inside(s) {
		return s
	}
	all := make(set, 0, len(s)+len(other))
	for _, id := range other {
		at, found := slices.BinarySearch(s, id)
		if all, s = append(all, s[:at]...), s[at:]; !found {
			all = append(all, id)
		}
	}
	return append(all, s...)
}

// cube says which of a program's repeated tests may be true, and which may be false.
// Only a test that is undecided is in both.
type cube struct{ yes, no uint64 }

func (c cube) and(d cube) cube { return cube{c.yes | d.yes, c.no | d.no} }

// outcome is one way through the code. A real call that goes this way has at
// least its limits, and more if it takes other ways too. It has at most its gifts.
type outcome struct {
	cube
	limits set // deltas, requirements, denial
	gifts  set // tags, effects, confinement, provider_run
}

// covers reports whether o allows all that other does.
func (o outcome) covers(other outcome) bool {
	return o.and(other.cube) == other.cube && o.limits.inside(other.limits) && other.gifts.inside(o.gifts)
}

// Past these sizes, precision is given up for time.
const (
	maxWays    = 128
	maxProduct = 1024
	maxCubes   = 16
)

var unrestricted = []outcome{{}}

// either adds ways to a list that it may change, and keeps only those that no other covers.
func (a *Analysis) either(ways []outcome, more ...outcome) []outcome {
	for _, o := range more {
		if slices.ContainsFunc(ways, func(kept outcome) bool { return kept.covers(o) }) {
			continue
		}
		if ways = append(slices.DeleteFunc(ways, o.covers), o); len(ways) > maxWays {
			ways = a.widen(ways, maxWays/2)
		}
	}
	return ways
}

// both returns the ways through one piece of code and then another. A call
// that finds a test both true and false takes all ways, and so also one of those kept.
func (a *Analysis) both(first, second []outcome) (ways []outcome) {
	if len(first)*len(second) > maxProduct {
		first, second = a.widen(first, 32), a.widen(second, 32)
	}
	for _, x := range first {
		for _, y := range second {
			if c := x.and(y.cube); c.yes&c.no == 0 {
				ways = a.either(ways, outcome{c, x.limits.with(y.limits), x.gifts.with(y.gifts)})
			}
		}
	}
	return ways
}

// under adds the ways through a branch that is entered in any of these cubes.
// One that only an undecided call takes is kept if it has a tag, which no other way may show.
func (a *Analysis) under(ways []outcome, cubes []cube, body []outcome) []outcome {
	for _, c := range cubes {
		for _, o := range body {
			o.cube = o.and(c)
			undecided := o.yes & o.no
			if o.cube = (cube{o.yes &^ undecided, o.no &^ undecided}); undecided == 0 || len(a.tagsOf(o)) > 0 {
				ways = a.either(ways, o)
			}
		}
	}
	return ways
}

func (a *Analysis) tagsOf(o outcome) set {
	return slices.DeleteFunc(slices.Clone(o.gifts), func(id uint32) bool { return a.facts[id].op != vm.OpTag })
}

// widen merges ways until at most size are left: those with the same tags if that is enough, else all.
func (a *Analysis) widen(ways []outcome, size int) []outcome {
	if len(ways) <= size {
		return ways
	}
	merge := func(x, y outcome) outcome {
		common := slices.DeleteFunc(slices.Clone(x.limits), func(id uint32) bool { return !y.limits.has(id) })
		return outcome{cube{x.yes & y.yes, x.no & y.no}, common, x.gifts.with(y.gifts)}
	}
	var merged []outcome
	var tags []set
	for _, o := range ways {
		own := a.tagsOf(o)
		at := slices.IndexFunc(tags, func(s set) bool { return slices.Equal(s, own) })
		if at < 0 && len(merged) < size {
			merged, tags = append(merged, o), append(tags, own)
			continue
		} else if at < 0 {
			at = size - 1
		}
		merged[at] = merge(merged[at], o)
	}
	return merged
}
