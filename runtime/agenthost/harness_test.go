package agenthost_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/hosttest"
	"github.com/connect-agent/connect-agent/internal/testenv"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenthost"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

var (
	postgresStarted atomic.Bool
	postgres        = sync.OnceValues(func() (*testenv.PostgresServer, error) {
		server, err := testenv.NewPostgres()
		postgresStarted.Store(err == nil)
		return server, err
	})
)

func TestMain(m *testing.M) {
	code := m.Run()
	if postgresStarted.Load() {
		server, _ := postgres()
		server.Close()
	}
	os.Exit(code)
}

// world is a database that hosts share, and a backend.
type world struct {
	*testing.T
	store *agentsql.Store
	// backend is asked for each continuation.
	backend atomic.Pointer[func(agent.Actor) agent.Caller]
	// loops counts the continuations that reached the model.
	loops atomic.Int32
}

func newWorld(t *testing.T, database string) *world {
	t.Helper()
	store, err := agentsql.Open(t.Context(), database)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return &world{T: t, store: store}
}

func onSQLite(t *testing.T) *world {
	t.Helper()
	return newWorld(t, filepath.Join(t.TempDir(), "host.db"))
}

// onBoth runs a test on SQLite and on PostgreSQL.
func onBoth(t *testing.T, test func(*world)) {
	t.Helper()
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(onSQLite(t)) })
	t.Run("postgres", func(t *testing.T) {
		server, err := postgres()
		if errors.Is(err, testenv.ErrNoPostgres) {
			testenv.Missing(t, err.Error())
		}
		if err != nil {
			t.Fatal(err)
		}
		test(newWorld(t, server.Database(t)))
	})
}

func (w *world) use(backend func(agent.Actor) agent.Caller) { w.backend.Store(&backend) }

func (w *world) bank(configure ...func(*agent.Config)) *fixture.Bank {
	bank := fixture.New(w.T, configure...)
	w.use(bank.Runtime.As)
	return bank
}

// host is a running host, with Alice's access to it.
type host struct {
	*agenthost.Host
	hosttest.User
}

func (h host) as(token string) hosttest.User { return hosttest.User{URL: h.URL, Token: token} }

// die ends a host without waiting for its runs.
func (h host) die() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = h.Close(ctx)
}

func (w *world) config() agenthost.Config {
	return agenthost.Config{
		Store:        w.store,
		Authenticate: fixture.Authenticate,
		Backend: func(_ context.Context, session agenthost.Session) (agent.Caller, error) {
			actors := []agent.Actor{fixture.Alice, fixture.Bob, fixture.Olga, fixture.Banned}
			actor := actors[slices.IndexFunc(actors, func(a agent.Actor) bool { return a.ID == session.User && a.Tenant == session.Tenant })]
			return (*w.backend.Load())(actor), nil
		},
		Loop: func(ctx context.Context, run *agenthost.Run) error {
			w.loops.Add(1)
			return hosttest.Loop(ctx, run)
		},
		Limits: agenthost.Limits{Lease: time.Hour, Poll: 30 * time.Millisecond, Recheck: 50 * time.Millisecond},
		Logger: slog.New(slog.NewTextHandler(w.Output(), nil)),
	}
}

func (w *world) host(configure ...func(*agenthost.Config)) host {
	w.Helper()
	config := w.config()
	for _, change := range configure {
		change(&config)
	}
	h, err := agenthost.New(w.Context(), config)
	if err != nil {
		w.Fatal(err)
	}
	server := httptest.NewServer(h)
	started := host{h, hosttest.User{URL: server.URL, Token: "alice"}}
	w.Cleanup(func() {
		started.die()
		server.Close()
	})
	return started
}

// unprompted keeps a host from looking at its threads unless it is woken.
func unprompted(config *agenthost.Config) {
	config.Limits = agenthost.Limits{Lease: 3 * time.Hour, Poll: time.Hour}
}

func withLoop(loop agenthost.Loop) func(*agenthost.Config) {
	return func(config *agenthost.Config) { config.Loop = loop }
}

func (w *world) exec(statement string) {
	w.Helper()
	if _, err := w.store.DB().ExecContext(w.Context(), statement); err != nil {
		w.Fatal(err)
	}
}

func (w *world) wantRuns(bank *fixture.Bank, n int) {
	w.Helper()
	if runs := bank.Runs(); len(runs) != n {
		w.Fatalf("handlers ran %d times, want %d", len(runs), n)
	}
}

func (w *world) wantLoops(n int32) {
	w.Helper()
	if got := w.loops.Load(); got != n {
		w.Errorf("the loop was called %d times, want %d", got, n)
	}
}

// begin sends a turn, and returns the function that waits for its response.
func (w *world) begin(user hosttest.User, thread string, input hosttest.Object) func() *hosttest.Transcript {
	done := make(chan *hosttest.Transcript, 1)
	go func() {
		transcript, _ := user.Chat(w.Context(), thread, input)
		done <- transcript
	}()
	return func() *hosttest.Transcript { return receive(w.T, done) }
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(hosttest.Patience):
		t.Fatalf("no %T came", value)
	}
	return value
}

var (
	read   = hosttest.Call("bank_get_account", `{"account_id":"a1"}`)
	small  = hosttest.Call("bank_transfer", `{"to":"a2","amount_cents":100}`)
	large  = hosttest.Call("bank_transfer", `{"to":"a2","amount_cents":64900}`)
	script = hosttest.Script
)

func batch(steps ...hosttest.Step) hosttest.Step { return slices.Concat(steps...) }

// beforeBackend calls a function each time the host asks for credentials.
func beforeBackend(hook func()) func(*agenthost.Config) {
	return func(config *agenthost.Config) {
		backend := config.Backend
		config.Backend = func(ctx context.Context, session agenthost.Session) (agent.Caller, error) {
			hook()
			return backend(ctx, session)
		}
	}
}
