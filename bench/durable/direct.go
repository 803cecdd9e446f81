package main

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"time"
	"uuid"

	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

// sample is what a governed call left in its rows.
type sample struct {
	detail, input, output []byte
	audit                 string
}

// direct makes a call's four writes, to the same tables with prepared statements,
// and nothing else: the claim, the settlement and an audit record of each.
type direct struct {
	store                *agentsql.Store
	sample               sample
	claim, settle, audit *sql.Stmt
}

func newDirect(ctx context.Context, db database, like *governed) (*direct, error) {
	store, err := db.open(ctx)
	if err != nil {
		return nil, err
	}
	if db.name == "sqlite" {
		// Writers are faster in a queue than polling for the lock.
		store.DB().SetMaxOpenConns(1)
	} else {
		store.DB().SetMaxOpenConns(16)
		store.DB().SetMaxIdleConns(16)
	}
	prepare := func(statement string) *sql.Stmt {
		stmt, failure := store.DB().PrepareContext(ctx, statement)
		err = errors.Join(err, failure)
		return stmt
	}
	d := &direct{
		store: store,
		claim: prepare(`INSERT INTO agent_journal (tenant, invocation_id, actor_id, surface, version, capability, state, join_key,
			created, updated, due, detail, input) VALUES ($1, $2, $3, 2, 1, 'ledger.plain', 'running', $4, $5, $5, $5, $6, $7)`),
		settle: prepare(`UPDATE agent_journal SET version = 2, state = 'completed', join_key = NULL, updated = $4, due = NULL,
			detail = $5, output = $6 WHERE tenant = $1 AND invocation_id = $2 AND actor_id = $3 AND surface = 2 AND version = 1`),
		audit: prepare(`INSERT INTO agent_audit (tenant, invocation_id, actor_id, occurred, id, event, capability, correlation_id, detail)
			VALUES ($1, $2, $3, $4, $5, $6, 'ledger.plain', '', $7)`),
	}
	s := &d.sample
	return d, errors.Join(err, like.call(ctx, 0),
		like.store.DB().QueryRowContext(ctx, `SELECT j.detail, input, output, a.detail FROM agent_journal j, agent_audit a
			WHERE event = 'completed'`).Scan(&s.detail, &s.input, &s.output, &s.audit))
}

type statement struct {
	*sql.Stmt
	args []any
}

func (d *direct) writes(caller int) [4]statement {
	newID := func() string { return uuid.NewV7().String() }
	id, actor, now, s := uuid.New().String(), actorOf(caller), time.Now().UnixMicro(), d.sample
	var joinKey any
	if !bringsID(caller) {
		id, joinKey = newID(), fmt.Sprintf("%x", sha256.Sum256([]byte(id)))
	}
	return [...]statement{
		{d.claim, []any{tenant, id, actor, joinKey, now, s.detail, s.input}},
		{d.audit, []any{tenant, id, actor, now, newID(), "running", s.audit}},
		{d.settle, []any{tenant, id, actor, now, s.detail, s.output}},
		{d.audit, []any{tenant, id, actor, now, newID(), "completed", s.audit}},
	}
}

func (d *direct) oneByOne(ctx context.Context, caller int) error {
	for _, w := range d.writes(caller) {
		if _, err := w.ExecContext(ctx, w.args...); err != nil {
			return err
		}
	}
	return nil
}

// twoByTwo commits each audit record with its journal write, as the store does.
func (d *direct) twoByTwo(ctx context.Context, caller int) error {
	writes := d.writes(caller)
	for _, pair := range [][]statement{writes[:2], writes[2:]} {
		tx, err := d.store.DB().BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		for _, w := range pair {
			if _, err := tx.StmtContext(ctx, w.Stmt).ExecContext(ctx, w.args...); err != nil {
				return errors.Join(err, tx.Rollback())
			}
		}
		if err := tx.Commit(); err != nil {
			return err
		}
	}
	return nil
}
