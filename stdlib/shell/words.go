package shell

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"

	"github.com/appa-lang/appa/stdlib/shell/disk"
	"github.com/appa-lang/appa/stdlib/shell/program"
)

// pipeName is the word that a process substitution becomes.
const pipeName = "/dev/fd/63"

// expansion builds the fields of a word.
type expansion struct {
	r      *reader
	s      state
	fields []string
	split  bool // unquoted values are split and globbed

	text, pattern []byte // of the current field; in pattern, what was quoted is escaped
	started, wild bool
}

// words expands the words of a command.
func (r *reader) words(words []*syntax.Word, s state) []string {
	e := expansion{r: r, s: s, split: true, fields: make([]string, 0, len(words))}
	for _, word := range words {
		if !r.spend(stepCost / 8) {
			break
		}
		if text, plain := plainWord(word); plain {
			r.spend(len(text))
			e.fields = append(e.fields, text)
			continue
		}
		braced := *word // splitting changes the word, and a loop comes by again
		if !syntax.SplitBraces(&braced) {
			e.word(word)
			continue
		}
		for alternative, err := range expand.BracesSeq(nil, &braced) {
			if err != nil || !r.spend(stepCost) {
				r.giveUp()
				break
			}
			e.word(alternative)
		}
	}
	return e.fields
}

func plainWord(word *syntax.Word) (string, bool) {
	if len(word.Parts) != 1 {
		return "", false
	}
	switch part := word.Parts[0].(type) {
	case *syntax.Lit:
		return part.Value, !strings.ContainsAny(part.Value, `\*?[{~=`)
	case *syntax.SglQuoted:
		return part.Value, !part.Dollar
	}
	return "", false
}

// text expands a word that is not split or globbed: an assignment's value.
func (r *reader) text(word *syntax.Word, s state) string {
	if word == nil {
		return ""
	}
	e := expansion{r: r, s: s}
	e.parts(word.Parts)
	return string(e.text)
}

// document expands a here-document.
func (r *reader) document(to *syntax.Redirect, s state) string {
	if to.Hdoc == nil {
		return ""
	}
	if delimiter := to.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
		text := to.Hdoc.Lit()
		r.spend(len(text))
		return text
	}
	e := expansion{r: r, s: s}
	e.quotedParts(to.Hdoc.Parts, "$`\\")
	return string(e.text)
}

func (e *expansion) word(word *syntax.Word) {
	e.parts(word.Parts)
	e.endField()
}

func (e *expansion) parts(parts []syntax.WordPart) {
	if !e.r.spend(len(parts) * partCost) {
		return
	}
	for i, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text := part.Value
			if i == 0 {
				text = e.tilde(text)
			}
			e.literal(text)
		case *syntax.SglQuoted:
			e.r.spend(len(part.Value))
			e.quoted(singleQuoted(part))
		case *syntax.DblQuoted:
			e.quotedParts(part.Parts, "$`\\\"")
		case *syntax.ExtGlob:
			if strings.ContainsAny(part.Pattern.Value, "$`<>;\n'\"\\") {
				e.r.giveUp()
			}
			e.r.spend(len(part.Pattern.Value))
			e.quoted(program.Token)
		case *syntax.ProcSubst:
			e.r.substituted = e.r.substitute(part.Stmts, e.s, part.Op != syntax.CmdIn)
			e.quoted(pipeName)
		default:
			e.unquoted(e.value(part))
		}
	}
}

func singleQuoted(part *syntax.SglQuoted) string {
	if !part.Dollar {
		return part.Value
	}
	text, err := expand.Literal(&expand.Config{}, &syntax.Word{Parts: []syntax.WordPart{part}})
	if err != nil || program.Marked(text) || strings.IndexByte(text, 0) >= 0 {
		return program.Any
	}
	return text
}

