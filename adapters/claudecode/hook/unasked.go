package hook

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/appa-lang/appa/adapters/wire"
)

// This file is about files that reach the model with no tool call. Each is judged as a Read.

// instructionsLoaded reports a file that a CLAUDE.md imports. It may come before the session's start, so it is only queued.
func (h *handler) instructionsLoaded() error {
	if h.own == "" || h.in.Text("load_reason") != "include" && !isLink(h.in.Text("file_path")) {
		return nil
	}
	h.identify()
	return h.oweObserved(h.readOf(h.actor, h.in.Text("file_path")))
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

func (h *handler) absolute(dir, name string) string {
	if inHome, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(h.process.Getenv("HOME"), inHome)
	} else if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

// catchUp labels all that came in unasked. It precedes whatever lets the model's words out,
// since Claude Code gathers such files after the batch check.
func (h *handler) catchUp() error {
	if err := h.noteChanges(); err != nil {
		return err
	}
	return h.settle()
}

// Claude Code cuts a hook's context to a preview at 10,000 characters.
const maxContext = 9000

// attachMentions stands in for Claude Code's @file, which the launcher turns off because it
// reads unchecked, also for skills. What cannot be attached here the model is told to read.
func (h *handler) attachMentions(prompt string) error {
	mayAttach := h.process.Getenv("APPA_ATTACH") == "1" && !h.own.has(scheduledRecord, "")
	var left []string
	for _, mention := range mentions(prompt) {
		path, exists := h.resolveMention(mention)
		if !exists && !strings.Contains(mention, "://") {
			continue
		}
		attached := false
		if exists && mayAttach {
			var err error
			if attached, err = h.attach(path); err != nil {
				return err
			}
		}
		if !attached {
			left = append(left, "@"+mention)
		}
	}
	if left != nil {
		h.answer.tell("[appa] These mentions were not attached. Read them with your tools: " + strings.Join(left, ", "))
	}
	return nil
}

// maxMentions bounds the look-ups for a pasted log.
const maxMentions = 100

func mentions(prompt string) (found []string) {
	for i := 0; i < len(prompt) && len(found) < maxMentions; i++ {
		if before, _ := utf8.DecodeLastRuneInString(prompt[:i]); prompt[i] != '@' || i > 0 && !unicode.IsSpace(before) {
			continue
		}
		rest := prompt[i+1:]
		end := strings.IndexFunc(rest, unicode.IsSpace)
		if quoted, ok := strings.CutPrefix(rest, `"`); ok {
			rest, end = quoted, strings.IndexAny(quoted, "\"\n")
		}
		if end < 0 {
			end = len(rest)
		}
		if end > 0 && !slices.Contains(found, rest[:end]) {
			found = append(found, rest[:end])
		}
		i += end
	}
	return found
}

func (h *handler) resolveMention(mention string) (path string, exists bool) {
	trimmed := strings.TrimRight(mention, `.,;:!?)]'"`)
	file, _, _ := strings.Cut(trimmed, "#L")
	for _, name := range []string{mention, trimmed, file} {
		if path := h.absolute(h.in.Text("cwd"), name); name != "" && stamp(path) != "" {
			return path, true
		}
	}
	return "", false
}

// attach gives the model a small text file, if the policy lets a Read of it run at once.
func (h *handler) attach(path string) (bool, error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > int64(maxContext-len(h.answer.context)-len(path)) {
		return false, nil
	}
	data, err := os.ReadFile(path)
	if err != nil || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return false, nil
	}
	c := h.readOf(h.actor, path)
	c.id = "mention-" + unique()
	reply, err := h.post(h.callEvent(c))
	if _, refused := errors.AsType[refusal](err); refused || err == nil && reply.Decision != wire.AllowCall {
		return false, nil
	} else if err != nil {
		return false, err
	}
	body := reshape("Read", c.arguments, nil, string(data)).output
	if reply, err = h.post(h.resultEvent(c, wire.Outcome{Status: wire.Success, Body: body})); err != nil || !h.proceed(reply) {
		return false, err
	}
	h.answer.tell(fmt.Sprintf("The user mentioned %s, which holds:\n%s", path, data))
	return true, nil
}
