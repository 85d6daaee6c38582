package shell

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/appa-lang/appa/stdlib/shell/program"
)

// call runs a simple command.
func (r *reader) call(c *syntax.CallExpr, s state) outcome {
	from := len(r.accesses)
	args := r.arguments(c.Args, s)
	if len(args) == 4 && args[0] == "[" || len(args) == 3 && args[0] == "test" {
		if args[1] == "-n" || args[1] == "-z" {
			r.forgetVariables(from)
		}
	}
	inner := s
	for _, a := range c.Assigns {
		inner = r.assignment(a, inner, len(args) > 0)
	}
	if len(args) == 0 {
		return either(inner, "")
	}
	result := r.dispatch(args, inner)
	// The command may have taken any part of the input.
	if r.in.file = ""; !isUniform(r.in.text) {
		r.in.text = program.Any
	}
	if len(c.Assigns) == 0 {
		return result
	}
	// The assignments were for this command alone.
	restore := func(states []state) (restored []state) {
		for _, after := range states {
			for _, a := range c.Assigns {
				before, bound := s.get(a.Name.Value)
				if after = after.without(a.Name.Value); bound {
					after = after.with(before)
				}
			}
			restored = union(restored, []state{after})
		}
		return restored
	}
	return outcome{restore(result.ok), restore(result.failed), result.printed}
}

// forgetVariables drops the reads of variables since from, which were only tested for being set.
func (r *reader) forgetVariables(from int) {
	kept := slices.DeleteFunc(r.accesses[from:], func(a access) bool { return a.kind == variable && !a.flows })
	r.accesses = r.accesses[:from+len(kept)]
}

func (r *reader) assignment(a *syntax.Assign, s state, export bool) state {
	name, value := a.Name.Value, r.text(a.Value, s)
	if a.Array != nil {
		var elements []string
		for _, element := range a.Array.Elems {
			if element.Index != nil {
				r.arithmetic(element.Index, s)
				elements = append(elements, program.Any)
			}
			if element.Value != nil {
				elements = append(elements, r.words([]*syntax.Word{element.Value}, s)...)
			}
		}
		value = strings.Join(elements, program.Gap)
	}
	switch {
	case a.Index != nil:
		r.arithmetic(a.Index, s)
		value = program.Any
	case a.Append && a.Array != nil:
		value = r.lookup(s, name) + program.Gap + value
	case a.Append:
		value = r.lookup(s, name) + value
	case a.Array == nil:
		// A plain assignment to an array sets only its first element.
		if old, _ := s.get(name); strings.Contains(old.value, program.Gap) {
			value = program.Any
		}
	}
	return r.assign(s, name, value, export)
}

// declare runs export, declare, local and readonly.
func (r *reader) declare(c *syntax.DeclClause, s state) outcome {
	variant, options, named := c.Variant.Value, "", false
	for _, a := range c.Args {
		if a.Name != nil {
			named = true
			s = r.declareName(variant, options, a, s)
			continue
		}
		for _, word := range r.words([]*syntax.Word{a.Value}, s) {
			if !program.Marked(word) && (strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+")) {
				options += word
				continue
			}
			name, value, valued := strings.Cut(word, "=")
			named = true
			if valued {
				s = r.assign(s, name, value, variant == "export")
			}
			s = r.declareName(variant, options, &syntax.Assign{Name: &syntax.Lit{Value: name}, Naked: true}, s)
		}
	}
	if !named && !strings.ContainsAny(options, "fF") {
		r.accesses = append(r.accesses, access{kind: credential, shown: program.Lines})
	}
	return either(s, program.Any)
}

func (r *reader) declareName(variant, options string, a *syntax.Assign, s state) state {
	name := a.Name.Value
	export := variant == "export" || strings.Contains(options, "x")
	// A name reference or an integer attribute makes a plain assignment do more.
	if !syntax.ValidName(name) || variant == "nameref" || strings.ContainsAny(options, "nig+") {
		r.giveUp()
		return s
	}
	switch b, bound := s.get(name); {
	case !a.Naked:
		s = r.assignment(a, s, export)
	case strings.Contains(options, "p") || variant == "typeset":
		r.lookup(s, name)
	case bound && export:
		b.exported = true
		s = s.with(b)
	case bound:
		s = r.assign(s, name, program.Any, false)
	}
	if strings.ContainsAny(options, "luc") {
		r.unsettle(name, program.Any)
	}
	if variant == "readonly" || strings.Contains(options, "r") {
		r.constants = append(r.constants, name)
	}
	if variant != "export" && variant != "readonly" {
		r.locals = append(r.locals, name)
	}
	return s
}

// dispatch runs a function, a builtin or a program.
func (r *reader) dispatch(args []string, s state) outcome {
	b, defined := s.get(args[0] + "()")
	if !defined {
		return r.run(args, s, program.RunsUnknown)
	}
	index, err := strconv.Atoi(strings.TrimPrefix(b.value, "#"))
	if err != nil {
		r.giveUp() // it differs between branches
		return either(s, program.Any)
	}
	r.degrade(r.upstream(), program.Changed)
	return r.callFunction(&r.functions[index], args[1:], s)
}

