package analysis

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/glob"
)

// Where sample calls are made: the defaults of `appac test`.
const (
	sampleHome   = "/home/user"
	sampleCwd    = "/work"
	sampleReader = "ana@example.com"
	sampleURL    = "https://example.com/"
)

var samplePlaces = []vm.Place{{Name: "<appa>", Path: sampleHome + "/.config/appa"}, {Name: "<claude>", Path: sampleHome + "/.claude"}}

var sampleCommands = []string{"curl " + sampleURL, "git push", "gh issue list", "env", "make test", "echo hello > notes.txt"}

// sample is a concrete call's arguments, and what sources say if they are asked for a fact.
type sample struct {
	arguments string
	fact      string
}

// choice gives values to some arguments, by their path joined with pathSeparator. Nil leaves one out.
type choice map[string]any

const (
	pathSeparator = "\x00"
	factSlot      = "" // stands for the answer to every fact
)

// sampler derives calls from a target's conditions, so that each branch is likely to be taken by one.
type sampler struct {
	*Analysis
	readers  []string
	thorough bool
	base     choice   // ordinary values, which decide every test
	routes   []choice // each aims at a branch, or at a reader
	singles  []choice // each tries one more value of one argument
}

// binding says which of a tool's arguments an act's field holds, and how a value for the field is written there.
type binding func(field *vm.Arg, view vm.View) (slot string, as vm.View, wrap func(any) any, ok bool)

func asWritten(arg *vm.Arg, view vm.View) (string, vm.View, func(any) any, bool) {
	return strings.Join(arg.Path, pathSeparator), view, func(v any) any { return v }, len(arg.Path) > 0
}

// maxCombined bounds the pairs of a tool's routes that are tried together.
const maxCombined = 500

// samples returns calls of a target, the plainest first: one for each branch and, if
// thorough, one for each pattern and for the first combinations of branches.
func (a *Analysis) samples(t *target, readers []string, thorough bool) (all []sample) {
	s := &sampler{Analysis: a, readers: readers, thorough: thorough, base: choice{}}
	for _, m := range a.rulesOf(t) {
		s.addRule(m.rule, asWritten, choice{})
	}
	seen := map[sample]bool{}
	add := func(choices ...choice) (isNew bool) {
		next := s.sample(choices)
		if isNew = !seen[next]; isNew {
			seen[next], all = true, append(all, next)
		}
		return isNew
	}
	add()
	routes := slices.DeleteFunc(s.routes, func(route choice) bool { return !add(route) })
	if !thorough {
		return all
	}
	for _, single := range s.singles {
		add(single)
	}
	var pairs [][2]int
	for i := 0; i < len(routes) && i*i/2 < maxCombined; i++ {
		for j := range i {
			if add(routes[j], routes[i]) {
				pairs = append(pairs, [2]int{j, i})
			}
		}
	}
	for i := 0; len(pairs)*len(routes) <= 4*maxCombined && i < len(pairs); i++ {
		for _, third := range routes[pairs[i][1]+1:] {
			add(routes[pairs[i][0]], routes[pairs[i][1]], third)
		}
	}
	return all
}

func (s *sampler) sample(choices []choice) sample {
	values := maps.Clone(s.base)
	for _, c := range choices {
		maps.Copy(values, c)
	}
	fact, _ := values[factSlot].(string)
	delete(values, factSlot)
	arguments := map[string]any{}
	for _, slot := range slices.Sorted(maps.Keys(values)) {
		object, path := arguments, strings.Split(slot, pathSeparator)
		for ; len(path) > 1 && values[slot] != nil; path = path[1:] {
			inner, _ := object[path[0]].(map[string]any)
			if inner = maps.Clone(inner); inner == nil {
				inner = map[string]any{}
			}
			object[path[0]], object = inner, inner
		}
		if values[slot] != nil {
			object[path[0]] = values[slot]
		}
	}
	return sample{jsonText(arguments), fact}
}

func (s *sampler) addRule(index uint32, bind binding, route choice) {
	r := s.rule(index)
	s.addChain([]branch{{condition: r.guard, body: r.body}, {condition: always}}, bind, route)
}

func (s *sampler) addChain(chain []branch, bind binding, outer choice) {
	passed := maps.Clone(outer)
	for _, b := range chain {
		route := maps.Clone(passed)
		s.aim(b.condition, true, bind, route)
		s.aim(b.condition, false, bind, passed)
		if len(route) > 0 && !maps.Equal(route, outer) {
			s.routes = append(s.routes, route)
		}
		for _, in := range b.body.statements {
			s.addStatement(in, bind, route)
		}
		for _, inner := range b.body.chains {
			s.addChain(inner, bind, route)
		}
	}
}

// aim sets arguments in route so that a condition is likely to come out as wanted.
func (s *sampler) aim(c *condition, want bool, bind binding, route choice) {
	switch c.Op {
	case vm.OpTrue:
	case vm.OpNot:
		s.aim(c.left, !want, bind, route)
	case vm.OpAnd, vm.OpOr:
		s.aim(c.left, want, bind, route)
		if (c.Op == vm.OpAnd) != want {
			// Either part would do, so the second gets a route of its own.
			route = choice{}
			s.routes = append(s.routes, route)
		}
		s.aim(c.right, want, bind, route)
	default:
		s.aimTest(c.Instr, want, bind, route)
	}
}

