package install

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/appa-lang/appa/adapters/claudecode"
	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
	"github.com/appa-lang/appa/adapters/claudecode/link"
)

// Level is how much a finding matters.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Fault   Level = "fault"
)

// Finding is the outcome of one check.
type Finding struct {
	Level Level  `json:"level"`
	Check string `json:"check"`
	Text  string `json:"text"`
	Mend  string `json:"mend,omitempty"`
}

const reinstall = "run `appa plugin install claude-code`"

type findings []Finding

func (f *findings) add(check, fine string, level Level, problem error, mend string) {
	if problem == nil {
		*f = append(*f, Finding{Level: OK, Check: check, Text: fine})
		return
	}
	*f = append(*f, Finding{Level: level, Check: check, Text: problem.Error(), Mend: mend})
}

// Trials are the checks that take more than the install's files.
type Trials struct {
	// Launch fails if clappa would not protect a session.
	Launch func() error
	// Compile returns a policy file's key.
	Compile func(path string) (key string, err error)
	// Serve fails if a runtime could not start on the compiled policy.
	Serve func() error
}

// Doctor checks the install for a session started in dir. from holds the programs that an install would deploy.
func Doctor(p claudecode.Places, dir, from string, try Trials) []Finding {
	var f findings
	claude, err := exec.LookPath("claude")
	if f.add("claude", claude, Fault, err, "install Claude Code, and put claude on your PATH"); err == nil {
		if err := checkVersion(claude); err != nil {
			f.add("claude", "", Warning, err, "run `claude update`")
		}
		f.add("launch", "Claude Code runs the hooks that clappa passes", Fault, try.Launch(), "")
	}
	f.programs(p, from)
	f.add("clappa", p.Launcher(), Fault, holds(p.Launcher(), launcherScript(p)), reinstall)
	if err := CheckPath(p); err != nil && Present(p) {
		f.add("clappa", "", Warning, err, "add "+p.Install+" to the front of your PATH")
	}
	f.add("guide", skillFile(p), Warning, holds(skillFile(p), Guide), reinstall)
	f.entries(p)
	f.otherHooks(p, dir)

	if url := os.Getenv("APPA_RUNTIME_URL"); url != "" {
		_, err := link.Runtime{URL: url}.Health()
		f.add("runtime", "APPA_RUNTIME_URL names one at "+url+", with a policy of its own", Fault, err, "start it, or unset APPA_RUNTIME_URL")
		return f
	}
	key, err := try.Compile(p.Policy())
	if exists(p.Policy()) {
		f.add("policy", p.Policy(), Fault, err, "edit it until `appac check "+ShellQuote(p.Policy())+"` passes")
	} else {
		f.add("policy", "", Fault, fmt.Errorf("%s is missing", p.Policy()), reinstall)
	}
	f.runtime(p, key, try.Serve)
	return f
}

// TestedVersion is the Claude Code that the hooks' behaviour was measured on.
const TestedVersion = "2.1.358"

func checkVersion(claude string) error {
	numbers := func(version string) []int {
		n := make([]int, 3)
		if _, err := fmt.Sscanf(version, "%d.%d.%d", &n[0], &n[1], &n[2]); err != nil {
			return nil
		}
		return n
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	output, _ := exec.CommandContext(ctx, claude, "--version").Output()
	if n := numbers(string(output)); n != nil && slices.Compare(n, numbers(TestedVersion)) < 0 {
		return fmt.Errorf("%d.%d.%d is older than %s, and may ignore hooks that APPA needs", n[0], n[1], n[2], TestedVersion)
	}
	return nil
}

func holds(path string, want []byte) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is missing", path)
	} else if err == nil && !bytes.Equal(data, want) {
		return fmt.Errorf("%s is not as this version of appa installs it", path)
	}
	return err
}

// CheckPath fails unless typing clappa runs the installed launcher.
func CheckPath(p claudecode.Places) error {
	found, err := exec.LookPath("clappa")
	if err != nil {
		return errors.New("clappa is not on your PATH")
	}
	a, _ := os.Stat(found)
	if b, _ := os.Stat(p.Launcher()); a == nil || b == nil || !os.SameFile(a, b) {
		return fmt.Errorf("your PATH finds another clappa first: %s", found)
	}
	return nil
}

