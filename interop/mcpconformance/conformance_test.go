// Package mcpconformance runs the official MCP conformance suite against our handler.
package mcpconformance

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/connect-agent/connect-agent/internal/testenv"
	"github.com/connect-agent/connect-agent/internal/testproto"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agentmcp"
	"github.com/connect-agent/connect-agent/runtime/agenttest"
)

// fixtures are the tools that the suite calls by name. A scenario can pass for
// want of its tool, so each that a capability can stand for is here.
var fixtures = []struct {
	tool string
	// messages is 1 for a unary call, more for a stream, and 0 for a refusal.
	messages int
	options  string
}{
	{"test_simple_text", 1, ""},
	{"test_error_handling", 0, ""},
	{"test_tool_with_progress", 3, ""},
	{"test_logging_tool", 1, ""},
	{"test_streaming_elicitation", 1, gated},
	{"test_input_required_result_elicitation", 1, gated},
	{"test_input_required_result_request_state", 1, gated},
	{"test_input_required_result_tampered_state", 1, gated},
	{"test_input_required_result_capabilities", 1, gated},
}

const gated = "approval: {required: true}"

func serve(t *testing.T) string {
	source := "service Fixtures {\n"
	for _, f := range fixtures {
		stream := ""
		if f.messages > 1 {
			stream = "stream"
		}
		source += "rpc " + f.tool + "(google.protobuf.Empty) returns (" + stream + " google.protobuf.StringValue) { option (agent.v1.capability) = {" +
			`tool_name: "` + f.tool + `" description: "A fixture." side_effect: SIDE_EFFECT_READ risk: RISK_LOW expose: [SURFACE_MCP] ` + f.options + "}; }\n"
	}
	service := testproto.File(t, source+"}").Services().Get(0)
	server := connect.NewServer()
	for i, f := range fixtures {
		spec := connect.Spec{Schema: service.Methods().Get(i), Procedure: "/t.Fixtures/" + f.tool}
		if f.messages > 1 {
			spec.StreamType = connect.StreamTypeServer
		}
		server.Register(connect.Method{Spec: spec, Handler: func(_ context.Context, _ connect.Spec, stream connect.ServerStream) error {
			err := stream.Receive(new(emptypb.Empty))
			if f.messages == 0 {
				return connect.NewError(connect.CodeFailedPrecondition, "This tool always refuses.")
			}
			for n := 0; n < f.messages && err == nil; n++ {
				err = stream.Send(wrapperspb.String("Message " + strconv.Itoa(n)))
			}
			return err
		}})
	}
	kit := agenttest.New(t, agent.Config{Services: []agent.Service{{Descriptor: service}}, Backend: agentconnect.Server(server)})
	handler, err := agentmcp.NewHandler(kit.Runtime, agentmcp.Config{
		Authenticate: func(*http.Request) (agent.Actor, error) { return agent.Actor{ID: "suite"}, nil }, // It sends no credential.
	})
	if err != nil {
		t.Fatal(err)
	}
	listening := httptest.NewServer(handler)
	t.Cleanup(listening.Close)
	return listening.URL
}

// The suite fails on a failure that the revision's file does not list, and on a listed one that passes.
func TestConformance(t *testing.T) {
	node := testenv.Program(t, "node")
	suite, _ := filepath.Abs("../node_modules/@modelcontextprotocol/conformance/dist/index.js")
	if _, err := os.Stat(suite); err != nil {
		testenv.Missing(t, "`npm ci` in interop/")
	}
	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			expected, _ := filepath.Abs("testdata/" + revision + ".yaml")
			if _, err := os.Stat(expected); err != nil {
				t.Fatal(err)
			}
			command := exec.CommandContext(t.Context(), node, suite, "server", "--url", serve(t), "--requirements", revision, "--expected-failures", expected)
			command.Dir = t.TempDir()
			output, err := command.CombinedOutput()
			_, summary, found := strings.Cut(string(output), "=== SUMMARY ===")
			if err != nil || !found {
				t.Fatalf("%v\n%s", err, output)
			}
			t.Log(summary)
		})
	}
}
