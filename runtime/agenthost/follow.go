package agenthost

import (
	"context"
	"net/http"
	"strings"
	"time"
)

// follower streams a thread to one client until its run ends or is suspended. It
// reads what was saved, so the run may be on any host and never waits for a client.
type follower struct {
	host    *Host
	request *chatRequest
	key     string
	out     *events
	// history is what the client has been sent.
	history []Message
	// awaited is the head that a request to wait found suspended, until it changes.
	awaited *thread
	// open and said are the id and the text of a message that has begun and not ended.
	open, said string
	// astray says that the client has text that was never saved.
	astray bool
}

func (f *follower) follow(r *http.Request, out *events) {
	h := f.host
	ctx, done := h.whileOpen(r.Context())
	defer done()
	saved, unwatch := h.signals.watch(f.key)
	defer unwatch()
	drafted, unwatchDrafts := h.signals.watch(draftSignal + f.key)
	defer unwatchDrafts()
	poll := time.NewTicker(h.limits.Poll)
	defer poll.Stop()

	f.out = out
	out.send("RUN_STARTED", object{"threadId": f.request.ThreadID, "runId": f.request.RunID, "protocolVersion": "1.0"})
	out.snapshot(f.history)
	if f.awaited != nil {
		// The run may have gone on to another call since the client last heard of it.
		out.send("CUSTOM", object{"name": "waiting", "value": f.awaited.outcome()})
	}
	for read := true; ; {
		if read && f.catchUp(ctx, r) {
			return
		}
		if d := h.draft(f.key, len(f.history)); d != nil && f.awaited == nil {
			f.say(d.id, d.read())
		}
		if out.flush() != nil {
			return
		}
		read = true
		select {
		case <-drafted:
			read = false
		case <-saved:
		case <-poll.C:
		case <-ctx.Done():
			f.fail(errUnavailable.Code, "The host is closing. Ask for the thread again.")
			return
		}
	}
}

// catchUp sends what was saved since the last time, and reports whether the stream is over.
func (f *follower) catchUp(ctx context.Context, r *http.Request) bool {
	h := f.host
	t, err := h.db.thread(ctx, f.key)
	var added []Message
	if err == nil {
		added, err = h.db.messages(ctx, t, len(f.history))
	}
	switch {
	case err != nil:
		h.report(ctx, "a thread could not be followed", err)
		f.fail(errUnavailable.Code, "The thread cannot be read now. Ask for it again.")
		return true
	case f.awaited != nil && t.version == f.awaited.version:
		return false
	case t.version > 0 && t.Session != f.request.session, f.awaited != nil && !f.stillAllowed(r):
		f.fail(errUnavailable.Code, "The request is no longer allowed. Ask again, with fresh credentials.")
		return true
	}
	f.awaited = nil
	for _, m := range added {
		f.show(m)
	}
	if t.state != running {
		f.finish(t)
	}
	return t.state != running
}

// stillAllowed checks a request again after a wait, which may have taken days.
func (f *follower) stillAllowed(r *http.Request) bool {
	actor, session, ok := f.host.authenticate(r)
	return ok && session == f.request.session && f.host.authorize(r.Context(), actor, f.request.ThreadID) == nil
}

func (f *follower) show(m Message) {
	f.history = append(f.history, m)
	if m.Role == RoleAssistant {
		f.say(m.ID, m.Content)
		if f.open == m.ID && f.said == m.Content {
			f.said = ""
		}
	}
	f.endText()
	switch m.Role {
	case RoleUser:
		f.out.snapshot(f.history)
	case RoleTool:
		f.out.send("TOOL_CALL_RESULT", object{"messageId": m.ID, "toolCallId": m.ToolCallID, "content": m.Content, "role": m.Role})
	}
	for _, tc := range m.ToolCalls {
		f.out.send("TOOL_CALL_START", object{"toolCallId": tc.ID, "toolCallName": tc.Name, "parentMessageId": m.ID})
		f.out.send("TOOL_CALL_ARGS", object{"toolCallId": tc.ID, "delta": tc.Arguments})
		f.out.send("TOOL_CALL_END", object{"toolCallId": tc.ID})
	}
}

// say sends the part of a message's text that the client lacks.
func (f *follower) say(id, text string) {
	if f.open != id && text != "" {
		f.endText()
		f.open = id
		f.out.send("TEXT_MESSAGE_START", object{"messageId": id, "role": RoleAssistant})
	}
	if rest, follows := strings.CutPrefix(text, f.said); follows && rest != "" {
		f.said = text
		f.out.send("TEXT_MESSAGE_CONTENT", object{"messageId": id, "delta": rest})
	}
}

func (f *follower) endText() {
	if f.open != "" {
		f.out.send("TEXT_MESSAGE_END", object{"messageId": f.open})
	}
	f.astray = f.astray || f.said != ""
	f.open, f.said = "", ""
}

// settle leaves the client with the thread as it is saved, which it sends back with its next turn.
func (f *follower) settle() {
	if f.endText(); f.astray {
		f.out.snapshot(f.history)
	}
}

func (f *follower) fail(code, message string) {
	f.settle()
	f.out.send("RUN_ERROR", object{"code": code, "message": message})
}

func (f *follower) finish(t *thread) {
	if t.state == idle && t.End != nil {
		f.fail(t.End.Code, t.End.Message)
		return
	}
	f.settle()
	f.out.send("RUN_FINISHED", object{"threadId": f.request.ThreadID, "runId": f.request.RunID, "outcome": t.outcome()})
}
