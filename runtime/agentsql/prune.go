package agentsql

import (
	"context"
	"time"

	"github.com/connect-agent/connect-agent/internal/sqldb"
)

// pruneRows is how many rows go in one commit, which calls may be waiting for.
const pruneRows = 200

// Prune implements [agent.Store].
func (s *Store) Prune(ctx context.Context, payloads, audit time.Time) error {
	const prunable = "updated < $2 AND NOT pruned AND state <> 'running' AND NOT " + isWaiting
	err := s.inSteps(ctx, "UPDATE agent_journal SET pruned = true, input = NULL, output = NULL", "agent_journal", prunable, micros(payloads))
	if err == nil {
		err = s.inSteps(ctx, "DELETE FROM agent_rates", "agent_rates", "ends < $2", micros(payloads))
	}
	if err != nil || audit.IsZero() {
		return err
	}
	return s.pruneAudit(ctx, audit)
}

// pruneAudit goes tenant by tenant, which spares every write an index on time alone.
func (s *Store) pruneAudit(ctx context.Context, before time.Time) error {
	type oldest struct {
		tenant   string
		occurred int64
	}
	for term, tenant := "tenant >= ?", ""; ; term = "tenant > ?" {
		q := selection{columns: "tenant, occurred", table: "agent_audit", index: "agent_audit_key", order: "tenant, occurred", limit: 1}
		q.add(term, tenant)
		next, err := selectAll(ctx, s.engine, q, func(row scanner) (o oldest, err error) {
			err = row.Scan(&o.tenant, &o.occurred)
			return o, err
		})
		if len(next) == 0 {
			return err
		}
		if tenant = next[0].tenant; next[0].occurred >= micros(before) {
			continue
		}
		if err := s.inSteps(ctx, "DELETE FROM agent_audit", "agent_audit", "occurred < $2 AND tenant = $3", micros(before), tenant); err != nil {
			return err
		}
	}
}

// inSteps changes the rows that meet a condition, whose arguments start at $2.
func (s *Store) inSteps(ctx context.Context, change, table, condition string, args ...any) error {
	some := " FROM " + table + " WHERE " + condition + " LIMIT $1"
	statement := change + " WHERE rowid IN (SELECT rowid" + some + ") RETURNING 1"
	if s.db.Dialect == sqldb.Postgres {
		// Replicas that prune together share the work.
		statement = change + " WHERE ctid = ANY (ARRAY(SELECT ctid" + some + " FOR UPDATE SKIP LOCKED)) RETURNING 1"
	}
	for {
		if changed, err := s.change(ctx, "", statement, append([]any{int64(pruneRows)}, args...)...); err != nil || changed < pruneRows {
			return err
		}
	}
}
