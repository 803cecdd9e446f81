// Package storetest checks an implementation of [agent.Store].
package storetest

import (
	"errors"
	"testing"
	"time"
	"uuid"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Run runs the suite as subtests. For each, open returns an empty store, and
// arranges to close it.
func Run(t *testing.T, open func(*testing.T) agent.Store) {
	for _, test := range []struct {
		name string
		run  func(suite)
	}{
		{"RoundTrip", suite.roundTrip},
		{"Keys", suite.keys},
		{"Replace", suite.replace},
		{"Races", suite.races},
		{"OneWinner", suite.oneWinner},
		{"NoLostUpdate", suite.noLostUpdate},
		{"EndedContext", suite.endedContext},
		{"List", suite.list},
		{"Cursors", suite.cursors},
		{"Due", suite.due},
		{"AuditRoundTrip", suite.auditRoundTrip},
		{"AuditQueries", suite.auditQueries},
		{"Take", suite.take},
		{"Prune", suite.prune},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(suite{t, open(t)}) })
	}
}

type suite struct {
	*testing.T
	store agent.Store
}

const tenant = "acme"

func at(seconds int) time.Time {
	return time.Date(2030, 1, 1, 0, 0, seconds, 123456000, time.UTC)
}

func newRecord(id string) *agent.Record {
	return &agent.Record{
		Tenant: tenant, ActorID: "ann", Surface: agent.SurfaceMCP, InvocationID: id,
		Version: 1, Capability: "orders.refund", State: agent.StateRunning, Created: at(0), Updated: at(0),
		Detail: []byte(`{"a":1}`), Input: []byte("input"),
	}
}

func nextVersion(r *agent.Record) *agent.Record {
	next := *r
	next.Version++
	return &next
}

func newEvent() agent.AuditRecord {
	return agent.AuditRecord{
		ID: uuid.NewV7().String(), Time: at(0), Event: agent.EventRead,
		Tenant: tenant, ActorID: "ann", ActorKind: agent.ActorUser, Surface: agent.SurfaceMCP,
	}
}

func (s suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s suite) equal(what string, got, want any) {
	s.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		s.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (s suite) put(r *agent.Record, audit ...agent.AuditRecord) {
	s.Helper()
	s.must(s.store.Put(s.Context(), r, audit...))
}

func (s suite) get(ref agent.Ref) *agent.Record {
	s.Helper()
	r, err := s.store.Get(s.Context(), ref)
	s.must(err)
	return r
}

func (s suite) trail(tenant string) []agent.AuditRecord {
	s.Helper()
	return s.readAudit(agent.AuditQuery{Tenant: tenant, Limit: 500})
}

func (s suite) readAudit(query agent.AuditQuery) []agent.AuditRecord {
	s.Helper()
	return allPages(s, query.Limit, func(cursor string) ([]agent.AuditRecord, string, error) {
		query.Cursor = cursor
		return s.store.ReadAudit(s.Context(), query)
	})
}

func allPages[T any](s suite, limit int, read func(cursor string) ([]T, string, error)) (all []T) {
	s.Helper()
	for cursor := ""; ; {
		page, next, err := read(cursor)
		s.must(err)
		if len(page) > limit || next != "" && next == cursor {
			s.Fatalf("a page of %d for a limit of %d, and the cursor went from %q to %q", len(page), limit, cursor, next)
		}
		if all, cursor = append(all, page...), next; cursor == "" {
			return all
		}
	}
}

func (s suite) cursors() {
	for _, cursor := range []string{"x", "not a cursor", "AAAA", "\x00", "' OR 1=1 --", "_w"} {
		_, _, listErr := s.store.List(s.Context(), agent.RecordQuery{Tenant: tenant, Cursor: cursor, Limit: 1})
		_, _, auditErr := s.store.ReadAudit(s.Context(), agent.AuditQuery{Tenant: tenant, Cursor: cursor, Limit: 1})
		for _, err := range []error{listErr, auditErr} {
			if failure, ok := errors.AsType[*agent.Error](err); !ok || failure.Code != agent.CodeInputInvalid {
				s.Errorf("cursor %q: got %v, want INPUT_INVALID", cursor, err)
			}
		}
	}
}