// builtin runs a command that changes the shell's own state, if args is one.
func (r *reader) builtin(args []string, s state) (outcome, bool) {
	name, args := args[0], args[1:]
	switch name {
	case "cd", "pushd":
		return r.changeFolder(args, s), true
	case "popd":
		back, _ := s.get("pushed from")
		after := s.with(binding{name: "pushed from", value: program.Any})
		if after.cwd = back.value; back.value == "" || len(args) > 0 {
			after.cwd = program.Any
		}
		return outcome{[]state{after.without("PWD")}, []state{s}, program.Any}, true
	case "eval":
		r.degrade(r.upstream(), program.Changed)
		return r.nestedScript(strings.Join(args, " "), s), true
	case "break", "continue", "return":
		r.escapes = append(r.escapes, s)
	case "shift":
		s = s.with(binding{name: "@", value: program.Any})
	case "set":
		s = r.set(args, s)
	case "shopt", "setopt":
		r.hiddenGlobs = true
		if slices.ContainsFunc(args, func(word string) bool {
			return !slices.Contains([]string{"-s", "-u", "-q", "dotglob", "extglob", "globstar", "nullglob", "failglob"}, word)
		}) {
			r.giveUp()
		}
	case "unset":
		s = r.unset(args, s)
	case "read", "mapfile", "readarray", "getopts":
		s = r.readLine(name, args, s)
	case "export", "declare", "typeset", "local", "readonly", "let", "alias", "enable":
		// The parser gives the first six nodes of their own, unless they are quoted or wrapped.
		if len(args) > 0 || name != "alias" {
			r.giveUp()
		}
	case "test", "[":
		if i := slices.Index(args, "-v"); i >= 0 && i+1 < len(args) && !syntax.ValidName(args[i+1]) {
			r.evaluate(args[i+1], s)
		}
	case "exec":
		if len(args) > 0 {
			return outcome{}, false
		}
		r.diverted = true
	default:
		return outcome{}, false
	}
	return either(s, ""), true
}

// nestedScript reads a word as shell code. A file's name inside it would be code too, which nobody has seen.
func (r *reader) nestedScript(text string, s state) outcome {
	if strings.ContainsFunc(text, func(c rune) bool { return c >= program.FirstListing }) {
		r.runs(program.RunsProject, "sh", s)
	}
	return r.script(text, s)
}

func (r *reader) changeFolder(args []string, s state) outcome {
	physical := false
	for len(args) > 0 && slices.Contains([]string{"-P", "-L", "-e", "--"}, args[0]) {
		physical, args = physical || args[0] == "-P", args[1:]
	}
	_, searches := s.get("CDPATH")
	var target string
	switch {
	case len(args) == 0:
		target = r.lookup(s, "HOME")
	case len(args) == 1 && args[0] == "-":
		target = r.lookup(s, "OLDPWD")
	case len(args) > 1 || searches || strings.HasPrefix(args[0], "-") || strings.HasPrefix(args[0], "+"):
		target = program.Any
	default:
		target = r.join(s, args[0])
	}
	if program.Marked(strings.ReplaceAll(target, program.Number, "")) {
		target = program.Any
	} else if !physical {
		target = path.Clean(target)
	}
	after := s.with(binding{name: "OLDPWD", value: s.cwd}).without("PWD")
	if _, pushed := s.get("pushed from"); !pushed {
		after = after.with(binding{name: "pushed from", value: s.cwd})
	} else {
		after = after.with(binding{name: "pushed from", value: program.Any})
	}
	after.cwd = target
	result := outcome{ok: []state{after}}
	// Unless the folder is there and nothing has touched the disk, the commands after ";" may run where the shell was.
	if r.effects > 0 || r.stat(target) != directory {
		result.failed = []state{s}
	}
	return result
}

func (r *reader) set(args []string, s state) state {
	if len(args) == 0 {
		r.accesses = append(r.accesses, access{kind: credential, shown: program.Lines})
	}
	for i, word := range args {
		option := word != "--" && word != "-" && (strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+"))
		switch {
		case program.Opaque(word) && i == 0 || option && strings.ContainsAny(word, "kBH") || word == "keyword" || word == "braceexpand":
			r.giveUp()
		case !option && (i == 0 || !strings.HasSuffix(args[i-1], "o")):
			return s.with(binding{name: "@", value: program.Any})
		}
	}
	return s
}

func (r *reader) unset(args []string, s state) state {
	for _, name := range args {
		switch {
		case strings.HasPrefix(name, "-"):
		case !syntax.ValidName(name) || !r.spend(len(s.vars)*variableCost):
			r.giveUp()
		default:
			// It may name either; a function that may be gone is no longer known.
			if _, defined := s.get(name + "()"); defined {
				s = s.with(binding{name: name + "()", value: program.Any})
			}
			s = s.with(binding{name: name, value: program.Any})
		}
	}
	return s
}

// readLine gives variables the input. Only a stream of one kind of word, read whole, is known.
func (r *reader) readLine(builtin string, args []string, s state) state {
	r.degrade(r.upstream(), program.Changed)
	line := strings.TrimSuffix(r.in.text, "\n")
	if builtin != "read" || !isUniform(line) {
		line = program.Any
	}
	var names []string
	for i := 0; i < len(args); i++ {
		switch word := args[i]; {
		case word == "-r":
		case word == "-d" || word == "-rd" || word == "-p" || word == "-rp" || word == "-t" && builtin == "read":
			if i++; strings.HasSuffix(word, "d") && i < len(args) && args[i] != "" {
				line = program.Any
			}
		case strings.HasPrefix(word, "-") && strings.Contains(word, "C"):
			r.giveUp() // mapfile's callback
		case strings.HasPrefix(word, "-") || builtin == "getopts" && i == 0 || isNumber(word):
			line = program.Any
		default:
			names = append(names, word)
		}
	}
	if len(names) != 1 {
		line = program.Any
	}
	for _, name := range names {
		s = r.assign(s, name, line, false)
	}
	for _, name := range []string{"REPLY", "MAPFILE", "OPTARG"} {
		s = s.without(name)
	}
	return s
}
