-- +goose Up
CREATE TABLE credits (
  customer_id   text PRIMARY KEY,
  balance_cents bigint NOT NULL
);
