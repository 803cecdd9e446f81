package loadtest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"time"
)

// Stats is what the server holds. Sizes are in megabytes.
type Stats struct {
	Goroutines int
	// Holding counts the handlers that wait for [Server.Release].
	Holding int
	// Heap is what is left after a collection.
	Heap, RSS, PeakRSS float64
	// Database is the size of its pages, wherever they are. The write-ahead log is used again, and does not grow.
	Database, Log float64
}

// memoryCap ends a server before it can harm the machine.
const memoryCap = 1500

var holding atomic.Int64

func measure(ctx context.Context, db *sql.DB, logFile *os.File) (Stats, error) {
	runtime.GC()
	runtime.GC() // A pool is emptied by the second.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	stats := Stats{
		Goroutines: runtime.NumGoroutine(), Holding: int(holding.Load()),
		Heap: float64(memory.HeapAlloc) / 1e6, RSS: status("VmRSS:"), PeakRSS: status("VmHWM:"),
	}
	written, err := logFile.Seek(0, io.SeekCurrent)
	stats.Log = float64(written) / 1e6
	const size = "SELECT page_count * page_size / 1e6 FROM pragma_page_count, pragma_page_size"
	return stats, errors.Join(err, db.QueryRowContext(ctx, size).Scan(&stats.Database))
}

// status reads one size of this process. It panics where there is none, so that no bound holds by default.
func status(name string) float64 {
	text, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(text), name)
	var kibibytes float64
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		panic("loadtest: /proc/self/status has no " + name)
	}
	return kibibytes * 1024 / 1e6
}

func enforceMemoryCap() {
	for range time.Tick(50 * time.Millisecond) {
		if status("VmRSS:") > memoryCap {
			fmt.Fprintf(os.Stderr, "loadtest: the server has passed its cap of %d MB\n", memoryCap)
			os.Exit(1)
		}
	}
}
