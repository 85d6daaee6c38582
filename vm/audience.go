package vm

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

// Audience is an intersection of clauses, each a union of atoms, in a normal
// form: equal audiences are equal strings, and none depends on a policy.
//
// Every atom ends in atomEnd and every clause in clauseEnd. Both are sorted.
type Audience string

// Clause is a union of atoms, without its clauseEnd.
type Clause string

// Atom is a level, a group or a reader, after a byte that says which.
type Atom string

// Level is a built-in audience. Higher is wider.
type Level uint8

// The levels.
const (
	NoLevel Level = iota
	Self
	Internal
)

// The two extreme audiences.
const (
	Public Audience = ""
	Nobody Audience = "\x1e"
)

const (
	atomEnd   = '\x1f'
	clauseEnd = '\x1e'

	// In this order, so that a clause's level comes first and its readers last.
	levelTag  = '!'
	groupTag  = '@'
	readerTag = '~'

	selfAtom     Atom = "!self"
	internalAtom Atom = "!internal"
)

func (l Level) String() string { return [...]string{"", "self", "internal"}[l] }

// ParseAtom reads an audience entry: "self", "internal", "@group",
// "@provider:selector" or a reader. "public" is an audience, not an atom.
func ParseAtom(entry string) (Atom, bool) {
	switch {
	case entry == "self" || entry == "internal":
		return Atom(string(levelTag) + entry), true
	case entry == "public" || entry == "@" || !printable(entry):
		return "", false
	case entry[0] == groupTag:
		return Atom(entry), true
	}
	return Atom(appendReader([]byte{readerTag}, entry)), true
}

// ParseAudience reads a written list: "public" alone, or entries for ParseAtom.
func ParseAudience(entries []string) (Audience, bool) {
	if len(entries) == 1 && entries[0] == "public" {
		return Public, true
	}
	atoms := make([]Atom, len(entries))
	for i, entry := range entries {
		var ok bool
		if atoms[i], ok = ParseAtom(entry); !ok {
			return Nobody, false
		}
	}
	return Union(atoms...), true
}

// Union returns the audience of one clause. It reorders atoms.
func Union(atoms ...Atom) Audience { return Audience(appendClause(nil, atoms)) }

func appendClause(dst []byte, atoms []Atom) []byte {
	slices.Sort(atoms)
	atoms = slices.Compact(atoms)
	for i, atom := range atoms {
		if atom == selfAtom && i > 0 {
			continue // internal sorts first, and holds self
		}
		dst = append(append(dst, atom...), atomEnd)
	}
	return append(dst, clauseEnd)
}

// NormalReader spells a reader as labels do: an address's domain in lower case.
func NormalReader(reader string) string { return string(appendReader(nil, reader)) }

