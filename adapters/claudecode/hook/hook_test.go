package hook

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
	"github.com/appa-lang/appa/adapters/wire"
)

const (
	bash      = `"tool_name":"Bash","tool_use_id":"c1","tool_input":{"command":"cat x"}`
	rawOutput = `"tool_response":{"stdout":"KEY=CANARY\nplain line","stderr":"","interrupted":false,"persistedOutputPath":"/raw"}`
)

func batchOf(delivered string) string {
	return `"tool_calls":[{"tool_use_id":"c1","tool_response":` + string(jsondoc.Quote(delivered)) + `}]`
}

func TestDecisionsOnACall(t *testing.T) {
	for decision, want := range map[wire.Decision]string{wire.AllowCall: "", wire.PassControl: "allow", wire.DenyCall: "deny", wire.Refuse: "deny"} {
		r := newRig(t)
		r.on(wire.ToolCall, wire.Reply{Decision: decision}) // with no text, too
		o := r.hook("PreToolUse", bash, `"permission_mode":"brand-new","new_field":[1]`)
		r.check(o.code == 0 && o.specific("permissionDecision") == want, o)
	}
}

func TestEveryFailureFailsClosed(t *testing.T) {
	say := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
	}
	for name, handler := range map[string]http.HandlerFunc{
		"down":     nil,
		"500":      say(500, `{"protocol":1,"decision":"allow_call"}`),
		"not JSON": say(200, "ok"),
		"unknown":  say(200, `{"protocol":1,"decision":"held"}`),
		"hung":     func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body); <-r.Context().Done() },
		"dies":     func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"cut short": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "99")
			_, _ = io.WriteString(w, `{"protocol":1,"decision":"ack"}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.options.patience = 100 * time.Millisecond
			if r.down(); handler != nil {
				r.options.URL = r.listen("bad", handler)
			}
			child := r.agent("a1", `{"toolUseId":"spawn"}`)
			o := r.prompt("hello")
			r.check(o.code == 2 && strings.HasPrefix(o.stderr, "OpenAPPA hook blocked: "), o)
			r.blocks(r.hook("PreToolUse", bash))
			o = r.hook("PostToolUse", bash, rawOutput)
			r.check(o.code == 0 && strings.HasPrefix(o.replacement(), `{"stdout":"[appa]`) && !strings.Contains(o.stdout, "CANARY"), o)
			o = r.hook("SubagentStop", child, `"last_assistant_message":"CANARY"`)
			r.check(o.code == 0 && strings.HasSuffix(o.Text("reason"), wire.WithheldReturn), o)
			r.passes(r.hook("SubagentStop", child, `"last_assistant_message":" `+wire.WithheldReturn+`\n"`))
			r.passes(r.hook("Stop"))
		})
	}
}

func TestASocketThatOthersCanReplaceIsNotBelieved(t *testing.T) {
	r := newRig(t)
	if err := os.Chmod(r.dir, 0o777); err != nil {
		t.Fatal(err)
	}
	r.blocks(r.hook("PreToolUse", bash))
	r.expect()
}

func TestBadInputBlocks(t *testing.T) {
	r := newRig(t)
	for _, stdin := range []string{"", "null", "[]", `{"session_id":"s"`, `{"session_id":"s"}`, `{"hook_event_name":"PreToolUse"}`} {
		r.blocks(r.raw(stdin))
	}
	r.blocks(r.hook("PreToolUse", `"tool_name":"Bash"`))
	r.options.TurnEnd = true
	o := r.raw("")
	r.check(o.code == 0, o)
}

func TestUngatedHookIsSilent(t *testing.T) {
	r := newRig(t)
	r.env["APPA_GATE"] = "true"
	for _, o := range []outcome{r.hook("PreToolUse", bash), r.prompt("hi"), r.raw("junk")} {
		r.check(o.code == 0 && o.stdout+o.stderr == "", o)
	}
	r.expect()
	if _, err := os.Stat(filepath.Join(r.dir, "records")); err == nil {
		t.Error("plain claude left records")
	}
}

