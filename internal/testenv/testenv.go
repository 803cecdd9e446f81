// Package testenv finds the outside programs that some test suites need.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of a program on PATH. Without one it calls [Missing].
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(tb, name+" on PATH")
	}
	return path
}

// Missing skips the test and says what it needs. With NO_SKIP set, as it is in
// CI, the test fails instead. Since `go test` is silent about skips, they also go
// to the file that SKIP_LOG names, which `make test` prints.
func Missing(tb testing.TB, what string) {
	tb.Helper()
	if os.Getenv("NO_SKIP") != "" {
		tb.Fatalf("this test needs %s", what)
	}
	if path := os.Getenv("SKIP_LOG"); path != "" {
		log, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0)
		if err != nil {
			tb.Fatal(err)
		}
		defer log.Close()
		fmt.Fprintf(log, "skipped %s, which needs %s\n", tb.Name(), what)
	}
	tb.Skipf("this test needs %s", what)
}
