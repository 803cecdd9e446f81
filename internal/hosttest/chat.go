// Package hosttest talks to an agent host as a page would, and has a scripted
// loop for it, for tests and benchmarks.
package hosttest

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Object is a JSON object.
type Object = map[string]any

// User is one user's access to a host.
type User struct {
	URL, Token string
	// Tab is the id that the user's turns name.
	Tab string
}

// Do sends a request with the user's token.
func (u User) Do(r *http.Request) (*http.Response, error) {
	r.Header.Set("Authorization", "Bearer "+u.Token)
	return http.DefaultClient.Do(r)
}

// Message is a message of a thread, as a client holds it.
type Message struct {
	ID         string     `json:"id"`
	Role       string     `json:"role"`
	Content    string     `json:"content"`
	ToolCalls  []ToolCall `json:"toolCalls,omitempty"`
	ToolCallID string     `json:"toolCallId,omitempty"`
}

// ToolCall is a call within a [Message].
type ToolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

// Interrupt is a suspended call.
type Interrupt struct {
	ID, Reason, Message, ToolCallID string
	Metadata                        struct{ ApprovalID, URL string }
}

// Event is any AG-UI event.
type Event struct {
	Type, Code, Message, ParentMessageID                string
	MessageID, ToolCallID, Delta, Content, ToolCallName string
	Messages                                            []Message
	Outcome                                             struct{ Interrupts []Interrupt }
}

// Transcript is the host's answer to one chat request.
type Transcript struct {
	Status int
	// Code is that of a refusal or of a RUN_ERROR.
	Code   string
	Events []Event
	// Messages is the last snapshot, with all that followed it.
	Messages   []Message
	Interrupts []Interrupt
	// Text is the whole response.
	Text string
}

// Result is what a model was told of a call.
type Result struct {
	Status   agent.Status
	Code     agent.Code
	Message  string
	Executed bool
	Output   json.RawMessage
}

// Results returns those in the thread, in order.
func (t *Transcript) Results() (results []Result) {
	for _, m := range t.Messages {
		var result Result
		if m.Role == "tool" && json.Unmarshal([]byte(m.Content), &result) == nil {
			results = append(results, result)
		}
	}
	return results
}

// Turn is the input of a new turn.
func Turn(text string) Object {
	return Object{"messages": []Message{{ID: rand.Text(), Role: "user", Content: text}}}
}

// Resume is the input that gives every interrupt a status.
func Resume(interrupts []Interrupt, status string) Object {
	entries := make([]Object, len(interrupts))
	for i, interrupt := range interrupts {
		entries[i] = Object{"interruptId": interrupt.ID, "status": status, "payload": Object{"approved": true}}
	}
	return Object{"resume": entries}
}

// Wait is the input that waits for a suspended run to change.
func Wait() Object { return Object{"forwardedProps": Object{"wait": true}} }

// Chat posts an input, which may be nil, and reads the response to its end. It calls each hook for each event.
func (u User) Chat(ctx context.Context, thread string, input Object, hooks ...func(Event)) (*Transcript, error) {
	whole := Object{"threadId": thread, "runId": rand.Text(), "forwardedProps": Object{"tabId": u.Tab}}
	maps.Copy(whole, input)
	body, err := json.Marshal(whole)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, u.URL+"/chat", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := u.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	t := &Transcript{Status: response.StatusCode}
	var text strings.Builder
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		fmt.Fprintln(&text, lines.Text())
		var event Event
		if data := bytes.TrimPrefix(lines.Bytes(), []byte("data: ")); json.Unmarshal(data, &event) == nil {
			t.apply(event)
			for _, hook := range hooks {
				hook(event)
			}
		}
	}
	t.Text = text.String()
	return t, lines.Err()
}

func (t *Transcript) apply(e Event) {
	t.Events, t.Code, t.Interrupts = append(t.Events, e), e.Code, e.Outcome.Interrupts
	switch e.Type {
	case "MESSAGES_SNAPSHOT":
		t.Messages = slices.Clone(e.Messages)
	case "TEXT_MESSAGE_START":
		t.Messages = append(t.Messages, Message{ID: e.MessageID, Role: "assistant"})
	case "TEXT_MESSAGE_CONTENT":
		t.Messages[len(t.Messages)-1].Content += e.Delta
	case "TOOL_CALL_START":
		if t.Messages[len(t.Messages)-1].ID != e.ParentMessageID {
			t.Messages = append(t.Messages, Message{ID: e.ParentMessageID, Role: "assistant"})
		}
		last, call := &t.Messages[len(t.Messages)-1], ToolCall{ID: e.ToolCallID, Type: "function"}
		call.Function.Name = e.ToolCallName
		last.ToolCalls = append(last.ToolCalls, call)
	case "TOOL_CALL_ARGS":
		calls := t.Messages[len(t.Messages)-1].ToolCalls
		calls[len(calls)-1].Function.Arguments += e.Delta
	case "TOOL_CALL_RESULT":
		t.Messages = append(t.Messages, Message{ID: e.MessageID, Role: "tool", Content: e.Content, ToolCallID: e.ToolCallID})
	}
}
