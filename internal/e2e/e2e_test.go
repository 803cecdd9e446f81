// Package e2e does the main job as a new user does: in a module of its own,
// from an annotated proto to a server that an MCP client calls.
package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/connect-agent/connect-agent/internal/protodeps"
	"github.com/connect-agent/connect-agent/proto"
)

const module = "github.com/connect-agent/connect-agent"

func TestServingAgentsAddsAtMost15Lines(t *testing.T) {
	plain, added := codeLines(t, "plain"), 0
	for _, line := range codeLines(t, "governed") {
		if len(plain) > 0 && line == plain[0] {
			plain = plain[1:]
		} else {
			added++
		}
	}
	if len(plain) > 0 || added > 15 {
		t.Errorf("%d lines were added, imports included, and these of the plain server were not kept: %q", added, plain)
	}
}

func TestNewModuleServesAgents(t *testing.T) {
	if testing.Short() {
		t.Skip("this test builds buf and a module")
	}
	dir := newProject(t)
	buf := run(t, "../..", "go", "tool", "-n", "-modfile=tools/buf.mod", "buf")
	run(t, dir, buf, "generate")
	run(t, dir, "go", "vet", "./plain")
	run(t, dir, "go", "build", "-o", "bin/", "./governed")
	url := serve(t, dir)

	session, err := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, nil).Connect(t.Context(),
		&mcp.StreamableClientTransport{Endpoint: url + "/mcp", HTTPClient: &http.Client{Transport: bearer("cook-token")}}, nil)
	check(t, err)
	defer session.Close()
	tools, err := session.ListTools(t.Context(), nil)
	check(t, err)
	wantJSON(t, tools, `"name":"pantry_take"`, "Take jars of jam from the pantry.", "How many jars to take.")

	call := func(tool string, arguments map[string]any) any {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
		check(t, err)
		return result.StructuredContent
	}
	wantJSON(t, call("pantry_take", map[string]any{"jars": 3}), `{"jars_left":97}`)
	wantJSON(t, call("pantry_take", map[string]any{"jars": -3}), `"code":"INPUT_INVALID"`)
	wantJSON(t, call("pantry_take", map[string]any{"jars": 30}), `"status":"approval-required"`)

	// The ordinary API is unchanged, and shows that only the first call ran.
	response, err := http.Post(url+"/pantry.v1.PantryService/Take", "application/json", strings.NewReader(`{"jars": 20}`))
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	wantJSON(t, json.RawMessage(body), `{"jarsLeft":77,"doorCode":"4711"}`)
}

// newProject copies the project out of the checkout. It takes this module's
// requirements and tools, so that it needs nothing that is not already fetched.
func newProject(t *testing.T) string {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata/project")))
	write := func(name string, data []byte) {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o750))
		check(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	deps, err := protodeps.Files()
	check(t, err)
	deps["agent/v1/agent.proto"] = proto.Agent
	for name, text := range deps {
		write(filepath.Join("deps", name), text)
	}
	root, err := filepath.Abs("../..")
	check(t, err)
	for _, name := range []string{"go.mod", "go.sum"} {
		data, err := os.ReadFile(filepath.Join(root, name))
		check(t, err)
		write(name, data)
	}
	run(t, dir, "go", "mod", "edit", "-module=example.com/pantry", "-require="+module+"@v0.0.0", "-replace="+module+"="+root)
	return dir
}

func serve(t *testing.T, dir string) (url string) {
	server := exec.CommandContext(t.Context(), filepath.Join(dir, "bin", "governed"))
	server.Dir, server.Stderr = dir, t.Output()
	stdout, err := server.StdoutPipe()
	check(t, err)
	check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // The test's context has killed it.
	var address string
	_, err = fmt.Fscanln(stdout, &address)
	check(t, err)
	return "http://" + address
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir, command.Stderr, command.Env = dir, &stderr, append(os.Environ(), "GOWORK=off")
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

func codeLines(t *testing.T, program string) []string {
	text, err := os.ReadFile(filepath.Join("testdata/project", program, "main.go"))
	check(t, err)
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
}

type bearer string

func (token bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(request)
}

func wantJSON(t *testing.T, value any, parts ...string) {
	t.Helper()
	text, err := json.Marshal(value)
	check(t, err)
	for _, part := range parts {
		if !strings.Contains(string(text), part) {
			t.Errorf("got %s, want %s", text, part)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
