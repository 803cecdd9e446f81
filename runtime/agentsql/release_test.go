package agentsql_test

import (
	"database/sql"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

var keepJournal = flag.String("keep-journal", "", "add this release's database to testdata, under this `name`")

// keptAt is the clock of the runtime that wrote each database in testdata.
var keptAt = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

var boss = agent.Approver{ID: "boss", Approves: []string{"*"}, Operator: true}

// kept are the calls in each of those databases. The amount 500 needs approval.
var kept = []struct {
	id, operation string
	amount        int
	state         agent.State
}{
	{"done", "a", 1, agent.StateCompleted},
	{"lost", "lost", 1, agent.StateUnknown},
	{"asked", "b", 500, agent.StateAwaiting},
	{"granted", "c", 500, agent.StateApproved},
	{"refused", "d", 500, agent.StateRejected},
	{"", "joined", 500, agent.StateAwaiting},
}

func (l *ledger) post(t *testing.T, id, operation string, amount int) agent.Result {
	call := agent.Call{Capability: "ledger.plain", ID: id, Arguments: fmt.Appendf(nil, `{"operation": %q, "amount": %d}`, operation, amount)}
	return l.ann().Invoke(t.Context(), agent.SurfaceTools, call)
}

// The files in testdata stand for databases that users have, so they never change.
// If this fails, a stored format or hash has changed and needs a migration, unless
// it is the contract in ledger.proto that has.
func TestDatabasesOfEarlierReleases(t *testing.T) {
	if *keepJournal != "" {
		must(t, os.WriteFile(filepath.Join("testdata", *keepJournal+".sql"), dump(t, makeCalls(t)), 0o600))
	}
	files, _ := filepath.Glob("testdata/*.sql")
	if len(files) == 0 {
		t.Fatal("testdata has no database")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			store := open(t, restore(t, file))
			l := newLedgerAt(t, store, func() time.Time { return keptAt.Add(time.Minute) })
			wantAuditTrail(t, l)
			for _, call := range kept {
				wantCarriedOn(t, l, call.id, call.operation, call.amount, call.state)
			}
			if n := count(t, store, "agent_journal"); n != len(kept) {
				t.Errorf("got %d records, so a repeat was taken for a new call", n)
			}
		})
	}
}

func wantAuditTrail(t *testing.T, l *ledger) {
	records, _, err := l.rt.Review(boss).Audit(t.Context(), agent.AuditQuery{Capability: "ledger.plain"})
	must(t, err)
	got := map[string]int{}
	for _, r := range records {
		got[strings.TrimSpace(string(r.Event)+" "+r.By)]++
	}
	want := map[string]int{"running": 2, "completed": 1, "unknown": 1, "awaiting": 4, "approved boss": 1, "rejected boss": 1}
	if !maps.Equal(got, want) {
		t.Errorf("the audit trail has %v, want %v", got, want)
	}
}

// wantCarriedOn repeats a kept call, and resumes it if it waits. Only one that waits may run, and only once.
func wantCarriedOn(t *testing.T, l *ledger, id, operation string, amount int, state agent.State) {
	l.runs.Store(0)
	var wantRuns int32
	var result agent.Result
	if state == agent.StateApproved {
		result = l.ann().Lookup(t.Context(), agent.SurfaceTools, id, 0)
	} else {
		result = l.post(t, id, operation, amount)
	}
	if result.State != state {
		t.Fatalf("%s is %s, want %s: %s", operation, result.State, state, result.JSON())
	}
	if state == agent.StateAwaiting {
		_, err := l.rt.Review(boss).Decide(t.Context(), result.Approval.ID, true, "")
		must(t, err)
	}
	if state == agent.StateAwaiting || state == agent.StateApproved {
		result, wantRuns = l.ann().Resume(t.Context(), agent.SurfaceTools, result.Approval.ID), 1
	}
	wantReceipt := wantRuns == 1 || state == agent.StateCompleted
	if l.runs.Load() != wantRuns || strings.Contains(string(result.Output), posted.GetReceipt()) != wantReceipt {
		t.Errorf("%s gave %s after %d runs", operation, result.JSON(), l.runs.Load())
	}
}

func makeCalls(t *testing.T) *agentsql.Store {
	store := open(t, newFile(t))
	l := newLedgerAt(t, store, func() time.Time { return keptAt })
	for _, call := range kept {
		result := l.post(t, call.id, call.operation, call.amount)
		if call.state == agent.StateApproved || call.state == agent.StateRejected {
			_, err := l.rt.Review(boss).Decide(t.Context(), result.Approval.ID, call.state == agent.StateApproved, "")
			must(t, err)
		}
	}
	return store
}

func dump(t *testing.T, store *agentsql.Store) []byte {
	joined := func(query string) string {
		var text sql.NullString
		must(t, store.DB().QueryRowContext(t.Context(), query).Scan(&text))
		return text.String
	}
	script := "-- Written by go test -keep-journal. Do not edit.\n" + joined("SELECT group_concat(sql || ';\n', '') FROM sqlite_schema")
	for table := range strings.FieldsSeq(joined("SELECT group_concat(name, ' ') FROM sqlite_schema WHERE type = 'table'")) {
		values := joined(`SELECT group_concat('quote(' || name || ')', ', ') FROM pragma_table_info('` + table + `')`)
		script += joined("SELECT group_concat('INSERT INTO " + table + " VALUES (' || concat_ws(', ', " + values + ") || ');\n', '') FROM " + table)
	}
	return []byte(script)
}

func restore(t *testing.T, file string) (path string) {
	script, err := os.ReadFile(file)
	must(t, err)
	path = newFile(t)
	db, err := sql.Open("sqlite", path)
	must(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), "BEGIN;\n"+string(script)+"COMMIT;")
	must(t, err)
	return path
}
