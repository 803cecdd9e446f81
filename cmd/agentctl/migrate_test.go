package main

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

func TestMigrateAppliesOrPrints(t *testing.T) {
	applied, printed := filepath.Join(t.TempDir(), "applied.db"), filepath.Join(t.TempDir(), "printed.db")
	for range 2 {
		runHere(t, "migrate", "--db", applied).expect(t, 0, "up to date")
	}
	db, err := sql.Open("sqlite", printed)
	noError(t, err)
	_, err = db.Exec(runHere(t, "migrate", "--dialect", "sqlite").expect(t, 0).stdout)
	noError(t, err)
	noError(t, db.Close())
	for _, path := range []string{applied, printed} {
		store, err := agentsql.Open(t.Context(), path, agentsql.WithoutMigrating())
		noError(t, err)
		noError(t, store.Close())
	}
	runHere(t, "migrate", "--dialect", "postgres").expect(t, 0, "CREATE TABLE")
	runHere(t, "migrate", "--dialect", "postgres", "--db", applied).expect(t, exitTrouble)
}
