package main

import (
	"context"
	"database/sql"
	"errors"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/examples/distributed/gen/billingv1"
)

// invoices is an ordinary Connect service, which knows nothing of agents.
type invoices struct{ db *sql.DB }

const columns = "id, vendor, summary, amount_cents, due, account, paid"

func scan(row interface{ Scan(...any) error }) (*billingv1.Invoice, error) {
	v := new(billingv1.Invoice)
	return v, row.Scan(&v.Id, &v.Vendor, &v.Summary, &v.AmountCents, &v.Due, &v.Account, &v.Paid)
}

func (s invoices) List(ctx context.Context, _ *billingv1.ListRequest) (*billingv1.ListResponse, error) {
	rows, err := s.db.QueryContext(ctx, "SELECT "+columns+" FROM invoices ORDER BY id")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	response := new(billingv1.ListResponse)
	for rows.Next() {
		invoice, err := scan(rows)
		if err != nil {
			return nil, err
		}
		response.Invoices = append(response.Invoices, invoice)
	}
	return response, rows.Err()
}

func (s invoices) Get(ctx context.Context, request *billingv1.GetRequest) (*billingv1.GetResponse, error) {
	invoice, err := scan(s.db.QueryRowContext(ctx, "SELECT "+columns+" FROM invoices WHERE id = $1", request.GetInvoiceId()))
	if errors.Is(err, sql.ErrNoRows) {
		return nil, connect.NewError(connect.CodeNotFound, "There is no such invoice.")
	}
	return &billingv1.GetResponse{Invoice: invoice}, err
}

func (s invoices) Pay(ctx context.Context, request *billingv1.PayRequest) (*billingv1.PayResponse, error) {
	invoice, err := scan(s.db.QueryRowContext(ctx,
		"UPDATE invoices SET paid = true, memo = $3 WHERE id = $1 AND amount_cents = $2 AND NOT paid RETURNING "+columns,
		request.GetInvoiceId(), request.GetAmountCents(), request.GetMemo()))
	if errors.Is(err, sql.ErrNoRows) {
		return nil, connect.NewError(connect.CodeFailedPrecondition, "No open invoice has this id and this amount.")
	}
	return &billingv1.PayResponse{Invoice: invoice}, err
}
