package agenthost

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/connect-agent/connect-agent/internal/inbound"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

const maxMessageRunes = 100_000

// refusal turns a chat request away, before any event.
type refusal struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (r *refusal) Error() string { return r.Message }

func badTurn(format string, args ...any) error {
	return &refusal{http.StatusBadRequest, "INVALID_TURN", fmt.Sprintf(format, args...)}
}

var (
	errUnauthenticated = &refusal{http.StatusUnauthorized, "UNAUTHENTICATED", "The request is not authenticated."}
	errForbidden       = &refusal{http.StatusForbidden, "FORBIDDEN", "You have no access to this thread."}
	errForged          = &refusal{http.StatusConflict, "HISTORY_MISMATCH", "The history is not the server's own. " +
		"A turn adds exactly one user message. Send no messages to read the thread again."}
	errBusy        = &refusal{http.StatusConflict, "THREAD_BUSY", "The thread's run is under way or suspended. Wait for it, or cancel its interrupts."}
	errNoTab       = &refusal{http.StatusConflict, "TAB_NOT_CONNECTED", "The tab is not connected."}
	errUnavailable = &refusal{http.StatusServiceUnavailable, "UNAVAILABLE", "The host cannot take the request now. Send it again."}
)

// chatRequest is a checked request: a new turn, a resume, or with neither a look at the thread.
type chatRequest struct {
	runInput
	session Session
	props   struct {
		// TabID names the tab whose capabilities a new turn may use.
		TabID string `json:"tabId"`
		// Wait keeps the stream open while the run is suspended as it is now.
		Wait bool `json:"wait"`
	}
}

