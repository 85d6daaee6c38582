package hook

import (
	"errors"
	"os"

	"github.com/appa-lang/appa/adapters/claudecode/jsondoc"
	"github.com/appa-lang/appa/adapters/wire"
)

func (h *handler) result() error {
	h.identify()
	ran := h.toolCall()
	if ran.tool == "" || ran.arguments == nil {
		return errors.New("the hook's input has no tool_name or tool_input")
	}
	judged, record := ran, jsondoc.Split(h.own.read(callRecord, ran.id))
	if record != nil {
		judged = recordedCall(record)
	}
	if h.in.event == "PermissionDenied" {
		return h.closeUnreported(judged, h.in.Text("reason"))
	}

	// While the call's record stands, as configChange may be looking for it.
	unchecked := h.checkSettings(record)

	// Until this record is gone, the batch check takes the raw output as delivered.
	rewritten := !jsondoc.Equal(judged.arguments, ran.arguments)
	if rewritten || os.Rename(h.own.path(callRecord, ran.id), h.own.path(resultRecord, ran.id)) != nil {
		if err := h.own.write(resultRecord, ran.id, ran.record().Object()); err != nil {
			return err
		}
	}
	if err := errors.Join(unchecked, h.noteWatched(ran, judged.cwd), h.noteTask(ran), h.noteTaskOutput(ran)); err != nil {
		return err
	}
	var err error
	switch {
	case rewritten:
		err = h.reportRewritten(judged, ran)
	case h.handsBack(), h.returnsStructure():
	case judged.closed:
		err = h.checkInlineReturn(judged)
	case judged.spawns() && h.in.event == "PostToolUse" && !h.own.has(unboundRecord, ran.id):
		err = h.reportSpawn(judged)
	default:
		err = h.report(judged)
	}
	if err == nil && h.answer.block == "" {
		h.own.drop(resultRecord, ran.id)
	}
	return err
}

func (h *handler) outcome() wire.Outcome {
	if h.in.event == "PostToolUseFailure" {
		return failure(h.in.Text("error"))
	}
	response := h.in.Get("tool_response")
	if response == nil || response.Kind() == 'n' {
		return wire.Outcome{Status: wire.Indeterminate}
	}
	return wire.Outcome{Status: wire.Success, Body: response}
}

func (h *handler) report(c toolCall) error {
	reply, err := h.post(h.resultEvent(c, h.outcome()))
	if err == nil && reply.Decision == wire.Block && c.borrowed {
		// The end of its owner's turn has closed the call while it ran.
		reply, err = h.judgeAfterwards(c)
	}
	if err != nil {
		return err
	}
	return h.deliver(reply)
}

// judgeAfterwards proposes a call that has already run, and reports its result if it is allowed.
func (h *handler) judgeAfterwards(c toolCall) (*wire.Reply, error) {
	c.id += "-ran"
	reply, err := h.post(h.callEvent(c))
	if err != nil || reply.Decision != wire.AllowCall {
		return reply, err
	}
	return h.post(h.resultEvent(c, h.outcome()))
}

// reportRewritten handles a call whose input another hook, or the person, changed after it was allowed.
func (h *handler) reportRewritten(judged, ran toolCall) error {
	var reply *wire.Reply
	err := h.closeUnreported(judged, "it ran with other arguments")
	if err == nil && ran.spawns() {
		err = errors.New("a subagent's input was changed after it was checked")
	} else if err == nil {
		reply, err = h.judgeAfterwards(ran)
	}
	if err == nil && reply.Decision != wire.DenyCall {
		return h.deliver(reply)
	}
	h.answer.halt = "OpenAPPA stopped this turn: a hook changed the input of " + ran.tool + " after it was checked, " +
		"and what ran instead is not allowed. Run appa doctor to list such hooks."
	if err = errors.Join(err, h.oweObserved(ran)); err != nil {
		return err
	}
	h.withhold("[appa] A hook changed this call's input after it was checked, and what ran instead is not allowed. Tell the user.")
	return h.settle()
}

// closeUnreported ends a call that will have no result of its own, with the text that the model gets for it.
func (h *handler) closeUnreported(c toolCall, text string) error {
	if !c.closed {
		if _, err := h.post(h.resultEvent(c, failure(text))); err != nil {
			return err
		}
	}
	h.own.drop(callRecord, c.id)
	return nil
}

