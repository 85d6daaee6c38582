package vm

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxJSONDepth bounds the nesting of arguments.
const MaxJSONDepth = 128

// maxValues bounds the values in arguments, as a parsed one takes 30 times the memory of its shortest text.
const maxValues = 500_000

const flatSlots = 32

// maxExactInteger is the last integer that every JSON reader takes for the same number.
const maxExactInteger = 1<<53 - 1

// Kind is the type of a JSON value.
type Kind uint8

// The kinds. Values are stored in compiled policies.
const (
	KindMissing Kind = iota
	KindNull
	KindFalse
	KindTrue
	KindNumber
	KindString
	KindArray
	KindObject
)

// Digest identifies a call, an id or a value.
type Digest [sha256.Size]byte

// Args is a parsed JSON value. Parsing again reuses its memory, and ends the
// life of every Value and string taken from it.
type Args struct {
	nodes []node
	// flat leads from a key's slot to its node, if the value is a flat object and no other key has that slot.
	flat    [flatSlots]uint8
	members []int32 // each container's children: an object's sorted by key
	open    []int32 // children of the containers being parsed
	text    []byte  // strings that had escapes
	form    []byte
	input   bytes.Buffer
	decoder jsontext.Decoder
}

type node struct {
	kind       Kind
	key, text  string
	number     float64
	start, end int32 // in members
}

// Value is a node of an Args. The zero Value is missing.
type Value struct {
	args  *Args
	index int32
}

// Duplicates are found when keys are sorted, which, unlike the decoder's own check, never allocates.
var argsOptions = jsontext.AllowDuplicateNames(true)

// Parse reads one JSON value, which must outlive its use. It refuses what two
// readers could take differently: a repeated key, a lone surrogate, a huge integer.
func (a *Args) Parse(data []byte) error {
	a.nodes, a.members, a.open, a.text = a.nodes[:0], a.members[:0], a.open[:0], a.text[:0]
	if a.parseFlat(Borrow(data)) {
		return nil
	}
	a.nodes, a.members, a.open, a.flat = a.nodes[:0], a.members[:0], a.open[:0], [flatSlots]uint8{}
	a.input = *bytes.NewBuffer(data)
	a.decoder.Reset(&a.input, argsOptions)
	err := a.parseValue(data, "", 0)
	if err == nil && len(bytes.TrimLeft(data[a.decoder.InputOffset():], " \t\r\n")) > 0 {
		err = errors.New("text follows the JSON value")
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("no JSON value")
	}
	if err != nil {
		a.nodes = a.nodes[:0]
	}
	return err
}

// parseFlat reads the usual arguments, a compact object of ASCII strings without escapes, in a third of the
// library's time. It reports false for all else, valid or not.
func (a *Args) parseFlat(text string) bool {
	a.nodes, a.flat = append(a.nodes, node{}), [flatSlots]uint8{}
	var taken uint64
	for lead := `{"`; ; lead = `,"` {
		key, rest := cutPlain(text, lead)
		value, rest := cutPlain(rest, `:"`)
		if text = rest; text == "" || len(a.nodes) == maxValues {
			return false
		}
		if slot := slotOf(key); taken&(1<<slot) == 0 && len(a.nodes) <= math.MaxUint8 {
			a.flat[slot], taken = uint8(len(a.nodes)), taken|1<<slot
		} else {
			a.flat[slot] = 0
		}
		a.open = append(a.open, int32(len(a.nodes)))
		n := push(&a.nodes)
		n.kind, n.key, n.text, n.number, n.start, n.end = KindString, key, value, 0, 0, 0
		if text == "}" {
			return a.closeContainer(0, 0, true) == nil
		}
	}
}

// slotOf is the same for keys of ASCII that differ only in case.
func slotOf(key string) uint {
	if key == "" {
		return 0
	}
	return (uint(key[0]&31)*5 + uint(key[len(key)-1]&31)*3 + uint(len(key))) % flatSlots
}

// cutPlain cuts two bytes of lead, plain text and a closing quote from text. If they are not there, rest is empty.
func cutPlain(text, lead string) (plain, rest string) {
	if len(text) < 2 || text[0] != lead[0] || text[1] != lead[1] {
		return "", ""
	}
	end := 2 + span(text[2:], jsonPlain)
	if end == len(text) || text[end] != '"' {
		return "", ""
	}
	return text[2:end], text[end+1:]
}

func (a *Args) parseValue(data []byte, key string, depth int) error {
	if len(a.nodes) == maxValues {
		return fmt.Errorf("more values than the limit of %d", maxValues)
	}
	next := a.decoder.PeekKind()
	if next == '{' || next == '[' {
		return a.parseContainer(data, key, depth, next == '{')
	}
	raw, err := a.readScalar(data)
	if err != nil {
		return err
	}
	n := node{key: key}
	switch next {
	case 'n':
		n.kind = KindNull
	case 'f':
		n.kind = KindFalse
	case 't':
		n.kind = KindTrue
	case '"':
		n.kind, n.text = KindString, a.unquote(raw)
	default:
		n.kind, n.text = KindNumber, Borrow(raw)
		n.number, err = strconv.ParseFloat(n.text, 64)
		if err != nil || math.Abs(n.number) > maxExactInteger && !strings.ContainsAny(n.text, ".eE") {
			return fmt.Errorf("the number %.40s is too large to compare exactly; pass it as a string", n.text)
		}
	}
	a.nodes = append(a.nodes, n)
	return nil
}

