// Package hook answers Claude Code's hooks: one process for each event.
//
// Claude Code fails open in several places, so every path here ends in an answer
// that it honours. Whatever goes wrong, a prompt or a call is blocked and a result
// is replaced; text that cannot be kept from the model is counted as read.
package hook

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/appa-lang/appa/adapters/claudecode"
	"github.com/appa-lang/appa/adapters/claudecode/link"
	"github.com/appa-lang/appa/adapters/wire"
)

// The hook gives up after these times. Claude Code is told to wait longer, as a hook that it kills fails open.
const (
	Patience        = 120 * time.Second
	TurnEndPatience = 30 * time.Second
)

// Options are the command's flags.
type Options struct {
	URL           string
	Policy        string
	DataDir       string // without one nothing is remembered between events
	TurnEnd       bool
	EnsureRuntime bool
	StatusLine    bool

	patience time.Duration
}

// Process is what the hook gets from the operating system.
type Process struct {
	Getenv         func(string) string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Main answers the event on standard input and returns the exit code.
func Main(o Options, p Process) int {
	gated := p.Getenv("APPA_GATE") == "1"
	if !gated && o.DataDir == "" {
		return 0
	}
	h := &handler{options: o, process: p, runtime: link.Runtime{URL: o.URL, Token: p.Getenv("APPA_TOKEN")}}
	if o.DataDir != "" {
		h.shared = Records(claudecode.Places{Data: o.DataDir}.Records())
	}
	err := h.in.read(p.Stdin)
	if err == nil {
		h.own = h.shared.conversation(h.in.session)
	}
	if !gated {
		h.noteUnprotected()
		return 0
	}
	if url := p.Getenv("APPA_RUNTIME_URL"); url != "" {
		h.runtime.URL, h.options.EnsureRuntime = url, false
	}
	if o.StatusLine {
		fmt.Fprintln(p.Stdout, h.statusLine())
		return 0
	}
	if o.patience == 0 {
		o.patience = Patience
		if o.TurnEnd {
			o.patience = TurnEndPatience
		}
	}
	h.deadline = time.Now().Add(o.patience)
	h.launch = h.setting("APPA_LAUNCH", wire.ValidLaunch)

	if err == nil {
		err = h.handle()
	}
	if err != nil && !h.failClosed(err) {
		fmt.Fprintf(p.Stderr, "OpenAPPA hook blocked: %v\n", err)
		if o.TurnEnd {
			return 0
		}
		return 2
	}
	if _, err := p.Stdout.Write(h.answer.encode(h.in.event)); err != nil {
		return 2
	}
	return 0
}

// handler is the work of one event.
type handler struct {
	options  Options
	process  Process
	runtime  link.Runtime
	deadline time.Time
	launch   string
	shared   Records // of the install
	own      Records // of this conversation

	in     input
	actor  actor
	answer answer
}

func (h *handler) handle() (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("internal fault: %v", fault)
		}
	}()
	switch h.in.event {
	case "SessionStart":
		return h.sessionStart()
	case "SessionEnd":
		return h.sessionEnd()
	case "InstructionsLoaded":
		return h.instructionsLoaded()
	case "UserPromptSubmit":
		return h.prompt()
	case "PreToolUse":
		return h.call()
	case "PostToolUse", "PostToolUseFailure", "PermissionDenied":
		return h.result()
	case "PostToolBatch":
		return h.batch()
	case "SubagentStart":
		return h.childStart()
	case "SubagentStop":
		return h.childStop()
	case "Stop", "StopFailure":
		return h.turnEnd()
	case "ConfigChange":
		return h.configChange()
	case "ElicitationResult":
		return h.witnessReview()
	}
	return nil
}

// failClosed answers a failure where exit code 2 would not do, and reports whether it did.
func (h *handler) failClosed(err error) bool {
	cause := "[appa] OpenAPPA could not check this: " + err.Error()
	switch h.in.event {
	case "PostToolUse":
		h.withhold(cause)
	case "PostToolUseFailure", "PostToolBatch":
		h.answer.block = cause
	case "SubagentStop":
		h.answer.block = cause + "\n" + endOnFixedLine
	case "Stop", "StopFailure":
		// Blocking a stop would keep the model talking. The next call closes the turn instead.
		fmt.Fprintln(h.process.Stderr, cause)
	default:
		return false
	}
	return true
}

// setting reads a variable that the launcher sets.
func (h *handler) setting(name string, valid func(string) bool) string {
	value := h.process.Getenv(name)
	if value != "" && !valid(value) {
		fmt.Fprintf(h.process.Stderr, "appa: ignoring %s=%q, which is malformed\n", name, value)
		return ""
	}
	return value
}

// event starts an envelope from the given actor.
func (h *handler) event(kind wire.Kind, from actor) *wire.Event {
	return &wire.Event{
		Protocol: wire.Protocol, Adapter: "claude-code", Kind: kind,
		RootID: h.in.session, ChildID: from.child, SpawnCallID: from.spawn,
	}
}

// post sends an event. A refusal is an error.
func (h *handler) post(ev *wire.Event) (*wire.Reply, error) {
	envelope, err := ev.Append(nil)
	if err != nil {
		return nil, err
	}
	return h.send(envelope)
}

func (h *handler) send(envelope []byte) (*wire.Reply, error) {
	if len(envelope) > wire.MaxEnvelope {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", wire.MaxEnvelope>>20)
	}
	status, body, err := h.runtime.Do(h.deadline, "POST", "/hook", envelope)
	if errors.Is(err, link.ErrDown) && h.options.EnsureRuntime {
		// The protocol makes an event safe to send twice.
		if err = h.revive(); err == nil {
			status, body, err = h.runtime.Do(h.deadline, "POST", "/hook", envelope)
		}
	}
	if err != nil {
		return nil, err
	}
	reply, err := wire.ParseReply(status, body)
	if err == nil && reply.Decision == wire.Refuse {
		return nil, refusal(reply.Detail)
	}
	return reply, err
}

// refusal is the runtime's own word that it cannot judge an event.
type refusal string

func (r refusal) Error() string { return string(r) }

func unexpected(reply *wire.Reply) error {
	return fmt.Errorf("the runtime answered %q, which does not fit this event", reply.Decision)
}

// proceed takes a reply that lets things go on unchanged, and reports whether it was one.
func (h *handler) proceed(reply *wire.Reply) bool {
	if reply.Decision == wire.Context {
		h.answer.tell(reply.Text)
	}
	return reply.Decision == wire.Ack || reply.Decision == wire.Context
}

func (h *handler) revive() error {
	h.options.EnsureRuntime = false // once for each event
	places, err := claudecode.Locate(h.process.Getenv)
	if err != nil {
		return err
	}
	if h.options.DataDir != "" {
		places.Data = h.options.DataDir
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	service := link.Installed(places, os.Environ())
	service.Runtime, service.Program = h.runtime, filepath.Join(filepath.Dir(self), "appa")
	for _, policy := range []string{h.process.Getenv("APPA_CONFIG"), h.options.Policy} {
		if policy != "" {
			service.Policy = policy
		}
	}
	for _, path := range []*string{&service.Policy, &service.Places.Data} {
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
	}
	started := make(chan error, 1)
	go func() { started <- service.Revive(h.launch, h.deadline) }()
	select {
	case err := <-started:
		return err
	case <-time.After(time.Until(h.deadline)):
		return errors.New("the runtime did not start in time")
	}
}
