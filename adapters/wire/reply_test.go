package wire

import (
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

var fullDenial = Reply{
	Protocol: Protocol, Decision: DenyCall, Feedback: "[appa] \"no\"\n",
	Offers: []Offer{
		{ID: "a", Kind: "authority", Authorities: []string{"x", "y"}, Sanitizer: "s", Withholds: true},
		{ID: "b", Kind: "return", Returns: []byte(`{"sanitizer":"s"}`), InputSanitizer: &InputSanitizer{"n", "t", "d"}},
	},
	Review:  []Review{{"a", "text", "all", "Bash {}"}, {"b", "", "", ""}},
	Reasons: []Reason{{"trust", "text", "p.appa:1", "v", "c"}, {Kind: "deny"}},
}

func TestReplyRoundTrips(t *testing.T) {
	var buffer []byte
	for _, reply := range []Reply{
		fullDenial,
		{Decision: Ack}, {Decision: AllowCall}, {Decision: PassControl},
		{Decision: AllowCall, SpawnBinding: "b"},
		{Decision: Context, Text: "a text that is longer than a small buffer on the stack"},
		{Decision: DeliverValue, Value: "v", Text: "notice"}, {Decision: ReturnValue, Value: "v"},
		{Decision: ReplaceOutput, Output: "o", Offers: []Offer{{ID: "a", Kind: "accept"}}},
		{Decision: Block, Reason: "r"}, {Decision: Refuse, Detail: "d", Class: "storage"},
	} {
		reply.Protocol = Protocol
		if n := testing.AllocsPerRun(100, func() { buffer = reply.Append(buffer[:0]) }); n != 0 {
			t.Errorf("%s: %v allocations", buffer, n)
		}
		if back, err := ParseReply(reply.HTTPStatus(), buffer); err != nil || !reflect.DeepEqual(back, &reply) {
			t.Errorf("%s: read back as %+v, %v", buffer, back, err)
		}
	}
}

func TestReplyAlwaysHasItsOwnFields(t *testing.T) {
	for want, reply := range map[string]Reply{
		`{"protocol":1,"decision":"deny_call","feedback":"","offers":[],"review":[]}`: {Decision: DenyCall},
		`{"protocol":1,"decision":"deliver_value","value":""}`:                        {Decision: DeliverValue, Reason: "stale"},
		`{"protocol":1,"decision":"block","reason":"a` + "\ufffd" + `"}`:              {Decision: Block, Reason: "a\xff"},
	} {
		if got := string(reply.Append(nil)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestParseReplyFailsClosed(t *testing.T) {
	for body, status := range map[string]int{
		`{"protocol":1,"decision":"allow_call"}`:                        500,
		`{"protocol":2,"decision":"allow_call"}`:                        200,
		`{"protocol":1,"decision":"held"}`:                              200,
		`{"protocol":1,"decision":"deny_call","decision":"allow_call"}`: 200,
		`{"error":"unknown event"}`:                                     409,
		`<html>`:                                                        200,
		``:                                                              200,
	} {
		if reply, err := ParseReply(status, []byte(body)); err == nil {
			t.Errorf("%d %s was read as %+v", status, body, reply)
		}
	}
}

func TestQuotingAgreesWithTheLibrary(t *testing.T) {
	for c := range 256 {
		for at := range 20 {
			text := strings.Repeat("a\n", 10)[:at] + string([]byte{byte(c)}) + "bcdefghij"
			want, _ := jsontext.AppendQuote(nil, text)
			if got := appendQuoted(nil, text); string(got) != string(want) {
				t.Fatalf("got %s, want %s", got, want)
			}
		}
	}
}
