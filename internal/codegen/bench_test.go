package codegen_test

import (
	"testing"

	gengo "google.golang.org/protobuf/cmd/protoc-gen-go/internal_gengo"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/pluginpb"

	"github.com/connect-agent/connect-agent/internal/codegen"
	"github.com/connect-agent/connect-agent/internal/testproto"
)

func generateAgent(plugin *protogen.Plugin) error {
	_, err := codegen.Generate(plugin, "")
	return err
}

func generateGo(plugin *protogen.Plugin) error {
	for _, file := range plugin.Files {
		if file.Generate {
			gengo.GenerateFile(plugin, file)
		}
	}
	return nil
}

func encodedRequest(tb testing.TB, sources map[string]string, parameter string) []byte {
	tb.Helper()
	request, err := testproto.Request(tb.Context(), sources)
	check(tb, err)
	request.Parameter = &parameter
	wire, err := proto.Marshal(request)
	check(tb, err)
	return wire
}

// respond does what a plugin's process does between reading and writing.
func respond(tb testing.TB, wire []byte, generate func(*protogen.Plugin) error) *pluginpb.CodeGeneratorResponse {
	tb.Helper()
	request := &pluginpb.CodeGeneratorRequest{}
	check(tb, proto.Unmarshal(wire, request))
	plugin, err := protogen.Options{}.New(request)
	check(tb, err)
	if err := generate(plugin); err != nil {
		plugin.Error(err)
	}
	return plugin.Response()
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func BenchmarkThousandRPCs(b *testing.B) {
	wire := encodedRequest(b, testproto.LargeAPI(1000), "")
	for name, generate := range map[string]func(*protogen.Plugin) error{"protoc-gen-agent": generateAgent, "protoc-gen-go": generateGo} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if response := respond(b, wire, generate); response.Error != nil || len(response.GetFile()) == 0 {
					b.Fatal(response.GetError())
				}
			}
		})
	}
}
