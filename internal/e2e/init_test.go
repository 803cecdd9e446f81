package e2e

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/protodeps"
)

const (
	goPlugin  = "plugins:\n  - local: protoc-gen-go # Messages.\n    out: gen\n    opt: paths=source_relative\n"
	managedV2 = "version: v2\n\n# Ours.\nmanaged:\n  enabled: true\n  override:\n    - {file_option: go_package_prefix, value: example.com/pantry/gen}\n\n"
	managedV1 = `version: v1
managed:
  enabled: true # Ours.
  # One prefix.
  go_package_prefix:
    default: example.com/pantry/gen # Here.
    except: [buf.build/googleapis/googleapis]
    override: {buf.build/acme/other: example.com/other}
  optimize_for: SPEED
  override:
    JAVA_PACKAGE: {pantry/v1/pantry.proto: com.example}
plugins:
  - name: go # Messages.
    path: [protoc-gen-go] # Local.
    out: .
    opt: module=example.com/pantry
`
)

// A layout is a project's files, and the folder of its protos.
type layout struct {
	protos string
	files  map[string]string
}

func (l layout) create(t *testing.T) string {
	dir := t.TempDir()
	write(t, filepath.Join(dir, l.protos, "pantry/v1/pantry.proto"), read(t, "testdata/project/proto/pantry/v1/pantry.proto"))
	for name, text := range l.files {
		write(t, filepath.Join(dir, name), text)
	}
	return dir
}

