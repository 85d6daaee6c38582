package vm

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/appa-lang/appa/vm/glob"
)

// Policy is a verified .appab, ready to run. It is safe for concurrent use.
type Policy struct {
	*Tables
	Bytes []byte // the .appab
	Key   string // its SHA-256 in hex

	views Views
	// tools holds each id that a rule names in full, without and with BareCoversMCP.
	tools   [2]map[string]route
	acts    map[string]*program
	unknown *program
	// fallbacks holds the program of each RuleOtherwise.
	fallbacks map[uint32]*program

	exactRules, bareRules map[string][]uint32
	patterns              *glob.Set
	patternRules          []uint32

	mu       sync.RWMutex
	programs map[string]*program // by the rules they run

	// testAt numbers the distinct (op, operand, list) triples, by instruction.
	testAt   []uint32
	tests    []Instr
	lone     []*glob.Pattern // by list, for one that is a single pattern on plain text
	testsIn  []uint32        // how many, by rule
	usesLike []bool          // by rule

	plainKeys []plainKey // by operand
	// code is Code as it is run: an OpIf of one lone pattern and no else has its end in A, and any other has 0.
	code []Instr

	groups map[string]*Group
	probe  func() *matcher
}

// program is the rules that cover one tool or act.
type program struct {
	overrides, rules []uint32
	fewTests         bool
	matchers         func() []matcher // built on first use
}

// route leads from a tool to its program. It repeats all that the usual program says, which spares a cache miss.
type route struct {
	program *program
	only    body
	// straight says that only is all there is to run: one rule, no override, and no `like` with its second reading.
	straight, fewTests bool
}

func (p *Policy) routeTo(prog *program) route {
	if prog == nil || len(prog.rules) != 1 || len(prog.overrides) > 0 || p.usesLike[prog.rules[0]] {
		return route{program: prog}
	}
	return route{prog, p.bodyOf(prog.rules[0]), true, prog.fewTests}
}

// body is where a rule's statements start.
type body struct{ pc, site uint32 }

func (p *Policy) bodyOf(rule uint32) body { return body{p.Rules[rule].Entry, p.Rules[rule].Site} }

// Load verifies an .appab and indexes it.
func Load(appab []byte, link Linker) (*Policy, error) {
	t, err := decode(appab)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(appab)
	p := &Policy{Tables: t, Bytes: appab, Key: hex.EncodeToString(sum[:]), groups: map[string]*Group{}}
	if p.views, err = link(t); err != nil {
		return nil, fmt.Errorf("link the policy: %w", err)
	}
	for i := range t.Groups {
		p.groups[t.Groups[i].Name] = &t.Groups[i]
	}
	p.numberTests()
	p.indexShortCuts()
	p.indexRules()
	return p, nil
}

func (p *Policy) indexRules() {
	p.exactRules, p.bareRules = map[string][]uint32{}, map[string][]uint32{}
	p.programs, p.fallbacks = map[string]*program{}, map[uint32]*program{}
	actRules := map[string][]uint32{}
	var unknown []uint32
	var patterns []string
	for i, rule := range p.Rules {
		index := uint32(i)
		switch rule.Kind {
		case RuleUnknown:
			unknown = append(unknown, index)
		case RuleOtherwise:
			p.fallbacks[index] = p.programOf([]uint32{index}, nil)
		case RuleAct:
			for _, name := range rule.Names {
				actRules[name] = append(actRules[name], index)
			}
		case RuleTool:
			for _, name := range rule.Names {
				switch {
				case strings.Contains(name, "*"):
					patterns, p.patternRules = append(patterns, name), append(p.patternRules, index)
				case strings.Contains(name, "/"):
					p.exactRules[name] = append(p.exactRules[name], index)
				default:
					p.bareRules[name] = append(p.bareRules[name], index)
				}
			}
		}
	}
	p.patterns = glob.NewSet(glob.Path, patterns)
	p.unknown = p.programOf(unknown, nil)
	p.acts = make(map[string]*program, len(actRules))
	for name, rules := range actRules {
		p.acts[name] = p.programOf(rules, nil)
	}
	for i := range p.tools {
		p.tools[i] = make(map[string]route, len(p.exactRules))
		for id := range p.exactRules {
			p.tools[i][id] = p.routeTo(p.programOf(p.appendRules(nil, id, i == 1), nil))
		}
	}
}

func (p *Policy) appendRules(dst []uint32, tool string, bareCoversMCP bool) []uint32 {
	dst = p.patterns.AppendMatches(dst[:0], tool)
	bare := ""
	if strings.HasPrefix(tool, "host/") || bareCoversMCP && strings.HasPrefix(tool, "mcp/") {
		bare = tool[strings.LastIndexByte(tool, '/')+1:]
		dst = p.patterns.AppendMatches(dst, bare)
	}
	for i, pattern := range dst {
		dst[i] = p.patternRules[pattern]
	}
	return append(append(dst, p.exactRules[tool]...), p.bareRules[bare]...)
}

