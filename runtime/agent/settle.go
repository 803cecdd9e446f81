package agent

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"
)

// settlePatience is how long a result is kept in memory for a store that is down.
const settlePatience = time.Hour

// deliver settles the claim for a caller that is waiting. No result is given
// before it is on disk.
func (d *dispatch) deliver(ctx context.Context, o *outcome) Result {
	c := d.call
	present := ctx.Err() == nil
	e, wrote, err := d.settle(context.WithoutCancel(ctx), d.claimed, o, present)
	if err != nil {
		d.settleLater(ctx, o)
		return c.rt.resultOf(d.claimed)
	}
	if !wrote {
		return c.stored(ctx, e)
	}
	if ctx.Err() != nil {
		d.uncollect(ctx, e) // The caller left during the write.
	}
	result := c.rt.resultOf(e)
	switch {
	case e.State == StateCompleted:
		result = o.output.result()
		result.InvocationID, result.State = e.InvocationID, e.State
	case e.State != StateUnknown:
		err := *o.err
		err.Retryable = err.Retryable || e.open()
		result.Status, result.Error = StatusFailed, &err
	}
	return result
}

// uncollect lets a retry join a result that was written as delivered, and was not.
func (d *dispatch) uncollect(ctx context.Context, e *entry) {
	key, rt := d.claimed.JoinKey, d.call.rt
	if key != "" && e != nil && e.Owner == d.claimed.Owner && e.finished() && e.JoinKey == "" && !e.Released {
		_ = rt.journal.put(ctx, e.joinable(key, rt.now()))
	}
}

// settle writes the outcome over e, which is the claim's own version, or nil to
// read the record first. It returns the record as it then stands, and whether this wrote it.
func (d *dispatch) settle(ctx context.Context, e *entry, o *outcome, collected bool) (_ *entry, wrote bool, err error) {
	journal := d.call.rt.journal
	if d.receipt.Load() != nil {
		// The handler's transaction decides: its receipt is there, or nothing happened.
		e = nil
		if o.executed {
			o.executed, o.unclear, o.err = false, true, failure(CodeExecutionFailed, "The call failed on the server.")
		}
	}
	for ; ; e = nil {
		if e == nil {
			if e, err = journal.find(ctx, Ref{Key: d.claimed.Key}); err != nil {
				return nil, false, err
			}
			if !d.maySettle(e, o) {
				d.announceReceipt(e)
				return e, false, nil
			}
		}
		next, event := e.settled(o, d.call.rt.now())
		if collected && next.finished() {
			next.JoinKey, next.Due = "", time.Time{}
		}
		if err := journal.put(ctx, next, d.audit(event, next, o)); !errors.Is(err, ErrRaced) {
			return next, err == nil, err
		}
	}
}

// maySettle reports whether the outcome is news for the record. A success is the
// truth even after a person has guessed otherwise, or a later claim has begun.
func (d *dispatch) maySettle(e *entry, o *outcome) bool {
	switch {
	case e == nil:
		return false
	case o.executed:
		return e.State != StateCompleted || e.ResolvedBy != ""
	case e.Owner != d.claimed.Owner:
		return false
	case e.State == StateUnknown:
		return !o.unclear && !d.claimed.Unclear
	}
	return e.State == StateRunning
}

// persist settles a claim that nobody waits for, for as long as the store is down.
// It returns the record as it then stands, or nil.
func (d *dispatch) persist(ctx context.Context, o *outcome) *entry {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settlePatience)
	defer cancel()
	defer context.AfterFunc(d.call.rt.life, cancel)()
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		if e, _, err := d.settle(ctx, nil, o, false); err == nil {
			return e
		}
		if !sleep(ctx, pause) {
			d.call.rt.log.ErrorContext(ctx, "agent: a result could not be recorded",
				"capability", d.claimed.Capability, "invocation_id", d.claimed.InvocationID, "executed", o.executed)
			return nil
		}
	}
}

// settleLater follows a write that failed, and that may have happened all the same.
func (d *dispatch) settleLater(ctx context.Context, o *outcome) {
	d.call.rt.work.Go(func() { d.uncollect(ctx, d.persist(ctx, o)) })
}

// announceReceipt passes on what a handler's own transaction wrote, once.
func (d *dispatch) announceReceipt(e *entry) {
	if e == nil || e.State != StateCompleted || e.Owner != d.claimed.Owner {
		return
	}
	if audit := d.receipt.Load(); audit != nil && !d.announced.Swap(true) {
		d.call.rt.journal.written(e.Key, *audit)
	}
}

// Receipt is for a [Store] that lets the handler of an atomic capability settle
// its call, as agentsql.Settle does. It validates and redacts the response, and
// returns what to write, as [Store.Put] would, in the handler's transaction. That
// must roll back on [ErrRaced]. The record is nil if ctx serves no atomic call.
func Receipt(ctx context.Context, response proto.Message) (*Record, AuditRecord, error) {
	s := servedBy(ctx)
	if s == nil || s.atomic == nil {
		return nil, AuditRecord{}, nil
	}
	d := s.atomic
	if want := d.call.capability.Method.Output(); response == nil || response.ProtoReflect().Descriptor() != want {
		return nil, AuditRecord{}, errors.New("agent: the receipt needs the response, a " + string(want.FullName()))
	}
	out := d.call.newOutput(true)
	out.accept(ctx, response)
	o := &outcome{executed: true, output: out, err: out.withheld, trueCode: out.trueCode}
	next, event := d.claimed.settled(o, d.call.rt.now())
	audit := d.audit(event, next, o)
	d.receipt.Store(&audit)
	return next.record(), audit, nil
}
