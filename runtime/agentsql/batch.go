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
	// batchTimeout gives up on a connection that has gone silent.
	batchTimeout = 15 * time.Second
)

var errClosed = errors.New("agentsql: the store is closed")

// job is one caller's part of a batch, which is done whole or not at all. The
// caller may leave before then, and must not look at what the job refers to.
type job struct {
	record *agent.Record
	audit  []auditRow
	// statement, if set, is run, and row is called for each row that it returns.
	statement string
	args      []any
	row       func(scanner) error
	// lock orders statements, so that replicas take row locks in the same order.
	lock string

	ctx  context.Context
	done chan error
	// The engine sets these.
	skipped, raced bool
	// sum is for [job.addUp].
	sum int64
}

// addUp is a row function for a statement that returns integers.
func (j *job) addUp(row scanner) error {
	var n int64
	err := row.Scan(&n)
	j.sum += n
	return err
}

func (j *job) size() int {
	size := 512 * (1 + len(j.audit))
	if r := j.record; r != nil {
		size += len(r.Detail) + len(r.Input) + len(r.Output)
	}
	return size
}

// rolledBack is a failure of a transaction that surely left nothing behind, and
// that may have been caused by just one of its jobs.
type rolledBack struct {
	error
	// locked says that another transaction was in the way.
	locked bool
}

func (r rolledBack) Unwrap() error { return r.error }

// wanted returns the jobs whose callers still wait, and marks the others.
func wanted(batch []*job) []*job {
	return slices.DeleteFunc(slices.Clone(batch), func(j *job) bool {
		j.skipped, j.raced, j.sum = j.ctx.Err() != nil, false, 0
		return j.skipped
	})
}

// batcher groups jobs: a batch is whatever arrived while the one before it was sent.
type batcher struct {
	send    func(context.Context, []*job) error
	workers sync.WaitGroup
	closed  chan struct{}

	mu       sync.Mutex
	queue    []*job
	draining bool
}

func newBatcher(send func(context.Context, []*job) error) *batcher {
	return &batcher{send: send, closed: make(chan struct{})}
}

// do returns when the job is done, has failed, or the context has ended.
func (b *batcher) do(ctx context.Context, j *job) error {
	j.ctx, j.done = ctx, make(chan error, 1)
	if err := b.enqueue(j); err != nil {
		return err
	}
	select {
	case err := <-j.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (b *batcher) enqueue(j *job) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-b.closed:
		return errClosed
	default:
	}
	b.queue = append(b.queue, j)
	if !b.draining {
		b.draining = true
		b.workers.Go(b.drain)
	}
	return nil
}

func (b *batcher) drain() {
	for batch := b.next(); len(batch) > 0; batch = b.next() {
		err := b.run(batch)
		failure, undone := errors.AsType[rolledBack](err)
		for _, j := range batch {
			if undone && (len(batch) > 1 || failure.locked) {
				b.workers.Go(func() { j.finish(b.alone(j)) })
			} else {
				j.finish(err)
			}
		}
	}
}

func (b *batcher) next() []*job {
	b.mu.Lock()
	defer b.mu.Unlock()
	batch := make([]*job, 0, len(b.queue))
	keys := make(map[agent.Key]bool, len(b.queue))
	size := 0
	b.queue = slices.DeleteFunc(b.queue, func(j *job) bool {
		if j.ctx.Err() != nil {
			return true
		}
		if size >= batchBytes || j.record != nil && keys[j.record.Key] {
			return false
		}
		if j.record != nil {
			keys[j.record.Key] = true
		}
		batch, size = append(batch, j), size+j.size()
		return true
	})
	b.draining = len(batch) > 0
	return batch
}

func (b *batcher) run(batch []*job) error {
	ctx, cancel := context.WithTimeout(context.Background(), batchTimeout)
	defer cancel()
	slices.SortStableFunc(batch, func(x, y *job) int { return strings.Compare(x.lock, y.lock) })
	return b.send(ctx, batch)
}

// alone sends a job from a batch that failed, so that only the culprit gets
// an error. It waits for a locked row without holding a connection.
func (b *batcher) alone(j *job) error {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := b.run([]*job{j})
		if failure, ok := errors.AsType[rolledBack](err); !ok || !failure.locked {
			return err
		}
		select {
		case <-time.After(pause):
		case <-j.ctx.Done():
			return j.ctx.Err()
		case <-b.closed:
			return errClosed
		}
	}
}

func (j *job) finish(err error) {
	switch {
	case j.skipped:
		err = j.ctx.Err()
	case j.raced && err == nil:
		err = agent.ErrRaced
	}
	j.done <- err
}

func (b *batcher) close() {
	b.mu.Lock()
	select {
	case <-b.closed:
	default:
		close(b.closed)
	}
	b.mu.Unlock()
	b.workers.Wait()
}
