package vm

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// verifier keeps the first broken rule. All that the machine and the planner
// index without a check is checked here.
type verifier struct {
	*Tables
	err error
}

func (v *verifier) need(ok bool, what string) bool {
	if !ok && v.err == nil {
		v.err = errors.New(what)
	}
	return ok
}

func within[T any](table []T, indices ...uint32) bool {
	return !slices.ContainsFunc(indices, func(i uint32) bool { return uint64(i) >= uint64(len(table)) })
}

func (t *Tables) verify() error {
	v := verifier{Tables: t}
	v.need(len(t.Ranks) >= 1 && len(t.Ranks) <= 256, "there are not 1 to 256 trust ranks")
	v.need(t.Narrowing >= NarrowSilent && t.Narrowing <= NarrowOffer, "the narrowing rule is unknown")
	v.label(t.Start)
	if t.Children != nil && t.Children.Default != nil {
		v.optional(t.Children.Default.Trust, t.Children.Default.Audience)
	}
	v.need(len(t.Sites) > 0, "there are no source positions")
	for i, site := range t.Sites {
		v.need(i == 0 || within(t.Files, site.File), "a position names no file")
	}
	v.values()
	v.services()
	if v.err != nil {
		return v.err
	}
	owned := make([]bool, len(t.Code))
	for i := range t.Rules {
		if v.rule(&t.Rules[i], owned); v.err != nil {
			return fmt.Errorf("rule %d: %w", i, v.err)
		}
	}
	v.need(!slices.Contains(owned, false), "some code belongs to no rule")
	return v.err
}

func (v *verifier) label(l Label) { v.optional(&l.Trust, &l.Audience) }

func (v *verifier) optional(rank *Rank, audience *Audience) {
	v.need(rank == nil || within(v.Ranks, uint32(*rank)), "a rank is out of range")
	if audience != nil {
		v.need(strings.Count(string(*audience), string(clauseEnd)) <= 1 && audience.Valid(), "an audience is not one clause in normal form")
	}
}

func (v *verifier) constant(c *Constant) {
	v.need(c == nil || c.Kind >= KindFalse && c.Kind <= KindString, "a constant is no string, number or boolean")
}

func (v *verifier) selector(s *Selector) {
	v.need(printable(s.Provider) && len(s.Segments) > 0, "a selector is empty")
	for _, segment := range s.Segments {
		if segment.Arg != nil {
			v.constant(segment.Arg.Default)
		} else {
			v.need(printable(segment.Text), "a selector has an empty segment")
		}
	}
}

func (v *verifier) values() {
	for i := range v.Constants {
		v.constant(&v.Constants[i])
	}
	for _, o := range v.Operands {
		for _, arg := range o.Args {
			v.constant(arg.Default)
		}
		switch o.View {
		case ViewFact:
			if v.need(o.Selector != nil, "a fact has no selector") {
				v.selector(o.Selector)
			}
		case ViewAdapter, ViewEmails:
		default:
			v.need(o.View < viewCount && len(o.Args) == 1, "an operand is malformed")
		}
	}
	for i := range v.Audiences {
		a := &v.Audiences[i]
		v.optional(nil, &a.Static)
		for j := range a.Selectors {
			v.selector(&a.Selectors[j])
		}
		v.need(within(v.Operands, a.Readers...), "an audience names no operand")
	}
	for _, limit := range v.Limits {
		v.need(within(v.Effects, limit.Effect) && limit.Window >= 0, "a limit is malformed")
	}
	for _, act := range v.Acts {
		for _, field := range act.Fields {
			v.need(within(v.Operands, field.Operand), "an act's field names no operand")
		}
	}
}

func (v *verifier) services() {
	selectors := slices.Concat(v.Self, v.Internal)
	for _, g := range v.Groups {
		v.need(g.Within <= Internal, "a group lies within no level")
		selectors = append(selectors, g.From...)
	}
	for _, selector := range selectors {
		v.need(strings.Contains(selector, ":"), "a selector names no provider")
	}
	for _, a := range v.Authorities {
		v.optional(a.Trust, a.Audience)
		v.need(within(v.Tags, a.Tags...) && within(v.Effects, a.Effects...) && within(v.Marks, a.Marks...) &&
			within(v.Sites, a.Site), "an authority is malformed")
	}
	for _, s := range v.Sanitizers {
		v.label(s.From)
		v.label(s.To)
		v.need(within(v.Tags, s.Tags...) && within(v.Sites, s.Site) && (!s.Input || !s.OnTrust), "a sanitizer is malformed")
	}
	for _, a := range v.Annotators {
		for _, rank := range a.Ranks {
			v.optional(&rank, nil)
		}
		v.need(within(v.Audiences, a.Audiences) && within(v.Marks, a.Marks...) && within(v.Effects, a.Effects...) &&
			within(v.Sites, a.Site), "an annotator is malformed")
		v.need(a.Otherwise == nil || within(v.Rules, *a.Otherwise) && v.Rules[*a.Otherwise].Kind == RuleOtherwise &&
			!v.Rules[*a.Otherwise].Override, "an annotator's fallback is no rule")
	}
}

// chain is an open If.
type chain struct {
	caseAt int   // the open Case, or -1
	dones  []int // waiting for the EndIf
	total  bool  // the last case was on the constant true
}

