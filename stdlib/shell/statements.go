package shell

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/appa-lang/appa/stdlib/shell/program"
)

// list runs statements one after the other, from each of states.
func (r *reader) list(stmts []*syntax.Stmt, states []state) outcome {
	last := outcome{ok: states}
	printed := ""
	for _, stmt := range stmts {
		if !r.spend(0) {
			break
		}
		last = r.each(stmt, last.all())
		printed = concatenate(printed, last.printed)
	}
	last.printed = printed
	return last
}

// concatenate joins what two commands print. Few commands' output is ever used, so long text is not kept.
func concatenate(first, second string) string {
	if first != "" && second != "" && (len(first)+len(second) > 1024 || strings.HasPrefix(first, program.Any)) {
		return program.Any
	}
	return first + second
}

func (r *reader) each(stmt *syntax.Stmt, states []state) (all outcome) {
	for _, s := range states {
		all = all.or(r.statement(stmt, s))
	}
	return all
}

func (r *reader) statement(stmt *syntax.Stmt, s state) outcome {
	// A long chain of && is a deep tree, but no nesting.
	if _, chain := stmt.Cmd.(*syntax.BinaryCmd); !chain {
		r.depth++
		defer func() { r.depth-- }()
	}
	if !r.spend(stepCost + len(s.vars)*variableCost/8) {
		return either(s, program.Any)
	}
	outer, from := r.in, r.upstream()
	diverted := r.redirect(stmt.Redirs, s)
	if _, simple := stmt.Cmd.(*syntax.CallExpr); !simple && r.in.piped {
		r.degrade(r.in.from, program.Changed)
	}
	result := r.command(stmt, s)
	if len(stmt.Redirs) > 0 {
		// The statement may have taken from either input.
		if r.in = outer; !isUniform(outer.text) {
			r.in.text, r.in.file = program.Any, ""
		}
	}
	if diverted {
		r.degrade(from, program.Changed)
		result.printed = blur(result.printed, "")
	}
	if stmt.Background || stmt.Coprocess || stmt.Disown {
		// Its output may come after the result has.
		r.degrade(from, program.Changed)
		return either(s, program.Any)
	}
	if len(stmt.Redirs) > 0 {
		result.failed = union(result.failed, []state{s})
	}
	if stmt.Negated {
		result.ok, result.failed = result.failed, result.ok
	}
	return result
}

func (r *reader) command(stmt *syntax.Stmt, s state) outcome {
	here := []state{s}
	switch c := stmt.Cmd.(type) {
	case nil:
		return either(s, program.Any) // $(<file)
	case *syntax.CallExpr:
		return r.call(c, s)
	case *syntax.BinaryCmd:
		return r.binary(c, s)
	case *syntax.Block:
		return r.list(c.Stmts, here)
	case *syntax.Subshell:
		return either(s, r.list(c.Stmts, here).printed)
	case *syntax.IfClause:
		return r.branch(c, here)
	case *syntax.CaseClause:
		return r.cases(c, s)
	case *syntax.WhileClause:
		return r.repeat(s, func(states []state) []state {
			tested := r.list(c.Cond, states).all()
			return union(tested, r.list(c.Do, tested).all())
		})
	case *syntax.ForClause:
		return r.forLoop(c, s)
	case *syntax.FuncDecl:
		if c.Name != nil {
			return outcome{ok: []state{r.define(c, s)}}
		}
	case *syntax.DeclClause:
		return r.declare(c, s)
	case *syntax.TimeClause:
		if c.Stmt == nil {
			return either(s, "")
		}
		return r.statement(c.Stmt, s)
	case *syntax.ArithmCmd, *syntax.LetClause:
		r.arithmetic(c, s)
		return either(s, "")
	case *syntax.TestClause:
		r.test(c.X, s)
		return either(s, "")
	case *syntax.CoprocClause:
		outer, from := r.in, r.upstream()
		r.in = input{text: program.Any, piped: true, from: from}
		r.statement(c.Stmt, s)
		r.in = outer
		r.degrade(from, program.Changed)
		return either(s, "")
	}
	r.giveUp()
	return either(s, program.Any)
}

