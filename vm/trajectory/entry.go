package trajectory

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/codec"
)

// longestLoggedList is the most members that an entry holds. Of more, it has the number and the readers that were sought.
const longestLoggedList = 256

// NoteEnded is the note of a child's end with no return.
const NoteEnded = "ends with no return"

// Entry is one step in a family's log. It holds arguments, but of a result only a digest, and no prompt.
type Entry struct {
	Time  int64 // Unix nanoseconds
	Kind  Kind
	Child string

	// Tool is a canonical id. A Remedy has that of the call it is for.
	Tool, CallID, Cwd string
	Arguments         []byte
	OfferID           string
	Observed          bool
	// Call is, for a result, the number of the entry that released its call.
	Call   uint64
	Status Status
	// Digest is the SHA-256 of a result, a return or a peer message.
	Digest []byte

	Verdict Verdict
	// Note is the runtime's own text, where Reasons do not say it.
	Note    string
	Reasons []Reason
	// Offers describes each offer made, or the one taken.
	Offers []string
	// Site is the rule that decided, in the family's policy.
	Site uint32
	// Narrowed says that the step changed the actor's label, which Actors then gives.
	Narrowed bool
	// Answers came from outside. The key of an annotation or a ruling is left out, as is all that a sanitizer saw.
	Answers []vm.Exchange

	Changes Writes
}

// DecodeEntry reads a stored entry. It keeps parts of data.
func DecodeEntry(data []byte) (*Entry, error) {
	e, c := new(Entry), codec.Reader(data)
	e.code(&c)
	if err := c.Finish(); err != nil {
		return nil, fmt.Errorf("log entry: %w", err)
	}
	return e, nil
}

func (e *Entry) code(c *codec.Codec) {
	codec.Uint(c, &e.Time)
	c.Texts((*string)(&e.Kind), &e.Child, &e.Tool, &e.CallID, &e.Cwd, &e.OfferID, (*string)(&e.Status), (*string)(&e.Verdict), &e.Note)
	c.Bytes(&e.Arguments)
	c.Flags(&e.Observed, &e.Narrowed)
	codec.Uint(c, &e.Call)
	c.Bytes(&e.Digest)
	for i := range codec.Len(c, &e.Reasons) {
		r := &e.Reasons[i]
		c.Texts(&r.Kind, &r.Text, &r.Rule, &r.Value, &r.Cause)
		codec.Uint(c, &r.Site)
	}
	codec.Strings(c, &e.Offers)
	codec.Uint(c, &e.Site)
	codeExchanges(c, &e.Answers)
	c.Bytes((*[]byte)(&e.Changes))
}

func codeExchanges(c *codec.Codec, exchanges *[]vm.Exchange) {
	for i := range codec.Len(c, exchanges) {
		x := &(*exchanges)[i]
		codec.Uint(c, &x.Question.Topic)
		codec.String(c, &x.Question.Name)
		codec.String(c, &x.Question.Key)
		codec.Uint(c, &x.Answer.Status)
		codec.String(c, &x.Answer.Text)
		codec.Strings(c, &x.Answer.List)
	}
}

// appendLoggable appends what the log may keep of an event's answers.
func appendLoggable(dst, known []vm.Exchange, kind Kind, sought []string) []vm.Exchange {
	for _, x := range known {
		switch x.Question.Topic {
		case vm.AskRecord, vm.AskRecords:
			continue
		case vm.AskFiles:
			if kind == ToolResult {
				continue // the names come from the result
			}
		case vm.AskSanitizer:
			if x.Question.Key = ""; x.Answer.Status == vm.Known {
				x.Answer.Text = ""
			}
		case vm.AskAnnotation, vm.AskAuthority:
			x.Question.Key = ""
		}
		if all := x.Answer.List; len(all) > longestLoggedList {
			x.Answer.Text, x.Answer.List = strconv.Itoa(len(all))+" in all", nil
			for _, reader := range sought {
				if _, found := slices.BinarySearch(all, reader); found {
					x.Answer.List = append(x.Answer.List, reader)
				}
			}
			slices.Sort(x.Answer.List)
		}
		dst = append(dst, x)
	}
	return dst
}
