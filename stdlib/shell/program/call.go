package program

import (
	"slices"
	"strings"
)

// Call is a command's arguments as its program reads them.
type Call struct {
	Rule
	// Values holds the operands and the options' values, in their order.
	Values []Value
	// Commands holds the command lines that options such as -exec carry.
	Commands [][]string
	// Assignments holds the NAME=VALUE words before a wrapped command.
	Assignments []string
	// Plain: every argument is an operand.
	Plain bool
	// Undeclared: some option is not declared.
	Undeclared bool
	// Unsure: the declaration does not cover a subcommand or an option.
	Unsure bool
	// Unreadable: a word that is not known could be any option or subcommand.
	Unreadable bool

	triggered Rule
	joined    []*Rule // into triggered
}

// scanner walks over a command's arguments.
type scanner struct {
	Call
	program  *Program
	rest     []string
	operands int
	ended    bool // no more options
	parted   bool // a declared "--" came before the operands
	stray    bool // an undeclared option may have taken the next word
}

// Read reads args, which follow the program's name. Piped says that the command has input.
func (p *Program) Read(args []string, piped bool) Call {
	if asked := p.askedForHelp(args); asked != nil {
		var help Call
		help.slots[Runs] = asked.rule.Get(Runs) &^ (RunsHooks | RunsBare)
		return help
	}
	s := scanner{program: p, rest: args}
	s.Values = make([]Value, 0, len(args)+1)
	if p.rule.Get(Style).Has(Bundled) && len(args) > 0 && !strings.HasPrefix(args[0], "-") && !Marked(args[0]) {
		s.bundle()
	}
	for len(s.rest) > 0 {
		s.word(s.next())
	}
	if fallback := s.program.commands["*"]; fallback != nil && s.operands == 0 {
		s.program = fallback
	}
	s.Rule, s.Plain = s.program.rule, s.operands == len(args)
	if len(s.conditions) > 0 {
		operands := s.Operands()
		if s.parted {
			operands = slices.Insert(operands, 0, "--")
		}
		s.test(s.conditions, strings.Join(operands, " "), s.operands == 0)
	}
	s.join(&s.triggered, true)
	if s.Get(Style).Has(Find) && !namesBoundFind(args, p) {
		s.Values = slices.DeleteFunc(s.Values, func(v Value) bool { return v.Roles == Names })
	}
	s.assignRoles(piped)
	return s.Call
}

// askedForHelp returns the subcommand that args only ask about, or nil.
func (p *Program) askedForHelp(args []string) *Program {
	last := len(args) - 1
	if last < 0 || args[last] != "--help" && (args[last] != "--version" || last > 0) || p.options[args[last]] != nil {
		return nil
	}
	for _, word := range args[:last] {
		if p = p.commands[word]; p == nil {
			return nil
		}
	}
	return p
}

// Operands returns the words that are no options.
func (c *Call) Operands() []string {
	var operands []string
	for _, v := range c.Values {
		if v.Operand {
			operands = append(operands, v.Text)
		}
	}
	return operands
}

func (s *scanner) next() (word string) {
	if len(s.rest) > 0 {
		word, s.rest = s.rest[0], s.rest[1:]
	}
	return word
}

func (s *scanner) word(word string) {
	if !s.ended && s.option(word) {
		return
	}
	if s.program.commands != nil && s.operands == 0 {
		s.Unreadable = s.Unreadable || Marked(word) && s.program.commands["*"] == nil || Opaque(word)
		if command := s.program.commands[word]; command != nil && word != "*" {
			s.program, s.Unsure, s.stray = command, s.Unsure || s.stray, false
			return
		}
		if fallback := s.program.commands["*"]; fallback != nil {
			s.program, s.Unsure = fallback, s.Unsure || s.stray
		} else {
			s.Unsure = true
		}
	}
	style := s.program.rule.Get(Style)
	if style.Has(Assignments) && s.operands == 0 && strings.IndexByte(word, '=') > 0 {
		s.Assignments = append(s.Assignments, word)
		return
	}
	if style.Has(Find) && (word == "(" || word == ")" || word == "!" || word == ",") {
		return
	}
	s.Values = append(s.Values, Value{Text: word, Operand: true})
	s.operands++
	// ssh takes more options between its host and its command.
	s.ended = s.ended || style.Has(Ordered) && (s.operands > 1 || !s.program.rule.Get(First).Has(Host))
}

