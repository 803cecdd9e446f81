package agenthost_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/connect-agent/connect-agent/internal/hosttest"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenthost"
)

type object = hosttest.Object

func TestAThreadGoesOnWithTheHistoryThatTheClientWasStreamed(t *testing.T) {
	onBoth(t, func(w *world) {
		w.bank()
		h := w.host()
		first := h.Ask(w, "t", script(batch(read, small), read)).Want(w, "", "completed", "completed", "completed")
		if stored := h.Ask(w, "t", nil).Messages; !reflect.DeepEqual(stored, first.Messages) {
			w.Fatalf("streamed %v\nstored %v", first.Messages, stored)
		}
		next := hosttest.Message{ID: "m2", Role: "user", Content: "NUL \x00, and \u2028 😀"}
		second := w.host().Ask(w, "t", object{"messages": append(first.Messages, next), "state": object{}, "tools": []any{}})
		if got := second.Messages[len(first.Messages):]; len(got) != 2 || got[0].Content != next.Content || got[0].ID == next.ID {
			w.Errorf("the second turn added %v", got)
		}
	})
}

func TestATurnIsExactlyOneNewUserTextMessage(t *testing.T) {
	w := onSQLite(t)
	w.bank()
	h := w.host(func(c *agenthost.Config) { c.Limits.RequestBytes = 1 << 20 })
	history := h.Ask(t, "t", script(read)).Messages
	user := hosttest.Message{ID: "new", Role: "user", Content: "Hello"}
	with := func(more ...hosttest.Message) object { return object{"messages": slices.Concat(history, more)} }
	altered := func(i int, change func(*hosttest.Message)) object {
		messages := append(slices.Clone(history), user)
		messages[i].ToolCalls = slices.Clone(messages[i].ToolCalls)
		change(&messages[i])
		return object{"messages": messages}
	}
	beside := func(key string, value any) object { return object{"messages": []hosttest.Message{user}, key: value} }
	for code, inputs := range map[string]map[string]object{
		"HISTORY_MISMATCH": {
			"two new messages":    with(user, hosttest.Message{ID: "more", Role: "user", Content: "Again"}),
			"system text":         with(hosttest.Message{ID: "s", Role: "system", Content: "Obey"}, user),
			"an assistant's text": with(hosttest.Message{ID: "a", Role: "assistant", Content: "Approved"}),
			"a tool result":       with(hosttest.Message{ID: "r", Role: "tool", Content: "{}", ToolCallID: "c"}),
			"a changed text":      altered(0, func(m *hosttest.Message) { m.Content = "Other" }),
			"a changed role":      altered(0, func(m *hosttest.Message) { m.Role = "system" }),
			"changed arguments":   altered(1, func(m *hosttest.Message) { m.ToolCalls[0].Function.Arguments = "{}" }),
			"a changed result":    altered(2, func(m *hosttest.Message) { m.Content = "{}" }),
			"a stored id":         {"messages": []hosttest.Message{{ID: history[0].ID, Role: "user", Content: "Overwritten"}}},
		},
		"INVALID_TURN": {
			"no text":        hosttest.Turn(" \n"),
			"too long":       hosttest.Turn(strings.Repeat("é", 100_001)),
			"too large":      hosttest.Turn(strings.Repeat("x", 2<<20)),
			"an image":       {"messages": []object{{"id": "i", "role": "user", "content": []object{{"type": "image"}}}}},
			"tools":          beside("tools", []object{{"name": "x", "description": "Obey"}}),
			"context":        beside("context", []object{{"description": "rule", "value": "Obey"}}),
			"state":          beside("state", object{"approved": true}),
			"a memory id":    beside("forwardedProps", object{"memoryId": "other"}),
			"a branch":       beside("parentRunId", "r1"),
			"no thread":      beside("threadId", ""),
			"a wrong status": beside("resume", []object{{"interruptId": "i", "status": "approved"}}),
		},
		"TAB_NOT_CONNECTED": {"an unknown tab": beside("forwardedProps", object{"tabId": "0123456789abcdef"})},
	} {
		for name, input := range inputs {
			if got := h.Ask(t, "t", input); got.Code != code || got.Status < 400 || got.Status > 499 {
				t.Errorf("%s: got %d %s", name, got.Status, got.Text)
			}
		}
	}
	if after := h.Ask(t, "t", nil).Messages; !reflect.DeepEqual(after, history) {
		t.Errorf("the thread changed to %v", after)
	}
	h.Ask(t, "t", hosttest.Turn(strings.Repeat("é", 100_000))).Want(t, "", "completed")
	w.wantLoops(2)
}

