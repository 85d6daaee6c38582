// Package shell reads a shell command as the acts that it may do.
//
// It follows the shell's own language and leaves what each program does to the
// policy's `program` declarations. It errs one way only: every branch counts,
// a field that cannot be known is left out, and a command that cannot be read
// does everything. Nothing is run, and the file system is seen only through
// the event's answers.
package shell

import (
	"cmp"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"github.com/appa-lang/appa/stdlib/shell/disk"
	"github.com/appa-lang/appa/stdlib/shell/program"
	"github.com/appa-lang/appa/vm"
)

// Past any of these bounds a command is unreadable.
const (
	maxCommand = 1 << 20  // bytes of a command, and of one word
	maxWork    = 16 << 20 // bytes parsed and expanded, over all branches and rounds
	maxActs    = 20_000
	maxDepth   = 200 // of statements, wrappers and functions
)

// What things count for against maxWork, beside their bytes.
const (
	stepCost     = 256 // a statement
	partCost     = 16  // a part of a word or of an expression
	variableCost = 64  // each variable of a state that is changed
	patternCost  = 64  // each byte of a pattern that is compiled
	questionCost = 4 << 10
	lookCost     = 4 // each file that the answer to a question took
)

// reader holds what is learned of one command.
type reader struct {
	programs *program.Table
	env      *vm.Env
	do       func(act string, fields []byte)
	parser   *syntax.Parser
	fields   []byte
	done     map[string]bool           // the acts so far
	answers  map[vm.Question]vm.Answer // to the dear questions so far

	findings
}

type findings struct {
	work, depth int
	in          input
	accesses    []access
	listings    []listing
	functions   []function
	written     []string          // paths
	filled      []string          // those of them that got new contents
	volatile    map[string]string // what variables may have become inside an expansion
	constants   []string          // read-only variables
	locals      []string          // of the functions being called
	escapes     []state           // at break, continue and return
	substituted string            // what the last process substitution prints
	effects     int               // counts sends, writes and runs

	sends       bool
	unreadable  bool
	redirected  bool // a repository's remotes may not be the ones on disk
	hiddenGlobs bool
	partialLine bool // some output may not end its line
	diverted    bool // `exec` has redirected the shell's own output
}

var readers = sync.Pool{New: func() any {
	return &reader{parser: syntax.NewParser(), done: map[string]bool{}, answers: map[vm.Question]vm.Answer{}}
}}

// Read calls do for each act of a command, with the act's fields as a JSON
// object that is good only during the call.
func Read(programs *program.Table, command string, known bool, env *vm.Env, do func(act string, fields []byte)) {
	r := readers.Get().(*reader)
	r.programs, r.env, r.do = programs, env, do
	r.in = input{text: program.Any}
	if !known || program.Marked(command) {
		r.giveUp()
	} else {
		r.script(command, state{cwd: cmp.Or(env.Cwd, ".")})
		r.uncalledFunctions()
	}
	r.finish()

	r.programs, r.env, r.do, r.findings = nil, nil, nil, findings{}
	if len(r.done)+len(r.answers) < 256 {
		clear(r.done)
		clear(r.answers)
		readers.Put(r)
	}
}

// script reads text as shell code.
func (r *reader) script(text string, s state) outcome {
	stmts, readable := r.parse(text)
	if !readable {
		r.giveUp()
		return either(s, program.Any)
	}
	return r.list(stmts, []state{s})
}

// spend reports whether the command is still within its bounds.
func (r *reader) spend(work int) bool {
	r.work += work
	if r.work > maxWork || r.depth > maxDepth || len(r.done)+len(r.accesses) > maxActs {
		r.work = maxWork + 1
		r.giveUp()
		return false
	}
	return true
}

// giveUp records that the command may do anything.
func (r *reader) giveUp() { r.unreadable = true }

// finish yields the acts that depend on the command as a whole.
func (r *reader) finish() {
	if !r.spend(0) || r.unreadable {
		r.sends = true
		r.degrade(0, program.Changed)
		r.accesses = append(r.accesses, access{path: unknown, shown: program.Changed, flows: true}, access{kind: credential, shown: program.Changed})
		r.act("write", "data", yes)
		r.act("run", "kind", "unknown")
		for _, name := range []string{"administer", "fetch", "send_host", "send_repository", "send_service"} {
			r.act(name)
		}
	}
	for i := 0; i < len(r.accesses); i++ {
		a := r.accesses[i]
		verbatim := truth(a.shown <= program.Numbered && !r.diverted)
		sent := truth(r.sends && (a.flows || r.diverted))
		switch a.kind {
		case file, folder:
			r.act("read", "path", a.path, "verbatim", verbatim, "sent", sent, "contents", truth(a.kind == file))
		case carried:
			r.act("carry", "path", a.path, "sent", sent)
		case credential:
			r.act("credential", "verbatim", verbatim)
		case variable:
			r.act("read_variable", "name", a.path)
		case search:
			r.finishSearch(a)
		}
	}
}

// finishSearch leaves a search to be screened if each line of its output starts
// with its file's name, and else reads whatever the folder holds.
func (r *reader) finishSearch(a access) {
	named := a.shown < program.Count && !a.unnamed && !r.partialLine && !r.diverted && r.env.Confined
	if named || a.shown == program.Count {
		r.act("search", "path", a.path, "base", a.base)
		return
	}
	from := len(r.accesses)
	r.readTree(a.walk)
	for i := from; i < len(r.accesses); i++ {
		r.accesses[i].shown, r.accesses[i].flows = a.shown, a.flows
	}
}

type accessKind uint8

const (
	file    accessKind = iota
	folder             // named or searched: its own path counts, but not the labels under it
	carried            // only the labels under it count
	search
	credential
	variable // path is its name
)

// access is data that the command reads, and what becomes of it.
type access struct {
	kind       accessKind
	path, base string
	walk       disk.Walk
	shown      program.Set // the least faithful output that the data has passed through
	unnamed    bool        // a search's lines do not start with their files' names
	flows      bool        // it goes somewhere other than the result
}

// degrade records that the data read since from passes through a program with that output.
func (r *reader) degrade(from int, output program.Set) {
	r.spend(len(r.accesses) - from)
	for i := from; i < len(r.accesses); i++ {
		a := &r.accesses[i]
		if a.kind == search && a.shown == program.Count {
			continue // a count or a list of names stays one
		}
		a.shown, a.flows = max(a.shown, output), true
		a.unnamed = a.unnamed || output == program.Numbered
	}
}

// forbidRedaction is degrade for output whose lines still start as they did, so that searches can be screened.
func (r *reader) forbidRedaction(from int) {
	r.spend(len(r.accesses) - from)
	for i := from; i < len(r.accesses); i++ {
		if a := &r.accesses[i]; a.kind != search {
			a.shown = program.Changed
		}
	}
}

// upstream returns where the accesses start that reach the current command's output.
func (r *reader) upstream() int {
	if r.in.piped {
		return r.in.from
	}
	return len(r.accesses)
}
