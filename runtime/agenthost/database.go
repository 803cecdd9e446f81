package agenthost

import (
	"context"
	"database/sql"
	"embed"
	"encoding/json"
	"io/fs"
	"sync"
	"time"

	"github.com/connect-agent/connect-agent/internal/sqldb"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

//go:embed migrations
var migrations embed.FS

// databaseTimeout bounds one use of the database.
const databaseTimeout = 10 * time.Second

// database runs the same statements on SQLite and PostgreSQL.
type database struct {
	sql *sql.DB
	// writer queues this host's writes to SQLite, whose own waiting is by sleeps. It is nil on PostgreSQL.
	writer *sync.Mutex
}

func openDatabase(ctx context.Context, store *agentsql.Store) (*database, error) {
	db := &database{sql: store.DB()}
	if store.Dialect() == sqldb.SQLite {
		db.writer = new(sync.Mutex)
	}
	files, _ := fs.Sub(migrations, "migrations") // The path is valid.
	return db, store.Migrate(ctx, "agent_host_migrations", files)
}

// write runs statements to their end, so that a caller's leaving does not put their outcome in doubt.
func (db *database) write(ctx context.Context, statements func(context.Context) error) error {
	if db.writer != nil {
		db.writer.Lock()
		defer db.writer.Unlock()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), databaseTimeout)
	defer cancel()
	return statements(ctx)
}

// change runs one statement, and reports whether it met a row.
func (db *database) change(ctx context.Context, statement string, args ...any) (changed bool, err error) {
	err = db.write(ctx, func(ctx context.Context) (err error) {
		changed, err = metRow(db.sql.ExecContext(ctx, statement, args...))
		return err
	})
	return changed, err
}

// transact commits the statements, unless they return an error.
func (db *database) transact(ctx context.Context, statements func(context.Context, *sql.Tx) error) error {
	return db.write(ctx, func(ctx context.Context) error {
		tx, err := db.sql.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // It follows a commit or another error.
		if err := statements(ctx, tx); err != nil {
			return err
		}
		return tx.Commit()
	})
}

func metRow(result sql.Result, err error) (bool, error) {
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

// each calls row for every row of a query.
func (db *database) each(ctx context.Context, row func(*sql.Rows) error, query string, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	rows, err := db.sql.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := row(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// fromJSON scans a column into a pointer, which NULL leaves alone.
type fromJSON struct{ into any }

func (f fromJSON) Scan(column any) error {
	if data, ok := column.([]byte); ok {
		return json.Unmarshal(data, f.into)
	}
	return nil
}

// keys returns the one text column of a query.
func (db *database) keys(ctx context.Context, query string, args ...any) (keys []string, err error) {
	err = db.each(ctx, func(rows *sql.Rows) error {
		keys = append(keys, "")
		return rows.Scan(&keys[len(keys)-1])
	}, query, args...)
	return keys, err
}

// in returns the time after d, as the tables hold it.
func in(d time.Duration) int64 { return time.Now().Add(d).UnixMicro() }
