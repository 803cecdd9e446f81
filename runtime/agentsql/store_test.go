package agentsql_test

import (
	"errors"
	"path/filepath"
	"sync"
	"testing"

	"github.com/connect-agent/connect-agent/internal/testenv"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agent/storetest"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

var (
	server      *testenv.PostgresServer
	startServer = sync.OnceValue(func() (err error) {
		server, err = testenv.NewPostgres()
		return err
	})
)

func TestMain(m *testing.M) {
	m.Run()
	if server != nil {
		server.Close()
	}
}

func newFile(tb testing.TB) string { return filepath.Join(tb.TempDir(), "agent.db") }

func newPostgres(tb testing.TB) string {
	err := startServer()
	if errors.Is(err, testenv.ErrNoPostgres) {
		testenv.Missing(tb, err.Error())
	}
	must(tb, err)
	return server.Database(tb)
}

var databases = map[string]func(testing.TB) string{"sqlite": newFile, "postgres": newPostgres}

// onBoth runs a test on an empty database of each kind.
func onBoth(t *testing.T, test func(t *testing.T, target string)) {
	for name, create := range databases {
		t.Run(name, func(t *testing.T) { test(t, create(t)) })
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func open(tb testing.TB, target string, opts ...agentsql.Option) *agentsql.Store {
	tb.Helper()
	store, err := agentsql.Open(tb.Context(), target, opts...)
	must(tb, err)
	tb.Cleanup(func() { must(tb, store.Close()) })
	return store
}

func TestSuite(t *testing.T) {
	for name, create := range databases {
		t.Run(name, func(t *testing.T) {
			storetest.Run(t, func(t *testing.T) agent.Store { return open(t, create(t)) })
		})
	}
}
