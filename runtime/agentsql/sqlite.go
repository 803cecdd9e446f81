package agentsql

import (
	"context"
	"database/sql"
	"math/bits"
	"strings"
	"sync"

	"github.com/connect-agent/connect-agent/internal/sqldb"
)

// auditRowsPerInsert is a power of two, as is every smaller insert, which keeps
// the prepared statements few.
const auditRowsPerInsert = 64

// maxLookUps keeps a burst of calls from opening a connection each, with its own schema and cache.
const maxLookUps = 8

type sqliteEngine struct {
	db *sqldb.DB
	// reads maps the text of a query to its *sql.Stmt.
	reads sync.Map
	// reading lets close wait for a read that is still opening its connection, as sql.DB does not.
	reading sync.RWMutex
	closed  bool
	// lookUps has a token for each one under way.
	lookUps chan struct{}

	mu sync.Mutex
	// conn makes every write, so that its page cache stays valid.
	conn   *sql.Conn
	writes map[string]*sql.Stmt
}

// orIgnore makes a write that meets a unique index change no row, which is how
// it loses a race. A statement that cannot fail halfway also needs no undo log,
// for which SQLite would copy every page that it touches.
var orIgnore = strings.NewReplacer("INSERT INTO", "INSERT OR IGNORE INTO", "UPDATE agent_journal", "UPDATE OR IGNORE agent_journal")

var auditInserts = func() (statements []string) {
	for rows := 1; rows <= auditRowsPerInsert; rows *= 2 {
		statements = append(statements, insertAudit(rows))
	}
	return statements
}()

// commit ignores its context: the wait for the lock has its own limit, and the
// driver would start a goroutine for each statement.
func (e *sqliteEngine) commit(_ context.Context, batch []*job) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.connect(); err != nil {
		return err
	}
	tx, err := e.conn.BeginTx(context.Background(), nil)
	if err != nil {
		return err
	}
	// Statements prepared on the connection run in its transaction.
	if err := e.apply(wanted(batch)); err != nil {
		_ = tx.Rollback() // It fails if SQLite has rolled back by itself.
		return rolledBack{error: err}
	}
	if err = tx.Commit(); sqldb.Refused(err) {
		return rolledBack{error: err}
	}
	return err
}

func (e *sqliteEngine) connect() (err error) {
	if e.conn == nil {
		e.conn, err = e.db.Conn(context.Background())
		e.writes = map[string]*sql.Stmt{}
	}
	return err
}

func (e *sqliteEngine) apply(batch []*job) (err error) {
	var audit []auditRow
	for _, j := range batch {
		switch {
		case j.record != nil:
			statement, args := swap(j.record)
			var changed int64
			changed, err = e.exec(statement, args...)
			j.raced = changed == 0
		case j.statement != "":
			err = e.run(j)
		}
		if err != nil {
			return err
		}
		if !j.raced {
			audit = append(audit, j.audit...)
		}
	}
	return e.insertAudit(audit)
}

func (e *sqliteEngine) insertAudit(rows []auditRow) error {
	var args []any
	for len(rows) > 0 {
		power := bits.Len(uint(min(len(rows), auditRowsPerInsert))) - 1
		args = args[:0]
		for i := range 1 << power {
			args = rows[i].appendArgs(args)
		}
		if _, err := e.exec(auditInserts[power], args...); err != nil {
			return err
		}
		rows = rows[1<<power:]
	}
	return nil
}

func (e *sqliteEngine) prepared(statement string) (stmt *sql.Stmt, err error) {
	if stmt = e.writes[statement]; stmt == nil {
		stmt, err = e.conn.PrepareContext(context.Background(), orIgnore.Replace(statement))
		e.writes[statement] = stmt
	}
	return stmt, err
}

func (e *sqliteEngine) exec(statement string, args ...any) (int64, error) {
	stmt, err := e.prepared(statement)
	if err != nil {
		return 0, err
	}
	return affected(stmt.Exec(args...))
}

func (e *sqliteEngine) run(j *job) error {
	stmt, err := e.prepared(j.statement)
	if err != nil {
		return err
	}
	return queryPrepared(context.Background(), stmt, j.args, j.row)
}

// lookUp waits for no lock of SQLite's, so it is not worth the two goroutines that would watch its context.
func (e *sqliteEngine) lookUp(ctx context.Context, statement string, args []any, row func(scanner) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case e.lookUps <- struct{}{}:
		defer func() { <-e.lookUps }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return e.query(context.Background(), statement, args, row)
}

func (e *sqliteEngine) query(ctx context.Context, statement string, args []any, row func(scanner) error) error {
	e.reading.RLock()
	defer e.reading.RUnlock()
	if e.closed {
		return errClosed
	}
	stmt, ok := e.reads.Load(statement)
	if !ok {
		fresh, err := e.db.PrepareContext(ctx, statement)
		if err != nil {
			return err
		}
		if stmt, ok = e.reads.LoadOrStore(statement, fresh); ok {
			fresh.Close()
		}
	}
	return queryPrepared(ctx, stmt.(*sql.Stmt), args, row)
}

func queryPrepared(ctx context.Context, stmt *sql.Stmt, args []any, row func(scanner) error) error {
	rows, err := stmt.QueryContext(ctx, args...) //nolint:rowserrcheck // eachRow checks it.
	if err != nil {
		return err
	}
	defer rows.Close()
	return eachRow(rows, row)
}

// SQLite keeps no statistics unless it is told to, and without them it guesses badly.
func (e *sqliteEngine) using(index string) string { return " INDEXED BY " + index }

func (e *sqliteEngine) close() {
	e.reading.Lock()
	e.closed = true
	e.reading.Unlock()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.conn != nil {
		e.conn.Close()
	}
}
