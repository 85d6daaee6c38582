// Package lang reads and writes the policy language.
//
// A tree says what was written and where; the compiler gives it meaning. No
// text is dropped: what does not parse is an error. Every node is used through
// a pointer, except Name, and a tree may be built by hand, as lang/toml does.
package lang

import "time"

// File is a policy, a part of one, or a file of tests.
type File struct {
	// Sources hold the text that positions refer to. The first is the file
	// itself; an appa.toml also has one for each file that it includes.
	Sources []*Source
	Decls   []Decl

	parsed bool // Sources[0] is in our language, and Format keeps its layout
}

// Decl is a top-level declaration: *Battery, *Use, *Trust, *Start, *Narrowing, *Patterns,
// *Level, *Unsourced, *Group, *Rule, *Program, *Children, *Service, *Enable, *Never or *Test.
type Decl interface{ decl() }

// Name is a word or a string. Text is its value, without quotes or escapes.
// Quoted matters only where a field's comment says so.
type Name struct {
	Pos    Pos
	Text   string
	Quoted bool
}

// Battery opens a battery, with its namespaces and its servers' usual names.
type Battery struct {
	Pos        Pos
	Name       Name   `parser:"'battery' @@"`
	Namespaces []Name `parser:"('{' ( 'namespace' @@ (',' @@)*"`
	Servers    []Name `parser:"     | 'servers' @@ (',' @@)* )* '}')?"`
}

// Use brings in a battery or, if Target is quoted, a file or a folder.
type Use struct {
	Pos    Pos
	Target Name   `parser:"'use' @@"`
	As     []Name `parser:"('as' @@ (',' @@)*)?"`
}

// Trust lists the ranks, lowest first.
type Trust struct {
	Pos   Pos
	Ranks []Name `parser:"'trust' @@ ('<' @@)*"`
}

// Start sets one dimension of a new trajectory's label.
type Start struct {
	Pos      Pos
	Trust    *Name     `parser:"'start' ( 'trust' @@"`
	Audience *Audience `parser:"        | 'audience' @@ )"`
}

// Narrowing is a declaration or a statement. Rule is "silent", "once" or "offer".
type Narrowing struct {
	Pos  Pos
	Rule string `parser:"'narrowing' @('silent' | 'once' | 'offer')"`
}

// Patterns defines, extends (+=) or overrides a named list.
type Patterns struct {
	Pos      Pos
	Override bool  `parser:"@'override'? 'patterns'"`
	Name     Name  `parser:"@@"`
	Append   bool  `parser:"('=' | @'+=')"`
	List     *List `parser:"@@"`
}

// List holds patterns (quoted) and the names of other lists (not quoted).
type List struct {
	Pos   Pos
	Items []Name `parser:"'[' (@@ ((?! ',' ']') ',' @@)* ','?)? ']' | @@"`
}

// Level says who is in "self" or "internal".
type Level struct {
	Pos  Pos
	Name string      `parser:"'audience' @('self' | 'internal')"`
	From []*Selector `parser:"'from' @@ (',' @@)*"`
}

// Unsourced makes it a denial, and not a gap, to need the members of a level that has no source.
type Unsourced struct {
	Pos  Pos
	Rule string `parser:"'audience' 'unsourced' @'deny'"`
}

// Group declares a group. Within is "", "self" or "internal".
type Group struct {
	Pos    Pos
	Name   Name        `parser:"'group' @@"`
	From   []*Selector `parser:"'from' @@ (',' @@)*"`
	Within string      `parser:"('within' @('self' | 'internal'))?"`
}

// The values of Rule.Kind.
const (
	RuleTool        = "tool"
	RuleUnknown     = "unknown"
	RuleAct         = "act"
	RuleDestination = "destination"
)

// Rule gives a contract to tools or acts. A tool's name keeps its braces, with
// no spaces in them: "mcp/mail/{send,reply}". RuleUnknown has no Names, and a
// destination's are its types. Only an override or a destination has an If.
type Rule struct {
	Pos      Pos
	Override bool   `parser:"@'override'?"`
	Kind     string `parser:"( @'unknown' 'tool' | @('tool' | 'act' | 'destination')"`
	Names    []Name `parser:"  @@ (',' @@)* )"`
	If       *Cond  `parser:"('if' @@)?"`
	Body     *Block `parser:"@@"`
}

// Program says what a command-line program does.
type Program struct {
	Pos      Pos
	Override bool         `parser:"@'override'? 'program'"`
	Names    []Name       `parser:"@@ @@*"`
	Body     []*Directive `parser:"'{' EOL* (@@ EOL*)* '}'"`
}

