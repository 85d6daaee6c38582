package shell

import (
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"github.com/appa-lang/appa/stdlib/shell/program"
)

// maxStates bounds how many states are told apart; more are merged into one that knows less.
const maxStates = 8

// state is one way that the shell may be. It is never changed in place.
type state struct {
	cwd  string
	vars []binding
}

// binding is a variable, the positional parameters ("@"), or a function (its name and "()").
type binding struct {
	name, value string
	exported    bool
	inherited   bool // its value may still be the environment's
}

// input is a command's standard input.
type input struct {
	text  string
	piped bool
	file  string // the word that names it, if it is a file
	from  int    // the accesses from here on feed it
}

// outcome is how a command may end.
type outcome struct {
	ok, failed []state
	printed    string
}

func either(s state, printed string) outcome {
	states := []state{s}
	return outcome{states, states, printed}
}

func (o outcome) all() []state { return union(o.ok, o.failed) }

// or joins two outcomes that exclude each other. The zero outcome cannot happen.
func (o outcome) or(other outcome) outcome {
	if len(o.ok)+len(o.failed) == 0 {
		return other
	}
	if len(other.ok)+len(other.failed) == 0 {
		return o
	}
	return outcome{union(o.ok, other.ok), union(o.failed, other.failed), blur(o.printed, other.printed)}
}

func (s state) equal(other state) bool { return s.cwd == other.cwd && slices.Equal(s.vars, other.vars) }

func union(states, more []state) []state {
	if len(states) == 0 {
		return more
	}
	for _, s := range more {
		if !slices.ContainsFunc(states, s.equal) {
			states = append(slices.Clip(states), s)
		}
	}
	if len(states) > maxStates {
		return []state{merge(states)}
	}
	return states
}

// merge returns one state that stands for all.
func merge(states []state) state {
	merged := states[0]
	for _, s := range states[1:] {
		merged.cwd = blur(merged.cwd, s.cwd)
		for _, b := range slices.Concat(merged.vars, s.vars) {
			mine, bound := merged.get(b.name)
			theirs, alsoBound := s.get(b.name)
			if b.value = blur(mine.value, theirs.value); !bound || !alsoBound {
				b.value = program.Any
			}
			b.inherited = !bound || !alsoBound || mine.inherited || theirs.inherited
			b.exported = mine.exported && theirs.exported
			merged = merged.with(b)
		}
	}
	return merged
}

// blur returns a value that stands for both a and b.
func blur(a, b string) string {
	switch {
	case a == b:
		return a
	case isNumber(a) && isNumber(b):
		return program.Number
	case a == "" && isListing(b) || b == "" && isListing(a):
		return a + b
	}
	return program.Any
}

func isNumber(value string) bool {
	value = strings.TrimSuffix(value, "\n")
	return value == program.Number || value != "" && strings.Trim(value, "0123456789") == ""
}

// isUniform reports whether any lines of a stream are a stream of the same kind.
func isUniform(text string) bool {
	text = strings.TrimSuffix(text, "\n")
	return isListing(text) || text == program.Number || text == program.Token
}

func isListing(value string) bool {
	mark, size := utf8.DecodeRuneInString(value)
	return mark >= program.FirstListing && strings.TrimSuffix(value[size:], "\n") == ""
}

func (s state) find(name string) (int, bool) {
	return slices.BinarySearchFunc(s.vars, name, func(b binding, name string) int { return strings.Compare(b.name, name) })
}

func (s state) get(name string) (binding, bool) {
	if i, found := s.find(name); found {
		return s.vars[i], true
	}
	return binding{name: name}, false
}

func (s state) with(b binding) state {
	i, found := s.find(b.name)
	if found && s.vars[i] == b {
		return s
	}
	if s.vars = slices.Clone(s.vars); found {
		s.vars[i] = b
	} else {
		s.vars = slices.Insert(s.vars, i, b)
	}
	return s
}

func (s state) without(name string) state {
	if i, found := s.find(name); found {
		s.vars = slices.Delete(slices.Clone(s.vars), i, i+1)
	}
	return s
}

