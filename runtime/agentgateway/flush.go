package agentgateway

import (
	"context"
	"sync"
	"time"
)

const (
	// flushPatience keeps a sink that is down from holding every answer for the whole budget.
	flushPatience = 5 * time.Second
	// gatherWait is how long a group waits for the callers that were there a moment ago.
	gatherWait = 2 * time.Millisecond
)

// flusher has audit records written for groups of requests. A commit costs several
// times what a read does, and much the same for one record as for thirty.
type flusher struct {
	flush func(context.Context)

	mu sync.Mutex
	// open is the group that a request joins, or nil.
	open    *group
	running bool
	// crowd is how many requests were waiting when the last flush ended. A lone caller leaves it at 1.
	crowd int
	ended time.Time
}

type group struct {
	started      time.Time
	size, wanted int
	full, done   chan struct{}
}

// join returns a channel that is closed once a flush that starts after the call has ended.
func (f *flusher) join() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open == nil {
		f.open = &group{started: time.Now(), full: make(chan struct{}), done: make(chan struct{})}
	}
	g := f.open
	if g.size++; g.size == g.wanted {
		close(g.full)
	}
	if !f.running {
		f.running = true
		go f.run()
	}
	return g.done
}

func (f *flusher) run() {
	for more := true; more; {
		g := f.gather()
		ctx, cancel := context.WithDeadline(context.Background(), g.started.Add(flushPatience))
		f.flush(ctx)
		cancel()

		f.mu.Lock()
		f.crowd, f.ended = g.size, time.Now()
		if more = f.open != nil; more {
			f.crowd += f.open.size
		}
		f.running = more
		f.mu.Unlock()
		close(g.done)
	}
}

// gather closes the open group, when the crowd is back or has had its time.
func (f *flusher) gather() *group {
	f.mu.Lock()
	defer f.mu.Unlock()
	g := f.open
	if wait := gatherWait - time.Since(f.ended); wait > 0 && g.size < f.crowd {
		g.wanted = f.crowd
		f.mu.Unlock()
		select {
		case <-g.full:
		case <-time.After(wait):
		}
		f.mu.Lock()
	}
	f.open = nil
	return g
}
