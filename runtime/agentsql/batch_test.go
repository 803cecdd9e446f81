package agentsql_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"uuid"

	"github.com/connect-agent/connect-agent/internal/testenv"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

func record(id string, version int64) *agent.Record {
	return &agent.Record{ActorID: "ann", InvocationID: id, Version: version, State: agent.StateRunning}
}

func execute(t *testing.T, store *agentsql.Store, statement string) {
	t.Helper()
	_, err := store.DB().ExecContext(t.Context(), statement)
	must(t, err)
}

func count(t *testing.T, store *agentsql.Store, rows string) (n int) {
	t.Helper()
	must(t, store.DB().QueryRowContext(t.Context(), "SELECT count(*) FROM "+rows).Scan(&n))
	return n
}

// putAll writes n records at once, each with an audit record, and returns their errors.
func putAll(ctx context.Context, store *agentsql.Store, n int) []error {
	errs := make([]error, n)
	var writers sync.WaitGroup
	for i := range n {
		writers.Go(func() {
			errs[i] = store.Put(ctx, record(uuid.New().String(), 1), agent.AuditRecord{ID: uuid.New().String(), ActorID: fmt.Sprint(i)})
		})
	}
	writers.Wait()
	return errs
}

func TestBadWriteFailsNoOther(t *testing.T) {
	onBoth(t, func(t *testing.T, target string) {
		store := open(t, target)
		execute(t, store, map[string]string{
			"sqlite":   "CREATE TRIGGER bad BEFORE INSERT ON agent_audit WHEN new.actor_id LIKE '%7' BEGIN SELECT raise(ABORT, 'bad'); END",
			"postgres": "ALTER TABLE agent_audit ADD CONSTRAINT bad CHECK (actor_id NOT LIKE '%7')",
		}[store.Dialect()])
		for i, err := range putAll(t.Context(), store, 50) {
			if i%10 == 7 {
				wantError(t, err, "bad")
			} else {
				must(t, err)
			}
		}
		if records, events := count(t, store, "agent_journal"), count(t, store, "agent_audit"); records != 45 || events != 45 {
			t.Errorf("got %d records and %d audit records, want 45 of each", records, events)
		}
	})
}

// Every statement succeeds here, and only the commit fails.
func TestBadCommitFailsNoOther(t *testing.T) {
	onBoth(t, func(t *testing.T, target string) {
		store := open(t, target)
		execute(t, store, "CREATE TABLE known (id text PRIMARY KEY)")
		const deferred = " REFERENCES known DEFERRABLE INITIALLY DEFERRED"
		execute(t, store, map[string]string{
			"sqlite": "CREATE TABLE seen (id text" + deferred + ");" +
				"CREATE TRIGGER see AFTER INSERT ON agent_audit WHEN new.actor_id = '7' BEGIN INSERT INTO seen VALUES (new.id); END",
			"postgres": "ALTER TABLE agent_audit ADD seen text GENERATED ALWAYS AS (CASE actor_id WHEN '7' THEN id END) STORED" + deferred,
		}[store.Dialect()])
		errs := putAll(t.Context(), store, 50)
		wantError(t, errs[7], "constraint")
		must(t, errors.Join(slices.Delete(errs, 7, 8)...))
		if n := count(t, store, "agent_journal"); n != 49 {
			t.Errorf("got %d records, want 49", n)
		}
	})
}

func TestTextThatCannotBeStored(t *testing.T) {
	onBoth(t, func(t *testing.T, target string) {
		store := open(t, target)
		wantError(t, store.Put(t.Context(), record("a\x00", 1)), "not UTF-8 text")
		odd := agent.AuditRecord{ID: "1", ActorID: "a\x00\xff", CorrelationID: strings.Repeat("é", 9000), By: "\x00"}
		// PostgreSQL bounds an index entry after compressing it.
		var noise strings.Builder
		for range 150 {
			noise.WriteString(rand.Text())
		}
		text := noise.String()
		long := agent.AuditRecord{ID: "2", Tenant: text[:1300], ActorID: text[1300:2600], Capability: text[2600:]}
		must(t, store.WriteAudit(t.Context(), []agent.AuditRecord{odd, long}))
		if count(t, store, "agent_audit") != 2 {
			t.Error("an audit record was dropped")
		}
	})
}

func TestWritesShareCommits(t *testing.T) {
	store := open(t, newPostgres(t))
	must(t, errors.Join(putAll(t.Context(), store, 200)...))
	if n := count(t, store, "(SELECT DISTINCT xmin::text FROM agent_journal) AS commits"); n > 100 {
		t.Errorf("200 concurrent writes took %d commits", n)
	}
}