// Directive is a line of a Program, without its commas. It has at least one word.
type Directive struct {
	Pos   Pos
	Words []Name       `parser:"@@ @@*"`
	Block []*Directive `parser:"('{' EOL* (@@ EOL*)* '}')?"`
}

// Children turns on subagents.
type Children struct {
	Pos     Pos
	Default *Floor `parser:"'children' '{' ('default' 'return' @@)? '}'"`
}

// Floor is the lowest label that a return may have.
type Floor struct {
	Pos      Pos
	Any      bool      `parser:"@'any' | (?= 'trust' | 'audience')"`
	Trust    *Name     `parser:"('trust' @@)?"`
	Audience *Audience `parser:"('audience' @@)?"`
}

// Enable turns on a battery's sanitizer.
type Enable struct {
	Pos       Pos
	Sanitizer Name `parser:"'enable' 'sanitizer' @@"`
}

// Never asks for a proof that nothing flows from one end to the other.
type Never struct {
	Pos  Pos
	From *End `parser:"'never' @@"`
	To   *End `parser:"'reaches' @@"`
}

// End is a tool name, as in a Rule, or a tag.
type End struct {
	Pos  Pos
	Tag  bool `parser:"@'tag'?"`
	Name Name `parser:"@@"`
}

// Block is a list of statements.
type Block struct {
	Pos   Pos
	Stmts []Stmt
}

// Stmt is a statement: *Delta, *Requires, *Effect, *Limit, *Deny, *Tag, *Flag,
// *Narrowing, *Grantable, *Parameters, *Description, *Annotate, *Shell, *Does,
// *FileUse or *If.
type Stmt interface{ stmt() }

// Delta sets one dimension of the result's label.
type Delta struct {
	Pos      Pos
	Trust    *Name     `parser:"'delta' ( 'trust' @@"`
	Audience *Audience `parser:"        | 'audience' @@ )"`
}

// Requires has exactly one field set.
type Requires struct {
	Pos       Pos
	Trust     *Name     `parser:"'requires' ( 'trust' @@"`
	Contains  *Audience `parser:"| 'audience' ( 'contains' @@"`
	Within    *Audience `parser:"             | 'within' @@ )"`
	Effects   []Name    `parser:"| 'effect' @@ (',' @@)*"`
	NoEffects []Name    `parser:"| 'no' 'effect' @@ (',' @@)*"`
	Attention []Name    `parser:"| 'attention' @@ (',' @@)* )"`
}

// Effect names effects that the call has.
type Effect struct {
	Pos   Pos
	Names []Name `parser:"'effect' @@ (',' @@)*"`
}

// Limit bounds the calls with an effect. With no Window it counts them all.
type Limit struct {
	Pos    Pos
	Effect Name      `parser:"'limit' @@"`
	Count  *Count    `parser:"@@"`
	Window *Duration `parser:"('per' @@)?"`
}

// Deny forbids the call.
type Deny struct {
	Pos    Pos
	Advice *Name `parser:"'deny' ((?= String) @@)?"`
}

// Tag is a statement, or an item of an authority or a sanitizer.
type Tag struct {
	Pos   Pos
	Names []Name `parser:"'tag' @@ (',' @@)*"`
}

// Flag is the statement "confined" or "provider_run".
type Flag struct {
	Pos  Pos
	Name string `parser:"@('confined' | 'provider_run')"`
}

// Grantable lets a reviewer grant its block's requirements as a whole.
type Grantable struct {
	Pos  Pos
	Text Name `parser:"'grantable' (?= String) @@"`
}

// Parameters gives the arguments' JSON Schema.
type Parameters struct {
	Pos    Pos
	Schema *JSON `parser:"'parameters' (?= '{') @@"`
}

// Description is shown to annotators.
type Description struct {
	Pos  Pos
	Text Name `parser:"'description' (?= String) @@"`
}

// Annotate adds an annotator's answer to the contract.
type Annotate struct {
	Pos  Pos
	Name Name `parser:"'annotate' @@"`
}

// Shell is `does shell($command)`.
type Shell struct {
	Pos     Pos
	Command *Arg `parser:"'does' 'shell' '(' @@ ')'"`
}

// Does says that the call does an act.
type Does struct {
	Pos    Pos
	Act    Name     `parser:"'does' @@"`
	Fields []*Field `parser:"('(' (@@ ((?! ',' ')') ',' @@)* ','?)? ')')?"`
}

// Field is an argument of an act.
type Field struct {
	Pos   Pos
	Name  Name   `parser:"@@ ':'"`
	Value *Value `parser:"@@"`
}

