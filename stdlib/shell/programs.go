package shell

import (
	"math/bits"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/appa-lang/appa/stdlib/shell/disk"
	"github.com/appa-lang/appa/stdlib/shell/program"
)

// systemFolders hold the programs that declarations speak of; a path elsewhere is project code too.
var systemFolders = []string{"/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/local/bin/", "/opt/homebrew/bin/", "/usr/local/go/bin/"}

// run runs a builtin or a program. One that no declaration covers is code of the kind undeclared.
func (r *reader) run(args []string, s state, undeclared program.Set) outcome {
	r.depth++
	defer func() { r.depth-- }()
	dir, name := path.Split(args[0])
	if !r.spend(stepCost+32*len(args)) || program.Marked(name) || strings.Contains(dir, program.Any) {
		r.giveUp()
		return either(s, program.Any)
	}
	if result, isBuiltin := r.builtin(args, s); isBuiltin {
		return result
	}
	from := r.upstream()
	if dir != "" && !slices.Contains(systemFolders, dir) {
		r.runFile(args[0], name, s)
		r.degrade(from, program.Changed)
		undeclared = program.RunsProject
	}
	declared := r.programs.Lookup(name)
	if declared == nil {
		r.runs(undeclared, name, s)
		for _, word := range args[1:] {
			r.pass(word, s)
		}
		// It may be a wrapper.
		if undeclared == program.RunsUnknown && len(args) > 1 && r.programs.Lookup(args[1]) != nil {
			r.run(args[1:], s, undeclared)
		}
		r.degrade(from, program.Changed)
		return either(s, program.Any)
	}
	call := declared.Read(args[1:], r.in.piped)
	result := r.perform(&call, name, s)
	if dir != "" && !slices.Contains(systemFolders, dir) {
		r.degrade(from, program.Changed)
		result.printed = program.Any
	}
	return result
}

func (r *reader) runs(kinds program.Set, name string, s state) {
	if kinds.Has(program.RunsAnything) {
		r.giveUp()
	}
	if kinds.Has(program.RunsHooks) && (r.redirected || r.wrote("/hooks") || r.repository(s.cwd).may(disk.Hooks)) {
		kinds |= program.RunsProject
	}
	// A bare repository is plain files that anyone may have written, and its configuration names programs.
	if kinds.Has(program.RunsBare) && (r.wrote("/HEAD") || r.repository(s.cwd).may(disk.Bare)) {
		kinds |= program.RunsProject
	}
	for i, kind := range []string{"project", "inline", "unknown"} {
		if kinds.Has(1 << i) {
			r.act("run", "kind", kind, "program", name, "folder", s.cwd)
			r.effects++
		}
	}
}

// runFile runs a script on disk. One that this command wrote is as good as inline.
func (r *reader) runFile(word, name string, s state) {
	kind := program.RunsProject
	if target := path.Clean(r.join(s, word)); isStream(target) {
		r.giveUp()
	} else if r.spend(len(r.filled)) && slices.Contains(r.filled, target) {
		kind = program.RunsInline
	}
	r.runs(kind, name, s)
	if !program.Opaque(word) {
		r.read(word, s)
	}
}

// quotedPath finds what looks like a file's name among the strings of a program's text.
var quotedPath = regexp.MustCompile("[\"'`]([\\w~@+-]*[./][\\w~@+./-]+)[\"'`]")

// code runs program text. The files that it spells out count, whatever a classifier makes of the rest.
func (r *reader) code(text, name string, s state) {
	if strings.HasPrefix(text, program.Any) {
		r.giveUp() // a classifier would not see it either
	}
	if r.runs(program.RunsInline, name, s); !r.spend(2 * len(text)) {
		return
	}
	for _, match := range quotedPath.FindAllStringSubmatch(text, 256) {
		r.pass(match[1], s)
	}
}

// invocation is one program's call, while it is judged.
type invocation struct {
	*reader
	*program.Call
	name    string
	s       state
	output  program.Set
	names   []string // globs that bound its walks
	listing listing  // the files that it finds
	// touched: an earlier part of the command may have changed the disk.
	touched bool
	// forgeNamed: an argument names the repository, so it is not the folder's own.
	forgeNamed bool
	// findsRuntime: it may print the process id of APPA's runtime.
	findsRuntime bool
}

