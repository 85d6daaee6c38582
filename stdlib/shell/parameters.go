package shell

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"

	"github.com/appa-lang/appa/stdlib/shell/program"
)

// maxTrimmed bounds the values from which a pattern is trimmed; longer ones become unknown.
const maxTrimmed = 512

// parameter returns the value of $name or ${name…}.
func (r *reader) parameter(p *syntax.ParamExp, s state) string {
	if p.Param == nil {
		r.giveUp()
		return program.Any
	}
	from, name := len(r.accesses), p.Param.Value
	value := r.lookup(s, name)
	whole := name == "@"
	if index, isWord := p.Index.(*syntax.Word); isWord && (index.Lit() == "@" || index.Lit() == "*") {
		whole = index.Lit() == "@"
	} else if p.Index != nil {
		r.arithmetic(p.Index, s)
		value = program.Any
	}
	if !whole && strings.Contains(value, program.Gap) {
		value = program.Any
	}
	switch {
	case p.Length:
		r.forgetVariables(from)
		return program.Number
	case p.Excl && p.Names == 0 && p.Index == nil:
		r.evaluate(value, s)
		r.readVariable(value)
	case p.Slice != nil:
		r.arithmetic(p.Slice.Offset, s)
		r.arithmetic(p.Slice.Length, s)
	case p.Repl != nil:
		old, with := r.text(p.Repl.Orig, s), r.text(p.Repl.With, s)
		if old != "" && !program.Marked(value+old) && !strings.ContainsAny(old+with, `*?[\#%&(~`) && len(value)+len(with) <= maxTrimmed {
			if p.Repl.All {
				return strings.ReplaceAll(value, old, with)
			}
			return strings.Replace(value, old, with, 1)
		}
	case p.Exp != nil:
		return r.operate(p, value, from, s)
	case !p.Excl:
		return value
	}
	return program.Any
}

func (r *reader) operate(p *syntax.ParamExp, value string, from int, s state) string {
	if p.Exp.Op == syntax.AlternateUnset || p.Exp.Op == syntax.AlternateUnsetOrNull {
		r.forgetVariables(from)
	}
	operand := r.text(p.Exp.Word, s)
	set := value != "" && !strings.Contains(value, program.Any)
	switch p.Exp.Op {
	case syntax.AssignUnset, syntax.AssignUnsetOrNull:
		if set {
			return value
		}
		r.assign(s, p.Param.Value, operand, false)
		r.unsettle(p.Param.Value, program.Any)
	case syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.ErrorUnset, syntax.ErrorUnsetOrNull:
		if set {
			return value
		}
	case syntax.RemSmallPrefix, syntax.RemLargePrefix, syntax.RemSmallSuffix, syntax.RemLargeSuffix:
		// Only a pattern without quotes keeps the meaning of its wildcards in operand.
		if p.Exp.Word != nil && p.Exp.Word.Lit() == operand && !program.Marked(value+operand) && len(value) <= maxTrimmed &&
			r.spend(stepCost+(len(value)+len(operand))*patternCost+len(value)*len(value)*len(operand)/16) {
			return trim(value, operand, p.Exp.Op)
		}
	case syntax.OtherParamOps:
		if operand == "P" {
			r.giveUp() // a prompt string runs its substitutions
		}
	}
	return program.Any
}

func trim(value, glob string, op syntax.ParExpOperator) string {
	source, err := pattern.Regexp(glob, pattern.EntireString)
	if err != nil || len(glob) > maxTrimmed || strings.Contains(glob, "(") {
		return program.Any
	}
	matcher, err := regexp.Compile(source)
	if err != nil {
		return program.Any
	}
	for i := range len(value) + 1 {
		if op == syntax.RemLargePrefix || op == syntax.RemSmallSuffix {
			i = len(value) - i
		}
		cut, kept := value[:i], value[i:]
		if op == syntax.RemSmallSuffix || op == syntax.RemLargeSuffix {
			cut, kept = kept, cut
		}
		if matcher.MatchString(cut) {
			return kept
		}
	}
	return value
}

// arithmetic follows the expansions and assignments inside an arithmetic expression.
func (r *reader) arithmetic(expression syntax.Node, s state) {
	if expression == nil {
		return
	}
	assigned := func(target syntax.ArithmExpr) {
		if word, isWord := target.(*syntax.Word); isWord && syntax.ValidName(word.Lit()) {
			r.assign(s, word.Lit(), program.Number, false)
			r.unsettle(word.Lit(), program.Number)
		} else {
			r.giveUp()
		}
	}
	syntax.Walk(expression, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.BinaryArithm:
			if op := node.Op.String(); strings.HasSuffix(op, "=") && op != "==" && op != "!=" && op != "<=" && op != ">=" {
				assigned(node.X)
			}
		case *syntax.UnaryArithm:
			if node.Op == syntax.Inc || node.Op == syntax.Dec {
				assigned(node.X)
			}
		case *syntax.Word:
			r.evaluate(r.text(node, s), s)
			return false
		}
		return r.spend(partCost)
	})
}

// evaluate judges text that the shell takes for an arithmetic expression: a
// name in it is looked up and evaluated in turn, and a subscript runs code.
func (r *reader) evaluate(text string, s state) {
	for range 8 {
		if !syntax.ValidName(text) {
			break
		}
		if _, bound := s.get(text); !bound {
			r.lookup(s, text)
			return
		}
		text = r.lookup(s, text)
	}
	switch {
	case strings.Contains(text, program.Any):
		r.runs(program.RunsProject, "sh", s) // text from a file or a program
	case strings.Trim(strings.ReplaceAll(text, program.Number, ""), "0123456789+-*/%(). \n"+program.Token) != "":
		r.giveUp()
	}
}

// test follows the expansions inside [[ … ]].
func (r *reader) test(expression syntax.TestExpr, s state) {
	operand := func(side syntax.TestExpr, evaluated bool) {
		if word, isWord := side.(*syntax.Word); isWord && evaluated {
			r.evaluate(r.text(word, s), s)
		} else {
			r.test(side, s)
		}
	}
	if !r.spend(partCost) {
		return
	}
	switch node := expression.(type) {
	case *syntax.Word:
		r.text(node, s)
	case *syntax.ParenTest:
		r.test(node.X, s)
	case *syntax.UnaryTest:
		from := len(r.accesses)
		operand(node.X, node.Op == syntax.TsVarSet || node.Op == syntax.TsRefVar)
		if node.Op == syntax.TsEmpStr || node.Op == syntax.TsNempStr || node.Op == syntax.TsVarSet {
			r.forgetVariables(from)
		}
	case *syntax.BinaryTest:
		numeric := strings.Contains(" -eq -ne -lt -le -gt -ge ", " "+node.Op.String()+" ")
		operand(node.X, numeric)
		operand(node.Y, numeric)
	}
}
