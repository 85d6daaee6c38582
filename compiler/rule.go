package compiler

import (
	"encoding/binary"
	"slices"

	"github.com/appa-lang/appa/lang"
	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/schema"
)

const (
	sendPrefix = "send_"
	// markBlocked is the attention mark that nobody can give.
	markBlocked = "blocked"
)

var fileOps = map[string]vm.Op{
	"reads": vm.OpReads, "writes": vm.OpWrites, "sends": vm.OpSends, "screens": vm.OpScreens, "executes": vm.OpExecutes,
}

// scope is what a statement inherits from the blocks around it.
type scope struct {
	kind      vm.RuleKind
	depth     int
	grant     uint32 // an instruction's B
	schema    *schema.Schema
	described bool
	// foreign is set where a local battery sees the fields of other tools' acts.
	foreign bool
}

func (c *compiler) rule(d *lang.Rule) {
	rule := vm.Rule{Override: d.Override, Site: c.site(d.Pos, lang.Text(d))}
	if d.Override {
		c.checkOverride(d.Pos)
	}
	var s scope
	switch b := c.unit.battery; d.Kind {
	case lang.RuleTool:
		rule.Kind, rule.Names = vm.RuleTool, c.toolNames(d.Names...)
	case lang.RuleUnknown:
		rule.Kind = vm.RuleUnknown
		c.inRootPolicy(d.Pos, "a rule for unknown tools")
	default:
		rule.Kind = vm.RuleAct
		for _, name := range d.Names {
			act := c.word(name)
			if d.Kind == lang.RuleDestination {
				act, rule.Override = sendPrefix+act, true
			} else if b.fenced() && b.folder.shelf == onDisk && c.othersDo(b, act) {
				s.foreign = true
			}
			rule.Names = append(rule.Names, act)
		}
		slices.Sort(rule.Names)
		rule.Names = slices.Compact(rule.Names)
		if b.fenced() {
			c.checkBatteryAct(d)
		}
		// A destination overrides the default for every tool, and a local battery's source may name whom it likes.
		if d.Kind == lang.RuleDestination && b.fenced() && b.folder.shelf == onDisk && !c.units[0].inside(b) {
			c.diags.Warnf(d.Pos, "a local battery's destination is left out, as it would loosen other tools").
				Hint = "if you want it, move it to " + c.t.Files[0]
			return
		}
	}
	c.checkProviderRun(d.Body)
	c.emitRule(rule, d.If, d.Body, s)
}

func (c *compiler) emitRule(rule vm.Rule, guard *lang.Cond, body *lang.Block, s scope) {
	rule.Entry, s.kind = uint32(len(c.t.Code)), rule.Kind
	if rule.Override {
		c.conditionOrTrue(guard, s, rule.Site)
		c.put(vm.OpGuard, 0, 0, rule.Site)
	}
	c.block(body, s)
	c.put(vm.OpReturn, 0, 0, 0)
	c.t.Rules = append(c.t.Rules, rule)
}

func (c *compiler) conditionOrTrue(cond *lang.Cond, s scope, site uint32) {
	if cond == nil {
		c.put(vm.OpTrue, 0, 0, site)
	} else {
		c.condition(cond, s, site, 0)
	}
}

// checkProviderRun refuses what could only be enforced on a call that APPA never sees.
func (c *compiler) checkProviderRun(body *lang.Block) {
	isFlag := func(stmt lang.Stmt, name string) bool {
		flag, ok := stmt.(*lang.Flag)
		return ok && flag.Name == name
	}
	for stmt := range statements(body) {
		if isFlag(stmt, "provider_run") && !slices.Contains(body.Stmts, stmt) {
			c.errorf(lang.PosOf(stmt), "`provider_run` cannot depend on arguments").Hint = "a provider-run tool has no selector or condition"
		}
	}
	if !slices.ContainsFunc(body.Stmts, func(stmt lang.Stmt) bool { return isFlag(stmt, "provider_run") }) {
		return
	}
	for stmt := range statements(body) {
		switch stmt.(type) {
		case *lang.Requires, *lang.Limit, *lang.Annotate:
		default:
			if !isFlag(stmt, "confined") {
				continue
			}
		}
		c.errorf(lang.PosOf(stmt), "this cannot be enforced on a provider-run tool").Hint = "the model's provider runs it without asking; only its delta applies"
	}
}

