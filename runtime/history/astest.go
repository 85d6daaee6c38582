package history

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/adapters/hosts"
	"github.com/appa-lang/appa/lang"
	"github.com/appa-lang/appa/runtime/testrun"
	"github.com/appa-lang/appa/stdlib"
	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/trajectory"
)

// asTest writes a family's log as a test, and runs it to say whether it holds.
func (s *Service) asTest(ctx context.Context, id string) (string, error) {
	if id == "" {
		tips, err := s.tips(ctx, "")
		if err != nil || len(tips) == 0 {
			return "", errors.Join(err, errors.New("there is no trajectory to write a test of"))
		}
		id = tips[0].id
	}
	f, err := s.load(ctx, id)
	if err != nil {
		return "", err
	}
	w := &testWriter{family: f, steps: map[string][]step{}, children: map[uint64]string{}, results: map[uint64]step{}}
	for _, a := range f.Actors() {
		w.children[a.Spawn] = a.Child
	}
	err = s.read(ctx, id, 0, f.Seq, func(st step) error {
		if st.Kind == trajectory.ToolResult && st.Call != 0 {
			w.results[st.Call] = st
		}
		if st.Tool != hosts.ControlID && (st.Kind != trajectory.ToolCall || st.Call == 0) {
			w.steps[st.Child] = append(w.steps[st.Child], st)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	plain, failure, err := w.write(ctx, time.Minute, nil)
	if err != nil || failure == nil {
		return plain, err
	}
	// Most verdicts rest on neither the exact times nor this machine's places, so they are given only where needed.
	places := slices.Clone(s.Places)
	if home, err := os.UserHomeDir(); err == nil && hostOf(id).LocalFiles {
		places = append(places, vm.Place{Path: home})
	}
	text, failure, err := w.write(ctx, time.Millisecond, places)
	if failure != nil {
		text = fmt.Sprintf("# This does not pass as it stands, from line %d on: the log lacks something that the verdicts rested on, such as a file or a result.\n%s", failure.Pos.Line+1, text)
	}
	return text, err
}

type testWriter struct {
	*family
	strings.Builder
	steps    map[string][]step // by actor
	children map[uint64]string // by the entry of their spawn
	results  map[uint64]step   // by the entry of their call
	given    map[string]string
	clock    int64
	tick     time.Duration // the shortest wait that is written
}

// write returns the test and its first step that fails. A place with no name is the home folder.
func (w *testWriter) write(ctx context.Context, tick time.Duration, places []vm.Place) (text string, failure *testrun.Step, err error) {
	w.Reset()
	w.given, w.clock, w.tick = map[string]string{}, 0, tick
	w.line("test %s {", quote(w.ID))
	w.line("given adapter %s", hostOf(w.ID).Name)
	if principal := w.Principal(); principal != "" {
		w.line("given self %s", quote(principal))
	}
	for _, place := range places {
		if place.Name == "" {
			w.line("given home %s", quote(place.Path))
		} else {
			w.line("given place %s %s", strings.Trim(place.Name, "<>"), quote(place.Path))
		}
	}
	w.actor("")
	w.line("}")
	file, diagnostics := lang.Parse("recorded.appa", []byte(w.String()))
	if diagnostics.Err() == nil {
		text = string(lang.Format(file))
		file, diagnostics = lang.Parse("recorded.appa", []byte(text)) // for the lines of the formatted text
	}
	if err := diagnostics.Err(); err != nil {
		return "", nil, fmt.Errorf("the trajectory cannot be written as a test: %w", err)
	}
	result := testrun.Run(ctx, testrun.Config{Policy: w.policy, Link: stdlib.Link}, testrun.Cases([]*lang.Test{file.Decls[0].(*lang.Test)})[0])
	return text, result.Failure(), nil
}

func (w *testWriter) line(format string, args ...any) { fmt.Fprintf(w, format+"\n", args...) }

func quote(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text)
	return string(quoted)
}

func quoteList(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func (w *testWriter) give(subject, value string) {
	if w.given[subject] != value {
		w.given[subject] = value
		w.line("given %s %s", subject, value)
	}
}

// world writes what a step's verdict rested on.
func (w *testWriter) world(st step) {
	unit, units := time.Second, "seconds"
	if w.tick < unit {
		unit, units = time.Millisecond, "milliseconds"
	}
	if waited := time.Duration(st.Time - w.clock); w.clock == 0 {
		w.clock = st.Time
	} else if waited >= w.tick {
		w.line("wait %d %s", waited/unit, units)
		w.clock += int64(waited.Truncate(unit))
	}
	if st.Cwd != "" {
		w.give("cwd", quote(st.Cwd))
	}
	for _, x := range st.Answers {
		switch q, a := x.Question, x.Answer; {
		case a.Status != vm.Known:
		case q.Topic == vm.AskMembers:
			w.give("members "+selectorText(q.Name, q.Key), quoteList(a.List))
		case q.Topic == vm.AskFact:
			w.give("fact "+selectorText(q.Name, q.Key), quote(a.Text))
		case q.Topic == vm.AskPrincipal:
			w.give("principal "+quote(q.Key), quote(a.Text))
		case q.Topic == vm.AskAnnotation:
			w.give("annotation "+quote(q.Name), compact([]byte(a.Text)))
		case q.Topic == vm.AskFiles && q.Name == vm.FilesResolve && a.Text != q.Key && !strings.Contains(q.Key, ".."):
			w.give("link "+quote(q.Key), quote(a.Text))
		}
	}
	for _, r := range rulingsOf(st) {
		ruling := "deny"
		if r.Whole {
			ruling = "grant"
		} else if r.Approve {
			ruling = "approve"
		}
		w.give("ruling "+quote(r.Authority), ruling)
	}
}

func selectorText(provider, selector string) string {
	segments := strings.Split(selector, "/")
	for i, segment := range segments {
		if strings.Trim(strings.ToLower(segment), "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			segments[i] = quote(segment)
		}
	}
	return "@" + provider + ":" + strings.Join(segments, "/")
}

func compact(text []byte) string {
	value := jsontext.Value(slices.Clone(text))
	_ = value.Compact()
	return string(value)
}

// actor writes one trajectory's steps. A child's stand at its spawn, whatever its parent did meanwhile.
func (w *testWriter) actor(child string) {
	steps, running := w.steps[child], map[uint64]bool{}
	for i, st := range steps {
		switch st.Kind {
		case trajectory.ToolCall:
			result, reported := w.results[st.seq]
			atOnce := w.children[st.seq] != "" || reported && i+1 < len(steps) && steps[i+1].seq == result.seq
			if !w.call(st) {
				continue
			}
			if !atOnce {
				running[st.seq] = true
				w.line("running c%d", st.seq)
			} else if w.children[st.seq] == "" {
				w.outcome(result)
			}
			w.spawn(st)
		case trajectory.ToolResult:
			if running[st.Call] {
				delete(running, st.Call)
				w.line("finish c%d", st.Call)
				w.outcome(st)
			}
			w.label(st)
		case trajectory.Remedy:
			w.remedy(st)
		case trajectory.TurnEnd, trajectory.Prompt:
			if len(running) > 0 && (st.Kind == trajectory.TurnEnd || !slices.ContainsFunc(steps[i:], func(later step) bool { return running[later.Call] })) {
				clear(running)
				w.line("end turn")
			}
		case trajectory.ChildEnd, trajectory.ChildReturn:
			if st.returnsNothing() {
				w.line("return")
			} else if st.Verdict == trajectory.Ack && st.Digest != nil {
				w.line("return \"%x\"", st.Digest[:4])
			}
		}
	}
}

// call writes a call, and its verdict unless it was released, which it reports.
func (w *testWriter) call(st step) (released bool) {
	var args vm.Args
	if len(st.Reasons) > 0 && st.Reasons[0].Kind == "lifecycle" || st.Observed || args.Parse(st.Arguments) != nil || args.Root().Kind() != vm.KindObject {
		w.line("# Entry %d, a call of %s, cannot be written as a step.", st.seq, st.Tool)
		return false
	}
	w.world(st)
	w.line("%s %s", st.Tool, compact(st.Arguments))
	switch {
	case st.Verdict == trajectory.AllowCall:
		return true
	case st.Verdict == trajectory.Refuse && st.Site == 0:
		w.line("expect undeclared")
	case st.Verdict == trajectory.Refuse || st.Reasons[0].Kind == "fault":
		w.line("expect fault")
	case len(st.Offers) == 0:
		w.line("expect deny")
	default:
		w.line("expect blocked")
	}
	return false
}

func (w *testWriter) outcome(result step) {
	switch result.Status {
	case trajectory.Failure:
		w.line(`fails "failed"`)
	case trajectory.Indeterminate:
		w.line("unreported")
	}
}

// spawn ends a released call with its verdict and, if it started a child, the child's steps.
func (w *testWriter) spawn(st step) {
	child := w.children[st.seq]
	if child == "" {
		w.line("expect allow at once")
		return
	}
	if w.policy.Children.Default == nil {
		a, _ := w.Actor(child)
		w.line("declare trust %s audience %s", quote(w.policy.Ranks[a.Floor.Trust]), audienceText(a.Floor.Audience)[0])
	}
	w.line("expect allow\nchild c%d {", st.seq)
	w.actor(child)
	w.line("}")
}

func (w *testWriter) remedy(st step) {
	if len(st.Offers) == 0 || !strings.HasPrefix(st.Offers[0], "took ") {
		return
	}
	w.world(st)
	switch took := strings.Fields(st.Offers[0])[1:]; took[0] {
	case "accept":
		w.line("take allow")
	case "authority":
		first, _, _ := strings.Cut(took[1], "+")
		if w.line("take authority %s", quote(first)); st.Verdict == trajectory.Denied {
			w.line("expect deny")
		}
	case "input_sanitizer", "output_sanitizer":
		w.line("take sanitizer %s", quote(took[1]))
	case "withhold":
		w.line("take withhold")
	}
}

func (w *testWriter) label(st step) {
	actors, _ := w.ChangedBy(st.Entry)
	for _, a := range actors {
		if st.Narrowed && a.Child == st.Child {
			w.line("expect trust %s", quote(w.policy.Ranks[a.Label.Trust]))
			if len(slices.Collect(a.Label.Audience.Clauses())) <= shownClauses {
				w.line("expect audience %s", strings.Join(audienceText(a.Label.Audience), " and "))
			}
		}
	}
}

// audienceText spells each clause as a policy does.
func audienceText(audience vm.Audience) (clauses []string) {
	for clause := range audience.Clauses() {
		var entries []string
		for atom := range clause.Atoms() {
			entry := atom.String()
			if reader, ok := atom.Reader(); ok {
				entry = quote(reader)
			} else if provider, selector, ok := strings.Cut(entry[1:], ":"); ok {
				entry = selectorText(provider, selector)
			}
			entries = append(entries, entry)
		}
		clauses = append(clauses, "["+strings.Join(entries, ", ")+"]")
	}
	if audience == vm.Public {
		return []string{"public"}
	}
	return clauses
}
