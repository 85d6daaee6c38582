package lang

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// A form is one way to start a declaration, a statement, an item or a step.
// Choosing it by its first words spares participle from trying each in turn,
// and lets an error show how the form is written.
type form struct {
	parse func(*lexer.PeekingLexer) (any, error)
	usage string
}

// forms is keyed by a first word, or by two where the second decides.
type forms map[string]form

var declarations, statements, items, steps forms

func formOf[T any](usage string) form {
	return form{func(lex *lexer.PeekingLexer) (any, error) { return production[T](lex) }, usage}
}

// The tables refer to the parsers, which refer to the tables.
func init() {
	narrowing := formOf[Narrowing]("narrowing silent | once | offer")
	patterns := formOf[Patterns](`patterns NAME = ["pattern", other_list]`)
	program := formOf[Program]("program NAME, … { … }")
	tag := formOf[Tag]("tag NAME, …")
	declarations = forms{
		"battery":            formOf[Battery]("battery NAME { namespace NAME, …  servers NAME, … }"),
		"use":                formOf[Use](`use BATTERY [as SERVER, …] | use "file.appa"`),
		"trust":              formOf[Trust]("trust LOWEST < … < HIGHEST"),
		"start":              formOf[Start]("start trust RANK | start audience AUDIENCE"),
		"narrowing":          narrowing,
		"patterns":           patterns,
		"override patterns":  patterns,
		"audience":           formOf[Level]("audience self | internal from @provider:selector, …"),
		"audience unsourced": formOf[Unsourced]("audience unsourced deny"),
		"group":              formOf[Group]("group NAME from @provider:selector, … [within self | internal]"),
		"tool":               formOf[Rule]("tool family/namespace/name, … { … }"),
		"unknown":            formOf[Rule]("unknown tool { … }"),
		"act":                formOf[Rule]("act NAME { … }"),
		"destination":        formOf[Rule]("destination TYPE if CONDITION { … }"),
		"override":           formOf[Rule]("override tool | act NAME [if CONDITION] { … }, or override patterns | program …"),
		"program":            program,
		"override program":   program,
		"children":           formOf[Children]("children { default return any | default return trust RANK audience AUDIENCE }"),
		"authority":          formOf[Service]("authority NAME { … }"),
		"sanitizer":          formOf[Service]("sanitizer NAME on input | output { … }"),
		"annotator":          formOf[Service]("annotator NAME { … }"),
		"source":             formOf[Service]("source NAME { … }"),
		"context":            formOf[Service]("context NAME { … }"),
		"model":              formOf[Service]("model llm | claude-code { … }"),
		"consults":           formOf[Service]("consults { … }"),
		"enable":             formOf[Enable]("enable sanitizer NAME"),
		"never":              formOf[Never]("never TOOL | tag NAME reaches TOOL | tag NAME"),
		"test":               formOf[Test](`test "name" { … }`),
	}
	statements = forms{
		"delta":       formOf[Delta]("delta trust RANK | delta audience AUDIENCE"),
		"requires":    formOf[Requires]("requires trust RANK | audience contains AUDIENCE | audience within AUDIENCE | [no] effect NAME | attention MARK"),
		"effect":      formOf[Effect]("effect NAME, …"),
		"limit":       formOf[Limit]("limit EFFECT 20 [per 10 minutes]"),
		"deny":        formOf[Deny](`deny ["what to do instead"]`),
		"tag":         tag,
		"narrowing":   narrowing,
		"grantable":   formOf[Grantable](`grantable "what is granted"`),
		"parameters":  formOf[Parameters](`parameters {"type": "object", …}`),
		"description": formOf[Description](`description "text"`),
		"annotate":    formOf[Annotate]("annotate NAME"),
		"does":        formOf[Does]("does ACT(field: VALUE, …)"),
		"does shell":  formOf[Shell]("does shell($command)"),
		"if":          formOf[If]("if VALUE in LIST | VALUE == LITERAL [and | or …] { … } else { … }"),
	}
	statements.add(formOf[Flag], "", "confined", "provider_run")
	statements.add(formOf[FileUse], " $path", "reads", "writes", "sends", "screens", "executes")
	items = forms{
		"tag":       tag,
		"permits":   formOf[Permits]("permits trust RANK | audience AUDIENCE | effect NAME | attention MARK"),
		"via":       formOf[Via](`via url "…" | command ["…"] | builtin NAME | hitl | patterns ["…"] replace "…", then [token VARIABLE]`),
		"input":     formOf[Input]("input NAME = $tool_call.arguments.NAME"),
		"audiences": formOf[Audiences]("audiences [ENTRY, …]"),
		"remember":  formOf[Remember]("remember"),
		"otherwise": formOf[Otherwise]("otherwise { … }"),
		"selector":  formOf[Template](`selector "team/<name>" [feeds self | internal]`),
		"readers":   formOf[Readers](`readers { "provider:id": "reader" }`),
	}
	items.add(formOf[Setting], ` "text"`, "hint", "fact", "lookup", "provider", "name", "url", "token", "command")
	items.add(formOf[Timing], " 30 seconds", "cache", "timeout", "review_timeout")
	items.add(formOf[Size], " NUMBER", "concurrency", "max_body")
	items.add(formOf[Moves], " FROM -> TO", "trust", "audience")
	items.add(formOf[Bound], " [NAME, …]", "ranks", "marks", "effects")
	steps = forms{
		anyCall:         {parseCall, `family/namespace/tool { name: JSON, … }`},
		"expect":        formOf[Verdict]("expect " + strings.Join(verdicts, " | ") + ", or expect trust | audience | feedback | output | review | offers …"),
		"expect offers": formOf[OffersCheck](`expect offers "allow", "authority NAME", … | none`),
		"result":        formOf[Outcome]("result JSON"),
		"fails":         formOf[Outcome](`fails "message"`),
		"unreported":    formOf[Outcome]("unreported"),
		"running":       formOf[Outcome]("running NAME"),
		"finish":        formOf[Finish]("finish NAME"),
		"declare":       formOf[Declare]("declare [trust RANK] [audience AUDIENCE] [via SANITIZER] [schema JSON]"),
		"take":          formOf[Take]("take allow | withhold | authority [NAME] | sanitizer [NAME]"),
		"return":        formOf[Return]("return [JSON]"),
		"wait":          formOf[Wait]("wait 10 minutes"),
		"end":           formOf[EndTurn]("end turn"),
		"given":         formOf[Given]("given " + strings.Join(slices.Sorted(maps.Keys(givens)), " | ") + " …"),
	}
	steps.add(formOf[LabelCheck], " …", "expect trust", "expect audience")
	steps.add(formOf[TextCheck], ` contains | lacks | is "text"`, "expect feedback", "expect output", "expect review")
	steps.add(formOf[Scope], " NAME { … }", "child", "resume")
	steps.add(formOf[Scope], " { … }", "fork", "session")
	for kind, g := range givens {
		steps.add(formOf[Given], " "+g.usage, "given "+kind)
	}
}

