package agenthost

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Loop drives a model until it has answered, or until a call is suspended. For
// each step it asks for [Run.Tools], saves what the model said with [Run.Step],
// and gives every tool call of the step to [Run.Call]. Once the suspended calls
// have their results, it is called again, perhaps on another host. It must
// return when ctx ends.
type Loop func(ctx context.Context, run *Run) error

// ErrSuspended is the error of a call that waits for a person. The loop makes
// the step's other calls and returns; what it returns then does not matter.
var ErrSuspended = errors.New("agenthost: the call waits for a person")

// Run is one continuation of a turn. It is safe for concurrent use, and runs one
// call at a time. After any error but [ErrSuspended], the loop should return.
type Run struct {
	host *Host
	// Once abandon has ended life, the continuation writes nothing more.
	life    context.Context
	abandon context.CancelCauseFunc

	mu      sync.Mutex
	thread  *thread
	history []Message
	backend agent.Caller
	writing *draft
	// offered holds the tools that the model was last shown, by name.
	offered map[string]*offer
}

// Session returns the user on whose behalf the run acts.
func (r *Run) Session() Session { return r.thread.Session }

// ThreadID returns the id of the run's thread.
func (r *Run) ThreadID() string { return r.thread.ThreadID }

// History returns the thread so far. When a loop starts, every tool call in it has its result.
func (r *Run) History() []Message {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.history)
}

// Checkpoint returns what the loop gave to [Run.SetCheckpoint] before the run was suspended, or nil.
func (r *Run) Checkpoint() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.thread.checkpoint
}

// SetCheckpoint keeps a framework's own state, which is saved in one write with the suspension.
func (r *Run) SetCheckpoint(data []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.thread.checkpoint = data
}

// draft is the text of a step that is not saved yet.
type draft struct {
	id       string
	position int

	mu   sync.Mutex
	text strings.Builder
}

func (d *draft) read() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.text.String()
}

// Say shows the user a piece of the text that the next [Run.Step] will save.
func (r *Run) Say(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() != nil {
		return
	}
	d := r.draft()
	d.mu.Lock()
	d.text.WriteString(text)
	d.mu.Unlock()
	r.host.signals.send(draftSignal + r.thread.key)
}

const draftSignal = "draft:"

func (r *Run) draft() *draft {
	if r.writing == nil || r.writing.position != len(r.history) {
		r.writing = &draft{id: newID("msg"), position: len(r.history)}
		r.host.drafts.Store(r.thread.key, r.writing)
	}
	return r.writing
}

// draft returns the one for a position of a thread, or nil.
func (h *Host) draft(key string, position int) *draft {
	if d, ok := h.drafts.Load(key); ok && d.(*draft).position == position {
		return d.(*draft)
	}
	return nil
}

const maxCallsPerStep = 128

// Step saves the Content, ToolCalls and Extra of a model's message, and with them
// one invocation id for each call. It returns the message as saved, in which a
// tool call whose id was empty or taken has a new one.
func (r *Run) Step(ctx context.Context, step Message) (Message, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.thread
	if err := r.closeUnsent(ctx); err != nil {
		return Message{}, err
	}
	if len(step.ToolCalls) > maxCallsPerStep {
		return Message{}, fmt.Errorf("agenthost: the step has %d tool calls, and the limit is %d", len(step.ToolCalls), maxCallsPerStep)
	}
	if err := r.mayStep(); err != nil {
		return Message{}, err
	}
	m := Message{ID: r.draft().id, Role: RoleAssistant, Content: step.Content, ToolCalls: r.distinct(step.ToolCalls), Extra: step.Extra}
	for _, tc := range m.ToolCalls {
		t.Open = append(t.Open, &call{ToolCall: tc, Invocation: newID("inv")})
	}
	t.Steps, t.checkpoint = t.Steps+1, nil
	return m, r.save(ctx, m)
}

func (r *Run) mayStep() error {
	t := r.thread
	if t.Steps >= r.host.limits.Steps {
		t.End = cmp.Or(t.End, endTooLong)
	}
	if size(r.history) > r.host.limits.ThreadBytes {
		t.End = cmp.Or(t.End, endFull)
	}
	switch {
	case t.End != nil:
		return t.End
	case len(t.waiting()) > 0:
		return ErrSuspended
	}
	return nil
}

// distinct gives each call an id that no other in the thread has.
func (r *Run) distinct(calls []ToolCall) []ToolCall {
	if len(calls) == 0 {
		return nil
	}
	taken := map[string]bool{"": true}
	for _, m := range r.history {
		taken[m.ToolCallID] = true
	}
	calls = slices.Clone(calls)
	for i := range calls {
		if taken[calls[i].ID] {
			calls[i].ID = newID("call")
		}
		taken[calls[i].ID] = true
	}
	return calls
}

// Call runs a tool call of the last step, and returns the JSON to give the model.
// Made again, it gives the same answer and runs nothing. A failed call is not an
// error: the error is [ErrSuspended], or means that the run cannot go on.
func (r *Run) Call(ctx context.Context, tc ToolCall) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	saved, found := r.saved(tc.ID)
	switch {
	case !found:
		return "", errors.New("agenthost: the tool call is not one of the step that Run.Step saved last")
	case saved != tc:
		return string(failure(agent.CodeConflict, "This tool call was saved with other arguments. Nothing was done for this request.").JSON()), nil
	}
	if i := slices.IndexFunc(r.thread.Open, func(c *call) bool { return c.ID == tc.ID }); i >= 0 && !r.thread.Open[i].sent() {
		if err := r.attempt(ctx, r.thread.Open[i]); err != nil {
			return "", err
		}
	}
	for _, m := range slices.Backward(r.history) {
		if m.ToolCallID == tc.ID {
			return m.Content, nil
		}
	}
	return "", ErrSuspended
}

// saved finds a tool call in the last step.
func (r *Run) saved(id string) (ToolCall, bool) {
	for _, m := range slices.Backward(r.history) {
		if m.Role == RoleTool {
			continue
		}
		if i := slices.IndexFunc(m.ToolCalls, func(tc ToolCall) bool { return tc.ID == id }); i >= 0 {
			return m.ToolCalls[i], true
		}
		break
	}
	return ToolCall{}, false
}

// save writes the thread as its owner. After a failure nobody knows what the
// database holds, so the continuation ends and the thread is left to be recovered.
func (r *Run) save(ctx context.Context, messages ...Message) error {
	if r.thread.state == running {
		r.thread.due = in(r.host.limits.Lease)
	}
	err := cmp.Or(context.Cause(r.life), context.Cause(ctx))
	if err == nil {
		err = r.host.db.save(ctx, r.thread, messages...)
	}
	if err != nil {
		r.abandon(err)
		return err
	}
	r.history = append(r.history, messages...)
	r.host.signals.send(r.thread.key)
	return nil
}

func failure(code agent.Code, format string, args ...any) agent.Result {
	return agent.Refusal(&agent.Error{Code: code, Message: fmt.Sprintf(format, args...)})
}

func mustJSON(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // Only the package's own plain structs come here.
	}
	return data
}
