package agentmcp

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func TestStdioAnswersAllThatItHasRead(t *testing.T) {
	t.Parallel()
	in := strings.Join([]string{
		`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"c","version":"1"}}}`,
		`{"jsonrpc":"2.0","method":"notifications/initialized"}`, "",
		`{"jsonrpc":"2.0","id":`, `{"id":2}`, `{"jsonrpc":"2.0","id":3,"method":"ping"} x`,
		callBody("bank_get_account", `{"account_id":"`+strings.Repeat("x", 300_000)+`"}`, ""),
		callBody("bank_transfer", `{"to":"a2","amount_cents":1}`, ""),
	}, "\r\n")
	bank := fixture.New(t, func(c *agent.Config) { c.Limits.RequestBytes = 100 })
	var out bytes.Buffer
	check(t, ServeStdio(t.Context(), bank.Runtime, fixture.Alice, Config{}, io.NopCloser(strings.NewReader(in)), &out))
	for text, want := range map[string]int{`"balance_cents":"1"`: 1, "-32700": 2, "-32600": 2, "Limits.RequestBytes": 1, "\n": 6} {
		if got := strings.Count(out.String(), text); got != want {
			t.Errorf("%q stands %d times, want %d, in:\n%s", text, got, want, &out)
		}
	}
}

func TestStdioNeedsAnActor(t *testing.T) {
	t.Parallel()
	err := ServeStdio(t.Context(), fixture.New(t).Runtime, agent.Actor{}, Config{}, io.NopCloser(strings.NewReader("")), io.Discard)
	if err == nil || !strings.Contains(err.Error(), "no ID") {
		t.Errorf("got %v", err)
	}
}