// perform judges a call that its declaration has read.
func (r *reader) perform(call *program.Call, name string, s state) outcome {
	if call.Unreadable {
		r.giveUp()
	}
	in := invocation{reader: r, Call: call, name: name, s: s, touched: r.effects > 0, output: call.Get(program.Output)}
	traits := call.Get(program.Traits)
	r.redirected = r.redirected || traits.Has(program.Redirects)
	r.partialLine = r.partialLine || traits.Has(program.PartialLine)
	piped, own, effects := r.upstream(), len(r.accesses), r.effects
	written, filled := len(r.written), len(r.filled)

	in.prepare()
	in.values()
	if call.Get(program.Runs).Has(program.RunsProject) {
		r.written, r.filled = r.written[:written], r.filled[:filled] // what a build writes is the project's code too
	}
	in.forge()
	in.declaredActs()
	in.input()
	wrappedFrom := len(r.accesses)
	busy := r.effects > effects
	result, wraps := in.wrapped()

	// Unless its declaration says otherwise, a program changes what it prints, and a wrapper does not.
	output := program.Changed
	if in.output != 0 && !busy {
		output = 1 << (bits.Len64(uint64(in.output)) - 1)
	}
	// A search's own marks leave a file's name first on each line, but not a name that came in with the input.
	filtered := output
	if traits.Has(program.Fragments) && output != program.Count {
		filtered = program.Changed
	} else if traits.Has(program.LineNumbers|program.Prefixes) || in.namesFiles() {
		filtered = max(output, program.Numbered)
	}
	if wraps && (busy || in.output != 0) {
		r.degrade(piped, output)
	} else if !wraps {
		later := r.accesses
		r.accesses = r.accesses[:own]
		r.degrade(piped, filtered)
		r.accesses = later
		if in.output = filtered; traits.Has(program.Truncates) {
			r.forbidRedaction(piped)
			in.output = program.Changed
		}
		result.printed = in.printed()
	}
	for i := own; i < wrappedFrom; i++ {
		a := &r.accesses[i]
		a.shown, a.flows = max(a.shown, output), a.flows || busy || wraps
		if a.kind != search {
			a.shown = max(a.shown, filtered)
		}
	}
	// `command cd x` changes the shell, and `nohup cd x` does not.
	states := union([]state{s}, result.all())
	return outcome{states, states, result.printed}
}

// namesFiles reports whether the program is given files, whose lines it may mix with those of its input.
func (in *invocation) namesFiles() bool {
	return slices.ContainsFunc(in.Values, func(v program.Value) bool { return v.Roles.Has(program.Read | program.Search) })
}

// prepare takes in the values that bear on the others.
func (in *invocation) prepare() {
	for _, v := range in.Values {
		if v.Roles.Has(program.Folder) {
			in.s = in.enter(v.Text, in.s)
		}
		if v.Roles.Has(program.Names) {
			in.names = appendNames(in.names, v.Text)
		}
	}
	if in.Get(program.Traits).Has(program.AllNames) || slices.ContainsFunc(in.names, program.Marked) {
		in.names = nil
	}
	in.listing.cwd = in.s.cwd
}

// appendNames adds the file names that a glob such as "src/*.{ts,tsx}" lets in. One that starts with "!" lets none in.
func appendNames(names []string, glob string) []string {
	// Each name is tried on each file, so past these bounds it is quicker to take all files.
	const mostNames, longestGlob = 64, 1024
	if len(names) > mostNames || len(glob) > longestGlob {
		return []string{"*"}
	}
	before, rest, braced := strings.Cut(glob, "{")
	choices, after, _ := strings.Cut(rest, "}")
	switch {
	case strings.HasPrefix(glob, "!"):
	case strings.Contains(rest, "{") || strings.Count(choices, ",") > mostNames:
		names = append(names, "*")
	case braced:
		for choice := range strings.SplitSeq(choices, ",") {
			names = append(names, path.Base(before+choice+after))
		}
	default:
		names = append(names, path.Base(glob))
	}
	return names
}

func (r *reader) enter(word string, s state) state {
	if s.cwd = r.join(s, word); program.Marked(strings.ReplaceAll(s.cwd, program.Number, "")) {
		s.cwd = program.Any
	}
	return s.without("PWD")
}

