//go:build unix

package main

import (
	"os/exec"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/connect-agent/connect-agent/internal/hosttest"
	"github.com/connect-agent/connect-agent/internal/testenv"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func (s *system) startHost(addr string) *exec.Cmd {
	s.Helper()
	cmd := s.start("-part", "host", "-host", addr, "-lease", "6s")
	s.listening(addr)
	return cmd
}

func (s *system) kill(host *exec.Cmd) {
	s.Helper()
	if err := host.Process.Kill(); err != nil {
		s.Fatal(err)
	}
	hosttest.Eventually(s, "the host to die", func() bool { return !answers(s.host) })
}

// wantThread checks the thread of one payment, and how often the model has reported it.
func (s *system) wantThread(thread, code string, reports int) {
	s.Helper()
	transcript := s.user("alice").Await(s, thread).Want(s, code, "completed", "completed")
	if got := strings.Count(transcript.Text, "Finance approved it"); got != reports {
		s.Errorf("the model reported the payment %d times, want %d:\n%s", got, reports, transcript.Text)
	}
}

func TestHostsReplaceEachOtherOnPostgres(t *testing.T) {
	s := newSystem(t, testenv.Postgres(t).Database(t))
	s.start("-part", "backend")
	s.start("-part", "page")
	host := s.startHost(s.host)
	s.listening(s.backend, s.page)

	t.Log("The host is killed while a payment awaits approval.")
	w := s.invoices("alice", "awaiting")
	approval := w.requestPayment("INV-1002")
	s.kill(host)
	s.approve(approval)
	s.wantPayments(0)
	host = s.startHost(s.host)
	w.hear("INV-1002 is paid")
	s.wantThread("awaiting", "", 1)
	s.wantPayments(1)

	t.Log("The host is killed between dispatch and receipt: a lock keeps the handler from finishing.")
	w = s.invoices("alice", "dispatched")
	approval = w.requestPayment("INV-1003")
	lock, err := s.store.DB().BeginTx(t.Context(), nil)
	if err == nil {
		_, err = lock.ExecContext(t.Context(), "SELECT 1 FROM invoices WHERE id = 'INV-1003' FOR UPDATE")
	}
	if err != nil {
		t.Fatal(err)
	}
	s.approve(approval)
	hosttest.Eventually(t, "the payment to start", func() bool { return s.count("agent_journal WHERE state = 'running'") == 1 })
	s.kill(host)
	if err := lock.Rollback(); err != nil {
		t.Fatal(err)
	}
	s.startHost(s.host)
	w.hear("The run was interrupted.")
	w.await("#INV-1003 .badge.completed")
	s.wantThread("dispatched", "INTERRUPTED", 0)
	s.wantPayments(2)
	w.click("#highlight")
	w.hear("I have highlighted its row.")

	t.Log("Two hosts are woken together.")
	other := freeAddrs(t, 1)[0]
	s.startHost(other)
	w = s.invoices("alice", "together")
	approval = w.requestPayment("INV-1004")
	run := s.runOf(approval)
	done := make(chan struct{})
	var wakers sync.WaitGroup
	for _, addr := range []string{s.host, other} {
		wakers.Go(func() {
			for {
				if err := (hosttest.User{URL: url(addr)}).Wake(t.Context(), run); err != nil {
					t.Error(err)
					return
				}
				select {
				case <-done:
					return
				case <-time.After(5 * time.Millisecond):
				}
			}
		})
	}
	defer wakers.Wait()
	defer close(done)
	s.approve(approval)
	w.hear("INV-1004 is paid")
	s.wantThread("together", "", 1)
	s.wantPayments(3)
}

func (s *system) runOf(approval string) string {
	s.Helper()
	trail, _, err := s.store.ReadAudit(s.Context(), agent.AuditQuery{Tenant: tenant, Capability: "invoices.pay", Limit: 100})
	for _, record := range trail {
		if record.ApprovalID == path.Base(approval) {
			return record.CorrelationID
		}
	}
	s.Fatalf("the approval is not in the audit trail: %v", err)
	return ""
}
