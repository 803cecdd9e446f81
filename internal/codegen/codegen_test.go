package codegen_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/types/pluginpb"

	"github.com/connect-agent/connect-agent/internal/codegen"
	"github.com/connect-agent/connect-agent/internal/testproto"
)

const goldenModule = "module=github.com/connect-agent/connect-agent/internal/codegen"

// goldenSources leaves out the editions, which only buf compiles in full.
func goldenSources(t *testing.T) map[string]string {
	protos, sources := os.DirFS("testdata/proto"), map[string]string{}
	paths, err := fs.Glob(protos, "golden/[^e]*/v1/*.proto")
	check(t, err)
	for _, path := range paths {
		text, err := fs.ReadFile(protos, path)
		check(t, err)
		sources[path] = string(text)
	}
	return sources
}

func contents(t *testing.T, response *pluginpb.CodeGeneratorResponse) map[string]string {
	t.Helper()
	if response.Error != nil {
		t.Fatal(response.GetError())
	}
	files := map[string]string{}
	for _, file := range response.GetFile() {
		files[file.GetName()] = file.GetContent()
	}
	return files
}

func TestGoldenFiles(t *testing.T) {
	sources := goldenSources(t)
	// The overlay's entries on fields go into every file, so it has a run of its own.
	const foreign = "golden/foreign/v1/vault.proto"
	files := contents(t, respond(t, encodedRequest(t, map[string]string{foreign: sources[foreign]}, goldenModule), func(plugin *protogen.Plugin) error {
		notices, err := codegen.Generate(plugin, "testdata/overlay.yaml")
		if len(notices) != 1 || !strings.Contains(notices[0], "passes over golden.foreign.v1.Vault.UploadSecrets") {
			t.Errorf("got the notices %q", notices)
		}
		return err
	}))
	maps.Copy(files, contents(t, respond(t, encodedRequest(t, sources, goldenModule), generateAgent)))
	if len(files) != 8 {
		t.Errorf("got %d files, want two for each of four protos with capabilities", len(files))
	}
	for name, text := range files {
		golden, err := os.ReadFile(name)
		check(t, err)
		if diff := cmp.Diff(string(golden), text); diff != "" {
			t.Errorf("%s differs; if that is meant, run make generate:\n%s", name, diff)
		}
	}
}

func TestSourcesAsPeopleSaveThemGiveTheSameFiles(t *testing.T) {
	sources := goldenSources(t)
	want := contents(t, respond(t, encodedRequest(t, sources, ""), generateAgent))
	for path, text := range sources {
		sources[path] = "\uFEFF" + strings.ReplaceAll(text, "\n", " \r\n")
	}
	if diff := cmp.Diff(want, contents(t, respond(t, encodedRequest(t, sources, ""), generateAgent))); diff != "" {
		t.Error(diff)
	}
}

func TestGoIsSmallerThanProtocGenGos(t *testing.T) {
	for _, sources := range []map[string]string{goldenSources(t), testproto.LargeAPI(20)} {
		request := encodedRequest(t, sources, "paths=source_relative")
		theirs, compared := contents(t, respond(t, request, generateGo)), 0
		for name, ours := range contents(t, respond(t, request, generateAgent)) {
			if base, ok := strings.CutSuffix(filepath.Base(name), ".agent.go"); ok {
				compared++
				if other := theirs[filepath.ToSlash(filepath.Join(name, "../..", base+".pb.go"))]; len(ours) >= len(other) || strings.Contains(ours, "func ") {
					t.Errorf("%s has logic, or %d bytes against %d", name, len(ours), len(other))
				}
			}
		}
		if compared == 0 {
			t.Error("nothing was generated")
		}
	}
}

func TestProblemsInAllFilesFailOneRun(t *testing.T) {
	response := respond(t, encodedRequest(t, map[string]string{
		"a.proto": testproto.Header + `message M {} service A { rpc Get(M) returns (M) { option (agent.v1.capability) = {id: "x.y"}; } }`,
		"b.proto": testproto.Header + `import "a.proto"; service B { rpc Get(M) returns (M) { option (agent.v1.capability) = {id: "x.y"}; } }`,
	}, ""), generateAgent)
	for _, want := range []string{"a.proto:2:51: t.A.Get: risk", "b.proto:2:56: t.B.Get: risk", `id "x.y" is taken by t.A.Get`} {
		if !strings.Contains(response.GetError(), want) {
			t.Errorf("got %s\nwant %q", response.GetError(), want)
		}
	}
	if len(response.GetFile()) > 0 {
		t.Error("files were written despite the problems")
	}
}
