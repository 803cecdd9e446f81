package agentsql

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// batchSettings last for one transaction. A batch gives way to a locked row
// rather than keep every other write waiting. It is durable whatever the pool's
// default. Its plan is made once, perhaps while the journal is empty, and must
// still look records up by key when there are millions.
const batchSettings = `SELECT set_config('lock_timeout', '25ms', true),
	CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END,
	set_config('plan_cache_mode', 'force_generic_plan', true), set_config('enable_seqscan', 'off', true),
	set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true)`

// swapAll is [swap] and [insertAudit] for a whole batch. It returns the positions,
// from 1, of the records that lost their race.
const swapAll = `WITH c AS (
	SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::int[], $5::bigint[], $6::text[], $7::text[], $8::text[],
		$9::text[], $10::bigint[], $11::bigint[], $12::bigint[], $13::bytea[], $14::bytea[], $15::bytea[], $16::text[])
	WITH ORDINALITY AS c (` + recordColumns + `, position)
), updated AS (
	UPDATE agent_journal j SET version = c.version, state = c.state, join_key = nullif(c.join_key, ''), updated = c.updated,
		due = nullif(c.due, 0), detail = c.detail, output = CASE WHEN NOT j.pruned THEN c.output END
	FROM c WHERE c.version > 1 AND j.version = c.version - 1
		AND (j.tenant, j.invocation_id, j.actor_id, j.surface) = (c.tenant, c.invocation_id, c.actor_id, c.surface)
	RETURNING c.position
), inserted AS (
	INSERT INTO agent_journal (` + recordColumns + `)
	SELECT ` + keyColumns + `, version, capability, state, nullif(approval_id, ''), nullif(join_key, ''),
		created, updated, nullif(due, 0), detail, input, output, approval_type
	FROM c WHERE version = 1 ON CONFLICT DO NOTHING RETURNING ` + keyColumns + `
), raced AS (
	SELECT position FROM c
	WHERE position NOT IN (SELECT * FROM updated) AND (` + keyColumns + `) NOT IN (SELECT * FROM inserted)
), audited AS (
	INSERT INTO agent_audit (` + auditColumns + `) SELECT ` + auditColumns + `
	FROM unnest($17::text[], $18::bigint[], $19::text[], $20::text[], $21::text[], $22::text[], $23::text[], $24::text[],
		$25::text[], $26::bigint[]) AS a (` + auditColumns + `, position)
	WHERE position NOT IN (SELECT * FROM raced) ON CONFLICT DO NOTHING
) SELECT position FROM raced`

const (
	uniqueViolation      = "23505"
	lockTimeout          = "55P03"
	deadlock             = "40P01"
	serializationFailure = "40001"
)

type postgresEngine struct {
	pool    *pgxpool.Pool
	lookUps *batcher
}

func newPostgresEngine(pool *pgxpool.Pool) *postgresEngine {
	return &postgresEngine{pool, newBatcher(func(ctx context.Context, batch []*job) error {
		var pipeline pgx.Batch
		queueStatements(&pipeline, batch)
		return pool.SendBatch(ctx, &pipeline).Close()
	})}
}

// lookUp shares a round trip with others, so that a burst of calls does not take the whole pool.
func (e *postgresEngine) lookUp(ctx context.Context, statement string, args []any, row func(scanner) error) error {
	return e.lookUps.do(ctx, &job{statement: statement, args: args, row: row})
}

// commit takes one round trip: pgx sends a batch as one implicit transaction.
func (e *postgresEngine) commit(ctx context.Context, batch []*job) error {
	conn, err := e.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	batch = wanted(batch)

	var pipeline pgx.Batch
	pipeline.Queue(batchSettings)
	if swaps, args := swapAllArgs(batch); args != nil {
		pipeline.Queue(swapAll, args...).Query(func(rows pgx.Rows) error {
			raced, err := pgx.CollectRows(rows, pgx.RowTo[int])
			for _, position := range raced {
				swaps[position-1].raced = true
			}
			return err
		})
	}
	queueStatements(&pipeline, batch)
	err = conn.SendBatch(ctx, &pipeline).Close()

	failure, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok || failure.SeverityUnlocalized != "ERROR":
		return err
	case failure.Code == uniqueViolation && len(batch) == 1:
		return agent.ErrRaced
	}
	return rolledBack{error: err, locked: slices.Contains([]string{lockTimeout, deadlock, serializationFailure}, failure.Code)}
}

func queueStatements(pipeline *pgx.Batch, batch []*job) {
	for _, j := range batch {
		if j.statement != "" {
			pipeline.Queue(j.statement, j.args...).Query(func(rows pgx.Rows) error { return eachRow(rows, j.row) })
		}
	}
}

// swapAllArgs returns the jobs that have a record, and the arguments of
// [swapAll], which are nil if it has nothing to do.
func swapAllArgs(batch []*job) (swaps []*job, args []any) {
	var audit []auditRow
	owners := []int64{}
	for _, j := range batch {
		var position int64
		if j.record != nil {
			swaps = append(swaps, j)
			position = int64(len(swaps))
		}
		for _, row := range j.audit {
			audit, owners = append(audit, row), append(owners, position)
		}
	}
	if len(swaps) == 0 && len(audit) == 0 {
		return nil, nil
	}
	return swaps, []any{
		column(swaps, func(j *job) string { return j.record.Tenant }),
		column(swaps, func(j *job) string { return j.record.InvocationID }),
		column(swaps, func(j *job) string { return j.record.ActorID }),
		column(swaps, func(j *job) int32 { return int32(j.record.Surface) }),
		column(swaps, func(j *job) int64 { return j.record.Version }),
		column(swaps, func(j *job) string { return j.record.Capability }),
		column(swaps, func(j *job) string { return string(j.record.State) }),
		column(swaps, func(j *job) string { return j.record.ApprovalID }),
		column(swaps, func(j *job) string { return j.record.JoinKey }),
		column(swaps, func(j *job) int64 { return micros(j.record.Created) }),
		column(swaps, func(j *job) int64 { return micros(j.record.Updated) }),
		column(swaps, func(j *job) int64 { return micros(j.record.Due) }),
		column(swaps, func(j *job) []byte { return j.record.Detail }),
		column(swaps, func(j *job) []byte { return j.record.Input }),
		column(swaps, func(j *job) []byte { return j.record.Output }),
		column(swaps, func(j *job) string { return j.record.ApprovalType }),
		column(audit, func(r auditRow) string { return r.tenant }),
		column(audit, func(r auditRow) int64 { return r.occurred }),
		column(audit, func(r auditRow) string { return r.id }),
		column(audit, func(r auditRow) string { return r.event }),
		column(audit, func(r auditRow) string { return r.actorID }),
		column(audit, func(r auditRow) string { return r.capability }),
		column(audit, func(r auditRow) string { return r.invocationID }),
		column(audit, func(r auditRow) string { return r.correlationID }),
		column(audit, func(r auditRow) string { return r.detail }),
		owners,
	}
}

func column[Row, Value any](rows []Row, value func(Row) Value) []Value {
	values := make([]Value, len(rows))
	for i, row := range rows {
		values[i] = value(row)
	}
	return values
}

func (e *postgresEngine) query(ctx context.Context, statement string, args []any, row func(scanner) error) error {
	rows, err := e.pool.Query(ctx, statement, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	return eachRow(rows, row)
}

func (*postgresEngine) using(string) string { return "" }

func (e *postgresEngine) close() { e.lookUps.close() }
