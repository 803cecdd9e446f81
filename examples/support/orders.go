package main

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math"
	"strings"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	shopv1 "github.com/connect-agent/connect-agent/examples/support/gen/shop/v1"
)

// orders implements shop.v1.OrderService. Only its Refund knows of agents.
type orders struct{ db *sql.DB }

func (o orders) Search(ctx context.Context, req *shopv1.SearchRequest) (*shopv1.SearchResponse, error) {
	u, err := userIn(ctx, req.GetTenantId())
	if err != nil {
		return nil, err
	}
	literal := strings.NewReplacer("!", "!!", "%", "!%", "_", "!_").Replace(strings.ToLower(req.GetQuery()))
	where, args := "$3 IN (0, o.status)", []any{int32(req.GetStatus())}
	for i, word := range strings.Fields(literal) {
		where += fmt.Sprintf(` AND lower(c.name || ' ' || o.summary) LIKE $%d ESCAPE '!'`, 4+i)
		args = append(args, "%"+word+"%")
	}
	found, err := findOrders(ctx, o.db, u.tenant, cmp.Or(max(req.GetLimit(), 0), 20), where, args...)
	return &shopv1.SearchResponse{Orders: found}, err
}

func (o orders) Get(ctx context.Context, req *shopv1.GetRequest) (*shopv1.GetResponse, error) {
	u, err := userIn(ctx, req.GetTenantId())
	if err != nil {
		return nil, err
	}
	order, err := findOrder(ctx, o.db, u.tenant, req.GetOrderId())
	if err != nil {
		return nil, err
	}
	refunds, err := findRefunds(ctx, o.db, order.GetId())
	return &shopv1.GetResponse{Order: order, Refunds: refunds}, err
}

func (o orders) Export(ctx context.Context, _ *shopv1.ExportRequest) (*shopv1.ExportResponse, error) {
	u, err := userIn(ctx, "")
	if err != nil {
		return nil, err
	}
	found, err := findOrders(ctx, o.db, u.tenant, math.MaxInt32, "TRUE")
	return &shopv1.ExportResponse{Orders: found}, err
}

// querier is a database or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func findOrder(ctx context.Context, db querier, tenant, id string) (*shopv1.Order, error) {
	found, err := findOrders(ctx, db, tenant, 1, "o.id = $3", id)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, connect.NewError(connect.CodeNotFound, "there is no such order")
	}
	return found[0], nil
}

// findOrders takes a condition whose placeholders start at $3.
func findOrders(ctx context.Context, db querier, tenant string, limit int32, where string, args ...any) ([]*shopv1.Order, error) {
	rows, err := db.QueryContext(ctx, `
		SELECT o.id, c.id, c.name, o.summary, o.status, o.total_cents, o.refunded_cents, o.placed_at
		FROM shop_orders o JOIN shop_customers c ON c.id = o.customer_id
		WHERE o.tenant = $1 AND `+where+` ORDER BY o.placed_at DESC LIMIT $2`, append([]any{tenant, limit}, args...)...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var found []*shopv1.Order
	for rows.Next() {
		o := &shopv1.Order{PlacedAt: new(timestamppb.Timestamp)}
		err := rows.Scan(&o.Id, &o.CustomerId, &o.CustomerName, &o.Summary, &o.Status, &o.TotalCents, &o.RefundedCents, &o.PlacedAt.Seconds)
		if err != nil {
			return nil, err
		}
		found = append(found, o)
	}
	return found, rows.Err()
}