func TestSanitizedValuesKeepTheShape(t *testing.T) {
	for value, want := range map[string]string{
		`{"stdout":"KEY=x","stderr":"","interrupted":false,"persistedOutputPath":"/raw"}`: `{"stdout":"KEY=x","stderr":"","interrupted":false}`,
		`"KEY=x"`:        `{"stdout":"KEY=x","stderr":"","interrupted":false}`,
		`TEXT PATH`:      `{"stdout":"TEXT PATH","stderr":"","interrupted":false}`,
		`{"stdout":"x"}`: `{"stdout":"{\"stdout\":\"x\"}","stderr":"","interrupted":false}`,
	} {
		r := newRig(t)
		r.on(wire.ToolResult, wire.Reply{Decision: wire.DeliverValue, Value: value, Text: "notice"})
		o := r.hook("PostToolUse", bash, rawOutput)
		r.check(o.replacement() == want && o.specific("additionalContext") == "notice", o)
	}
}

func TestUnknownShapeIsBlanked(t *testing.T) {
	got := reshape("Edit", []byte(`{"file_path":"/a"}`), []byte(`{"type":"update","status":"a CANARY","filePath":"/a","n":7,"patch":[{"l":"CANARY"}],"o":{"b":true,"z":null}}`), "why")
	if want := `{"type":"update","status":"[appa] redacted","filePath":"/a","n":0,"patch":[],"o":{"b":false,"z":null}}`; string(got.output) != want || !got.hidden {
		t.Fatalf("got %s", got.output)
	}
}

func TestBatchChecksWhatIsDelivered(t *testing.T) {
	for delivered, leaks := range map[string]bool{"KEY=[redacted]\nplain line": false, "KEY=CANARY": true, "   12\tKEY=CANARY\r\n": true, `{"out":"KEY=CANARY"}`: true} {
		r := newRig(t)
		r.on(wire.ToolResult, wire.Reply{Decision: wire.DeliverValue, Value: "KEY=[redacted]\nplain line"})
		r.hook("PreToolUse", bash)
		r.hook("PostToolUse", bash, rawOutput)
		r.expect("tool_call Bash c1", "tool_result Bash c1 success")
		o := r.hook("PostToolBatch", batchOf(delivered))
		if r.check(o.blocks() == leaks, o); leaks {
			r.expect(`tool_call Bash observed {"command":"cat x"}`)
		}
		r.expect()
	}
}

func TestUnreportedCallIsClosedBeforeTheModelGoesOn(t *testing.T) {
	r := newRig(t)
	r.hook("PreToolUse", bash)
	r.passes(r.hook("PostToolBatch", batchOf(".env:KEY=CANARY")))
	if text := *r.events[1].Outcome.Message; text != ".env:KEY=CANARY\n" {
		t.Errorf("the runtime cannot screen what the model is shown: it got %q", text)
	}
	r.expect("tool_call Bash c1", "tool_result Bash c1 failure")
}

func TestFailureWithTheRuntimeDownIsCountedLater(t *testing.T) {
	r := newRig(t)
	r.hook("PreToolUse", bash)
	up := r.down()
	r.hook("PostToolUseFailure", bash, `"error":"Exit code 1\nCANARY"`)
	r.blocks(r.hook("PostToolBatch", batchOf("CANARY")))
	up()
	r.passes(r.prompt("go on"))
	r.expect("tool_call Bash c1", `tool_call Bash observed {"command":"cat x"}`, "prompt")
}

func TestRewrittenInputIsJudgedAsItRan(t *testing.T) {
	rewritten := strings.Replace(bash, "cat x", "cat y", 1)
	r := newRig(t)
	r.hook("PreToolUse", bash)
	r.passes(r.hook("PostToolUse", rewritten, rawOutput))
	r.passes(r.hook("PostToolBatch", batchOf("KEY=CANARY")))
	r.expect("tool_call Bash c1", "tool_result Bash c1 failure", "tool_call Bash c1-ran", "tool_result Bash c1-ran success")

	r.hook("PreToolUse", bash)
	r.on(wire.ToolCall, wire.Reply{Decision: wire.DenyCall})
	o := r.hook("PostToolUse", rewritten, rawOutput)
	r.check(string(o.Get("continue")) == "false" && o.replacement() != "" && !strings.Contains(o.stdout, "CANARY"), o)
	r.expect("tool_call Bash c1", "tool_result Bash c1 failure", "tool_call Bash c1-ran", `tool_call Bash observed {"command":"cat y"}`)
}

