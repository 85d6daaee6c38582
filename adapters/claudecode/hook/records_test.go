package hook

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestWhatAChildReadUnaskedCountsBeforeItsReturn(t *testing.T) {
	const imported = `tool_call a1 spawn Read observed {"file_path":"/hr/pay.md"}`
	for name, leave := range map[string]func(r *rig, child string){
		"stop": func(r *rig, child string) { r.hook("SubagentStop", child, `"last_assistant_message":"x"`) },
		"delivery": func(r *rig, _ string) {
			r.hook("PostToolUse", spawn, `"tool_response":{"agentId":"a1","content":[{"type":"text","text":"x"}]}`)
			r.events = r.events[:len(r.events)-1]
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			child := r.agent("a1", `{"toolUseId":"spawn"}`)
			r.hook("InstructionsLoaded", child, `"load_reason":"include","file_path":"/hr/pay.md"`)
			leave(r, child)
			r.expect(imported, "child_end a1 spawn x")
		})
	}
}

func TestFileThatChangesAfterTheBatchCheckIsCounted(t *testing.T) {
	r := newRig(t)
	child := r.agent("a1", `{"toolUseId":"spawn"}`)
	path := r.write("notes.txt", "a")
	r.hook("PostToolUse", `"tool_name":"Write","tool_use_id":"w","tool_input":{"file_path":"`+path+`"},"tool_response":{}`)
	r.hook("PostToolBatch")
	r.write("notes.txt", "private")
	r.hook("PreToolUse", bash)
	r.write("notes.txt", "more private")
	r.hook("SubagentStop", child, `"last_assistant_message":"x"`)
	r.expect("tool_result Write w success", `tool_call Read observed {"file_path":"/notes.txt"}`, "tool_call Bash c1",
		`tool_call a1 spawn Read observed {"file_path":"/notes.txt"}`, "child_end a1 spawn x")
}

func TestLongRecordOfWatchedFilesIsReadWithoutAllocatingForEachEntry(t *testing.T) {
	r := newRig(t)
	path := r.write("odd name\n.txt", "a")
	h := &handler{own: Records(r.dir)}
	for range 2000 {
		if err := h.track(actor{}, path, stamp(path)); err != nil {
			t.Fatal(err)
		}
	}
	if n := testing.AllocsPerRun(1, func() { _ = h.noteChanges() }); n > 100 || h.own.keys(owedRecord) != nil {
		t.Errorf("%v allocations, and owed: %q", n, h.own.keys(owedRecord))
	}
	r.write("odd name\n.txt", "private")
	if err := h.noteChanges(); err != nil || len(h.own.keys(owedRecord)) != 1 {
		t.Errorf("the change was not counted: %v", err)
	}
}

func TestStartThatCannotBeQueuedIsSent(t *testing.T) {
	r := newRig(t)
	r.write("records", "not a folder")
	r.hook("SessionStart", `"source":"resume"`)
	r.expect("session_start resume")
}

func TestPruneKeepsAConversationThatCanBeResumed(t *testing.T) {
	r := newRig(t)
	records, transcript := Records(filepath.Join(r.dir, "records")), r.write("s.jsonl", "")
	r.hook("SessionStart", `"source":"startup"`)
	records.Prune(time.Now().Add(time.Hour))
	r.env["APPA_GATE"] = ""
	r.prompt("unwatched")
	records.Prune(time.Now().Add(time.Hour))
	r.env["APPA_GATE"] = "1"
	r.hook("SessionStart", `"source":"resume"`)
	r.expect("session_start startup", "session_start resume", "session_start observed")

	if err := os.Remove(transcript); err != nil {
		t.Fatal(err)
	}
	records.Prune(time.Now().Add(time.Hour))
	if left := records.keys(""); left != nil {
		t.Errorf("left %q", left)
	}
}

func TestOnlyAConversationWithATranscriptIsOfferedForResuming(t *testing.T) {
	records := Records(t.TempDir())
	for transcript, want := range map[string]string{string(records): "s", string(records) + "/unsaved.jsonl": ""} {
		if err := records.write(launchRecord, "L", []byte(`{"session":"s","transcript":"`+transcript+`"}`)); err != nil {
			t.Fatal(err)
		}
		if got := records.EndLaunch("L"); got != want {
			t.Errorf("with the transcript %s: got %q, want %q", transcript, got, want)
		}
	}
}