func (e *expansion) quotedParts(parts []syntax.WordPart, escapable string) {
	if len(parts) == 0 || !e.r.spend(len(parts)*partCost) {
		e.started = true
		return
	}
	for _, part := range parts {
		lit, isLiteral := part.(*syntax.Lit)
		if !isLiteral {
			for i, element := range strings.Split(e.value(part), program.Gap) {
				if i > 0 && e.split {
					e.endField()
				} else if i > 0 {
					e.quoted(" ")
				}
				e.quoted(element)
			}
			continue
		}
		for text := lit.Value; text != ""; {
			before, after, found := strings.Cut(text, `\`)
			e.quoted(before)
			if text = after; found && after != "" && strings.IndexByte(escapable, after[0]) >= 0 {
				e.quoted(after[:1])
				text = after[1:]
			} else if found {
				e.quoted(`\`)
			}
		}
	}
}

// value returns what an expansion inside a word stands for.
func (e *expansion) value(part syntax.WordPart) string {
	switch part := part.(type) {
	case *syntax.ParamExp:
		return e.r.parameter(part, e.s)
	case *syntax.CmdSubst:
		if part.TempFile || part.ReplyVar {
			break // these run in the shell itself
		}
		return strings.TrimRight(e.r.substitute(part.Stmts, e.s, false), "\n")
	case *syntax.ArithmExp:
		e.r.arithmetic(part.X, e.s)
		return program.Number
	}
	e.r.giveUp()
	return program.Any
}

// substitute runs the commands of a substitution. With fed, their input is some other command's output.
func (r *reader) substitute(stmts []*syntax.Stmt, s state, fed bool) string {
	outer, from := r.in, r.upstream()
	if fed {
		r.in = input{text: program.Any, piped: true, from: from}
	}
	printed := r.list(stmts, []state{s}).printed
	if fed {
		r.in = outer
	}
	r.degrade(from, program.Changed)
	return printed
}

// tilde expands the start of a word, and returns the rest.
func (e *expansion) tilde(text string) string {
	// In zsh, "=ls" is the path of ls.
	if e.split && len(text) > 1 && text[0] == '=' && e.r.programs.Lookup(text[1:]) != nil {
		e.quoted("/usr/bin/")
		return text[1:]
	}
	if !strings.HasPrefix(text, "~") {
		return text
	}
	end := strings.IndexByte(text+"/", '/')
	if end == 1 {
		e.quoted(e.r.lookup(e.s, "HOME"))
	} else {
		e.quoted(program.Token)
	}
	return text[end:]
}

// literal adds text as it was written outside quotes.
func (e *expansion) literal(text string) {
	for text != "" {
		before, after, found := strings.Cut(text, `\`)
		e.active(before)
		if text = after; found && after != "" {
			e.quoted(after[:1])
			text = after[1:]
		}
	}
}

// active adds text whose wildcards count.
func (e *expansion) active(text string) {
	if e.add(text) && e.split {
		e.pattern = append(e.pattern, strings.ReplaceAll(text, `\`, `\\`)...)
		e.wild = e.wild || strings.ContainsAny(text, "*?[")
	}
}

func (e *expansion) quoted(text string) {
	e.started = true
	if e.add(text) && e.split {
		e.pattern = append(e.pattern, pattern.QuoteMeta(text, 0)...)
	}
}

func (e *expansion) add(text string) bool {
	if text == "" || !e.r.spend(len(text)) {
		return false
	}
	e.text, e.started = append(e.text, text...), true
	return true
}

// unquoted adds the value of an expansion outside quotes.
func (e *expansion) unquoted(value string) {
	if !e.split {
		e.quoted(value)
		return
	}
	if separators, changed := e.s.get("IFS"); changed && separators.value != "" && separators.value != "\n" && value != program.Number {
		value = program.Any
	}
	// A value that is not known may be several words.
	value = strings.ReplaceAll(strings.ReplaceAll(value, program.Gap, " "), program.Any, program.Any+" "+program.Any)
	for value != "" {
		end := strings.IndexAny(value, " \t\n")
		if end < 0 {
			e.active(value)
			return
		}
		e.active(value[:end])
		e.endField()
		value = value[end+1:]
	}
}

func (e *expansion) endField() {
	if !e.started {
		return
	}
	text := string(e.text)
	if glob := string(e.pattern); e.wild && pattern.HasMeta(glob, 0) && !program.Opaque(text) {
		e.fields = append(e.fields, e.r.glob(glob, text, e.s)...)
	} else {
		e.fields = append(e.fields, text)
	}
	e.text, e.pattern, e.started, e.wild = e.text[:0], e.pattern[:0], false, false
}

// glob returns the files that a pattern matches; if none, the shell leaves its text.
func (r *reader) glob(glob, text string, s state) []string {
	const longestGlob = 4096 // as no path is longer
	if len(glob) > longestGlob {
		return []string{program.Any}
	}
	_, ignores := s.get("GLOBIGNORE")
	question := disk.Pattern{Dir: "/", Text: strings.ReplaceAll(glob, program.Number, "[0-9]*"), Hidden: r.hiddenGlobs || ignores}
	if !strings.HasPrefix(glob, "/") {
		question.Dir = s.cwd
	}
	// A folder that the command is about to make has nothing to match.
	if strings.Contains(question.Dir, program.Number) {
		return []string{text}
	}
	matches, known := r.askList(disk.Glob, question)
	switch {
	case !known && strings.HasPrefix(text, "-"):
		return []string{text}
	case !known || slices.ContainsFunc(matches, program.Marked):
		return []string{program.Token}
	}
	if matches = append(matches, r.writtenMatches(glob, s)...); len(matches) == 0 {
		return []string{text}
	}
	r.spend(32 * len(matches))
	return matches
}

// writtenMatches returns the files that a pattern matches among those that the command has written so far.
func (r *reader) writtenMatches(glob string, s state) (matches []string) {
	if len(r.written) == 0 || !r.spend((len(r.written)+patternCost)*len(glob)+len(s.cwd)*patternCost) {
		return nil
	}
	if !strings.HasPrefix(glob, "/") {
		glob = pattern.QuoteMeta(s.cwd, 0) + "/" + glob
	}
	source, err := pattern.Regexp(path.Clean(glob), pattern.EntireString|pattern.Filenames|pattern.GlobLeadingDot)
	if err != nil {
		return nil
	}
	matcher, err := regexp.Compile(source)
	for _, name := range r.written {
		if err != nil || matcher.MatchString(name) {
			matches = append(matches, name)
		}
	}
	return matches
}
