// Package e2e does the main job as a new user does: outside the checkout, from
// installing the commands to a server that an MCP client calls.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/testenv"
)

const module = "github.com/connect-agent/connect-agent"

// user is someone at a shell, with buf and the Go plugins in a folder of their own on PATH.
type user struct {
	t             *testing.T
	checkout, bin string
	env           []string
}

func newUser(t *testing.T) user {
	if testing.Short() {
		t.Skip("this test builds buf and a module")
	}
	testenv.Program(t, "sh")
	checkout, err := filepath.Abs("../..")
	check(t, err)
	u := user{t: t, checkout: checkout, bin: t.TempDir(), env: append(os.Environ(), "GOWORK=off")}
	for name, find := range map[string]string{
		"buf":                   `echo "${BUF:-$(go tool -n -modfile=tools/buf.mod buf)}"`,
		"protoc-gen-go":         "go tool -n protoc-gen-go",
		"protoc-gen-connect-go": "go tool -n protoc-gen-connect-go",
	} {
		check(t, os.Symlink(u.sh(checkout, find), filepath.Join(u.bin, name)))
	}
	// What the checkout has fetched is served from the module cache, whose sums were checked then.
	proxy := "file://" + filepath.ToSlash(u.sh(checkout, "go env GOMODCACHE")) + "/cache/download," + u.sh(checkout, "go env GOPROXY")
	return u.with("GOBIN="+u.bin, "PATH="+u.bin+string(os.PathListSeparator)+os.Getenv("PATH"), "GOPROXY="+proxy, "GOSUMDB=off")
}

func (u user) with(env ...string) user {
	u.env = append(u.env[:len(u.env):len(u.env)], env...)
	return u
}

func (u user) in(t *testing.T) user {
	u.t = t
	return u
}

// try runs a script up to its first failure, and returns all that it printed.
func (u user) try(dir, script string) (output string, code int) {
	command := exec.CommandContext(u.t.Context(), "sh", "-ec", script)
	command.Dir, command.Env = dir, u.env
	text, _ := command.CombinedOutput() // The exit code tells.
	return strings.TrimSpace(string(text)), command.ProcessState.ExitCode()
}

// sh runs a script that must succeed, and returns its standard output.
func (u user) sh(dir, script string) string {
	u.t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(u.t.Context(), "sh", "-ec", script)
	command.Dir, command.Env, command.Stderr = dir, u.env, &stderr
	stdout, err := command.Output()
	if err != nil {
		u.t.Fatalf("%s\n%v\n%s%s", script, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

// newProject returns the pantry, without annotations, on Connect "v1" or "v2".
func (u user) newProject(connect string) string {
	dir := u.t.TempDir()
	check(u.t, os.CopyFS(dir, os.DirFS("testdata/project")))
	check(u.t, os.CopyFS(dir, os.DirFS("testdata/"+connect)))
	library := map[string]string{"v1": "connectrpc.com/connect", "v2": "connectrpc.com/connect/v2"}[connect]
	u.sh(dir, "go mod init example.com/pantry; go mod edit -require="+u.sh(u.checkout, "go list -m -f '{{.Path}}@{{.Version}}' "+library))
	return dir
}

// annotate edits the project's proto as the manual shows, with the replacements made.
func (u user) annotate(dir string, replacements ...string) {
	text := strings.NewReplacer(replacements...).Replace(read(u.t, "testdata/annotated.proto"))
	write(u.t, filepath.Join(dir, "proto/pantry/v1/pantry.proto"), text)
}

func (u user) serve(dir string) (url string) {
	u.sh(dir, "go build -o bin/ ./governed")
	server := exec.CommandContext(u.t.Context(), filepath.Join(dir, "bin", "governed"))
	server.Dir, server.Stderr = dir, u.t.Output()
	stdout, err := server.StdoutPipe()
	check(u.t, err)
	check(u.t, server.Start())
	u.t.Cleanup(func() { _ = server.Wait() }) // The test's context has killed it.
	var address string
	_, err = fmt.Fscanln(stdout, &address)
	check(u.t, err)
	return "http://" + address
}

// callThroughContrib adds a program that uses an adapter, fetches that with the script, and runs it.
func (u user) callThroughContrib(dir, script string) {
	check(u.t, os.CopyFS(dir, os.DirFS("testdata/contrib")))
	u.sh(dir, script)
	wantText(u.t, u.sh(dir, "go build -o bin/ ./tools; bin/tools"), `"name":"pantry_take"`, `"jars_left":96`)
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o750))
	check(t, os.WriteFile(path, []byte(text), 0o600))
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in\n%s", part, text)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
