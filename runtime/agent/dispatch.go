package agent

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/internal/callctx"
	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/internal/shape"
)

// dispatch is one run of a handler, with its declared retries. It can outlive
// the wait for it, so it only reads its call.
type dispatch struct {
	call *call
	// claimed is nil for a read that needs no journal.
	claimed *entry

	attempts atomic.Int32
	// receipt is the audit record of the latest receipt given to an atomic handler.
	receipt   atomic.Pointer[AuditRecord]
	announced atomic.Bool

	// These may be read once attempt has returned.
	output  *output
	unclear bool
}

// outcome is how a dispatch ended.
type outcome struct {
	// executed says that the handler succeeded. Then err says why there is no output.
	executed bool
	// refused says that the handler itself turned the call down.
	refused bool
	// unclear says that an attempt may have had an effect.
	unclear  bool
	output   *output
	err      *Error
	trueCode Code
}

// read runs a call that needs no journal. It ends when its caller leaves.
func (c *call) read(ctx context.Context) Result {
	ctx, cancel := context.WithTimeout(ctx, c.timeout(ctx))
	defer cancel()
	d := &dispatch{call: c}
	o := d.outcome(ctx, c.capability.guard.run(ctx, func() error { return d.attempt(ctx) }, nil))
	c.trueCode = o.trueCode
	c.rt.trail.add(d.audit(EventRead, nil, o))
	if o.err != nil {
		return failed(o.err)
	}
	return o.output.result()
}

func (c *call) timeout(ctx context.Context) time.Duration {
	if declared := c.capability.Options.GetTimeout(); declared != nil {
		return callctx.Fit(ctx, declared.AsDuration())
	}
	return callctx.Fit(ctx, DefaultTimeout)
}

// attempt calls the backend until it succeeds, refuses, or may not be tried
// again. The catalog allows a retry only where a repeat is safe.
func (d *dispatch) attempt(ctx context.Context) error {
	c := d.call
	retry := c.capability.Options.GetRetry()
	backend := c.rt.config.Backend
	if c.request.Next != nil {
		backend = c.request.Next
	}
	handlerCtx := callctx.WithLog(d.served().attach(ctx), func(cause error) {
		c.rt.logCause(ctx, "a request did not reach its service", c.capability, c.input, cause)
	})
	for pause := retry.GetBackoff().AsDuration(); ; pause *= 2 {
		attempts := d.attempts.Add(1)
		out := c.newOutput(d.claimed != nil)
		d.output = out
		err := backend.Call(handlerCtx, &Procedure{
			Method: c.capability.Method, Input: c.input, Output: c.capability.Output.Type, Credentials: c.credentials,
			Send: func(message proto.Message) error { return d.send(ctx, out, message) },
		})
		if err == nil || out.withheld != nil && !c.capability.Effectful() {
			out.finish(ctx)
			return nil
		}
		clean, _ := err.(*Error) //nolint:errorlint // A wrapped Error is a nested call's.
		// A stream that has sent something has done something, however it ends.
		d.unclear = d.unclear || clean == nil || out.count > 0
		refused := clean != nil && clean.Code != CodeUnavailable
		if refused || attempts >= int32(retry.GetMaxAttempts()) || !sleep(ctx, pause) {
			return err
		}
	}
}

func (d *dispatch) served() *served {
	c := d.call
	s := &served{
		Actor: c.actor, Surface: c.surface, Capability: c.capability.id,
		Procedure: c.capability.procedure, InvocationID: c.request.ID,
	}
	if e := d.claimed; e != nil {
		s.InvocationID, s.EffectKey, s.Approval = e.InvocationID, e.effectKey(), e.granted()
		if e.Mode == modeAtomic {
			s.atomic = d
		}
	}
	return s
}

var errOutputWithheld = errors.New("agent: the output is withheld")

// send stops a read whose output is withheld. An effectful handler is left to finish.
func (d *dispatch) send(ctx context.Context, out *output, message proto.Message) error {
	c := d.call
	out.accept(ctx, message)
	switch {
	case out.withheld != nil && !c.capability.Effectful():
		return errOutputWithheld
	case c.request.Progress != nil && c.capability.Method.IsStreamingServer() && out.withheld == nil:
		c.progress.Lock()
		defer c.progress.Unlock()
		if !c.progress.ended && out.count > c.progress.told {
			c.progress.told = out.count
			c.request.Progress(out.count)
		}
	}
	return nil
}

func (c *call) endProgress() {
	c.progress.Lock()
	defer c.progress.Unlock()
	c.progress.ended = true
}

var errNoReceipt = errors.New("a crash would repeat its effect; call Settle in its transaction, with the handler's context")

// outcome reads what guard.run returned, and logs what it conceals.
func (d *dispatch) outcome(ctx context.Context, err error) *outcome {
	c := d.call
	const late = "The call did not finish within its timeout."
	//nolint:errorlint // The guard's own errors are never wrapped, and a wrapped Error is a nested call's.
	switch clean, _ := err.(*Error); {
	case err == errAbandoned:
		return &outcome{unclear: true, err: interrupted(ctx, late)}
	case err == errStuck:
		c.rt.logCause(ctx, "a call was refused", c.capability, nil, err)
		return &outcome{err: failure(CodeUnavailable, "Too many earlier calls are still running (Limits.StuckCalls). Nothing was done; try again later.")}
	case err == nil:
		if d.claimed != nil && d.claimed.Mode == modeAtomic && d.receipt.Load() == nil {
			c.rt.logCause(ctx, "an atomic handler succeeded without settling", c.capability, nil, errNoReceipt)
		}
		return &outcome{executed: true, output: d.output, err: d.output.withheld, trueCode: d.output.trueCode}
	case clean != nil:
		return &outcome{refused: clean.Code != CodeUnavailable, unclear: d.unclear, err: c.showable(clean)}
	case ctx.Err() != nil:
		return &outcome{unclear: true, err: interrupted(ctx, late)}
	}
	c.rt.logCause(ctx, "a handler failed", c.capability, c.input, err)
	o := &outcome{unclear: true, err: failure(CodeExecutionFailed, "The call failed on the server.")}
	if _, ok := errors.AsType[*panicError](err); ok {
		o.err, o.trueCode = errInternal(), codePanic
	}
	return o
}

// maxMessageBytes bounds the text of a handler's refusal.
const maxMessageBytes = 4096

// showable takes out of a handler's refusal the values that the model cannot see.
func (c *call) showable(refusal *Error) *Error {
	shown := *refusal
	if c.request.Next == nil {
		shown.Message = codec.Scrub(shown.Message, c.input, c.capability.Input, func(f *shape.Field) bool { return f.Hidden })
	}
	shown.Message = clip(shown.Message, maxMessageBytes)
	return &shown
}

func (d *dispatch) audit(event Event, e *entry, o *outcome) AuditRecord {
	record := d.call.audit(event, e)
	record.Attempts = int(d.attempts.Load())
	if record.Code = o.trueCode; o.trueCode == "" && o.err != nil {
		record.Code = o.err.Code
	}
	return record
}
