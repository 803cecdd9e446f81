package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/testenv"
)

// TestMain lets protoc run the test binary as the plugin.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_PLUGIN") != "" {
		main()
		return
	}
	m.Run()
}

func TestUnderProtoc(t *testing.T) {
	protoc := testenv.Program(t, "protoc")
	for options, want := range map[string]string{
		"overlay=testdata/overlay.yaml": `testdata/overlay.yaml:5:5: "golden.foreign.v1.Vault.*" passes over`,
		"overlay=missing.yaml":          "read the overlay: open missing.yaml",
		"overlays=a.yaml":               "cannot use the option overlays=a.yaml",
		"overlay=a.yaml,overlay=b.yaml": "cannot use the option overlay=b.yaml",
	} {
		out, output, err := generate(t, protoc, options, "golden/foreign/v1/vault.proto")
		if !strings.Contains(string(output), want) || (err == nil) != strings.Contains(want, "passes over") {
			t.Errorf("%s: got %v and %s, want %q", options, err, output, want)
		}
		if err == nil {
			wantGolden(t, out, "golden/foreignv1/foreignv1agent/vault.agent.go")
		}
	}
}

func TestEditionsUnderProtoc(t *testing.T) {
	protoc := testenv.Program(t, "protoc")
	if version, err := exec.CommandContext(t.Context(), protoc, "--version").Output(); err != nil || !readsEdition2024.Match(version) {
		testenv.Missing(t, "protoc 32 or later")
	}
	for _, edition := range []string{"edition2023", "edition2024"} {
		out, output, err := generate(t, protoc, "", "golden/"+edition+"/v1/note.proto")
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		wantGolden(t, out, "golden/"+edition+"v1/"+edition+"v1agent/note.agent.go")
	}
}

var readsEdition2024 = regexp.MustCompile(`libprotoc (3[2-9]|[4-9]\d)\.`)

const codegenDir = "../../internal/codegen"

// generate runs protoc with this binary as its plugin, and returns the folder that it wrote to.
func generate(t *testing.T, protoc, options, file string) (out string, output []byte, err error) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	out = t.TempDir()
	command := exec.CommandContext(t.Context(), protoc, "-Itestdata/proto", "-I../../proto", "--plugin=protoc-gen-agent="+self, "--agent_out="+out,
		"--agent_opt=module=github.com/connect-agent/connect-agent/internal/codegen,"+options, file)
	command.Dir, command.Env = codegenDir, append(os.Environ(), "RUN_AS_PLUGIN=1")
	output, err = command.CombinedOutput()
	return out, output, err
}

func wantGolden(t *testing.T, out, golden string) {
	t.Helper()
	got, _ := os.ReadFile(filepath.Join(out, golden))
	if same, err := os.ReadFile(filepath.Join(codegenDir, golden)); err != nil || string(got) != string(same) {
		t.Errorf("the file differs from the golden one (%v):\n%s", err, got)
	}
}
