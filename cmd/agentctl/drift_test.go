package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/testproto"
)

const jarProto = testproto.Header + `service JarService {
  // Open a jar.
  rpc Open(Jar) returns (Jar) { option (agent.v1.capability) = {side_effect: SIDE_EFFECT_WRITE risk: RISK_HIGH expose: SURFACE_MCP approval: {required: true}}; }
  // Weigh a jar.
  rpc Weigh(Jar) returns (Jar) { option (agent.v1.capability) = {side_effect: SIDE_EFFECT_READ risk: RISK_LOW}; }
  rpc Smash(Jar) returns (Jar);
}
message Jar {
  string label = 1 [(agent.v1.field).redact = true];
}`

func jarImage(t *testing.T, replacements ...string) string {
	return imageFile(t, map[string]string{"jar.proto": strings.NewReplacer(replacements...).Replace(jarProto)})
}

func TestCheckExitsByWhatChanged(t *testing.T) {
	snapshot := filepath.Join(t.TempDir(), "snapshot.json")
	check := func(image string, flags ...string) ran {
		return runHere(t, append([]string{"check", "--image", image, "--snapshot", snapshot}, flags...)...)
	}
	same, narrower, wider := jarImage(t), jarImage(t, "RISK_HIGH", "RISK_CRITICAL"), jarImage(t, "redact = true", "redact = false")
	check(same).expect(t, exitTrouble, "write one with agentctl snapshot")
	runHere(t, "snapshot", "--image", same, "-o", snapshot).expect(t, 0)

	check(same).expect(t, 0, "No drift.")
	check(narrower).expect(t, 1, "narrowing  jar.open: risk changed")
	check(narrower, "--fail-on", "widening", "--format", "github").expect(t, 0, "::notice file=jar.proto,line=4,")
	check(wider, "--fail-on", "widening").expect(t, 1, "widening   t.Jar.label: redact is no longer set (in jar.open) [jar.proto:10]")
	check(wider, "--format", "markdown").expect(t, 1, "| widening | `t.Jar.label` |")
	check(jarImage(t, "risk: RISK_HIGH", "")).expect(t, exitTrouble, "risk is required")
	check(same, "--fail-on", "never").expect(t, exitTrouble, "any, widening")
	overlay := tempFile(t, "overlay.yaml", "methods: [{match: t.JarService.Weigh, capability: {expose: [SURFACE_CLI]}}]")
	check(same, "--overlay", overlay).expect(t, 1, `widening   jar.weigh: expose gained "SURFACE_CLI"`)

	// GitHub wants the path from the top of the repository, not the import path.
	repository := t.TempDir()
	noError(t, os.MkdirAll(filepath.Join(repository, "api", "proto"), 0o750))
	t.Chdir(filepath.Join(repository, "api"))
	t.Setenv("GITHUB_WORKSPACE", repository)
	noError(t, os.WriteFile("proto/jar.proto", nil, 0o600))
	check(wider, "--format", "github").expect(t, 1, "::error file=api/proto/jar.proto,line=10,")
}

func TestProtoTextCannotDriveTheTerminal(t *testing.T) {
	snapshot := filepath.Join(t.TempDir(), "snapshot.json")
	runHere(t, "snapshot", "--image", jarImage(t), "-o", snapshot).expect(t, 0)
	for when, code := range map[string]int{`input.label == '\x1b[2J'`: 1, `input.lid == '\x1b[2J'`: exitTrouble} {
		image := jarImage(t, "required: true", `when: "`+when+`"`)
		for _, args := range [][]string{{"inspect"}, {"check", "--snapshot", snapshot}} {
			got := runHere(t, append(args, "--image", image)...)
			if strings.Contains(got.stdout+got.stderr, "\x1b") || args[0] == "check" && got.code != code {
				t.Errorf("%s with %s: %+v", args[0], when, got)
			}
		}
	}
}

func TestInspectListsEveryRPC(t *testing.T) {
	image := jarImage(t)
	runHere(t, "inspect", "--image", image).expect(t, 0, "jar.open", "always", "(not exposed)", "(not a capability)")
	rpcs := decoded[[]rpcView](t, runHere(t, "inspect", "--image", image, "--json"))
	if len(rpcs) != 3 || rpcs[0].Digest == "" || rpcs[1].Status != "not a capability" || rpcs[2].Status != "not exposed" {
		t.Errorf("got %+v", rpcs)
	}
}

// To accept a change: buf build examples/support/proto -o - | agentctl snapshot --image /dev/stdin -o examples/support/agent.snapshot.json
func TestTheExampleHasNotDrifted(t *testing.T) {
	const example = "../../examples/support/"
	files, err := filepath.Glob(example + "proto/shop/v1/*.proto")
	noError(t, err)
	sources := map[string]string{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		noError(t, err)
		sources["shop/v1/"+filepath.Base(file)] = string(text)
	}
	runHere(t, "check", "--image", imageFile(t, sources), "--snapshot", example+"agent.snapshot.json").expect(t, 0)
}
