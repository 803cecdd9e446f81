package sqldb

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/pressly/goose/v3"
)

// Schema is a set of tables with its own migrations.
type Schema struct {
	// Table records the versions that have been applied.
	Table string
	// Files has at its root the goose migrations for the database's dialect, such
	// as 0001_orders.sql. Each runs in a transaction, and has only an Up part.
	Files fs.FS
}

// versionTable is goose's table with a unique version. That is all the locking
// that migrations need, on either database and behind any connection pooler: of
// two processes that apply one together, the second is rolled back.
const versionTable = `CREATE TABLE IF NOT EXISTS %s (
  version_id bigint PRIMARY KEY,
  id         bigint GENERATED ALWAYS AS (version_id) STORED,
  is_applied boolean NOT NULL,
  tstamp     timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP
);
INSERT INTO %[1]s (version_id, is_applied) VALUES (0, true) ON CONFLICT DO NOTHING;
`

const noVersionTable = -1

var (
	tableName  = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)
	annotation = regexp.MustCompile(`(?m)^-- \+goose .*\n`)
)

// Migrate applies the migrations that the database lacks. Several processes may
// do so at once. A database from a newer release is refused, untouched.
func (s Schema) Migrate(ctx context.Context, db *DB) error {
	var failure error
	for before := int64(noVersionTable - 1); ; {
		current, latest, err := s.accept(ctx, db)
		switch {
		case err != nil || current == latest:
			return err
		case current == before:
			// No other process got further, so the failure was no lost race.
			return fmt.Errorf("migrate %s from version %d: %w", s.Table, max(current, 0), failure)
		}
		before, failure = current, s.advance(ctx, db, current)
	}
}

func (s Schema) advance(ctx context.Context, db *DB, current int64) error {
	if current == noVersionTable {
		_, err := db.ExecContext(ctx, fmt.Sprintf(versionTable, s.Table))
		return err
	}
	dialect := goose.DialectSQLite3
	if db.Dialect == Postgres {
		dialect = goose.DialectPostgres
	}
	provider, err := goose.NewProvider(dialect, db.DB, s.Files, goose.WithTableName(s.Table), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}

// Check returns an error unless the database has exactly these migrations. It changes no table.
func (s Schema) Check(ctx context.Context, db *DB) error {
	current, latest, err := s.accept(ctx, db)
	if err == nil && current < latest {
		return fmt.Errorf("%s is at version %d and this release needs %d: apply the migrations first", s.Table, max(current, 0), latest)
	}
	return err
}

// SQL returns the migrations after a version as one script, for another tool to
// run. The script records them, so that [Schema.Check] passes afterwards.
func (s Schema) SQL(after int64) (string, error) {
	migrations, err := s.migrations()
	if err != nil {
		return "", err
	}
	if latest := migrations[len(migrations)-1].version; after < 0 || after > latest {
		return "", fmt.Errorf("there is no version %d: the latest is %d", after, latest)
	}
	var script strings.Builder
	if after == 0 {
		fmt.Fprintf(&script, versionTable, s.Table)
	}
	for _, m := range migrations {
		if m.version <= after {
			continue
		}
		text, err := fs.ReadFile(s.Files, m.file)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&script, "\n-- Version %d\n%sINSERT INTO %s (version_id, is_applied) VALUES (%[1]d, true);\n",
			m.version, annotation.ReplaceAll(text, nil), s.Table)
	}
	return script.String(), nil
}

type migration struct {
	version int64
	file    string
}

func (s Schema) migrations() ([]migration, error) {
	if !tableName.MatchString(s.Table) {
		return nil, fmt.Errorf("the table name %q must be lower-case letters, digits and underscores", s.Table)
	}
	files, _ := fs.Glob(s.Files, "*.sql") // The pattern is well formed.
	if len(files) == 0 {
		return nil, fmt.Errorf("the migrations for %s have no .sql file at their root", s.Table)
	}
	migrations := make([]migration, len(files))
	for i, file := range files {
		version, err := goose.NumericComponent(file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		migrations[i] = migration{version, file}
	}
	slices.SortFunc(migrations, func(a, b migration) int { return cmp.Compare(a.version, b.version) })
	return migrations, nil
}

// accept refuses a database from a newer release. Only after that does it put a
// SQLite file in WAL mode, which changes the file.
func (s Schema) accept(ctx context.Context, db *DB) (current, latest int64, err error) {
	current, latest, err = s.versions(ctx, db)
	switch {
	case err != nil:
	case current > latest:
		err = fmt.Errorf("the database is from a newer release: %s is at version %d, and this release knows %d", s.Table, current, latest)
	case db.Dialect == SQLite:
		err = useWAL(ctx, db.DB)
	}
	return current, latest, err
}

// versions does not ask goose, which would create its table to answer.
func (s Schema) versions(ctx context.Context, db *DB) (current, latest int64, err error) {
	migrations, err := s.migrations()
	if err != nil {
		return 0, 0, err
	}
	current, latest = noVersionTable, migrations[len(migrations)-1].version
	lookup := "SELECT count(*) > 0 FROM sqlite_schema WHERE name = $1"
	if db.Dialect == Postgres {
		lookup = "SELECT to_regclass($1) IS NOT NULL"
	}
	var exists bool
	if err = db.QueryRowContext(ctx, lookup, s.Table).Scan(&exists); err == nil && exists {
		err = db.QueryRowContext(ctx, "SELECT coalesce(max(version_id), -1) FROM "+s.Table).Scan(&current)
	}
	return current, latest, err
}
