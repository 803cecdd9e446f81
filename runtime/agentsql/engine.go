package agentsql

import "context"

// engine is what differs between the databases.
type engine interface {
	// commit does the jobs in one transaction, but for the audit records of one
	// that lost its race. No two have the same key. It sends only those that are
	// still [wanted] once it has its connection.
	commit(ctx context.Context, batch []*job) error
	// query calls row for each row of a statement that only reads.
	query(ctx context.Context, statement string, args []any, row func(scanner) error) error
	// lookUp is query for one row by a unique index, which every call begins with.
	// After an error, row may yet be called.
	lookUp(ctx context.Context, statement string, args []any, row func(scanner) error) error
	// using is the clause, if any, that makes a query take an index.
	using(index string) string
	close()
}

type scanner interface{ Scan(dest ...any) error }

// eachRow reads the rows of either driver.
func eachRow(rows interface {
	scanner
	Next() bool
	Err() error
}, row func(scanner) error,
) error {
	for rows.Next() {
		if err := row(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
