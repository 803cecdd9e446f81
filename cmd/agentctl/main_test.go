package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/internal/testproto"
)

// asProgram, in the environment, makes the test binary agentctl itself.
const asProgram = "AGENTCTL_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	os.Exit(m.Run())
}

// program returns agentctl as a process, with only this environment.
func program(env []string, args ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env = append([]string{asProgram + "=1", "GORACE=atexit_sleep_ms=0"}, env...)
	return cmd
}

// ran is a command that has ended.
type ran struct {
	code           int
	stdout, stderr string
}

// launch starts a process, and returns the way to wait for it.
func launch(t *testing.T, cmd *exec.Cmd) (wait func() ran) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Start(); err != nil {
		t.Error(err)
		return func() ran { return ran{code: -1} }
	}
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	return func() ran {
		_ = cmd.Wait() // The exit code tells.
		return ran{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
	}
}

// runHere runs a command that needs no environment of its own, in this process.
func runHere(t *testing.T, args ...string) ran {
	t.Helper()
	var stdout, stderr bytes.Buffer
	code := run(t.Context(), args, strings.NewReader(""), &stdout, &stderr)
	return ran{code, stdout.String(), stderr.String()}
}

// expect checks the exit code, and that each text was printed.
func (r ran) expect(t *testing.T, code int, texts ...string) ran {
	t.Helper()
	if r.code != code {
		t.Fatalf("exit code %d, want %d\n%s%s", r.code, code, r.stdout, r.stderr)
	}
	for _, text := range texts {
		if !strings.Contains(r.stdout+r.stderr, text) {
			t.Fatalf("no %q in\n%s%s", text, r.stdout, r.stderr)
		}
	}
	return r
}

func decoded[T any](t *testing.T, r ran) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &value); err != nil {
		t.Fatalf("%v in\n%s%s", err, r.stdout, r.stderr)
	}
	return value
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tempFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	noError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func imageFile(t *testing.T, sources map[string]string) string {
	t.Helper()
	data, err := proto.Marshal(testproto.Set(t, sources))
	noError(t, err)
	return tempFile(t, "image.binpb", string(data))
}

func TestMistakesInTheCommandLineAreNamed(t *testing.T) {
	t.Setenv("AGENTCTL_URL", "")
	t.Setenv("AGENTCTL_TOKEN", "")
	for line, want := range map[string]string{
		"approvals aprove x": `unknown command "aprove"`,
		"approvals approve":  "usage: agentctl approvals approve ID",
		"approvals list":     "--url",
		"approvals list --url http://user:secret@localhost": "--url: the URL must be",
		"audit --url http://localhost":                      "AGENTCTL_TOKEN",
		"audit --since yesterday":                           "2027-01-31",
		"tools --dialect claude":                            "anthropic-strict",
		"call --id= a.b":                                    "--id is empty",
		"call --resume=x a.b":                               "takes no capability",
		"call --wait":                                       "need a capability",
		"call --nope":                                       "agentctl call --help",
		"migrate postgres://u:secret@localhost/d":           "usage: agentctl migrate",
		"tools --overlay=":                                  "--overlay is empty",
		"audit --actor=":                                    "--actor is empty",
		"audit --since 7d --until 90m":                      "--url",
		"approvals approve x --comment=":                    "--url",
		"call --timeout -1s":                                "above zero",
		"serve --payload-retention 0":                       "above zero",
		"serve --audit-retention 90d":                       "required flag",
		"migrate":                                           "--db",
	} {
		if r := runHere(t, strings.Fields(line)...).expect(t, exitTrouble, want); strings.Contains(r.stderr, "secret") {
			t.Errorf("the password is in %q", r.stderr)
		}
	}
}

// With --reflect, file names and error messages are the upstream's.
func TestAnErrorStaysText(t *testing.T) {
	set := testproto.Set(t, map[string]string{"a.proto": `syntax = "proto3"; import "agent/v1/agent.proto"; message M {}
		service S { rpc A(M) returns (M) { option (agent.v1.capability) = {}; } }`})
	set.File[len(set.File)-1].Name = new("\x1b[2J.proto")
	data, err := proto.Marshal(set)
	noError(t, err)
	r := runHere(t, "tools", "--image", tempFile(t, "image.binpb", string(data))).expect(t, exitTrouble, "\n⟦U+001B⟧[2J.proto")
	if strings.Contains(r.stderr, "\x1b") {
		t.Errorf("an escape is in %q", r.stderr)
	}
}
