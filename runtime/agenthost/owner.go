package agenthost

import (
	"context"
	"errors"
	"slices"
	"time"
)

var errClosing = errors.New("agenthost: the host is closing")

// claim makes this host the owner of a thread as it was read, and continues its
// run in the background. Of all who read the same version, one succeeds and the
// others get [errFenced]. The added messages are saved in the same write. The
// caller must not use t afterwards.
func (h *Host) claim(ctx context.Context, t *thread, history []Message, added ...Message) error {
	if !h.begin() {
		return errClosing
	}
	defer h.work.Done()
	if t.state == suspended {
		if err := h.db.checkpoint(ctx, t); err != nil {
			return err
		}
	}
	t.state, t.owner, t.due = running, newID("owner"), in(h.limits.Lease)
	if err := h.db.save(ctx, t, added...); err != nil {
		return err
	}
	h.signals.send(t.key)
	r := &Run{host: h, thread: t, history: append(slices.Clip(history), added...)}
	h.work.Go(r.own)
	return nil
}

// own holds the lease while the run goes on, and until it ends or is suspended.
func (r *Run) own() {
	h, key, owner := r.host, r.thread.key, r.thread.owner
	limited, cancel := context.WithTimeout(h.life, h.limits.Work)
	defer cancel()
	ctx, abandon := context.WithCancelCause(limited)
	r.life, r.abandon = ctx, abandon
	renewed := make(chan struct{})
	go func() {
		defer close(renewed)
		h.renew(ctx, key, owner, abandon)
	}()

	err := r.proceed(ctx)
	abandon(nil)
	<-renewed
	if err == nil {
		return
	}
	h.log.Warn("agenthost: a run was interrupted", "run", r.thread.RunID, "cause", err)
	// Ending the lease lets any host recover the thread now. If this fails, the lease lapses.
	_, _ = h.db.setLease(ctx, key, owner, 0)
	h.signals.send(dueSignal)
}

func (h *Host) renew(ctx context.Context, key, owner string, abandon context.CancelCauseFunc) {
	for pause(ctx, nil, h.limits.Lease/3) {
		held, err := h.db.setLease(ctx, key, owner, h.limits.Lease)
		h.report(ctx, "a lease could not be renewed", err)
		if err == nil && !held {
			abandon(errFenced)
		}
	}
}

func (db *database) setLease(ctx context.Context, key, owner string, d time.Duration) (held bool, err error) {
	return db.change(ctx, `UPDATE agent_host_threads SET due = $3 WHERE id = $1 AND owner = $2 AND state = 'running'`, key, owner, in(d))
}

// proceed is one continuation. After an error the thread is still marked as running.
func (r *Run) proceed(ctx context.Context) error {
	h, t := r.host, r.thread
	r.backend = h.backendOf(ctx, t.Session)
	if err := r.settle(ctx); err != nil {
		return err
	}
	var failed error
	if t.End == nil && len(t.Open) == 0 {
		failed = protect(func() error { return h.config.Loop(ctx, r) })
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	h.drafts.CompareAndDelete(t.key, r.writing)
	if slices.ContainsFunc(t.waiting(), func(c *call) bool { return c.Wait == wait{} }) {
		return errors.Join(errors.New("the loop returned with a call under way"), failed)
	}
	if failed != nil && ctx.Err() == nil && t.End == nil && len(t.waiting()) == 0 {
		h.log.ErrorContext(ctx, "agenthost: the loop failed", "run", t.RunID, "cause", failed)
		t.End = endFailed
	}
	if err := r.closeUnsent(ctx); err != nil {
		return err
	}
	defer r.abandon(nil)
	return r.release(ctx)
}

// release gives up the thread: suspended if a call still waits, and otherwise idle.
func (r *Run) release(ctx context.Context) error {
	t := r.thread
	t.owner = ""
	if len(t.Open) == 0 {
		t.state, t.Pins, t.Failures, t.Unknown = idle, nil, nil, nil
		return r.save(ctx)
	}
	if t.Since.IsZero() {
		t.Since = time.Now()
	}
	// The first look comes soon, because a wake-up that came while the run had an owner was lost.
	t.state, t.due = suspended, in(min(firstRecheck, r.host.limits.Recheck))
	return r.save(ctx)
}
