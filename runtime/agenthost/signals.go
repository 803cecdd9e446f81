package agenthost

import (
	"context"
	"sync"
	"time"
)

// signals wakes waiters at once for this host's writes. They poll for the others'.
type signals struct {
	mu      sync.Mutex
	waiters map[string]map[chan struct{}]bool
}

func (s *signals) watch(key string) (<-chan struct{}, func()) {
	wake := make(chan struct{}, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiters == nil {
		s.waiters = map[string]map[chan struct{}]bool{}
	}
	if s.waiters[key] == nil {
		s.waiters[key] = map[chan struct{}]bool{}
	}
	s.waiters[key][wake] = true
	return wake, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if delete(s.waiters[key], wake); len(s.waiters[key]) == 0 {
			delete(s.waiters, key)
		}
	}
}

func (s *signals) send(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for waiter := range s.waiters[key] {
		select {
		case waiter <- struct{}{}:
		default:
		}
	}
}

// pause waits for a signal or a time, and reports whether ctx is still live.
func pause(ctx context.Context, wake <-chan struct{}, d time.Duration) bool {
	select {
	case <-wake:
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
