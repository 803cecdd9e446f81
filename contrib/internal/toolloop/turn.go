package toolloop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/connect-agent/connect-agent/contrib/internal/callid"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenttool"
)

const (
	defaultParallel = 8
	// retryPause spaces out requests that come back without having waited.
	retryPause = time.Second
)

// Reply is a model's reply. A call that already has a Result is not run.
type Reply struct {
	// ID stands in for the id of a call that has none.
	ID    string
	Calls []Call
	// Finished says that the model ended the reply itself.
	Finished bool
}

// Turn is what became of the tool calls of one reply. It is not safe for concurrent use.
type Turn[Message any] struct {
	// Messages answer every call as it stands now. They are empty if the model called no tool.
	Messages []Message
	// Calls are in the model's order.
	Calls []Call
	// CutOff says that the reply did not end of itself. None of its calls was run,
	// and Messages tell the model so.
	CutOff bool

	config Config
	box    agenttool.Box
	answer func([]Call) []Message
}

// Run runs the calls of the run's reply with the given number. It fails only for
// a mistake in the configuration, or if the number was used for another reply.
func (p Provider[Message]) Run(ctx context.Context, config Config, number int, reply Reply) (*Turn[Message], error) {
	box, err := p.box(config)
	if err != nil {
		return nil, err
	}
	if config.RunID == "" {
		return nil, errors.New("Config.RunID is required: it is what makes a replay safe")
	}
	t := &Turn[Message]{Calls: reply.Calls, CutOff: !reply.Finished, config: config, box: box, answer: p.Answer}
	seen := map[string]int{}
	for i := range t.Calls {
		c := &t.Calls[i]
		id := cmp.Or(c.ID, reply.ID)
		c.Key = callid.Of(config.RunID, strconv.Itoa(number), id, strconv.Itoa(seen[id]))
		seen[id]++
		if t.CutOff {
			// What arrived of a call can be valid, and still not be what the model meant.
			c.Result = agent.Refusal(&agent.Error{
				Code: agent.CodeInputInvalid, Retryable: true,
				Message: "The reply was cut off, so none of its tool calls was run. Make them again, in a shorter reply.",
			})
		}
	}
	t.each(ctx, func(c Call) bool { return c.Result.Status == "" }, t.send)
	for _, c := range t.Calls {
		// Told that it failed, the model would make anew a call that may have had its effect.
		if c.Result.Refused && c.Result.Error.Code == agent.CodeConflict {
			return nil, fmt.Errorf("reply %d of run %q has run before with another call %q: give each reply its own number, and store it whole", number, config.RunID, c.ID)
		}
	}
	return t, nil
}

// Paused reports whether a call is pending. The loop should then stop and tell a
// person, and go on with [Turn.Resume].
func (t *Turn[Message]) Paused() bool { return slices.ContainsFunc(t.Calls, Call.Pending) }

// Resume waits up to wait for the pending calls, runs those that are approved, and
// renews Messages. No other call runs again. The turn may still be paused afterwards.
func (t *Turn[Message]) Resume(ctx context.Context, wait time.Duration) {
	deadline := time.Now().Add(wait)
	t.each(ctx, Call.Pending, func(ctx context.Context, c *Call) {
		if c.Result.State == agent.StateUnknown {
			// An idempotent call need not wait for an operator, and no other runs again.
			if t.send(ctx, c); !c.Pending() || wait <= 0 {
				return
			}
		}
		for {
			next := time.Now().Add(retryPause)
			t.follow(ctx, c, deadline)
			if !c.Pending() || !time.Now().Before(deadline) {
				return
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(min(time.Until(next), time.Until(deadline))):
			}
		}
	})
}

// follow waits for a call to move on, and then sends it again, which its key makes safe.
func (t *Turn[Message]) follow(ctx context.Context, c *Call, deadline time.Time) {
	if was := c.Result; was.State != "" {
		now := t.box.Caller.Lookup(ctx, t.box.Surface, was.InvocationID, max(time.Until(deadline), 0))
		if now.State == agent.StateAwaiting || now.State == agent.StateRunning {
			return
		}
	}
	t.send(ctx, c)
}

func (t *Turn[Message]) send(ctx context.Context, c *Call) {
	c.update(t.box.Call(ctx, agent.Call{Capability: c.Name, Arguments: c.Arguments, ID: c.Key, CorrelationID: t.config.RunID}))
}

// each runs the chosen calls, the governed ones through govern, and renews the messages.
func (t *Turn[Message]) each(ctx context.Context, chosen func(Call) bool, govern func(context.Context, *Call)) {
	parallel := min(cmp.Or(t.config.Parallel, defaultParallel), len(t.Calls))
	var group errgroup.Group
	group.SetLimit(parallel)
	for i := range t.Calls {
		switch c := &t.Calls[i]; {
		case !chosen(*c):
		case t.config.Own[c.Name] != nil:
			c.runOwn(ctx, t.config.Own[c.Name])
		case parallel == 1:
			govern(ctx, c)
		default:
			group.Go(func() error { govern(ctx, c); return nil })
		}
	}
	_ = group.Wait() // Failures are results.
	if len(t.Calls) > 0 {
		t.Messages = t.answer(t.Calls)
	}
}
