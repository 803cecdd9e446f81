-- +goose Up
CREATE TABLE shop_customers (
  id          TEXT PRIMARY KEY,
  tenant      TEXT NOT NULL,
  name        TEXT NOT NULL,
  email       TEXT NOT NULL,
  card_number TEXT NOT NULL
);

CREATE TABLE shop_orders (
  id             TEXT PRIMARY KEY,
  tenant         TEXT NOT NULL,
  customer_id    TEXT NOT NULL REFERENCES shop_customers,
  summary        TEXT NOT NULL,
  status         INTEGER NOT NULL, -- shop.v1.OrderStatus
  total_cents    BIGINT NOT NULL,
  refunded_cents BIGINT NOT NULL DEFAULT 0,
  disputed       BOOLEAN NOT NULL DEFAULT FALSE,
  placed_at      BIGINT NOT NULL -- Unix seconds
);

-- A payout job would take each new row to the card processor.
CREATE TABLE shop_refunds (
  id           TEXT PRIMARY KEY,
  order_id     TEXT NOT NULL REFERENCES shop_orders,
  amount_cents BIGINT NOT NULL,
  reason       TEXT NOT NULL,
  requested_by TEXT NOT NULL,
  approved_by  TEXT NOT NULL
);

INSERT INTO shop_customers VALUES
  ('5b1f0c1e-8a44-4c1b-9a57-0d6f3e2a7c01', 'acme', 'Maya Okafor', 'maya@example.com', '4242424242424242'),
  ('5b1f0c1e-8a44-4c1b-9a57-0d6f3e2a7c02', 'acme', 'Jonas Lindqvist', 'jonas@example.com', '5555555555554444'),
  ('5b1f0c1e-8a44-4c1b-9a57-0d6f3e2a7c03', 'acme', 'Priya Raman', 'priya@flaky.example', '378282246310005'),
  ('5b1f0c1e-8a44-4c1b-9a57-0d6f3e2a7c04', 'globex', 'Tomas Reyes', 'tomas@example.com', '6011111111111117');

INSERT INTO shop_orders (id, tenant, customer_id, summary, status, total_cents, disputed, placed_at) VALUES
  ('9c7d2f60-31be-4e0a-8f13-6a5b4c3d2e01', 'acme', '5b1f0c1e-8a44-4c1b-9a57-0d6f3e2a7c01', 'Two-group espresso machine and grinder', 2, 724800, FALSE, 1797500000),
  ('9c7d2f60-31be-4e0a-8f13-6a5b4c3d2e02', 'acme', '5b1f0c1e-8a44-4c1b-9a57-0d6f3e2a7c02', 'Standing desk, walnut', 2, 64900, FALSE, 1797200000),
  ('9c7d2f60-31be-4e0a-8f13-6a5b4c3d2e03', 'acme', '5b1f0c1e-8a44-4c1b-9a57-0d6f3e2a7c01', 'Descaling kit', 2, 2400, FALSE, 1796900000),
  ('9c7d2f60-31be-4e0a-8f13-6a5b4c3d2e04', 'acme', '5b1f0c1e-8a44-4c1b-9a57-0d6f3e2a7c03', 'Desk lamp, brass', 2, 18900, TRUE, 1796400000),
  ('9c7d2f60-31be-4e0a-8f13-6a5b4c3d2e05', 'acme', '5b1f0c1e-8a44-4c1b-9a57-0d6f3e2a7c02', 'Cable tray', 1, 3500, FALSE, 1796000000),
  ('9c7d2f60-31be-4e0a-8f13-6a5b4c3d2e06', 'globex', '5b1f0c1e-8a44-4c1b-9a57-0d6f3e2a7c04', 'Office chair', 2, 89900, FALSE, 1797400000);
