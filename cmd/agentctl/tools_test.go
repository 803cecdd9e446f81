package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/testproto"
)

func bankImage(t *testing.T) string {
	t.Helper()
	source, err := os.ReadFile("../../internal/testpb/proto/bank/v1/bank.proto")
	noError(t, err)
	return imageFile(t, map[string]string{"bank/v1/bank.proto": string(source)})
}

func TestToolsHaveEachProvidersForm(t *testing.T) {
	bank := bankImage(t)
	for dialect, key := range map[string]string{
		"mcp": "inputSchema", "openai": "parameters", "openai-strict": "parameters",
		"anthropic": "input_schema", "anthropic-strict": "input_schema", "gemini": "parameters",
	} {
		tools := decoded[[]map[string]any](t, runHere(t, "tools", "--image", bank, "--dialect", dialect).expect(t, 0))
		if len(tools) != 7 { // The eighth is exposed nowhere.
			t.Errorf("%s has %d tools", dialect, len(tools))
		}
		for _, tool := range tools {
			if tool[key] == nil || tool["description"] == "" || (tool["strict"] == true) != strings.HasSuffix(dialect, "-strict") {
				t.Errorf("%s: %v", dialect, tool)
			}
		}
	}
}

func TestToolsNarrowBySurfaceAndTag(t *testing.T) {
	overlay := tempFile(t, "o.yaml", `methods: [{match: "*.Wire", capability: {expose: [SURFACE_CLI]}}]`)
	args := []string{"tools", "--image", bankImage(t), "--overlay", overlay, "--surface", "mcp", "--tag"}
	type tool struct{ Name string }
	if got := decoded[[]tool](t, runHere(t, append(args, "money")...)); !slices.Equal(got, []tool{{"bank_book"}, {"bank_transfer"}}) {
		t.Errorf("got %v", got)
	}
	runHere(t, append(args, "mony")...).expect(t, exitTrouble, `"mony" selects no`)
}

func TestAProvidersLimitIsAWarning(t *testing.T) {
	r := runHere(t, "tools", "--image", imageFile(t, testproto.LargeAPI(130)), "--dialect", "openai-strict").expect(t, 0)
	if len(decoded[[]any](t, r)) != 130 || !strings.Contains(r.stderr, "allows 128 tools") {
		t.Errorf("standard error has %q", r.stderr)
	}
}
