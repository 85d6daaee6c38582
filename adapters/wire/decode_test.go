package wire

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/appa-lang/appa/adapters/hosts"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	call    = `"event":"tool_call","root_id":"s","tool":"mcp:crm/get","arguments":{"id":7}`
	control = `"event":"tool_call","root_id":"s","tool":"appa:execute_remedy_plan","arguments":{}`
	result  = `"event":"tool_result","root_id":"s","tool":"mcp:crm/get","arguments":{}`
	spawned = `"event":"spawn_result","root_id":"s","tool":"agent:ns/a","arguments":{},"outcome":{"status":"indeterminate"}`
	prompt  = `"event":"prompt","root_id":"s","text":"hi"`
	session = `"event":"session_start","root_id":"s"`
)

func envelope(fields string) []byte {
	return []byte(`{"protocol":1,"adapter":"kagent",` + fields + `}`)
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

var accepted = []string{
	`"event":"ping"`,
	`"event":"ping","root_id":"a:b","child_id":""`,
	call + `,"call_id":"c","cwd":"/w","prompt_id":"p","child_id":"k","spawn_call_id":"c0","inventory":{}`,
	call + `,"text":null,"outcome":null,"later":{"a":[1]},"status":1`,
	`"event":"tool_call","root_id":"s","tool":"mcp:a/b","arguments":{"a":1,"a":"\ud800"}`,
	` "\u0065vent" : "turn_end" , "root_id" : "\u00e9\n" `,
	control + `,"ruling":"approve","reviewer":"ana","grant_whole":true`,
	result + `,"outcome":{"status":"success","body":null}`,
	result + `,"outcome":{"body":{"a":"cut \ud83d","a":2},"status":"success","later":1}`,
	result + `,"outcome":{"status":"success","body":` + nested(MaxDepth) + `}`,
	result + `,"outcome":{"status":"success","body":"` + nested(2*MaxDepth) + `"}`,
	result + `,"outcome":{"status":"success","body":["\"` + nested(2*MaxDepth) + `"]}`,
	result + `,"outcome":{"status":"failure","message":"cut \ud83d"}`,
	result + `,"outcome":{"status":"success_without_body"},"value":""`,
	spawned + `,"spawned_id":"k","value":"done"`,
	`"event":"prompt","root_id":"s","text":""`,
	`"event":"prompt","root_id":"s","text":"\udc00 cut \ud83d","settles":"c","title":"t"`,
	prompt + `,"peer":{"frame":"parsed","body":""}`,
	prompt + `,"peer":{"frame":"malformed"}`,
	session + `,"address":"uds:/a","title":"` + strings.Repeat("é", 200) + `","launch":"a-1","start":"fork","forked_from":"r","principal":"ana"`,
	`"event":"child_start","root_id":"s","child_id":"k","spawn_binding":"b","prompt_id":""`,
	`"event":"child_end","root_id":"s","child_id":"k"`,
	`"event":"child_return","root_id":"s","child_id":"k","value":"v"`,
	`"event":"spawn_resume","root_id":"s","tool":"agent:ns/a","arguments":{},"spawned_id":"k"`,
}

var refused = []struct {
	body   []byte
	status int
	text   string
}{
	{nil, 400, "no body"},
	{[]byte(`hello`), 400, "not JSON"},
	{[]byte(`{"protocol":2,`), 400, "not JSON"},
	{[]byte(`{"protocol":1,}`), 400, "not JSON"},
	{[]byte(`{,"protocol":1}`), 400, "not JSON"},
	{[]byte(`{1:1}`), 400, "not JSON"},
	{append(envelope(call), '1'), 400, "text follows"},
	{envelope(call + `,"later":01`), 400, "not JSON"},
	{[]byte(`[]`), 409, "must be a JSON object"},
	{[]byte(`{}`), 409, "protocol"},
	{[]byte(`{"protocol":"1","adapter":"kagent","event":"ping"}`), 409, "protocol"},
	{[]byte(`{"protocol":1.0,"adapter":"kagent","event":"ping"}`), 409, "protocol"},
	{[]byte(`{"protocol":1,"adapter":"amp","event":"ping"}`), 409, `serves the adapter "kagent", not "amp"`},
	{envelope(`"event":"child_turn_end"`), 409, "unknown event"},
	{envelope(`"event":7`), 409, "event must be a string"},
	{envelope(call + `,"root_id":"t"`), 409, "repeated"},
	{envelope(call + `,"\u0074ool":null`), 409, "repeated"},
	{envelope(call + `,"x":1,"y":1,"x":1`), 409, "repeated"},
	{envelope(`"event":"turn_end"`), 409, "turn_end needs root_id"},
	{envelope(`"event":"turn_end","root_id":null`), 409, "needs root_id"},
	{envelope(`"event":"turn_end","root_id":""`), 409, "root_id must not be empty"},
	{envelope(`"event":"turn_end","root_id":5`), 409, "root_id must be a string"},
	{envelope(`"event":"turn_end","root_id":"\ud800"`), 409, "not valid Unicode"},
	{envelope(`"event":"turn_end","root_id":"` + "\xff" + `"`), 409, "not valid Unicode"},
	{envelope(call + `,"value":""`), 409, "tool_call does not take value"},
	{envelope(call + `,"outcome":{"status":"indeterminate"}`), 409, "does not take outcome"},
	{envelope(session + `,"child_id":""`), 409, "does not take child_id"},
	{envelope(`"event":"tool_call","root_id":"s","tool":"mcp/crm/get","arguments":{}`), 409, "it writes mcp:SERVER/TOOL"},
	{envelope(`"event":"tool_call","root_id":"s","tool":"mcp:a/b","arguments":"{}"`), 409, "arguments must be a JSON object"},
	{envelope(call + `,"inventory":[]`), 409, "inventory must be a JSON object"},
	{envelope(call + `,"ruling":"approve"`), 409, "ruling is only for"},
	{envelope(control + `,"ruling":"yes"`), 409, "ruling must be one of"},
	{envelope(control + `,"ruling":"approve","grant_whole":"yes"`), 409, "grant_whole"},
	{envelope(result), 409, "needs outcome"},
	{envelope(result + `,"outcome":"success"`), 409, "outcome must be a JSON object"},
	{envelope(result + `,"outcome":{}`), 409, "needs a status"},
	{envelope(result + `,"outcome":{"status":"ok"}`), 409, "status must be one of"},
	{envelope(result + `,"outcome":{"status":"success"}`), 409, "has a body"},
	{envelope(result + `,"outcome":{"status":"success","body":1,"body":2}`), 409, "repeated"},
	{envelope(result + `,"outcome":{"status":"success","body":1,"message":null}`), 409, "no message"},
	{envelope(result + `,"outcome":{"status":"failure"}`), 409, "has a message"},
	{envelope(result + `,"outcome":{"status":"failure","message":null}`), 409, "message must be a string"},
	{envelope(result + `,"outcome":{"status":"failure","message":"m","body":null}`), 409, "no body"},
	{envelope(result + `,"outcome":{"status":"indeterminate","body":1}`), 409, "neither"},
	{envelope(result + `,"outcome":{"status":"indeterminate"},"spawned_id":"k"`), 409, "spawns one child"},
	{envelope(result + `,"outcome":{"status":"indeterminate"},"value":"v"`), 409, "spawns one child"},
	{envelope(prompt + `,"peer":{"frame":"parsed"}`), 409, "peer must be"},
	{envelope(prompt + `,"peer":{"frame":"malformed","body":"b"}`), 409, "peer must be"},
	{envelope(prompt + `,"peer":{"frame":"malformed","from":"a"}`), 409, "unknown key"},
	{envelope(prompt + `,"peer":{}`), 409, "peer must be"},
	{envelope(prompt + `,"title":"  "`), 409, "title"},
	{envelope(session + `,"title":"a\tb"`), 409, "title"},
	{envelope(session + `,"title":"` + strings.Repeat("a", 201) + `"`), 409, "title"},
	{envelope(session + `,"address":"tcp:a"`), 409, "address"},
	{envelope(session + `,"address":"uds:"`), 409, "address"},
	{envelope(session + `,"launch":"a_b"`), 409, "launch"},
	{envelope(session + `,"launch":""`), 409, "launch"},
	{envelope(session + `,"start":"again"`), 409, "start must be one of"},
	{envelope(session + `,"start":"fork","forked_from":"r"`), 409, "forked_from needs"},
	{envelope(session + `,"launch":"a","start":"resume","forked_from":"r"`), 409, "forked_from needs"},
	{envelope(`"event":"child_start","root_id":"s","child_id":""`), 409, "child_id must not be empty"},
	{envelope(`"event":"child_start","root_id":"s","child_id":"k","spawn_binding":""`), 409, "spawn_binding must not be empty"},
	{envelope(`"event":"child_start","root_id":"s","child_id":"k","spawn_binding":"b","prompt_id":"p"`), 409, "not both"},
	{envelope(`"event":"child_return","root_id":"s","child_id":"k","value":""`), 409, "value must not be empty"},
	{envelope(`"event":"spawn_resume","root_id":"s","tool":"mcp:a/b","arguments":{},"spawned_id":"k"`), 409, "spawns one child"},
	{envelope(result + `,"outcome":{"status":"success","body":` + nested(MaxDepth+1) + `}`), 413, "limit of 128"},
	{envelope(call + `,"later":` + nested(20_000)), 413, "limit of 128"},
	{envelope(prompt + `,"peer":{"frame":"parsed","body":"` + strings.Repeat("a", MaxPeerMessage+1) + `"}`), 413, "64 KiB"},
}

// checkAgainstReflection holds a decoded event to what the JSON library reads from the same bytes.
func checkAgainstReflection(t *testing.T, body []byte, got *Event) {
	t.Helper()
	var want Event
	options := json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if err := json.Unmarshal(body, &want, options); err != nil {
		if _, isSyntax := errors.AsType[*jsontext.SyntacticError](err); isSyntax {
			t.Fatalf("%s was accepted: %v", body, err)
		}
		return // an addition of ours, with a wrong type, on an event that ignores it
	}
	for _, raw := range []*jsontext.Value{&want.Arguments, &want.Inventory} {
		if string(*raw) == "null" {
			*raw = nil
		}
	}
	want.Title, want.EmptyCallID = strings.TrimSpace(want.Title), got.EmptyCallID
	// Some events ignore our additions, which TestDecodeAdditions covers.
	want.SpawnCallID, want.Principal, want.Reviewer = got.SpawnCallID, got.Principal, got.Reviewer
	want.GrantWhole, want.Observed = got.GrantWhole, got.Observed
	if canonical, role, known := hosts.Kagent.Canonical(nil, want.Tool); known {
		want.Canonical, want.Role = string(canonical), role
	}
	if !reflect.DeepEqual(got, &want) {
		t.Fatalf("%s\n got %+v\nwant %+v", body, got, &want)
	}
}

func TestDecodeAccepts(t *testing.T) {
	var d, again Decoder
	for _, fields := range accepted {
		ev, err := d.Decode(envelope(fields), hosts.Kagent)
		if err != nil {
			t.Fatalf("%s: %v", fields, err)
		}
		checkAgainstReflection(t, envelope(fields), ev)
		body, err := ev.Append(nil)
		if err != nil {
			t.Fatal(err)
		}
		if back, err := again.Decode(body, hosts.Kagent); err != nil || !reflect.DeepEqual(back, ev) {
			t.Errorf("%s was written as %s: %v", fields, body, err)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	var d Decoder
	for _, c := range refused {
		_, err := d.Decode(c.body, hosts.Kagent)
		if fault, ok := errors.AsType[*Error](err); !ok || fault.Status != c.status || !strings.Contains(fault.Text, c.text) {
			t.Errorf("%.200s: got %#v, want %d %q", c.body, err, c.status, c.text)
		}
	}
	if _, err := d.Decode(bytes.Repeat([]byte(" "), MaxEnvelope+1), hosts.Kagent); err != ErrTooLarge {
		t.Errorf("an oversized envelope: %v", err)
	}
	ruling := `{"protocol":1,"adapter":"amp","event":"tool_call","root_id":"s","tool":"mcp__appa__execute_remedy_plan","arguments":{},"ruling":"approve"}`
	if _, err := d.Decode([]byte(ruling), hosts.Amp); err == nil {
		t.Error("amp may rule")
	}
}

func TestDecodeAdditions(t *testing.T) {
	var d Decoder
	for fields, holds := range map[string]func(*Event) bool{
		call + `,"call_id":""`:                                           func(ev *Event) bool { return ev.EmptyCallID },
		call + `,"observed":true`:                                        func(ev *Event) bool { return ev.Observed },
		session + `,"observed":true`:                                     func(ev *Event) bool { return ev.Observed },
		prompt + `,"observed":true`:                                      func(ev *Event) bool { return !ev.Observed },
		call + `,"call_id":null`:                                         func(ev *Event) bool { return !ev.EmptyCallID },
		call + `,"principal":{},"reviewer":"ana","grant_whole":true`:     func(ev *Event) bool { return ev.Reviewer == "" && !ev.GrantWhole },
		call + `,"child_id":"k","spawn_call_id":"c"`:                     func(ev *Event) bool { return ev.SpawnCallID == "c" },
		session + `,"principal":"ana"`:                                   func(ev *Event) bool { return ev.Principal == "ana" },
		control + `,"ruling":"deny","reviewer":"ana","grant_whole":true`: func(ev *Event) bool { return ev.Reviewer == "ana" && !ev.GrantWhole },
		control + `,"ruling":"approve","grant_whole":true`:               func(ev *Event) bool { return ev.GrantWhole },
	} {
		if ev, err := d.Decode(envelope(fields), hosts.Kagent); err != nil || !holds(ev) {
			t.Errorf("%s: got %+v, %v", fields, ev, err)
		}
	}
}

var typicalCall = []byte(`{"protocol":1,"adapter":"claude-code","event":"tool_call","root_id":"671ade86-61af-4cbd-872b-5137991fae34",` +
	`"call_id":"toolu_01A09q90qw90lq917835lq9","cwd":"/home/dev/project","tool":"mcp__mail__send",` +
	`"arguments":{"to":["ana@example.com"],"subject":"Minutes","body":"The minutes are attached.\nAna"}}`)

func TestDecodeDoesNotAllocate(t *testing.T) {
	var d Decoder
	for _, fields := range []string{call + `,"call_id":"\u0063","later":1`, result + `,"outcome":{"status":"success","body":{"a":[1,"\ud83d"]}}`,
		result + `,"outcome":{"status":"failure","message":"a\nb"}`} {
		body := envelope(fields)
		var err error
		if n := testing.AllocsPerRun(100, func() { _, err = d.Decode(body, hosts.Kagent) }); n != 0 || err != nil {
			t.Errorf("%s: %v allocations, %v", fields, n, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, fields := range accepted {
		f.Add(envelope(fields))
	}
	for _, c := range refused {
		f.Add(c.body[:min(len(c.body), 1000)])
	}
	var d Decoder
	f.Fuzz(func(t *testing.T, body []byte) {
		ev, err := d.Decode(body, hosts.Kagent)
		if err == nil {
			checkAgainstReflection(t, body, ev)
			return
		}
		valid := jsontext.Value(body).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		if status := err.(*Error).Status; status != StatusTooLarge && valid != (status == StatusConflict) {
			t.Fatalf("%q: %d %v", body, status, err)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	var d Decoder
	for b.Loop() {
		if _, err := d.Decode(typicalCall, hosts.ClaudeCode); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkBareScan(b *testing.B) {
	for b.Loop() {
		if !jsontext.Value(typicalCall).IsValid() {
			b.Fatal("invalid")
		}
	}
}
