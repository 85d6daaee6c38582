package trajectory

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/vm"
	"github.com/appa-lang/appa/vm/codec"
)

// A file name has at most 255 characters between two slashes. That of a line
// is looked for in longestPath bytes, and at maxSeparators places.
const (
	longestSegment = 3*255 + 1
	maxSeparators  = 256
	longestPath    = 2048
)

// presence is whether a file exists.
type presence uint8

const (
	absent presence = iota
	present
	uncertain // the file system is not shared
)

// screener judges the lines of a search's result by the files that they name.
type screener struct {
	*Stepper
	folders []string
	files   map[string]screenedFile
	// dropped combines the labels of the lines that may not pass, and count is how many there are.
	dropped vm.Label
	count   int
}

type screenedFile struct {
	label  vm.Label
	barred bool
}

// screen returns a result without the lines of files whose reading would narrow
// the label or need approval. If the result cannot be replaced, it narrows the label instead.
func (s *Stepper) screen(open *call, replaceable bool) string {
	ev := s.event
	s.Env.Cwd, s.Env.Answers = open.Cwd, &s.Answers
	sc := screener{Stepper: s, folders: open.More.Screens, files: map[string]screenedFile{}, dropped: s.policy.Top()}
	text, err := "", error(nil)
	if ev.Status == Success {
		text, err = mapStrings(ev.Body, sc.lines)
	} else {
		text = sc.lines(ev.Body)
	}
	if err != nil || ev.Status == Indeterminate || slices.Contains(sc.folders, "") {
		sc.dropped, replaceable = sc.dropped.Combine(unseen), false
	}
	if !replaceable {
		s.narrow(sc.dropped, s.describeCall())
	}
	if !replaceable || sc.count == 0 {
		return ev.Body
	}
	s.notify(strconv.Itoa(sc.count) + " line(s) from restricted files were left out of a search's result. To see such a file, read it by name.")
	return text
}

// search is the call of an open search, whose delta leaves out the files that its result is screened for.
type search struct {
	Tool, RawTool string
	Arguments     []byte
}

func (q *search) code(c *codec.Codec) {
	codec.String(c, &q.Tool)
	codec.String(c, &q.RawTool)
	c.Bytes(&q.Arguments)
}

func (s *Stepper) keepSearch(key ID, open *call) {
	if p := &s.proposal; len(open.detail().Screens) > 0 {
		s.setRecord(s.ownKey(recordSearch, s.id, key), s.encode((&search{p.tool, p.rawTool, p.arguments}).code))
		s.tx.vital = true
	}
}

// exposeSearch narrows the label by all that a search could have shown, as no result came to be screened.
func (s *Stepper) exposeSearch(key ID, open *call) {
	s.prepared = false // the event's own call is read again
	var q search
	if !s.record(s.ownKey(recordSearch, s.id, key), q.code) || !s.parse(q.Tool, q.RawTool, Ordinary, q.Arguments) {
		s.narrow(unseen, "a search that was never reported")
		return
	}
	s.run(open.Cwd, true)
	c := s.proposal.contract
	delta := c.Delta.Combine(s.fileLabels(c).label)
	if c.Fault != "" || slices.ContainsFunc(c.Files, isScreens) {
		delta = delta.Combine(unseen)
	}
	s.narrow(delta, s.describeCall())
}

// mapStrings rewrites each string value of a JSON text.
func mapStrings(text string, rewrite func(string) string) (string, error) {
	var out []byte
	copied := 0
	decoder := jsontext.NewDecoder(bytes.NewBuffer(bytesOf(text)), jsonOptions, jsontext.AllowDuplicateNames(true))
	for {
		container, length := decoder.StackIndex(decoder.StackDepth())
		if isName := container == '{' && length%2 == 0; isName || decoder.PeekKind() != '"' {
			if _, err := decoder.ReadToken(); errors.Is(err, io.EOF) {
				return string(out) + text[copied:], nil
			} else if err != nil {
				return "", err
			}
			continue
		}
		raw, err := decoder.ReadValue()
		if err != nil {
			return "", err
		}
		plain, _ := jsontext.AppendUnquote(nil, raw) // its only complaint is a cut character, which it mends
		if rewritten := rewrite(vm.Borrow(plain)); len(rewritten) != len(plain) {
			end := int(decoder.InputOffset())
			out, _ = jsontext.AppendQuote(append(out, text[copied:end-len(raw)]...), rewritten)
			copied = end
		}
	}
}