// option reads word if it is one.
func (s *scanner) option(word string) bool {
	p := s.program
	if word == "--" {
		s.ended, s.parted = true, s.operands == 0 && p.options[word] != nil
		return true
	}
	dashed := len(word) > 1 && word[0] == '-'
	// A negative number may name a group of processes.
	if !dashed && !p.undashed && !Marked(word) || dashed && p.rule.Get(Operands).Has(Process) && strings.Trim(word[1:], "0123456789") == "" {
		return false
	}
	name, value, valued := strings.Cut(word, "=")
	long, words := strings.HasPrefix(word, "--"), p.rule.Get(Style).Has(Words|Find)
	o := p.options[name]
	if o == nil && long && words {
		o = p.options[name[1:]]
	}
	switch {
	case o != nil && (long || words || !valued || len(name) > 2 || !dashed):
		s.apply(o, value, valued)
	case strings.HasPrefix(word, Any) || (p.undashed || long || words && dashed) && Opaque(name) && (dashed || valued):
		s.unknownOption()
		return dashed
	case !dashed:
		return false
	case long || words:
		s.undeclared(name, valued)
		if valued {
			s.Values = append(s.Values, Value{Text: value})
		}
	default:
		s.cluster(word[1:])
	}
	return true
}

func (s *scanner) unknownOption() {
	s.Unreadable = s.Unreadable || s.program.risky
	s.triggered.slots[Output] |= Changed
	s.triggered.slots[Prints] |= stated | PrintsNumber | PrintsToken // two kinds, so anything
}

func (s *scanner) undeclared(name string, valued bool) {
	s.Undeclared, s.stray = true, s.stray || !valued
	s.Unsure = s.Unsure || s.program.rule.Get(Style).Has(Strict)
	if !strings.HasPrefix(name, "--") || s.program.rule.Get(Style).Has(Exact) {
		return
	}
	// getopt and git take any unique prefix of a long option, and git undoes one after "--no-".
	undone, undoes := strings.CutPrefix(name, "--no-")
	for declared, o := range s.program.options {
		if long, isLong := strings.CutPrefix(declared, "--"); undoes && isLong && strings.HasPrefix(long, undone) {
			s.Unreadable = s.Unreadable || o.rule.replaces()
		}
		if strings.HasPrefix(declared, name) {
			s.Unreadable = s.Unreadable || o.matters()
			if o.rule.Get(Output)|o.rule.Get(Traits) != 0 {
				s.triggered.slots[Output] |= Changed
			}
		}
	}
}

// cluster reads "abc" as -a -b -c, up to a letter that takes a value.
func (s *scanner) cluster(letters string) {
	for i := range len(letters) {
		o := s.program.options["-"+letters[i:i+1]]
		switch rest := letters[i+1:]; {
		case o != nil && (o.values > 0 || o.attached):
			s.apply(o, rest, rest != "")
			return
		case o != nil && rest != "" && o.rule.Get(Operands).Has(Command|Tool):
			// The command that this flag announces starts in the same word, as in `python -mvenv`.
			s.apply(o, "", false)
			s.rest = slices.Insert(slices.Clip(s.rest), 0, rest)
			return
		case o != nil:
			s.apply(o, "", false)
		case strings.HasPrefix(letters[i:], Any) || strings.HasPrefix(letters[i:], Token):
			s.unknownOption()
			return
		case letters[i] < '0' || letters[i] > '9':
			s.undeclared("", false)
		}
	}
}

// bundle reads tar's "czf a.tgz": each letter takes its value from the words that follow.
func (s *scanner) bundle() {
	for _, letter := range s.next() {
		if o := s.program.options["-"+string(letter)]; o != nil {
			s.apply(o, "", false)
		} else {
			s.undeclared("", false)
		}
	}
}

