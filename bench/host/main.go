// Command host measures an agent host on SQLite: its memory with 1,000 suspended
// runs and 200 tabs, how soon a decision wakes a run, and the time of a turn.
//
// The host is a process of its own. This one is the backend and the browsers.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/connect-agent/connect-agent/bench/internal/measure"
	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/hosttest"
)

const (
	runs, tabs = 1000, 200
	// singly is how many runs are woken one at a time, before all the rest at once.
	singly = 100
	// usualTurns is the length of a usual thread. A turn is four messages.
	usualTurns, timedTurns = 10, 10
)

var backendURL = flag.String("serve", "", "be the host of the backend at this `URL`; the benchmark sets this")

func main() {
	flag.Parse()
	run := measureAll
	if *backendURL != "" {
		run = serveHost
	}
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func measureAll(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "bench-host-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s, err := start(ctx, dir)
	if err != nil {
		return err
	}
	defer s.stop()
	approvals := make([]string, runs)
	for _, stage := range []func() error{
		func() error { return s.turns(ctx, usualTurns) },
		func() error { return s.turns(ctx, 10*usualTurns) },
		func() error { return s.printMemory("idle") },
		func() error { return each(0, runs, func(i int) error { return s.suspend(ctx, i, &approvals[i]) }) },
		func() error { return s.printMemory(fmt.Sprint(runs, " suspended runs")) },
		func() error { return each(0, tabs, func(i int) error { return s.connect(ctx, i) }) },
		func() error { return s.printMemory(fmt.Sprint("and ", tabs, " tabs")) },
		func() error { return s.wake(ctx, approvals) },
		func() error { return s.printMemory("after the wake-ups") },
	} {
		if err := stage(); err != nil {
			return err
		}
	}
	return nil
}

func each(from, to int, do func(int) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	for i := from; i < to; i++ {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func (s *system) user(i int) hosttest.User {
	return hosttest.User{URL: s.hostURL, Token: fmt.Sprint("user", i%tabs)}
}

func thread(i int) string { return fmt.Sprint("thread", i) }

// turns times a turn with one read, whose client sends the whole history as a stock one does.
func (s *system) turns(ctx context.Context, earlier int) error {
	var history []hosttest.Message
	var times []time.Duration
	turn := hosttest.Call("bank_get_account", `{"account_id":"a1"}`)
	for i := range earlier + timedTurns {
		input := hosttest.Script(turn)
		input["messages"] = append(history, input["messages"].([]hosttest.Message)...)
		began := time.Now()
		t, err := s.user(0).Chat(ctx, fmt.Sprint("history", earlier), input)
		if err != nil || len(t.Results()) != i+1 || t.Results()[i].Output == nil {
			return fmt.Errorf("turn %d: %w", i, describe(t, err))
		}
		history, times = t.Messages, append(times, time.Since(began))
	}
	fmt.Printf("turn after %d messages: %v\n", 4*earlier, rounded(measure.Median(times[earlier:])))
	return nil
}

func (s *system) suspend(ctx context.Context, i int, approval *string) error {
	t, err := s.user(i).Chat(ctx, thread(i), hosttest.Script(hosttest.Call("bank_transfer", `{"to":"a2","amount_cents":64900}`)))
	if err != nil || len(t.Interrupts) != 1 {
		return describe(t, err)
	}
	*approval = t.Interrupts[0].Metadata.ApprovalID
	return nil
}

func (s *system) connect(ctx context.Context, i int) error {
	_, err := s.user(i).Open(ctx, "desk", "1",
		&agentv1.TabRegistration{Id: "a", Method: "desk.v1.Page.Read"}, &agentv1.TabRegistration{Id: "b", Method: "desk.v1.Page.Select"})
	return err
}

func (s *system) wake(ctx context.Context, approvals []string) error {
	times := make([]time.Duration, singly)
	for i := range times {
		began := time.Now()
		if err := s.approve(ctx, approvals[i]); err != nil {
			return err
		}
		if err := s.await(ctx, i); err != nil {
			return err
		}
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	fmt.Printf("from a decision to the end of its run: median %v, 95th percentile %v\n", rounded(measure.Median(times)), rounded(times[singly*95/100]))

	began := time.Now()
	if err := each(singly, runs, func(i int) error { return s.approve(ctx, approvals[i]) }); err != nil {
		return err
	}
	if err := each(singly, runs, func(i int) error { return s.await(ctx, i) }); err != nil {
		return err
	}
	fmt.Printf("%d decisions at once: all runs ended after %v\n", runs-singly, rounded(time.Since(began)))
	return nil
}

func (s *system) await(ctx context.Context, i int) error {
	t, err := s.user(i).Chat(ctx, thread(i), hosttest.Wait())
	if err != nil || len(t.Results()) != 1 || t.Results()[0].Output == nil || t.Code != "" {
		return describe(t, err)
	}
	return nil
}

func describe(t *hosttest.Transcript, err error) error {
	if err != nil {
		return err
	}
	return fmt.Errorf("the host answered %.2000s", t.Text)
}

func rounded(d time.Duration) time.Duration { return d.Round(100 * time.Microsecond) }
