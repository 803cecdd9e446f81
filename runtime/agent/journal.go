package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// storeTimeout bounds one use of the store.
const storeTimeout = 10 * time.Second

// journal reads and writes entries. Its errors are [ErrRaced] or safe to show.
type journal struct {
	store Store
	trail *trail
	log   *slog.Logger
	now   func() time.Time

	mu sync.Mutex
	// watched wakes waiters at once for this process's writes. They poll for the others'.
	watched map[Key]map[chan struct{}]bool
}

// use runs one operation on the store.
func (j *journal) use(ctx context.Context, operation func(context.Context, Store) error) error {
	limited, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	err := protect(func() error { return operation(limited, j.store) })
	if _, shown := errors.AsType[*Error](err); err == nil || shown || errors.Is(err, ErrRaced) {
		return err
	}
	if ctx.Err() != nil {
		return interrupted(ctx, "The caller's deadline passed before the journal answered.")
	}
	j.log.ErrorContext(ctx, "agent: the store failed", "cause", err)
	return failure(CodeUnavailable, "The journal is unavailable, so this request did nothing. Try again shortly.")
}

// find returns an entry as it stands now, or nil. If it is overdue, that is recorded first.
func (j *journal) find(ctx context.Context, ref Ref) (*entry, error) {
	if j.store == nil || !validID(ref.ApprovalID) || !validID(ref.Key.InvocationID) || !validID(ref.Key.ActorID) {
		return nil, nil
	}
	for {
		var record *Record
		err := j.use(ctx, func(ctx context.Context, store Store) (err error) {
			record, err = store.Get(ctx, ref)
			return err
		})
		if err != nil || record == nil {
			return nil, err
		}
		e, err := entryOf(record)
		if err != nil || !e.overdue(j.now()) {
			return e, err
		}
		if err := j.lapse(ctx, e); err != nil && !errors.Is(err, ErrRaced) {
			return nil, err
		}
		ref = Ref{Key: e.Key}
	}
}

func (j *journal) lapse(ctx context.Context, e *entry) error {
	now := j.now()
	next, event := e.lapsed(now)
	if event == "" {
		return j.put(ctx, next)
	}
	return j.put(ctx, next, next.audit(event, now))
}

// lapseDue ends one batch of overdue records, and reports whether there may be more.
func (j *journal) lapseDue(ctx context.Context) bool {
	const batch = 256
	var keys []Key
	if err := j.use(ctx, func(ctx context.Context, store Store) (err error) {
		keys, err = store.Due(ctx, j.now(), batch)
		return err
	}); err != nil {
		return false
	}
	var group errgroup.Group // Writes that overlap share a commit.
	group.SetLimit(32)
	for _, key := range keys {
		group.Go(func() error {
			_, err := j.find(ctx, Ref{Key: key})
			return err
		})
	}
	return group.Wait() == nil && len(keys) == batch
}

// put writes an entry. A caller's leaving does not interrupt it, so that whether
// it happened is in doubt only when the store fails.
func (j *journal) put(ctx context.Context, e *entry, audit ...AuditRecord) error {
	err := j.use(context.WithoutCancel(ctx), func(ctx context.Context, store Store) error {
		return store.Put(ctx, e.record(), audit...)
	})
	if err == nil {
		j.written(e.Key, audit...)
	}
	return err
}

// written tells the other sinks, and any waiters, of what the store now has.
func (j *journal) written(key Key, audit ...AuditRecord) {
	j.trail.forward(audit)
	j.mu.Lock()
	defer j.mu.Unlock()
	for waiter := range j.watched[key] {
		signal(waiter)
	}
}

// await reports whether the entry left its state before ctx ended or stop was closed.
func (j *journal) await(ctx context.Context, e *entry, stop <-chan struct{}) bool {
	wake, unwatch := j.watch(e.Key)
	defer unwatch()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		select {
		case <-wake:
		case <-time.After(pause):
		case <-ctx.Done():
			return false
		case <-stop:
			return false
		}
		if now, err := j.find(ctx, Ref{Key: e.Key}); err == nil && (now == nil || now.State != e.State) {
			return true
		}
	}
}

func (j *journal) watch(key Key) (<-chan struct{}, func()) {
	wake := make(chan struct{}, 1)
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.watched == nil {
		j.watched = map[Key]map[chan struct{}]bool{}
	}
	if j.watched[key] == nil {
		j.watched[key] = map[chan struct{}]bool{}
	}
	j.watched[key][wake] = true
	return wake, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		if delete(j.watched[key], wake); len(j.watched[key]) == 0 {
			delete(j.watched, key)
		}
	}
}

func entryOf(record *Record) (*entry, error) {
	e := &entry{Record: *record}
	if err := json.Unmarshal(record.Detail, &e.detail); err != nil {
		return nil, fmt.Errorf("the journal record of invocation %q is damaged: %w", record.InvocationID, err)
	}
	return e, nil
}

func (e *entry) record() *Record {
	record := e.Record
	record.Detail, _ = json.Marshal(&e.detail) // Strings, numbers and times always encode.
	return &record
}