func (h *Host) chat(w *inbound.Exchange, r *http.Request) {
	ctx := r.Context()
	request, err := h.readChat(w, r)
	var f *follower
	if err == nil {
		f, err = h.take(ctx, request)
	}
	if err == nil {
		f.follow(r, newEvents(w))
		return
	}
	refused, shown := errors.AsType[*refusal](err)
	if !shown {
		refused = errUnavailable
		if !errors.Is(err, errClosing) {
			h.report(ctx, "a chat request failed", err)
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(refused.status)
	_, _ = w.Write(mustJSON(refused)) // The client may have left.
}

func (h *Host) readChat(w *inbound.Exchange, r *http.Request) (*chatRequest, error) {
	actor, session, ok := h.authenticate(r)
	if !ok {
		return nil, errUnauthenticated
	}
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return nil, &refusal{http.StatusUnsupportedMediaType, "INVALID_TURN", "The request must be application/json."}
	}
	var body bytes.Buffer
	defer w.Release() // The stream that follows can last for days.
	switch refused := w.Receive(h.intake, inbound.Sender{Tenant: session.Tenant, ID: session.User}, &body); {
	case refused == nil:
	case refused.Status == http.StatusServiceUnavailable:
		return nil, errUnavailable
	default:
		return nil, &refusal{refused.Status, "INVALID_TURN", refused.Message + " The history can be left out."}
	}
	request, err := parseChat(body.Bytes())
	if err != nil {
		return nil, err
	}
	request.session = session
	return request, h.authorize(r.Context(), actor, request.ThreadID)
}

func (h *Host) authorize(ctx context.Context, actor agent.Actor, threadID string) error {
	if h.config.Authorize == nil {
		return nil
	}
	err := protect(func() error { return h.config.Authorize(ctx, actor, threadID) })
	if cause, ok := errors.AsType[*agent.Error](err); ok && cause.Retryable {
		return errUnavailable
	}
	if err != nil {
		return errForbidden
	}
	return nil
}

func parseChat(body []byte) (*chatRequest, error) {
	request := new(chatRequest)
	if err := json.Unmarshal(body, &request.runInput); err != nil {
		return nil, badTurn("The request is not an AG-UI run input with text messages: %s", brief(err.Error()))
	}
	props := json.NewDecoder(bytes.NewReader(request.ForwardedProps))
	props.DisallowUnknownFields()
	switch {
	case !validID(request.ThreadID) || !validID(request.RunID):
		return nil, badTurn("threadId and runId are required, and each is at most %d printable bytes.", maxIDBytes)
	case len(request.Tools)+len(request.Context)+len(request.State) > 0 || request.ParentRunID != "":
		return nil, badTurn("tools, context, state and parentRunId must be empty: the host decides what the model reads.")
	case len(request.ForwardedProps) > 0 && props.Decode(&request.props) != nil:
		return nil, badTurn("forwardedProps can hold only tabId, a string, and wait, a boolean.")
	}
	for _, entry := range request.Resume {
		if entry.Status != "resolved" && entry.Status != "cancelled" {
			return nil, badTurn("The status of a resume entry must be resolved or cancelled.")
		}
	}
	return request, nil
}

// take does what a request asks of its thread, and returns a follower from there on.
func (h *Host) take(ctx context.Context, request *chatRequest) (*follower, error) {
	for range 8 {
		f, err := h.tryTake(ctx, request)
		if !errors.Is(err, errFenced) {
			return f, err
		}
	}
	return nil, errBusy
}

func (h *Host) tryTake(ctx context.Context, request *chatRequest) (*follower, error) {
	t, err := h.db.thread(ctx, threadKey(request.session, request.ThreadID))
	if err != nil {
		return nil, err
	}
	if t.version > 0 && t.Session != request.session {
		return nil, errForbidden
	}
	history, err := h.db.messages(ctx, t, 0)
	if err != nil {
		return nil, err
	}
	message, err := newMessage(t.key, history, request.Messages)
	f := &follower{host: h, request: request, key: t.key, history: history}
	switch {
	case err != nil:
		return nil, err
	case message != nil:
		f.history = append(slices.Clip(history), *message)
		return f, h.startTurn(ctx, t, request, history, *message)
	case t.state != suspended:
		return f, nil
	case len(request.Resume) == 0:
		if request.props.Wait {
			f.awaited = t
		}
		return f, nil
	}
	// Nothing in an entry is believed: the run asks the backend, and is suspended again if nothing changed.
	for _, c := range t.Open {
		c.Cancelled = slices.Contains(request.Resume, resumeEntry{c.Invocation, "cancelled"})
	}
	return f, h.claim(ctx, t, history)
}

func (h *Host) startTurn(ctx context.Context, t *thread, request *chatRequest, history []Message, message Message) error {
	if t.state != idle {
		return errBusy
	}
	if size(history)+message.size() > h.limits.ThreadBytes {
		return &refusal{http.StatusConflict, endFull.Code, endFull.Message}
	}
	t.turn = turn{Session: request.session, ThreadID: request.ThreadID, RunID: newID(runPrefix)}
	if request.props.TabID != "" {
		t.Tab = tabKey(request.session, request.props.TabID)
		page, err := h.liveTab(ctx, t.Tab)
		if page == nil {
			return cmp.Or[error](err, errNoTab)
		}
		for name, c := range page.tools() {
			live, _ := page.instance(string(c.Method.FullName()))
			t.pin(name, live)
		}
	}
	return h.claim(ctx, t, history, message)
}

// newMessage returns the one message of a request that the thread does not have,
// or nil. All the others must be stored ones, unchanged.
func newMessage(key string, history []Message, sent []uiMessage) (*Message, error) {
	stored := make(map[string]int, len(history))
	for i, m := range history {
		stored[m.ID] = i
	}
	for i, m := range sent {
		// The id follows from the client's, so that a retried request finds its message.
		own := func() string { return "msg_" + digest(key, m.ID) }
		position, found := stored[m.ID]
		if !found {
			position, found = stored[own()]
		}
		switch {
		case found && m.equals(history[position].forUI()):
			continue
		case found || i < len(sent)-1 || m.Role != RoleUser || m.ToolCallID != "" || len(m.ToolCalls) > 0:
			return nil, errForged
		case !validID(m.ID) || strings.TrimSpace(m.Content) == "":
			return nil, badTurn("A new message needs text, and an id of at most %d printable bytes.", maxIDBytes)
		case utf8.RuneCountInString(m.Content) > maxMessageRunes:
			return nil, badTurn("The message is longer than the limit of %d characters.", maxMessageRunes)
		}
		return &Message{ID: own(), Role: RoleUser, Content: m.Content}, nil
	}
	return nil, nil
}

func (m uiMessage) equals(other uiMessage) bool {
	return m.Role == other.Role && m.Content == other.Content && m.ToolCallID == other.ToolCallID && slices.Equal(m.ToolCalls, other.ToolCalls)
}
