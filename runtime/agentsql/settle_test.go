package agentsql_test

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/connect-agent/connect-agent/internal/testpb/ledgerv1"
	"github.com/connect-agent/connect-agent/internal/testpb/ledgerv1/ledgerv1agent"
	"github.com/connect-agent/connect-agent/internal/testpb/ledgerv1/ledgerv1connect"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

// ledger is a runtime and the handlers behind it.
type ledger struct {
	ledgerv1connect.UnimplementedLedgerServiceHandler
	rt     *agent.Runtime
	runs   atomic.Int32
	atomic func(ctx context.Context, run int32) error
}

var posted = &ledgerv1.PostResponse{Receipt: "posted"}

func newLedger(t *testing.T, store agent.Store) *ledger { return newLedgerAt(t, store, time.Now) }

func newLedgerAt(t *testing.T, store agent.Store, now func() time.Time) *ledger {
	l, server := &ledger{}, connect.NewServer()
	ledgerv1connect.RegisterLedgerServiceHandler(server, l)
	var err error
	l.rt, err = agent.New(agent.Config{
		Services: []agent.Service{ledgerv1agent.LedgerService}, Backend: agentconnect.Server(server),
		Store: store, Now: now, Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	t.Cleanup(func() { must(t, l.rt.Close(context.WithoutCancel(t.Context()))) })
	return l
}

func (l *ledger) Plain(_ context.Context, request *ledgerv1.PostRequest) (*ledgerv1.PostResponse, error) {
	l.runs.Add(1)
	if request.GetOperation() == "lost" {
		return nil, errors.New("the reply was lost")
	}
	return posted, nil
}

func (l *ledger) Atomic(ctx context.Context, _ *ledgerv1.PostRequest) (*ledgerv1.PostResponse, error) {
	return posted, l.atomic(context.WithoutCancel(ctx), l.runs.Add(1))
}

func (l *ledger) ann() agent.Caller { return l.rt.As(agent.Actor{ID: "ann"}) }

func (l *ledger) invoke(ctx context.Context, capability, id string) agent.Result {
	call := agent.Call{Capability: capability, ID: id, Arguments: []byte(`{"operation": "a", "amount": 1}`)}
	return l.ann().Invoke(ctx, agent.SurfaceTools, call)
}

// posting has an effect and settles. It is careless: it tries to commit even if Settle fails.
type posting func(ctx context.Context, commit bool) error

func onEachDriver(t *testing.T, test func(*testing.T, *agentsql.Store, posting)) {
	const effect = "INSERT INTO postings VALUES (1)"
	withPostings := func(t *testing.T, target string) *agentsql.Store {
		t.Parallel()
		store := open(t, target)
		execute(t, store, "CREATE TABLE postings (n integer)")
		return store
	}
	onBoth(t, func(t *testing.T, target string) {
		store := withPostings(t, target)
		test(t, store, func(ctx context.Context, commit bool) error {
			tx, err := store.DB().BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			_, err = tx.ExecContext(ctx, effect)
			if err = errors.Join(err, agentsql.Settle(ctx, tx, posted)); commit {
				return errors.Join(err, tx.Commit())
			}
			return errors.Join(err, tx.Rollback())
		})
	})
	t.Run("pgx", func(t *testing.T) {
		target := newPostgres(t)
		store := withPostings(t, target)
		pool, err := pgxpool.New(t.Context(), target)
		must(t, err)
		defer pool.Close()
		test(t, store, func(ctx context.Context, commit bool) error {
			tx, err := pool.Begin(ctx)
			if err != nil {
				return err
			}
			_, err = tx.Exec(ctx, effect)
			if err = errors.Join(err, agentsql.SettlePgx(ctx, tx, posted)); commit {
				return errors.Join(err, tx.Commit(ctx))
			}
			return errors.Join(err, tx.Rollback(ctx))
		})
	})
}

// completesOnce asks for the call until it is done, and checks that all of it happened once.
func completesOnce(t *testing.T, l *ledger, store *agentsql.Store) {
	t.Helper()
	result := l.invoke(t.Context(), "ledger.atomic", "1")
	for tries := 0; result.Error != nil && result.Error.Retryable && tries < 20; tries++ {
		result = l.invoke(t.Context(), "ledger.atomic", "1")
	}
	if string(result.Output) != `{"receipt":"posted"}` {
		t.Errorf("got %s", result.JSON())
	}
	if effects, receipts := count(t, store, "postings"), count(t, store, "agent_audit WHERE event = 'completed'"); effects != 1 || receipts != 1 {
		t.Errorf("got %d effects and %d audited receipts, want one of each", effects, receipts)
	}
}

func TestTransactionDecides(t *testing.T) {
	onEachDriver(t, func(t *testing.T, store *agentsql.Store, post posting) {
		l := newLedger(t, store)
		l.atomic = func(ctx context.Context, run int32) error {
			if run == 1 {
				return post(ctx, false) // It reports a success that it rolled back.
			}
			return errors.Join(post(ctx, true), errors.New("the reply to the commit was lost"))
		}
		completesOnce(t, l, store)
	})
}

func TestFenceStopsSlowHandler(t *testing.T) {
	onEachDriver(t, func(t *testing.T, store *agentsql.Store, post posting) {
		l, wake, slow := newLedger(t, store), make(chan struct{}), make(chan error)
		l.atomic = func(ctx context.Context, run int32) error {
			if run > 1 {
				return post(ctx, true)
			}
			<-wake
			slow <- post(ctx, true)
			return nil
		}
		completesOnce(t, l, store)
		close(wake)
		if err := <-slow; !errors.Is(err, agent.ErrRaced) {
			t.Errorf("the slow handler got %v, want ErrRaced", err)
		}
		completesOnce(t, l, store)
	})
}

func TestSettleInOrdinaryRPC(t *testing.T) {
	onEachDriver(t, func(t *testing.T, store *agentsql.Store, post posting) {
		must(t, post(t.Context(), true))
		if count(t, store, "postings") != 1 || count(t, store, "agent_audit") != 0 {
			t.Error("Settle did something")
		}
	})
}