func (fs forms) add(of func(usage string) form, rest string, keys ...string) {
	for _, key := range keys {
		fs[key] = of(key + rest)
	}
}

// anyCall is the key of the form for words with a slash in them.
const anyCall = "/"

func (fs forms) find(lex *lexer.PeekingLexer) (form, bool) {
	ahead := *lex
	t := ahead.Next()
	switch {
	case !isWord(t):
		return form{}, false
	case strings.Contains(t.Value, "/"):
		f, ok := fs[anyCall]
		return f, ok
	}
	if f, ok := fs[t.Value+" "+ahead.Peek().Value]; ok {
		return f, true
	}
	f, ok := fs[t.Value]
	return f, ok
}

func (fs forms) keywords() []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(fs)), func(key string) bool { return strings.ContainsAny(key, " /") })
}

func startsDeclaration(word string) bool {
	_, ok := declarations[word]
	return ok || strings.Contains(word, "/")
}

func (f form) run(lex *lexer.PeekingLexer) (any, error) {
	start := lex.RawCursor()
	node, err := f.parse(lex)
	if err != nil {
		return nil, explain(lex, start, f, err)
	}
	return node, nil
}

// member parses the next member of a block.
func member[T any](fs *forms, what string, lex *lexer.PeekingLexer) (none T, _ error) {
	if t := lex.Peek(); t.EOF() || t.Value == "}" {
		return none, participle.NextMatch
	}
	f, ok := fs.find(lex)
	if !ok {
		return none, unknownForm(lex, what, fs.keywords())
	}
	node, err := f.run(lex)
	if err != nil {
		return none, err
	}
	return node.(T), nil
}