// programOf returns the shared program that runs these rules, or nil for none.
func (p *Policy) programOf(rules []uint32, scratch *[]byte) *program {
	if len(rules) == 0 {
		return nil
	}
	slices.Sort(rules)
	rules = slices.Compact(rules)
	if scratch == nil {
		scratch = new([]byte)
	}
	key := appendIndices((*scratch)[:0], rules)
	*scratch = key
	p.mu.RLock()
	prog := p.programs[string(key)]
	p.mu.RUnlock()
	if prog == nil {
		prog = p.newProgram(rules)
		p.mu.Lock()
		p.programs[string(key)] = prog
		p.mu.Unlock()
	}
	return prog
}

func appendIndices(dst []byte, indices []uint32) []byte {
	for _, index := range indices {
		dst = binary.AppendUvarint(dst, uint64(index))
	}
	return dst
}

func (p *Policy) newProgram(rules []uint32) *program {
	prog, tests := new(program), uint32(0)
	for _, rule := range rules {
		tests += p.testsIn[rule]
		prog.fewTests = tests <= fewTests
		if p.Rules[rule].Override {
			prog.overrides = append(prog.overrides, rule)
		} else {
			prog.rules = append(prog.rules, rule)
		}
	}
	prog.matchers = sync.OnceValue(func() []matcher { return p.buildMatchers(prog.all()) })
	return prog
}

func (prog *program) all() []uint32 {
	if prog == nil {
		return nil
	}
	return slices.Sorted(slices.Values(slices.Concat(prog.rules, prog.overrides)))
}

// RulesFor returns the tool rules that cover a canonical id, overrides included.
func (p *Policy) RulesFor(tool string, bareCoversMCP bool) []uint32 {
	return p.programOf(p.appendRules(nil, tool, bareCoversMCP), nil).all()
}

// ActRules returns the rules of an act, overrides included.
func (p *Policy) ActRules(act string) []uint32 { return p.acts[act].all() }

// Covers reports whether a rule names the tool and, if none does, whether an unknown-tool rule takes it.
func (p *Policy) Covers(tool string, bareCoversMCP bool) (named, byUnknownRule bool) {
	named = len(p.appendRules(nil, tool, bareCoversMCP)) > 0
	return named, !named && p.unknownFor(tool) != nil
}

// unknownFor leaves out agents: one that has no rule of its own is never started.
func (p *Policy) unknownFor(tool string) *program {
	if strings.HasPrefix(tool, "agent/") {
		return nil
	}
	return p.unknown
}

// RuleCode returns a rule's instructions, up to and with its OpReturn.
func (t *Tables) RuleCode(rule uint32) []Instr {
	code := t.Code[t.Rules[rule].Entry:]
	return code[:slices.IndexFunc(code, func(in Instr) bool { return in.Op == OpReturn })+1]
}

// Top returns the label that restricts nothing.
func (t *Tables) Top() Label { return Label{Rank(len(t.Ranks) - 1), Public} }

// Position returns a site as "file:line", or "" for the placeholder.
func (t *Tables) Position(site uint32) string { return string(t.AppendPosition(nil, site)) }

// AppendPosition appends t.Position(site).
func (t *Tables) AppendPosition(dst []byte, site uint32) []byte {
	if site == 0 || !within(t.Sites, site) {
		return dst
	}
	dst = append(append(dst, t.Files[t.Sites[site].File]...), ':')
	return strconv.AppendUint(dst, uint64(t.Sites[site].Line), 10)
}

// Group returns the declared group of that name, or nil.
func (p *Policy) Group(name string) *Group { return p.groups[name] }

// Source returns the source of that name, or nil.
func (t *Tables) Source(name string) *Source {
	for i := range t.Sources {
		if t.Sources[i].Name == name {
			return &t.Sources[i]
		}
	}
	return nil
}

// Resolves reports whether a group atom is a declared group or fits a source's template.
func (p *Policy) Resolves(atom Atom) bool {
	name, isGroup := atom.Group()
	provider, selector, qualified := strings.Cut(name, ":")
	if !isGroup || !qualified {
		return !isGroup || p.groups[name] != nil
	}
	source := p.Source(provider)
	return source != nil && slices.ContainsFunc(source.Selectors, func(t Template) bool { return t.Feeds != Self && t.Fits(selector) })
}

// Fits reports whether a selector has the template's segments, with any text for a <variable>.
func (t Template) Fits(selector string) bool {
	return slices.EqualFunc(strings.Split(t.Text, "/"), strings.Split(selector, "/"), func(want, got string) bool {
		return want == got || got != "" && strings.HasPrefix(want, "<") && strings.HasSuffix(want, ">")
	})
}
