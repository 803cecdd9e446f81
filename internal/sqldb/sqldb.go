// Package sqldb opens SQLite and PostgreSQL databases with the settings that
// durable, concurrent use needs, and migrates them. Both take $1 placeholders.
package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
)

// The dialects.
const (
	SQLite   = "sqlite"
	Postgres = "postgres"
)

// DB is an open database.
type DB struct {
	*sql.DB
	// Dialect is [SQLite] or [Postgres].
	Dialect string
	// Pool lies under a PostgreSQL database, and is otherwise nil.
	Pool *pgxpool.Pool

	ownsPool bool
}

// connectionString matches what was not meant as a file's name. Taken for one, it
// would put the data in a stray file, and perhaps a password in an error.
var connectionString = regexp.MustCompile(`(?i)^\s*($|:memory:|(file|sqlite3?|postgres|postgresql):|[\w.-]+:\d+(/|$)|` +
	`(host|hostaddr|port|user|dbname|service|sslmode)\s*=)|://|:.*@|password\s*=`)

// oneUser matches a URL, after its scheme, whose password can end in one place only.
// In any other, a part of it would pass for the host or the database, which errors name.
var oneUser = regexp.MustCompile(`^([^@/]*@)?[^@]*(\?[^@]*=.*)?$`)

// Open connects to a postgres:// URL, or else to a SQLite file, which it creates
// for its owner alone if there is none. Pass it to [Schema.Migrate] or [Schema.Check] next.
func Open(ctx context.Context, target string) (*DB, error) {
	scheme, rest, isURL := strings.Cut(target, "://")
	switch scheme = strings.ToLower(scheme); {
	case isURL && (scheme == "postgres" || scheme == "postgresql"):
		return openPostgres(ctx, rest)
	case connectionString.MatchString(target) && !filepath.IsAbs(target) && !strings.HasPrefix(target, "./"):
		return nil, errors.New("the database must be the path of a SQLite file, or a postgres:// URL; if this is a path, start it with ./")
	}
	db, err := openSQLite(ctx, target)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", target, err)
	}
	return &DB{DB: db, Dialect: SQLite}, nil
}

func openPostgres(ctx context.Context, afterScheme string) (*DB, error) {
	if !oneUser.MatchString(afterScheme) {
		return nil, errors.New("in the user and the password of a postgres:// URL, write @ as %40 and / as %2F")
	}
	config, err := pgxpool.ParseConfig("postgres://" + afterScheme)
	if invalid, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		invalid.ConnString = "postgres://…" // pgx can only guess which part of a broken URL is the password.
	}
	if err != nil {
		return nil, err
	}
	// With pgx's default of four, a few open transactions would hold up the journal.
	if !strings.Contains(afterScheme, "pool_max_conns=") {
		config.MaxConns = 16
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := pool.Ping(ctx); err != nil {
		pool.Close()
		return nil, err
	}
	db := FromPool(pool)
	db.ownsPool = true
	return db, nil
}

// FromPool uses a pool that stays the caller's to close.
func FromPool(pool *pgxpool.Pool) *DB {
	return &DB{DB: stdlib.OpenDBFromPool(pool), Dialect: Postgres, Pool: pool}
}

// Close closes the connections that [Open] made.
func (db *DB) Close() error {
	err := db.DB.Close()
	if db.ownsPool {
		db.Pool.Close()
	}
	return err
}
