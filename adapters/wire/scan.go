package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strconv"
	"sync"
	"unicode/utf8"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// The HTTP statuses of the protocol.
const (
	StatusOK       = 200
	StatusNotJSON  = 400
	StatusConflict = 409 // a wrong envelope, or the decision "refuse"
	StatusTooLarge = 413
)

// Error is why an envelope was not read.
type Error struct {
	Status int
	Text   string
}

func (e *Error) Error() string { return e.Text }

// This package's variables call neither fmt nor the library: every hook process would pay for setting those up.

// ErrTooLarge refuses an envelope over MaxEnvelope.
var ErrTooLarge = &Error{StatusTooLarge, "the request is larger than the limit of " + strconv.Itoa(MaxEnvelope>>20) + " MiB"}

var errTooDeep = &Error{StatusTooLarge, "a value is nested deeper than the limit of " + strconv.Itoa(MaxDepth)}

// Results are carried as the tool wrote them, so the checks of names and characters are made where they matter.
var lenient = sync.OnceValue(func() jsontext.Options {
	decoder := jsontext.NewDecoder(new(bytes.Buffer), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return decoder.Options()
})

// scanner finds the fields of an envelope in one pass. It reads only the envelope's own
// punctuation and its plain strings, which is most of a small one. The library reads all else.
type scanner struct {
	body    []byte
	input   bytes.Buffer
	json    jsontext.Decoder
	values  [fieldUnknown + 1]span // good only for the fields in seen
	seen    fieldSet
	nulls   fieldSet
	plain   fieldSet // strings that need no unquoting
	unknown []string // top-level keys that we ignore
	text    []byte   // strings that had escapes
	fault   *Error   // the first one
}

type span struct{ start, end int }

func (s *scanner) refuse(format string, args ...any) {
	if s.fault == nil {
		s.fault = &Error{StatusConflict, fmt.Sprintf(format, args...)}
	}
}

func (s *scanner) scan(body []byte) {
	s.body, s.seen, s.nulls, s.plain, s.unknown, s.text, s.fault = body, 0, 0, 0, s.unknown[:0], s.text[:0], nil
	if len(body) > MaxEnvelope {
		s.fault = ErrTooLarge
	} else if end := s.scanObject(skipSpace(body, 0), envelopeFields); end != nowhere && skipSpace(body, end) == len(body) {
		s.refuseRepeatedUnknown()
	} else if s.fault != errTooDeep {
		s.fault = s.explain()
	}
}

// explain asks the library why the body is no object.
func (s *scanner) explain() *Error {
	switch end, err := s.readValue(0); {
	case err == io.EOF:
		return &Error{StatusNotJSON, "the request has no body"}
	case deeperThan(s.body, MaxDepth+2): // the library has a limit too, which is not the one to name
		return errTooDeep
	case err != nil:
		return &Error{StatusNotJSON, fmt.Sprintf("the request is not JSON: %.300v", err)}
	case skipSpace(s.body, end) < len(s.body):
		return &Error{StatusNotJSON, "the request is not JSON: text follows the envelope"}
	}
	return &Error{StatusConflict, "the envelope must be a JSON object"}
}

// nowhere is the end of what is not there. A function that reads from a place returns the place after what it read.
const nowhere = 0

func (s *scanner) scanObject(at int, scope fieldSet) int {
	body := s.body
	if !isAt(body, at, '{') {
		return nowhere
	}
	if at = skipSpace(body, at+1); isAt(body, at, '}') {
		return at + 1
	}
	for {
		var name string
		if end := plainString(body, at); end != nowhere {
			name, at = borrow(body[at+1:end-1]), end
		} else if name, at = s.readKey(at); at == nowhere {
			return nowhere
		}
		if at = skipSpace(body, at); !isAt(body, at, ':') {
			return nowhere
		}
		f, start := s.noteKey(name, scope), skipSpace(body, at+1)
		if at = plainString(body, start); at != nowhere {
			s.plain |= 1 << f
		} else if at = s.scanValue(start, f, scope); at == nowhere {
			return nowhere
		}
		s.values[f] = span{start, at}
		if at = skipSpace(body, at); isAt(body, at, '}') {
			return at + 1
		} else if !isAt(body, at, ',') {
			return nowhere
		}
		at = skipSpace(body, at+1)
	}
}

func (s *scanner) readKey(at int) (name string, end int) {
	end, err := s.readValue(at)
	if err != nil || s.body[at] != '"' {
		return "", nowhere
	}
	name, _ = s.unquote(s.body[at:end])
	return name, end
}

func (s *scanner) noteKey(name string, scope fieldSet) field {
	f := fieldNamed(name, scope)
	switch {
	case s.seen.has(f):
		s.refuse("the key %q is repeated", name)
	case f != fieldUnknown:
		s.seen |= 1 << f
	case scope == envelopeFields:
		s.unknown = append(s.unknown, name)
	case scope == peerFields:
		s.refuse("peer has the unknown key %.60q", name)
	}
	return f
}

// scanValue reads a value that is no plain string.
func (s *scanner) scanValue(at int, f field, scope fieldSet) int {
	switch body := s.body; {
	case f == fieldProtocol && isAt(body, at, '1') && isAt(body, at+1, ','):
		return at + 1
	case f == fieldOutcome && isAt(body, at, '{'):
		return s.scanObject(at, outcomeFields)
	case f == fieldPeer && isAt(body, at, '{'):
		return s.scanObject(at, peerFields)
	case f == fieldArguments:
		if end := flatObject(body, at); end != nowhere {
			return end
		}
	}
	end, err := s.readValue(at)
	switch {
	case err != nil:
		return nowhere
	case s.body[at] == 'n' && scope == envelopeFields:
		s.nulls |= 1 << f
	case s.body[at] != '"' && deeperThan(s.body[at:end], MaxDepth):
		s.fault = errTooDeep
		return nowhere
	}
	return end
}

// value returns the JSON text of a field in seen.
func (s *scanner) value(f field) []byte {
	v := s.values[f]
	return s.body[v.start:v.end:v.end]
}

func isAt(body []byte, at int, c byte) bool { return uint(at) < uint(len(body)) && body[at] == c }

func skipSpace(body []byte, at int) int {
	const spaces = 1<<' ' | 1<<'\n' | 1<<'\r' | 1<<'\t'
	for uint(at) < uint(len(body)) && body[at] <= ' ' && uint64(spaces)>>body[at]&1 != 0 {
		at++
	}
	return at
}

// plainString reads a string of ASCII without escapes.
func plainString(body []byte, at int) int {
	if isAt(body, at, '"') {
		if at = skipPlain(body, at+1); isAt(body, at, '"') {
			return at + 1
		}
	}
	return nowhere
}

// flatObject reads a compact object of plain strings, as most arguments are.
func flatObject(body []byte, at int) int {
	for lead := byte('{'); isAt(body, at, lead); lead = ',' {
		if at = plainString(body, at+1); at == nowhere || !isAt(body, at, ':') {
			break
		}
		if at = plainString(body, at+1); at == nowhere {
			break
		}
		if isAt(body, at, '}') {
			return at + 1
		}
	}
	return nowhere
}

const eachByte = 0x0101010101010101

// lanes is a variable so that a loop keeps it in registers; a wide constant is loaded at each use.
var lanes = struct{ two, bang, backslash, one, high uint64 }{2 * eachByte, '!' * eachByte, '\\' * eachByte, eachByte, 0x80 * eachByte}

// skipPlain reads the bytes that stand for themselves in a JSON string, eight at a time.
func skipPlain(text []byte, at int) int {
	two, bang, backslash, one, high := lanes.two, lanes.bang, lanes.backslash, lanes.one, lanes.high
	for last := len(text) - 8; at <= last; at += 8 {
		word := binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(text)), at))[:])
		// Flipping bit 1 puts the quote next to the controls. These and the backslash then wrap,
		// and a byte that is not ASCII keeps its high bit on at least one side.
		if others := (((word ^ two) - bang) | ((word ^ backslash) - one)) & high; others != 0 {
			return at + bits.TrailingZeros64(others)>>3
		}
	}
	for at < len(text) && text[at]-' ' < utf8.RuneSelf-' ' && text[at] != '"' && text[at] != '\\' {
		at++
	}
	return at
}

func (s *scanner) readValue(at int) (end int, err error) {
	s.input = *bytes.NewBuffer(s.body[at:])
	s.json.Reset(&s.input, lenient())
	_, err = s.json.ReadValue()
	return at + int(s.json.InputOffset()), err
}

func (s *scanner) refuseRepeatedUnknown() {
	slices.Sort(s.unknown)
	for i := 1; i < len(s.unknown); i++ {
		if s.unknown[i] == s.unknown[i-1] {
			s.refuse("the key %.60q is repeated", s.unknown[i])
		}
	}
}

// unquote reads a scanned string. It reports false if a broken character had to be replaced.
func (s *scanner) unquote(quoted []byte) (string, bool) {
	start := len(s.text)
	var err error
	s.text, err = jsontext.AppendUnquote(s.text, quoted)
	return borrow(s.text[start:]), err == nil
}

func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// deeperThan reports whether JSON text opens more than limit containers within each other.
func deeperThan(text []byte, limit int) bool {
	if len(text) <= limit || bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) <= limit {
		return false
	}
	depth, inString := 0, false
	for i := 0; i < len(text) && depth <= limit; i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case inString:
			if c == '\\' {
				i++
			}
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > limit
}
