// Package glob matches text and paths against patterns, without allocating.
//
// A backslash escapes the next byte. Braces are not syntax here.
package glob

import (
	"strings"
	"unicode/utf8"
)

// Mode selects a pattern syntax.
type Mode uint8

const (
	// Text patterns: * matches any run.
	Text Mode = iota
	// Path patterns: * and ? stay within a segment, and ** spans any number of segments, none included.
	Path
)

// anyRune stands for ? in a piece. No valid UTF-8 holds it.
const anyRune = "\xff"

// run is the literal pieces between stars. A nil run is the segment **.
type run []string

// Pattern is a compiled pattern.
type Pattern struct {
	mode Mode
	runs []run // one for Text, one a segment for Path
	// head is the literal text that every match starts with: of a Path, its first headRuns segments.
	head     string
	headRuns int
	// anyTail says that head is all that a Text pattern asks for.
	anyTail bool
}

// Compile parses a pattern. Every string is one.
func Compile(mode Mode, pattern string) Pattern {
	p := Pattern{mode: mode}
	var current run
	var piece []byte
	endPiece := func() { current, piece = append(current, string(piece)), piece[:0] }
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\' && i+1 < len(pattern):
			i++
			piece = append(piece, pattern[i])
		case c == '*':
			endPiece()
		case c == '?' && mode == Path:
			piece = append(piece, anyRune...)
		case c == '/' && mode == Path:
			endPiece()
			p.addSegment(current)
			current = nil
		default:
			piece = append(piece, c)
		}
	}
	endPiece()
	if mode == Path {
		p.addSegment(current)
		p.findHead()
	} else {
		p.runs, p.head, p.anyTail = []run{current}, current[0], len(current) == 2 && current[1] == ""
	}
	return p
}

// findHead takes only segments that a slash must follow, which is none before a ** that may match nothing.
func (p *Pattern) findHead() {
	for p.headRuns+1 < len(p.runs) && p.runs[p.headRuns+1] != nil {
		r := p.runs[p.headRuns]
		if len(r) != 1 || strings.Contains(r[0], anyRune) || strings.Contains(r[0], "/") {
			return
		}
		p.head, p.headRuns = p.head+r[0]+"/", p.headRuns+1
	}
}

// addSegment reads "**x" as "**/*x" and "x**" as "x*/**", which is what their authors mean.
func (p *Pattern) addSegment(r run) {
	last := len(r) - 1
	switch {
	case last < 2:
		p.runs = append(p.runs, r)
	case strings.Join(r, "") == "":
		p.runs = append(p.runs, nil)
	case r[0] == "" && r[1] == "":
		p.runs = append(p.runs, nil)
		p.addSegment(r[1:])
	case r[last] == "" && r[last-1] == "":
		p.addSegment(r[:last])
		p.runs = append(p.runs, nil)
	default:
		p.runs = append(p.runs, r)
	}
}

// Match reports whether the whole of text matches pattern.
func Match(mode Mode, pattern, text string) bool {
	compiled := Compile(mode, pattern)
	return compiled.Match(text)
}

// Escape returns the pattern that matches only text.
func Escape(text string) string { return escaper.Replace(text) }

var escaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`)

// Match reports whether the whole of text matches p.
func (p *Pattern) Match(text string) bool {
	return strings.HasPrefix(text, p.head) && (p.anyTail || p.matchPastHead(text))
}

func (p *Pattern) matchPastHead(text string) bool {
	if p.mode == Text {
		return p.runs[0].matchText(text)
	}
	// Only the latest ** is ever retried, which keeps the work at segments × runs.
	next, at := p.headRuns, len(p.head)
	retryRun, retryAt := -1, 0
	for at <= len(text) {
		if next < len(p.runs) && p.runs[next] == nil {
			if next++; next == len(p.runs) {
				return true
			}
			retryRun, retryAt = next, at
			continue
		}
		end := segmentEnd(text, at)
		switch {
		case next < len(p.runs) && p.runs[next].matchSegment(text[at:end]):
			next, at = next+1, end+1
		case retryRun < 0:
			return false
		default:
			retryAt = segmentEnd(text, retryAt) + 1
			next, at = retryRun, retryAt
		}
	}
	for next < len(p.runs) && p.runs[next] == nil {
		next++
	}
	return next == len(p.runs)
}

func segmentEnd(text string, from int) int {
	if i := strings.IndexByte(text[from:], '/'); i >= 0 {
		return from + i
	}
	return len(text)
}

func (r run) matchText(text string) bool {
	last := len(r) - 1
	if last == 0 {
		return text == r[0]
	}
	text, ok := strings.CutPrefix(text, r[0])
	for i := 1; ok && i < last; i++ {
		_, text, ok = strings.Cut(text, r[i])
	}
	return ok && strings.HasSuffix(text, r[last])
}

func (r run) matchSegment(text string) bool {
	text, ok := cutPiece(text, r[0])
	if !ok || len(r) == 1 {
		return ok && text == ""
	}
	for i, piece := range r[1:] {
		for last := i == len(r)-2; piece != ""; {
			if rest, ok := cutPiece(text, piece); ok && (!last || rest == "") {
				text = rest
				break
			}
			if text == "" {
				return false
			}
			_, size := utf8.DecodeRuneInString(text)
			text = text[size:]
		}
	}
	return true
}

func cutPiece(text, piece string) (string, bool) {
	for i := range len(piece) {
		switch {
		case text == "":
			return "", false
		case piece[i] == anyRune[0]:
			_, size := utf8.DecodeRuneInString(text)
			text = text[size:]
		case piece[i] == text[0]:
			text = text[1:]
		default:
			return "", false
		}
	}
	return text, true
}
