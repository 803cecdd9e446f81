//go:build unix

package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/connect-agent/connect-agent/internal/hosttest"
	"github.com/connect-agent/connect-agent/internal/testenv"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

const beMain = "DEMO_TEST_MAIN"

// TestMain lets the test binary be the program, which spares a second link.
func TestMain(m *testing.M) {
	if os.Getenv(beMain) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// system is the example's processes, a browser, and a look into the database.
type system struct {
	*testing.T
	page, backend, host, db string
	store                   *agentsql.Store
	browser                 context.Context
}

func newSystem(t *testing.T, db string) *system {
	t.Helper()
	store, err := agentsql.Open(t.Context(), db)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	addrs := freeAddrs(t, 3)
	return &system{T: t, page: addrs[0], backend: addrs[1], host: addrs[2], db: db, store: store}
}

// launched runs the one command, on SQLite.
func launched(t *testing.T, flags ...string) *system {
	t.Helper()
	s := newSystem(t, filepath.Join(t.TempDir(), "invoices.db"))
	s.start(flags...)
	s.listening(s.page, s.backend, s.host)
	return s
}

func freeAddrs(t *testing.T, n int) (addrs []string) {
	t.Helper()
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs
}

// start runs the program until the test ends. A later flag replaces an earlier one.
func (s *system) start(flags ...string) *exec.Cmd {
	s.Helper()
	self, err := os.Executable()
	if err != nil {
		s.Fatal(err)
	}
	cmd := exec.Command(self, append([]string{"-page", s.page, "-backend", s.backend, "-host", s.host, "-db", s.db}, flags...)...)
	cmd.Env = append(os.Environ(), beMain+"=1", secretVariable+"="+strings.Repeat("s", minSecretBytes), "OPENAI_API_KEY=test-key")
	cmd.Stderr = s.Output()
	if err := cmd.Start(); err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	return cmd
}

func (s *system) listening(addrs ...string) {
	s.Helper()
	for _, addr := range addrs {
		hosttest.Eventually(s, addr+" to listen", func() bool { return answers(addr) })
	}
}

func answers(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func (s *system) user(name string) hosttest.User {
	return hosttest.User{URL: url(s.host), Token: "demo-" + name}
}

func (s *system) count(query string, args ...any) (n int) {
	s.Helper()
	if err := s.store.DB().QueryRowContext(s.Context(), "SELECT count(*) FROM "+query, args...).Scan(&n); err != nil {
		s.Fatal(err)
	}
	return n
}

// wantPayments checks how often the backend has started a payment, and that as many invoices were paid.
func (s *system) wantPayments(n int) {
	s.Helper()
	started := s.count("agent_audit WHERE capability = 'invoices.pay' AND event = $1", string(agent.StateRunning))
	if paid := s.count("invoices WHERE paid AND id <> 'INV-1001'"); started != n || paid != n {
		s.Fatalf("%d payments were started and %d invoices paid, want %d", started, paid, n)
	}
}

// window is a tab of a real browser.
type window struct {
	*testing.T
	ctx context.Context
}

func (s *system) open(address string) window {
	s.Helper()
	if s.browser == nil {
		options := append(chromedp.DefaultExecAllocatorOptions[:],
			chromedp.ExecPath(testenv.Program(s, "chromium")), chromedp.DisableGPU, chromedp.StartTimeout(hosttest.Patience),
			chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
			chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
		allocator, release := chromedp.NewExecAllocator(context.WithoutCancel(s.Context()), options...)
		s.Cleanup(release)
		s.browser, _ = chromedp.NewContext(allocator)
		if err := chromedp.Do(s.browser); err != nil {
			s.Fatal(err)
		}
	}
	ctx, closeTab := chromedp.NewContext(s.browser, chromedp.WithNewWindow(true))
	s.Cleanup(closeTab)
	if err := chromedp.Do(ctx); err != nil {
		s.Fatal(err)
	}
	w := window{s.T, ctx}
	w.do(chromedp.EmulateViewport(1280, 720), chromedp.Navigate(address))
	return w
}

// invoices opens the page on a thread, and waits until it is ready.
func (s *system) invoices(user, thread string) window {
	s.Helper()
	w := s.open(url(s.page) + "/?user=" + user + "#" + thread)
	w.ready()
	return w
}

func (w window) ready() {
	w.Helper()
	w.await(`#INV-1006`)
	w.await(`#log:is([data-status=idle], [data-status=suspended])`)
}

func (w window) do(actions ...chromedp.Action[chromedp.Void]) {
	w.Helper()
	perform(w, chromedp.Steps(actions...))
}

func perform[T any](w window, action chromedp.Action[T]) T {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.ctx, hosttest.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		text, _ := chromedp.Run(w.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		w.Fatalf("%v, on the page:\n%s", err, text)
	}
	return result
}

func (w window) until(condition string) {
	w.Helper()
	w.do(chromedp.Poll[chromedp.Void]("Boolean("+condition+")", chromedp.WithPollingInterval(20*time.Millisecond), chromedp.WithPollingTimeout(0)))
}

func (w window) await(selector string) {
	w.Helper()
	w.until(fmt.Sprintf("document.querySelector(%q)", selector))
}

func (w window) has(selector string) bool {
	w.Helper()
	return perform(w, chromedp.Evaluate[bool](fmt.Sprintf("document.querySelector(%q) !== null", selector)))
}

// click finds and clicks in one step, because the page may replace an element between two.
func (w window) click(selector string) {
	w.Helper()
	w.until(fmt.Sprintf("[...document.querySelectorAll(%q)].some((element) => !element.disabled && (element.click(), true))", selector))
}

func (w window) say(text string) {
	w.Helper()
	w.do(chromedp.SendKeys(chromedp.CSS("#request"), text))
	w.click("#send")
}

// hear waits until the chat is idle, and has a text.
func (w window) hear(text string) {
	w.Helper()
	w.until(fmt.Sprintf(`document.querySelector("#log[data-status=idle]")?.innerText.includes(%q)`, text))
}

// requestPayment asks for an invoice to be paid, and returns the address of the approval.
func (w window) requestPayment(invoice string) string {
	w.Helper()
	w.click("#" + invoice + " .number")
	w.click("#pay")
	w.await(".interrupt a")
	return perform(w, chromedp.Evaluate[string](`document.querySelector(".interrupt a").href`))
}

// approve is what Finance does in the console.
func (s *system) approve(address string) {
	s.Helper()
	w := s.open(address)
	if w.has("#sign-in") {
		w.do(chromedp.SendKeys(chromedp.CSS("[name=token]"), "demo-finance"))
		w.do(chromedp.Click(chromedp.CSS("#sign-in")))
	}
	w.do(chromedp.WaitVisible(chromedp.CSS("[value=approve]")))
	w.screenshot("console")
	w.do(chromedp.Click(chromedp.CSS("[value=approve]")))
	hosttest.Eventually(s, "the decision", func() bool {
		return s.count("agent_journal WHERE approval_id = $1 AND state <> 'awaiting'", path.Base(address)) == 1
	})
}

// screenshot saves the window among the test's artifacts, which `go test -artifacts` keeps.
func (w window) screenshot(name string) {
	w.Helper()
	if err := os.WriteFile(filepath.Join(w.ArtifactDir(), name+".png"), perform(w, chromedp.CaptureScreenshot()), 0o600); err != nil {
		w.Fatal(err)
	}
}
