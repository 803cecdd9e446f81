package agentsql

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// numbered turns each ? into $1, $2 and so on, which both databases take.
func numbered(statement string) string {
	var out strings.Builder
	for n := 1; ; n++ {
		before, after, found := strings.Cut(statement, "?")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		out.WriteString("$" + strconv.Itoa(n))
		statement = after
	}
}

// filter is a WHERE clause.
type filter struct {
	terms []string
	args  []any
}

func (f *filter) add(term string, args ...any) {
	f.terms, f.args = append(f.terms, term), append(f.args, args...)
}

func addOneOf[T ~string](f *filter, column string, values []T) {
	f.add(column + " IN (?" + strings.Repeat(", ?", len(values)-1) + ")")
	for _, value := range values {
		f.args = append(f.args, string(value))
	}
}

// selection is a query. What comes from outside is only ever in its filter's arguments.
type selection struct {
	columns, table, index string
	filter
	// order is empty for a look-up of one row.
	order string
	limit int
}

func selectAll[T any](ctx context.Context, engine engine, q selection, scan func(scanner) (T, error)) ([]T, error) {
	for _, arg := range q.args {
		if text, ok := arg.(string); ok && !isText(text) {
			return nil, nil // No such value is stored, and PostgreSQL would refuse to look.
		}
	}
	statement := "SELECT " + q.columns + " FROM " + q.table + engine.using(q.index) + " WHERE " + strings.Join(q.terms, " AND ")
	run := engine.lookUp
	if q.order != "" {
		run = engine.query
		statement += " ORDER BY " + q.order + " LIMIT ?"
		q.args = append(q.args, int64(q.limit))
	}
	var all []T
	err := run(ctx, numbered(statement), q.args, func(row scanner) error {
		item, err := scan(row)
		all = append(all, item)
		return err
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// selectPage returns up to q.limit rows and, if more follow, the cursor of the last.
func selectPage[T any](ctx context.Context, engine engine, q selection, scan func(scanner) (T, error), cursor func(T) []string) ([]T, string, error) {
	limit := q.limit
	if q.limit++; q.limit <= 1 {
		return nil, "", errors.New("agentsql: the query's limit is out of range")
	}
	page, err := selectAll(ctx, engine, q, scan)
	if len(page) <= limit {
		return page, "", err
	}
	return page[:limit], base64.RawURLEncoding.EncodeToString([]byte(strings.Join(cursor(page[limit-1]), "\x00"))), nil
}

// parseCursor returns the values of a cursor, which are int64 or string like those of the example.
func parseCursor(cursor string, example ...any) ([]any, error) {
	invalid := &agent.Error{Code: agent.CodeInputInvalid, Message: "The cursor is not one that this list returned."}
	text, err := base64.RawURLEncoding.DecodeString(cursor)
	parts := strings.SplitN(string(text), "\x00", len(example))
	if err != nil || len(parts) != len(example) {
		return nil, invalid
	}
	values := slices.Clone(example)
	for i, part := range parts {
		if _, isString := example[i].(string); isString {
			values[i] = part
		} else {
			values[i], err = strconv.ParseInt(part, 10, 64)
		}
		if err != nil || !isText(part) {
			return nil, invalid
		}
	}
	return values, nil
}

// change commits a statement that returns integers, and returns their sum.
func (s *Store) change(ctx context.Context, lock, statement string, args ...any) (int64, error) {
	j := &job{statement: statement, args: args, lock: lock}
	j.row = j.addUp
	if err := s.commits.do(ctx, j); err != nil {
		return 0, err
	}
	return j.sum, nil
}
