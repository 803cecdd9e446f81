//go:build unix

package crashtest

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

var (
	calls = flag.Int("calls", 500, "effectful calls on each database, not counting repeats")
	seed  = flag.Uint64("seed", 1, "seed of the calls and the faults")
)

const (
	concurrentOperations = 64
	operationsPerFault   = 70
)

func TestMain(m *testing.M) {
	settings := os.Getenv(replicaVariable)
	if settings == "" {
		m.Run()
	} else if err := runReplica(settings); err != nil {
		fmt.Fprintln(os.Stderr, "replica:", err)
		os.Exit(1)
	}
}

func TestCrashes(t *testing.T) {
	for _, database := range []string{"postgres", "sqlite"} {
		t.Run(database, func(t *testing.T) {
			t.Parallel()
			violations := trial{postgres: database == "postgres", calls: *calls, faults: true}.run(t)
			if len(violations) > 0 {
				t.Errorf("%d calls broke a guarantee, among them:\n%s", len(violations), strings.Join(violations[:min(len(violations), 10)], "\n"))
			}
		})
	}
}

func TestRemovedSafeguardIsNoticed(t *testing.T) {
	for victim, tr := range map[string]trial{
		plain:   {mutation: noClaim, calls: 300},
		exactly: {mutation: noFence, calls: 120, quirk: stallsBefore},
	} {
		t.Run(string(tr.mutation), func(t *testing.T) {
			t.Parallel()
			violations := tr.run(t)
			if !slices.ContainsFunc(violations, func(v string) bool { return strings.HasPrefix(v, repeated) && strings.Contains(v, victim) }) {
				t.Errorf("without the %s, no effect of %s was seen twice; the violations were %q", tr.mutation, victim, violations)
			}
		})
	}
}

type trial struct {
	postgres, faults bool
	calls            int
	mutation         mutation
	// quirk, if set, is that of every atomic call.
	quirk string
}

// run returns a description of each operation that broke a guarantee.
func (tr trial) run(t *testing.T) (violations []string) {
	ledger := &ledger{effects: map[string][]effect{}}
	downstream := httptest.NewServer(ledger)
	defer downstream.Close()
	cluster := newCluster(t, tr.postgres, replicaConfig{Ledger: downstream.URL, Mutation: tr.mutation})
	withStore(t, cluster, func(store *agentsql.Store) {
		_, err := store.DB().ExecContext(t.Context(), "CREATE TABLE effects (effect text NOT NULL)")
		must(t, err)
	})
	clients := newClients(cluster)
	operations := tr.load(t, cluster, clients)

	// Stalled handlers get their chance, and then only what is on disk is left.
	time.Sleep(stall)
	for _, r := range cluster.replicas {
		r.kill()
	}
	if tr.postgres {
		cluster.crashDatabase()
	}
	cluster.restart(cluster.replicas[0])
	downstream.Close()

	states := map[string]int{}
	withStore(t, cluster, func(store *agentsql.Store) {
		ledger.collect(t, store.DB())
		for _, op := range operations {
			e, err := gather(t.Context(), op, ledger.effects[op.name], store, clients.gateways[0])
			must(t, err)
			states[op.capability+" "+string(e.final.State)]++
			if broken := e.violations(); len(broken) > 0 {
				violations = append(violations, fmt.Sprint(strings.Join(broken, "; "), ": ", e))
			}
		}
	})
	t.Logf("seed %d: %d calls in %d requests, %d effects, %d violations; in the end %v",
		*seed, len(operations), clients.requests.Load(), len(ledger.effects), len(violations), states)
	if states[plain+" "+string(agent.StateCompleted)] == 0 {
		t.Error("no plain call completed")
	}
	return violations
}

// load performs the operations. Faults go by their count, not by the clock, so
// that a slow machine meets as many.
func (tr trial) load(t *testing.T, cluster *cluster, clients *clients) []*operation {
	due := make(chan struct{})
	var chaos sync.WaitGroup
	chaos.Go(func() {
		random := rand.New(rand.NewPCG(*seed, 1))
		faults, counts := cluster.faults(random), map[string]int{}
		var round []string
		for range due {
			if len(round) == 0 {
				round = slices.Sorted(maps.Keys(faults))
				random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
			}
			faults[round[0]]()
			counts[round[0]]++
			round = round[1:]
		}
		t.Logf("faults: %v", counts)
	})
	random := rand.New(rand.NewPCG(*seed, 0))
	operations := make([]*operation, tr.calls)
	var users errgroup.Group
	users.SetLimit(concurrentOperations)
	for n := range operations {
		operations[n] = tr.newOperation(n, random)
		users.Go(func() error {
			clients.perform(t.Context(), operations[n])
			return nil
		})
		if tr.faults && (n+1)%operationsPerFault == 0 {
			due <- struct{}{}
		}
	}
	close(due)
	chaos.Wait()
	must(t, users.Wait())
	return operations
}

func withStore(t *testing.T, c *cluster, use func(*agentsql.Store)) {
	store, err := agentsql.Open(t.Context(), c.database, agentsql.WithoutMigrating())
	must(t, err)
	defer store.Close()
	use(store)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