func (f *findings) programs(p claudecode.Places, from string) {
	var missing, outdated error
	for _, name := range programs {
		if _, err := exec.LookPath(p.Program(name)); err != nil {
			missing = errors.Join(missing, fmt.Errorf("%s is missing or cannot run", p.Program(name)))
		} else if current, err := os.ReadFile(filepath.Join(from, name)); err == nil {
			outdated = errors.Join(outdated, holds(p.Program(name), current))
		}
	}
	if missing != nil {
		f.add("programs", "", Fault, missing, reinstall)
		return
	}
	f.add("programs", p.Bin(), Warning, outdated, reinstall)
}

func (f *findings) entries(p claudecode.Places) {
	if s, err := loadSettings(p.Settings(), nil); err != nil {
		f.add("hooks", "", Fault, err, "mend the file: Claude Code ignores all of it")
	} else {
		if i := slices.IndexFunc(Hooks(p, false), func(event jsondoc.Member) bool { return !s.hasHook(event) }); i >= 0 {
			err = fmt.Errorf("%s lacks APPA's %s hook", s.path, events[i].name)
		}
		f.add("hooks", s.path, Fault, err, reinstall)
	}
	if s, err := loadSettings(p.ClaudeState, nil); err != nil {
		f.add("mcp", "", Fault, err, "mend the file")
	} else {
		if !jsondoc.Equal(s.Get("mcpServers", claudecode.ServerName), Server(p).Object()) {
			err = fmt.Errorf("%s lacks APPA's MCP server", s.path)
		}
		f.add("mcp", s.path, Fault, err, reinstall)
	}
}

// otherHooks lists the hooks that run beside ours with the power to undo its work.
func (f *findings) otherHooks(p claudecode.Places, dir string) {
	const rewrites = "can change a call's input after APPA has checked it, and APPA then learns of that only once it has run"
	powers := [][2]string{
		{"PreToolUse", rewrites},
		{"PermissionRequest", rewrites},
		{"Elicitation", "can answer a review before you see it, and APPA takes that as no answer"},
	}
	files := p.SettingsFiles(dir)
	plugins, err := p.PluginFiles(dir, "hooks", filepath.Join("hooks", "hooks.json"))
	if err != nil {
		f.add("other hooks", "", Warning, err, "mend the file, so that the plugins' hooks can be listed")
	}
	for _, name := range slices.Sorted(maps.Keys(plugins)) {
		files = append(files, plugins[name]...)
	}
	for _, path := range files {
		doc, err := jsondoc.Load(path)
		if err != nil {
			continue
		}
		for _, power := range powers {
			for _, group := range jsondoc.Split(doc.Get("hooks", power[0])) {
				entries := jsondoc.Split(jsondoc.Split(group.Value).Get("hooks"))
				if slices.ContainsFunc(entries, func(entry jsondoc.Member) bool { return !isOurHook(entry.Value) }) {
					f.add("other hooks", "", Warning, fmt.Errorf("a %s hook in %s %s", power[0], path, power[1]), "keep it only if you know that it does not")
					break
				}
			}
		}
	}
}

func (f *findings) runtime(p claudecode.Places, policyKey string, serve func() error) {
	if err := claudecode.CheckPrivate(p.Run()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.add("runtime", "", Fault, err, "make it yours alone: it holds the runtime's socket")
		return
	}
	remote := link.Runtime{URL: p.URL()}
	stale, err := remote.Health()
	switch {
	case errors.Is(err, link.ErrDown) && policyKey == "":
		f.add("runtime", "", Fault, errors.New("not running, and it cannot start without a policy"), "")
	case errors.Is(err, link.ErrDown):
		f.add("runtime", "not running: the next clappa starts it", Fault, serve(), "it cannot start until this is mended, in the policy or in your shell's variables")
	case err != nil:
		f.add("runtime", "", Fault, err, "read "+p.Log()+", then run `appa runtime stop`")
	case stale:
		f.add("runtime", "", Warning, errors.New("it runs a program that has been replaced"), "start clappa, which restarts it")
	default:
		key, err := remote.PolicyKey()
		if err == nil && policyKey != "" && key != policyKey {
			err = errors.New("it serves an earlier version of the policy")
		}
		f.add("runtime", "running at "+p.URL(), Warning, err, "run `appa reload`, or start clappa")
	}
}
