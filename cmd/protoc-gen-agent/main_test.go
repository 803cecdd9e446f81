package main

import (
	"os"
	"os/exec"
	"path/filepath"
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
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	const golden = "golden/foreignv1/foreignv1agent/vault.agent.go"
	for options, want := range map[string]string{
		"overlay=testdata/overlay.yaml": `testdata/overlay.yaml:5:5: "golden.foreign.v1.Vault.*" passes over`,
		"overlay=missing.yaml":          "read the overlay: open missing.yaml",
		"overlays=a.yaml":               "cannot use the option overlays=a.yaml",
		"overlay=a.yaml,overlay=b.yaml": "cannot use the option overlay=b.yaml",
	} {
		out := t.TempDir()
		command := exec.CommandContext(t.Context(), protoc, "-Itestdata/proto", "--plugin=protoc-gen-agent="+self, "--agent_out="+out,
			"--agent_opt=module=github.com/connect-agent/connect-agent/internal/codegen,"+options, "golden/foreign/v1/vault.proto")
		command.Dir, command.Env = "../../internal/codegen", append(os.Environ(), "RUN_AS_PLUGIN=1")
		output, err := command.CombinedOutput()
		if !strings.Contains(string(output), want) || (err == nil) != strings.Contains(want, "passes over") {
			t.Errorf("%s: got %v and %s, want %q", options, err, output, want)
		}
		if err == nil {
			got, _ := os.ReadFile(filepath.Join(out, golden))
			if same, err := os.ReadFile(filepath.Join(command.Dir, golden)); err != nil || string(got) != string(same) {
				t.Errorf("the file differs from the golden one (%v):\n%s", err, got)
			}
		}
	}
}
