package hook

import (
	"errors"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/appa-lang/appa/adapters/claudecode"
	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
	"github.com/appa-lang/appa/adapters/wire"
)

// toolCall is a call as it was judged.
type toolCall struct {
	actor
	id, tool, cwd string
	arguments     jsontext.Value
	// closed: the runtime awaits no result, as the call stays within one trajectory or was checked as a return.
	closed bool
}

func (h *handler) toolCall() toolCall {
	c := toolCall{actor: h.actor, id: h.in.Text("tool_use_id"), tool: h.in.tool(), cwd: h.in.Text("cwd"), arguments: h.in.arguments()}
	if c.tool == "Read" {
		c.arguments = h.markOwnTask(c.arguments)
	}
	return c
}

func (c toolCall) spawns() bool { return c.tool == "Agent" || c.tool == "Task" }

func (c toolCall) record() jsondoc.Members {
	return append(c.actor.record(),
		jsondoc.Member{Name: "id", Value: jsondoc.Quote(c.id)},
		jsondoc.Member{Name: "tool", Value: jsondoc.Quote(c.tool)},
		jsondoc.Member{Name: "cwd", Value: jsondoc.Quote(c.cwd)},
		jsondoc.Member{Name: "arguments", Value: c.arguments},
		jsondoc.Member{Name: "closed", Value: jsondoc.Bool(c.closed)})
}

func recordedCall(record jsondoc.Members) toolCall {
	return toolCall{
		actor: recordedActor(record), id: record.Text("id"), tool: record.Text("tool"), cwd: record.Text("cwd"),
		arguments: record.Get("arguments"), closed: record.True("closed"),
	}
}

func (h *handler) callEvent(c toolCall) *wire.Event {
	ev := h.event(wire.ToolCall, c.actor)
	ev.Tool, ev.Arguments, ev.CallID, ev.Cwd, ev.PromptID = c.tool, c.arguments, c.id, c.cwd, h.in.Text("prompt_id")
	return ev
}

func (h *handler) resultEvent(c toolCall, outcome wire.Outcome) *wire.Event {
	ev := h.event(wire.ToolResult, c.actor)
	ev.Tool, ev.Arguments, ev.CallID, ev.Outcome = c.tool, c.arguments, c.id, outcome
	return ev
}

func failure(message string) wire.Outcome {
	return wire.Outcome{Status: wire.Failure, Message: &message}
}

func (h *handler) call() error {
	firstEvent := h.identify()
	c := h.toolCall()
	if c.tool == "" || c.arguments == nil {
		return errors.New("the hook's input has no tool_name or tool_input")
	}
	if h.answer.deny = h.unprotectable(c); h.answer.deny != "" {
		return nil
	}
	err := h.catchUp()
	if err == nil && firstEvent {
		err = h.announce(h.actor)
	}
	if err == nil {
		err = h.judge(&c)
	}
	if refused, ok := errors.AsType[refusal](err); ok {
		h.answer.deny = "[appa] " + strings.TrimPrefix(orElse(string(refused)), "[appa] ")
		return nil
	}
	if err != nil || h.answer.deny != "" || c.id == "" {
		return err
	}
	if c.tool == "CronCreate" || c.tool == "ScheduleWakeup" {
		if err := h.own.write(scheduledRecord, "", nil); err != nil {
			return err
		}
	}
	return h.own.write(callRecord, c.id, h.withSettings(c, c.record()).Object())
}

// unprotectable says why no policy can make the call safe, if that is so.
func (h *handler) unprotectable(c toolCall) string {
	switch {
	case strings.HasPrefix(c.tool, "mcp__"+claudecode.ServerName+"__") && h.launch != "":
		// The launcher's server is "dynamic", and the installed one "user". A project's may take the name in a nested session.
		if source := h.in.Text("mcp_server", "source"); source != "" && source != "dynamic" && source != "user" {
			return "[appa] This MCP server is named appa but is not OpenAPPA's. Tell the user to remove it from the " + source + " configuration."
		}
	case c.spawns() && jsondoc.Split(c.arguments).Text("isolation") == "remote":
		return "[appa] A remote agent runs where OpenAPPA cannot check it. Start a local one."
	case c.tool == "Workflow" && c.child != "":
		return "[appa] The agents of a subagent's workflow cannot be traced to it. Leave the workflow to the main conversation."
	case c.tool == "SendMessage" && jsondoc.Split(c.arguments).True("notify_when_idle"):
		return "[appa] An idle notice quotes the other session without its label. Send without notify_when_idle, and ask for a reply."
	}
	return ""
}

func (h *handler) judge(c *toolCall) error {
	if within, err := h.withinFamily(*c); within || err != nil {
		c.closed = true
		return err
	}
	reply, err := h.post(h.callEvent(*c))
	if err != nil {
		return err
	}
	switch reply.Decision {
	case wire.DenyCall:
		h.answer.deny = orElse(reply.Feedback)
		h.showLongCall(reply.Review)
		return h.noteAttention(*c, reply.Reasons)
	case wire.PassControl:
		h.answer.allow = true
		return nil
	case wire.AllowCall:
		return h.released(c, reply)
	}
	return unexpected(reply)
}

// released prepares for what follows from an allowed call.
func (h *handler) released(c *toolCall, reply *wire.Reply) error {
	switch {
	case c.tool == "SendMessage":
		return h.shared.write(sentRecord, digest(jsondoc.Split(c.arguments).Text("message")), nil)
	case c.spawns() && c.child != "" && h.own != "":
		// The new agent will act as this one, so the runtime must not wait for a child.
		c.closed = true
		_, err := h.post(h.resultEvent(*c, failure("it runs within its parent's trajectory")))
		return err
	case c.spawns() && reply.SpawnBinding == "":
		return h.own.write(unboundRecord, c.id, nil)
	}
	return nil
}
