// Package files answers the core's questions about the agent's file system.
// It only looks: it writes nothing and starts no program.
package files

import (
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/appa-lang/appa/stdlib/shell/disk"
	"github.com/appa-lang/appa/vm"
)

// maxLinks is Linux's bound on the links in one path; nothing can open a longer chain.
const maxLinks = 40

// maxPath is twice the longest path that can be opened, as one may follow a working folder.
const maxPath = 2 * 4096

// System is a file system, real or made up. It is safe for concurrent use.
type System struct {
	volume volume
	// The runtime's own process, for commands that would stop it.
	process     int
	commandLine string
}

// volume takes clean, absolute paths, and follows no link at their end.
type volume interface {
	kind(name string) (fs.FileMode, error)
	link(name string) (string, error)
	list(dir string) ([]child, error)
	read(name string) ([]byte, error)
	// foldsCase is asked of a path that exists.
	foldsCase(name string) bool
}

type child struct {
	name string
	kind fs.FileMode
}

// Answer answers a vm.AskFiles question: the core's own, or one of the shell view's.
func (s *System) Answer(policy *vm.Policy, env *vm.Env, q vm.Question) vm.Answer {
	if !disk.Lists(q.Name) {
		return s.answer(policy, env, q)
	}
	counted, counter := *s, &countingVolume{volume: s.volume}
	counted.volume = counter
	answer := counted.answer(policy, env, q)
	if answer.Status != vm.Failed {
		answer.Text = strconv.Itoa(counter.files)
	}
	return answer
}

func (s *System) answer(policy *vm.Policy, env *vm.Env, q vm.Question) vm.Answer {
	switch q.Name {
	case vm.FilesResolve:
		return s.answerResolve(q.Key, env.Cwd)
	case disk.Glob:
		return answerList(q.Key, func(p disk.Pattern) ([]string, error) { return s.glob(p, env.Cwd) })
	case disk.Witnesses:
		return answerList(q.Key, func(w disk.Walk) ([]string, error) { return s.witnesses(w, env, s.probe(policy, *env)) })
	case disk.Cover:
		return answerList(q.Key, func(w disk.Walk) ([]string, error) { return s.cover(w, env) })
	case disk.Remotes:
		return answerList(q.Key, func(r disk.Remote) ([]string, error) { return s.remotes(r, env) })
	case disk.Git:
		return s.answerGit(q.Key, env)
	case disk.Process, disk.ProcessFile:
		if q.Name == disk.Process && s.isRuntime(q.Key) || q.Name == disk.ProcessFile && s.mayListRuntime(q.Key) {
			return vm.Answer{Status: vm.Known, Text: disk.Runtime}
		}
		return vm.Answer{Status: vm.Known}
	}
	return vm.Answer{Text: "unknown file operation " + q.Name}
}

// probe answers the policy's own questions itself, since the event's answers are waiting for this one.
func (s *System) probe(policy *vm.Policy, env vm.Env) func(string) string {
	env.Answers = &vm.Answers{Direct: func(q vm.Question) (vm.Answer, bool) { return s.answerResolve(q.Key, env.Cwd), true }}
	return policy.PathProbe(&env)
}

func (s *System) isRuntime(process string) bool {
	if id, err := strconv.Atoi(process); err == nil {
		return id == s.process || -id == s.process // or its group
	}
	if strings.HasPrefix(process, "%") {
		return false // a job of the shell's
	}
	pattern, err := regexp.Compile("(?i)" + process)
	return err != nil || pattern.MatchString(s.commandLine)
}

func (s *System) mayListRuntime(file string) bool {
	text, err := s.readText(file)
	return err != nil && !errors.Is(err, fs.ErrNotExist) || slices.ContainsFunc(strings.Fields(text), func(word string) bool {
		id, err := strconv.Atoi(word)
		return err != nil || id <= 0 || id == s.process
	})
}

// answerList answers with what list finds. Whatever keeps it from knowing is a sound "cannot say".
func answerList[T any](key string, list func(T) ([]string, error)) vm.Answer {
	var subject T
	if err := json.Unmarshal([]byte(key), &subject); err != nil {
		return vm.Answer{Text: "malformed file question: " + err.Error()}
	}
	found, err := list(subject)
	if err != nil || slices.ContainsFunc(found, func(name string) bool { return !utf8.ValidString(name) }) {
		return vm.Answer{Status: vm.Unknown}
	}
	return vm.Answer{Status: vm.Known, List: found}
}

var (
	errRelative = errors.New("the working folder is not known")
	errTooMany  = errors.New("too many files")
)

func (s *System) answerResolve(name, cwd string) vm.Answer {
	if !path.IsAbs(name) {
		return vm.Answer{Status: vm.Unknown}
	}
	found := s.resolve(name, cwd)
	answer := vm.Answer{Status: vm.Known, Text: found.path}
	if s.volume.foldsCase(found.existing) {
		answer.List = append(answer.List, vm.FileFoldsCase)
	}
	if !found.exists() {
		answer.List = append(answer.List, vm.FileMissing)
	} else if found.kind.IsDir() {
		answer.List = append(answer.List, vm.FileIsDir)
	} else if alias := s.alias(found.path); alias != "" {
		answer.List = append(answer.List, vm.FileAlias+alias)
	}
	return answer
}

// location is where a path leads.
type location struct {
	path     string
	existing string      // the last path on the way that exists
	kind     fs.FileMode // of existing
}

func (l location) exists() bool { return l.path == l.existing }

// resolve follows links segment by segment, as the kernel does. It goes on past
// a missing segment, which the same command may be about to create.
func (s *System) resolve(name, cwd string) location {
	at := location{"/", "/", fs.ModeDir}
	if len(name) > maxPath {
		at.path = path.Clean(name)
		return at
	}
	for links := 0; name != ""; {
		var segment string
		segment, name, _ = strings.Cut(name, "/")
		if segment == "" || segment == "." {
			continue
		}
		next := path.Join(at.path, segment)
		kind, target, err := s.look(next, cwd)
		if err == nil && kind&fs.ModeSymlink != 0 && links < maxLinks {
			links++
			name = target + "/" + name
			if path.IsAbs(target) {
				at = location{"/", "/", fs.ModeDir}
			}
			continue
		}
		at.path = next
		if err == nil {
			at.existing, at.kind = next, kind
		}
	}
	return at
}

// look reads one entry. /proc/self is the agent's process, so ours must not stand in for it.
func (s *System) look(name, cwd string) (kind fs.FileMode, target string, err error) {
	switch {
	case name == "/proc/thread-self":
		return fs.ModeSymlink, "/proc/self", nil
	case name == "/proc/self/root":
		return fs.ModeSymlink, "/", nil
	case name == "/proc/self/cwd" && cwd != "":
		return fs.ModeSymlink, cwd, nil
	case name == "/proc/self" || strings.HasPrefix(name, "/proc/self/"):
		return 0, "", fs.ErrNotExist
	}
	if kind, err = s.volume.kind(name); err == nil && kind&fs.ModeSymlink != 0 {
		target, err = s.volume.link(name)
	}
	return kind, target, err
}