func appendReader(dst []byte, reader string) []byte {
	if !IsAddress(reader) {
		return append(dst, reader...)
	}
	at := strings.IndexByte(reader, '@')
	dst = append(dst, reader[:at]...)
	for _, c := range []byte(reader[at:]) {
		// ASCII only: Unicode folding would turn a look-alike such as the Kelvin sign into a member.
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}

// IsAddress reports whether reader has one @ between two non-empty sides, and no space.
func IsAddress(reader string) bool {
	at := strings.IndexByte(reader, '@')
	return at > 0 && at < len(reader)-1 && strings.IndexByte(reader[at+1:], '@') < 0 &&
		strings.IndexByte(reader, ' ') < 0 && printable(reader)
}

// Level returns the level that a is, if it is one.
func (a Atom) Level() Level {
	switch a {
	case selfAtom:
		return Self
	case internalAtom:
		return Internal
	}
	return NoLevel
}

// Group returns "name" or "provider:selector", if a is a group.
func (a Atom) Group() (string, bool) { return string(a[1:]), a[0] == groupTag }

// Reader returns the reader that a is, if it is one.
func (a Atom) Reader() (string, bool) { return string(a[1:]), a[0] == readerTag }

// String returns the entry as ParseAtom reads it.
func (a Atom) String() string {
	if a[0] == groupTag {
		return string(a)
	}
	return string(a[1:])
}

// Clauses yields a's clauses; public has none.
func (a Audience) Clauses() iter.Seq[Clause] {
	return func(yield func(Clause) bool) {
		for rest := string(a); rest != ""; {
			end := strings.IndexByte(rest, clauseEnd)
			if end < 0 || !yield(Clause(rest[:end])) {
				return
			}
			rest = rest[end+1:]
		}
	}
}

// Clause returns the only clause of an audience that was written as one list.
func (a Audience) Clause() Clause { return Clause(strings.TrimSuffix(string(a), string(clauseEnd))) }

// Entries returns the written list of an audience with at most one clause.
func (a Audience) Entries() []string {
	if a == Public {
		return []string{"public"}
	}
	entries := []string{}
	for atom := range a.Clause().Atoms() {
		entries = append(entries, atom.String())
	}
	return entries
}

// Atoms yields c's atoms in order.
func (c Clause) Atoms() iter.Seq[Atom] {
	return func(yield func(Atom) bool) {
		for c != "" {
			var atom Atom
			if atom, c = c.next(); !yield(atom) {
				return
			}
		}
	}
}

func (c Clause) next() (Atom, Clause) {
	end := strings.IndexByte(string(c), atomEnd)
	return Atom(c[:end]), c[end+1:]
}

// Len returns the number of c's atoms.
func (c Clause) Len() int { return strings.Count(string(c), string(atomEnd)) }

// Level returns c's level, if it has one.
func (c Clause) Level() Level {
	if c == "" || c[0] != levelTag {
		return NoLevel
	}
	atom, _ := c.next()
	return atom.Level()
}

// Seek drops the atoms of c before atom and reports whether atom is next.
// Seeking sorted atoms in turn walks c once.
func (c *Clause) Seek(atom Atom) bool {
	for *c != "" {
		// atomEnd sorts before every byte of an atom, so the clause compares as its first atom does.
		if rest := string(*c); rest >= string(atom) {
			return strings.HasPrefix(rest, string(atom)) && rest[len(atom)] == atomEnd
		}
		_, *c = c.next()
	}
	return false
}

// Lists reports whether each clause of a names the atoms of one written list side by side,
// as a way to tell the usual recipient at a glance. False says nothing.
func (a Audience) Lists(list Audience) bool {
	if len(list) < 3 {
		return false
	}
	atoms := string(list[:len(list)-1])
	for at := 0; at < len(a); at++ {
		for len(a)-at <= len(atoms) || a[at+1] != atoms[1] || string(a[at:at+len(atoms)]) != atoms {
			if a[at] == clauseEnd {
				return false
			}
			at += strings.IndexByte(string(a[at:]), atomEnd) + 1
		}
		if at += len(atoms); a[at] != clauseEnd {
			at += strings.IndexByte(string(a[at:]), clauseEnd)
		}
	}
	return true
}

// Inside reports whether c lies in outer by its symbols alone.
func (c Clause) Inside(outer Clause) bool {
	if c.Level() > outer.Level() {
		return false
	}
	for atom := range c.Atoms() {
		if atom[0] != levelTag && !outer.Seek(atom) {
			return false
		}
	}
	return true
}

// Literal reports whether c holds only unqualified readers, whom no source can rename.
func (c Clause) Literal() bool {
	return (c == "" || c[0] == readerTag) && strings.IndexByte(string(c), ':') < 0
}

// cut returns the first clause of an audience that is not public, and the others.
func (a Audience) cut() (Clause, Audience) {
	end := strings.IndexByte(string(a), clauseEnd)
	return Clause(a[:end]), a[end+1:]
}

// from drops the clauses of a that sort before start, by halving.
func (a Audience) from(start string) Audience {
	for high := len(a); a != Public && string(a) < start; {
		middle := high / 2
		next := middle + strings.IndexByte(string(a[middle:]), clauseEnd) + 1
		switch {
		case middle == 0 || next < high && string(a[next:]) < start:
			a, high = a[next:], max(high-next, 1)
		default:
			high = middle
		}
	}
	return a
}

// hasInside reports whether a clause of a lies in outer.
func (a Audience) hasInside(outer Clause) bool {
	// A long label is searched: past those with a level, only a clause that starts with one of outer's atoms can do.
	long := len(a) > 16*len(outer)
	for a != Public && (!long || a[0] <= levelTag) {
		var inner Clause
		if inner, a = a.cut(); inner.Inside(outer) {
			return true
		}
	}
	for rest := outer; a != Public && rest != ""; {
		first := string(rest[:strings.IndexByte(string(rest), atomEnd)+1])
		for a = a.from(first); strings.HasPrefix(string(a), first); {
			var inner Clause
			if inner, a = a.cut(); inner.Inside(outer) {
				return true
			}
		}
		rest = rest[len(first):]
	}
	return false
}

// Implies reports whether a lies in b by its symbols alone, so that a.Intersect(b) is a.
func (a Audience) Implies(b Audience) bool {
	if a == b {
		return true
	}
	// A label mostly meets its own past, whose clauses it has as they are. Both are sorted, so one walk finds those.
	for rest := a; b != Public; {
		outer, others := b.cut()
		whole := string(b[:len(outer)+1])
		if rest = rest.from(whole); strings.HasPrefix(string(rest), whole) {
			rest = rest[len(whole):]
		} else if !a.hasInside(outer) {
			return false
		}
		b = others
	}
	return true
}

// Beyond returns what a adds to b: its clauses that b does not imply. One clause is returned as it is.
func (a Audience) Beyond(b Audience) Audience {
	if strings.Count(string(a), string(clauseEnd)) < 2 {
		return a
	}
	var added []byte
	for clause := range a.Clauses() {
		if !b.hasInside(clause) {
			added = append(append(added, clause...), clauseEnd)
		}
	}
	return Audience(added)
}

// Intersect returns the readers common to a and b. It allocates only if that is neither.
func (a Audience) Intersect(b Audience) Audience {
	switch {
	case b == Public || a.Implies(b):
		return a
	case b.Implies(a):
		return b
	}
	return Audience(Borrow(appendIntersection(make([]byte, 0, len(a)+len(b)), a, b)))
}

func appendIntersection(dst []byte, a, b Audience) []byte {
	// The readers common to two literal clauses lie in both, and so take their place.
	if theirs, ok := b.literalClause(); ok {
		if mine, ok := a.literalClause(); ok {
			var common []Atom
			for atom := range mine.Atoms() {
				if theirs.Seek(atom) {
					common = append(common, atom)
				}
			}
			a = Audience(Borrow(appendInnermost(nil, a, Union(common...))))
		}
	}
	return appendInnermost(dst, a, b)
}

// literalClause returns the one that the normal form allows.
func (a Audience) literalClause() (Clause, bool) {
	for clause := range a.from(string(readerTag)).Clauses() {
		if clause.Literal() {
			return clause, true
		}
	}
	return "", false
}

// appendInnermost merges the clauses of a and b, less each that has one of the other's inside it.
func appendInnermost(dst []byte, a, b Audience) []byte {
	for restA, restB := a, b; restA != Public || restB != Public; {
		if restA == Public || restB != Public && restB < restA {
			a, b, restA, restB = b, a, restB, restA
		}
		clause, others := restA.cut()
		whole := string(restA[:len(clause)+1])
		after, shared := strings.CutPrefix(string(restB), whole)
		if restA, restB = others, Audience(after); shared || !b.hasInside(clause) {
			dst = append(dst, whole...)
		}
	}
	return dst
}

// Valid reports whether a is in normal form, as all others assume of stored audiences.
func (a Audience) Valid() bool {
	rebuilt := Public
	for clause := range a.Clauses() {
		entries := strings.Split(string(clause), string(atomEnd))
		atoms := make([]Atom, len(entries)-1)
		for i := range atoms {
			if entries[i] == "" {
				return false
			}
			var ok bool
			if atoms[i], ok = ParseAtom(Atom(entries[i]).String()); !ok {
				return false
			}
		}
		rebuilt = rebuilt.Intersect(Union(atoms...))
	}
	return rebuilt == a
}

// String shows a as /status does: at most three entries of each clause.
func (a Audience) String() string { return string(a.AppendShort(nil, len(a))) }

// AppendShort appends a.String(), but only counts the clauses past the first few.
func (a Audience) AppendShort(dst []byte, few int) []byte {
	if a == Public {
		return append(dst, "public"...)
	}
	const shown = 3
	separator, listed := "", 0
	for clause := range a.Clauses() {
		dst = append(dst, separator...)
		separator = " ∩ "
		if listed++; listed > few {
			return append(strconv.AppendInt(dst, int64(strings.Count(string(a), string(clauseEnd))-few), 10), " more"...)
		}
		count := 0
		for atom := range clause.Atoms() {
			if count++; count > shown {
				continue
			}
			if count > 1 {
				dst = append(dst, ',')
			}
			dst = append(dst, atom.String()...)
		}
		if count == 0 {
			dst = append(dst, "∅"...)
		} else if count > shown {
			dst = strconv.AppendInt(append(dst, '+'), int64(count-shown), 10)
		}
	}
	return dst
}
