package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
)

// Reviewer is one person's access to the journal of their tenant. An approver
// reaches the approvals whose types they hold, and an operator every call. Its
// errors are of type [*Error].
type Reviewer struct {
	rt       *Runtime
	approver Approver
}

// Decision is the answer of [Config.Decide].
type Decision struct {
	By      Approver
	Approve bool
	Comment string
}

const (
	defaultPage     = 50
	maxPage         = 500
	maxCommentBytes = 4096
)

// Review returns an approver's access to the runtime. Never derive the approver
// from an agent's credential.
func (rt *Runtime) Review(approver Approver) *Reviewer { return &Reviewer{rt, approver} }

// List returns a page of calls without their inputs, and the cursor of the next
// page, which is empty at the end. The query's tenant is ignored, and its limit is
// 50 by default and at most 500. An approver's page can be up to twice the limit.
func (r *Reviewer) List(ctx context.Context, query RecordQuery) (calls []*Invocation, next string, err error) {
	if err := r.check(query.ActorID, query.InvocationID); err != nil || r.rt.config.Store == nil {
		return nil, "", err
	}
	r.rt.journal.lapseDue(ctx)
	query.Tenant, query.Limit = r.approver.Tenant, pageSize(query.Limit)
	query.Gated = query.Gated || !r.approver.Operator
	if a := r.approver; !a.Operator && !slices.Contains(a.Approves, "*") && len(query.ApprovalTypes) == 0 {
		query.ApprovalTypes = a.Approves // The store then passes over nearly all that is for others.
	}
	for {
		var records []*Record
		if err := r.rt.journal.use(ctx, func(ctx context.Context, store Store) (err error) {
			records, query.Cursor, err = store.List(ctx, query)
			return err
		}); err != nil {
			return nil, "", err
		}
		for _, record := range records {
			e, err := entryOf(record)
			if err != nil {
				return nil, "", r.shown(ctx, err)
			}
			if now := r.rt.now(); e.overdue(now) {
				e, _ = e.lapsed(now)
			}
			if r.reaches(e) && (len(query.States) == 0 || slices.Contains(query.States, e.State)) {
				calls = append(calls, r.view(e, false))
			}
		}
		if len(calls) >= query.Limit || query.Cursor == "" {
			return calls, query.Cursor, nil
		}
	}
}

// Get returns one call with its input, by approval id or by key. The key's tenant is ignored.
func (r *Reviewer) Get(ctx context.Context, ref Ref) (*Invocation, error) {
	e, err := r.find(ctx, ref)
	if err != nil {
		return nil, err
	}
	return r.view(e, true), nil
}

// Decide approves or rejects a call that is awaiting. Approving runs nothing: the
// requester resumes the call, with its own credentials.
func (r *Reviewer) Decide(ctx context.Context, approvalID string, approve bool, comment string) (*Invocation, error) {
	return r.change(ctx, Ref{ApprovalID: approvalID}, comment, func(e *entry) (*entry, *Error) {
		if err := r.whyNotDecide(e, approve); err != nil {
			return nil, err
		}
		now := r.rt.now()
		decided := *e
		decided.Approval = e.approval()
		decided.Approval.DecidedBy, decided.Approval.DecidedAt, decided.Approval.Comment = r.approver.ID, now, comment
		if !approve {
			return decided.fail(StateRejected, failure(CodeApprovalRejected, "An approver rejected the call. Nothing was done."), now), nil
		}
		decided.Approval.ExpiresAt = now.Add(e.Window)
		return decided.enter(StateApproved, now), nil
	})
}

func (r *Reviewer) whyNotDecide(e *entry, approve bool) *Error {
	switch {
	case e.Approval == nil || !r.approver.holds(e.Approval.Types):
		return failure(CodeForbidden, "You do not hold every type of approval that this call needs.")
	case e.requestedBy(r.approver.ID) && !e.Approval.AllowRequester:
		return failure(CodeForbidden, "You asked for this call, so someone else must decide it.")
	case e.State == StateExpired:
		return failure(CodeApprovalExpired, "The approval has expired.")
	case e.State != StateAwaiting:
		return failure(CodeConflict, "The call no longer awaits a decision: it is %s.", e.State)
	case approve && r.rt.changed(e):
		return failure(CodeContractMismatch, "The capability has changed since the call was made, so its input cannot be shown exactly. It can only be rejected.")
	}
	return nil
}