func (c *compiler) block(block *lang.Block, s scope) {
	outer := s.grant
	for _, stmt := range block.Stmts {
		switch stmt := stmt.(type) {
		case *lang.Grantable:
			if s.grant != outer {
				c.errorf(stmt.Pos, "a block has one `grantable`")
			}
			s.grant = c.grant(stmt)
		case *lang.Description:
			s.described = true
		case *lang.Parameters:
			var err error
			if s.schema, err = schema.Parameters([]byte(stmt.Schema.Text)); err != nil {
				c.errorf(stmt.Schema.Pos, "%v", err)
			}
		}
	}
	for _, stmt := range block.Stmts {
		switch stmt := stmt.(type) {
		case *lang.If:
			c.branches(stmt, s)
		case *lang.Grantable:
		default:
			c.statement(stmt, s, c.site(lang.PosOf(stmt), lang.Text(stmt)))
		}
	}
}

// grant keys a grant by its text, which is all that the reviewer sees of it.
func (c *compiler) grant(g *lang.Grantable) uint32 {
	text, owner := c.word(g.Text), c.unit.battery
	if !owner.fenced() {
		owner = nil
	}
	if other, used := c.grantOwner[text]; used && other != owner {
		c.errorf(g.Text.Pos, "a battery shares the grant %q with rules outside it", text).Hint = "granting one would grant the other; change one text"
	}
	c.grantOwner[text] = owner
	return 1 + c.grants.intern(&c.t.Grants, text, text)
}

func (c *compiler) branches(stmt *lang.If, s scope) {
	if s.depth++; s.depth >= vm.MaxDepth {
		c.errorf(stmt.Pos, "branches are nested deeper than the limit of %d", vm.MaxDepth-1)
		return
	}
	c.put(vm.OpIf, 0, 0, 0)
	var ends []int
	branch := func(cond *lang.Cond, body *lang.Block, site uint32) {
		c.conditionOrTrue(cond, s, site)
		skip := c.put(vm.OpCase, 0, 0, site)
		c.block(body, s)
		ends = append(ends, c.put(vm.OpDone, 0, 0, 0))
		c.land(skip)
	}
	for _, next := range stmt.Cases {
		branch(next.Cond, next.Body, c.site(next.Pos, lang.Text(next)))
	}
	if stmt.Else != nil {
		branch(nil, stmt.Else, c.site(stmt.Else.Pos, "else"))
	} else {
		branch(nil, &lang.Block{}, 0)
	}
	for _, end := range ends {
		c.land(end)
	}
	c.put(vm.OpEndIf, 0, 0, 0)
}

