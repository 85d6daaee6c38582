package vm

// Op is an operation. Conditions work on a stack of Truth values, which is
// empty between statements.
type Op uint8

// Instr is one instruction. Jumps are absolute and go forward, within a rule.
type Instr struct {
	Op   Op
	A, B uint32
	Site uint32
}

// MaxDepth bounds the truth stack and the nesting of branches.
const MaxDepth = 64

// Values are stored in compiled policies: append, never renumber.
//
// `if c1 { b1 } else if c2 { b2 } else { b3 }` is flat, and always ends in a
// case on the constant true, empty if there is no else:
//
//	If  c1 Case(→1) b1 Done(→3)  1: c2 Case(→2) b2 Done(→3)  2: True Case(→3) b3 Done(→3)  3: EndIf
//
// `x and y` is  x SkipFalse(→1) y And 1:   and `x or y` is  x SkipTrue(→1) y Or 1:
const (
	OpFault  Op = iota // ( -- )       zero, so blank code denies
	OpReturn           // ( -- )       ends a rule

	OpTrue      // ( -- t )
	OpHas       // ( -- t )     A: operand
	OpIn        // ( -- t )     A: operand, B: list
	OpLike      // ( -- t )     A: plain operand, B: list; never undecided
	OpEqual     // ( -- t )     A: operand, B: constant
	OpLess      // ( -- t )     A: operand, B: number constant
	OpAtMost    // ( -- t )     A: operand, B: number constant
	OpNot       // ( t -- t )
	OpAnd       // ( t t -- t )
	OpOr        // ( t t -- t )
	OpSkipFalse // ( t -- t )   jump to A if t is surely false
	OpSkipTrue  // ( t -- t )   jump to A if t is surely true

	OpIf    // ( -- )       opens a chain of cases
	OpCase  // ( t -- )     jump to A, just past the case's Done, if t is surely false
	OpDone  // ( -- )       ends a case; jump to A, the EndIf, if it was surely true
	OpEndIf // ( -- )
	OpGuard // ( t -- )     where an override's condition ends and its body starts

	// Statements leave the stack alone. In a requirement, B is 0 or 1 + an index into Grants.
	OpDeltaTrust    // A: rank
	OpDeltaAudience // A: audience without Readers
	OpNeedTrust     // A: rank
	OpNeedContains  // A: audience
	OpNeedWithin    // A: static audience
	OpNeedEffect    // A: effect
	OpNeedNoEffect  // A: effect
	OpNeedLimit     // A: limit
	OpNeedAttention // A: mark
	OpDeny          // A: string, the advice; may be empty
	OpEffect        // A: effect
	OpTag           // A: tag
	OpConfined
	OpNarrowing // A: Narrowing
	OpSchema    // A: schema
	OpDescribe  // A: string
	OpAnnotate  // A: annotator
	OpProviderRun
	OpAct      // A: act call; only in tool rules
	OpShell    // A: plain operand; only in tool rules
	OpReads    // A: path operand
	OpWrites   // A: path operand
	OpSends    // A: path operand
	OpScreens  // A: path operand
	OpExecutes // A: path operand
	opCount
)

// Truth holds the values that a condition may have.
type Truth uint8

// A condition that cannot be decided may be both.
const (
	False     Truth = 1
	True      Truth = 2
	Undecided       = False | True
)

func truth(holds bool) Truth {
	if holds {
		return True
	}
	return False
}

func (t Truth) not() Truth        { return t>>1 | t&False<<1 }
func (t Truth) and(u Truth) Truth { return t&u&True | (t|u)&False }
func (t Truth) or(u Truth) Truth  { return (t|u)&True | t&u&False }

// IsRequirement reports whether op states something that must hold for a call to run.
func (op Op) IsRequirement() bool { return op >= OpNeedTrust && op <= OpNeedAttention }

var opNames = [opCount]string{
	"fault", "return", "true", "has", "in", "like", "equal", "less", "at-most", "not", "and", "or", "skip-false", "skip-true",
	"if", "case", "done", "end-if", "guard", "delta-trust", "delta-audience", "need-trust", "need-contains", "need-within",
	"need-effect", "need-no-effect", "need-limit", "need-attention", "deny", "effect", "tag", "confined", "narrowing",
	"schema", "describe", "annotate", "provider-run", "act", "shell", "reads", "writes", "sends", "screens", "executes",
}

func (op Op) String() string {
	if op >= opCount {
		return "unknown"
	}
	return opNames[op]
}
