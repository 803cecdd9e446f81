package loadtest

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/connect-agent/connect-agent/internal/testenv"
)

func TestMain(m *testing.M) {
	ServeIfAsked()
	os.Exit(m.Run())
}

// trial is one test's own server.
type trial struct {
	*testing.T
	server *Server
	ctx    context.Context
	before Stats
}

func start(t *testing.T) *trial {
	t.Helper()
	t.Parallel()
	return startNow(t)
}

func startNow(t *testing.T) *trial {
	t.Helper()
	if runtime.GOOS != "linux" {
		testenv.Missing(t, "Linux")
	}
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector multiplies the memory that these tests measure")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	tr := &trial{T: t, ctx: ctx}
	var err error
	tr.server, err = Start(ctx, t.TempDir())
	tr.must(err)
	t.Cleanup(func() { tr.must(tr.server.Stop()) })
	tr.before = tr.stats()
	return tr
}

func (t *trial) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t *trial) expect(r Request, texts ...string) {
	t.Helper()
	if err := t.server.Expect(t.ctx, r, texts...); err != nil {
		t.Error(err)
	}
}

func (t *trial) stats() Stats {
	t.Helper()
	stats, err := t.server.Stats(t.ctx)
	t.must(err)
	return stats
}

// await gives up well before the trial's own deadline, so that it can say what it saw.
func (t *trial) await(what string, holds func(Stats) bool) Stats {
	t.Helper()
	for end := time.Now().Add(90 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		switch stats := t.stats(); {
		case holds(stats):
			return stats
		case time.Now().After(end):
			t.Fatalf("it never happened that %s: %+v, from %+v", what, stats, t.before)
		}
	}
}

// finish wants the server back as it began, and never to have passed a size.
func (t *trial) finish(peakRSS float64) Stats {
	t.Helper()
	stats := t.await("all was given back", func(s Stats) bool { return s.Goroutines <= t.before.Goroutines && s.Heap <= t.before.Heap+8 })
	t.Logf("%+v, from %+v", stats, t.before)
	if stats.PeakRSS > peakRSS {
		t.Errorf("the server took %.0f MB, want at most %.0f", stats.PeakRSS, peakRSS)
	}
	t.expect(Surface(MCP).Read("a1"), "balance_cents")
	return stats
}

// crowd starts callers at once, and returns a function that waits for them.
func (t *trial) crowd(callers int, call func(caller int) error) (wait func()) {
	var group errgroup.Group
	for i := range callers {
		group.Go(func() error { return call(i) })
	}
	return func() {
		t.Helper()
		t.must(group.Wait())
	}
}

func either(i int) Surface { return []Surface{MCP, Gateway}[i%2] }