func (s *sampler) aimTest(test vm.Instr, want bool, bind binding, route choice) {
	operand := &s.Operands[test.A]
	slot, view, wrap, ok := s.slotOf(operand, bind)
	if !ok {
		return
	}
	var passing []any
	var failing any // nil: an ordinary value fails
	ordinary := ordinaryValue(view)
	switch test.Op {
	case vm.OpHas:
		passing, ordinary = []any{ordinary}, nil
	case vm.OpIn, vm.OpLike:
		for i, pattern := range s.Lists[test.B] {
			if i > 0 && (!s.thorough || !want) {
				break
			}
			passing = append(passing, argumentFor(view, instance(pattern, view)))
			// Where one star would not do, so that `*` and `**` can be told apart.
			if view.PatternMode() == glob.Path && strings.Contains(vm.AnchorPattern(pattern), "**") {
				passing = append(passing, argumentFor(view, instance(strings.ReplaceAll(vm.AnchorPattern(pattern), "**", "**/*"), view)))
			}
		}
	default:
		switch constant := s.Constants[test.B]; {
		case constant.Kind == vm.KindString:
			passing = []any{argumentFor(view, constant.Text)}
		case constant.Kind != vm.KindNumber:
			passing, failing, ordinary = []any{constant.Kind == vm.KindTrue}, constant.Kind != vm.KindTrue, false
		case test.Op == vm.OpLess:
			passing, failing, ordinary = []any{constant.Number - 1}, constant.Number, 1
		default:
			passing, failing, ordinary = []any{constant.Number}, constant.Number+1, 1
		}
	}
	if ordinary != nil && test.Op != vm.OpLike && (len(operand.Args) == 0 || operand.Args[0].Default == nil) {
		s.fill(slot, wrap(ordinary))
	}
	if !want {
		if failing != nil {
			route[slot] = wrap(failing)
		}
		s.singles = append(s.singles, choice{slot: nil}, choice{slot: wrap(ordinaryValue(view))})
		return
	}
	for i, value := range passing {
		if i == 0 && (test.Op != vm.OpHas || route[slot] == nil) {
			route[slot] = wrap(value)
		}
		single := maps.Clone(route)
		single[slot] = wrap(value)
		s.singles = append(s.singles, single)
	}
}

func (s *sampler) slotOf(operand *vm.Operand, bind binding) (string, vm.View, func(any) any, bool) {
	if operand.View == vm.ViewFact {
		s.fillSelector(operand.Selector, bind)
		return factSlot, vm.ViewPlain, func(v any) any { return v }, true
	}
	if len(operand.Args) == 0 {
		return "", 0, nil, false
	}
	return bind(&operand.Args[0], operand.View)
}

func (s *sampler) fill(slot string, value any) {
	if _, filled := s.base[slot]; !filled {
		s.base[slot] = value
	}
}

func (s *sampler) fillSelector(selector *vm.Selector, bind binding) {
	for _, segment := range selector.Segments {
		if segment.Arg != nil {
			s.fillOperand(&vm.Operand{Args: []vm.Arg{*segment.Arg}}, bind)
		}
	}
}

func (s *sampler) fillOperand(operand *vm.Operand, bind binding) {
	if slot, view, wrap, ok := s.slotOf(operand, bind); ok && (operand.View != vm.ViewPlain || operand.Args[0].Default == nil) {
		s.fill(slot, wrap(ordinaryValue(view)))
	}
}

func (s *sampler) addStatement(in vm.Instr, bind binding, route choice) {
	switch in.Op {
	case vm.OpDeltaAudience, vm.OpNeedContains:
		s.addAudience(&s.Audiences[in.A], bind, route)
	case vm.OpAnnotate:
		s.addAudience(&s.Audiences[s.Annotators[in.A].Audiences], bind, route)
	case vm.OpReads, vm.OpWrites, vm.OpSends, vm.OpScreens, vm.OpExecutes:
		s.fillOperand(&s.Operands[in.A], bind)
	case vm.OpSchema:
		var schema shape
		_ = json.Unmarshal([]byte(s.Schemas[in.A]), &schema) // a damaged one gives no example
		example, _ := schema.example().(map[string]any)
		for name, value := range example {
			if s.base[name] == nil || value != "x" {
				s.base[name] = value
			}
		}
	case vm.OpAct:
		call := &s.Acts[in.A]
		for _, index := range s.ActRules(call.Name) {
			s.addRule(index, s.throughFields(call), route)
		}
		for _, field := range call.Fields {
			s.fillOperand(&s.Operands[field.Operand], bind)
		}
	case vm.OpShell:
		s.addShell(strings.Join(s.Operands[in.A].Args[0].Path, pathSeparator), route)
	}
}

