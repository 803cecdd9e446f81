// Package node runs the scripts that put JavaScript clients to work in tests.
package node

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"testing"

	"github.com/connect-agent/connect-agent/internal/testenv"
)

// Run runs a script with input as JSON on its standard input, and decodes its
// standard output into output. The script imports from interop/package.json. The
// test, in a package directly under interop/, is skipped without Node or those
// packages, and fails if the script does.
func Run(tb testing.TB, script string, input, output any) {
	tb.Helper()
	node := testenv.Program(tb, "node")
	if _, err := os.Stat("../node_modules"); err != nil {
		testenv.Missing(tb, "`npm ci` in interop/")
	}
	data, err := json.Marshal(input)
	if err != nil {
		tb.Fatal(err)
	}
	// Go's test cache sees only the files that the test itself touches.
	if _, err := os.Stat(script); err != nil {
		tb.Fatal(err)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(tb.Context(), node, script)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(data), &stderr
	stdout, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(stdout, output)
	}
	if err != nil {
		tb.Fatalf("%s: %v\n%s%s", script, err, stdout, &stderr)
	}
}
