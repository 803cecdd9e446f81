package agentsql

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Settle records the response of an atomic capability in its handler's own
// transaction, which must be on the store's database. Call it once, just before
// the commit, with the handler's context: the effect and its receipt are then
// kept together or not at all. In any other RPC it does nothing.
//
// On an error it rolls the transaction back, and the handler should return the
// error. That is [agent.ErrRaced] if the call has been given up or run again
// elsewhere, which is what keeps a slow handler from repeating the effect.
func Settle(ctx context.Context, tx *sql.Tx, response proto.Message) error {
	err := settle(ctx, response, func(statement string, args []any) (int64, error) {
		return affected(tx.ExecContext(ctx, statement, args...))
	})
	if err != nil {
		_ = tx.Rollback() // If this fails, so would a commit.
	}
	return err
}

// SettlePgx is [Settle] for a pgx transaction. Give it the outermost one, not a savepoint.
func SettlePgx(ctx context.Context, tx pgx.Tx, response proto.Message) error {
	err := settle(ctx, response, func(statement string, args []any) (int64, error) {
		tag, err := tx.Exec(ctx, statement, args...)
		return tag.RowsAffected(), err
	})
	if err != nil {
		_ = tx.Rollback(ctx) // If this fails, pgx closes the connection.
	}
	return err
}

func settle(ctx context.Context, response proto.Message, exec func(statement string, args []any) (int64, error)) error {
	record, audit, err := agent.Receipt(ctx, response)
	if record == nil {
		return err
	}
	statement, args := swap(record)
	changed, err := exec(numbered(statement), args)
	switch {
	case err == nil && changed == 0:
		err = agent.ErrRaced
	case err == nil:
		_, err = exec(numbered(insertAudit(1)), auditRows([]agent.AuditRecord{audit})[0].appendArgs(nil))
	}
	if err != nil {
		return fmt.Errorf("agentsql: settle the call: %w", err)
	}
	return nil
}