func TestMissedSessionStartArrivesFirst(t *testing.T) {
	r := newRig(t)
	r.env["APPA_FORKED_FROM"] = "source"
	up := r.down()
	r.hook("SessionStart", `"source":"fork"`)
	r.blocks(r.prompt("hello"))
	up()
	r.on(wire.SessionStart, wire.Reply{Decision: wire.Context, Text: "never seen"})
	o := r.prompt("hello")
	r.check(o.Text("systemMessage") == "never seen" && o.specific("additionalContext") == "never seen", o)
	r.expect("session_start fork source", "prompt")
}

func TestAdviceOnOffersIsNotShownToThePerson(t *testing.T) {
	r := newRig(t)
	for text, shown := range map[string]string{"take o123": "", "the label is kept": "the label is kept"} {
		r.on(wire.SessionStart, wire.Reply{Decision: wire.Context, Text: text, Offers: []wire.Offer{{ID: "o123", Kind: "return"}}})
		o := r.hook("SessionStart", `"source":"clear"`)
		r.check(o.Text("systemMessage") == shown && strings.HasSuffix(o.specific("additionalContext"), text), o)
	}
}

func TestConversationContinuedUnprotected(t *testing.T) {
	r := newRig(t)
	r.hook("SessionStart", `"source":"startup"`)
	r.env["APPA_GATE"] = ""
	r.prompt("read the secret")
	r.env["APPA_GATE"] = "1"
	r.hook("SessionStart", `"source":"resume"`)
	r.hook("SessionStart", `"source":"compact"`)
	r.expect("session_start startup", "session_start resume", "session_start observed", "session_start compact")
}

func TestFilesThatArriveUnasked(t *testing.T) {
	r := newRig(t)
	path := r.write(".env", "KEY=")
	r.hook("PostToolUse", `"tool_name":"Write","tool_use_id":"w","tool_input":{"file_path":"`+path+`"},"tool_response":{}`)
	r.prompt("unchanged")
	r.write(".env", "KEY=CANARY")
	r.prompt("changed")
	r.hook("InstructionsLoaded", `"file_path":"/imported","load_reason":"include"`)
	r.prompt("counted once")
	r.expect("tool_result Write w success", "prompt", `tool_call Read observed {"file_path":"/.env"}`, "prompt",
		`tool_call Read observed {"file_path":"/imported"}`, "prompt")
}

