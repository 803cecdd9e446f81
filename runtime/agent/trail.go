package agent

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// trail takes audit records to the store and the other sinks, off the call's path.
type trail struct {
	// stored is the store's queue, if there is a store.
	stored *queue
	others []*queue
	all    []*queue
	limit  int
	now    func() time.Time

	mu sync.Mutex
	// refusals counts each actor's since the last summary.
	refusals map[[2]string]int
	overflow map[refusalClass]int
}

// refusalClass is what a summary record keeps of the refusals that it counts.
type refusalClass struct {
	tenant, actorID, capability, by string
	kind                            ActorKind
	surface                         Surface
	code                            Code
}

func newTrail(life context.Context, config *Config) *trail {
	t := &trail{
		limit: config.Limits.AuditedRefusals, now: config.Now,
		refusals: map[[2]string]int{}, overflow: map[refusalClass]int{},
	}
	sinks := config.Audit
	if config.Store != nil {
		t.stored = newQueue(life, config.Store, config.Logger)
		t.all = append(t.all, t.stored)
	} else if len(sinks) == 0 {
		sinks = []AuditSink{logSink{config.Logger}}
	}
	for _, sink := range sinks {
		t.others = append(t.others, newQueue(life, sink, config.Logger))
	}
	t.all = append(t.all, t.others...)
	return t
}

// admit holds a call back while a queue is full. Waiting before the call, and
// not after it, is what lets add neither block nor drop.
func (t *trail) admit(ctx context.Context) error {
	for _, q := range t.all {
		if !q.hasRoom(ctx) {
			return failure(CodeUnavailable, "The audit trail cannot be written, so this request did nothing. Try again shortly.")
		}
	}
	return nil
}

func (t *trail) add(record AuditRecord) {
	for _, q := range t.all {
		q.add(record)
	}
}

// forward is for records that the store already has. A person's decision does not
// wait for a batch, because a sink may be what wakes the run that asked.
func (t *trail) forward(records []AuditRecord) {
	decided := slices.ContainsFunc(records, func(r AuditRecord) bool { return r.By != "" })
	for _, q := range t.others {
		if q.add(records...); decided {
			signal(q.hurry)
		}
	}
}

// refusal adds the record, or only counts it when its actor has had too many or a
// queue is full, so that a flood fills neither memory nor disk.
func (t *trail) refusal(r AuditRecord) {
	full := false
	for _, q := range t.all {
		full = full || q.full()
	}
	actor := [2]string{r.Tenant, r.ActorID}
	t.mu.Lock()
	t.refusals[actor]++
	counted := full || t.refusals[actor] > t.limit
	if counted {
		t.overflow[refusalClass{r.Tenant, r.ActorID, r.Capability, r.By, r.ActorKind, r.Surface, r.Code}]++
	}
	t.mu.Unlock()
	if !counted {
		t.add(r)
	}
}

// summarize records the refusals that were only counted, and starts counting afresh.
func (t *trail) summarize() {
	t.mu.Lock()
	overflow := t.overflow
	t.refusals, t.overflow = map[[2]string]int{}, map[refusalClass]int{}
	t.mu.Unlock()
	for c, count := range overflow {
		t.add(AuditRecord{
			ID: newID(), Time: t.now(), Event: EventRefused, Count: count, Code: c.code, By: c.by,
			Tenant: c.tenant, ActorID: c.actorID, ActorKind: c.kind, Surface: c.surface, Capability: c.capability,
		})
	}
}

func (t *trail) flush(ctx context.Context) (err error) {
	for _, q := range t.all {
		err = errors.Join(err, q.flush(ctx))
	}
	return err
}

type logSink struct{ log *slog.Logger }

func (s logSink) WriteAudit(ctx context.Context, records []AuditRecord) error {
	for _, r := range records {
		s.log.InfoContext(ctx, "agent: audit", "record", r)
	}
	return nil
}

// audit returns the record of an event of this call. Of the caller's own text it
// takes only ids that have been checked.
func (c *call) audit(event Event, e *entry) AuditRecord {
	var r AuditRecord
	if e != nil {
		r = e.audit(event, c.rt.now())
	} else {
		r = AuditRecord{ID: newID(), Time: c.rt.now(), Event: event, Surface: c.surface, InvocationID: checked(c.request.ID)}
		r.Tenant, r.ActorID, r.ActorKind = checked(c.actor.Tenant), checked(c.actor.ID), c.actor.Kind
		if c.capability != nil {
			r.Capability, r.Contract = c.capability.id, c.capability.Digest()
		}
		if c.input != nil && c.request.Input == nil {
			r.InputHash = c.argumentsHash()
		}
	}
	if id := checked(c.request.CorrelationID); id != "" {
		r.CorrelationID = id
	}
	r.TraceID, r.Duration = c.traceID, c.elapsed()
	// A settlement follows a claim, whose record has the verdicts.
	if c.deadline.IsZero() {
		r.Verdicts = c.verdicts
	}
	return r
}

func (c *call) elapsed() time.Duration { return time.Since(c.started) }

// code is the true class of a failure that the caller is shown as err.
func (c *call) code(err *Error) Code {
	if c.trueCode != "" {
		return c.trueCode
	}
	return err.Code
}

func checked(id string) string {
	if !validID(id) {
		return ""
	}
	return id
}