func TestInit(t *testing.T) {
	owner := installed(t)
	deps, err := protodeps.Files()
	check(t, err)
	const modules = "# Top.\nversion: v2\n\nmodules:\n  - path: proto # Ours.\n"
	for name, l := range map[string]layout{
		"no configuration":  {"proto", nil},
		"v2 at the top":     {".", map[string]string{"buf.yaml": "version: v2\nlint:\n  use: [STANDARD] # All.\n", "buf.gen.yaml": managedV2 + goPlugin}},
		"v1 at the top":     {".", map[string]string{"buf.yaml": "version: v1\n", "buf.gen.yaml": managedV1}},
		"v1 in a folder":    {"api", map[string]string{"api/buf.yaml": "version: v1\n", "buf.gen.yaml": managedV1}},
		"v2 with inputs":    {"proto", map[string]string{"buf.yaml": modules, "buf.gen.yaml": managedV2 + "clean: true\ninputs:\n  - directory: proto\n" + goPlugin}},
		"saved on Windows":  {"proto", map[string]string{"buf.yaml": "\uFEFF" + strings.ReplaceAll(modules, "\n", "\r\n"), "buf.gen.yaml": strings.ReplaceAll(managedV2+goPlugin, "\n", "\r\n")}},
		"has protovalidate": {"proto", map[string]string{"buf.yaml": modules + "  - path: deps\n    lint: {ignore: [deps]}\n", "deps/buf/validate/validate.proto": string(deps["buf/validate/validate.proto"]), "buf.gen.yaml": managedV2 + "inputs: [{directory: .}]\n" + goPlugin}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, dir := owner.in(t), l.create(t)
			u.sh(dir, "agentctl init")
			after := tree(t, dir)
			for name, text := range l.files {
				wantText(t, after[name], regexp.MustCompile(`# .*\n`).FindAllString(text, -1)...)
				if strings.Count(after[name], "\n\n") != strings.Count(text, "\n\n") {
					t.Errorf("the blank lines of %s have changed:\n%s", name, after[name])
				}
			}
			if wantText(t, u.sh(dir, "agentctl init; agentctl check"), "Nothing to change", "No drift."); !maps.Equal(tree(t, dir), after) {
				t.Error("a second run changed the project")
			}

			write(t, filepath.Join(dir, l.protos, "pantry/v1/pantry.proto"), read(t, "testdata/annotated.proto"))
			if findings, _ := u.try(dir, "buf lint"); findings != "" {
				t.Errorf("buf lint says:\n%s", findings)
			}
			u.sh(dir, "buf generate")
			generated := tree(t, filepath.Join(dir, "gen"))
			wantText(t, generated["pantry/v1/pantry.pb.go"], `"`+module+`/gen/agent/v1"`, `"buf.build/gen/go/bufbuild/protovalidate/`)
			wantText(t, generated["pantry/v1/pantryv1agent/pantry.agent.go"], `"example.com/pantry/gen/pantry/v1"`)
			if names := slices.Collect(maps.Keys(generated)); slices.ContainsFunc(names, func(name string) bool { return !strings.HasPrefix(name, "pantry") }) {
				t.Errorf("generated %q", names)
			}
			if output, code := u.try(dir, "agentctl init; agentctl check"); code != 1 {
				t.Errorf("init accepted a new capability:\n%s", output)
			}
		})
	}

	t.Run("the gate sees the plugin's overlay", func(t *testing.T) {
		u, dir := owner.in(t), layout{"proto", nil}.create(t)
		u.sh(dir, "agentctl init")
		template := filepath.Join(dir, "buf.gen.yaml")
		write(t, template, strings.Replace(read(t, template), "      - paths=", "      - overlay=agent.yaml\n      - paths=", 1))
		write(t, filepath.Join(dir, "agent.yaml"), `methods: [{match: "*.Take", capability: {description: Take., side_effect: SIDE_EFFECT_WRITE, risk: RISK_LOW, expose: [SURFACE_MCP]}}]`)
		if output, code := u.try(dir, "agentctl check"); code != 1 {
			t.Errorf("exit code %d:\n%s", code, output)
		}
		wantText(t, u.sh(dir, "agentctl snapshot; agentctl check; agentctl inspect"), "No drift.", "pantry.take")
	})

	t.Run("Go for imports is not linked", func(t *testing.T) {
		u, dir := owner.in(t), layout{"proto", map[string]string{"buf.gen.yaml": managedV2 + goPlugin + "    include_imports: true\n"}}.create(t)
		wantText(t, u.sh(dir, "agentctl init"), "also writes Go for the vendored protos")
		u.annotate(dir)
		u.sh(dir, "buf generate")
		wantText(t, read(t, filepath.Join(dir, "gen/pantry/v1/pantry.pb.go")), `"`+module+`/gen/agent/v1"`, `"buf.build/gen/go/bufbuild/protovalidate/`)
	})

	for want, files := range map[string]map[string]string{
		"buf.gen.yaml: yaml":         {"buf.yaml": modules, "buf.gen.yaml": "version: v2\nplugins: ["},
		"no plugin is protoc-gen-go": {"buf.yaml": modules, "buf.gen.yaml": "version: v2\nplugins: []\n"},
		"would delete":               {"buf.yaml": modules, "buf.gen.yaml": "version: v2\nclean: true\nplugins: [{local: protoc-gen-go, out: third_party}]\n"},
		"run agentctl init in that":  {"proto/buf.yaml": "version: v2\n"},
		"the top of a buf workspace": {"proto/buf.yaml": "version: v1\n", "proto/buf.gen.yaml": managedV1},
		"not a directory":            {"buf.yaml": modules, "third_party/connect-agent/google": ""},
		"do not build with the new":  {"buf.yaml": modules, "proto/own.proto": `syntax = "proto3"; package agent.v1; message Actor {}`},
	} {
		t.Run(want, func(t *testing.T) {
			dir := layout{"proto", files}.create(t)
			before := tree(t, dir)
			output, code := owner.in(t).try(dir, "agentctl init")
			if wantText(t, output, want); code != 2 || !maps.Equal(tree(t, dir), before) {
				t.Errorf("exit code %d, and the project now has %q", code, slices.Sorted(maps.Keys(tree(t, dir))))
			}
		})
	}
}

// tree returns the text of each file below a folder, and "" for each folder.
func tree(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		text, _ := os.ReadFile(filepath.Join(dir, name)) // A folder has none.
		files[name] = string(text)
		return nil
	}))
	return files
}
