-- +goose Up
-- Deleting a user revokes their access.
CREATE TABLE users (id text PRIMARY KEY);
INSERT INTO users VALUES ('alice'), ('bob');

CREATE TABLE invoices (
  id           text PRIMARY KEY,
  vendor       text NOT NULL,
  summary      text NOT NULL,
  amount_cents integer NOT NULL,
  due          text NOT NULL,
  account      text NOT NULL,
  paid         boolean NOT NULL,
  memo         text NOT NULL DEFAULT ''
);
INSERT INTO invoices (id, vendor, summary, amount_cents, due, account, paid) VALUES
  ('INV-1001', 'Northwind Paper', 'Office supplies, December', 41280, '2027-01-12', 'DE89 3704 0044 0532 0130 00', true),
  ('INV-1002', 'Halcyon Cloud', 'Hosting, fourth quarter', 864900, '2027-01-15', 'GB29 NWBK 6016 1331 9268 19', false),
  ('INV-1003', 'Brightline Legal', 'Review of contracts', 235000, '2027-01-20', 'FR14 2004 1010 0505 0001 3M02 606', false),
  ('INV-1004', 'Tern Logistics', 'Freight to Rotterdam', 127450, '2027-01-28', 'NL91 ABNA 0417 1643 00', false),
  ('INV-1005', 'Juniper Catering', 'Winter party', 318075, '2027-02-03', 'ES91 2100 0418 4502 0005 1332', false),
  ('INV-1006', 'Okapi Design', 'New signs for the lobby', 96000, '2027-02-10', 'BE68 5390 0754 7034', false);