func (s *scanner) apply(o *option, value string, valued bool) {
	switch {
	case o.roles.Has(Exec):
		end := slices.IndexFunc(s.rest, func(word string) bool { return word == ";" })
		for i := 1; i < len(s.rest) && (end < 0 || i < end); i++ {
			if s.rest[i] == "+" && s.rest[i-1] == "{}" {
				end = i
			}
		}
		if end < 0 {
			end = len(s.rest)
		}
		s.Commands, s.rest = append(s.Commands, s.rest[:end]), s.rest[end:]
		s.next()
		s.trigger(&o.rule, "", true)
		return
	case o.attached && !valued && len(s.rest) > 0 && s.rest[0] == "":
		s.next() // BSD spells an absent value ''
	case o.roles == Numeric && !valued && len(s.rest) > 0 && !numeric(s.rest[0]):
		// Where the option is not one (BSD stops at the first operand), this word is an operand.
	case o.values > 0:
		if !valued {
			value = s.next()
		}
		if o.values == 2 {
			value = s.next()
		}
	}
	s.take(o, value)
}

func numeric(word string) bool {
	word = strings.TrimLeft(word, "+-")
	return word != "" && '0' <= word[0] && word[0] <= '9' && !strings.ContainsAny(word, "./") || strings.HasPrefix(word, Number)
}

func (c *Call) take(o *option, value string) {
	if o.roles&^(Text|Numeric) != 0 && value != "" {
		c.Values = append(c.Values, Value{Roles: o.roles, Text: value})
	}
	c.trigger(&o.rule, value, value == "")
}

func (c *Call) trigger(r *Rule, subject string, bare bool) {
	if !slices.Contains(c.joined, r) {
		c.joined = append(c.joined, r)
		c.triggered.join(r, false)
	}
	c.test(r.conditions, subject, bare)
}

// test triggers each condition that may hold.
func (c *Call) test(conditions []condition, subject string, bare bool) {
	for _, next := range conditions {
		if next.pattern == nil && bare || next.pattern != nil && (Opaque(subject) || next.pattern.MatchString(subject) != next.negated) {
			c.trigger(next.then, subject, bare)
		}
	}
}

func (s *scanner) assignRoles(piped bool) {
	first, rest, last := s.Get(First), s.Get(Operands), s.Get(Last)
	seen, plain := 0, 0
	for i := range s.Values {
		v := &s.Values[i]
		if !v.Operand {
			if v.Roles == 0 {
				v.Roles = rest & (Pass | Data) // of an option that is not declared
			}
			continue
		}
		switch seen++; {
		case seen == 1 && first != 0:
			v.Roles = first
		case seen == s.operands && seen > 1 && last != 0:
			v.Roles = last
		default:
			v.Roles = rest
			plain++
		}
	}
	if s.Default != "" && plain == 0 && (!s.Unpiped || !piped) {
		s.Values = append(s.Values, Value{Roles: rest, Text: s.Default, Operand: true})
	}
	s.Values = append(s.Values, s.Uses...)
}

// namesBoundFind reports whether find acts only on files that match one of its
// name tests: each alternative has one, not negated, before any action.
func namesBoundFind(args []string, p *Program) bool {
	named, negated, pruned, acts := false, false, false, false
	for s := (scanner{program: p, rest: args}); len(s.rest) > 0; {
		word := s.next()
		o := p.options[word]
		switch {
		case word == "-o" || word == "-or" || word == ",":
			if !named && s.pruning(args) {
				pruned = true
			} else if !named {
				return false
			}
			named = false
		case word == "(" && negated:
			return false
		case o != nil && o.roles == Names:
			named = named || !negated
		case strings.HasPrefix(word, "-print") || o != nil && o.matters() && o.rule.slots[Includes] == 0:
			if acts = true; !named {
				return false
			}
		}
		negated = word == "!" || word == "-not"
		if o != nil {
			s.apply(o, "", false)
		}
	}
	// Without an action of its own, find prints what it prunes too.
	return named && (acts || !pruned)
}

// pruning reports whether the word before the last one read is -prune.
func (s *scanner) pruning(args []string) bool {
	before := len(args) - len(s.rest) - 2
	return before >= 0 && args[before] == "-prune"
}