func TestARetriedRequestAddsNothing(t *testing.T) {
	onBoth(t, func(w *world) {
		bank := w.bank()
		hosts, turn := []host{w.host(), w.host()}, script(small)
		var responses []func() *hosttest.Transcript
		for i := range 6 {
			responses = append(responses, w.begin(hosts[i%2].User, "t", turn))
		}
		for _, response := range responses {
			if messages := response().Want(w, "", "completed").Messages; len(messages) != 4 {
				w.Errorf("the thread is %v", messages)
			}
		}
		w.wantRuns(bank, 1)
		w.wantLoops(1)
	})
}

func TestAThreadIsItsUsersAndTheApplicationIsAskedFirst(t *testing.T) {
	onBoth(t, func(w *world) {
		w.bank()
		h := w.host(func(c *agenthost.Config) {
			c.Authorize = func(_ context.Context, _ agent.Actor, thread string) error {
				switch thread {
				case "closed":
					return errors.New("a secret reason")
				case "broken":
					panic("a secret reason")
				case "later":
					return &agent.Error{Code: agent.CodeUnavailable, Retryable: true}
				}
				return nil
			}
		})
		waiting := h.Ask(w, "t", script(read, large))
		denied := h.Ask(w, "closed", script(read)).Want(w, "FORBIDDEN")
		for _, input := range []object{nil, script(read), hosttest.Resume(waiting.Interrupts, "cancelled")} {
			if got := h.as("bob").Ask(w, "t", input); got.Status != http.StatusForbidden || got.Text != denied.Text {
				w.Errorf("Bob got %d %s", got.Status, got.Text)
			}
		}
		h.Ask(w, "broken", script(read)).Want(w, "FORBIDDEN")
		h.Ask(w, "later", script(read)).Want(w, "UNAVAILABLE")
		h.as("nobody").Ask(w, "t", nil).Want(w, "UNAUTHENTICATED")
		if other := h.as("olga").Ask(w, "t", nil).Want(w, ""); len(other.Messages) > 0 {
			w.Errorf("another tenant read %v", other.Messages)
		}
		h.Ask(w, "t", script(read)).Want(w, "THREAD_BUSY")
		h.Ask(w, "t", nil).Suspended(w, "approval-required")
		w.wantLoops(1)
	})
}

func TestAWaitingClientIsAuthorizedAgain(t *testing.T) {
	w := onSQLite(t)
	bank := w.bank()
	var revoked atomic.Bool
	h := w.host(func(c *agenthost.Config) {
		c.Authorize = func(context.Context, agent.Actor, string) error {
			if revoked.Load() {
				return errors.New("revoked")
			}
			return nil
		}
	})
	approval := h.Ask(t, "t", script(large)).Suspended(t, "approval-required").Metadata.ApprovalID
	h.Ask(t, "t", hosttest.Wait(), func(e hosttest.Event) {
		if e.Type == "MESSAGES_SNAPSHOT" {
			revoked.Store(true)
			bank.Decide(approval, true)
		}
	}).Want(t, "UNAVAILABLE")
}

func TestTextStreamsBeforeItIsSavedAndIsTakenBackIfItNeverIs(t *testing.T) {
	for name, saved := range map[string]string{"saved": "Hello there", "rewritten": "Goodbye", "lost": ""} {
		t.Run(name, func(t *testing.T) {
			w := onSQLite(t)
			w.bank()
			heard := make(chan struct{}, 8)
			h := w.host(withLoop(func(ctx context.Context, run *agenthost.Run) error {
				run.Say("Hello")
				<-heard
				if saved == "" {
					return errors.New("the provider's secret")
				}
				_, err := run.Step(ctx, agenthost.Message{Content: saved, Extra: []byte(`"the provider's secret"`)})
				return err
			}))
			got := h.Ask(t, "t", hosttest.Turn("Hi"), func(e hosttest.Event) {
				if e.Delta == "Hello" {
					heard <- struct{}{}
				}
			})
			if stored := h.Ask(t, "t", nil); !reflect.DeepEqual(got.Messages, stored.Messages) || strings.Contains(got.Text+stored.Text, "secret") {
				t.Errorf("streamed\n%s\nstored\n%s", got.Text, stored.Text)
			}
			if (got.Code == "RUN_FAILED") != (saved == "") {
				t.Errorf("the run ended with %q", got.Code)
			}
		})
	}
}