// FileUse has the Verb "reads", "writes", "sends", "screens" or "executes".
type FileUse struct {
	Pos  Pos
	Verb string `parser:"@('reads' | 'writes' | 'sends' | 'screens' | 'executes')"`
	Path *Arg   `parser:"@@"`
}

// If is a whole chain of `if … else if … else`.
type If struct {
	Pos   Pos
	Cases []*Case `parser:"'if' @@ ((?= 'else' 'if') 'else' 'if' @@)*"`
	Else  *Block  `parser:"('else' @@)?"`
}

// Case is a branch with a condition.
type Case struct {
	Pos  Pos
	Cond *Cond  `parser:"@@"`
	Body *Block `parser:"@@"`
}

// Cond holds if any of its conjunctions does.
type Cond struct {
	Pos Pos
	Or  []*Conj
}

// Conj holds if all of its terms do.
type Conj struct {
	Pos Pos
	And []*Term
}

// Term has one of Not, Group, Has and Value. A Value has an Op: "in" or
// "not in" with a List; "like", "==", "!=", "<", "<=", ">" or ">=" with a
// Literal; or "", for a bare `$flag`. The Literal of "like" is a string in
// appa.toml's selector syntax, with its backslashes and bars.
type Term struct {
	Pos     Pos
	Not     *Term
	Group   *Cond
	Has     *Arg
	Value   *Value
	Op      string
	List    *List
	Literal *Literal
}

// Value is something read from a call. By View:
//
//	""                the one argument in Args, or a Literal
//	"path", "reader"  the one argument in Args
//	"url"             the one argument in Args, with Part "scheme", "host" or "path"
//	"emails"          one or more Args
//	"fact"            Selector
//	"adapter"         nothing more
type Value struct {
	Pos      Pos
	View     string
	Args     []*Arg
	Part     string
	Selector *Selector
	Literal  *Literal
}

// Arg is `$a.b ?? default`. Path is never empty.
type Arg struct {
	Pos     Pos
	Path    []string
	Default *Literal
}

// LiteralKind is the type of a Literal.
type LiteralKind uint8

// The kinds of literal.
const (
	String LiteralKind = iota
	Number
	Bool
)

// Literal is a string, a number or a boolean. Text is a string's value, a
// number as written, "true" or "false".
type Literal struct {
	Pos    Pos
	Kind   LiteralKind
	Text   string
	Number float64
}

// Audience is the union of its entries. With none it is nobody.
type Audience struct {
	Pos     Pos
	Entries []*Entry `parser:"'[' (@@ ((?! ',' ']') ',' @@)* ','?)? ']' | @@"`
}

// Entry has exactly one field set. Word is "public", "self" or "internal";
// Group has no "@"; Value has the View "", "reader" or "emails".
type Entry struct {
	Pos      Pos
	Word     string
	Reader   *Name
	Group    *Name
	Selector *Selector
	Value    *Value
}

// Selector is `@provider:a/$arg`.
type Selector struct {
	Pos      Pos
	Provider string
	Segments []Segment
}

// Segment is literal Text or, if Arg is set, an argument.
type Segment struct {
	Text string
	Arg  *Arg
}

// Count is a whole number from 0 to 2^31-1.
type Count struct {
	Pos   Pos
	Value int
}

// Duration is a positive length of time, written `10 minutes` or `hour`.
type Duration struct {
	Pos   Pos
	Value time.Duration
}

// JSON is one valid JSON value. Text has no space between its tokens.
type JSON struct {
	Pos  Pos
	Text string
}

func (*Battery) decl()   {}
func (*Use) decl()       {}
func (*Trust) decl()     {}
func (*Start) decl()     {}
func (*Narrowing) decl() {}
func (*Patterns) decl()  {}
func (*Level) decl()     {}
func (*Unsourced) decl() {}
func (*Group) decl()     {}
func (*Rule) decl()      {}
func (*Program) decl()   {}
func (*Children) decl()  {}
func (*Service) decl()   {}
func (*Enable) decl()    {}
func (*Never) decl()     {}
func (*Test) decl()      {}

func (*Delta) stmt()       {}
func (*Requires) stmt()    {}
func (*Effect) stmt()      {}
func (*Limit) stmt()       {}
func (*Deny) stmt()        {}
func (*Tag) stmt()         {}
func (*Flag) stmt()        {}
func (*Narrowing) stmt()   {}
func (*Grantable) stmt()   {}
func (*Parameters) stmt()  {}
func (*Description) stmt() {}
func (*Annotate) stmt()    {}
func (*Shell) stmt()       {}
func (*Does) stmt()        {}
func (*FileUse) stmt()     {}
func (*If) stmt()          {}
