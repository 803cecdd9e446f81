package integration

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/contrib/agentanthropic"
	"github.com/connect-agent/connect-agent/contrib/agentgemini"
	"github.com/connect-agent/connect-agent/contrib/agentopenai"
	"github.com/connect-agent/connect-agent/contrib/internal/scripted"
	"github.com/connect-agent/connect-agent/contrib/internal/toolloop"
	"github.com/connect-agent/connect-agent/internal/fixture"
)

// fill replaces ARGS with a valid refund, and TEXT with the same in a string.
func fill(text string) string {
	return strings.NewReplacer("ARGS", refund(100), "TEXT", strconv.Quote(refund(100))).Replace(text)
}

// runStored runs a reply from its JSON.
func runStored[Reply, Message any](run func(context.Context, toolloop.Config, int, *Reply) (*toolloop.Turn[Message], error), text string) func(*testing.T, toolloop.Config) int {
	return func(t *testing.T, config toolloop.Config) (answered int) {
		var reply Reply
		must(t, json.Unmarshal([]byte(fill(text)), &reply))
		turn, err := run(t.Context(), config, 0, &reply)
		must(t, err)
		return len(turn.Messages)
	}
}

func TestRepliesThatMustNotRun(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t)
	for name, test := range map[string]struct {
		run      func(*testing.T, toolloop.Config) int
		messages int
	}{
		"an unfinished item": {runStored(agentopenai.Run,
			`{"status":"completed","output":[{"type":"function_call","name":"bank_transfer","arguments":TEXT,"status":"incomplete"}]}`), 1},
		"a namespace": {runStored(agentopenai.Run,
			`{"status":"completed","output":[{"type":"function_call","namespace":"crm","name":"bank_transfer","arguments":TEXT}]}`), 0},
		"a broken chat stream": {runStored(agentopenai.RunChat,
			`{"choices":[{"message":{"tool_calls":[{"type":"function","function":{"name":"bank_transfer","arguments":TEXT}}]}}]}`), 1},
		"half of the arguments": {runStored(agentopenai.RunChat,
			`{"choices":[{"finish_reason":"tool_calls","message":{"tool_calls":[{"function":{"name":"bank_transfer","arguments":"{\"to\":\"a2\",\"amount_cents\":64"}}]}}]}`), 1},
		"a custom tool": {runStored(agentopenai.RunChat,
			`{"choices":[{"finish_reason":"tool_calls","message":{"tool_calls":[{"type":"custom","custom":{"name":"bank_transfer","input":TEXT}}]}}]}`), 0},
		"no choice": {runStored(agentopenai.RunChat, `{}`), 0},
		"a refusal": {runStored(agentanthropic.Run,
			`{"stop_reason":"refusal","content":[{"type":"tool_use","name":"bank_transfer","input":ARGS}]}`), 1},
		"a toolset": {runStored(agentanthropic.Run,
			`{"stop_reason":"tool_use","content":[{"type":"tool_use","toolset_name":"crm","name":"bank_transfer","input":ARGS}]}`), 0},
		"a piece of a call": {runStored(agentgemini.Run,
			`{"candidates":[{"finishReason":"STOP","content":{"parts":[{"functionCall":{"name":"bank_transfer","args":ARGS,"willContinue":true}}]}}]}`), 1},
		"a blocked prompt": {runStored(agentgemini.Run, `{"candidates":[{"finishReason":"SAFETY"}]}`), 0},
	} {
		t.Run(name, func(t *testing.T) {
			if got := test.run(t, toolloop.Config{Caller: bank.Runtime.As(fixture.Alice), RunID: name}); got != test.messages {
				t.Errorf("there are %d messages", got)
			}
			wantRuns(t, bank, 0)
		})
	}
}

// replayer runs a reply, and again after a round trip through encoding/json.
func replayer[Reply, Message any](run func(context.Context, toolloop.Config, int, *Reply) (*toolloop.Turn[Message], error), text string) func(*testing.T, toolloop.Config) {
	return func(t *testing.T, config toolloop.Config) {
		stored := []byte(fill(text))
		for range 2 {
			var reply Reply
			must(t, json.Unmarshal(stored, &reply))
			turn, err := run(t.Context(), config, 0, &reply)
			must(t, err)
			if result := turn.Calls[0].Result; result.Status != completed {
				t.Fatalf("got %s", result.JSON())
			}
			stored, err = json.Marshal(&reply)
			must(t, err)
		}
	}
}

func TestRepliesSurviveBeingStored(t *testing.T) {
	t.Parallel()
	for name, replay := range map[string]func(*testing.T, toolloop.Config){
		"responses": replayer(agentopenai.Run,
			`{"status":"completed","output":[{"type":"function_call","name":"bank_transfer","arguments":TEXT}]}`),
		"chat": replayer(agentopenai.RunChat,
			`{"choices":[{"finish_reason":"tool_calls","message":{"tool_calls":[{"function":{"name":"bank_transfer","arguments":TEXT}}]}}]}`),
		"anthropic": replayer(agentanthropic.Run,
			`{"stop_reason":"tool_use","content":[{"type":"tool_use","name":"bank_transfer","input":ARGS}]}`),
		"gemini": replayer(agentgemini.Run,
			`{"candidates":[{"finishReason":"STOP","content":{"parts":[{"functionCall":{"name":"bank_transfer","args":ARGS}}]}}]}`),
	} {
		t.Run(name, func(t *testing.T) {
			bank := fixture.New(t)
			replay(t, toolloop.Config{Caller: bank.Runtime.As(fixture.Alice), RunID: name})
			wantRuns(t, bank, 1)
		})
	}
}

func TestAReplayThatDiffersIsAnError(t *testing.T) {
	eachLoop(t, func(t *testing.T, bank *fixture.Bank, c *chat) {
		c.call(refundCall("refund", 100))
		c.exchange(scripted.Reply{Calls: []scripted.Call{refundCall("refund", 200)}})
		if _, err := c.sdk.run(t.Context(), c.config, c.number-1); err == nil {
			t.Error("the model would be told that the call failed")
		}
		wantRuns(t, bank, 1)
	})
}

// Some servers that imitate the Responses API send arguments so.
func TestArgumentsInAnObjectAreNotDropped(t *testing.T) {
	t.Parallel()
	bank := fixture.New(t)
	run := runStored(agentopenai.Run, `{"status":"completed","output":[{"type":"function_call","name":"bank_transfer","arguments":ARGS}]}`)
	run(t, toolloop.Config{Caller: bank.Runtime.As(fixture.Alice), RunID: "run"})
	wantRuns(t, bank, 1)
}
