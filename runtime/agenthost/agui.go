package agenthost

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// The part of AG-UI 1.0 that the chat speaks.

type runInput struct {
	ThreadID       string                     `json:"threadId"`
	RunID          string                     `json:"runId"`
	ParentRunID    string                     `json:"parentRunId"`
	Messages       []uiMessage                `json:"messages"`
	Tools          []struct{}                 `json:"tools"`
	Context        []struct{}                 `json:"context"`
	State          map[string]json.RawMessage `json:"state"`
	ForwardedProps json.RawMessage            `json:"forwardedProps"`
	Resume         []resumeEntry              `json:"resume"`
}

type resumeEntry struct {
	InterruptID string `json:"interruptId"`
	Status      string `json:"status"`
}

type uiMessage struct {
	ID         string       `json:"id"`
	Role       Role         `json:"role"`
	Content    string       `json:"content"`
	ToolCalls  []uiToolCall `json:"toolCalls,omitempty"`
	ToolCallID string       `json:"toolCallId,omitempty"`
}

type uiToolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

func (m Message) forUI() uiMessage {
	ui := uiMessage{ID: m.ID, Role: m.Role, Content: m.Content, ToolCallID: m.ToolCallID}
	for _, tc := range m.ToolCalls {
		call := uiToolCall{ID: tc.ID, Type: "function"}
		call.Function.Name, call.Function.Arguments = tc.Name, tc.Arguments
		ui.ToolCalls = append(ui.ToolCalls, call)
	}
	return ui
}

type object = map[string]any

// outcome lists the suspended calls, each under the id of its invocation.
func (t *thread) outcome() object {
	if t.state != suspended {
		return object{"type": "success"}
	}
	interrupts := make([]object, len(t.Open))
	for i, c := range t.Open {
		interrupts[i] = object{"id": c.Invocation, "reason": c.Wait.Status, "message": c.Wait.Message, "toolCallId": c.ID}
		if c.Wait.ApprovalID != "" {
			interrupts[i]["expiresAt"] = c.Wait.ExpiresAt
			interrupts[i]["metadata"] = object{"approvalId": c.Wait.ApprovalID, "url": c.Wait.URL}
		}
	}
	return object{"type": "interrupt", "interrupts": interrupts}
}

// events writes server-sent events. After the first error it writes nothing.
type events struct {
	w       http.ResponseWriter
	err     error
	written time.Time
}

func newEvents(w http.ResponseWriter) *events {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	return &events{w: w}
}

func (e *events) send(kind string, fields object) {
	fields["type"] = kind
	e.write("data: %s\n\n", mustJSON(fields))
}

func (e *events) write(format string, args ...any) {
	if e.err == nil {
		_, e.err = fmt.Fprintf(e.w, format, args...)
		e.written = time.Now()
	}
}

func (e *events) flush() error {
	if time.Since(e.written) > heartbeat {
		e.write(":\n\n")
	}
	if e.err == nil {
		e.err = http.NewResponseController(e.w).Flush()
	}
	return e.err
}

func (e *events) snapshot(history []Message) {
	messages := make([]uiMessage, len(history))
	for i, m := range history {
		messages[i] = m.forUI()
	}
	e.send("MESSAGES_SNAPSHOT", object{"messages": messages})
}
