package main

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/connect-agent/connect-agent/examples/lambda/gen/creditsv1"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

// credits implements credits.v1.CreditService.
type credits struct{ pool *pgxpool.Pool }

func (c credits) GetBalance(ctx context.Context, request *creditsv1.GetBalanceRequest) (*creditsv1.GetBalanceResponse, error) {
	const query = `SELECT coalesce((SELECT balance_cents FROM credits WHERE customer_id = $1), 0)`
	response := &creditsv1.GetBalanceResponse{}
	return response, c.pool.QueryRow(ctx, query, request.GetCustomerId()).Scan(&response.BalanceCents)
}

// Grant commits the credit and its receipt together, so a function that dies at
// any point has done both or neither.
func (c credits) Grant(ctx context.Context, request *creditsv1.GrantRequest) (*creditsv1.GrantResponse, error) {
	const query = `INSERT INTO credits VALUES ($1, $2)
		ON CONFLICT (customer_id) DO UPDATE SET balance_cents = credits.balance_cents + $2 RETURNING balance_cents`
	response := &creditsv1.GrantResponse{}
	return response, pgx.BeginFunc(ctx, c.pool, func(tx pgx.Tx) error {
		if err := tx.QueryRow(ctx, query, request.GetCustomerId(), request.GetAmountCents()).Scan(&response.BalanceCents); err != nil {
			return err
		}
		return agentsql.SettlePgx(ctx, tx, response)
	})
}
