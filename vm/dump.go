package vm

import (
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Dump writes the tables for people to read.
func (p *Policy) Dump(w io.Writer) error {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	line("format    %d\nkey       %s", FormatVersion, p.Key)
	line("trust     %s", strings.Join(p.Ranks, " < "))
	line("start     %s\nnarrowing %s", p.Describe(p.Start), p.Narrowing)
	if p.Children != nil {
		line("children  default return: %t", p.Children.Default != nil)
	}
	for _, table := range []struct {
		name  string
		items []string
	}{{"effects", p.Effects}, {"marks", p.Marks}, {"tags", p.Tags}, {"self", p.Self}, {"internal", p.Internal}} {
		if len(table.items) > 0 {
			line("%-9s %s", table.name, strings.Join(table.items, ", "))
		}
	}
	for _, g := range p.Groups {
		line("group     %s from %s %s", g.Name, strings.Join(g.From, ", "), g.Within)
	}
	for _, s := range p.Sources {
		line("source    %s %s", s.Name, s.Via)
	}
	for _, a := range p.Authorities {
		line("authority %s %s  # %s", a.Name, a.Via, p.Position(a.Site))
	}
	for _, s := range p.Sanitizers {
		line("sanitizer %s %s %s  # %s", s.Name, p.DescribeMove(&s), s.Via, p.Position(s.Site))
	}
	for _, a := range p.Annotators {
		line("annotator %s %s  # %s", a.Name, a.Via, p.Position(a.Site))
	}
	if len(p.Programs) > 0 {
		line("programs  %d", len(p.Programs))
	}
	for i, rule := range p.Rules {
		head := [...]string{"tool", "unknown tool", "act", "otherwise"}[rule.Kind]
		if rule.Override {
			head = "override " + head
		}
		line("\n%s  # %s", strings.TrimSpace(head+" "+strings.Join(rule.Names, ", ")), p.Position(rule.Site))
		for offset, in := range p.RuleCode(uint32(i)) {
			line("%s", strings.TrimRight(fmt.Sprintf("  %04d  %-15s%s", int(rule.Entry)+offset, in.Op, p.operandText(in)), " "))
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// Describe returns a label in words.
func (t *Tables) Describe(l Label) string {
	return "trust " + t.Ranks[l.Trust] + ", audience " + l.Audience.String()
}

// DescribeMove returns what a sanitizer does to a label, in words.
func (t *Tables) DescribeMove(s *Sanitizer) string {
	if s.OnTrust {
		return "trust " + t.Ranks[s.From.Trust] + " -> " + t.Ranks[s.To.Trust]
	}
	return "audience " + s.From.Audience.String() + " -> " + s.To.Audience.String()
}

func (b Binding) String() string {
	switch {
	case b.URL != "":
		return "via url " + b.URL
	case b.Command != nil:
		return fmt.Sprintf("via command %q", b.Command)
	case b.Builtin != "":
		return "via builtin " + b.Builtin
	case b.Patterns != nil:
		return fmt.Sprintf("via patterns %q", b.Patterns)
	}
	return "unbound"
}

func (t *Tables) operandText(in Instr) string {
	switch in.Op {
	case OpHas, OpShell, OpReads, OpWrites, OpSends, OpScreens, OpExecutes:
		return t.Operands[in.A].String()
	case OpIn, OpLike:
		return fmt.Sprintf("%s %q", t.Operands[in.A], t.Lists[in.B])
	case OpEqual, OpLess, OpAtMost:
		return t.Operands[in.A].String() + " " + t.Constants[in.B].String()
	case OpSkipFalse, OpSkipTrue, OpCase, OpDone:
		return fmt.Sprintf("-> %04d", in.A)
	case OpDeltaTrust, OpNeedTrust:
		return t.Ranks[in.A]
	case OpDeltaAudience, OpNeedContains, OpNeedWithin:
		return t.audienceText(&t.Audiences[in.A])
	case OpNeedEffect, OpNeedNoEffect, OpEffect:
		return t.Effects[in.A]
	case OpNeedLimit:
		limit := t.Limits[in.A]
		return fmt.Sprintf("%s %d per %s", t.Effects[limit.Effect], limit.Count, limit.Window)
	case OpNeedAttention:
		return t.Marks[in.A]
	case OpDeny, OpDescribe:
		return strconv.Quote(t.Strings[in.A])
	case OpTag:
		return t.Tags[in.A]
	case OpNarrowing:
		return Narrowing(in.A).String()
	case OpSchema:
		return t.Schemas[in.A]
	case OpAnnotate:
		return t.Annotators[in.A].Name
	case OpAct:
		var fields []string
		for _, field := range t.Acts[in.A].Fields {
			fields = append(fields, field.Name+": "+t.Operands[field.Operand].String())
		}
		return t.Acts[in.A].Name + "(" + strings.Join(fields, ", ") + ")"
	}
	return ""
}

func (t *Tables) audienceText(e *AudienceExpr) string {
	entries := e.Static.Entries()
	for _, s := range e.Selectors {
		entries = append(entries, s.String())
	}
	for _, operand := range e.Readers {
		entries = append(entries, t.Operands[operand].String())
	}
	return "[" + strings.Join(entries, ", ") + "]"
}

func (o Operand) String() string {
	args := make([]string, len(o.Args))
	for i, arg := range o.Args {
		args[i] = arg.String()
	}
	switch o.View {
	case ViewFact:
		args = []string{o.Selector.String()}
	case ViewAdapter:
		return "adapter"
	}
	forms := [...]string{"%s", "path(%s)", "url(%s).scheme", "url(%s).host", "url(%s).path", "emails(%s)", "reader(%s)", "fact(%s)"}
	return fmt.Sprintf(forms[o.View], strings.Join(args, ", "))
}

func (a Arg) String() string {
	switch {
	case a.Default == nil:
		return "$" + argName(&a)
	case len(a.Path) == 0:
		return a.Default.String()
	}
	return "$" + argName(&a) + " ?? " + a.Default.String()
}

func (s Selector) String() string {
	segments := make([]string, len(s.Segments))
	for i, segment := range s.Segments {
		if segments[i] = segment.Text; segment.Arg != nil {
			segments[i] = segment.Arg.String()
		}
	}
	return "@" + s.Provider + ":" + strings.Join(segments, "/")
}

func (c Constant) String() string {
	if c.Kind == KindNumber {
		return strconv.FormatFloat(c.Number, 'g', -1, 64)
	}
	return string(scalar{kind: c.Kind, text: c.Text}.appendJSON(nil))
}
