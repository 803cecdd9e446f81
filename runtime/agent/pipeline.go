package agent

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
)

// run is the pipeline. Every call, resume, replay and look-up, from every
// surface, is one pass through it. An error is an [*Error] that refuses the
// request, or [ErrRaced], which asks for another pass over a journal that has changed.
func (c *call) run(ctx context.Context) (Result, error) {
	// 1. Exposure and visibility. Only this step hides, and it never sees the input.
	if err := c.resolve(ctx); err != nil {
		return Result{}, err
	}
	// 2. The input: decoded, filled and validated, or as the journal holds it. The rate limit.
	if err := c.prepare(ctx); err != nil {
		return Result{}, err
	}
	// 3. Invocation policies. A demand for approval is recorded, and ends the call here.
	demands, err := c.ask(ctx, &c.capability.invocation)
	if err != nil {
		return Result{}, err
	}
	if err := c.gate(ctx, demands); err != nil {
		return Result{}, err
	}
	if c.entry != nil && !c.mayRun() {
		return c.report(ctx)
	}
	// 4. Execution policies, for what changed while a person was deciding.
	if err := c.recheck(ctx); err != nil {
		return Result{}, err
	}
	// 5. The claim, which uses up an approval. 6. The handler, under its deadline.
	// 7. The output: validated, redacted and bounded. 8. The receipt and its audit record.
	if c.entry == nil && !c.capability.Effectful() {
		return c.read(ctx), nil
	}
	if err := c.claim(ctx); err != nil {
		return Result{}, err
	}
	return c.write(ctx), nil
}

type verb uint8

const (
	invoke verb = iota
	resume
	lookup
	withdraw
)

// call is one request on its way through the pipeline.
type call struct {
	*session
	surface Surface
	verb    verb
	request Call
	// ref, once set, is the one record that the call is about.
	ref  *Ref
	wait time.Duration
	// within is to a resume what request.Scope is to a call.
	within []Scope

	started time.Time
	// deadline is the handler's, once the call is claimed.
	deadline time.Time
	traceID  string

	capability *capability
	// input is nil only where a record's input can no longer be read.
	input proto.Message
	// entry is the record as this pass has it, and seen as an earlier pass left it.
	entry, seen *entry
	verdicts    []Verdict
	// trueCode is for the audit trail, where the caller is shown another.
	trueCode Code
	// drifted says that a from field would not now get its stored value.
	drifted bool
	// outdated says that the record cannot run as the call now stands.
	outdated bool

	// What is done once, however many passes the call takes.
	demanded, counted, joined, recorded, prompted bool

	progress struct {
		sync.Mutex
		ended bool
		told  int
	}
}

// maxPasses ends a call that keeps losing races for its record.
const maxPasses = 16

// serve gives the call exactly one result, one span, and an audit record if it is refused.
func (c *call) serve(ctx context.Context) Result {
	if !c.rt.begin() {
		return Refusal(failure(CodeUnavailable, "The server is shutting down, so this request did nothing. Try again shortly."))
	}
	defer c.rt.work.Done()
	defer c.endProgress()
	c.started = time.Now()
	ctx, span := c.startSpan(withoutExecution(ctx))

	var result Result
	err := c.rt.trail.admit(ctx)
	if err == nil {
		err = ErrRaced
	}
	for pass := 0; pass < maxPasses && errors.Is(err, ErrRaced); pass++ {
		c.seen = cmp.Or(c.entry, c.seen)
		c.entry, c.verdicts, c.outdated = nil, nil, false
		err = protect(func() (err error) {
			result, err = c.run(ctx)
			return err
		})
	}
	if err != nil {
		result = c.refuse(ctx, err)
	}
	c.endSpan(ctx, span, result)
	return result
}

// refuse answers a request that a step turned away, without denying an effect
// that an earlier request had.
func (c *call) refuse(ctx context.Context, cause error) Result {
	err, shown := cause.(*Error) //nolint:errorlint // A wrapped Error is somebody else's.
	switch {
	case errors.Is(cause, ErrRaced):
		err = failure(CodeUnavailable, "Other requests keep changing this invocation. Try again.")
	case !shown:
		c.rt.logCause(ctx, "a call failed", c.capability, c.input, cause)
		err = errInternal()
	}
	record := c.audit(EventRefused, c.entry)
	record.Code = c.code(err)
	c.rt.trail.refusal(record)

	result := Refusal(err)
	e := c.entry
	if e == nil || err.Code == CodeNotFound {
		e = c.seen // The caller made this call, or an earlier pass got past step 1.
	}
	switch {
	case e == nil:
	case e.State == StateCompleted:
		result.Status, result.Executed, result.InvocationID = StatusFailed, e.Mode != modeRead, e.InvocationID
	case e.State == StateRunning || e.State == StateUnknown:
		result.Status, result.InvocationID = StatusOutcomeUnknown, e.InvocationID
	}
	return result
}

// ask consults one phase about the call's input. A denial beats a failure, and both beat a demand.
func (c *call) ask(ctx context.Context, p *phase) ([]Demand, error) {
	if len(p.hooks) == 0 || c.input == nil {
		return nil, nil
	}
	answer := c.rt.consult(ctx, c.capability, p, c.asked())
	c.verdicts = append(c.verdicts, answer.verdicts...)
	switch {
	case answer.denial != nil:
		return nil, failure(CodePolicyDenied, "%s", answer.denial)
	case answer.failed && ctx.Err() != nil:
		return nil, interrupted(ctx, "The caller's deadline passed before the call started.")
	case answer.failed:
		c.trueCode = codePolicyFailed
		return nil, answer.refusal()
	}
	return answer.demands, nil
}

// asked returns the call as policies see it.
func (c *call) asked() *question {
	q := c.question(c.surface, c.capability, c.input)
	q.Approval = c.entry.granted()
	return q
}

// recheck is the last word before a claim. A stored input is validated again,
// because a rule may depend on the time.
func (c *call) recheck(ctx context.Context) error {
	if c.entry != nil {
		if err := c.validate(c.input); err != nil {
			return err
		}
	}
	if _, err := c.ask(ctx, &c.capability.execution); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return interrupted(ctx, "The caller's deadline passed before the call started.")
	}
	return nil
}

// interrupted is the failure for a context that has ended.
func interrupted(ctx context.Context, timeout string) *Error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return errCancelled()
	}
	return &Error{Code: CodeTimeout, Message: timeout, Retryable: true}
}