func (in *invocation) declaredActs() {
	kinds := in.Get(program.Runs)
	if in.Unsure {
		kinds |= program.RunsUnknown
		for _, v := range in.Values {
			in.pass(v.Text, in.s)
		}
	}
	in.runs(kinds, in.name, in.s)
	for _, act := range in.Does {
		if act.Name == "credential" {
			in.accesses = append(in.accesses, access{kind: credential})
		} else {
			in.act(act.Name, act.Fields...)
		}
	}
}

func namesInput(word string) bool { return word == "-" || word == "/dev/stdin" }

// input judges the standard input of a program that takes its text from there, unless an argument gives it.
func (in *invocation) input() {
	roles, outer := in.Get(program.Stdin), in.in
	if roles == 0 || !outer.piped && !in.diverted || slices.ContainsFunc(in.Values, func(v program.Value) bool {
		return !namesInput(v.Text) && (v.Roles.Has(program.Code) || v.Operand && v.Roles.Has(program.Script|program.Shell|program.Command|program.Tool))
	}) {
		return
	}
	in.degrade(outer.from, program.Changed)
	in.in = input{text: program.Any}
	if outer.file != "" && !roles.Has(program.Patch) {
		in.runFile(outer.file, in.name, in.s)
	} else if roles.Has(program.Shell) {
		in.nestedScript(outer.text, in.s.child(false).with(binding{name: "@", value: program.Any}))
	} else {
		in.value(program.Value{Roles: roles, Text: outer.text}, in.s)
	}
	in.in = outer
}

// wrapped runs the commands that a wrapper, `sh -c` or `find -exec` carries.
func (in *invocation) wrapped() (result outcome, wraps bool) {
	var line []string
	var roles program.Set
	placeholder := ""
	for i, v := range in.Values {
		switch {
		case v.Roles.Has(program.Placeholder):
			placeholder = v.Text
		case v.Roles.Has(program.Command|program.Tool) && (len(line) > 0 || v.Text != "--"):
			line, roles = append(line, v.Text), v.Roles
		case v.Roles.Has(program.Shell) && v.Operand:
			return in.shell(v.Text, in.Values[i+1:]), true
		}
	}
	s := in.s
	if in.Get(program.Traits).Has(program.Clears) {
		s = s.child(true)
	}
	for _, assignment := range in.Assignments {
		name, value, _ := strings.Cut(assignment, "=")
		s = in.assign(s, name, value, true)
	}
	for _, command := range in.Commands {
		if len(command) > 0 {
			in.run(in.replaced(command, "{}", in.remember(in.listing)), s, program.RunsUnknown)
			result, wraps = outcome{printed: program.Any}, true
		}
	}
	if len(line) == 0 {
		return result, wraps
	}
	undeclared := program.RunsUnknown
	if roles.Has(program.Tool) {
		undeclared = program.RunsProject
	}
	outer := in.in
	if in.Get(program.Traits).Has(program.Feeds) {
		line = in.feed(line, placeholder)
		in.in = input{text: program.Any}
	}
	result = in.run(line, s, undeclared)
	in.in = outer
	if states := result.all(); len(states) == 1 && states[0].equal(s) {
		result = outcome{printed: result.printed}
	}
	return result, true
}

// shell runs text in a new shell, whose $0 and arguments follow.
func (in *invocation) shell(text string, rest []program.Value) outcome {
	child := in.s.child(false)
	var args []string
	for i, v := range rest {
		if i == 0 && !isListing(v.Text) {
			child = child.with(binding{name: "0", value: v.Text})
		} else {
			args = append(args, v.Text)
		}
	}
	in.degrade(in.upstream(), program.Changed)
	return outcome{printed: in.nestedScript(text, child.with(binding{name: "@", value: strings.Join(args, program.Gap)})).printed}
}