func TestPrintedFiles(t *testing.T) {
	for command, want := range map[string]string{
		`cat -n a "b c" d\ e 'f\'`:                 `-n|a|b c|d e|f\`,
		"ls a; /bin/grep x b && rm c|nl<d":         "x|b|d",
		"# it's\ncat a \\\n b # c\necho cat\nls d": "a|b",
		`echo "cat a" \`:                           "",
	} {
		if got := strings.Join(printedFiles(command), "|"); got != want {
			t.Errorf("%q: got %q, want %q", command, got, want)
		}
	}
}

func TestMentions(t *testing.T) {
	r := newRig(t)
	r.env["APPA_ATTACH"] = "1"
	r.write("my notes.txt", "NOTES")
	r.write("big.txt", strings.Repeat("x", maxContext))
	r.write(".env", "CANARY")
	r.decide = func(ev *wire.Event) (reply wire.Reply) {
		if strings.Contains(string(ev.Arguments), ".env") {
			reply.Decision = wire.DenyCall
		}
		return reply
	}
	o := r.prompt(`@"my notes.txt", @.env. and @big.txt; ask a@big.txt or @nobody @ @"`)
	text := o.specific("additionalContext")
	r.check(strings.Contains(text, "NOTES") && !strings.Contains(text, "CANARY") && strings.HasSuffix(text, "tools: @.env., @big.txt;"), o)

	r.hook("PreToolUse", `"tool_name":"CronCreate","tool_use_id":"c","tool_input":{}`)
	o = r.prompt(`@"my notes.txt"`)
	r.check(!strings.Contains(o.stdout, "NOTES"), o)
}

func TestServerNames(t *testing.T) {
	r := newRig(t)
	r.passes(r.hook("PreToolUse", `"tool_name":"mcp__github__x__get","tool_input":{},"mcp_server":{"name":"github__x"}`))
	r.blocks(r.hook("PreToolUse", `"tool_name":"mcp__appa__execute_remedy_plan","tool_input":{},"mcp_server":{"name":"appa","source":"project"}`))
	r.expect("tool_call mcp__github_._x__get")
}

func TestOnlyAPersonsAcceptanceIsWitnessed(t *testing.T) {
	r := newRig(t)
	approved := func(launch, server, action string) bool {
		reviews := Reviews{Records: Records(filepath.Join(r.dir, "records")), Launch: launch}
		accepted, _ := reviews.Witness(func() (bool, error) {
			r.hook("ElicitationResult", `"mcp_server_name":"`+server+`","action":"`+action+`"`)
			return true, nil
		})
		return accepted
	}
	if approved("L2", "appa", "accept") || approved("L1", "appa", "decline") || approved("L1", "other", "accept") {
		t.Error("approved with no acceptance of this dialog")
	}
	if !approved("L1", "appa", "accept") {
		t.Error("an acceptance was missed")
	}
}

func TestReviewerCanReadTheWholeCall(t *testing.T) {
	review, call := "APPA asks you, at length.", "Bash "+strings.Repeat("é", 500)+"; HIDDEN"
	r := newRig(t)
	r.on(wire.ToolCall, wire.Reply{Decision: wire.DenyCall, Review: []wire.Review{{OfferID: "o1", Text: review, Call: call}}})
	o := r.hook("PreToolUse", bash)
	r.check(strings.HasSuffix(o.Text("systemMessage"), "; HIDDEN"), o)

	dialog := (&Reviews{Records: Records(r.dir), Launch: "L1"}).Dialog(review, call, "it is risky")
	shown, path, _ := strings.Cut(dialog, "\nIn full: ")
	if whole, _ := os.ReadFile(path); !strings.HasPrefix(shown, "Approve Bash éé") || !strings.HasSuffix(shown, "[CUT SHORT]\nalthough it is risky") || string(whole) != review+"\n" {
		t.Fatalf("dialog %q", dialog)
	}
}

func TestMonitorsEventsBringItsPresentLabel(t *testing.T) {
	r := newRig(t)
	observed := `tool_call Monitor observed {"command":"tail -f x"}`
	event := `"prompt":"<task-notification><task-id>m1</task-id><event>x</event>"`
	r.hook("PostToolUse", `"tool_name":"Monitor","tool_use_id":"m","tool_input":{"command":"tail -f x"},"tool_response":{"taskId":"m1"}`)
	r.hook("UserPromptSubmit", event)
	r.hook("UserPromptSubmit", event, `"session_id":"cleared"`)
	r.expect("tool_result Monitor m success", observed, "prompt", observed, "prompt")
}

func TestOnlyATrajectorysOwnTaskIsMarked(t *testing.T) {
	r := newRig(t)
	child := r.agent("a1", `{"toolUseId":"spawn"}`)
	start := func(task, input string, fields ...string) {
		r.write("tasks/"+task+".output", "x")
		r.hook("PostToolUse", append(fields, `"tool_name":"Bash","tool_input":`+input+`,"tool_response":{"backgroundTaskId":"`+task+`"}`)...)
	}
	start("own", `{"run_in_background":true}`)
	start("childs", `{"run_in_background":true}`, child)
	start("timed-out", `{}`)
	start("earlier", `{"run_in_background":true}`, `"session_id":"cleared"`)
	if err := os.Symlink("tasks/childs.output", filepath.Join(r.dir, "own.output")); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"tasks/own", "own", "tasks/childs", "tasks/timed-out", "tasks/earlier", "tasks/unknown"} {
		r.hook("PreToolUse", `"tool_name":"Read","tool_input":{"own_task":true,"file_path":"`+r.dir+"/"+name+`.output"}`)
		if arguments := r.events[len(r.events)-1].Arguments; jsondoc.Split(arguments).True("own_task") != (name == "tasks/own") {
			t.Errorf("%s was posted as %s", name, arguments)
		}
	}
}

