package shell

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/stdlib/shell/disk"
	"github.com/appa-lang/appa/stdlib/shell/program"
	"github.com/appa-lang/appa/vm"
)

// Values of fields that are no strings. No word holds a NUL.
const (
	unknown = program.Any
	yes     = "\x00true"
	no      = "\x00false"
)

func truth(holds bool) string {
	if holds {
		return yes
	}
	return no
}

// act yields an act, once. Fields holds names and values in turn; a value that is not known is left out.
func (r *reader) act(name string, fields ...string) {
	b := append(append(r.fields[:0], name...), '{')
	for i := 0; i < len(fields); i += 2 {
		start, value := len(b), fields[i+1]
		if program.Marked(value) {
			continue
		}
		// The path view doubts a name that ends in white space, which a shell takes as it is.
		if fields[i] == "path" && strings.TrimSpace(value) != value {
			value += "/."
		}
		if start > len(name)+1 {
			b = append(b, ',')
		}
		b, _ = jsontext.AppendQuote(b, fields[i])
		b = append(b, ':')
		var err error
		if value == yes || value == no {
			b = append(b, value[1:]...)
		} else if b, err = jsontext.AppendQuote(b, value); err != nil {
			b = b[:start] // not UTF-8, so no pattern can speak of it
		}
	}
	r.fields = append(b, '}')
	if strings.HasPrefix(name, "send_") {
		r.sends = true
		r.effects++
	}
	if !r.done[string(r.fields)] {
		r.done[string(r.fields)] = true
		r.do(name, r.fields[len(name):])
	}
}

func (r *reader) ask(operation, key string) vm.Answer {
	if r.env.Answers == nil || !r.spend(stepCost+len(key)) {
		return vm.Answer{Status: vm.Unknown}
	}
	question := vm.Question{Topic: vm.AskFiles, Name: operation, Key: key}
	if operation == vm.FilesResolve {
		return r.env.Answers.Ask(question)
	}
	answer, asked := r.answers[question]
	if asked {
		return answer
	}
	if !r.spend(costOf(question)) {
		return vm.Answer{Status: vm.Unknown}
	}
	answer = r.env.Answers.Ask(question)
	if r.answers[question] = answer; disk.Lists(operation) {
		looked, _ := strconv.Atoi(answer.Text)
		r.spend(looked * lookCost)
	}
	return answer
}

// costOf is what a question counts for before it is asked.
func costOf(q vm.Question) int {
	const longestRepeat = 1000 // that a regular expression may have, as in a{1000}
	switch {
	case q.Name == disk.Witnesses:
		return 8 * questionCost
	case q.Name == disk.Process && strings.Contains(q.Key, "{"):
		return questionCost + len(q.Key)*partCost*longestRepeat
	case q.Name == disk.Glob:
		return questionCost/4 + len(q.Key)*partCost
	}
	return questionCost + len(q.Key)*patternCost
}

// askList asks a question whose subject is a structure, and whose answer is a list.
func (r *reader) askList(operation string, subject any) ([]string, bool) {
	key, err := json.Marshal(subject)
	if err != nil || program.Marked(vm.Borrow(key)) {
		return nil, false
	}
	answer := r.ask(operation, string(key))
	return answer.List, answer.Status == vm.Known
}

// entry is what a path names.
type entry uint8

const (
	unseen entry = iota // the file system is not shared, or the path is not known
	missing
	regular
	directory
)

func (r *reader) stat(path string) entry {
	if program.Marked(path) || !strings.HasPrefix(path, "/") {
		return unseen
	}
	switch answer := r.ask(vm.FilesResolve, path); {
	case answer.Status != vm.Known:
		return unseen
	case slices.Contains(answer.List, vm.FileIsDir):
		return directory
	case slices.Contains(answer.List, vm.FileMissing):
		return missing
	}
	return regular
}

// repository is the git repository around a folder.
type repository struct {
	top, store string
	traits     []string
	known      bool
}

// repository finds the repository around dir. Outside one, the command may be about to make it there.
func (r *reader) repository(dir string) repository {
	found := repository{top: dir, store: dir + "/.git"}
	if program.Marked(dir) {
		return found
	}
	answer := r.ask(disk.Git, dir)
	if found.known = answer.Status == vm.Known; found.known && len(answer.List) > 0 {
		found.top, found.store, found.traits = answer.Text, answer.List[0], answer.List[1:]
	}
	return found
}

func (g repository) may(trait string) bool { return !g.known || slices.Contains(g.traits, trait) }
