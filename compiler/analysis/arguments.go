package analysis

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/lang"
	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/glob"
)

// Tool is an entry of an MCP server's tools/list.
type Tool struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	InputSchema jsontext.Value `json:"inputSchema"`
}

// ReadToolList reads a saved tools/list: the JSON-RPC reply, its result, or the list of tools alone.
func ReadToolList(data []byte) ([]Tool, error) {
	source, diags := lang.NewSource("", data)
	if source == nil {
		return nil, errors.New(diags[0].Msg)
	}
	type page struct {
		Tools      []Tool `json:"tools"`
		NextCursor string `json:"nextCursor"`
	}
	var list struct {
		page
		Result page `json:"result"`
	}
	var into any = &list
	if strings.HasPrefix(strings.TrimSpace(source.Text), "[") {
		into = &list.Tools
	}
	if err := json.Unmarshal([]byte(source.Text), into); err != nil {
		return nil, fmt.Errorf("not a tools/list reply: %w", err)
	}
	if list.NextCursor+list.Result.NextCursor != "" {
		return nil, errors.New(`this is one page of several; save the tools of all pages in one list, with no "nextCursor"`)
	}
	tools := append(list.Tools, list.Result.Tools...)
	if len(tools) == 0 || slices.ContainsFunc(tools, func(t Tool) bool { return t.Name == "" }) {
		return nil, errors.New(`not a tools/list reply: expected "tools", each with a "name"`)
	}
	return tools, nil
}

// Identify returns the input schemas of a server's tools that rules name, by canonical id. If
// the policy does not know the server, a tool stands for those of its name on any server.
func (a *Analysis) Identify(server string, tools []Tool) map[string][]byte {
	targets, schemas := a.index().targets, map[string][]byte{}
	known := slices.ContainsFunc(targets, func(t *target) bool { return strings.HasPrefix(t.pattern, "mcp/"+server+"/") })
	namesakes := map[string][]string{}
	for _, t := range targets {
		if !known && !strings.Contains(t.pattern, "*") {
			namesakes[path.Base(t.pattern)] = append(namesakes[path.Base(t.pattern)], t.pattern)
		}
	}
	for _, tool := range tools {
		for _, id := range append(namesakes[tool.Name], "mcp/"+server+"/"+tool.Name) {
			if named, _ := a.Covers(id, true); named {
				schemas[id] = tool.InputSchema
			}
		}
	}
	return schemas
}

// shape is a node of a server's JSON Schema, in any dialect. What it does not say for sure allows anything.
type shape map[string]any

func shapeOf(v any) shape {
	s, _ := v.(map[string]any)
	return s
}

// types returns the JSON types of a value or, if it is a list, of its elements; nil for any.
func (s shape) types() (types []string) {
	written, ok := s["type"].([]any)
	if !ok && s["type"] != nil {
		written = []any{s["type"]}
	}
	for _, t := range written {
		switch name, _ := t.(string); name {
		case "array":
			elements := shapeOf(s["items"]).types()
			if elements == nil {
				return nil
			}
			types = append(types, elements...)
		case "integer":
			types = append(types, "number")
		default:
			types = append(types, name)
		}
	}
	return types
}

func (s shape) element() shape {
	for s["items"] != nil {
		s = shapeOf(s["items"])
	}
	return s
}

// find returns the node of an argument or, if the schema rules it out, the object that lacks it and the missing name.
func (s shape) find(names []string) (node shape, missing string) {
	for _, name := range names {
		s = s.element()
		properties, listed := s["properties"].(map[string]any)
		if _, ok := properties[name]; ok {
			s = shapeOf(properties[name])
			continue
		}
		// Servers seldom close their objects, so only an explicit opening counts as one.
		open := !listed && (s.types() == nil || slices.Contains(s.types(), "object")) || s["additionalProperties"] != nil && s["additionalProperties"] != false
		if open || slices.ContainsFunc([]string{"anyOf", "oneOf", "allOf", "$ref", "patternProperties", "then"}, func(key string) bool { return s[key] != nil }) {
			return nil, ""
		}
		return s, name
	}
	return s, ""
}

