package agenthost

import (
	"context"
	"encoding/json"
	"encoding/json/jsontext"
	"slices"
	"strings"
	"time"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenttool"
)

// call is a tool call without a result, with all that another host needs to
// finish it. Its JSON is a storage format.
type call struct {
	ToolCall
	Invocation string `json:"invocation"`

	// The rest is saved before the call is first sent.
	Sends      int    `json:"sends,omitempty"`
	Browser    bool   `json:"browser,omitempty"`
	Contract   string `json:"contract,omitempty"`
	Bound      string `json:"bound,omitempty"`
	Effectful  bool   `json:"effectful,omitempty"`
	Repeatable bool   `json:"repeatable,omitempty"`

	Wait wait `json:"wait,omitzero"`
	// Cancelled is saved with the claim, so that no later owner resumes what the user gave up.
	Cancelled bool `json:"cancelled,omitempty"`
}

// wait is what a user is told of a suspended call.
type wait struct {
	Status     agent.Status `json:"status"`
	Message    string       `json:"message"`
	ApprovalID string       `json:"approval,omitempty"`
	URL        string       `json:"url,omitempty"`
	ExpiresAt  string       `json:"expires,omitempty"`
}

// waitOf returns the zero wait for a result that is final.
func waitOf(result agent.Result) wait {
	switch a := result.Approval; {
	case result.Status == agent.StatusApprovalRequired && a != nil:
		return wait{result.Status, strings.Join(a.Reasons, " "), a.ID, a.URL, a.ExpiresAt.UTC().Format(time.RFC3339)}
	case result.Status != agent.StatusOutcomeUnknown:
		return wait{}
	case result.State == agent.StateRunning:
		return wait{Status: result.Status, Message: "The call is still running."}
	case result.Error != nil:
		return wait{Status: result.Status, Message: result.Error.Message}
	}
	return wait{Status: result.Status, Message: "The call may have had its effect, or may still."}
}

func (c *call) sent() bool { return c.Sends > 0 }

// signature is the same for calls that ask for the same thing.
func (c *call) signature() string {
	arguments := jsontext.Value(c.Arguments)
	_ = arguments.Format(jsontext.ReorderRawObjects(true)) // Text that is not JSON stands for itself.
	return digest(c.Name, string(arguments), c.Bound)
}

// waiting returns the calls that were sent and have no result.
func (t *turn) waiting() []*call {
	return slices.DeleteFunc(slices.Clone(t.Open), func(c *call) bool { return !c.sent() })
}

// notOffered is no capability's contract. Under it the backend refuses and
// audits a call to a tool that the model was not shown.
const notOffered = "not offered"

// attempt makes a call for the first time.
func (r *Run) attempt(ctx context.Context, c *call) error {
	if r.thread.End != nil {
		return r.thread.End
	}
	o := r.offered[c.Name]
	switch {
	case o == nil:
		c.Contract = notOffered
	case o.unbound:
		return r.conclude(ctx, c, failure(agent.CodeNotFound, "There is no such capability."))
	case c.Name == agenttool.SchemaTool:
		return r.conclude(ctx, c, r.box(r.asOffered).Call(ctx, agent.Call{Capability: c.Name, Arguments: json.RawMessage(c.Arguments)}))
	default:
		c.Contract, c.Effectful = o.Contract, o.SideEffect >= agentv1.SideEffect_SIDE_EFFECT_WRITE
		c.Repeatable = !c.Effectful || o.Idempotent || o.Atomic
	}
	if o != nil && o.method != "" {
		return r.attemptOnPage(ctx, c, o)
	}
	return r.attemptOnBackend(ctx, c)
}

func (r *Run) attemptOnBackend(ctx context.Context, c *call) error {
	if r.thread.Unknown[c.signature()] {
		return r.conclude(ctx, c, notAgain())
	}
	result, err := r.send(ctx, c)
	if err == nil && result.Status == agent.StatusOutcomeUnknown {
		result, err = r.reconcile(ctx, c)
	}
	if err != nil {
		return err
	}
	return r.record(ctx, c, result)
}

func notAgain() agent.Result {
	return failure(agent.CodeConflict, "An identical call in this turn may have had its effect, so this one was not made. Tell the user.")
}

// record concludes a call, or saves what it waits for.
func (r *Run) record(ctx context.Context, c *call, result agent.Result) error {
	w := waitOf(result)
	switch w {
	case wait{}:
		return r.conclude(ctx, c, result)
	case c.Wait:
		return nil
	}
	c.Wait = w
	if err := r.save(ctx); err != nil {
		return err
	}
	r.observe(c, result)
	return nil
}

// conclude gives a call its one result, and holds the turn to the loop guard.
func (r *Run) conclude(ctx context.Context, c *call, result agent.Result) error {
	t := r.thread
	t.Open = slices.DeleteFunc(t.Open, func(open *call) bool { return open == c })
	if result.Status != agent.StatusCompleted {
		if t.Failures == nil {
			t.Failures = map[string]int{}
		}
		signature := c.signature()
		if t.Failures[signature]++; t.Failures[signature] >= r.host.limits.Repeats && t.End == nil {
			t.End = endRepeated
		}
	}
	if result.Status == agent.StatusOutcomeUnknown {
		if t.Unknown == nil {
			t.Unknown = map[string]bool{}
		}
		t.Unknown[c.signature()] = true
	}
	err := r.save(ctx, Message{ID: newID("msg"), Role: RoleTool, Content: string(result.JSON()), ToolCallID: c.ID, ToolName: c.Name})
	if err == nil {
		r.observe(c, result)
	}
	return err
}

// closeUnsent answers the calls that a loop passed over, since a provider refuses a call without a result.
func (r *Run) closeUnsent(ctx context.Context) error {
	for _, c := range slices.Clone(r.thread.Open) {
		if c.sent() {
			continue
		}
		if err := r.conclude(ctx, c, failure(agent.CodeCancelled, "The call was not attempted.")); err != nil {
			return err
		}
	}
	return nil
}

const observerTimeout = 10 * time.Second

func (r *Run) observe(c *call, result agent.Result) {
	h, t := r.host, r.thread
	if h.config.Observe == nil {
		return
	}
	outcome := Outcome{Session: t.Session, ThreadID: t.ThreadID, RunID: t.RunID, Call: c.ToolCall, InvocationID: c.Invocation, Result: result}
	h.work.Add(1)
	ctx, cancel := context.WithTimeout(h.life, observerTimeout)
	context.AfterFunc(ctx, h.work.Done)
	go func() {
		defer cancel()
		h.report(h.life, "the observer failed", protect(func() error { return h.config.Observe(ctx, outcome) }))
	}()
}