// Resolve settles an unknown outcome with what an operator has found out.
func (r *Reviewer) Resolve(ctx context.Context, key Key, happened bool, comment string) (*Invocation, error) {
	return r.change(ctx, Ref{Key: key}, comment, func(e *entry) (*entry, *Error) {
		switch {
		case !r.approver.Operator:
			return nil, errNotOperator()
		case e.State != StateUnknown:
			return nil, failure(CodeConflict, "Only an unknown outcome can be resolved, and this call is %s.", e.State)
		}
		state, why := StateFailed, failure(CodeExecutionFailed, "An operator found that the call had no effect.")
		if happened {
			state, why = StateCompleted, failure(CodeInternal, "An operator found that the call had its effect. Its output was lost.")
		}
		next := e.fail(state, why, r.rt.now())
		next.ResolvedBy, next.Resolution = r.approver.ID, comment
		return next, nil
	})
}

// Audit returns a page of the tenant's audit trail to an operator, the newest
// record first, and the cursor of the next page. The query's tenant is ignored.
func (r *Reviewer) Audit(ctx context.Context, query AuditQuery) (records []AuditRecord, next string, err error) {
	if err := r.check(query.ActorID, query.Capability, query.CorrelationID, query.InvocationID); err != nil {
		return nil, "", err
	}
	if !r.approver.Operator {
		return nil, "", errNotOperator()
	}
	if r.rt.config.Store == nil {
		return nil, "", nil
	}
	query.Tenant, query.Limit = r.approver.Tenant, pageSize(query.Limit)
	err = r.rt.journal.use(ctx, func(ctx context.Context, store Store) (err error) {
		if err := r.rt.trail.stored.flush(ctx); err != nil {
			return err
		}
		records, next, err = store.ReadAudit(ctx, query)
		return err
	})
	return records, next, err
}

// change applies a person's transition to a record, and audits it, refused or not.
func (r *Reviewer) change(ctx context.Context, ref Ref, comment string, transition func(*entry) (*entry, *Error)) (*Invocation, error) {
	if len(comment) > maxCommentBytes || !utf8.ValidString(comment) {
		return nil, failure(CodeInputInvalid, "A comment is at most %d bytes of text.", maxCommentBytes)
	}
	for {
		e, err := r.find(ctx, ref)
		if err != nil {
			return nil, err
		}
		next, refusal := transition(e)
		if refusal != nil {
			audit := e.audit(EventRefused, r.rt.now())
			audit.By, audit.Code = r.approver.ID, refusal.Code
			r.rt.trail.refusal(audit)
			return nil, refusal
		}
		audit := next.audit(Event(next.State), next.Updated)
		audit.By = r.approver.ID
		if err = r.rt.journal.put(ctx, next, audit); err == nil {
			return r.view(next, true), nil
		} else if !errors.Is(err, ErrRaced) {
			return nil, failure(CodeUnavailable, "The journal did not confirm the change. Look at the call again.")
		}
	}
}

func (r *Reviewer) find(ctx context.Context, ref Ref) (*entry, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	ref.Key.Tenant, ref.JoinKey = r.approver.Tenant, ""
	e, err := r.rt.journal.find(ctx, ref)
	if err != nil {
		return nil, r.shown(ctx, err)
	}
	if e == nil || !r.reaches(e) {
		return nil, errNoCall()
	}
	return e, nil
}

func (r *Reviewer) reaches(e *entry) bool {
	a := r.approver
	return e.Tenant == a.Tenant && (a.Operator || e.Approval != nil && a.holds(e.Approval.Types))
}

// check refuses an approver without a usable identity, and filters that no record could match.
func (r *Reviewer) check(filters ...string) error {
	a := r.approver
	switch {
	case strings.TrimSpace(a.ID) == "" || !validID(a.ID) || !validID(a.Tenant):
		return failure(CodeUnauthenticated, "The approver is not authenticated.")
	case len(a.Approves) == 0 && !a.Operator:
		return failure(CodeForbidden, "You hold no type of approval, and are not an operator.")
	case slices.ContainsFunc(filters, func(text string) bool { return !validID(text) }):
		return failure(CodeInputInvalid, "A filter is at most %d bytes of printable text.", maxIDBytes)
	}
	return nil
}

func (r *Reviewer) shown(ctx context.Context, err error) error {
	if _, ok := errors.AsType[*Error](err); ok {
		return err
	}
	r.rt.logCause(ctx, "the journal could not be read", nil, nil, err)
	return errInternal()
}

func (r *Reviewer) view(e *entry, withInput bool) *Invocation {
	invocation := r.rt.invocation(e, withInput)
	invocation.MayDecide = r.whyNotDecide(e, false) == nil
	return invocation
}

func errNotOperator() *Error { return failure(CodeForbidden, "Only an operator may do this.") }

func pageSize(limit int) int { return min(cmp.Or(max(limit, 0), defaultPage), maxPage) }
