package storetest

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

func (s suite) wait(key string, calls int, now time.Time) time.Duration {
	wait, err := s.store.Take(s.Context(), key, calls, time.Minute, now)
	if err != nil {
		s.Error(err)
	}
	return wait
}

func (s suite) take() {
	for _, step := range []struct{ now, wait int }{{0, 0}, {10, 0}, {20, 40}, {59, 1}, {60, 0}, {61, 0}, {62, 58}} {
		s.equal(fmt.Sprint("wait at ", step.now), s.wait("a\x00b", 2, at(step.now)), time.Duration(step.wait)*time.Second)
	}
	var allowed atomic.Int32
	together(40, func(int) {
		if s.wait("a\x00c", 7, at(62)) == 0 {
			allowed.Add(1)
		}
	})
	s.equal("concurrent calls allowed", allowed.Load(), int32(7))
}

func (s suite) prune() {
	records := make([]*agent.Record, 900)
	together(len(records), func(i int) {
		r, event := newRecord(fmt.Sprint(i)), newEvent()
		r.State, r.Output = states[i%len(states)], []byte("output")
		if event.Tenant = []string{tenant, ""}[i%2]; i < 20 {
			r.Updated, event.Time = at(100), at(100)
		}
		s.won(r, event)
		records[i] = r
	})
	s.wait("ended", 1, at(0))
	s.wait("open", 1, at(90))

	s.must(s.store.Prune(s.Context(), at(100), time.Time{}))
	for i, r := range records {
		if closed := i%len(states) >= 4; closed && i >= 20 {
			r.Input, r.Output, r.Pruned = nil, nil, true
		}
		s.equal("record", s.get(agent.Ref{Key: r.Key}), r)
	}
	s.equal("wait in a period that was deleted", s.wait("ended", 1, at(1)), time.Duration(0))
	s.equal("wait in a period that was kept", s.wait("open", 1, at(100)), 50*time.Second)
	s.equal("audit records kept for ever", len(s.trail(tenant))+len(s.trail("")), len(records))

	s.must(s.store.Prune(s.Context(), at(100), at(100)))
	s.equal("audit records left", len(s.trail(tenant))+len(s.trail("")), 20)
}
