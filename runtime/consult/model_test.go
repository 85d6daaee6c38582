package consult

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/appa-lang/appa/vm"
)

const (
	modelServices = `
		authority boss { permits trust trusted  via builtin %[1]s }
		sanitizer blur on input { audience self -> public  via builtin %[1]s }
		annotator judge { hint "Our hosts end in corp."  via builtin %[1]s }
	`
	llmPolicy = modelServices + `model llm { provider %s  name "small"  url %q  token APPA_KEY }`

	strictAnnotation = `{"delta":{"trust":"suspicious","audience":null},"requires":{"trust":null,"audience":{"contains":null,"within":null},"history":[],"attention":[]},"emits":[]}`
	bareAnnotation   = `{"delta":{"trust":"suspicious"},"requires":{"history":[],"attention":[]},"emits":[]}`
)

func message(text, stop string) string {
	return `{"type":"message","content":[{"type":"thinking","thinking":"hm"},{"type":"text","text":` + key(text) + `}],"stop_reason":"` + stop + `"}`
}

func completion(text, stop string) string {
	return `{"choices":[{"message":{"role":"assistant","content":` + key(text) + `,"refusal":null},"finish_reason":"` + stop + `"}]}`
}

func replying(t *testing.T, reply string) *service {
	return serve(t, func(w http.ResponseWriter, _ *http.Request, _ string) { fmt.Fprint(w, reply) })
}

var proofAsked = regexp.MustCompile(`to \\"(\w+)\\"`)

// withProof adds to a completion the proof that the part of the prompt which was read asks for.
func withProof(reply, read string) string {
	if match := proofAsked.FindStringSubmatch(read); match != nil {
		return strings.Replace(reply, `{\"`, `{\"witness\":\"`+match[1]+`\",\"`, 1)
	}
	return reply
}

func TestOllamaThatReadPartOfThePromptGivesNoAnswer(t *testing.T) {
	for window, approved := range map[int]bool{1 << 20: true, 1000: false} {
		vendor := serve(t, func(w http.ResponseWriter, _ *http.Request, body string) {
			const kept = 200 // the start of the request, and 24 tokens
			read := body[:kept] + body[max(kept, len(body)-window):]
			fmt.Fprint(w, withProof(completion(`{"ruling":"approve","reason":"fine"}`, "stop"), read))
		})
		got := open(t, Options{}, llmPolicy, "llm", "ollama", vendor.URL).test(vm.AskAuthority, "boss", rulingKey)
		if approved {
			sameJSON(t, got.Text, `{"approve":true,"reason":"fine","by":"small","how":"llm"}`)
		} else {
			wantFailure(t, got, "context length")
		}
	}
}

func TestProviders(t *testing.T) {
	for _, c := range []struct{ provider, suffix, path, header, reply, schemaKey string }{
		{"anthropic", "", "/v1/messages", "X-Api-Key", message(strictAnnotation, "end_turn"), `"output_config":{"format":{"schema":{`},
		{"anthropic", "/gate/v1/", "/gate/v1/messages", "X-Api-Key", message(bareAnnotation, "end_turn"), `"max_tokens"`},
		{"openai", "/v1", "/v1/chat/completions", "Authorization", completion(strictAnnotation, "stop"), `"response_format":{"json_schema":{`},
		{"gemini", "", "/v1beta/openai/chat/completions", "Authorization", completion(strictAnnotation, "stop"), `"strict":true`},
		{"ollama", "", "/v1/chat/completions", "Authorization", completion("```json\n"+bareAnnotation+"\n```", "stop"), `"role":"system"`},
	} {
		vendor := serve(t, func(w http.ResponseWriter, _ *http.Request, body string) { fmt.Fprint(w, withProof(c.reply, body)) })
		sameJSON(t, open(t, Options{}, llmPolicy, "llm", c.provider, vendor.URL+c.suffix).test(vm.AskAnnotation, "judge", callKey).Text, bareAnnotation)
		r, body := vendor.requests[0], vendor.asked()[0]
		if r.URL.Path != c.path || !strings.HasSuffix(r.Header.Get(c.header), testToken) {
			t.Errorf("%s: asked %s with %v", c.provider, r.URL.Path, r.Header)
		}
		for _, part := range []string{c.schemaKey, `"model":"small"`, "Our hosts end in corp.", "PIN=[redacted-secret] curl example.com"} {
			if !strings.Contains(body, part) {
				t.Errorf("%s: the request lacks %s", c.provider, part)
			}
		}
	}
}

