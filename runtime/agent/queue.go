package agent

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

const (
	// queueSize is the backlog at which new calls wait, for up to queueWait.
	queueSize = 16_384
	queueWait = 5 * time.Second
	// A batch is written when it has batchSize records or is batchWait old, unless someone waits for it.
	batchSize = 1024
	batchWait = 200 * time.Millisecond
)

// queue writes audit records to one sink, in order, until they are taken.
type queue struct {
	sink AuditSink
	log  *slog.Logger
	// wake says that there are records, and hurry that they should not wait for more.
	wake, hurry chan struct{}

	mu             sync.Mutex
	pending        []AuditRecord
	added, written uint64
	// advanced is closed and replaced after each write.
	advanced chan struct{}
}

func newQueue(life context.Context, sink AuditSink, log *slog.Logger) *queue {
	q := &queue{
		sink: sink, log: log,
		wake: make(chan struct{}, 1), hurry: make(chan struct{}, 1), advanced: make(chan struct{}),
	}
	go q.run(life)
	return q
}

func (q *queue) add(records ...AuditRecord) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.pending) == 0 {
		signal(q.wake)
	}
	q.pending = append(q.pending, records...)
	q.added += uint64(len(records))
	if len(q.pending) >= batchSize {
		signal(q.hurry)
	}
}

func (q *queue) full() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.added-q.written >= queueSize
}

func (q *queue) hasRoom(ctx context.Context) bool {
	if !q.full() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, queueWait)
	defer cancel()
	return q.until(ctx, func() bool { return q.added-q.written < queueSize })
}

func (q *queue) flush(ctx context.Context) error {
	q.mu.Lock()
	target := q.added
	q.mu.Unlock()
	var left uint64
	if !q.until(ctx, func() bool { left = target - q.written; return q.written >= target }) {
		return fmt.Errorf("agent: %d audit records have not reached %T: %w", left, q.sink, ctx.Err())
	}
	return nil
}

// until hurries the writer until done, which is called under the lock, or until ctx ends.
func (q *queue) until(ctx context.Context, done func() bool) bool {
	for {
		q.mu.Lock()
		finished, advanced := done(), q.advanced
		q.mu.Unlock()
		if finished {
			return true
		}
		signal(q.hurry)
		select {
		case <-advanced:
		case <-ctx.Done():
			return false
		}
	}
}

func (q *queue) run(life context.Context) {
	var taken []AuditRecord
	for {
		select {
		case <-q.wake:
		case <-life.Done():
			return
		}
		select {
		case <-q.hurry:
		case <-time.After(batchWait):
		}
		q.mu.Lock()
		taken, q.pending = q.pending, taken[:0]
		q.mu.Unlock()
		for rest := taken; len(rest) > 0; {
			n := min(len(rest), batchSize)
			if !q.write(life, rest[:n]) {
				return
			}
			rest = rest[n:]
		}
		clear(taken)
	}
}

// write sends a batch until the sink takes it or the runtime ends.
func (q *queue) write(life context.Context, batch []AuditRecord) bool {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		ctx, cancel := context.WithTimeout(life, storeTimeout)
		err := protect(func() error { return q.sink.WriteAudit(ctx, batch) })
		cancel()
		if err == nil {
			break
		}
		q.log.ErrorContext(life, "agent: an audit sink failed, and will be tried again", "sink", fmt.Sprintf("%T", q.sink), "cause", err)
		if !sleep(life, pause) {
			return false
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.written += uint64(len(batch))
	close(q.advanced)
	q.advanced = make(chan struct{})
	return true
}

// signal leaves a token in a channel of one, unless it has one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
