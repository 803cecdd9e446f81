package agentsql

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

const auditColumns = "tenant, occurred, id, event, actor_id, capability, invocation_id, correlation_id, detail"

// auditRow has a column for each field that is searched, and the rest as JSON.
type auditRow struct {
	tenant                                                      string
	occurred                                                    int64
	id, event, actorID, capability, invocationID, correlationID string
	detail                                                      string
}

// auditDetail is the JSON of a record without the fields that have columns. Its
// own fields, which stay nil, hide those that the record would write when empty.
type auditDetail struct {
	*agent.AuditRecord
	ID      *struct{} `json:"id,omitempty"`
	Time    *struct{} `json:"time,omitempty"`
	Event   *struct{} `json:"event,omitempty"`
	ActorID *struct{} `json:"actor_id,omitempty"`
}

func auditRows(records []agent.AuditRecord) []auditRow {
	rows := make([]auditRow, len(records))
	var r agent.AuditRecord // It escapes, so one serves for all.
	for i := range records {
		r = records[i]
		rows[i] = auditRow{
			tenant: asText(r.Tenant), occurred: micros(r.Time), id: asText(r.ID), event: asText(string(r.Event)), actorID: asText(r.ActorID),
			capability: asText(r.Capability), invocationID: asText(r.InvocationID), correlationID: asText(r.CorrelationID),
		}
		r.Tenant, r.Capability, r.InvocationID, r.CorrelationID = "", "", "", ""
		detail, _ := json.Marshal(auditDetail{AuditRecord: &r}) // Strings and numbers always encode.
		rows[i].detail = string(detail)
	}
	return rows
}

// asText makes a value fit a column and its index. A record that the database
// refused would be sent again for ever, and the trail would stop behind it.
func asText(s string) string {
	const most = 800 // Three share an index entry, for which PostgreSQL has 2,704 bytes.
	if len(s) <= most && isText(s) {
		return s
	}
	s = strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", "\uFFFD"), "\uFFFD")
	return strings.ToValidUTF8(s[:min(len(s), most)], "")
}

func (r *auditRow) appendArgs(args []any) []any {
	return append(args, r.tenant, r.occurred, r.id, r.event, r.actorID, r.capability, r.invocationID, r.correlationID, r.detail)
}

func insertAudit(rows int) string {
	const row = "(?, ?, ?, ?, ?, ?, ?, ?, ?)"
	return "INSERT INTO agent_audit (" + auditColumns + ") VALUES " + row + strings.Repeat(", "+row, rows-1) + " ON CONFLICT DO NOTHING"
}

// WriteAudit implements [agent.AuditSink]. It passes over a record that it has
// already, and keeps times to the microsecond.
func (s *Store) WriteAudit(ctx context.Context, records []agent.AuditRecord) error {
	if len(records) == 0 {
		return nil
	}
	return s.commits.do(ctx, &job{audit: auditRows(records)})
}

// ReadAudit implements [agent.Store].
func (s *Store) ReadAudit(ctx context.Context, query agent.AuditQuery) ([]agent.AuditRecord, string, error) {
	q := selection{columns: auditColumns, table: "agent_audit", index: "agent_audit_key", order: "occurred DESC, id DESC", limit: query.Limit}
	q.add("tenant = ?", query.Tenant)
	// The most selective comes last, and its index is taken.
	for _, by := range [...]struct{ column, value string }{
		{"capability", query.Capability}, {"actor_id", query.ActorID}, {"correlation_id", query.CorrelationID}, {"invocation_id", query.InvocationID},
	} {
		if by.value != "" {
			q.index = "agent_audit_" + by.column
			q.add(by.column+" = ? AND "+by.column+" <> ''", by.value)
		}
	}
	if !query.Since.IsZero() {
		q.add("occurred >= ?", micros(query.Since))
	}
	if !query.Until.IsZero() {
		q.add("occurred < ?", micros(query.Until))
	}
	if query.Cursor != "" {
		last, err := parseCursor(query.Cursor, 0, "")
		if err != nil {
			return nil, "", err
		}
		q.add("occurred <= ? AND (occurred < ? OR id < ?)", last[0], last[0], last[1])
	}
	return selectPage(ctx, s.engine, q, scanAudit, func(r agent.AuditRecord) []string {
		return []string{strconv.FormatInt(micros(r.Time), 10), r.ID}
	})
}

func scanAudit(row scanner) (agent.AuditRecord, error) {
	var r agent.AuditRecord
	var occurred int64
	var detail []byte
	err := row.Scan(&r.Tenant, &occurred, &r.ID, (*string)(&r.Event), &r.ActorID, &r.Capability, &r.InvocationID, &r.CorrelationID, &detail)
	if err == nil {
		err = json.Unmarshal(detail, &r)
	}
	r.Time = fromMicros(occurred)
	return r, err
}
