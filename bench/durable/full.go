package main

import (
	"context"
	"fmt"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

// Ids are spread evenly over those of random UUIDs, so that new calls land all
// over the indexes. One call in a hundred awaits approval.
const (
	fillJournal = `INSERT INTO agent_journal (tenant, invocation_id, actor_id, surface, version, capability, state, approval_id,
		created, updated, detail, input, output)
	SELECT 'acme', id, 'actor' || (n % 1000), 2, 2, 'ledger.plain', CASE n % 100 WHEN 0 THEN 'awaiting' ELSE 'completed' END,
		CASE n % 100 WHEN 0 THEN id END, at, at, $3, $4, $5 FROM calls`
	fillAudit = `INSERT INTO agent_audit (tenant, occurred, id, event, actor_id, capability, invocation_id, correlation_id, detail)
	SELECT 'acme', at, id, 'completed', 'actor' || (n % 1000), 'capability' || (n % 50), id, 'run' || (n / 10), $3 FROM calls`
)

func fill(ctx context.Context, store *agentsql.Store, s sample, rows int) error {
	hex, flush := "printf('%08x', n * (4294967296 / $1))", "PRAGMA wal_checkpoint(TRUNCATE)"
	if store.Dialect() == "postgres" {
		hex, flush = "lpad(to_hex(n * (4294967296 / $1)), 8, '0')", "ANALYZE; CHECKPOINT"
	}
	calls := `WITH RECURSIVE numbers (n) AS (SELECT CAST(0 AS bigint) UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < $1),
		calls AS (SELECT n, n + $2 AS at, ` + hex + ` || '-0000-4000-8000-000000000000' AS id FROM numbers) `
	started := time.Now()
	first := started.Add(-time.Hour).UnixMicro()
	if _, err := store.DB().ExecContext(ctx, calls+fillJournal, rows, first, s.detail, s.input, s.output); err != nil {
		return err
	}
	if _, err := store.DB().ExecContext(ctx, calls+fillAudit, rows, first, s.audit); err != nil {
		return err
	}
	_, err := store.DB().ExecContext(ctx, flush)
	fmt.Printf("%-8s filled in %.0f s\n", store.Dialect(), time.Since(started).Seconds())
	return err
}

// timeQueries prints how long the console and the runtime wait for a page.
func timeQueries(ctx context.Context, store *agentsql.Store) error {
	const page, invocation = 50, "00000000-0000-4000-8000-000000000000"
	list := func(q agent.RecordQuery) func() (int, error) {
		return func() (int, error) {
			q.Tenant, q.Limit = tenant, page
			records, _, err := store.List(ctx, q)
			return len(records), err
		}
	}
	audit := func(q agent.AuditQuery) func() (int, error) {
		return func() (int, error) {
			q.Tenant, q.Limit = tenant, page
			records, _, err := store.ReadAudit(ctx, q)
			return len(records), err
		}
	}
	awaiting := []agent.State{agent.StateAwaiting}
	for _, query := range []struct {
		name string
		run  func() (int, error)
	}{
		{"newest calls", list(agent.RecordQuery{})},
		{"newest gated calls", list(agent.RecordQuery{Gated: true})},
		{"awaiting", list(agent.RecordQuery{States: awaiting, Gated: true, OldestFirst: true})},
		{"awaiting, by actor", list(agent.RecordQuery{States: awaiting, ActorID: "actor100"})},
		{"awaiting or unknown", list(agent.RecordQuery{States: []agent.State{agent.StateAwaiting, agent.StateUnknown}})},
		{"unknown", list(agent.RecordQuery{States: []agent.State{agent.StateUnknown}})},
		{"call by id", list(agent.RecordQuery{InvocationID: invocation})},
		{"audit by time", audit(agent.AuditQuery{Until: time.Now().Add(-time.Minute)})},
		{"audit by actor", audit(agent.AuditQuery{ActorID: "actor100"})},
		{"audit by capability", audit(agent.AuditQuery{Capability: "capability7"})},
		{"audit by correlation", audit(agent.AuditQuery{CorrelationID: "run7"})},
		{"audit by invocation", audit(agent.AuditQuery{InvocationID: invocation})},
	} {
		// PostgreSQL may change its plan after five runs.
		const runs = 10
		started, found := time.Now(), 0
		for range runs {
			var err error
			if found, err = query.run(); err != nil {
				return err
			}
		}
		fmt.Printf("%-8s %-21s %2d rows in %6.2f ms\n", store.Dialect(), query.name, found, time.Since(started).Seconds()*1000/runs)
	}
	return nil
}
