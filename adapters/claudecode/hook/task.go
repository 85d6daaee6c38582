package hook

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
)

// noteTask remembers a background task, whose notifications go to whichever conversation is then the main one.
func (h *handler) noteTask(c toolCall) (err error) {
	if c.tool != "Monitor" && c.tool != "Workflow" && c.tool != "Bash" {
		return nil
	}
	response := jsondoc.Split(h.in.Get("tool_response"))
	task := response.Text("backgroundTaskId") + response.Text("taskId")
	if task == "" {
		return nil
	}
	if c.child != "" {
		err = h.shared.publish(actorRecord, task, c.actor.record().Object())
	}
	return errors.Join(err, h.shared.publish(taskRecord, task, c.record().WithText("session", h.in.session).Object()))
}

// noteTaskOutput gives the reader of a background command's output the labels that the command's files have by now.
func (h *handler) noteTaskOutput(read toolCall) error {
	var task string
	switch read.tool {
	case "Read":
		task = taskOf(jsondoc.Split(read.arguments).Text("file_path"))
	case "TaskOutput", "BashOutput":
		args := jsondoc.Split(read.arguments)
		task = args.Text("task_id") + args.Text("bash_id")
	}
	if task == "" {
		return nil
	}
	command := recordedCall(jsondoc.Split(h.shared.read(taskRecord, task)))
	if command.tool != "Bash" && command.tool != "Monitor" {
		return nil
	}
	command.actor = read.actor
	return h.oweObserved(command)
}

// taskOf returns the task whose output a file is by its name, or "".
func taskOf(path string) string {
	if task, ok := strings.CutSuffix(filepath.Base(path), ".output"); ok {
		return task
	}
	return ""
}

// inheritTask brings a task's label to a conversation that hears from it. That may not be
// the one which started it, and a file that it follows may have been labelled since.
func (h *handler) inheritTask(task string) error {
	record := jsondoc.Split(h.shared.read(taskRecord, task))
	switch c := recordedCall(record); {
	case c.tool == "Monitor":
		return errors.Join(h.oweObserved(c), h.settle())
	case record.Text("session") == h.in.session:
	case c.tool == "Workflow" && h.own.has(resumedRecord, ""): // under any other new id, a running workflow keeps the label in place
		return errors.Join(h.oweUnknownText(), h.settle())
	}
	return nil
}

// markOwnTask tells the policy, by the argument own_task, that a Read is of the output of a command that
// this very trajectory started in the background. That command's label applied in full when it started.
func (h *handler) markOwnTask(arguments jsontext.Value) jsontext.Value {
	args := jsondoc.Split(arguments)
	path := args.Text("file_path")
	task := taskOf(path)
	if task == "" {
		return arguments
	}
	args = args.Without("own_task")
	record := jsondoc.Split(h.shared.read(taskRecord, task))
	// A command that was moved to the background later may have been allowed only with its output redacted.
	if c := recordedCall(record); c.tool == "Bash" && jsondoc.Split(c.arguments).True("run_in_background") &&
		c.child == h.actor.child && record.Text("session") == h.in.session {
		if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Nlink == 1 {
			args = args.With("own_task", jsondoc.Bool(true))
		}
	}
	return args.Object()
}
