-- +goose Up
-- Times are microseconds since 1970.
CREATE TABLE agent_journal (
  tenant        text NOT NULL,
  invocation_id text NOT NULL,
  actor_id      text NOT NULL,
  surface       integer NOT NULL,
  version       bigint NOT NULL,
  capability    text NOT NULL,
  state         text NOT NULL,
  approval_id   text,
  approval_type text NOT NULL DEFAULT '',
  join_key      text,
  created       bigint NOT NULL,
  updated       bigint NOT NULL,
  due           bigint,
  pruned        boolean NOT NULL DEFAULT false,
  detail        blob,
  input         blob,
  output        blob
);
CREATE UNIQUE INDEX agent_journal_key ON agent_journal (tenant, invocation_id, actor_id, surface);
CREATE UNIQUE INDEX agent_journal_approval ON agent_journal (approval_id) WHERE approval_id IS NOT NULL;
CREATE UNIQUE INDEX agent_journal_join ON agent_journal (join_key) WHERE join_key IS NOT NULL;
CREATE INDEX agent_journal_due ON agent_journal (due) WHERE due IS NOT NULL;
CREATE INDEX agent_journal_created ON agent_journal (tenant, created);
CREATE INDEX agent_journal_gated ON agent_journal (tenant, created, approval_type) WHERE approval_id IS NOT NULL;
CREATE INDEX agent_journal_waiting ON agent_journal (tenant, state, created)
  WHERE (state = 'awaiting' OR state = 'approved' OR state = 'unknown');
CREATE INDEX agent_journal_all_waiting ON agent_journal (tenant, created, state)
  WHERE (state = 'awaiting' OR state = 'approved' OR state = 'unknown');
CREATE INDEX agent_journal_actor_waiting ON agent_journal (tenant, actor_id, created)
  WHERE (state = 'awaiting' OR state = 'approved' OR state = 'unknown');
CREATE INDEX agent_journal_prunable ON agent_journal (updated)
  WHERE NOT pruned AND state <> 'running' AND NOT (state = 'awaiting' OR state = 'approved' OR state = 'unknown');

CREATE TABLE agent_audit (
  tenant         text NOT NULL,
  occurred       bigint NOT NULL,
  id             text NOT NULL,
  event          text NOT NULL,
  actor_id       text NOT NULL,
  capability     text NOT NULL,
  invocation_id  text NOT NULL,
  correlation_id text NOT NULL,
  detail         text NOT NULL
);
CREATE UNIQUE INDEX agent_audit_key ON agent_audit (tenant, occurred, id);
CREATE INDEX agent_audit_actor_id ON agent_audit (tenant, actor_id, occurred, capability);
CREATE INDEX agent_audit_capability ON agent_audit (tenant, capability, occurred);
CREATE INDEX agent_audit_invocation_id ON agent_audit (tenant, invocation_id, occurred) WHERE invocation_id <> '';
CREATE INDEX agent_audit_correlation_id ON agent_audit (tenant, correlation_id, occurred) WHERE correlation_id <> '';

CREATE TABLE agent_rates (
  name  blob PRIMARY KEY,
  ends  bigint NOT NULL,
  calls bigint NOT NULL
);
