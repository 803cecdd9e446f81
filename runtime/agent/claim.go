package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"
)

// settleGrace is how long after its deadline a claim may take to settle before
// another replica, whose clock may differ, calls it overdue.
const settleGrace = 2 * time.Second

// newEntry returns the call's record before its first version.
func (c *call) newEntry(ctx context.Context, now time.Time) (*entry, error) {
	input, err := proto.MarshalOptions{AllowPartial: true}.Marshal(c.input)
	if err != nil {
		return nil, err
	}
	e := &entry{
		Key: c.key(c.surface, c.request.ID), Capability: c.capability.id, Created: now, Input: input,
		ActorKind: c.actor.Kind, Mode: c.capability.mode(), Contract: c.capability.Digest(), Types: c.capability.types,
		InputHash: c.inputHash(c.input), CorrelationID: c.request.CorrelationID, TraceParent: traceParent(ctx),
	}
	if c.request.ID == "" {
		e.InvocationID, e.JoinKey = newID(), c.joinKey(e.InputHash)
	} else {
		e.ArgumentsHash = c.argumentsHash()
	}
	return e, nil
}

// record writes the next version of the call's entry, with its audit record.
func (c *call) record(ctx context.Context, e *entry, event Event) error {
	if err := c.rt.journal.put(ctx, e, c.audit(event, e)); err != nil {
		return err
	}
	c.entry, c.recorded = e, true
	return nil
}

// claim makes this request the only one that may run the call.
func (c *call) claim(ctx context.Context) (err error) {
	now, e := c.rt.now(), c.entry
	if e == nil {
		if e, err = c.newEntry(ctx, now); err != nil {
			return err
		}
	}
	if e.overdue(now) {
		return ErrRaced // The approval expired while the policies ran.
	}
	timeout := c.timeout(ctx)
	if timeout <= 0 {
		return errNoTime()
	}
	deadline := time.Now().Add(timeout)
	claimed := e.enter(StateRunning, now)
	claimed.Owner, claimed.Due = rand.Text(), now.Add(timeout+settleGrace)
	claimed.Unclear = e.State == StateUnknown
	if c.joined {
		claimed.JoinKey = cmp.Or(claimed.JoinKey, c.joinKey(claimed.InputHash))
	}
	err = c.record(ctx, claimed, Event(StateRunning))
	if err == nil {
		c.deadline = deadline
	} else if failed, ok := errors.AsType[*Error](err); ok {
		// The claim may have been written all the same, and nothing will run under it.
		(&dispatch{call: c, claimed: claimed}).settleLater(ctx, &outcome{err: failed})
	}
	return err
}

func errNoTime() *Error {
	return failure(CodeUnavailable, "No time was left to start the call, so this request did nothing. Try again.")
}

// write runs a claimed call. The handler has until its deadline whether or not
// the caller stays, and settles the record whenever it ends.
func (c *call) write(ctx context.Context) Result {
	d := &dispatch{call: c, claimed: c.entry}
	if time.Until(c.deadline) <= 0 {
		return d.deliver(ctx, &outcome{err: errNoTime()})
	}
	detached, finish := context.WithDeadline(context.WithoutCancel(ctx), c.deadline)
	c.rt.work.Add(1)
	context.AfterFunc(detached, c.rt.work.Done)
	waiting, cancel := context.WithDeadline(ctx, c.deadline)
	defer cancel()

	err := c.capability.guard.run(waiting, func() error { return d.attempt(detached) }, func(late error) {
		defer finish()
		d.persist(ctx, d.outcome(detached, late))
	})
	if err != errAbandoned { //nolint:errorlint // The guard's own errors are never wrapped.
		defer finish()
	} else if time.Until(c.deadline) > 0 {
		return c.rt.resultOf(d.claimed) // The caller has left.
	}
	return d.deliver(ctx, d.outcome(detached, err))
}
