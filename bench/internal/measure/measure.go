// Package measure holds what the benchmarks measure and report alike.
package measure

import (
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"
)

// CPU returns the user and system time that this process has taken so far.
func CPU() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err) // It fails only for a wrong argument.
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// Median returns the middle of at least one sample.
func Median[T ~int64 | ~float64](samples []T) T {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Ratio is a result beside its target. Higher is better.
type Ratio struct {
	// Name has no spaces.
	Name             string
	Measured, Target float64
}

// Report writes the lines with which a benchmark ends.
func Report(w io.Writer, ratios ...Ratio) {
	for _, r := range ratios {
		fmt.Fprintf(w, "ratio %s %.2f %g\n", r.Name, r.Measured, r.Target)
	}
}
