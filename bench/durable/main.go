// Command durable measures governed, durable calls against the same writes
// committed one by one with no governance, on SQLite and PostgreSQL with fsync on.
// It ends with a line "ratio NAME MEASURED TARGET" for each target.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime/pprof"
	"time"

	"github.com/connect-agent/connect-agent/bench/internal/measure"
	"github.com/connect-agent/connect-agent/internal/testenv"
)

var (
	only    = flag.String("only", "", "measure only `sqlite` or postgres")
	round   = flag.Duration("round", 700*time.Millisecond, "length of each of the three rounds of a measurement")
	rows    = flag.Int("rows", 1_000_000, "rows in the full journal, and in its audit trail; 0 leaves that part out")
	dir     = flag.String("dir", "", "folder for the SQLite files, on a real disk; the default is the temporary one")
	profile = flag.String("cpuprofile", "", "write a CPU profile to `file`")
)

const callers = 64

// database is one kind of database, and how much faster than one by one it should be.
type database struct {
	name   string
	target float64
	create func() (string, error)
}

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	folder, err := os.MkdirTemp(*dir, "durable-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	files := 0
	databases := []database{{"sqlite", 8, func() (string, error) {
		files++
		return filepath.Join(folder, fmt.Sprint(files, ".db")), nil
	}}}
	switch server, err := testenv.NewPostgres(); {
	case errors.Is(err, testenv.ErrNoPostgres):
		fmt.Println("PostgreSQL is left out: it needs", err)
	case err != nil:
		return err
	default:
		defer server.Close()
		databases = append(databases, database{"postgres", 2, server.NewDatabase})
	}

	var ratios []measure.Ratio
	for _, db := range databases {
		if *only != "" && *only != db.name {
			continue
		}
		if err := db.measure(ctx, func(name string, measured, target float64) {
			ratios = append(ratios, measure.Ratio{Name: "durable-" + db.name + "-" + name, Measured: measured, Target: target})
		}); err != nil {
			return fmt.Errorf("%s: %w", db.name, err)
		}
	}
	measure.Report(os.Stdout, ratios...)
	return nil
}

func (db database) measure(ctx context.Context, ratio func(name string, measured, target float64)) error {
	ours, err := newGoverned(ctx, db)
	if err != nil {
		return err
	}
	defer ours.close()
	theirs, err := newDirect(ctx, db, ours)
	if err != nil {
		return err
	}
	defer theirs.store.Close()

	governed, oneByOne := contender{"governed", ours.call}, contender{"one by one", theirs.oneByOne}
	rates, err := compare(ctx, db.name, callers, governed, oneByOne, contender{"two by two", theirs.twoByTwo})
	if err != nil {
		return err
	}
	ratio("64-callers", rates[0]/rates[1], db.target)
	if rates, err = compare(ctx, db.name, 1, governed, oneByOne); err != nil {
		return err
	}
	ratio("lone-caller", rates[0]/rates[1], 1)
	if *rows == 0 {
		return nil
	}

	full, err := newGoverned(ctx, db)
	if err != nil {
		return err
	}
	defer full.close()
	if err := fill(ctx, full.store, theirs.sample, *rows); err != nil {
		return err
	}
	if rates, err = compare(ctx, db.name, callers, contender{fmt.Sprint(*rows, " rows"), full.call}, governed); err != nil {
		return err
	}
	ratio("full-journal", rates[0]/rates[1], 0.67)
	return timeQueries(ctx, full.store)
}
