// Command console times each page of the console over 10,000 waiting approvals
// and a million audit records.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/connect-agent/connect-agent/bench/internal/measure"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1agent"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agentconsole"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

var (
	database  = flag.String("db", "", "an empty database, as a file or a PostgreSQL `URL`; the default is a temporary file")
	approvals = flag.Int("approvals", 10_000, "how many calls wait")
	records   = flag.Int("records", 1_000_000, "how many audit records there are besides theirs")
)

// budget is the time in which a page feels immediate.
const budget = 100 * time.Millisecond

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	if *database == "" {
		dir, err := os.MkdirTemp("", "console-bench-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		*database = filepath.Join(dir, "journal.db")
	}
	store, err := agentsql.Open(ctx, *database)
	if err != nil {
		return err
	}
	defer store.Close()
	rt, err := agent.New(agent.Config{
		Services: []agent.Service{bankv1agent.BankService}, Backend: agentconnect.Server(new(fixture.Service).Server()), Store: store,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rt.Close(ctx)) }()

	started := time.Now()
	if err := fillAudit(ctx, store); err != nil {
		return err
	}
	approval, err := fillJournal(ctx, rt)
	if err != nil {
		return err
	}
	if strings.HasPrefix(*database, "postgres") {
		// Autovacuum does this as a table grows, and has had no time to.
		if _, err := store.DB().ExecContext(ctx, "ANALYZE"); err != nil {
			return err
		}
	}
	fmt.Printf("%d approvals and %d audit records stored in %s\n\n", *approvals, *records, time.Since(started).Round(time.Second))
	return timePages(rt, pages(approval))
}

type page struct {
	name, path string
	as         agent.Approver
}

func pages(approval string) []page {
	operator := fixture.Manager
	// This approver holds a type that no call needs, so every call is passed over.
	idle := agent.Approver{ID: "legal", Tenant: operator.Tenant, Approves: []string{"legal"}}
	return []page{
		{"waiting", "/approvals", operator},
		{"waiting, none theirs", "/approvals", idle},
		{"one call and its timeline", approval, operator},
		{"history", "/approvals/history", operator},
		{"history by actor", "/approvals/history?actor=agent-7", operator},
		{"history by state, no match", "/approvals/history?state=rejected", operator},
		{"unknown outcomes", "/approvals/unknown", operator},
		{"catalog", "/approvals/catalog", operator},
		{"audit", "/approvals/audit", operator},
		{"audit by actor", "/approvals/audit?actor=agent-7", operator},
		{"audit by capability", "/approvals/audit?capability=bank.inspect", operator},
		{"audit by both, no match", "/approvals/audit?actor=agent-0&capability=bank.close", operator},
		{"audit by run", "/approvals/audit?correlation=run-00000042", operator},
		{"audit of last week", "/approvals/audit?until=" + time.Now().AddDate(0, 0, -7).UTC().Format("2006-01-02T15:04"), operator},
	}
}

func timePages(rt *agent.Runtime, pages []page) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "page\tmedian of 9\tbytes")
	var slowest time.Duration
	for _, p := range pages {
		console, err := agentconsole.NewHandler(rt, agentconsole.Config{
			Authenticate: func(*http.Request) (agent.Approver, error) { return p.as, nil },
		})
		if err != nil {
			return err
		}
		samples, size := make([]time.Duration, 9), 0
		for i := range samples {
			response, started := httptest.NewRecorder(), time.Now()
			console.ServeHTTP(response, httptest.NewRequest(http.MethodGet, p.path, nil))
			samples[i], size = time.Since(started), response.Body.Len()
			if response.Code != http.StatusOK {
				return fmt.Errorf("%s: status %d", p.name, response.Code)
			}
		}
		slowest = max(slowest, measure.Median(samples))
		fmt.Fprintf(table, "%s\t%s\t%d\n", p.name, measure.Median(samples).Round(10*time.Microsecond), size)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	measure.Report(os.Stdout, measure.Ratio{Name: "console-100ms-over-slowest-page", Measured: float64(budget) / float64(slowest), Target: 1})
	return nil
}
