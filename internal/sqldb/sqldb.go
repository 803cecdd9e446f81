// Package sqldb opens SQLite and PostgreSQL databases with the settings that
// durable, concurrent use needs, and migrates them. Both take $1 placeholders.
package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"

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

// notAFile matches what was meant as a connection string. Taken for a name, it
// would put the data in a stray file, perhaps with a password in its name.
var notAFile = regexp.MustCompile(`(?i)^\s*($|:memory:|(file|sqlite3?|postgres|postgresql):|[a-z][a-z0-9+:.-]+://|(host|hostaddr|port|user|password|dbname|service|sslmode)\s*=)`)

// Open connects to a postgres:// URL, or else to a SQLite file, which it creates
// for its owner alone if there is none.
func Open(ctx context.Context, target string) (*DB, error) {
	scheme, rest, isURL := strings.Cut(target, "://")
	switch scheme = strings.ToLower(scheme); {
	case isURL && (scheme == "postgres" || scheme == "postgresql"):
		return openPostgres(ctx, "postgres://"+rest)
	case notAFile.MatchString(target):
		return nil, errors.New("the database must be the path of a SQLite file, or a postgres:// URL")
	}
	db, err := openSQLite(ctx, target)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", target, err)
	}
	return &DB{DB: db, Dialect: SQLite}, nil
}

func openPostgres(ctx context.Context, url string) (*DB, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	// With pgx's default of four, a few open transactions would hold up the journal.
	if !strings.Contains(url, "pool_max_conns=") {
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