func (r *reader) binary(c *syntax.BinaryCmd, s state) outcome {
	from := r.upstream()
	left := r.statement(c.X, s)
	if c.Op == syntax.Pipe || c.Op == syntax.PipeAll {
		outer := r.in
		r.in = input{text: left.printed, piped: true, from: from}
		right := r.statement(c.Y, s)
		r.in = outer
		// The last stage runs in a subshell of bash, but in zsh's own shell.
		states := union([]state{s}, right.all())
		return outcome{states, states, right.printed}
	}
	proceed, stop := left.ok, outcome{failed: left.failed, printed: left.printed}
	if c.Op == syntax.OrStmt {
		proceed, stop = left.failed, outcome{ok: left.ok, printed: left.printed}
	}
	// What looks as if it cannot run is judged all the same.
	if len(proceed) == 0 {
		r.statement(c.Y, s)
		return stop
	}
	right := r.each(c.Y, proceed)
	right.printed = concatenate(left.printed, right.printed)
	return stop.or(right)
}

func (r *reader) branch(c *syntax.IfClause, states []state) outcome {
	if c == nil {
		return outcome{ok: states}
	}
	if len(c.Cond) == 0 {
		return r.list(c.Then, states)
	}
	tested := r.list(c.Cond, states)
	if len(tested.ok) == 0 || len(tested.failed) == 0 {
		tested.ok, tested.failed = tested.all(), tested.all()
	}
	result := r.list(c.Then, tested.ok).or(r.branch(c.Else, tested.failed))
	result.printed = concatenate(tested.printed, result.printed)
	return result
}

func (r *reader) cases(c *syntax.CaseClause, s state) outcome {
	r.text(c.Word, s)
	states := []state{s}
	for _, item := range c.Items {
		for _, pattern := range item.Patterns {
			r.text(pattern, s)
		}
		// With ";&" an item goes on from where the one before it ended.
		states = union(states, r.list(item.Stmts, states).all())
	}
	return outcome{states, states, program.Any}
}

// round runs a loop's body once, and returns the states in which it ends or is left.
func (r *reader) round(states []state, body func([]state) []state) []state {
	mark, from := len(r.escapes), r.upstream()
	states = body(states)
	r.spend(64 * len(r.escapes))
	states = union(states, r.escapes[min(mark, len(r.escapes)):])
	// A loop can ask a file one question after another, which no redactor would notice.
	r.forbidRedaction(from)
	return states
}

// repeat runs a body that may run any number of times, until it leads to no new state.
func (r *reader) repeat(s state, body func([]state) []state) outcome {
	for first := true; r.spend(stepCost); first = false {
		unsettled := len(r.volatile)
		next := merge(append([]state{s}, r.round([]state{s}, body)...))
		if next.equal(s) && (!first || unsettled == len(r.volatile)) {
			break
		}
		s = next
	}
	return either(s, program.Any)
}

func (r *reader) forLoop(c *syntax.ForClause, s state) outcome {
	body := func(states []state) []state { return r.list(c.Do, states).all() }
	loop, overWords := c.Loop.(*syntax.WordIter)
	if !overWords {
		r.arithmetic(c.Loop, s)
		return r.repeat(s, body)
	}
	items := strings.Split(r.lookup(s, "@"), program.Gap)
	if loop.InPos.IsValid() {
		items = r.words(loop.Items, s)
	}
	if c.Select || len(items) == 0 {
		items = []string{program.Any}
	}
	if len(items) > 4 && !slices.ContainsFunc(items, func(item string) bool { return !isNumber(item) }) {
		items = []string{program.Number}
	}
	states, mark := []state{s}, len(r.escapes)
	for _, item := range items {
		if !r.spend(partCost) {
			break
		}
		once := func(states []state) (after []state) {
			for _, s := range states {
				after = union(after, body([]state{r.assign(s, loop.Name.Value, item, false)}))
			}
			return after
		}
		if program.Marked(item) {
			states = r.repeat(merge(states), once).ok
		} else {
			states = r.round(states, once)
		}
	}
	// An earlier round may have been the last.
	states = union(states, r.escapes[min(mark, len(r.escapes)):])
	return outcome{states, states, program.Any}
}

// function is a shell function, with the state in which it was defined.
type function struct {
	body   *syntax.Stmt
	at     state
	called bool
}

