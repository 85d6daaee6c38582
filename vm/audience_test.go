package vm

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func audienceOf(t *testing.T, lists ...[]string) Audience {
	all := Public
	for _, list := range lists {
		one, ok := ParseAudience(list)
		if !ok {
			t.Fatalf("%q is refused", list)
		}
		all = all.Intersect(one)
	}
	return all
}

func TestAudienceNormalForm(t *testing.T) {
	for want, lists := range map[string][][]string{
		"public":            {{"public"}},
		"∅":                 {{"a"}, {"b"}, {"internal"}},
		"b":                 {{"a", "b"}, {"b", "c"}},
		"p:a,p:b ∩ p:b,p:c": {{"p:a", "p:b"}, {"p:b", "p:c"}},
		"self":              {{"internal", "@g"}, {"self"}},
		"internal ∩ @acct":  {{"@acct"}, {"internal"}},
		"Ana@co.io":         {{"Ana@CO.io"}},
		"a,b,c+2":           {{"e", "d", "c", "b", "a", "a"}},
	} {
		if got := audienceOf(t, lists...).String(); got != want {
			t.Errorf("%q gives %s, want %s", lists, got, want)
		}
	}
	for _, bad := range [][]string{{""}, {"@"}, {"a\x1fb"}, {"a", "public"}, {"\xff"}} {
		if _, ok := ParseAudience(bad); ok {
			t.Errorf("%q is accepted", bad)
		}
	}
}

// Under any membership, the normal form has exactly the readers common to its parts.
func TestIntersectKeepsMeaning(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 0))
	entries := []string{"self", "internal", "@g", "@p:h", "a", "b", "c", "p:a"}
	for range 3000 {
		self := r.Uint32()
		sets := map[string]uint32{"self": self, "internal": self | r.Uint32(), "@g": r.Uint32(), "@p:h": r.Uint32(), "a": 1, "b": 2, "c": 4, "p:a": 1 << r.IntN(5)}
		meaning := func(a Audience) uint32 {
			all := ^uint32(0)
			for clause := range a.Clauses() {
				var some uint32
				for atom := range clause.Atoms() {
					some |= sets[atom.String()]
				}
				all &= some
			}
			return all
		}
		got, want := Public, ^uint32(0)
		for range 1 + r.IntN(5) {
			list := make([]string, 1+r.IntN(4))
			for i := range list {
				list[i] = entries[r.IntN(len(entries))]
			}
			next := audienceOf(t, list)
			both := got.Intersect(next)
			if both != next.Intersect(got) || got.Implies(next) != (both == got) || !both.Implies(got) || !both.Valid() {
				t.Fatalf("%s and %s give %s", got, next, both)
			}
			inEach := true
			for clause := range got.Clauses() {
				inEach = inEach && !slices.ContainsFunc(slices.Collect(next.Clause().Atoms()), func(a Atom) bool { return !clause.Seek(a) })
			}
			if lists := got.Lists(next); lists && !inEach || !lists && inEach && len(next.Entries()) == 1 {
				t.Fatalf("%s lists %s: %t", got, next, inEach)
			}
			got, want = both, want&meaning(next)
		}
		if meaning(got) != want {
			t.Fatalf("%s has the readers %b, want %b", got, meaning(got), want)
		}
	}
}

// Long labels are searched by halving, which must find what a scan finds, however their parts are grouped.
func TestLongAudiencesIntersectAsShortOnesDo(t *testing.T) {
	r := rand.New(rand.NewPCG(8, 0))
	for range 60 {
		var parts []Audience
		halves := [2]Audience{}
		for range 1 + r.IntN(150) {
			list := make([]string, 1+r.IntN(3))
			for i := range list {
				list[i] = []string{"@p:", "@p:", "p:"}[r.IntN(3)] + strconv.Itoa(r.IntN(120))
			}
			if r.IntN(8) == 0 {
				list = append(list, []string{"self", "internal"}[r.IntN(2)])
			}
			part, half := audienceOf(t, list), &halves[r.IntN(2)]
			parts, *half = append(parts, part), half.Intersect(part)
		}
		slices.Sort(parts)
		var want Audience
		for _, outer := range slices.Compact(slices.Clone(parts)) {
			if !slices.ContainsFunc(parts, func(inner Audience) bool { return inner != outer && inner.Clause().Inside(outer.Clause()) }) {
				want += outer
			}
		}
		got := halves[0].Intersect(halves[1])
		if got != want || !got.Implies(halves[0]) || halves[1].Implies(got) != (halves[1] == got) {
			t.Fatalf("%s and %s give %s, want %s", halves[0], halves[1], got, want)
		}
	}
}

func TestListsAgreesWithImplies(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	list := func() Audience {
		var entries []string
		for range 1 + random.IntN(3) {
			entries = append(entries, []string{"a", "ab", "b@x.io", "a@x.io", "@g", "@g:h", "self"}[random.IntN(7)])
		}
		audience, _ := ParseAudience(entries)
		return audience
	}
	for range 20_000 {
		label, wanted := list().Intersect(list()), list()
		lone := wanted.Clause().Len() == 1
		if got, want := label.Lists(wanted), wanted.Implies(label); got && !want || lone && want && !got {
			t.Fatalf("%q lists %q: %t", label, wanted, got)
		}
	}
}
