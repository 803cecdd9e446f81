package agent

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

type countingSink struct{ atomic.Int64 }

func (s *countingSink) WriteAudit(_ context.Context, records []AuditRecord) error {
	s.Add(int64(len(records)))
	return nil
}

func TestOnlyADecisionReachesSinksAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := new(countingSink)
		trail := newTrail(t.Context(), &Config{Audit: []AuditSink{sink}})
		trail.forward([]AuditRecord{{Event: Event(StateAwaiting)}})
		if synctest.Wait(); sink.Load() != 0 {
			t.Fatal("an ordinary record did not wait for a batch")
		}
		trail.forward([]AuditRecord{{Event: Event(StateApproved), By: "manager"}})
		if synctest.Wait(); sink.Load() != 2 {
			t.Errorf("the sink has %d records", sink.Load())
		}
	})
}
