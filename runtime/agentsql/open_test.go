package agentsql_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/connect-agent/connect-agent/internal/sqldb"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agent/storetest"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func migration(sql string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte("-- +goose Up\n" + sql + "\n")}
}

func TestReplicasStartTogether(t *testing.T) {
	// The second migration would not fail if it ran twice.
	own := fstest.MapFS{
		"1_create.sql": migration("CREATE TABLE seeds (n integer);"),
		"2_seed.sql":   migration("INSERT INTO seeds VALUES (1);"),
	}
	onBoth(t, func(t *testing.T, target string) {
		var replicas errgroup.Group
		for range 8 {
			replicas.Go(func() error {
				store, err := agentsql.Open(t.Context(), target)
				if err != nil {
					return err
				}
				defer store.Close()
				return store.Migrate(t.Context(), "own_migrations", own)
			})
		}
		must(t, replicas.Wait())
		if n := count(t, open(t, target, agentsql.WithoutMigrating()), "seeds"); n != 1 {
			t.Errorf("the migration ran %d times", n)
		}
	})
}

func TestFailedMigrationLeavesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, target string) {
		store := open(t, target)
		own := fstest.MapFS{"1_create.sql": migration("CREATE TABLE seeds (n integer);\nINSERT INTO missing VALUES (1);")}
		wantError(t, store.Migrate(t.Context(), "own_migrations", own), "missing")
		own["1_create.sql"] = migration("CREATE TABLE seeds (n integer);")
		must(t, store.Migrate(t.Context(), "own_migrations", own))
		wantError(t, store.Migrate(t.Context(), "own; DROP TABLE seeds", own), "table name")
		wantError(t, store.Migrate(t.Context(), "own_migrations", fstest.MapFS{}), "no .sql file")
	})
}

func TestNewerDatabaseIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, target string) {
		store := open(t, target)
		execute(t, store, "INSERT INTO agent_migrations (version_id, is_applied) VALUES (999, true)")
		if store.Dialect() == "sqlite" {
			execute(t, store, "PRAGMA journal_mode = DELETE") // As in a backup that has been restored.
		}
		must(t, store.Close())
		before, _ := os.ReadFile(target)
		_, err := agentsql.Open(t.Context(), target)
		wantError(t, err, "newer release")
		_, err = agentsql.Open(t.Context(), target, agentsql.WithoutMigrating())
		wantError(t, err, "newer release")
		if after, _ := os.ReadFile(target); !bytes.Equal(before, after) {
			t.Error("the file was changed")
		}
	})
}

func TestPrintedMigrations(t *testing.T) {
	onBoth(t, func(t *testing.T, target string) {
		_, err := agentsql.Open(t.Context(), target, agentsql.WithoutMigrating())
		wantError(t, err, "apply the migrations first")

		db, err := sqldb.Open(t.Context(), target)
		must(t, err)
		defer db.Close()
		if _, err := db.ExecContext(t.Context(), "SELECT * FROM agent_migrations"); err == nil {
			t.Error("a check created a table")
		}
		script, err := agentsql.Migrations(db.Dialect, 0)
		must(t, err)
		_, err = db.ExecContext(t.Context(), script)
		must(t, err)
		must(t, open(t, target, agentsql.WithoutMigrating()).Put(t.Context(), record("1", 1)))
		open(t, target)
	})
	if script, err := agentsql.Migrations("sqlite", 1); script != "" || err != nil {
		t.Errorf("from the latest version: got %q, %v", script, err)
	}
	_, err := agentsql.Migrations("sqlite", 99)
	wantError(t, err, "no version 99")
	_, err = agentsql.Migrations("mysql", 0)
	wantError(t, err, "sqlite or postgres")
}

func TestSQLiteFiles(t *testing.T) {
	dir := t.TempDir()
	const name = "my:agent@?mode=ro#%41.db"
	store := open(t, filepath.Join(dir, name))
	must(t, store.Put(t.Context(), record("1", 1)))
	files, err := os.ReadDir(dir)
	must(t, err)
	for _, file := range files {
		info, err := file.Info()
		must(t, err)
		if !strings.HasPrefix(file.Name(), name) || info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", file.Name(), info.Mode())
		}
	}
	if count(t, store, "pragma_synchronous, pragma_journal_mode WHERE synchronous = 2 AND journal_mode = 'wal'") != 1 {
		t.Error("commits are not synced to a write-ahead log")
	}
}

func TestMistakenTargets(t *testing.T) {
	t.Chdir(t.TempDir())
	for want, targets := range map[string][]string{
		"SQLite file, or a postgres:// URL": {
			"", ":memory:", "file:a.db", "sqlite://a.db", "mysql://u:secret@h/d", "postgres:/d", "host=h password=secret",
			"postgres//u:secret@h/d", "u:secret@tcp(h)", `"postgres://u:secret@h/d"`, "URL=postgres://h/d", "localhost:5432",
			"Server=h;Password=secret",
		},
		// The mode is wrong so that nothing is dialled, whatever is taken for the host.
		"%40":     {"postgres://u:a@secret@h/d?sslmode=wrong", "postgres://u:12/secret@h/d?sslmode=wrong"},
		"sslmode": {"postgres://u:secret@h/d?sslmode=wrong", "postgres://h/d?user=u@h&password=a&secret=b&sslmode=wrong"},
	} {
		for _, target := range targets {
			_, err := agentsql.Open(t.Context(), target)
			if wantError(t, err, want); strings.Contains(fmt.Sprint(err), "secret") {
				t.Errorf("the password is in %q", err)
			}
		}
	}
	_, err := agentsql.Open(t.Context(), "missing/a.db")
	wantError(t, err, "missing/a.db")
	_, err = agentsql.Open(t.Context(), ".")
	wantError(t, err, "it is a folder")
	must(t, os.WriteFile("notes.txt", bytes.Repeat([]byte("notes "), 100), 0o600))
	_, err = agentsql.Open(t.Context(), "notes.txt")
	wantError(t, err, "not a database")
	if files, _ := os.ReadDir("."); len(files) != 1 {
		t.Errorf("files were left: %v", files)
	}
}

func TestDatabaseThatTakesNoWritesIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, target string) {
		store := open(t, target)
		must(t, store.Close())
		if store.Dialect() == "postgres" {
			target += "&default_transaction_read_only=on"
		} else {
			// Permissions do not hold root back. This byte of the header does: it is the format that a writer must know.
			file, err := os.ReadFile(target)
			must(t, err)
			file[18] = 3
			must(t, os.WriteFile(target, file, 0o600))
		}
		_, err := agentsql.Open(t.Context(), target)
		wantError(t, err, "cannot be written")
	})
}

// The pool is as unlike ours as it can be: that of an application behind a pooler.
func TestApplicationsOwnPool(t *testing.T) {
	config, err := pgxpool.ParseConfig(newPostgres(t))
	must(t, err)
	config.MaxConns, config.ConnConfig.DefaultQueryExecMode = 1, pgx.QueryExecModeExec
	config.ConnConfig.RuntimeParams = map[string]string{"search_path": "app", "default_transaction_isolation": "serializable"}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	defer pool.Close()
	storetest.Run(t, func(t *testing.T) agent.Store {
		_, err := pool.Exec(t.Context(), "DROP SCHEMA IF EXISTS app CASCADE; CREATE SCHEMA app")
		must(t, err)
		store, err := agentsql.Postgres(t.Context(), pool)
		must(t, err)
		t.Cleanup(func() { must(t, store.Close()) })
		return store
	})
}
