// Package sidecar_test runs the walk-through of docs/sidecar.md against a real Temporal server.
package sidecar_test

import (
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/invariants"
	"github.com/connect-agent/connect-agent/internal/testenv"
	"github.com/connect-agent/connect-agent/internal/testsidecar"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
	return string(out)
}

func want(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in\n%s", part, text)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("it never happened that " + what)
		}
	}
}

// startTemporal returns the address of a development server whose namespace is ready.
func startTemporal(t *testing.T, temporal string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	address := listener.Addr().String()
	check(t, listener.Close())
	_, port, _ := net.SplitHostPort(address)
	server := exec.CommandContext(t.Context(), temporal, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port)
	check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	eventually(t, "Temporal is ready", func() bool {
		return exec.CommandContext(t.Context(), temporal, "workflow", "list", "--address", address).Run() == nil
	})
	return address
}

func TestAWorkflowIsTerminatedOnlyAfterApproval(t *testing.T) {
	temporal, agentctl := testenv.Program(t, "temporal"), filepath.Join(t.TempDir(), "agentctl")
	output(t, "go", "build", "-C", "../..", "-o", agentctl, "./cmd/agentctl")
	address := startTemporal(t, temporal)
	workflow := func(args ...string) string {
		return output(t, temporal, slices.Concat([]string{"workflow"}, args, []string{"--address", address, "--workflow-id", "order-42"})...)
	}
	workflow("start", "--type", "ShipOrder", "--task-queue", "orders", "--memo", `card="4111"`)

	sidecar := testsidecar.Start(t, exec.Command(agentctl, "serve",
		"--upstream", "http://"+address, "--protocol", "grpc", "--reflect", "--overlay", "temporal.yaml",
		"--tokens", "tokens.yaml", "--db", filepath.Join(t.TempDir(), "agent.db"), "--listen", "127.0.0.1:0"))
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{
		Endpoint: sidecar.URL + "/mcp", HTTPClient: fixture.Client(http.Header{"Authorization": {"Bearer demo-agent"}}),
	}, nil)
	check(t, err)
	defer session.Close()
	call := func(tool, arguments string) invariants.Reply {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
		check(t, err)
		text, err := json.Marshal(result.StructuredContent)
		check(t, err)
		return invariants.Parse(text)
	}

	var tools []string
	for tool, err := range session.Tools(t.Context(), nil) {
		check(t, err)
		tools = append(tools, tool.Name)
	}
	if !slices.Equal(tools, []string{"workflows_list", "workflows_terminate", "approvals_resume"}) {
		t.Fatalf("the tools are %v", tools)
	}
	var listed string
	eventually(t, "the workflow is listed", func() bool {
		listed = call("workflows_list", `{"query": "ExecutionStatus = 'Running'"}`).Text
		return strings.Contains(listed, "order-42")
	})
	if strings.Contains(listed, `"memo"`) {
		t.Errorf("the memo is shown: %s", listed)
	}
	const target = `{"workflow_execution": {"workflow_id": "order-42"}`
	want(t, call("workflows_terminate", target+`}`).Text, "POLICY_DENIED")
	want(t, call("workflows_terminate", target+`, "reason": "stuck", "namespace": "other"}`).Text, "INPUT_INVALID")
	id := call("workflows_terminate", target+`, "reason": "stuck"}`).ApprovalID
	resume := `{"approval_id": "` + id + `"}`
	want(t, call("approvals_resume", resume).Text, "approval-required")

	t.Setenv("AGENTCTL_TOKEN", "demo-on-call")
	want(t, output(t, agentctl, "approvals", "list", "--url", sidecar.URL), id, "order-42", `"namespace":"default"`)
	output(t, agentctl, "approvals", "approve", id, "--url", sidecar.URL)
	want(t, workflow("describe", "--output", "json"), "WORKFLOW_EXECUTION_STATUS_RUNNING")
	if reply := call("approvals_resume", resume); reply.Text != "{}" {
		t.Fatalf("resuming gave %s", reply.Text)
	}
	want(t, workflow("describe", "--output", "json"), "WORKFLOW_EXECUTION_STATUS_TERMINATED")
	want(t, workflow("show", "--output", "json"), `"assistant"`, `"stuck"`)
	want(t, output(t, agentctl, "audit", "--url", sidecar.URL), "awaiting", "approved", "maria", "running", "completed")
	sidecar.Terminate()
	sidecar.Wait()
}

func TestTheManualQuotesTheseFiles(t *testing.T) {
	page, err := os.ReadFile("../../docs/sidecar.md")
	check(t, err)
	for _, name := range []string{"temporal.yaml", "tokens.yaml"} {
		content, err := os.ReadFile(name)
		check(t, err)
		if !strings.Contains(string(page), "```yaml\n"+string(content)+"```") {
			t.Errorf("docs/sidecar.md does not quote %s whole", name)
		}
	}
}