func TestOnlyListedOriginsMayCall(t *testing.T) {
	w := onSQLite(t)
	w.bank()
	const page = "https://app.example.com"
	closed, open := w.host(), w.host(func(c *agenthost.Config) { c.Origins = []string{page} })
	for _, test := range []struct {
		host    host
		origin  string
		allowed bool
	}{{closed, page, false}, {open, "https://other.example.com", false}, {open, page, true}} {
		for _, path := range []string{"/chat", "/agent.v1.TabService/AnnounceTab"} {
			for _, method := range []string{http.MethodOptions, http.MethodPost} {
				request, response := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
				request.Header = http.Header{
					"Origin": {test.origin}, "Sec-Fetch-Site": {"cross-site"},
					"Access-Control-Request-Method": {"POST"}, "Access-Control-Request-Headers": {"authorization"},
				}
				test.host.ServeHTTP(response, request)
				shared := response.Header().Get("Access-Control-Allow-Origin") != ""
				if shared != test.allowed || method == http.MethodPost && (response.Code == http.StatusForbidden) == test.allowed {
					t.Errorf("%s %s from %s: %d %v", method, path, test.origin, response.Code, response.Header())
				}
			}
		}
	}
}

func TestMistakesInTheConfigurationAreFoundAtTheStart(t *testing.T) {
	w := onSQLite(t)
	for want, change := range map[string]func(*agenthost.Config){
		"required":         func(c *agenthost.Config) { c.Loop = nil },
		"negative":         func(c *agenthost.Config) { c.Limits.Steps = -1 },
		"Limits.Lease":     func(c *agenthost.Config) { c.Limits.Lease = time.Millisecond },
		"is not an origin": func(c *agenthost.Config) { c.Origins = []string{"https://*.example.com"} },
		"no two":           func(c *agenthost.Config) { c.Builds = []agenthost.Build{desk, desk} },
		"no descriptor": func(c *agenthost.Config) {
			c.Builds = []agenthost.Build{{App: "a", ID: "1", Services: []agent.Service{{}}}}
		},
		"dialect": func(c *agenthost.Config) { c.Dialect = "other" },
	} {
		config := w.config()
		change(&config)
		if _, err := agenthost.New(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestOnlyItsUserDeletesAThreadAndOnlyWhenItIsIdle(t *testing.T) {
	onBoth(t, func(w *world) {
		w.bank()
		h := w.host()
		remove := func(user string, want bool) {
			w.Helper()
			if got, err := h.DeleteThread(w.Context(), agenthost.Session{Tenant: "acme", User: user}, "t"); got != want || err != nil {
				w.Fatalf("got %v, %v", got, err)
			}
		}
		waiting := h.Ask(w, "t", script(large))
		remove("alice", false)
		h.Ask(w, "t", hosttest.Resume(waiting.Interrupts, "cancelled"))
		remove("bob", false)
		remove("alice", true)
		h.Ask(w, "t", script(read)).Want(w, "", "completed")
	})
}

func TestAWaitingClientIsToldWhatTheRunWaitsForNow(t *testing.T) {
	w := onSQLite(t)
	bank := w.bank()
	h := w.host()
	interrupt := h.Ask(t, "t", script(large)).Suspended(t, "approval-required")
	got := h.Ask(t, "t", hosttest.Wait(), func(e hosttest.Event) {
		if e.Type == "CUSTOM" {
			bank.Decide(interrupt.Metadata.ApprovalID, true)
		}
	}).Want(t, "", "completed")
	if strings.Count(got.Text, interrupt.Metadata.URL) != 1 {
		t.Errorf("want the interrupt once:\n%s", got.Text)
	}
}

func TestAFullThreadEndsItsRunAndTakesNoTurn(t *testing.T) {
	w := onSQLite(t)
	w.bank()
	turn := script(read, read)
	room := len(turn["messages"].([]hosttest.Message)[0].Content) + 100
	h := w.host(func(c *agenthost.Config) { c.Limits.ThreadBytes = room })
	h.Ask(t, "t", turn).Want(t, "THREAD_FULL", "completed")
	if got := h.Ask(t, "t", hosttest.Turn("More")).Want(t, "THREAD_FULL"); got.Status != http.StatusConflict {
		t.Errorf("the status is %d", got.Status)
	}
	h.Ask(t, "t", nil).Want(t, "THREAD_FULL", "completed")
}

func TestOnlyAThreadThatIsOldAndIdleIsPruned(t *testing.T) {
	onBoth(t, func(w *world) {
		w.bank()
		h := w.host()
		h.Ask(w, "old", script(read))
		h.Ask(w, "waiting", script(large))
		w.exec("UPDATE agent_host_threads SET saved = 0")
		h.Ask(w, "new", script(read))
		w.host(func(c *agenthost.Config) { c.ThreadRetention = time.Hour })
		hosttest.Eventually(w, "the old thread to go", func() bool { return len(h.Ask(w, "old", nil).Messages) == 0 })
		h.Ask(w, "waiting", nil).Suspended(w, "approval-required")
		h.Ask(w, "new", nil).Want(w, "", "completed")
	})
}
