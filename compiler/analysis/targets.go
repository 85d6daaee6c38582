package analysis

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/appa-lang/appa/lang"
	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/glob"
)

// target is a class of tools that the policy treats alike: one id, or the ids
// that fit a pattern and that no rule names in full.
type target struct {
	name    string // as a rule or the user wrote it
	pattern string // with three segments
	members []member

	ways []outcome
}

// member is a rule that covers a target or, if optional, some of its tools on some hosts.
type member struct {
	rule     uint32
	optional bool
}

// otherTools names the target of the rule for unknown tools.
const otherTools = "any other tool"

// spelling is a name in a rule, as a pattern with three segments.
type spelling struct {
	pattern string
	head    string // up to its first *, if it has one
	member
}

// catalog finds the rules of a target without trying each.
type catalog struct {
	exact                map[string][]member
	patterns             map[string][]spelling // by patternKey, sorted by head
	serverKeys, toolKeys []string
	unknown              []member
	targets              []*target
}

// spell returns what a name covers. A bare name covers MCP tools only on some hosts.
func spell(name string) (pattern, onSomeHosts string) {
	if strings.Contains(name, "/") {
		return name, ""
	}
	return "host/*/" + name, "mcp/*/" + name
}

// patternKey files a pattern under its server or else its tool, if either is literal.
func patternKey(pattern string) string {
	for _, key := range []string{path.Dir(pattern), path.Base(pattern)} {
		if !strings.Contains(key, "*") {
			return key
		}
	}
	return ""
}

func (a *Analysis) index() *catalog {
	if a.catalog != nil {
		return a.catalog
	}
	c := &catalog{exact: map[string][]member{}, patterns: map[string][]spelling{}}
	var names []string
	for i, r := range a.Rules {
		if r.Kind == vm.RuleUnknown {
			c.unknown = append(c.unknown, member{rule: uint32(i)})
		}
		if r.Kind != vm.RuleTool {
			continue
		}
		names = append(names, r.Names...)
		for _, name := range r.Names {
			pattern, onSomeHosts := spell(name)
			c.add(pattern, member{rule: uint32(i)})
			c.add(onSomeHosts, member{uint32(i), true})
		}
	}
	for key, spellings := range c.patterns {
		slices.SortFunc(spellings, func(s, t spelling) int { return strings.Compare(s.head, t.head) })
		if strings.Contains(key, "/") {
			c.serverKeys = append(c.serverKeys, key)
		} else {
			c.toolKeys = append(c.toolKeys, key)
		}
	}
	for _, name := range sortedSet(names) {
		c.targets = append(c.targets, c.named(name)...)
	}
	if len(c.unknown) > 0 {
		c.targets = append(c.targets, &target{name: otherTools, pattern: "mcp/other/*"})
	}
	a.catalog = c
	return c
}

func (c *catalog) add(pattern string, m member) {
	if strings.Contains(pattern, "*") {
		c.patterns[patternKey(pattern)] = append(c.patterns[patternKey(pattern)], spelling{pattern, headOf(pattern), m})
	} else if pattern != "" {
		c.exact[pattern] = append(c.exact[pattern], m)
	}
}

func (c *catalog) named(name string) []*target {
	pattern, onSomeHosts := spell(name)
	targets := []*target{{name: name, pattern: pattern, members: c.members(pattern, false)}}
	if onSomeHosts != "" {
		targets = append(targets, &target{name: name, pattern: onSomeHosts, members: c.members(onSomeHosts, true)})
	}
	return targets
}

func (c *catalog) members(pattern string, bareCoversMCP bool) []member {
	members := slices.Clone(c.exact[pattern])
	keys := []string{"", path.Dir(pattern), path.Base(pattern)}
	if strings.Contains(keys[1], "*") {
		keys = append(keys, c.serverKeys...)
	}
	if strings.Contains(keys[2], "*") {
		keys = append(keys, c.toolKeys...)
	}
	for _, key := range keys {
		for _, s := range startingAlike(c.patterns[key], headOf(pattern)) {
			if overlap(s.pattern, pattern) {
				// A pattern's * is matched as a character, which only another * can take in.
				members = append(members, member{s.rule, s.optional && !bareCoversMCP || !glob.Match(glob.Path, s.pattern, pattern)})
			}
		}
	}
	slices.SortFunc(members, func(m, n member) int { return cmp.Or(cmp.Compare(m.rule, n.rule), count(m.optional)-count(n.optional)) })
	return slices.CompactFunc(members, func(m, n member) bool { return m.rule == n.rule })
}

func headOf(pattern string) string {
	head, _, _ := strings.Cut(pattern, "*")
	return head
}

