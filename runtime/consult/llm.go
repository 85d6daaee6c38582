package consult

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/appa-lang/appa/vm"
)

const (
	llmAttempts = 3
	retryPause  = 500 * time.Millisecond
)

// provider is where a vendor's API is. A policy's URL replaces base, with or without prefix.
type provider struct{ base, prefix, path string }

var providers = map[string]provider{
	"anthropic": {"https://api.anthropic.com", "/v1", "/messages"},
	"openai":    {"https://api.openai.com/v1", "", "/chat/completions"},
	"gemini":    {"https://generativelanguage.googleapis.com", "/v1beta/openai", "/chat/completions"},
	"ollama":    {"http://localhost:11434", "/v1", "/chat/completions"},
}

func (p provider) address(custom string) (string, error) {
	address, err := url.Parse(cmp.Or(custom, p.base))
	if err != nil {
		return "", errors.New("the model's URL is malformed")
	}
	if root := strings.TrimSuffix(address.Path, "/"); !strings.HasSuffix(root, p.path) {
		address.Path = strings.TrimSuffix(root, p.prefix) + p.prefix + p.path
	}
	return address.String(), nil
}

func (s *Services) llm(settings vm.Model, token string) (completer, error) {
	vendor, ok := providers[settings.Provider]
	if !ok {
		return nil, fmt.Errorf("the builtin llm has no provider %q", settings.Provider)
	}
	address, err := vendor.address(settings.URL)
	header, write, read := bearer(token), chatRequest, chatAnswer
	if settings.Provider == "anthropic" {
		header, write, read = http.Header{"X-Api-Key": {token}, "Anthropic-Version": {"2023-06-01"}}, messagesRequest, messagesAnswer
	}
	complete := func(ctx context.Context, p prompt, running slots, limit int) ([]byte, error) {
		body, err := json.Marshal(write(settings.Name, p), mendText)
		if err != nil {
			return nil, errQuestion
		}
		reply, err := retry(ctx, func() ([]byte, error) {
			return running.run(ctx, func() ([]byte, error) { return s.post(ctx, address, header, body, limit) })
		})
		if err != nil {
			return nil, err
		}
		return read(reply)
	}
	if settings.Provider == "ollama" {
		return readWhole(complete), err
	}
	return complete, err
}

// witnessPrompt is long before its word: Ollama keeps a prompt's first tokens whatever it drops, 24 of them for Llama 3.
const witnessPrompt = `This paragraph is a check that the whole of this conversation has reached you, from its start to its end, ` +
	`since a server may leave out a part of one that is too long for it. The check is no part of the task that follows, ` +
	`and has no bearing on your judgement of it. To pass the check, add to your reply the key witness, and set it to "%s".` + "\n"

// readWhole has the model prove that it read the instructions. Ollama silently drops the start
// of a prompt that is too long, so a padded artifact would be judged in part, and with none.
// The key sorts last, because Ollama also drops it when the reply fills the context.
func readWhole(complete completer) completer {
	return func(ctx context.Context, p prompt, running slots, limit int) ([]byte, error) {
		word, properties := rand.Text()[:10], object{"witness": object{"type": "string"}}
		maps.Copy(properties, p.schema["properties"].(object))
		p.system, p.schema = fmt.Sprintf(witnessPrompt, word)+p.system, record(properties)
		text, err := complete(ctx, p, running, limit)
		if err == nil {
			text, err = bareAnswer(text)
		}
		if err != nil {
			return nil, err
		}
		var answer object
		if json.Unmarshal(text, &answer) != nil || answer["witness"] != word {
			return nil, errors.New("the model did not read the whole question; raise its context length")
		}
		delete(answer, "witness")
		return json.Marshal(answer)
	}
}

// passing are the statuses below 500 after which Anthropic's and OpenAI's own clients try again.
var passing = []int{http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests}

// retry tries again after a connection error or a passing fault, if the pause fits in the time that is left.
func retry(ctx context.Context, attempt func() ([]byte, error)) ([]byte, error) {
	for tried := 1; ; tried++ {
		reply, err := attempt()
		status, _ := errors.AsType[badStatus](err)
		if _, lost := errors.AsType[unreachable](err); tried == llmAttempts || !lost && !slices.Contains(passing, status.code) && status.code < 500 {
			return reply, err
		}
		asked, _ := time.ParseDuration(status.retryAfter + "s") // the vendors give seconds, if anything
		pause := max(retryPause, asked)
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < pause {
			return nil, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, err
		}
	}
}

// errUnfinished covers refusals and cut-off answers: half a sanitized body is no answer.
var errUnfinished = errors.New("the model refused, or did not finish its answer")

// messagesRequest is for Anthropic's Messages API.
func messagesRequest(model string, p prompt) object {
	const leastTokens, mostTokens = 16000, 32000 // a model's thinking counts too
	return object{
		"model": model, "system": p.system, "messages": []object{{"role": "user", "content": p.user}},
		"max_tokens":    min(leastTokens+len(p.user)/2, mostTokens), // a sanitizer repeats its input
		"output_config": object{"format": object{"type": "json_schema", "schema": p.schema}},
	}
}

func messagesAnswer(reply []byte) (answer []byte, err error) {
	var message struct {
		StopReason string `json:"stop_reason"`
		Content    []struct {
			Type string `json:"type"`
			Text string `json:"text"`
		} `json:"content"`
	}
	if json.Unmarshal(reply, &message) != nil || message.StopReason != "end_turn" {
		return nil, errUnfinished
	}
	for _, block := range message.Content {
		if block.Type == "text" {
			answer = append(answer, block.Text...)
		}
	}
	return answer, nil
}

// chatRequest is for OpenAI's Chat Completions API. It sets no token limit or
// temperature, on whose names and values compatible servers disagree.
func chatRequest(model string, p prompt) object {
	return object{
		"model": model, "messages": []object{{"role": "system", "content": p.system}, {"role": "user", "content": p.user}},
		"response_format": object{"type": "json_schema", "json_schema": object{"name": "answer", "strict": true, "schema": p.schema}},
	}
}

func chatAnswer(reply []byte) ([]byte, error) {
	var completion struct {
		Choices []struct {
			FinishReason string `json:"finish_reason"`
			Message      struct {
				Content string `json:"content"`
				Refusal string `json:"refusal"`
			} `json:"message"`
		} `json:"choices"`
	}
	if json.Unmarshal(reply, &completion) != nil || len(completion.Choices) == 0 {
		return nil, errUnfinished
	}
	choice := completion.Choices[0]
	if choice.Message.Refusal != "" || choice.FinishReason != "stop" && choice.FinishReason != "" {
		return nil, errUnfinished
	}
	return []byte(choice.Message.Content), nil
}