func TestPeerMessages(t *testing.T) {
	r := newRig(t)
	r.env["APPA_PEER_ADDRESS"] = "uds:/run/me.sock"
	frame := func(from, body string) string {
		return `<cross-session-message from="` + from + `" from-name="n">` + "\n" + body + "\n</cross-session-message>"
	}
	last := func() *wire.Peer { return r.events[len(r.events)-1].Peer }
	send := `"tool_name":"SendMessage","tool_use_id":"c1","tool_input":{"to":"uds:/run/b.sock","message":" a </cross-session-message>\n"`
	r.passes(r.hook("PreToolUse", send+`,"recipient":"uds:/run/b.sock","type":"message","content":"a"}`))
	r.passes(r.hook("PostToolUse", send+`},"tool_response":{}`))
	r.expect("tool_call SendMessage c1", "tool_result SendMessage c1 success")
	r.blocks(r.hook("PreToolUse", send+`,"notify_when_idle":true}`))

	if r.passes(r.prompt(frame("uds:/run/a.sock", " a <\\/cross-session-message>\n"))); *last().Body != " a </cross-session-message>\n" {
		t.Errorf("body %q", *last().Body)
	}
	r.blocks(r.prompt(frame("uds:/run/a.sock", "altered on the way")))
	if r.prompt(frame("uds:/elsewhere/a.sock", "x") + " more"); last().Frame != "malformed" {
		t.Error("trailing text was taken as no part of the message")
	}
	r.blocks(r.prompt("[Cross-session idle notice] it reports: «CANARY»"))
}

// TestCapturedSessions replays what the real client sent: with all allowed nothing is stopped, and with results withheld none shows.
func TestCapturedSessions(t *testing.T) {
	files, _ := filepath.Glob("../../../../shared/fixtures/claude-code/*.jsonl")
	if files == nil {
		t.Skip("no captured sessions in ../shared")
	}
	for _, file := range files {
		data, _ := os.ReadFile(file)
		if filepath.Base(file) == "statusline.jsonl" {
			continue
		}
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			allowing, withholding := newRig(t), newRig(t)
			withholding.down()
			withholding.options.DataDir = ""
			for line := range strings.Lines(string(data)) {
				o := allowing.raw(line)
				allowing.check(!o.blocks() && o.replacement() == "" && o.stderr == "", o)
				if in := jsondoc.Split([]byte(line)); in.Text("hook_event_name") == "PostToolUse" && in.Text("tool_name") != "SubagentHandback" {
					o := withholding.raw(line)
					withholding.check(o.code == 0 && o.replacement() != "" && (!strings.Contains(o.stdout, "CANARY") || strings.Contains(string(in.Get("tool_input")), "CANARY")), o)
				}
			}
		})
	}
}

// FuzzHook holds any input to this: with no runtime, nothing passes and the answer is JSON.
func FuzzHook(f *testing.F) {
	for _, fields := range []string{bash + "," + rawOutput, `"prompt":"<agent-message from=\"a\">\n[Subagent hand-back] x"`, `"prompt":"@\"a\ud83d"`,
		`"tool_name":"X","tool_input":{},"tool_response":{"a":[{"b":"\ud83d"}],"a":1}`, `"agent_id":"../a","last_assistant_message":"x"`} {
		for _, event := range []string{"PreToolUse", "PostToolUse", "UserPromptSubmit", "SubagentStop"} {
			f.Add(`{"session_id":"s","hook_event_name":"` + event + `",` + fields + `}`)
		}
	}
	r := newRig(f)
	r.down()
	r.options.DataDir = ""
	f.Fuzz(func(t *testing.T, stdin string) {
		r.t = t
		o, in := r.raw(stdin), jsondoc.Split([]byte(stdin))
		r.check((o.code == 2 || o.Members != nil) && !strings.Contains(o.stdout+o.stderr, "internal fault"), o)
		switch in.Text("hook_event_name") {
		case "PreToolUse", "UserPromptSubmit":
			r.check(o.blocks() || strings.Contains(stdin, wire.WithheldReturn), o)
		case "PostToolUse":
			r.check(o.blocks() || o.replacement() != "", o)
		}
		deliveries(in.Text("prompt"))
		mentions(in.Text("prompt"))
		printedFiles(in.Text("prompt"))
		if out := sanitized(in.Text("tool_name"), nil, in.Get("tool_response"), in.Text("prompt")).output; !out.IsValid(jsondoc.Lenient...) {
			t.Fatalf("replacement %s", out)
		}
	})
}
