package hook

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
	"github.com/appa-lang/appa/adapters/wire"
)

// This file is about commands that change the project's settings without naming them, as a
// checkout or an archive does. Each such change is judged as an Edit, once it is seen.

// The kinds of a conversation's records about them.
const (
	askedRecord = "asked-" // a call with this digest runs only once a person has given settingsMark
	heldRecord  = "held-"  // the digest of a file that was changed without it
)

// settingsMark is the approval that the default rules ask for a change of the settings.
const settingsMark = "configuration"

const localSettings = ".claude/settings.local.json"

var hookScriptEndings = []string{"", ".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb"}

func (h *handler) project() string {
	return cmp.Or(h.process.Getenv("CLAUDE_PROJECT_DIR"), h.in.Text("cwd"))
}

// settingsDigests maps each file of the project's settings, MCP servers and hook scripts to a digest.
func (h *handler) settingsDigests() (digests jsondoc.Members) {
	// Read as Records are, since that is cheap enough for every command.
	project, names := Records(h.project()), []string{".mcp.json"}
	if project.has(".claude", "") {
		names = append(names, ".claude/settings.json", localSettings)
		scripts, _ := os.ReadDir(project.path(".claude/hooks", ""))
		for _, script := range scripts {
			// Hooks keep their logs and state there too.
			if name := script.Name(); slices.Contains(hookScriptEndings, filepath.Ext(name)) && !strings.HasPrefix(name, ".") {
				names = append(names, ".claude/hooks/"+name)
			}
		}
	}
	for _, name := range names {
		if info, err := os.Stat(project.path(name, "")); err != nil || !info.Mode().IsRegular() {
			continue
		}
		text := string(project.read(name, ""))
		if settings, err := jsondoc.Parse([]byte(text)); name == localSettings && err == nil {
			// Claude Code writes this file anew when the person answers a call's dialog with "don't ask again".
			permissions := jsondoc.Split(settings.Get("permissions")).Without("allow")
			text = leaves("", settings.Without("permissions").With("permissions", permissions.Object()).Object())
		}
		if text != "" {
			digests = digests.WithText(name, digest(text))
		}
	}
	return digests
}

// leaves spells a value without its layout, the order of its members or its empty containers.
func leaves(path string, value jsontext.Value) string {
	if kind := value.Kind(); kind != '{' && kind != '[' {
		return path + "=" + string(value) + "\n"
	}
	var parts []string
	for _, member := range jsondoc.Split(value) {
		parts = append(parts, leaves(path+"/"+string(jsondoc.Quote(member.Name)), member.Value))
	}
	slices.Sort(parts)
	return strings.Join(parts, "")
}

func callDigest(c toolCall) string { return digest(c.tool + string(c.arguments)) }

// noteAttention remembers a command that was stopped for a person to approve a change of the settings.
func (h *handler) noteAttention(c toolCall, reasons []wire.Reason) error {
	if c.tool != "Bash" || !slices.ContainsFunc(reasons, func(r wire.Reason) bool { return r.Kind == "attention" && r.Value == settingsMark }) {
		return nil
	}
	return h.own.write(askedRecord, callDigest(c), nil)
}

// withSettings adds to the record of a command the settings as they are before it runs.
func (h *handler) withSettings(c toolCall, record jsondoc.Members) jsondoc.Members {
	if c.tool != "Bash" || h.own == "" {
		return record
	}
	return record.With("settings", h.settingsDigests().Object()).WithText("prompt", h.in.Text("prompt_id"))
}

// holdSettings returns the files that have changed since a recorded command started, and that the policy would not have let it edit.
func (h *handler) holdSettings(record jsondoc.Members) (held []string, err error) {
	if record.Get("settings") == nil {
		return nil, nil
	}
	c, before, now := recordedCall(record), jsondoc.Split(record.Get("settings")), h.settingsDigests()
	for _, file := range slices.Concat(before, now) {
		name := file.Name
		if before.Text(name) == now.Text(name) || slices.Contains(held, name) || h.own.has(askedRecord, callDigest(c)) {
			continue
		}
		if h.isHeld(name, now) || !h.mayEdit(c, filepath.Join(h.project(), name)) {
			held, err = append(held, name), errors.Join(err, h.own.write(heldRecord, name, jsondoc.Quote(now.Text(name))))
		}
	}
	return held, err
}

func (h *handler) isHeld(name string, digests jsondoc.Members) bool {
	return string(h.own.read(heldRecord, name)) == string(jsondoc.Quote(digests.Text(name)))
}

func (h *handler) mayEdit(by toolCall, path string) bool {
	edit := h.readOf(by.actor, path)
	edit.tool, edit.id = "Edit", "settings-"+unique()
	reply, err := h.post(h.callEvent(edit))
	return err == nil && reply.Decision == wire.AllowCall && h.closeUnreported(edit, "a command made this change") == nil
}

// checkSettings ends the turn after a command that changed the settings, so that the person decides what comes next.
func (h *handler) checkSettings(record jsondoc.Members) error {
	if record.Get("settings") == nil {
		return nil
	}
	held, err := h.holdSettings(record)
	h.own.drop(askedRecord, callDigest(recordedCall(record)))
	if held != nil {
		h.answer.halt = "OpenAPPA stopped this turn: a command changed " + strings.Join(held, ", ") + ", which needs your approval. " +
			"Look at the change before you go on: a hook's script is in use already, and settings are once Claude Code next loads them."
	}
	return err
}

// configChange keeps Claude Code from applying such a change. The person's own edits go through.
func (h *handler) configChange() (err error) {
	name := map[string]string{"project_settings": ".claude/settings.json", "local_settings": localSettings}[h.in.Text("source")]
	if name == "" {
		return nil
	}
	for _, id := range h.own.keys(callRecord) {
		// An interrupted command leaves its record behind.
		if record := jsondoc.Split(h.own.read(callRecord, id)); record.Text("child") != "" || record.Text("prompt") == h.in.Text("prompt_id") {
			_, fault := h.holdSettings(record)
			err = errors.Join(err, fault)
		}
	}
	if h.isHeld(name, h.settingsDigests()) {
		h.answer.block = "[appa] A command changed " + name + " without a person's approval."
	}
	return err
}