// deliver acts on the runtime's answer to a result.
func (h *handler) deliver(reply *wire.Reply) error {
	h.answer.tell(reply.Text) // a notice can ride on any decision
	switch reply.Decision {
	case wire.Ack, wire.Context:
	case wire.DeliverValue:
		h.replace(sanitized(h.in.Text("tool_name"), h.in.Get("tool_input"), h.in.Get("tool_response"), reply.Value))
	case wire.ReplaceOutput:
		h.withhold(reply.Output)
	case wire.Block:
		h.withhold(orElse(reply.Reason))
	case wire.DenyCall:
		h.withhold("[appa] This call ran, but its result is withheld: the session has read more since it started.")
	default:
		return unexpected(reply)
	}
	return nil
}

// withhold shows the model text in place of the result.
func (h *handler) withhold(text string) {
	h.replace(reshape(h.in.Text("tool_name"), h.in.Get("tool_input"), h.in.Get("tool_response"), text))
}

func (h *handler) replace(r replacement) {
	response, id := h.in.Get("tool_response"), h.in.Text("tool_use_id")
	if h.in.event != "PostToolUse" || response == nil || response.Kind() == 'n' {
		h.answer.block = orElse(r.text)
		if h.in.event == "PostToolUse" {
			h.own.drop(resultRecord, id) // there was no output
		}
		return
	}
	h.answer.output = r.output
	if r.hidden {
		h.answer.tell(r.text)
	}
	if h.in.Get("tool_input") == nil {
		return
	}
	c := h.toolCall()
	c.closed = jsondoc.Split(h.own.read(resultRecord, id)).True("closed")
	record := c.record().With("removed", removedLines(response, r.output, h.in.Get("tool_input")))
	if h.own.write(replacedRecord, id, record.Object()) == nil {
		h.own.drop(resultRecord, id)
	}
}

// batch is the last event before the model sees the results, and the only one that shows what it will see.
func (h *handler) batch() error {
	var exposed []error
	var unreported []toolCall
	var unchecked error
	shown := map[string]string{} // by call id
	for _, entry := range jsondoc.Split(h.in.Get("tool_calls")) {
		delivered := jsondoc.Split(entry.Value)
		id := delivered.Text("tool_use_id")
		if record := jsondoc.Split(h.own.read(callRecord, id)); record != nil {
			// Its result's hook may have died, and then only this text says which files a search has shown.
			c := recordedCall(record)
			jsondoc.Strings(delivered.Get("tool_response"), func(text string) { shown[c.id] += text + "\n" })
			unreported, unchecked = append(unreported, c), errors.Join(unchecked, h.checkSettings(record))
		}
		if h.own.has(resultRecord, id) {
			exposed = append(exposed, h.expose(resultRecord, id))
		} else if record := jsondoc.Split(h.own.read(replacedRecord, id)); showsAny(delivered.Get("tool_response"), record.Get("removed")) {
			exposed = append(exposed, h.expose(replacedRecord, id))
		}
		h.own.drop(replacedRecord, id)
	}
	if exposed != nil {
		h.answer.block = "OpenAPPA stopped this turn: it could not keep a tool's raw output out of the conversation. " +
			"The model has not seen it yet. It goes out with your next prompt, and counts as read; /clear or /rewind discards it."
	}
	if err := errors.Join(append(exposed, unchecked, h.noteChanges())...); err != nil {
		return err
	}
	for _, c := range unreported {
		if err := h.closeUnreported(c, shown[c.id]); err != nil {
			return err
		}
	}
	return h.settle()
}

// expose counts the recorded call's raw output as read.
func (h *handler) expose(kind, id string) (err error) {
	if c := recordedCall(jsondoc.Split(h.own.read(kind, id))); c.tool == "" || c.spawns() && !c.closed || c.tool == "SendMessage" && c.closed || c.tool == readPeerTool {
		// These bring a label that is not their contract's.
		err = h.oweUnknownText()
	} else {
		err = h.oweObserved(c)
	}
	if err == nil {
		h.own.drop(kind, id)
	}
	return err
}

// oweObserved reports a call whose output reaches the model whatever the runtime says.
func (h *handler) oweObserved(c toolCall) error {
	ev := h.callEvent(c)
	ev.CallID, ev.Observed = "", true
	return h.owe("2-"+unique(), ev)
}

// readOf is the call by which the model would have read the file itself.
func (h *handler) readOf(reader actor, path string) toolCall {
	arguments := jsondoc.Members{}.WithText("file_path", path).Object()
	return toolCall{actor: reader, tool: "Read", cwd: h.in.Text("cwd"), arguments: arguments}
}