// feed gives a command line the words of the input, as xargs does.
func (in *invocation) feed(line []string, placeholder string) []string {
	in.degrade(in.upstream(), program.Changed)
	in.spend(len(in.in.text))
	words := strings.Fields(in.in.text)
	if strings.ContainsAny(in.in.text, `'"\`) || strings.Contains(in.in.text, program.Any) {
		words = []string{program.Any, program.Any}
	}
	switch {
	case placeholder == "":
		return append(line, words...)
	case len(words) == 1:
		return in.replaced(line, placeholder, words[0])
	}
	return in.replaced(line, placeholder, program.Any)
}

func (r *reader) replaced(words []string, placeholder, with string) []string {
	words = slices.Clone(words)
	for i, word := range words {
		if r.spend(len(word) + strings.Count(word, placeholder)*len(with)) {
			words[i] = strings.ReplaceAll(word, placeholder, with)
		}
	}
	return words
}

var dateField = regexp.MustCompile(`(%[-_0^:]*[CdFGgHIjMmNRSsTUuVWwYy])+`)

// printed returns what the program prints, as far as its declaration says.
func (in *invocation) printed() string {
	kind := in.Get(program.Prints)
	if kind == 0 || in.findsRuntime {
		return program.Any
	}
	if folder, stated := in.printedPath(); stated {
		return folder + "\n"
	}
	operands := in.Operands()
	switch kind {
	case program.PrintsNumber:
		// With files, wc prints their names too.
		if len(operands) == 0 || in.Get(program.Operands)&^program.Process == 0 {
			return program.Number + "\n"
		}
	case program.PrintsToken:
		// Such programs repeat what they do not understand, and print the values of variables.
		if !in.Undeclared && !slices.ContainsFunc(operands, holdsOption) &&
			!slices.ContainsFunc(in.s.vars, func(b binding) bool { return b.exported && holdsOption(b.value) }) {
			return program.Token + "\n"
		}
	case program.PrintsArguments:
		// Shells differ on backslashes.
		if text := strings.Join(operands, " "); in.Plain && !strings.Contains(text, `\`) {
			return text + "\n"
		}
	case program.PrintsInput:
		return in.filtered()
	case program.PrintsFormat:
		if len(operands) == 1 && strings.HasPrefix(operands[0], "+") {
			if text := dateField.ReplaceAllString(operands[0][1:], program.Number); !strings.Contains(text, "%") {
				return text + "\n"
			}
		}
	case program.PrintsFolder:
		return in.s.cwd + "\n"
	case program.PrintsTop:
		if found := in.repository(in.s.cwd); found.known && !in.redirected && len(operands) == 0 {
			return found.top + "\n"
		}
	case program.PrintsTemporary:
		if len(operands) == 0 {
			return "/tmp/tmp." + program.Number + "x\n"
		}
		return strings.ReplaceAll(operands[0], "XXX", program.Number) + "\n"
	case program.PrintsPaths, program.PrintsEntries:
		return in.found(kind) + "\n"
	case program.PrintsParent, program.PrintsBase:
		if len(operands) == 1 && !program.Marked(operands[0]) && !strings.Contains(operands[0], "..") && !strings.HasSuffix(operands[0], "/") {
			if kind == program.PrintsBase {
				return path.Base(operands[0]) + "\n"
			}
			return path.Dir(operands[0]) + "\n"
		}
	}
	return program.Any
}

// printedPath returns the usual place of a folder that the program is asked for, unless an option or a variable may have moved it.
func (in *invocation) printedPath() (string, bool) {
	i := slices.IndexFunc(in.Values, func(v program.Value) bool { return v.Roles == program.Printed })
	if i < 0 || in.Undeclared || slices.ContainsFunc(in.Operands(), program.Marked) ||
		slices.ContainsFunc(in.s.vars, func(b binding) bool { return b.exported || slices.Contains(in.Operands(), b.name) }) {
		return "", false
	}
	return in.join(in.s, in.Values[i].Text), true
}

// holdsOption reports whether text may have a word that starts with a dash.
func holdsOption(text string) bool {
	return strings.HasPrefix(text, program.Any) ||
		slices.ContainsFunc(strings.Fields(text), func(word string) bool { return word[0] == '-' })
}

// filtered returns what a filter prints. Some lines of a stream of one kind of
// word are such a stream; only a program that has no options and operands passes known text whole.
func (in *invocation) filtered() string {
	if in.output != program.Lines {
		return program.Any
	}
	if isUniform(in.in.text) || in.Get(program.Traits).Has(program.Whole) {
		return in.in.text
	}
	return program.Any
}
