-- +goose Up
-- Times are microseconds since 1970.
CREATE TABLE agent_journal (
  tenant        text COLLATE "C" NOT NULL,
  invocation_id text COLLATE "C" NOT NULL,
  actor_id      text COLLATE "C" NOT NULL,
  surface       integer NOT NULL,
  version       bigint NOT NULL,
  capability    text COLLATE "C" NOT NULL,
  state         text COLLATE "C" NOT NULL,
  approval_id   text COLLATE "C",
  approval_type text COLLATE "C" NOT NULL DEFAULT '',
  join_key      text COLLATE "C",
  created       bigint NOT NULL,
  updated       bigint NOT NULL,
  due           bigint,
  pruned        boolean NOT NULL DEFAULT false,
  detail        bytea,
  input         bytea,
  output        bytea
);
ALTER TABLE agent_journal ADD PRIMARY KEY (tenant, invocation_id, actor_id, surface);
CREATE UNIQUE INDEX agent_journal_approval ON agent_journal (approval_id) WHERE approval_id IS NOT NULL;
CREATE UNIQUE INDEX agent_journal_join ON agent_journal (join_key) WHERE join_key IS NOT NULL;
CREATE INDEX agent_journal_due ON agent_journal (due) WHERE due IS NOT NULL;
-- Every row meets this condition, and only lists state it. A look-up by key that was
-- planned while the table was small would otherwise take this index, and read a whole tenant.
CREATE INDEX agent_journal_created ON agent_journal (tenant, created) WHERE state <> '';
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
  tenant         text COLLATE "C" NOT NULL,
  occurred       bigint NOT NULL,
  id             text COLLATE "C" NOT NULL,
  event          text COLLATE "C" NOT NULL,
  actor_id       text COLLATE "C" NOT NULL,
  capability     text COLLATE "C" NOT NULL,
  invocation_id  text COLLATE "C" NOT NULL,
  correlation_id text COLLATE "C" NOT NULL,
  detail         text NOT NULL
);
ALTER TABLE agent_audit ADD PRIMARY KEY (tenant, occurred, id);
CREATE INDEX agent_audit_actor_id ON agent_audit (tenant, actor_id, occurred, capability);
CREATE INDEX agent_audit_capability ON agent_audit (tenant, capability, occurred);
CREATE INDEX agent_audit_invocation_id ON agent_audit (tenant, invocation_id, occurred) WHERE invocation_id <> '';
CREATE INDEX agent_audit_correlation_id ON agent_audit (tenant, correlation_id, occurred) WHERE correlation_id <> '';

CREATE TABLE agent_rates (
  name  bytea PRIMARY KEY,
  ends  bigint NOT NULL,
  calls bigint NOT NULL
);
