package main

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"strings"

	"connectrpc.com/connect/v2"

	shopv1 "github.com/connect-agent/connect-agent/examples/support/gen/shop/v1"
)

// customers implements shop.v1.CustomerService.
type customers struct{ db *sql.DB }

func (c customers) Get(ctx context.Context, req *shopv1.CustomerServiceGetRequest) (*shopv1.CustomerServiceGetResponse, error) {
	customer, err := c.find(ctx, req.GetTenantId(), req.GetCustomerId())
	return &shopv1.CustomerServiceGetResponse{Customer: customer}, err
}

func (c customers) Email(ctx context.Context, req *shopv1.EmailRequest) (*shopv1.EmailResponse, error) {
	customer, err := c.find(ctx, req.GetTenantId(), req.GetCustomerId())
	if err != nil {
		return nil, err
	}
	// No mail leaves the example. One domain plays a mail server that hangs up
	// before it confirms, to show an outcome that nobody can know.
	if strings.HasSuffix(customer.GetEmail(), "@flaky.example") {
		return nil, errors.New("the mail server hung up after the message was sent")
	}
	slog.InfoContext(ctx, "an email would have been sent", "customer", customer.GetId())
	return &shopv1.EmailResponse{SentTo: customer.GetEmail()}, nil
}

func (c customers) find(ctx context.Context, tenant, id string) (*shopv1.Customer, error) {
	u, err := userIn(ctx, tenant)
	if err != nil {
		return nil, err
	}
	customer := &shopv1.Customer{Id: id}
	err = c.db.QueryRowContext(ctx, `SELECT name, email, card_number FROM shop_customers WHERE id = $1 AND tenant = $2`, id, u.tenant).
		Scan(&customer.Name, &customer.Email, &customer.CardNumber)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, connect.NewError(connect.CodeNotFound, "there is no such customer")
	}
	if err != nil {
		return nil, err
	}
	customer.CardLastFour = customer.GetCardNumber()[len(customer.GetCardNumber())-4:]
	return customer, nil
}
