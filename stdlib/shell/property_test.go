package shell_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"

	"github.com/appa-lang/appa/stdlib/shell/disk"
	"github.com/appa-lang/appa/vm"
)

// In a wrapper, {} stands for the command and "{}" for it as one quoted word.
var wrappers = []string{
	"( {}\n)", "{ {}\n}", "true && { {}\n}", "false || { {}\n}", "{ {}\n} | cat", "{ {}\n} | rev", "{ {}\n} > /dev/null", "{ {}\n} &",
	"echo \"$( {}\n)\"", "v=$( {}\n)", "cat <( {}\n)", "if {}\nthen :; fi", "if false; then :; else {}\nfi", "while false; do {}\ndone",
	"for n in 1 2; do {}\ndone", "case x in y) {}\n;; esac", "wrapped() { {}\n}; wrapped", "wrapped() { {}\n}", "time { {}\n}", "! { {}\n}",
	`eval "{}"`, `bash -c "{}"`, `env A=1 sh -ec "{}"`, `sudo -u ana timeout 5 bash -c "{}"`, `nohup nice zsh -c "{}"`, `uv run sh -c "{}"`,
	`npx -y bash -c "{}"`, `echo 1 | xargs sh -c "{}"`, `bash <<< "{}"`, `trap "{}" EXIT`, `command exec sh -c "{}"`,
}

func wrap(wrapper, command string) string {
	if quoted, err := syntax.Quote(command, syntax.LangBash); err == nil && strings.Contains(wrapper, `"{}"`) {
		return strings.Replace(wrapper, `"{}"`, quoted, 1)
	}
	return strings.Replace(wrapper, "{}", command, 1)
}

// weakened names a way in which a contract is laxer than that of a part of its command, or "".
func weakened(part, whole []string) string {
	for _, word := range restrictions {
		if slices.Contains(part, word) && !slices.Contains(whole, word) {
			return "lost " + word
		}
	}
	if slices.Contains(part, "self") && !slices.Contains(part, "redact") && slices.Contains(whole, "redact") {
		return "gained redaction"
	}
	return ""
}

func TestWrappingAndChainingNeverWeaken(t *testing.T) {
	j, cases := defaultJudge(t), loadCases(t)
	// A command that goes first must leave the shell as it found it.
	chains := []string{"( %s\n); %s", "( %s\n) && { %s\n}", "( %s\n) || { %s\n}", "( %s\n) & %s", "%[2]s\n%[1]s"}
	for seed := range uint64(4000) {
		random := rand.New(rand.NewPCG(seed, 4))
		part := cases[random.IntN(len(cases))]
		whole := part.command
		for range 1 + random.IntN(3) {
			if random.IntN(3) == 0 {
				whole = fmt.Sprintf(chains[random.IntN(len(chains))], cases[random.IntN(len(cases))].command, whole)
			} else {
				whole = wrap(wrappers[random.IntN(len(wrappers))], whole)
			}
		}
		if how := weakened(part.want, j.command(whole)); how != "" {
			t.Fatalf("seed %d: %q %s in\n%s", seed, part.command, how, whole)
		}
	}
}

// The view must see whatever bash itself would run. The scripts nest
// kinds of quoting around one command, `mark`, which is a function that prints.
func TestSeesWhatBashRuns(t *testing.T) {
	program, err := exec.LookPath("bash")
	if err != nil {
		t.Skip("bash is not installed")
	}
	policy, err := compile("use claude-code\nprogram mark { does marked }\nprogram E {}\nact marked { delta trust suspicious }")
	j := newJudge(t, policy, err)
	seeds := []string{"$(mark)", "`mark`", "\nmark\n", ";mark;", "<(mark)"}
	contexts := []string{`'X'`, `"X"`, `$'X'`, `\X`, `\\X`, `\'X\'`, `\"X\"`, `'\'X`, "\\\nX", "\rX", " #X\n", " # \\\nX", "#X", "$X", "$\\\nX",
		"${v:-X}", "${n:+X}", "${n#X}", "${n/X}", "${n/1/X}", "${n:X}", "${n[X]}", "$((X))", "$[X]", "$(: X)", "`: X`", "{a,X}", "@(X)",
		"<<E\nX\nE\n", "<<'E'\nX\nE\n", "<<E\nE\\\n\nX\nE\n", "<<'E'\n\\\nE\nX\nE\n", "<<-E\n\tE\nX\nE\n", "<<\"E\"x\nEx\nX\nE\n",
		"$(: <<'E'\nE)\nX\nE\n)", "<<E\n$(: '\nE\nX\n')\nE\n", "<<E\n\\\nE\n'\nE\nX\n'", "$(: #)\nX)", "a\\\n#X", "$(:)#X", "\"\"#X",
		";v=X;", ";v[X]=1;", ";v=([X]=1);", ";[[ X ]];", ";[[ a =~ X ]];", ";[[ 1 -eq X ]];", ";((X));", ";case a in X) esac;"}
	var unseen []string
	random := rand.New(rand.NewPCG(1, 2))
	for len(unseen) < 800 {
		script := seeds[random.IntN(len(seeds))]
		for range 1 + random.IntN(4) {
			script = strings.Replace(contexts[random.IntN(len(contexts))], "X", script, 1)
		}
		if script = ": " + script; !slices.Contains(unseen, script) && !slices.Contains(j.command(script), "suspicious") {
			unseen = append(unseen, script)
		}
	}
	shell := exec.Command(program, "--norc", "-c", `PATH=/nonexistent; mark() { echo $n >&9; }; n=0
		while IFS= read -rd '' script; do (eval "$script") 9>&1 >/dev/null 2>&1 </dev/null; n=$((n+1)); done`)
	shell.Dir, shell.Env = t.TempDir(), []string{}
	shell.Stdin = strings.NewReader(strings.Join(append(unseen, "mark"), "\x00") + "\x00")
	output, err := shell.Output()
	ran := slices.Compact(strings.Fields(string(output)))
	if err != nil || len(ran) == 0 || ran[len(ran)-1] != strconv.Itoa(len(unseen)) {
		t.Fatalf("bash did not get to the last script: %v", err)
	}
	for _, number := range ran[:len(ran)-1] {
		n, _ := strconv.Atoi(number)
		t.Errorf("bash runs mark in %q", unseen[n])
	}
}

