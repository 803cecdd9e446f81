// Command soak keeps a server under mixed load, prints its memory and goroutines
// over time, and fails if they are not flat.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/connect-agent/connect-agent/bench/internal/measure"
	"github.com/connect-agent/connect-agent/internal/loadtest"
)

var (
	duration = flag.Duration("time", 5*time.Minute, "how long to run")
	rate     = flag.Int("rate", 400, "the most steps in a second")
)

const callers, rounds = 32, 15

func main() {
	loadtest.ServeIfAsked()
	flag.Parse()
	if err := soak(); err != nil {
		log.Fatal(err)
	}
}

func soak() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), *duration+2*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "soak")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	server, err := loadtest.Start(ctx, dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()

	var steps atomic.Int64
	var goroutines, heap, rss []float64
	fmt.Println("seconds   steps  goroutines  heap MB  RSS MB  database MB  log MB")
	for start := time.Now(); len(heap) < rounds; {
		if err := round(ctx, server, &steps); err != nil {
			return err
		}
		s, err := server.Stats(ctx)
		if err != nil {
			return err
		}
		fmt.Printf("%7.0f %7d %11d %8.1f %7.1f %12.1f %7.2f\n", time.Since(start).Seconds(), steps.Load(), s.Goroutines, s.Heap, s.RSS, s.Database, s.Log)
		goroutines, heap, rss = append(goroutines, float64(s.Goroutines)), append(heap, s.Heap), append(rss, s.RSS)
	}
	return errors.Join(flat("goroutines", goroutines, 5), flat("heap", heap, 1), flat("RSS", rss, 10))
}

func round(ctx context.Context, server *loadtest.Server, steps *atomic.Int64) error {
	end, pace := time.Now().Add(*duration/rounds), time.Tick(time.Second/time.Duration(*rate))
	group, ctx := errgroup.WithContext(ctx)
	for range callers {
		group.Go(func() (err error) {
			for err == nil && (<-pace).Before(end) {
				err = step(ctx, server, int(steps.Add(1)))
			}
			return err
		})
	}
	return group.Wait()
}

// flat compares the last third of the samples with the middle third. In the first, caches fill.
func flat(name string, samples []float64, slack float64) error {
	middle, last := measure.Median(samples[rounds/3:2*rounds/3]), measure.Median(samples[2*rounds/3:])
	if last > middle+slack {
		return fmt.Errorf("%s grew from %.1f to %.1f", name, middle, last)
	}
	return nil
}