func (c *compiler) statement(stmt lang.Stmt, s scope, site uint32) {
	put := func(op vm.Op, a uint32) { c.put(op, a, 0, site) }
	switch stmt := stmt.(type) {
	case *lang.Delta:
		if stmt.Trust != nil {
			put(vm.OpDeltaTrust, uint32(c.rank(stmt.Trust)))
		} else {
			put(vm.OpDeltaAudience, c.audience(stmt.Audience, withSelectors, s))
		}
	case *lang.Requires:
		c.requirement(stmt, s, site)
	case *lang.Limit:
		limit := vm.Limit{Effect: c.effect(c.word(stmt.Effect)), Count: uint32(stmt.Count.Value)}
		if stmt.Window != nil {
			limit.Window = stmt.Window.Value
		}
		c.put(vm.OpNeedLimit, c.limits.intern(&c.t.Limits, limit, limit), s.grant, site)
	case *lang.Effect:
		for _, name := range stmt.Names {
			c.checkOwnEffect(name)
			put(vm.OpEffect, c.effect(c.word(name)))
		}
	case *lang.Tag:
		for _, name := range stmt.Names {
			put(vm.OpTag, c.tag(c.word(name)))
		}
	case *lang.Deny:
		advice := ""
		if stmt.Advice != nil {
			advice = stmt.Advice.Text
		}
		put(vm.OpDeny, c.text(advice))
	case *lang.Flag:
		if stmt.Name == "confined" {
			put(vm.OpConfined, 0)
		} else {
			c.inToolRule(stmt.Pos, "provider_run", s)
			put(vm.OpProviderRun, 0)
		}
	case *lang.Narrowing:
		put(vm.OpNarrowing, uint32(narrowings[stmt.Rule]))
	case *lang.Parameters:
		c.inToolRule(stmt.Pos, "parameters", s)
		put(vm.OpSchema, c.schemas.intern(&c.t.Schemas, stmt.Schema.Text, stmt.Schema.Text))
	case *lang.Description:
		put(vm.OpDescribe, c.text(stmt.Text.Text))
	case *lang.Annotate:
		put(vm.OpAnnotate, c.annotate(stmt, s))
	case *lang.Shell:
		c.inToolRule(stmt.Pos, "does", s)
		put(vm.OpShell, c.argOperand(vm.ViewPlain, stmt.Command))
	case *lang.Does:
		c.inToolRule(stmt.Pos, "does", s)
		put(vm.OpAct, c.act(stmt, s))
	case *lang.FileUse:
		if stmt.Verb == "sends" {
			c.mark(vm.MarkPrivateFile)
		}
		put(fileOps[stmt.Verb], c.argOperand(vm.ViewPath, stmt.Path))
	default:
		c.errorf(lang.PosOf(stmt), "this statement cannot be compiled")
	}
}

func (c *compiler) inToolRule(pos lang.Pos, what string, s scope) {
	if s.kind != vm.RuleTool && s.kind != vm.RuleUnknown {
		c.errorf(pos, "`%s` belongs in a rule for tools", what)
	}
}

func (c *compiler) requirement(r *lang.Requires, s scope, site uint32) {
	need := func(op vm.Op, a uint32) { c.put(op, a, s.grant, site) }
	switch {
	case r.Trust != nil:
		need(vm.OpNeedTrust, uint32(c.rank(r.Trust)))
	case r.Contains != nil:
		if len(r.Contains.Entries) == 0 {
			c.errorf(r.Contains.Pos, "every audience contains nobody, so this requires nothing")
		}
		need(vm.OpNeedContains, c.audience(r.Contains, withReaders, s))
	case r.Within != nil:
		need(vm.OpNeedWithin, c.audience(r.Within, static, s))
	}
	for _, name := range r.Effects {
		need(vm.OpNeedEffect, c.effect(c.word(name)))
	}
	for _, name := range r.NoEffects {
		need(vm.OpNeedNoEffect, c.effect(c.word(name)))
	}
	for _, name := range r.Attention {
		if mark := c.mark(c.word(name)); name.Text == markBlocked {
			c.put(vm.OpDeny, c.text(""), 0, site)
		} else {
			need(vm.OpNeedAttention, mark)
		}
	}
}

func (c *compiler) act(does *lang.Does, s scope) uint32 {
	call := vm.ActCall{Name: c.word(does.Act)}
	key := appendKey(nil, call.Name)
	seen := map[string]bool{}
	for _, field := range does.Fields {
		if seen[field.Name.Text] {
			c.errorf(field.Name.Pos, "the field %s is given twice", field.Name.Text)
		}
		seen[field.Name.Text] = true
		operand := c.operand(field.Value, s)
		call.Fields = append(call.Fields, vm.Field{Name: field.Name.Text, Operand: operand})
		key = binary.AppendUvarint(appendKey(key, field.Name.Text), uint64(operand))
	}
	return c.acts.intern(&c.t.Acts, string(key), call)
}