// startingAlike returns the spellings whose head starts with this one, or is a start of it. No others can overlap it.
func startingAlike(sorted []spelling, head string) (alike []spelling) {
	for size := 0; size <= len(head) && len(sorted) > 0; size++ {
		at, _ := slices.BinarySearchFunc(sorted, head[:size], func(s spelling, start string) int { return strings.Compare(s.head, start) })
		for sorted = sorted[at:]; len(sorted) > 0 && (sorted[0].head == head[:size] || strings.HasPrefix(sorted[0].head, head)); sorted = sorted[1:] {
			alike = append(alike, sorted[0])
		}
	}
	return alike
}

func count(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// overlap reports whether some id fits both patterns.
func overlap(p, q string) bool {
	return slices.EqualFunc(strings.Split(p, "/"), strings.Split(q, "/"), func(p, q string) bool {
		pStar, qStar := strings.IndexByte(p, '*'), strings.IndexByte(q, '*')
		switch {
		case pStar < 0 && qStar < 0:
			return p == q
		case pStar < 0:
			return glob.Match(glob.Text, q, p)
		case qStar < 0:
			return glob.Match(glob.Text, p, q)
		}
		pEnd, qEnd := p[strings.LastIndexByte(p, '*')+1:], q[strings.LastIndexByte(q, '*')+1:]
		return (strings.HasPrefix(p, q[:qStar]) || strings.HasPrefix(q, p[:pStar])) && (strings.HasSuffix(pEnd, qEnd) || strings.HasSuffix(qEnd, pEnd))
	})
}

// id returns one tool of the target.
func (t *target) id() string {
	id := t.pattern
	if rest, ok := strings.CutPrefix(id, "*/"); ok {
		id = "mcp/" + rest
	}
	return strings.ReplaceAll(strings.Replace(id, "host/*/", "host/claude-code/", 1), "*", "any")
}

// End is where a flow starts or ends: the calls of some tools, or those that take a branch with a tag.
type End struct {
	Tools []string // ids, patterns or bare names
	Tag   string
}

func (e End) String() string {
	if e.Tag != "" {
		return "tag " + e.Tag
	}
	return strings.Join(e.Tools, ", ")
}

// unknownEnd is the error for an end that picks out no call, of which anything could be proved.
func unknownEnd(kind, name string, known []string) error {
	return errors.New(strings.TrimSuffix(fmt.Sprintf("no rule has the %s %q; %s", kind, name, lang.Suggest(name, known)), "; "))
}

func (a *Analysis) targetsOf(end End) ([]*target, error) {
	c := a.index()
	if end.Tag != "" {
		if tag := slices.Index(a.Tags, end.Tag); tag < 0 || !a.has(vm.OpTag, uint32(tag)) {
			return nil, unknownEnd("tag", end.Tag, a.Tags)
		}
		return c.targets, nil
	}
	var all []*target
	for _, name := range end.Tools {
		targets := c.covering(name)
		if len(targets) == 0 {
			known := map[string]bool{}
			for _, t := range c.targets {
				known[t.name], known[path.Base(t.name)] = true, true
			}
			return nil, unknownEnd("tool", name, slices.Sorted(maps.Keys(known)))
		}
		all = append(all, targets...)
	}
	return all, nil
}

// covering returns the targets that hold the tools of a name. A bare name means the tools of that name that rules speak of.
func (c *catalog) covering(name string) (targets []*target) {
	isBare, pattern := !strings.Contains(name, "/"), glob.Compile(glob.Path, name)
	for _, t := range c.targets {
		switch {
		case t.name == otherTools:
		case isBare && pattern.Match(path.Base(t.name)),
			!isBare && !strings.Contains(t.pattern, "*") && pattern.Match(t.pattern):
			targets = append(targets, t)
		}
	}
	if len(targets) > 0 && !strings.Contains(name, "*") {
		return targets
	}
	for _, t := range c.named(name) {
		if len(t.members) > 0 || len(c.unknown) > 0 && !strings.HasPrefix(name, "agent/") {
			targets = append(targets, t)
		}
	}
	return targets
}

// rulesOf lists the rules that may run for a target's own part of a call.
func (a *Analysis) rulesOf(t *target) []member {
	if !slices.ContainsFunc(t.members, func(m member) bool { return !m.optional && !a.Rules[m.rule].Override }) {
		return slices.Concat(t.members, a.unknownFor(t))
	}
	return t.members
}

func (a *Analysis) unknownFor(t *target) []member {
	if strings.HasPrefix(t.pattern, "agent/") {
		return nil
	}
	return a.index().unknown
}

func (a *Analysis) actMembers(act string) (members []member) {
	for _, index := range a.ActRules(act) {
		members = append(members, member{rule: index})
	}
	return members
}
