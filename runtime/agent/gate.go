package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"time"
)

const defaultApprovalWindow = 15 * time.Minute

// gate holds a call to the demands for approval: it records a new one, and ends
// an earlier one that no longer covers the call or that its caller takes back.
func (c *call) gate(ctx context.Context, demands []Demand) error {
	switch {
	case c.entry == nil && len(demands) == 0:
		return nil
	case c.entry == nil && !c.journaled():
		// Only now is this read known to need the journal, which may have it already.
		c.demanded = true
		return ErrRaced
	case c.entry == nil:
		if err := c.requestApproval(ctx, demands); err != nil {
			return err
		}
	case c.verb == withdraw && c.entry.open():
		return c.close(ctx, StateWithdrawn, failure(CodeCancelled, "The call was withdrawn. Nothing was done."))
	case c.verb == withdraw || c.verb == lookup:
		return nil
	}
	if why := c.whyOutdated(demands); why != nil {
		c.outdated = true
		return c.supersede(ctx, why)
	}
	if c.entry.State == StateAwaiting {
		return c.prompt(ctx)
	}
	return nil
}

func (c *call) mayRun() bool {
	return (c.verb == invoke || c.verb == resume) && c.entry.claimable() && !c.outdated
}

// merge makes one approval of several demands, and returns it with its window.
func merge(demands []Demand) (*Approval, time.Duration) {
	a := &Approval{AllowRequester: true}
	var windows []time.Duration
	for _, d := range demands {
		a.Types = appendNew(a.Types, cmp.Or(d.Type, "default"))
		a.Reasons = appendNew(a.Reasons, cmp.Or(d.Reason, "This call needs approval."))
		a.AllowRequester = a.AllowRequester && d.AllowRequester
		windows = append(windows, cmp.Or(d.ExpiresIn, defaultApprovalWindow))
	}
	return a, slices.Min(windows)
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func (c *call) requestApproval(ctx context.Context, demands []Demand) error {
	now := c.rt.now()
	e, err := c.newEntry(ctx, now)
	if err != nil {
		return err
	}
	e.Approval, e.Window = merge(demands)
	e.ApprovalID, e.ApprovalType = "apr_"+strings.ToLower(rand.Text()), e.Approval.Types[0]
	e.Approval.ID, e.Approval.ExpiresAt = e.ApprovalID, now.Add(e.Window)
	if err := c.recordWithinLimit(ctx, e.enter(StateAwaiting, now)); err != nil {
		return err
	}
	c.ref = &Ref{Key: e.Key}
	if notify := c.rt.config.Notify; notify != nil {
		invocation := c.rt.invocation(c.entry, true)
		c.callOut(context.WithoutCancel(ctx), "Config.Notify", c.rt.config.Limits.PolicyTimeout, func(ctx context.Context) error {
			return notify(ctx, invocation)
		})
	}
	return nil
}

// approvalLocks keeps the concurrent requests of one actor from all passing the limit.
type approvalLocks [64]sync.Mutex

var lockSeed = maphash.MakeSeed()

func (c *call) recordWithinLimit(ctx context.Context, e *entry) error {
	locks := &c.rt.approvalLocks
	lock := &locks[maphash.Comparable(lockSeed, [2]string{e.Tenant, e.ActorID})%uint64(len(locks))]
	lock.Lock()
	defer lock.Unlock()
	if c.overstayed() {
		return failure(CodeUnavailable, "The journal is too slow, so this request did nothing. Try again shortly.")
	}

	limit, now := c.rt.config.Limits.OpenApprovals, c.rt.now()
	var open []*Record
	if err := c.rt.journal.use(ctx, func(ctx context.Context, store Store) (err error) {
		open, _, err = store.List(ctx, RecordQuery{Tenant: e.Tenant, ActorID: e.ActorID, States: []State{StateAwaiting}, Limit: 2 * limit})
		return err
	}); err != nil {
		return err
	}
	open = slices.DeleteFunc(open, func(r *Record) bool { return !now.Before(r.Due) })
	if len(open) < limit {
		return c.record(ctx, e, Event(StateAwaiting))
	}
	err := failure(CodeRateLimited, "The limit of %d calls awaiting approval is reached (Limits.OpenApprovals). Nothing was done.", limit)
	err.RetryAfter = slices.MinFunc(open, func(a, b *Record) int { return a.Due.Compare(b.Due) }).Due.Sub(now)
	return err
}

// overstayed keeps the queue at a lock from growing a call's time while the store hangs.
func (c *call) overstayed() bool {
	return time.Since(c.started) > c.rt.config.Limits.PolicyTimeout+2*storeTimeout
}

// whyOutdated says why the record could no longer run as it was asked for and approved.
func (c *call) whyOutdated(demands []Demand) *Error {
	e := c.entry
	switch {
	case !e.open() && !e.claimable():
		return nil
	case c.input == nil || e.Contract != c.capability.Digest():
		return failure(CodeContractMismatch, "The capability has changed since this call was made. Nothing was done; make a new call.")
	case c.drifted:
		return failure(CodeApprovalExpired, "The caller's attributes have changed since this call was made. Nothing was done; make a new call.")
	case len(demands) == 0:
		return nil
	}
	needed, _ := merge(demands)
	if a := e.Approval; a != nil && containsAll(a.Types, needed.Types) {
		if needed.AllowRequester || !a.AllowRequester || e.State != StateAwaiting && !e.requestedBy(a.DecidedBy) {
			return nil
		}
	}
	return failure(CodeApprovalExpired, "The call now needs an approval that it does not have. Nothing was done; make a new call.")
}

func (e *entry) requestedBy(id string) bool { return strings.EqualFold(e.ActorID, id) }

// supersede closes an outdated record. A call that had only joined it starts afresh.
func (c *call) supersede(ctx context.Context, why *Error) error {
	if !c.entry.open() {
		return nil // An unknown outcome stays unknown.
	}
	if err := c.close(ctx, StateSuperseded, why); err != nil || !c.joined {
		return err
	}
	c.ref, c.joined = nil, false
	return ErrRaced
}

func (c *call) close(ctx context.Context, state State, why *Error) error {
	return c.record(ctx, c.entry.fail(state, why, c.rt.now()), Event(state))
}

// prompt asks Config.Decide. After a decision, every check runs again.
func (c *call) prompt(ctx context.Context) error {
	decide := c.rt.config.Decide
	if decide == nil || c.prompted {
		return nil
	}
	c.prompted = true
	invocation, decision := c.rt.invocation(c.entry, true), new(*Decision)
	answered := c.callOut(ctx, "Config.Decide", c.entry.Due.Sub(c.rt.now()), func(ctx context.Context) (err error) {
		*decision, err = decide(ctx, invocation)
		return err
	})
	if ctx.Err() != nil {
		return nil
	}
	if answered && *decision != nil {
		d := *decision
		if _, err := c.rt.Review(d.By).Decide(ctx, c.entry.ApprovalID, d.Approve, d.Comment); err != nil {
			c.rt.logCause(ctx, "the decision of Config.Decide was refused", c.capability, nil, err)
		}
	}
	return ErrRaced
}

// callOut runs one of the application's hooks, and reports whether it succeeded.
func (c *call) callOut(ctx context.Context, name string, timeout time.Duration, hook func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := c.capability.guard.run(ctx, func() error { return hook(ctx) }, nil)
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		c.rt.logCause(ctx, name+" failed", c.capability, c.input, err)
	}
	return err == nil
}
