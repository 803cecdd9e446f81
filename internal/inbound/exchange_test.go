package inbound

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

const megabyte = 1 << 20

// newIntake has room for two megabytes of each sender, and for four in all.
func newIntake() *Intake {
	return NewIntake(agent.Limits{InFlightBytes: 4 * megabyte}, 3*megabyte, "three")
}

func post(size int) *http.Request {
	return httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat("a", size)))
}

// arrive returns the exchange, and a channel for its refusal's status or 200.
func arrive(in *Intake, sender string, w http.ResponseWriter, r *http.Request) (*Exchange, chan int) {
	e, status := Begin(w, r), make(chan int, 1)
	go func() {
		if refusal := e.Receive(in, Sender{ID: sender}, new(bytes.Buffer)); refusal != nil {
			status <- refusal.Status
			return
		}
		status <- http.StatusOK
	}()
	synctest.Wait()
	return e, status
}

const waiting = 0

func want(t *testing.T, status chan int, want int) {
	t.Helper()
	synctest.Wait()
	got := waiting
	if len(status) > 0 {
		got = <-status
	}
	if got != want {
		t.Fatalf("got the status %d, want %d", got, want)
	}
}

func TestLargeRequestsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newIntake()
		send := func(sender string, size, status int) (*Exchange, chan int) {
			t.Helper()
			e, got := arrive(in, sender, httptest.NewRecorder(), post(size))
			want(t, got, status)
			return e, got
		}
		first, _ := send("alice", 3*megabyte, http.StatusOK)
		_, second := send("alice", 2*megabyte, waiting)
		send("alice", 100, http.StatusOK)
		send("bob", 2*megabyte, http.StatusOK)
		_, third := send("carol", megabyte, waiting)
		first.End()
		want(t, second, http.StatusOK)
		if status := <-third; status != http.StatusServiceUnavailable {
			t.Errorf("a request that never got room has the status %d", status)
		}
	})
}

func TestAnUndeclaredLengthHoldsOnlyWhatItTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for version, whenFull := range map[int]int{1: waiting, 2: http.StatusServiceUnavailable} {
			in := newIntake()
			in.maxBytes = megabyte
			send := func(size, status int) (*Exchange, chan int) {
				t.Helper()
				r := post(size)
				r.ContentLength, r.ProtoMajor = -1, version
				e, got := arrive(in, "alice", httptest.NewRecorder(), r)
				want(t, got, status)
				return e, got
			}
			e, _ := send(4*megabyte, http.StatusRequestEntityTooLarge)
			e.End()
			for range 11 {
				send(100_000, http.StatusOK)
			}
			if _, status := send(megabyte, whenFull); whenFull == waiting {
				<-status
			}
		}
	})
}

type deafClient struct {
	http.ResponseWriter
	reads chan struct{}
}

func (d deafClient) Write(data []byte) (int, error) {
	<-d.reads
	return len(data), nil
}

func TestUnsentRepliesHoldBackOnlyTheirOwnSender(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, deaf := newIntake(), deafClient{httptest.NewRecorder(), make(chan struct{})}
		e, _ := arrive(in, "alice", deaf, post(100))
		go e.Write(make([]byte, 3*megabyte)) //nolint:errcheck // It cannot fail.
		synctest.Wait()
		_, alice := arrive(in, "alice", httptest.NewRecorder(), post(100))
		_, bob := arrive(in, "bob", httptest.NewRecorder(), post(100))
		want(t, alice, waiting)
		want(t, bob, http.StatusOK)
		close(deaf.reads)
		want(t, alice, http.StatusOK)
		if len(in.held) != 0 || in.total != 0 {
			t.Errorf("the intake still holds %v", in.held)
		}
	})
}