func TestLockedRowStallsNoOther(t *testing.T) {
	store := open(t, newPostgres(t)+"&pool_max_conns=2")
	must(t, store.Put(t.Context(), record("held", 1)))
	handler, err := store.DB().BeginTx(t.Context(), nil)
	must(t, err)
	_, err = handler.ExecContext(t.Context(), "UPDATE agent_journal SET version = 2")
	must(t, err)

	const waiters = 6
	waiting := make(chan error)
	for i := range waiters {
		go func() { waiting <- store.Put(t.Context(), record("held", int64(1+i%2))) }()
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	for range 10 {
		must(t, errors.Join(putAll(ctx, store, 10)...))
	}
	must(t, handler.Commit())
	for range waiters {
		if err := <-waiting; !errors.Is(err, agent.ErrRaced) {
			t.Errorf("a write to the held row: got %v, want ErrRaced", err)
		}
	}
}

func TestAbandonedWriteIsNotSent(t *testing.T) {
	onBoth(t, func(t *testing.T, target string) {
		if strings.HasPrefix(target, "postgres") {
			target += "&pool_max_conns=1"
		}
		store := open(t, target)
		// This holds SQLite's write lock, or the one connection to PostgreSQL.
		blocker, err := store.DB().BeginTx(t.Context(), nil)
		must(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		for _, err := range putAll(ctx, store, 5) {
			wantError(t, err, context.DeadlineExceeded.Error())
		}
		must(t, blocker.Rollback())
		must(t, store.Put(t.Context(), record("later", 1)))
		if n := count(t, store, "agent_journal"); n != 1 {
			t.Errorf("got %d records, want only the later one", n)
		}
	})
}

func TestClosedStore(t *testing.T) {
	onBoth(t, func(t *testing.T, target string) {
		store := open(t, target)
		must(t, store.Ping(t.Context()))
		must(t, store.Close())
		wantError(t, store.Put(t.Context(), record("1", 1)), "closed")
		wantError(t, store.Ping(t.Context()), "closed")
	})
}

// refusesUntilBack checks the runtime on a store that is out of order.
func refusesUntilBack(t *testing.T, l *ledger, restore func()) {
	t.Helper()
	before := l.runs.Load()
	result := l.invoke(t.Context(), "ledger.plain", "during")
	if result.Error == nil || result.Error.Code != agent.CodeUnavailable || !result.Error.Retryable || l.runs.Load() != before {
		t.Fatalf("got %s after %d runs, want a retryable refusal", result.JSON(), l.runs.Load()-before)
	}
	restore()
	// Each connection from before may fail once.
	for tries := 0; result.Status != agent.StatusCompleted && tries < 20; tries++ {
		result = l.invoke(t.Context(), "ledger.plain", "during")
	}
	if result.Status != agent.StatusCompleted || l.runs.Load() != before+1 {
		t.Errorf("afterwards got %s after %d runs", result.JSON(), l.runs.Load()-before)
	}
}

func TestDatabaseDown(t *testing.T) {
	server := testenv.Postgres(t)
	l := newLedger(t, open(t, server.Database(t)))
	server.Stop()
	refusesUntilBack(t, l, func() { must(t, server.Start()) })
}

func TestDatabaseFull(t *testing.T) {
	store := open(t, newFile(t))
	l := newLedger(t, store)
	// The limit is set on the one connection, which the store then takes for its writes.
	store.DB().SetMaxIdleConns(1)
	execute(t, store, "INSERT INTO agent_rates VALUES ('filler', 0, zeroblob(1000000))")
	execute(t, store, "PRAGMA max_page_count = 1")
	var err error
	for i := 0; err == nil && i < 10_000; i++ {
		err = store.Put(t.Context(), record(fmt.Sprint(i), 1), agent.AuditRecord{ID: fmt.Sprint(i)})
	}
	wantError(t, err, "full")
	refusesUntilBack(t, l, func() { execute(t, store, "DELETE FROM agent_rates") })
}

func BenchmarkWriteAudit(b *testing.B) {
	for name, create := range databases {
		b.Run(name, func(b *testing.B) {
			store, batch, hash := open(b, create(b)), make([]agent.AuditRecord, 1024), strings.Repeat("0a", 32)
			for b.Loop() {
				b.StopTimer()
				for i := range batch {
					batch[i] = agent.AuditRecord{
						ID: uuid.NewV7().String(), Time: time.Now(), Event: agent.EventRead, Tenant: "acme",
						ActorID: fmt.Sprint("actor", i%8), ActorKind: agent.ActorUser, Surface: agent.SurfaceMCP,
						Capability: fmt.Sprint("orders.get", i%3), Contract: hash, InputHash: hash, Attempts: 1, Duration: 51234,
					}
				}
				b.StartTimer()
				must(b, store.WriteAudit(b.Context(), batch))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(batch)), "ns/record")
		})
	}
}

func TestSQLiteTransactionsTakeTurns(t *testing.T) {
	store := open(t, newFile(t))
	first, err := store.DB().BeginTx(t.Context(), nil)
	must(t, err)
	reader, err := store.DB().BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true})
	must(t, err)
	defer reader.Rollback() //nolint:errcheck // It only reads.

	// One that gives up waiting, and one that its context ends, must both pass the turn on.
	impatient, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err = store.DB().BeginTx(impatient, nil)
	wantError(t, err, context.DeadlineExceeded.Error())
	must(t, first.Commit())
	forgetful, cancel := context.WithCancel(t.Context())
	_, err = store.DB().BeginTx(forgetful, nil)
	cancel()
	must(t, err)
	must(t, store.Put(t.Context(), record("1", 1)))
}

// PostgreSQL keeps the plans that it made while the journal was empty.
func TestKeysAreLookedUpAsTheJournalGrows(t *testing.T) {
	store := open(t, newPostgres(t)+"&pool_max_conns=1")
	const calls = 300
	for i := range calls {
		id := fmt.Sprint(i)
		_, err := store.Get(t.Context(), agent.Ref{Key: record(id, 1).Key})
		must(t, errors.Join(err, store.Put(t.Context(), record(id, 1)), store.Put(t.Context(), record(id, 2))))
	}
	// A connection reports its statistics at most once a second.
	for count(t, store, fmt.Sprint("pg_stat_user_tables WHERE relname = 'agent_journal' AND n_tup_upd = ", calls)) == 0 {
		time.Sleep(100 * time.Millisecond)
	}
	if count(t, store, fmt.Sprint("pg_stat_user_tables WHERE relname = 'agent_journal' AND seq_tup_read + idx_tup_fetch > ", 10*calls)) > 0 {
		t.Error("look-ups by key read other rows")
	}
}