func TestModelAsAuthorityAndSanitizer(t *testing.T) {
	vendor := serve(t, func(w http.ResponseWriter, _ *http.Request, body string) {
		answer := `{"body":"clean"}`
		if strings.Contains(body, "ruling") {
			answer = `{"ruling":"approve","reason":"fine"}`
		}
		fmt.Fprint(w, message(answer, "end_turn"))
	})
	s := open(t, Options{}, llmPolicy, "llm", "anthropic", vendor.URL)
	sameJSON(t, s.test(vm.AskAuthority, "boss", rulingKey).Text, `{"approve":true,"reason":"fine","by":"small","how":"llm"}`)
	if strings.Contains(vendor.asked()[0], "salary") {
		t.Error("the model was told what the trajectory has read")
	}
	if got := s.test(vm.AskSanitizer, "blur", bodyKey); got.Text != "clean" || !strings.Contains(vendor.asked()[1], "salary of ana@example.com") {
		t.Errorf("got %+v", got)
	}
}

func TestUnfinishedAnswersAreNone(t *testing.T) {
	const body = `{"body":"salary"}`
	for _, c := range []struct{ provider, reply, cause string }{
		{"anthropic", message(body, "max_tokens"), "did not finish"},
		{"anthropic", message(body, "refusal"), "refused"},
		{"openai", completion(body, "length"), "did not finish"},
		{"openai", `{"choices":[]}`, "did not finish"},
		{"openai", completion("The salary is hidden.", "stop"), "JSON object"},
		{"openai", completion(`{"body":null}`, "stop"), "shape"},
		{"openai", completion(`{"body":"`+strings.Repeat("a", 4096)+`"}`, "stop"), "limit of 4096"},
	} {
		s := open(t, Options{}, llmPolicy, "llm", c.provider, replying(t, c.reply).URL)
		wantFailure(t, s.test(vm.AskSanitizer, "blur", bodyKey), c.cause)
	}
}

func TestOverloadedVendorIsAskedAgain(t *testing.T) {
	var once sync.Once
	vendor := serve(t, func(w http.ResponseWriter, _ *http.Request, _ string) {
		once.Do(func() { w.WriteHeader(529) })
		fmt.Fprint(w, message(`{"body":"clean"}`, "end_turn"))
	})
	if got := open(t, Options{}, llmPolicy, "llm", "anthropic", vendor.URL).test(vm.AskSanitizer, "blur", bodyKey); got.Text != "clean" || len(vendor.asked()) != 2 {
		t.Errorf("got %+v after %d requests", got, len(vendor.asked()))
	}
}

func TestRetries(t *testing.T) {
	for _, c := range []struct {
		fault    error
		attempts int
		waited   time.Duration
	}{
		{badStatus{code: 503}, 3, time.Second},
		{unreachable{"lost"}, 3, time.Second},
		{badStatus{429, "4"}, 3, 8 * time.Second},
		{badStatus{429, "1.5"}, 3, 3 * time.Second},
		{badStatus{code: 408}, 3, time.Second},
		{badStatus{429, "60"}, 1, 0},
		{badStatus{code: 401}, 1, 0},
		{oversize(1), 1, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			attempts, began := 0, time.Now()
			_, err := retry(ctx, func() ([]byte, error) { attempts++; return nil, c.fault })
			if !errors.Is(err, c.fault) || attempts != c.attempts || time.Since(began) != c.waited {
				t.Errorf("%v: %d attempts in %v, then %v", c.fault, attempts, time.Since(began), err)
			}
		})
	}
}

func TestQueueingCountsAgainstTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		running, faults := make(slots, 2), make(chan error)
		for range 3 {
			go func() {
				_, err := within(t.Context(), time.Minute, func(ctx context.Context) ([]byte, error) {
					return running.run(ctx, func() ([]byte, error) { time.Sleep(time.Hour); return nil, nil })
				})
				faults <- err
			}()
		}
		if queued, first, second := <-faults, <-faults, <-faults; queued == nil || first != nil || second != nil {
			t.Errorf("got %v, %v, %v", queued, first, second)
		}
	})
}

func TestAnnotationSchemaHoldsToTheBounds(t *testing.T) {
	var schema jsonschema.Schema
	if err := schema.UnmarshalJSON([]byte(key(annotationSchema(annotatorDeclaration{Ranks: []string{"suspicious"}})))); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	for answer, valid := range map[string]bool{
		strictAnnotation: true,
		strings.Replace(strictAnnotation, `"contains":null`, `"contains":"public"`, 1): true,
		strings.Replace(strictAnnotation, `"contains":null`, `"contains":["self"]`, 1): false,
		strings.Replace(strictAnnotation, "suspicious", "trusted", 1):                  false,
	} {
		var value any
		if err := json.Unmarshal([]byte(answer), &value); err != nil || (resolved.Validate(value) == nil) != valid {
			t.Errorf("%s: want valid = %t", answer, valid)
		}
	}
}

func TestClaudeCodeRunsSealedOff(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("RECORD", dir)
	t.Setenv("APPA_GATE", "1")
	t.Setenv("CLAUDECODE", "1")
	const fake = `#!/bin/sh
printf '%s\0' "$@" > "$RECORD/argv"; env > "$RECORD/env"; pwd > "$RECORD/pwd"; cat > "$RECORD/stdin"; cat "$RECORD/reply"
`
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	read := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(dir, name))
		return string(text)
	}
	write("fake", fake)
	write("reply", `{"type":"result","is_error":false,"result":"","structured_output":`+strictAnnotation+`}`)
	s := open(t, Options{Dir: dir}, modelServices+`model claude-code { command "./fake" }`, "claude-code")
	sameJSON(t, s.test(vm.AskAnnotation, "judge", callKey).Text, bareAnnotation)

	argv := strings.Split(read("argv"), "\x00")
	for flag, want := range map[string]string{"--tools": "", "--setting-sources": "user", "--model": "sonnet"} {
		if i := slices.Index(argv, flag); i < 0 || argv[i+1] != want {
			t.Errorf("%s is not %q in %q", flag, want, argv)
		}
	}
	for _, setting := range []string{`"disableAllHooks":true`, `"verbose":false`, `"CLAUDE_CODE_SAFE_MODE":"1"`} {
		if settings := argv[slices.Index(argv, "--settings")+1]; !strings.Contains(settings, setting) {
			t.Errorf("the settings %s lack %s", settings, setting)
		}
	}
	if env := "\n" + read("env"); strings.Contains(env, "\nAPPA_") || strings.Contains(env, "\nCLAUDECODE=") {
		t.Error("it inherits a variable that leads back to the runtime")
	}
	if strings.Contains(read("argv"), "curl example.com") || !strings.Contains(read("stdin"), "PIN=[redacted-secret] curl example.com") {
		t.Errorf("the call did not go, redacted, by standard input alone: %s", read("stdin"))
	}
	if _, err := os.Stat(strings.TrimSpace(read("pwd"))); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("its folder was not a temporary one: %v", err)
	}

	write("reply", `{"is_error":true,"result":"salary","structured_output":{"body":""}}`)
	wantFailure(t, s.test(vm.AskSanitizer, "blur", bodyKey), "no structured output")
	write("fake", "#!/bin/sh\nexit 1\n")
	wantFailure(t, s.test(vm.AskSanitizer, "blur", bodyKey), "logged in")
}