func TestHugeCommandsAreUnreadableOrRead(t *testing.T) {
	j, many := defaultJudge(t), func(text string) string { return strings.Repeat(text, 400_000/len(text)) }
	for name, command := range map[string]string{
		"long":         strings.Repeat("x", 2<<20),
		"statements":   many("cat a;"),
		"chain":        many("cat a &&") + ":",
		"pipeline":     many("cat a|") + ":",
		"nesting":      strings.Repeat("( ", 5000) + ":" + strings.Repeat(" )", 5000),
		"loops":        strings.Repeat("for i in a b c d; do ", 40) + ":" + strings.Repeat("; done", 40),
		"whiles":       strings.Repeat("while :; do i=$i.; ", 60) + ":" + strings.Repeat("; done", 60),
		"doubling":     "a=aaaa;" + strings.Repeat("a=$a$a;", 100),
		"braces":       "echo " + strings.Repeat("{a,b}", 60),
		"open braces":  "echo " + many("{a,"),
		"wrappers":     many("env ") + "ls",
		"placeholders": "echo " + many("b") + " | xargs -I a echo " + many("a"),
		"deep folder":  "cd " + many("a/") + "; cat " + many("b "),
		"copies":       "cp " + many("-t a ") + many("b "),
		"options":      "sed " + many("-ix -eh ") + many("b "),
		"triggers":     "git diff " + many("--name-only "),
		"long options": "curl " + many("--a "),
		"branches":     many("[ a ] && a=$a. ;"),
		"name globs":   "rg x -g '" + many("a") + "{" + many("a,") + "}'",
		"empty parts":  "echo {1..16000}" + many(`""`),
		"long glob":    "ls " + many("*/"),
	} {
		t.Run(name, func(t *testing.T) {
			if got := j.command(command + "\ncat .env"); !slices.Contains(got, "self") {
				t.Errorf("got %v", got)
			}
		})
	}
}

// Each of these repeats something large, and so must run into the bound on work whatever that something is.
func TestAllThatALoopRepeatsCounts(t *testing.T) {
	j, many := defaultJudge(t), func(text string) string { return strings.Repeat(text, 20_000/len(text)) }
	for _, body := range []string{
		": " + many("x"), "a=" + many("''"), many("a") + "=", ": $" + many("a"), "a=$'" + many(`\0`) + "'", "((" + strings.Repeat("1+", 2000) + "1))",
		"[[ " + many("'' && ") + "'' ]]", "case a in " + many(`"") ;; `) + " esac", ": <<'E'\n" + many("x") + "\nE\n:",
		"a=; : ${a%" + many("*a") + "}",
	} {
		for rounds, past := range map[int]bool{1: false, 2000: true} {
			if got := j.command("for i in " + strings.Repeat("a ", rounds) + "; do " + body + "; done"); slices.Contains(got, "person") != past {
				t.Errorf("%d rounds of %.30q: got %v", rounds, body, got)
			}
		}
	}
}

func TestTheFilesThatACommandLooksAtAreBounded(t *testing.T) {
	j, asked := defaultJudge(t), 0
	direct := j.env.Answers.Direct
	j.env.Answers.Direct = func(q vm.Question) (vm.Answer, bool) {
		answer, _ := direct(q)
		if disk.Lists(q.Name) {
			if looked, _ := strconv.Atoi(answer.Text); looked == 0 {
				t.Errorf("%s is said to take no file", q.Key)
			}
			asked, answer.Text = asked+1, "400000"
		}
		return answer, true
	}
	if got := j.command(strings.Repeat("ls src/*.go;", 100)); len(got) > 0 || asked != 1 {
		t.Errorf("one glob, repeated, is asked for %d times and gives %v", asked, got)
	}
	if got := j.command("ls src/{1..100}*"); !slices.Contains(got, "person") || asked > 12 {
		t.Errorf("%d globs are asked for, and give %v", asked, got)
	}
}

func FuzzCommand(f *testing.F) {
	for _, c := range loadCases(f) {
		f.Add(c.command)
	}
	j := defaultJudge(f)
	f.Fuzz(func(t *testing.T, command string) {
		j.TB = t
		command = strings.ToValidUTF8(command, "?")
		contract := j.call(bash, map[string]string{"command": command})
		if len(contract.Denials) > 0 {
			t.Fatalf("%q: %s", command, contract.Denials[0].Text)
		}
		if got := j.call(bash, map[string]string{"command": "cat .env\n" + command}); got.Delta.Audience == vm.Public {
			t.Fatalf("%q hides the line before it", command)
		}
	})
}