func (s *sampler) addAudience(audience *vm.AudienceExpr, bind binding, route choice) {
	for i := range audience.Selectors {
		s.fillSelector(&audience.Selectors[i], bind)
	}
	for _, index := range audience.Readers {
		slot, view, wrap, ok := s.slotOf(&s.Operands[index], bind)
		if !ok {
			continue
		}
		s.fill(slot, wrap(sampleReader))
		for _, reader := range s.readers {
			if reader[0] != '@' || view == vm.ViewReader {
				to := maps.Clone(route)
				to[slot] = wrap(reader)
				s.routes = append(s.routes, to)
			}
		}
	}
}

func (s *sampler) throughFields(call *vm.ActCall) binding {
	return func(arg *vm.Arg, view vm.View) (string, vm.View, func(any) any, bool) {
		field := s.field(call, strings.Join(arg.Path, "."))
		if field == nil || len(field.Args) == 0 {
			return "", 0, nil, false
		}
		return asWritten(&field.Args[0], cmp.Or(field.View, view))
	}
}

// addShell spells the commonest acts as commands.
func (s *sampler) addShell(slot string, route choice) {
	s.fill(slot, "true")
	for _, command := range sampleCommands {
		s.routes = append(s.routes, choice{slot: command})
	}
	for _, form := range []struct{ act, field, start string }{
		{"read", "path", "cat "}, {"write", "path", "touch "}, {"fetch", "host", "curl https://"}, {"send_host", "host", "curl https://"},
	} {
		for _, index := range s.ActRules(form.act) {
			s.addRule(index, func(arg *vm.Arg, view vm.View) (string, vm.View, func(any) any, bool) {
				return slot, view, func(v any) any {
					text, _ := v.(string)
					return form.start + "'" + text + "'"
				}, slices.Equal(arg.Path, []string{form.field})
			}, route)
		}
	}
}

func ordinaryValue(view vm.View) any {
	switch view {
	case vm.ViewPath:
		return sampleCwd + "/notes.txt"
	case vm.ViewScheme, vm.ViewHost, vm.ViewURLPath:
		return sampleURL
	case vm.ViewEmails, vm.ViewReader:
		return sampleReader
	}
	return "x"
}

// argumentFor returns an argument that a view reads as text.
func argumentFor(view vm.View, text string) string {
	switch view {
	case vm.ViewScheme:
		return text + strings.TrimPrefix(sampleURL, "https")
	case vm.ViewHost:
		return "https://" + text + "/"
	case vm.ViewURLPath:
		return sampleURL + strings.TrimPrefix(text, "/")
	}
	return text
}

// instance returns a text that a pattern matches.
func instance(pattern string, view vm.View) string {
	if view != vm.ViewPath {
		return fillPattern(pattern, "x", view == vm.ViewURLPath)
	}
	first, rest, _ := strings.Cut(vm.AnchorPattern(pattern), "/")
	start := map[string]string{"~": sampleHome, ".": sampleCwd, "**": sampleCwd}[first]
	for _, place := range samplePlaces {
		if place.Name == first {
			start = place.Path
		}
	}
	if rest == "" {
		return cmp.Or(start, "/")
	}
	return start + "/" + fillPattern(rest, "x", true)
}

// fillPattern writes filler for each run of stars and, in a path, one character for each ?.
func fillPattern(pattern, filler string, isPath bool) string {
	var text []byte
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\' && i+1 < len(pattern):
			i++
			text = append(text, pattern[i])
		case c == '*':
			if !strings.HasPrefix(pattern[i+1:], "*") {
				text = append(text, filler...)
			}
		case c == '?' && isPath:
			text = append(text, filler[0])
		default:
			text = append(text, c)
		}
	}
	return string(text)
}

// example returns a value that is likely to be valid.
func (s shape) example() any {
	number := func(key string) float64 { n, _ := s[key].(float64); return n }
	if members, _ := s["enum"].([]any); len(members) > 0 {
		return members[0]
	} else if s["const"] != nil {
		return s["const"]
	}
	const longest = 1000
	switch s["type"] {
	case "object":
		object := map[string]any{}
		required, _ := s["required"].([]any)
		for _, name := range required {
			name, _ := name.(string)
			object[name] = shapeOf(shapeOf(s["properties"])[name]).example()
		}
		return object
	case "array":
		return slices.Repeat([]any{shapeOf(s["items"]).example()}, int(min(max(number("minItems"), 1), 2)))
	case "string":
		return strings.Repeat("x", int(min(max(number("minLength"), 1), longest)))
	case "boolean":
		return false
	}
	if s["minimum"] == nil && s["exclusiveMinimum"] == nil && s["maximum"] != nil {
		return min(number("maximum"), 1)
	}
	return cmp.Or(s["minimum"], any(number("exclusiveMinimum")+1))
}

// namedReaders lists the readers and groups that deltas and the starting label name.
func (a *Analysis) namedReaders() (entries []string) {
	for _, audience := range append([]vm.AudienceExpr{{Static: a.Start.Audience}}, a.Audiences...) {
		for atom := range audience.Static.Clause().Atoms() {
			if atom.Level() == vm.NoLevel {
				entries = append(entries, atom.String())
			}
		}
	}
	return sortedSet(entries)
}