func (r *reader) define(c *syntax.FuncDecl, s state) state {
	index := slices.IndexFunc(r.functions, func(f function) bool { return f.body == c.Body })
	if index < 0 {
		index = len(r.functions)
		r.functions = append(r.functions, function{body: c.Body, at: s})
	}
	if !r.spend(index + len(s.vars)*variableCost) {
		return s
	}
	return s.with(binding{name: c.Name.Value + "()", value: "#" + strconv.Itoa(index)})
}

func (r *reader) callFunction(f *function, args []string, s state) outcome {
	f.called = true
	escapes, locals := len(r.escapes), len(r.locals)
	inside := s.with(binding{name: "@", value: strings.Join(args, program.Gap)})
	result := r.statement(f.body, inside)
	if len(r.escapes) > escapes {
		result.printed = program.Any
	}
	var states []state
	for _, after := range union(result.all(), r.escapes[escapes:]) {
		for _, name := range append([]string{"@"}, r.locals[locals:]...) {
			r.spend(len(after.vars) * variableCost)
			// Whether `local` ran may depend on a branch, so both values stand.
			before, bound := s.get(name)
			if now, _ := after.get(name); name != "@" {
				before.value = blur(before.value, now.value)
			}
			if after = after.without(name); bound {
				after = after.with(before)
			}
		}
		states = union(states, []state{after})
	}
	r.escapes, r.locals = r.escapes[:escapes], r.locals[:locals]
	return outcome{states, states, result.printed}
}

// uncalledFunctions judges the functions that something unseen may call: a child shell, or a later command.
func (r *reader) uncalledFunctions() {
	for i := 0; i < len(r.functions); i++ {
		if f := &r.functions[i]; !f.called {
			from := len(r.accesses)
			r.callFunction(f, []string{program.Any}, f.at)
			r.degrade(from, program.Changed)
		}
	}
}

// redirect applies a statement's redirections, and reports whether its output goes elsewhere.
func (r *reader) redirect(redirects []*syntax.Redirect, s state) (diverted bool) {
	for _, to := range redirects {
		descriptor := ""
		if to.N != nil {
			descriptor = to.N.Value
		}
		if strings.HasPrefix(descriptor, "{") {
			r.unsettle(strings.Trim(descriptor, "{}"), program.Number)
		}
		switch to.Op {
		case syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc, syntax.RdrIn:
			r.redirectInput(to, descriptor, s)
			continue
		}
		for _, target := range r.words([]*syntax.Word{to.Word}, s) {
			switch duplicate := to.Op == syntax.DplOut || to.Op == syntax.DplIn; {
			case duplicate && (target == "-" || isNumber(strings.TrimSuffix(target, "-"))):
				if to.Op == syntax.DplIn {
					r.degrade(r.upstream(), program.Changed)
					r.in = input{text: program.Any, piped: target != "-", from: len(r.accesses)}
				}
				if descriptor != "2" || target != "1" {
					diverted = true
				}
			case target == "/dev/null":
				// zsh feeds a pipe all the same.
				if descriptor == "" || descriptor == "1" {
					diverted = true
				}
			default:
				if to.Op == syntax.RdrInOut {
					r.redirectInput(to, descriptor, s)
				}
				if !r.socket(target) {
					r.write(target, s, true)
				}
				diverted = true
			}
		}
	}
	return diverted
}

func (r *reader) redirectInput(to *syntax.Redirect, descriptor string, s state) {
	in := input{text: program.Any, piped: true, from: r.upstream()}
	switch to.Op {
	case syntax.Hdoc, syntax.DashHdoc:
		in.text = r.document(to, s)
	case syntax.WordHdoc:
		in.text = r.text(to.Word, s) + "\n"
	default:
		for _, source := range r.words([]*syntax.Word{to.Word}, s) {
			if _, substitutes := to.Word.Parts[0].(*syntax.ProcSubst); substitutes && source == pipeName {
				in.text = r.substituted
			} else if source == "/dev/null" {
				in = input{from: in.from}
			} else if !r.socket(source) {
				r.read(source, s)
				in.file = source
			}
		}
	}
	if descriptor != "" && descriptor != "0" {
		r.degrade(in.from, program.Changed)
		return
	}
	r.in = in
}
