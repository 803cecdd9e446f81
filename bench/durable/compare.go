package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/connect-agent/connect-agent/bench/internal/measure"
)

// contender makes one durable call for one of the callers.
type contender struct {
	name string
	call func(ctx context.Context, caller int) error
}

// compare returns the median calls a second of each contender. They take turns,
// so that they meet the same noise.
func compare(ctx context.Context, database string, callers int, contenders ...contender) ([]float64, error) {
	const rounds = 3
	rates, cpu := make([][rounds]float64, len(contenders)), make([][rounds]time.Duration, len(contenders))
	for r := range rounds {
		for i, c := range contenders {
			started, cpuBefore := time.Now(), measure.CPU()
			calls, err := c.run(ctx, callers, started.Add(*round))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			rates[i][r], cpu[i][r] = float64(calls)/time.Since(started).Seconds(), (measure.CPU()-cpuBefore)/time.Duration(calls)
		}
	}
	medians := make([]float64, len(contenders))
	for i, c := range contenders {
		medians[i] = measure.Median(rates[i][:])
		fmt.Printf("%-8s %2d at once  %-14s %6.0f calls/s  %4d µs of this process's CPU a call\n",
			database, callers, c.name, medians[i], measure.Median(cpu[i][:]).Microseconds())
	}
	return medians, nil
}

func (c contender) run(ctx context.Context, callers int, until time.Time) (int64, error) {
	var calls atomic.Int64
	var group errgroup.Group
	for caller := range callers {
		group.Go(func() error {
			for {
				calls.Add(1)
				if err := c.call(ctx, caller); err != nil || time.Now().After(until) {
					return err
				}
			}
		})
	}
	err := group.Wait()
	return calls.Load(), err
}