// rule holds code to the shapes in op.go, from which it follows that the stack
// neither underflows nor outgrows MaxDepth on any path, and that every path returns.
func (v *verifier) rule(r *Rule, owned []bool) {
	v.need(r.Kind <= RuleOtherwise && within(v.Sites, r.Site), "its kind or position is unknown")
	var chains []chain
	skips := map[int]int{} // a skip's target, and the stack's depth there
	depth, guarded := 0, r.Override
	for pc := int(r.Entry); v.err == nil; pc++ {
		if !v.need(pc < len(v.Code) && !owned[pc], "it does not end, or shares code") {
			return
		}
		owned[pc] = true
		in := v.Code[pc]
		v.operands(r, in)
		if want, ok := skips[pc]; ok {
			v.need(depth == want, "a skip changes the stack")
			delete(skips, pc)
		}
		var top *chain
		if len(chains) > 0 {
			top = &chains[len(chains)-1]
		}
		inBody := !guarded && (top == nil || top.caseAt >= 0)
		if in.Op < OpTrue || in.Op > OpSkipTrue {
			v.need(len(skips) == 0, "a skip leaves its condition")
		}
		switch {
		case in.Op >= OpTrue && in.Op <= OpAtMost:
			depth++
			v.need(depth <= MaxDepth, "a condition is nested too deeply")
		case in.Op == OpNot:
			v.need(depth >= 1, "the stack underflows")
		case in.Op == OpAnd || in.Op == OpOr:
			depth--
			v.need(depth >= 1, "the stack underflows")
		case in.Op == OpSkipFalse || in.Op == OpSkipTrue:
			want, seen := skips[int(in.A)]
			v.need(depth >= 1 && int(in.A) > pc && (!seen || want == depth), "a skip is malformed")
			skips[int(in.A)] = depth
		case in.Op == OpGuard:
			v.need(guarded && depth == 1, "a guard is out of place")
			depth, guarded = 0, false
		case in.Op == OpIf:
			chains = append(chains, chain{caseAt: -1})
			v.need(inBody && depth == 0 && len(chains) <= MaxDepth, "a branch is out of place or nested too deeply")
		case in.Op == OpCase:
			if v.need(top != nil && top.caseAt < 0 && depth == 1, "a case is out of place") {
				depth, top.caseAt = 0, pc
				top.total = v.Code[pc-1].Op == OpTrue && (v.Code[pc-2].Op == OpIf || v.Code[pc-2].Op == OpDone)
			}
		case in.Op == OpDone:
			if v.need(top != nil && top.caseAt >= 0 && depth == 0 && int(v.Code[top.caseAt].A) == pc+1, "a case does not jump past its body") {
				top.caseAt, top.dones = -1, append(top.dones, pc)
			}
		case in.Op == OpEndIf:
			if v.need(top != nil && top.caseAt < 0 && depth == 0 && top.total, "a branch has no last case") {
				v.need(!slices.ContainsFunc(top.dones, func(at int) bool { return int(v.Code[at].A) != pc }), "a case does not jump to its branch's end")
				chains = chains[:len(chains)-1]
			}
		case in.Op == OpReturn:
			v.need(top == nil && depth == 0 && !guarded, "it returns too early")
			return
		default:
			v.need(inBody && depth == 0, "a statement is out of place")
		}
	}
}

func (v *verifier) operands(r *Rule, in Instr) {
	isView := func(view View) bool { return within(v.Operands, in.A) && v.Operands[in.A].View == view }
	inTool := r.Kind == RuleTool || r.Kind == RuleUnknown
	ok := true
	switch in.Op {
	case OpHas:
		ok = within(v.Operands, in.A)
	case OpIn:
		ok = within(v.Operands, in.A) && within(v.Lists, in.B)
	case OpLike:
		ok = isView(ViewPlain) && within(v.Lists, in.B)
	case OpEqual:
		ok = within(v.Operands, in.A) && within(v.Constants, in.B)
	case OpLess, OpAtMost:
		ok = within(v.Operands, in.A) && within(v.Constants, in.B) && v.Constants[in.B].Kind == KindNumber
	case OpDeltaTrust, OpNeedTrust:
		ok = within(v.Ranks, in.A)
	case OpNeedContains:
		ok = within(v.Audiences, in.A)
	case OpDeltaAudience:
		ok = within(v.Audiences, in.A) && len(v.Audiences[in.A].Readers) == 0
	case OpNeedWithin:
		ok = within(v.Audiences, in.A) && v.Audiences[in.A].IsStatic()
	case OpNeedEffect, OpNeedNoEffect, OpEffect:
		ok = within(v.Effects, in.A)
	case OpNeedLimit:
		ok = within(v.Limits, in.A)
	case OpNeedAttention:
		ok = within(v.Marks, in.A)
	case OpDeny, OpDescribe:
		ok = within(v.Strings, in.A)
	case OpTag:
		ok = within(v.Tags, in.A)
	case OpNarrowing:
		ok = in.A >= uint32(NarrowSilent) && in.A <= uint32(NarrowOffer)
	case OpSchema:
		ok = within(v.Schemas, in.A)
	case OpAnnotate:
		ok = within(v.Annotators, in.A) && r.Kind != RuleOtherwise
	case OpAct:
		ok = within(v.Acts, in.A) && inTool
	case OpShell:
		ok = isView(ViewPlain) && inTool
	case OpReads, OpWrites, OpScreens, OpExecutes:
		ok = isView(ViewPath)
	case OpSends:
		ok = isView(ViewPath) && slices.Contains(v.Marks, MarkPrivateFile)
	}
	if in.Op.IsRequirement() {
		ok = ok && (in.B == 0 || within(v.Grants, in.B-1))
	}
	if !ok || in.Op == OpFault || in.Op >= opCount || !within(v.Sites, in.Site) {
		v.need(false, fmt.Sprintf("the instruction %s %d %d is malformed or out of place", in.Op, in.A, in.B))
	}
}
