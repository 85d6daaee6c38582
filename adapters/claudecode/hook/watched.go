package hook

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
)

// This file is about files whose later changes Claude Code shows to the model.

func stamp(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return strconv.FormatInt(info.ModTime().UnixNano(), 36) + "/" + strconv.FormatInt(info.Size(), 36)
}

// track appends to a record that every event reads whole, so its form is one that needs no decoding.
// The separator comes first, so that a torn entry does not spoil the next.
func (h *handler) track(writer actor, path, stamp string) error {
	return h.own.store(h.own.path(watchedRecord, ""), os.O_APPEND, []byte("\x00"+plainKey(writer.child)+" "+stamp+" "+path))
}

// noteWatched tracks the files that a call wrote or printed: Claude Code shows the model the lines that anyone changes in them later.
func (h *handler) noteWatched(c toolCall, startedIn string) (err error) {
	var names []string
	switch c.tool {
	case "Write", "Edit", "NotebookEdit":
		args := jsondoc.Split(c.arguments)
		names = []string{args.Text("file_path") + args.Text("notebook_path")}
	case "Bash":
		names = printedFiles(jsondoc.Split(c.arguments).Text("command"))
	}
	for _, name := range names {
		for _, path := range slices.Compact([]string{h.absolute(startedIn, name), h.absolute(c.cwd, name)}) {
			if info, missing := os.Stat(path); missing == nil && info.Mode().IsRegular() && h.in.event == "PostToolUse" {
				err = errors.Join(err, h.track(c.actor, path, stamp(path)))
			}
		}
	}
	return err
}

// printedFiles lists the words that follow a program such as cat. Claude Code
// watches only plain words of plain commands, so this need not understand more.
func printedFiles(command string) (names []string) {
	var word []byte
	var quote byte
	printing := false
	command += "\n"
	for i := 0; i < len(command); i++ {
		switch c := command[i]; {
		case c == '\\' && quote != '\'' && i+2 < len(command) && (quote == 0 || strings.IndexByte("\"\\$`\n", command[i+1]) >= 0):
			if i++; command[i] != '\n' {
				word = append(word, command[i])
			}
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && c == '#' && len(word) == 0:
			i += strings.IndexByte(command[i:], '\n') - 1
		case quote != 0 || strings.IndexByte(" \t\n;&|()<>", c) < 0:
			word = append(word, c)
		default:
			if printing && len(word) > 0 {
				names = append(names, string(word))
			}
			switch filepath.Base(string(word)) {
			case "cat", "nl", "bat", "batcat", "head", "tail", "sed", "grep", "egrep", "fgrep", "rg":
				printing = true
			}
			word, printing = word[:0], printing && strings.IndexByte("\n;&|", c) < 0
		}
	}
	return names
}

// noteChanges counts each such file as read once it has changed.
func (h *handler) noteChanges() (err error) {
	written := h.own.read(watchedRecord, "")
	if written == nil {
		return nil
	}
	h.identify()
	stamps, me := map[string]string{}, plainKey(h.actor.child)
	for entry := range strings.SplitSeq(string(written), "\x00") {
		child, rest, _ := strings.Cut(entry, " ")
		// A child may have been forked from the main conversation, with all that it tracks.
		if stamp, path, whole := strings.Cut(rest, " "); whole && (child == me || child == "" && stamps[path] == "") {
			stamps[path] = stamp
		}
	}
	for path, before := range stamps {
		if now := stamp(path); now != before && now != "" && err == nil {
			if err = h.oweObserved(h.readOf(h.actor, path)); err == nil {
				err = h.track(h.actor, path, now)
			}
		}
	}
	return err
}