// CheckTools holds rules to their tools' input schemas, given by canonical id, and reports arguments
// that a tool lacks and conditions that no valid call meets. An argument whose absence the author
// has allowed for is reported only if it fits none of the tools that its rule covers.
func (a *Analysis) CheckTools(inputSchemas map[string][]byte) (findings []Finding) {
	type subject struct {
		tool  string
		shape shape
	}
	covered := map[uint32][]subject{}
	for _, tool := range slices.Sorted(maps.Keys(inputSchemas)) {
		var s shape
		if json.Unmarshal(inputSchemas[tool], &s) != nil {
			continue // a schema that cannot be read rules nothing out
		}
		for _, rule := range a.RulesFor(tool, true) {
			covered[rule] = append(covered[rule], subject{tool, s})
		}
	}
	for _, rule := range slices.Sorted(maps.Keys(covered)) {
		// Where the rule covers tools that are not listed, an optional argument may be theirs.
		shared := slices.ContainsFunc(a.Rules[rule].Names, func(name string) bool {
			return !slices.ContainsFunc(covered[rule], func(s subject) bool {
				return path.Base(s.tool) == path.Base(name)
			})
		})
		for _, in := range a.RuleCode(rule) {
			for _, use := range a.argumentsOf(in) {
				var found []Finding
				for _, s := range covered[rule] {
					if msg, hint := a.misfit(in, use, s.tool, s.shape); msg != "" {
						found = append(found, Finding{in.Site, msg, hint})
					}
				}
				if !use.optional {
					findings = append(findings, found...)
				} else if len(found) == len(covered[rule]) && (!shared || len(found) > 1) {
					findings = append(findings, found[0])
				}
			}
		}
	}
	return slices.Compact(findings)
}

// argumentUse is an argument that an instruction reads.
type argumentUse struct {
	vm.Arg
	view vm.View
	// optional says that the author has allowed for its absence.
	optional bool
}

func (a *Analysis) argumentsOf(in vm.Instr) (uses []argumentUse) {
	addSelector := func(s *vm.Selector) {
		for _, segment := range s.Segments {
			if segment.Arg != nil {
				uses = append(uses, argumentUse{*segment.Arg, vm.ViewFact, segment.Arg.Default != nil})
			}
		}
	}
	add := func(index uint32) {
		operand := &a.Operands[index]
		for _, arg := range operand.Args {
			uses = append(uses, argumentUse{arg, operand.View, arg.Default != nil || len(operand.Args) > 1 || in.Op == vm.OpHas || in.Op == vm.OpLike})
		}
		if operand.Selector != nil {
			addSelector(operand.Selector)
		}
	}
	switch {
	case isTest(in.Op), vm.OpShell <= in.Op && in.Op <= vm.OpExecutes:
		add(in.A)
	case in.Op == vm.OpAct:
		for _, field := range a.Acts[in.A].Fields {
			add(field.Operand)
		}
	case in.Op == vm.OpDeltaAudience, in.Op == vm.OpNeedContains:
		for _, operand := range a.Audiences[in.A].Readers {
			add(operand)
		}
		for i := range a.Audiences[in.A].Selectors {
			addSelector(&a.Audiences[in.A].Selectors[i])
		}
	}
	return slices.DeleteFunc(uses, func(use argumentUse) bool { return len(use.Path) == 0 })
}

func (a *Analysis) misfit(in vm.Instr, use argumentUse, tool string, schema shape) (msg, hint string) {
	name, consequence := "$"+strings.Join(use.Path, "."), ""
	if isTest(in.Op) {
		consequence = ", so this can never match"
	}
	node, missing := schema.find(use.Path)
	if missing != "" {
		known := slices.Sorted(maps.Keys(shapeOf(node["properties"])))
		if hint = lang.Suggest(missing, known); hint == "" && len(known) > 0 {
			hint = "it has " + strings.Join(known, ", ")
		}
		return fmt.Sprintf("%s has no argument %s%s", tool, name, consequence), hint
	}
	want, types := "string", node.types()
	switch {
	case in.Op == vm.OpHas, use.view == vm.ViewFact, use.view == vm.ViewPlain && in.Op == vm.OpAct:
		return "", ""
	case use.view == vm.ViewPlain && isTest(in.Op) && in.Op != vm.OpIn && in.Op != vm.OpLike:
		want = typeOf(a.Constants[in.B].Kind)
	}
	if types != nil && !slices.Contains(types, want) {
		return fmt.Sprintf("the argument %s of %s is of type %s, not %s%s", name, tool, strings.Join(types, " or "), want, consequence), ""
	}
	members, _ := node.element()["enum"].([]any)
	if len(members) == 0 || want != "string" || use.view != vm.ViewPlain || !isTest(in.Op) {
		return "", ""
	}
	if use.Default != nil {
		members = append(slices.Clip(members), use.Default.Text)
	}
	if slices.ContainsFunc(members, func(member any) bool {
		text, _ := member.(string)
		if in.Op == vm.OpEqual {
			return text == a.Constants[in.B].Text
		}
		return slices.ContainsFunc(a.Lists[in.B], func(pattern string) bool { return glob.Match(glob.Text, pattern, text) })
	}) {
		return "", ""
	}
	return fmt.Sprintf("no value of the argument %s of %s passes this test%s", name, tool, consequence), "its values are " + jsonText(members)
}

func jsonText(v any) string {
	text, _ := json.Marshal(v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // maps, strings, finite numbers and booleans always encode
	return string(text)
}
