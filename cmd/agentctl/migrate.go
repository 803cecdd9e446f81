package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

func newMigrate() *cobra.Command {
	var (
		db, dialect string
		from        int64
	)
	cmd := &cobra.Command{
		Use:   "migrate (--db FILE_OR_URL | --dialect NAME)",
		Short: "Bring a database's tables up to date, or print the SQL that does",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if dialect != "" {
				script, err := agentsql.Migrations(dialect, from)
				if err == nil {
					_, err = fmt.Fprint(cmd.OutOrStdout(), script)
				}
				return err
			}
			if db == "" {
				return errors.New("give --db to migrate a database, or --dialect to print the SQL")
			}
			store, err := agentsql.Open(cmd.Context(), db)
			if err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "The database is up to date.")
			return store.Close()
		},
	}
	dbFlag(cmd, &db)
	choiceFlag(cmd, &dialect, "dialect", "print the SQL, for your own migration tool", spelled("sqlite", "postgres"))
	cmd.Flags().Int64Var(&from, "from", 0, "print only what follows this `VERSION`")
	cmd.MarkFlagsMutuallyExclusive("db", "dialect")
	cmd.MarkFlagsMutuallyExclusive("db", "from")
	return cmd
}

func dbFlag(cmd *cobra.Command, into *string) {
	cmd.Flags().StringVar(into, "db", "", "SQLite `FILE` or postgres:// URL, whose password can be in $PGPASSWORD")
}
