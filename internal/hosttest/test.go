package hosttest

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"
)

// Patience is how long a test waits for what must happen.
const Patience = time.Minute

// Ask is [User.Chat] for a test, which fails if the response cannot be read.
func (u User) Ask(tb testing.TB, thread string, input Object, hooks ...func(Event)) *Transcript {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), Patience)
	defer cancel()
	transcript, err := u.Chat(ctx, thread, input, hooks...)
	if err != nil {
		tb.Fatalf("chat: %v, after %+v", err, transcript)
	}
	return transcript
}

// Await returns the thread once its run is neither under way nor suspended.
func (u User) Await(tb testing.TB, thread string) (t *Transcript) {
	tb.Helper()
	Eventually(tb, "the run to end", func() bool {
		t = u.Ask(tb, thread, Wait())
		return len(t.Interrupts) == 0 && t.Code != "UNAVAILABLE"
	})
	return t
}

// Want checks the code with which a response ended, and the thread's tool results,
// each as its status and then any code, as in "failed TIMEOUT".
func (t *Transcript) Want(tb testing.TB, code string, results ...string) *Transcript {
	tb.Helper()
	var got []string
	for _, r := range t.Results() {
		got = append(got, strings.TrimSpace(string(r.Status)+" "+string(r.Code)))
	}
	if t.Code != code || !slices.Equal(got, results) {
		tb.Fatalf("got the code %q and %q, want %q and %q:\n%s", t.Code, got, code, results, t.Text)
	}
	return t
}

// Suspended checks that the run waits for one call, for a reason, and returns that.
func (t *Transcript) Suspended(tb testing.TB, reason string) Interrupt {
	tb.Helper()
	if len(t.Interrupts) != 1 || t.Interrupts[0].Reason != reason {
		tb.Fatalf("want one interrupt for %s:\n%s", reason, t.Text)
	}
	return t.Interrupts[0]
}

// Eventually waits for a condition that nothing signals.
func Eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}
