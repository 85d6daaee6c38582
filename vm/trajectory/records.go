package trajectory

import (
	"unsafe"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/codec"
)

// Records lie outside a family's folded state and its log: what grows with a
// trajectory, what must be deletable, and what families share.
const (
	recordReceipt    = 'r' // how a closed call's result was answered
	recordStop       = 's' // a stopped call's arguments, or a held result
	recordKept       = 'k' // an answer that can be asked for again in this turn
	recordMessage    = 'm' // a held peer message
	recordFile       = 'f' // the label of a file that the family wrote
	recordSearch     = 'q' // an open search's call
	recordAnnotation = 'a' // a remembered annotation
)

// PrunableRecords returns the prefixes of the records that a family no longer needs after a Checkpoint.
func PrunableRecords(family string) [][]byte {
	return [][]byte{append(appendFamilyRecords(nil, family), recordReceipt), append(appendFamilyRecords(nil, family), recordAnnotation)}
}

func appendFamilyRecords(dst []byte, family string) []byte {
	c := codec.Writer(append(dst, 'f'))
	codec.String(&c, &family)
	return c.Written()
}

// VouchKey names the record that leads from an offer or a message to the actor that is about to ask for it.
func VouchKey(id string) string { return "vouch/" + id }

// AliasKey names the record that holds the family of a root id which is not its own.
func AliasKey(root string) string { return "alias/" + root }

// LaunchKey names the record that holds the family which a launch is in.
func LaunchKey(owner, launch string) string { return "launch/" + owner + "\x00" + launch }

// Vouched is the value of a VouchKey.
type Vouched struct{ Family, Child string }

func (v *Vouched) code(c *codec.Codec) {
	codec.String(c, &v.Family)
	codec.String(c, &v.Child)
}

// DecodeVouched reads the value of a VouchKey.
func DecodeVouched(data []byte) (v Vouched, err error) {
	c := codec.Reader(data)
	v.code(&c)
	return v, c.Finish()
}

// bytesOf returns text without copying, for reading only.
func bytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// ownKey names one of the family's records. It is good until the next call.
func (s *Stepper) ownKey(kind byte, scope, key ID) string {
	s.recordKey = append(appendFamilyRecords(s.recordKey[:0], s.family.ID), kind)
	if scope != (ID{}) {
		s.recordKey = append(s.recordKey, scope[:]...)
	}
	s.recordKey = append(s.recordKey, key[:]...)
	return vm.Borrow(s.recordKey)
}

// setRecord writes a record or, with no value, deletes it.
func (s *Stepper) setRecord(key string, value []byte) { s.tx.records.add(bytesOf(key), value) }

// encode returns a binary form that is good until the next row or record is coded.
func (s *Stepper) encode(code func(*codec.Codec)) []byte {
	s.tx.coder = codec.Writer(s.tx.coder.Written()[:0])
	code(&s.tx.coder)
	return s.tx.coder.Written()
}

// askStore asks for records. A store that fails turns the whole step into a refusal.
func (s *Stepper) askStore(topic vm.Topic, key string) vm.Answer {
	answer := s.Answers.Ask(vm.Question{Topic: topic, Key: key})
	if answer.Status == vm.Failed {
		s.storeFault = "a record cannot be read: " + answer.Text
	}
	return answer
}

// record reads a record through code, and reports whether there is one.
func (s *Stepper) record(key string, code func(*codec.Codec)) bool {
	answer := s.askStore(vm.AskRecord, key)
	return answer.Status == vm.Known && s.decode(answer.Text, code)
}

func (s *Stepper) decode(value string, code func(*codec.Codec)) bool {
	c := codec.Reader(bytesOf(value))
	if code(&c); c.Finish() != nil {
		s.storeFault = "a record is damaged"
	}
	return s.storeFault == ""
}

// blob is a value that is kept out of the log, with the answers that went into judging it.
type blob struct {
	Text    string
	Answers []vm.Exchange
}

func (b *blob) code(c *codec.Codec) {
	codec.String(c, &b.Text)
	codeExchanges(c, &b.Answers)
}

// keepAnswer stores the step's decision so that it can be given again in this turn.
func (s *Stepper) keepAnswer(key ID) {
	s.family.kept.put(&s.tx, tagKept, s.id, key, stamp{})
	s.setRecord(s.ownKey(recordKept, s.id, key), s.encode(s.decision.code))
}

func (s *Stepper) dropKept() {
	for _, key := range sortedKeys(s.family.kept.in(s.id)) {
		s.family.kept.remove(&s.tx, tagKept, s.id, key)
		s.setRecord(s.ownKey(recordKept, s.id, key), nil)
	}
}

func (s *Stepper) repeatAnswer(key ID) bool {
	_, ok := s.family.kept.get(s.id, key)
	return ok && s.record(s.ownKey(recordKept, s.id, key), s.decision.code)
}

func (d *Decision) code(c *codec.Codec) {
	codec.String(c, &d.Verdict)
	codec.String(c, &d.Text)
	codec.String(c, &d.Tool)
	c.Bytes(&d.Arguments)
	for i := range codec.Len(c, &d.Offers) {
		o := &d.Offers[i]
		c.Texts(&o.ID, &o.Kind, &o.Sanitizer, &o.Hint, &o.Target)
		codec.Strings(c, &o.Authorities)
		c.Flags(&o.Withholds, &o.Returns)
	}
}