func (sc *screener) lines(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if sc.passes(strings.TrimRight(line, "\r\n")) {
			kept.WriteString(line)
		} else {
			sc.count++
		}
	}
	return kept.String()
}

// passes tries each start of a line that could be a file name: "name:…", "name-…" for context, or the whole line.
//
// What it asks does not wait on an answer that is pending, but for a folder, so all lines need only a few rounds.
func (sc *screener) passes(line string) bool {
	// Past a name comes content, but a longer name may look the same: "README:/../.env", "backup-2024-01/.env".
	pastName, folder, tried := false, 0, 0
	for end := 1; end <= len(line) && end-folder <= longestSegment; end++ {
		name, whole := line[:end], end == len(line)
		switch {
		case tried == maxSeparators || end > longestPath:
			// If the folder so far is real, the name may well go on.
			return folder == 0 || sc.find(line[:folder]) == absent || sc.drop(unseen)
		case whole && pastName:
			return true
		case whole || line[end] == ':' || line[end] == '-':
		case line[end] == '/' && pastName && sc.find(name) == absent:
			return true
		case line[end] == '/':
			folder = end
			continue
		default:
			continue
		}
		tried++
		// A plain hyphen is most likely inside a name, so it counts only if there is such a file.
		found, endsName := sc.find(name), whole || line[end] == ':' || isLineNumber(line[end+1:])
		if found != absent || endsName && !pastName {
			if file := sc.judge(name); file.barred && !sc.Answers.Incomplete() {
				return sc.drop(file.label)
			}
		}
		if whole || line[end] == ':' && found == uncertain {
			break
		}
		pastName = pastName || line[end] == ':' || endsName && found != absent
	}
	return true
}

func (sc *screener) drop(label vm.Label) (passes bool) {
	sc.dropped = sc.dropped.Combine(label)
	return false
}

func isLineNumber(text string) bool {
	rest := strings.TrimLeft(text, "0123456789")
	return len(rest) < len(text) && strings.HasPrefix(rest, "-")
}

func inFolder(folder, name string) string {
	if strings.HasPrefix(name, "/") {
		return name
	}
	return strings.TrimSuffix(folder, "/") + "/" + name
}

// find looks for a name in the folders. While its answer is pending, it is absent.
func (sc *screener) find(name string) presence {
	found := absent
	for _, folder := range sc.folders {
		switch answer := sc.resolve(inFolder(folder, name)); {
		case answer.Status == vm.Known && !slices.Contains(answer.List, vm.FileMissing):
			return present
		case answer.Status == vm.Unknown || answer.Status == vm.Failed && !sc.Answers.Incomplete():
			found = uncertain
		}
	}
	return found
}

func (sc *screener) judge(name string) screenedFile {
	file, ok := sc.files[name]
	if ok {
		return file
	}
	file.label = sc.policy.Top()
	for _, folder := range sc.folders {
		fields, _ := jsontext.AppendQuote([]byte(`{"path":`), inFolder(folder, name))
		c := sc.Machine.RunAct(sc.policy.Policy, vm.ReadAct, append(fields, '}'), &sc.Env)
		file.label = file.label.Combine(c.Delta).Combine(sc.fileLabels(c).label)
		sc.situate(sc.event.Tool, nil)
		if len(c.Denials)+len(c.Annotators) > 0 || c.Fault != "" || len(sc.planner.Check(c, &sc.situation).Gaps) > 0 {
			file.label, file.barred = file.label.Combine(unseen), true
		}
	}
	file.barred = file.barred || sc.me.Label.NarrowedBy(file.label)
	sc.files[name] = file
	return file
}