// child returns the state of a new process. A variable that was set but not
// exported may have been in the environment already, or may not.
func (s state) child(cleared bool) state {
	child := state{cwd: s.cwd}
	for _, b := range s.vars {
		if cleared || !b.exported {
			b.value, b.inherited = program.Any, b.inherited || !b.exported
		}
		if syntax.ValidName(b.name) {
			child.vars = append(child.vars, b)
		}
	}
	return child
}

// assign sets a variable, and judges what that does to the programs that read it.
func (r *reader) assign(s state, name, value string, export bool) state {
	// A subscript in a name is evaluated as code.
	if !r.spend(len(name)+len(s.vars)*variableCost+len(r.constants)) || !syntax.ValidName(name) {
		r.giveUp()
		return s
	}
	if call, matters := r.programs.Setting(name, value); matters {
		r.perform(&call, name, s)
	}
	b, _ := s.get(name)
	if b.value, b.exported, b.inherited = value, b.exported || export, false; slices.Contains(r.constants, name) {
		b.value = program.Any
	}
	return s.with(b)
}

// unsettle records that an expansion may give a variable a value, in whatever state.
func (r *reader) unsettle(name, value string) {
	if r.volatile == nil {
		r.volatile = map[string]string{}
	}
	if old, found := r.volatile[name]; found {
		value = blur(old, value)
	}
	r.volatile[name] = value
}

// lookup returns a parameter's value. One that comes from the environment is read from there.
func (r *reader) lookup(s state, name string) string {
	b, bound := s.get(name)
	if !r.spend(len(name) + len(b.value)) {
		return program.Any
	}
	if b.inherited && syntax.ValidName(name) {
		r.readVariable(name)
	}
	if value, found := r.volatile[name]; found {
		if bound {
			return blur(b.value, value)
		}
		return value
	}
	if bound {
		return b.value
	}
	switch name {
	case "HOME":
		if r.env.Home != "" {
			return r.env.Home
		}
	case "PWD":
		return s.cwd
	case "TMPDIR":
		return "/tmp"
	case "?", "$", "!", "#", "RANDOM", "SECONDS", "LINENO", "UID", "EUID", "BASHPID", "PIPESTATUS":
		return program.Number
	case "*":
		return r.lookup(s, "@")
	}
	if syntax.ValidName(name) {
		r.readVariable(name)
	} else if all, bound := s.get("@"); bound && len(name) == 1 && '1' <= name[0] && name[0] <= '9' && r.spend(len(all.value)) {
		return positional(all.value, int(name[0]-'1'))
	}
	return program.Any
}

func positional(all string, index int) string {
	for i, value := range strings.Split(all, program.Gap) {
		// A word that is not known may be any number of words.
		if value == program.Any || i == index || isListing(value) && value == all {
			return value
		}
		if program.Marked(value) && value != program.Number {
			return program.Any
		}
	}
	return ""
}

func (r *reader) readVariable(name string) {
	r.accesses = append(r.accesses, access{kind: variable, path: strings.ToUpper(name)})
}

// join returns the path that a word names. It is not cleaned, since ".." after a link is the file system's to judge.
func (r *reader) join(s state, word string) string {
	// Each folder on the way is looked up by its whole path.
	switch size := len(s.cwd) + len(word); {
	case !r.spend(size) || !r.spend(size*(strings.Count(s.cwd, "/")+strings.Count(word, "/"))/16):
		return unknown
	case strings.HasPrefix(word, "/"):
	case word == "~" || strings.HasPrefix(word, "~/"):
		// The shell leaves "--file=~/x" alone, but many programs expand it.
		word = r.lookup(s, "HOME") + word[1:]
	case word == ".":
		word = s.cwd
	case strings.HasPrefix(word, program.Any) || strings.HasPrefix(word, program.Token):
		return unknown
	default:
		word = strings.TrimSuffix(s.cwd, "/") + "/" + strings.TrimPrefix(word, "./")
	}
	// Each process has its own /proc/self.
	if strings.Contains(word, "/proc/") {
		if rest, found := strings.CutPrefix(path.Clean(word), "/proc/"); found {
			process, rest, _ := strings.Cut(rest, "/")
			if inside, found := strings.CutPrefix(rest, "cwd/"); found && process == "self" {
				return s.cwd + "/" + inside
			} else if found || rest == "cwd" {
				return unknown
			}
		}
	}
	return word
}
