package integration

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/contrib/internal/scripted"
	"github.com/connect-agent/connect-agent/contrib/internal/toolloop"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testproto"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenttest"
)

// describing returns Alice's access to services that have no handlers.
func describing(tb testing.TB, sources map[string]string) agent.Caller {
	files, err := protodesc.NewFiles(testproto.Set(tb, sources))
	must(tb, err)
	var config agent.Config
	files.RangeFilesByPackage("t", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			config.Services = append(config.Services, agent.Service{Descriptor: file.Services().Get(i), Files: files})
		}
		return true
	})
	return agenttest.New(tb, config).Runtime.As(fixture.Alice)
}

const awkward = testproto.Header + `
service AwkwardService {
  // Takes nothing.
  rpc Ping(google.protobuf.Empty) returns (Node) {
    option (agent.v1.capability) = {side_effect: SIDE_EFFECT_NONE risk: RISK_LOW expose: [SURFACE_TOOLS]};
  }
  // Takes a tree.
  rpc Plant(PlantRequest) returns (Node) {
    option (agent.v1.capability) = {side_effect: SIDE_EFFECT_NONE risk: RISK_LOW expose: [SURFACE_TOOLS]};
  }
}
message PlantRequest {
  int64 serial = 1 [(buf.validate.field).int64.lte = 9007199254740993];
  Node root = 2;
  map<string, int32> counts = 3;
  google.protobuf.Struct extra = 4;
  repeated double sizes = 5 [(buf.validate.field).repeated = {min_items: 2, unique: true}];
}
message Node {
  string name = 1 [(buf.validate.field).string.max_len = 9];
  repeated Node children = 2;
}`

func TestProvidersAcceptAwkwardSchemas(t *testing.T) {
	t.Parallel()
	caller := describing(t, map[string]string{"t.proto": awkward})
	for provider := range providers {
		for _, strict := range []bool{false, true} {
			tools := newChat(t, provider, toolloop.Config{Caller: caller, Strict: strict}).tools()
			plant := tools[1]
			if flagged := plant.Strict != nil && *plant.Strict; flagged != (strict && provider != "gemini") {
				t.Errorf("%s: Strict is %t, and the flag %t", provider, strict, flagged)
			}
			if schema := string(plant.Schema); !strings.Contains(schema, "9007199254740993") || !strings.Contains(schema, `"required"`) {
				t.Errorf("%s lost a rule: %s", provider, schema)
			}
		}
	}
}

func TestTooManyToolsNameTheLimit(t *testing.T) {
	t.Parallel()
	caller := describing(t, testproto.LargeAPI(128)) // With approvals_resume, one too many for OpenAI.
	for provider, limit := range map[string]string{"responses": "128 tools", "chat": "128 tools", "anthropic": "20 tools"} {
		c := newChat(t, provider, toolloop.Config{Caller: caller, Strict: true})
		if err := c.sdk.list(t.Context(), c.config); err == nil || !strings.Contains(err.Error(), limit) {
			t.Errorf("%s: got %v", provider, err)
		}
	}
}

func BenchmarkTools(b *testing.B) {
	for _, n := range []int{100, 128} {
		caller := describing(b, testproto.LargeAPI(n-1))
		for _, name := range []string{"responses", "responses-strict", "chat", "anthropic", "gemini"} {
			provider, strict := strings.CutSuffix(name, "-strict")
			c := newChat(b, provider, toolloop.Config{Caller: caller, Strict: strict})
			if got := len(c.tools()); got != n {
				b.Fatalf("%d tools", got)
			}
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				for b.Loop() {
					must(b, c.sdk.list(b.Context(), c.config))
				}
			})
		}
	}
}

// BenchmarkRun has "runtime" for the same reads made one by one with no adapter.
func BenchmarkRun(b *testing.B) {
	caller := fixture.New(b, func(config *agent.Config) { config.TracerProvider, config.MeterProvider = nil, nil }).Runtime.As(fixture.Alice)
	for _, n := range []int{1, 10, 100} {
		calls := make([]scripted.Call, n)
		for i := range calls {
			calls[i] = readCall
			calls[i].ID = fmt.Sprint("call_", i)
		}
		b.Run(fmt.Sprint("runtime/", n), func(b *testing.B) {
			for b.Loop() {
				for _, c := range calls {
					caller.Invoke(b.Context(), agent.SurfaceTools, agent.Call{Capability: c.Name, Arguments: []byte(c.Arguments)}).JSON()
				}
			}
		})
		for _, provider := range []string{"responses", "chat", "anthropic", "gemini"} {
			c := newChat(b, provider, toolloop.Config{Caller: caller})
			c.call(calls...)
			b.Run(fmt.Sprint(provider, "/", n), func(b *testing.B) {
				for b.Loop() {
					_, err := c.sdk.run(b.Context(), c.config, 0)
					if err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
