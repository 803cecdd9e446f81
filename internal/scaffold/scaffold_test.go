package scaffold

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// initProject runs Init, with no buf on PATH, in a new folder that has the files.
func initProject(t *testing.T, files map[string]string) (dir, report string) {
	t.Setenv("PATH", "")
	dir = t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	report, err := Init(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	return dir, report
}

// internal/e2e tries the layouts that buf can build with no schema registry.
func TestProjectThatUsesTheRegistry(t *testing.T) {
	dir, report := initProject(t, map[string]string{
		"buf.yaml":     "version: v2\nmodules:\n  - path: proto\ndeps:\n  - buf.build/bufbuild/protovalidate:v1.0.0\n",
		"buf.lock":     "version: v2\ndeps:\n  - name: buf.build/googleapis/googleapis\n",
		"buf.gen.yaml": "version: v1\nplugins: [{name: java, out: java}]\n",
		"buf.gen.go.yaml": `version: v2
managed:
  enabled: true
  disable:
    - module: buf.build/bufbuild/protovalidate
plugins:
  - remote: buf.build/connectrpc/go
    out: rpc
  - remote: buf.build/bufbuild/es
    out: web
  - remote: buf.build/protocolbuffers/go:v1.36.0
    out: gen
    opt: paths=source_relative,default_api_level=API_OPAQUE
`,
	})
	for _, want := range []string{"updated buf.yaml\nupdated buf.gen.go.yaml\n\n", "--template buf.gen.go.yaml", "buf is not on PATH", "output of buf.build/bufbuild/es imports"} {
		if !strings.Contains(report, want) {
			t.Errorf("no %q in\n%s", want, report)
		}
	}
	if exists(dir, vendorModule+"/buf") || exists(dir, vendorModule+"/google") || !exists(dir, vendorModule+"/"+optionsFile) {
		t.Errorf("the wrong protos were copied:\n%s", report)
	}
	got, _ := os.ReadFile(filepath.Join(dir, "buf.gen.go.yaml"))
	for _, want := range []string{`
    - module: buf.build/bufbuild/protovalidate
    - file_option: go_package
      path: agent/v1/agent.proto
    - file_option: go_package
      path: google/api/field_behavior.proto
plugins:`, `
  - local: protoc-gen-agent
    out: gen
    opt:
      - paths=source_relative
    strategy: all
`} {
		if !strings.Contains(string(got), want) {
			t.Errorf("no %s\nin\n%s", want, got)
		}
	}
}

func TestLongLinesStayWhole(t *testing.T) {
	words := strings.Repeat("word, ", 20) + "end"
	template := "version: v2\nplugins:\n  - local: protoc-gen-go\n    out: gen\n" +
		"  - local: [" + words + "]\n    out: docs\n    opt:\n      - " + words + " # Why.\n      - '" + words + "'\n"
	dir, _ := initProject(t, map[string]string{"buf.yaml": "version: v2\nmodules:\n  - path: proto\n", "buf.gen.yaml": template})
	if got, _ := os.ReadFile(filepath.Join(dir, "buf.gen.yaml")); !strings.HasPrefix(string(got), template+"  - local: protoc-gen-agent\n") {
		t.Errorf("got\n%s\nwant the plugin after\n%s", got, template)
	}
}

func TestCommentInBracketsIsKept(t *testing.T) {
	const comment = "# Leave this empty until the migration.\n"
	template := "version: v2\nplugins:\n  - local: protoc-gen-go\n    out: gen\n    opt: [\n      " + comment + "    ]\n"
	dir, _ := initProject(t, map[string]string{"buf.yaml": "version: v2\nmodules:\n  - path: proto\n", "buf.gen.yaml": template})
	got, _ := os.ReadFile(filepath.Join(dir, "buf.gen.yaml"))
	if strings.Count(string(got), comment) != 1 || !strings.Contains(string(got), "protoc-gen-agent") {
		t.Errorf("got\n%s", got)
	}
}

func TestEmptyFolderIsNoProject(t *testing.T) {
	dir := t.TempDir()
	_, err := Init(t.Context(), dir)
	if left, _ := os.ReadDir(dir); err == nil || len(left) > 0 {
		t.Errorf("left %v: %v", left, err)
	}
}
