// Package agentsql keeps the journal, the audit trail and shared rate limits in
// SQLite, for the processes of one machine, or in PostgreSQL, for many replicas.
// The names of its tables start with agent_.
package agentsql

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/connect-agent/connect-agent/internal/sqldb"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

//go:embed migrations
var migrations embed.FS

// Store is an [agent.Store]. Writes that arrive while one is being committed
// share the next commit, and a lone write is committed at once.
type Store struct {
	db      *sqldb.DB
	engine  engine
	commits *batcher
}

var _ agent.Store = (*Store)(nil)

// Option changes how a [Store] is opened.
type Option func(*options)

type options struct{ checkOnly bool }

// WithoutMigrating leaves the tables to the application's own tool, which runs
// [Migrations]. Opening fails unless it has.
func WithoutMigrating() Option {
	return func(o *options) { o.checkOnly = true }
}

// Open connects to a postgres:// URL, or else to a SQLite file, which it creates
// with mode 0600 if there is none. It brings the tables up to date, which is safe
// while other processes do the same, and refuses a database that is read-only
// or from a newer release.
func Open(ctx context.Context, fileOrURL string, opts ...Option) (*Store, error) {
	db, err := sqldb.Open(ctx, fileOrURL)
	if err != nil {
		return nil, fmt.Errorf("agentsql: %w", err)
	}
	return newStore(ctx, db, opts)
}

// Postgres is [Open] on the application's own pool, which [Store.Close] leaves
// open. The store holds a connection only while it reads or commits.
func Postgres(ctx context.Context, pool *pgxpool.Pool, opts ...Option) (*Store, error) {
	if pool == nil {
		return nil, errors.New("agentsql: the pool is nil")
	}
	return newStore(ctx, sqldb.FromPool(pool), opts)
}

func newStore(ctx context.Context, db *sqldb.DB, opts []Option) (*Store, error) {
	var chosen options
	for _, opt := range opts {
		opt(&chosen)
	}
	if err := chosen.prepare(ctx, db); err != nil {
		db.Close()
		return nil, fmt.Errorf("agentsql: %w", err)
	}
	s := &Store{db: db, engine: &sqliteEngine{db: db, lookUps: make(chan struct{}, maxLookUps)}}
	if db.Dialect == sqldb.Postgres {
		s.engine = newPostgresEngine(db.Pool)
	}
	s.commits = newBatcher(s.engine.commit)
	return s, nil
}

func (o options) prepare(ctx context.Context, db *sqldb.DB) error {
	ensure := schema(db.Dialect).Migrate
	if o.checkOnly {
		ensure = schema(db.Dialect).Check
	}
	if err := ensure(ctx, db); err != nil {
		return err
	}
	// A read-only file, a standby or a role without the right would otherwise pass, and then refuse every effect.
	if _, err := db.ExecContext(ctx, "UPDATE agent_journal SET version = version WHERE false"); err != nil {
		return fmt.Errorf("the journal cannot be written: %w", err)
	}
	return nil
}

func schema(dialect string) sqldb.Schema {
	files, _ := fs.Sub(migrations, "migrations/"+dialect) // The path is valid.
	return sqldb.Schema{Table: "agent_migrations", Files: files}
}

// Migrations returns the SQL that takes a database from a version, 0 if it is
// new, to that of this release. The dialect is "sqlite" or "postgres". Run the
// script in one transaction.
func Migrations(dialect string, from int64) (string, error) {
	if dialect != sqldb.SQLite && dialect != sqldb.Postgres {
		return "", fmt.Errorf("agentsql: the dialect must be sqlite or postgres, not %q", dialect)
	}
	return schema(dialect).SQL(from)
}

// DB returns the database, for the application's own tables and for [Settle].
// Both dialects take $1 placeholders. The store uses it too, so leave its limits
// on connections as they are. [Store.Close] closes it.
func (s *Store) DB() *sql.DB { return s.db.DB }

// Dialect returns "sqlite" or "postgres".
func (s *Store) Dialect() string { return s.db.Dialect }

// Migrate brings the application's own tables up to date, with the same care as
// [Open]. The goose migrations are at the root of files, and their versions are
// kept in versionTable, which Migrate creates.
func (s *Store) Migrate(ctx context.Context, versionTable string, files fs.FS) error {
	return sqldb.Schema{Table: versionTable, Files: files}.Migrate(ctx, s.db)
}

// Ping reports whether the database can be reached.
func (s *Store) Ping(ctx context.Context) error { return s.db.PingContext(ctx) }

// Close finishes the writes that have begun and closes the store's connections.
// Close the runtime first, so that its audit records are written.
func (s *Store) Close() error {
	s.commits.close()
	s.engine.close()
	return s.db.Close()
}
