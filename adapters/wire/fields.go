package wire

import "math/bits"

// field is a key of the envelope, or of an object within it.
type field uint8

const (
	fieldProtocol field = iota
	fieldAdapter
	fieldEvent
	fieldRootID
	fieldChildID
	fieldTool
	fieldArguments
	fieldCallID
	fieldCwd
	fieldPromptID
	fieldRuling
	fieldOutcome
	fieldSpawnBinding
	fieldSpawnedID
	fieldValue
	fieldText
	fieldSettles
	fieldPeer
	fieldAddress
	fieldTitle
	fieldLaunch
	fieldStart
	fieldForkedFrom
	fieldInventory

	fieldSpawnCallID
	fieldPrincipal
	fieldReviewer
	fieldGrantWhole
	fieldObserved

	fieldStatus
	fieldBody
	fieldMessage
	fieldFrame
	fieldPeerBody

	fieldCount
	fieldUnknown = fieldCount
)

var fieldNames = [fieldCount]string{
	"protocol", "adapter", "event", "root_id", "child_id", "tool", "arguments", "call_id", "cwd", "prompt_id",
	"ruling", "outcome", "spawn_binding", "spawned_id", "value", "text", "settles", "peer", "address", "title",
	"launch", "start", "forked_from", "inventory",
	"spawn_call_id", "principal", "reviewer", "grant_whole", "observed",
	"status", "body", "message", "frame", "body",
}

func (f field) String() string { return fieldNames[f] }

// fieldSet has one bit a field.
type fieldSet uint64

func setOf(fields ...field) (s fieldSet) {
	for _, f := range fields {
		s |= 1 << f
	}
	return s
}

func (s fieldSet) has(f field) bool { return s&(1<<f) != 0 }
func (s fieldSet) first() field     { return field(bits.TrailingZeros64(uint64(s))) }

const (
	envelopeFields fieldSet = 1<<fieldStatus - 1
	outcomeFields  fieldSet = 1<<fieldStatus | 1<<fieldBody | 1<<fieldMessage
	peerFields     fieldSet = 1<<fieldFrame | 1<<fieldPeerBody

	// tableFields are stray on an event that does not list them. Our additions are then ignored, as OpenAPPA ignores them.
	tableFields fieldSet = 1<<fieldSpawnCallID - 1<<fieldRootID
	// proseFields may have been cut in the middle of a character. A name may not, or two names would read as one.
	proseFields fieldSet = 1<<fieldValue | 1<<fieldText | 1<<fieldTitle | 1<<fieldMessage | 1<<fieldPeerBody
)

// fieldsByHash narrows the search for a key to a name or two.
var fieldsByHash = func() (sets [256]fieldSet) {
	for f, name := range fieldNames {
		sets[hashName(name)] |= 1 << f
	}
	return sets
}()

func hashName(name string) uint8 { return name[0] + uint8(len(name))*26 }

func fieldNamed(name string, scope fieldSet) field {
	if name == "" {
		return fieldUnknown
	}
	for s := fieldsByHash[hashName(name)] & scope; s != 0; s &= s - 1 {
		if f := s.first(); fieldNames[f] == name {
			return f
		}
	}
	return fieldUnknown
}

// shape lists the fields of one event.
type shape struct {
	kind               Kind
	required, optional fieldSet
}

var (
	ofChild        = setOf(fieldChildID, fieldSpawnCallID)
	ofCall         = setOf(fieldRootID, fieldTool, fieldArguments)
	resultRequired = ofCall | setOf(fieldOutcome)
	resultOptional = ofChild | setOf(fieldCallID, fieldSpawnedID, fieldValue)
)

// The commonest come first.
var shapes = [...]shape{
	{ToolCall, ofCall, ofChild | setOf(fieldCallID, fieldCwd, fieldPromptID, fieldRuling, fieldInventory, fieldReviewer, fieldGrantWhole, fieldObserved)},
	{ToolResult, resultRequired, resultOptional},
	{Ping, 0, setOf(fieldRootID, fieldChildID)},
	{Prompt, setOf(fieldRootID, fieldText), ofChild | setOf(fieldSettles, fieldPeer, fieldTitle)},
	{TurnEnd, setOf(fieldRootID), ofChild},
	{SessionStart, setOf(fieldRootID), setOf(fieldAddress, fieldTitle, fieldLaunch, fieldStart, fieldForkedFrom, fieldInventory, fieldPrincipal, fieldObserved)},
	{SpawnResult, resultRequired, resultOptional},
	{ChildStart, setOf(fieldRootID, fieldChildID), ofChild | setOf(fieldSpawnBinding, fieldPromptID, fieldInventory)},
	{ChildEnd, setOf(fieldRootID, fieldChildID), ofChild | setOf(fieldValue)},
	{ChildReturn, setOf(fieldRootID, fieldChildID, fieldValue), ofChild},
	{SpawnResume, ofCall | setOf(fieldSpawnedID), ofChild},
}

// Kinds lists the events.
func Kinds() []Kind {
	kinds := make([]Kind, len(shapes))
	for i, shape := range shapes {
		kinds[i] = shape.kind
	}
	return kinds
}