func oneOf[T any](fs *forms, what string) participle.Option {
	return participle.ParseTypeWith(func(lex *lexer.PeekingLexer) (T, error) { return member[T](fs, what, lex) })
}

// Parse reads a block. Most of a policy is blocks, and oneOf would cost a call by reflection for each statement.
func (b *Block) Parse(lex *lexer.PeekingLexer) error {
	if b.Pos = Pos(lex.Peek().Pos); !accept(lex, "{") {
		return participle.NextMatch
	}
	for !accept(lex, "}") {
		if lex.Peek().EOF() {
			return unexpected(lex)
		}
		stmt, err := member[Stmt](&statements, "statement", lex)
		if err != nil {
			return err
		}
		b.Stmts = append(b.Stmts, stmt)
	}
	return nil
}

// parsers holds a parser for each type of node, built when it is first needed.
var parsers sync.Map

var allowTrailing = participle.AllowTrailing(true)

// production parses one T by its tags.
func production[T any](lex *lexer.PeekingLexer) (*T, error) {
	node := new(T)
	if leaf, ok := any(node).(participle.Parseable); ok {
		return node, require(lex, leaf)
	}
	p, ok := parsers.Load(reflect.TypeFor[T]())
	if !ok {
		p, _ = parsers.LoadOrStore(reflect.TypeFor[T](), participle.MustBuild[T](
			participle.Lexer(symbols{}), participle.UseLookahead(0),
			oneOf[Item](&items, "setting"), oneOf[Step](&steps, "test step")))
	}
	return p.(*participle.Parser[T]).ParseFromLexer(lex, allowTrailing)
}

// guesses holds advice for words that other languages suggest. The nearest keyword would mislead.
var guesses = map[string]map[string]string{
	"declaration": {
		"import": `write use "file.appa", or use BATTERY`, "include": `write use "file.appa", or use BATTERY`,
		"let": `a named list is patterns NAME = ["a", "b"]`, "const": `a named list is patterns NAME = ["a", "b"]`,
		"rule": "a rule is tool NAME { … }", "default": "the rule for all other tools is unknown tool { … }",
	},
	"statement": {
		"allow": "a call runs unless a statement stops it, so {} allows it; only `override` loosens another rule",
		"elif":  "write else if", "elsif": "write else if", "when": "write if CONDITION { … }", "unless": "write if not CONDITION { … }",
		"and":      "each restriction is a statement of its own, as in requires trust trusted  requires attention legal",
		"trust":    "put delta or requires before it",
		"audience": "put delta or requires before it",
	},
}

func unknownForm(lex *lexer.PeekingLexer, what string, keywords []string) *syntaxError {
	t := lex.Next()
	if err := badToken(t); err != nil {
		return err
	}
	if !isWord(t) {
		err := failAt(t, "expected a %s, found %s", what, describe(t))
		if t.Value == "," {
			err.Hint = "nothing goes between " + what + "s, and each starts with its own keyword"
		}
		return err
	}
	_, isDecl := declarations[t.Value]
	_, isStmt := statements[t.Value]
	err := failAt(t, "unknown %s %s", what, describe(t))
	switch suggestion := Suggest(t.Value, keywords); {
	case isDecl && t.Pos.Column == 1:
		err.resumeHere = true
		return err.hint(`is a "}" missing before this line?`)
	case guesses[what][t.Value] != "":
		return err.hint(guesses[what][t.Value])
	case isStmt && what == "declaration":
		return err.hint("a statement goes inside a rule, such as tool NAME { … }")
	case suggestion == "" && lex.Peek().Value == "{" && what != "statement" && what != "setting":
		return err.hint("a call in a test names its tool as family/namespace/tool, such as host/claude-code/Bash")
	default:
		slices.Sort(keywords)
		return err.hint(cmp.Or(suggestion, "expected one of: "+strings.Join(keywords, ", ")))
	}
}
