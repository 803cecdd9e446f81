package main

import (
	"context"
	"database/sql"
	"errors"
	"uuid"

	"connectrpc.com/connect/v2"

	shopv1 "github.com/connect-agent/connect-agent/examples/support/gen/shop/v1"
	"github.com/connect-agent/connect-agent/examples/support/gen/shop/v1/shopv1agent"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

// Refund is atomic: all that it does is in the database that holds the journal,
// so it commits its receipt with its effect, and happens exactly once.
func (o orders) Refund(ctx context.Context, req *shopv1.RefundRequest) (*shopv1.RefundResponse, error) {
	tx, err := o.db.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback() //nolint:errcheck // After a commit there is nothing to roll back.
	res, err := bookRefund(ctx, tx, req)
	if err != nil {
		return nil, err
	}
	if err := agentsql.Settle(ctx, tx, res); err != nil {
		return nil, err
	}
	return res, tx.Commit()
}

func bookRefund(ctx context.Context, tx *sql.Tx, req *shopv1.RefundRequest) (*shopv1.RefundResponse, error) {
	u, err := userIn(ctx, req.GetTenantId())
	if err != nil {
		return nil, err
	}
	updated, err := tx.ExecContext(ctx, `
		UPDATE shop_orders
		SET refunded_cents = refunded_cents + $1, status = CASE WHEN refunded_cents + $1 = total_cents THEN $2 ELSE status END
		WHERE id = $3 AND tenant = $4 AND status = $5 AND $1 BETWEEN 1 AND total_cents - refunded_cents`,
		req.GetAmountCents(), int32(shopv1.OrderStatus_ORDER_STATUS_REFUNDED),
		req.GetOrderId(), u.tenant, int32(shopv1.OrderStatus_ORDER_STATUS_PAID))
	if err != nil {
		return nil, err
	}
	order, err := findOrder(ctx, tx, u.tenant, req.GetOrderId())
	if err != nil {
		return nil, err
	}
	if n, _ := updated.RowsAffected(); n == 0 {
		return nil, connect.Errorf(connect.CodeFailedPrecondition, "that amount cannot be refunded: the order is %s, with %d of %d cents refunded",
			order.GetStatus(), order.GetRefundedCents(), order.GetTotalCents())
	}

	refund := &shopv1.Refund{Id: uuid.NewV7().String(), AmountCents: req.GetAmountCents(), Reason: req.GetReason(), RequestedBy: u.id}
	if execution, ok := agent.ExecutionFrom(ctx); ok && execution.Approval != nil {
		refund.ApprovedBy = execution.Approval.DecidedBy
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO shop_refunds VALUES ($1, $2, $3, $4, $5, $6)`,
		refund.GetId(), order.GetId(), refund.GetAmountCents(), refund.GetReason(), refund.GetRequestedBy(), refund.GetApprovedBy())
	return &shopv1.RefundResponse{Refund: refund, Order: order}, err
}

func findRefunds(ctx context.Context, db *sql.DB, orderID string) ([]*shopv1.Refund, error) {
	rows, err := db.QueryContext(ctx,
		`SELECT id, amount_cents, reason, requested_by, approved_by FROM shop_refunds WHERE order_id = $1 ORDER BY id`, orderID)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var found []*shopv1.Refund
	for rows.Next() {
		r := new(shopv1.Refund)
		if err := rows.Scan(&r.Id, &r.AmountCents, &r.Reason, &r.RequestedBy, &r.ApprovedBy); err != nil {
			return nil, err
		}
		found = append(found, r)
	}
	return found, rows.Err()
}

// notDisputed is a Go policy. It runs just before the handler, because a bank can
// open a dispute while a manager is still deciding.
func notDisputed(db *sql.DB) agent.Policy {
	return shopv1agent.OrderServiceRefund.Recheck("not-disputed",
		func(ctx context.Context, _ agent.Request, req *shopv1.RefundRequest) error {
			var disputed bool
			err := db.QueryRowContext(ctx, `SELECT disputed FROM shop_orders WHERE id = $1 AND tenant = $2`,
				req.GetOrderId(), req.GetTenantId()).Scan(&disputed)
			if disputed {
				return agent.Deny("The customer's bank has disputed this order, so only the finance team can refund it.")
			}
			if errors.Is(err, sql.ErrNoRows) {
				return nil // The handler says so.
			}
			return err
		})
}
