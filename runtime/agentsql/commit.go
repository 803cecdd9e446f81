package agentsql

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

const (
	// batchBytes bounds how long a batch keeps the next one waiting.
	batchBytes = 4 << 20
	// commitTimeout gives up on a connection that has gone silent.
	commitTimeout = 15 * time.Second
)

var errClosed = errors.New("agentsql: the store is closed")

// write is one caller's changes, which are made together or not at all. It shares
// no memory with the caller, who may leave before it is done.
type write struct {
	record *agent.Record
	audit  []auditRow
	// statement returns integers, whose sum is the result.
	statement string
	args      []any
	// lock orders statements, so that replicas take row locks in the same order.
	lock string

	ctx  context.Context
	done chan error
	// The engine sets these.
	skipped, raced bool
	result         int64
}

func (w *write) size() int {
	size := 512 * (1 + len(w.audit))
	if r := w.record; r != nil {
		size += len(r.Detail) + len(r.Input) + len(r.Output)
	}
	return size
}

// engine is what differs between the databases.
type engine interface {
	// commit makes the writes in one transaction, but for the audit records of one
	// that lost its race. No two have the same key. It sends only those that are
	// still [wanted] once it has its connection.
	commit(ctx context.Context, batch []*write) error
	// query calls row for each row of a statement that only reads.
	query(ctx context.Context, statement string, args []any, row func(scanner) error) error
	// using is the clause, if any, that makes a query take an index.
	using(index string) string
	close()
}

type scanner interface{ Scan(dest ...any) error }

// rolledBack is a failure of a transaction that surely left nothing behind, and
// that may have been caused by just one of its writes.
type rolledBack struct {
	error
	// locked says that another transaction was in the way.
	locked bool
}

func (r rolledBack) Unwrap() error { return r.error }

// wanted returns the writes whose callers still wait, and marks the others.
func wanted(batch []*write) []*write {
	return slices.DeleteFunc(slices.Clone(batch), func(w *write) bool {
		w.skipped, w.raced, w.result = w.ctx.Err() != nil, false, 0
		return w.skipped
	})
}

// committer groups writes: a batch is whatever arrived during the commit before it.
type committer struct {
	engine  engine
	workers sync.WaitGroup
	closed  chan struct{}

	mu       sync.Mutex
	queue    []*write
	draining bool
}

func newCommitter(engine engine) *committer {
	return &committer{engine: engine, closed: make(chan struct{})}
}

// do returns when the write is on disk, has failed, or the context has ended.
func (c *committer) do(ctx context.Context, w *write) error {
	w.ctx, w.done = ctx, make(chan error, 1)
	if err := c.enqueue(w); err != nil {
		return err
	}
	select {
	case err := <-w.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *committer) enqueue(w *write) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.closed:
		return errClosed
	default:
	}
	c.queue = append(c.queue, w)
	if !c.draining {
		c.draining = true
		c.workers.Go(c.drain)
	}
	return nil
}

func (c *committer) drain() {
	for batch := c.next(); len(batch) > 0; batch = c.next() {
		err := c.commit(batch)
		failure, undone := errors.AsType[rolledBack](err)
		for _, w := range batch {
			if undone && (len(batch) > 1 || failure.locked) {
				c.workers.Go(func() { w.finish(c.alone(w)) })
			} else {
				w.finish(err)
			}
		}
	}
}

func (c *committer) next() []*write {
	c.mu.Lock()
	defer c.mu.Unlock()
	batch := make([]*write, 0, len(c.queue))
	keys := make(map[agent.Key]bool, len(c.queue))
	size := 0
	c.queue = slices.DeleteFunc(c.queue, func(w *write) bool {
		if w.ctx.Err() != nil {
			return true
		}
		if size >= batchBytes || w.record != nil && keys[w.record.Key] {
			return false
		}
		if w.record != nil {
			keys[w.record.Key] = true
		}
		batch, size = append(batch, w), size+w.size()
		return true
	})
	c.draining = len(batch) > 0
	return batch
}

func (c *committer) commit(batch []*write) error {
	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	slices.SortStableFunc(batch, func(a, b *write) int { return strings.Compare(a.lock, b.lock) })
	return c.engine.commit(ctx, batch)
}

// alone commits a write from a batch that failed, so that only the culprit gets
// an error. It waits for a locked row without holding a connection.
func (c *committer) alone(w *write) error {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := c.commit([]*write{w})
		if failure, ok := errors.AsType[rolledBack](err); !ok || !failure.locked {
			return err
		}
		select {
		case <-time.After(pause):
		case <-w.ctx.Done():
			return w.ctx.Err()
		case <-c.closed:
			return errClosed
		}
	}
}

func (w *write) finish(err error) {
	switch {
	case w.skipped:
		err = w.ctx.Err()
	case w.raced && err == nil:
		err = agent.ErrRaced
	}
	w.done <- err
}

func (c *committer) close() {
	c.mu.Lock()
	select {
	case <-c.closed:
	default:
		close(c.closed)
	}
	c.mu.Unlock()
	c.workers.Wait()
}
