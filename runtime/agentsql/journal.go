package agentsql

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

const (
	keyColumns    = "tenant, invocation_id, actor_id, surface"
	recordColumns = keyColumns + ", version, capability, state, approval_id, join_key, created, updated, due, detail, input, output, approval_type"
	headColumns   = keyColumns + ", version, capability, state, coalesce(approval_id, ''), coalesce(join_key, ''), " +
		"created, updated, coalesce(due, 0), pruned, detail, approval_type"
	hasKey = "tenant = ? AND invocation_id = ? AND actor_id = ? AND surface = ?"

	// isWaiting is the condition of partial indexes, which a query must repeat to use them.
	isWaiting = "(state = 'awaiting' OR state = 'approved' OR state = 'unknown')"

	insertRecord = "INSERT INTO agent_journal (" + recordColumns + ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
	updateRecord = "UPDATE agent_journal SET version = ?, state = ?, join_key = ?, updated = ?, due = ?, detail = ?, " +
		"output = CASE WHEN pruned THEN output ELSE ? END WHERE " + hasKey + " AND version = ?"
)

// swap returns the compare-and-swap of one record, which changes one row or none.
func swap(r *agent.Record) (statement string, args []any) {
	if r.Version == 1 {
		return insertRecord, []any{
			r.Tenant, r.InvocationID, r.ActorID, int64(r.Surface), r.Version, r.Capability, string(r.State), orNull(r.ApprovalID),
			orNull(r.JoinKey), micros(r.Created), micros(r.Updated), orNull(micros(r.Due)), r.Detail, r.Input, r.Output, r.ApprovalType,
		}
	}
	return updateRecord, []any{
		r.Version, string(r.State), orNull(r.JoinKey), micros(r.Updated), orNull(micros(r.Due)), r.Detail, r.Output,
		r.Tenant, r.InvocationID, r.ActorID, int64(r.Surface), r.Version - 1,
	}
}

// Put implements [agent.Store].
func (s *Store) Put(ctx context.Context, record *agent.Record, audit ...agent.AuditRecord) error {
	r := *record
	for _, text := range [...]string{r.Tenant, r.InvocationID, r.ActorID, r.Capability, string(r.State), r.ApprovalID, r.ApprovalType, r.JoinKey} {
		if !isText(text) {
			return errors.New("agentsql: an id of the record is not UTF-8 text")
		}
	}
	if r.Version > 1 {
		r.Input = nil
	}
	r.Detail, r.Input, r.Output = bytes.Clone(r.Detail), bytes.Clone(r.Input), bytes.Clone(r.Output)
	return s.commits.do(ctx, &job{record: &r, audit: auditRows(audit)})
}

// Get implements [agent.Store].
func (s *Store) Get(ctx context.Context, ref agent.Ref) (*agent.Record, error) {
	q := selection{columns: headColumns + ", input, output", table: "agent_journal"}
	switch key := ref.Key; {
	case ref.ApprovalID != "":
		q.index = "agent_journal_approval"
		q.add("approval_id = ?", ref.ApprovalID)
	case ref.JoinKey != "":
		q.index = "agent_journal_join"
		q.add("join_key = ?", ref.JoinKey)
	default:
		q.index = "agent_journal_key"
		q.add(hasKey, key.Tenant, key.InvocationID, key.ActorID, int64(key.Surface))
	}
	found, err := selectAll(ctx, s.engine, q, scanRecord)
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// List implements [agent.Store].
func (s *Store) List(ctx context.Context, query agent.RecordQuery) ([]*agent.Record, string, error) {
	q := recordSelection(query)
	direction, beyond := " DESC", "<"
	if query.OldestFirst {
		direction, beyond = "", ">"
	}
	order := []string{"created", "invocation_id", "actor_id", "surface"}
	q.order = strings.Join(order, direction+", ") + direction
	if query.Cursor != "" {
		last, err := parseCursor(query.Cursor, 0, "", "", 0)
		if err != nil {
			return nil, "", err
		}
		q.add("created "+beyond+"= ?", last[0])
		q.add("("+strings.Join(order, ", ")+") "+beyond+" (?, ?, ?, CAST(? AS bigint))", last...)
	}
	return selectPage(ctx, s.engine, q, scanRecord, func(r *agent.Record) []string {
		return []string{strconv.FormatInt(micros(r.Created), 10), r.InvocationID, r.ActorID, strconv.Itoa(int(r.Surface))}
	})
}

// recordSelection adds conditions from the least selective on, each with its index.
func recordSelection(query agent.RecordQuery) selection {
	q := selection{columns: headColumns + ", NULL, NULL", table: "agent_journal", index: "agent_journal_created", limit: query.Limit}
	q.add("tenant = ?", query.Tenant)
	if query.Gated {
		q.index = "agent_journal_gated"
		q.add("approval_id IS NOT NULL")
	}
	if query.ActorID != "" {
		q.add("actor_id = ?", query.ActorID)
	}
	if len(query.ApprovalTypes) > 0 {
		addOneOf(&q.filter, "approval_type", query.ApprovalTypes)
	}
	if len(query.States) > 0 {
		states := slices.Compact(slices.Sorted(slices.Values(query.States)))
		waiting := true
		for _, state := range states {
			waiting = waiting && (state == agent.StateAwaiting || state == agent.StateApproved || state == agent.StateUnknown)
		}
		addOneOf(&q.filter, "state", states)
		if waiting {
			q.add(isWaiting)
			switch {
			case query.ActorID != "":
				q.index = "agent_journal_actor_waiting"
			case len(states) > 1:
				q.index = "agent_journal_all_waiting"
			default:
				q.index = "agent_journal_waiting"
			}
		}
	}
	if query.InvocationID != "" {
		q.index = "agent_journal_key"
		q.add("invocation_id = ?", query.InvocationID)
	}
	if q.index == "agent_journal_created" {
		q.add("state <> ''") // On PostgreSQL, this is the index's condition.
	}
	return q
}

// Due implements [agent.Store]. The longest overdue come first.
func (s *Store) Due(ctx context.Context, now time.Time, limit int) ([]agent.Key, error) {
	q := selection{columns: keyColumns, table: "agent_journal", index: "agent_journal_due", order: "due", limit: max(limit, 0)}
	q.add("due <= ?", micros(now))
	return selectAll(ctx, s.engine, q, func(row scanner) (key agent.Key, err error) {
		err = row.Scan(&key.Tenant, &key.InvocationID, &key.ActorID, (*int32)(&key.Surface))
		return key, err
	})
}

func scanRecord(row scanner) (*agent.Record, error) {
	var r agent.Record
	var created, updated, due int64
	err := row.Scan(&r.Tenant, &r.InvocationID, &r.ActorID, (*int32)(&r.Surface), &r.Version, &r.Capability, (*string)(&r.State),
		&r.ApprovalID, &r.JoinKey, &created, &updated, &due, &r.Pruned, &r.Detail, &r.ApprovalType, &r.Input, &r.Output)
	r.Created, r.Updated, r.Due = fromMicros(created), fromMicros(updated), fromMicros(due)
	return &r, err
}
