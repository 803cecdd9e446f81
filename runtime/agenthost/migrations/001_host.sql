-- +goose Up
-- One text for SQLite and PostgreSQL. Times are microseconds since 1970.

-- due ends the owner's lease of a running thread, and is when a suspended one
-- is next looked at.
CREATE TABLE agent_host_threads (
  id         text PRIMARY KEY,
  version    bigint NOT NULL,
  state      text NOT NULL,
  owner      text NOT NULL,
  due        bigint,
  saved      bigint NOT NULL,
  run_id     text NOT NULL,
  length     integer NOT NULL,
  turn       bytea NOT NULL,
  checkpoint bytea
);
CREATE INDEX agent_host_threads_due ON agent_host_threads (due) WHERE due IS NOT NULL;
CREATE INDEX agent_host_threads_run ON agent_host_threads (run_id);

CREATE TABLE agent_host_messages (
  thread   text NOT NULL REFERENCES agent_host_threads ON DELETE CASCADE,
  position integer NOT NULL,
  body     bytea NOT NULL,
  PRIMARY KEY (thread, position)
);

CREATE TABLE agent_host_tabs (
  id            text PRIMARY KEY,
  session       text NOT NULL,
  app           text NOT NULL,
  build         text NOT NULL,
  connection    text NOT NULL,
  host          text NOT NULL,
  expires       bigint NOT NULL,
  registrations bytea NOT NULL
);
CREATE INDEX agent_host_tabs_session ON agent_host_tabs (session);

-- answer is a hash of what the tab sent, and result what the model is told. The
-- bytea columns are emptied once the thread has the result.
CREATE TABLE agent_host_tab_calls (
  id         text PRIMARY KEY,
  tab        text NOT NULL,
  connection text NOT NULL,
  state      text NOT NULL,
  deadline   bigint NOT NULL,
  request    bytea,
  answer     text NOT NULL DEFAULT '',
  result     bytea,
  -- The tab's registrations when the call started and finished.
  page_before bytea,
  page_after  bytea
);
CREATE INDEX agent_host_tab_calls_pending ON agent_host_tab_calls (tab) WHERE state = 'pending';