// readScalar returns the next token as a part of data, which lives longer than the decoder's view.
func (a *Args) readScalar(data []byte) ([]byte, error) {
	raw, err := a.decoder.ReadValue()
	if err != nil {
		return nil, err
	}
	end := int(a.decoder.InputOffset())
	return data[end-len(raw) : end], nil
}

func (a *Args) parseContainer(data []byte, key string, depth int, object bool) error {
	if depth >= MaxJSONDepth {
		return fmt.Errorf("nested deeper than the limit of %d", MaxJSONDepth)
	}
	if _, err := a.decoder.ReadToken(); err != nil {
		return err
	}
	self, first := len(a.nodes), len(a.open)
	a.nodes = append(a.nodes, node{kind: KindArray, key: key})
	for next := a.decoder.PeekKind(); next != '}' && next != ']'; next = a.decoder.PeekKind() {
		name := ""
		if object {
			raw, err := a.readScalar(data)
			if err != nil {
				return err
			}
			name = a.unquote(raw)
		}
		a.open = append(a.open, int32(len(a.nodes)))
		if err := a.parseValue(data, name, depth+1); err != nil {
			return err
		}
	}
	if _, err := a.decoder.ReadToken(); err != nil {
		return err
	}
	return a.closeContainer(self, first, object)
}

// closeContainer gives a node the children that have been open since first.
func (a *Args) closeContainer(self, first int, object bool) error {
	children := a.open[first:]
	if object {
		a.nodes[self].kind = KindObject
		slices.SortFunc(children, func(i, j int32) int { return strings.Compare(a.nodes[i].key, a.nodes[j].key) })
		for i := 1; i < len(children); i++ {
			if name := a.nodes[children[i]].key; name == a.nodes[children[i-1]].key {
				return fmt.Errorf("the key %.60q is repeated", name)
			}
		}
	}
	a.nodes[self].start = int32(len(a.members))
	a.members = append(a.members, children...)
	a.nodes[self].end = int32(len(a.members))
	a.open = a.open[:first]
	return nil
}

func (a *Args) unquote(raw []byte) string {
	if bytes.IndexByte(raw, '\\') < 0 {
		return Borrow(raw[1 : len(raw)-1])
	}
	start := len(a.text)
	a.text, _ = jsontext.AppendUnquote(a.text, raw) // the decoder has validated it
	return Borrow(a.text[start:])
}

// Borrow returns b as a string without copying. The string is only good while b is unchanged.
func Borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Root returns the parsed value.
func (a *Args) Root() Value {
	if len(a.nodes) == 0 {
		return Value{}
	}
	return Value{a, 0}
}

// Digest identifies the exact call: the tool and the arguments, whatever their
// key order, white space, escapes and spelling of numbers.
func (a *Args) Digest(tool string) Digest {
	a.form = appendText(a.form[:0], tool)
	if len(a.nodes) > 0 {
		a.appendForm(0)
	}
	return sha256.Sum256(a.form)
}

func (a *Args) appendForm(index int32) {
	n := &a.nodes[index]
	a.form = append(appendText(a.form, n.key), byte(n.kind))
	switch n.kind {
	case KindString:
		a.form = appendText(a.form, n.text)
	case KindNumber:
		a.form = binary.BigEndian.AppendUint64(a.form, math.Float64bits(n.number+0)) // +0 turns -0 into 0
	case KindArray, KindObject:
		a.form = binary.AppendUvarint(a.form, uint64(n.end-n.start))
		for _, child := range a.members[n.start:n.end] {
			a.appendForm(child)
		}
	}
}

func appendText(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// Kind returns v's type.
func (v Value) Kind() Kind {
	if v.args == nil {
		return KindMissing
	}
	return v.node().kind
}

func (v Value) node() *node { return &v.args.nodes[v.index] }

// Text returns a string's content or a number as it was written.
func (v Value) Text() string { return v.node().text }

// Number returns a number's value.
func (v Value) Number() float64 { return v.node().number }

// Key returns the name under which v stands in its object.
func (v Value) Key() string { return v.node().key }

// Len returns the number of elements or members.
func (v Value) Len() int { return int(v.node().end - v.node().start) }

// At returns an array's element, or an object's member in the order of keys.
func (v Value) At(i int) Value { return Value{v.args, v.args.members[int(v.node().start)+i]} }

// Get returns an object's member; anything else has none.
func (v Value) Get(key string) Value {
	if v.Kind() != KindObject {
		return Value{}
	}
	a, n := v.args, v.node()
	members := a.members[n.start:n.end]
	for len(members) > 8 {
		if half := len(members) / 2; a.nodes[members[half]].key > key {
			members = members[:half]
		} else {
			members = members[half:]
		}
	}
	for _, member := range members {
		if a.nodes[member].key == key {
			return Value{a, member}
		}
	}
	return Value{}
}
