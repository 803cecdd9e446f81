package contest

import (
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/connect-agent/connect-agent/bench/internal/measure"
)

// Load is one kind of request to one server.
type Load struct {
	Server  *Process
	Callers int
	// Send makes the nth request of a turn, and checks its reply. A caller makes one at a time.
	Send func(caller, n int) error
}

// Race gives the loads turns, and returns each server's median CPU time for a
// request, in microseconds. A first round, which is not counted, warms them up.
func Race(loads []Load, quick bool) (map[*Process]float64, error) {
	rounds, turn := 9, 500*time.Millisecond
	if quick {
		rounds, turn = 3, 200*time.Millisecond
	}
	samples, medians := map[*Process][]float64{}, map[*Process]float64{}
	for round := range rounds + 1 {
		for i := range loads {
			l := loads[(round+i)%len(loads)]
			cost, err := l.run(turn)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", l.Server.Name, err)
			}
			if round > 0 {
				samples[l.Server] = append(samples[l.Server], cost.Seconds()*1e6)
				medians[l.Server] = measure.Median(samples[l.Server])
			}
		}
	}
	return medians, nil
}

// run keeps the server busy for a time, and returns its CPU time for each request.
func (l Load) run(duration time.Duration) (time.Duration, error) {
	before, err := l.Server.cpu()
	if err != nil {
		return 0, err
	}
	var sent atomic.Int64
	var group errgroup.Group
	end := time.Now().Add(duration)
	for caller := range l.Callers {
		group.Go(func() (err error) {
			for more := true; more && err == nil; more = time.Now().Before(end) {
				err = l.Send(caller, int(sent.Add(1)))
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	after, err := l.Server.cpu()
	return (after - before) / time.Duration(sent.Load()), err
}
