// Package testenv finds the outside programs that some test suites need.
package testenv

import (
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
// CI, the test fails instead.
func Missing(tb testing.TB, what string) {
	tb.Helper()
	if os.Getenv("NO_SKIP") != "" {
		tb.Fatalf("this test needs %s", what)
	}
	tb.Skipf("this test needs %s", what)
}
