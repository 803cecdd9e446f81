//go:build unix

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/connect-agent/connect-agent/internal/hosttest"
	"github.com/connect-agent/connect-agent/internal/testenv"
)

func TestThreeFlows(t *testing.T) {
	s := launched(t)
	w := s.invoices("alice", "flows")

	w.click("#read")
	w.hear("INV-1002 is from Halcyon Cloud (Hosting, fourth quarter). $8,649.00 is due on 2027-01-15.")
	w.screenshot("read")

	w.click("#pay")
	w.hear("No invoice is selected.")
	w.do(chromedp.Navigate(url(s.page) + "/?user=alice&again#payment"))
	w.ready()
	approval := w.requestPayment("INV-1002")
	w.screenshot("awaiting")
	s.wantPayments(0)
	s.approve(approval)
	w.hear("INV-1002 is paid: $8,649.00 went to Halcyon Cloud.")
	w.await("#INV-1002 .badge.completed")
	w.screenshot("paid")
	s.wantPayments(1)

	w.click("#highlight")
	w.hear("I have highlighted its row.")
	w.await("#INV-1005.highlighted")
	w.screenshot("highlight")

	w.requestPayment("INV-1003")
	w.click(".interrupt button")
	w.hear("The call was withdrawn.")
	w.say("<img src=x>")
	w.hear("I am a scripted model")
	if thread := s.user("alice").Ask(t, "payment", nil); w.has("#log img") || strings.Contains(thread.Text, "NWBK") {
		t.Errorf("a message became markup, or the model saw a bank account:\n%s", thread.Text)
	}
	s.wantPayments(1)
}

func TestTheUserConfirmsEachCallThatReplacesTheirNotes(t *testing.T) {
	w := launched(t).invoices("alice", "notes")
	wantNotes := func(want string) {
		t.Helper()
		if got := perform(w, chromedp.Evaluate[string](`document.querySelector("#notes").value`)); got != want {
			t.Fatalf("the notes are %q, want %q", got, want)
		}
	}
	w.do(chromedp.SendKeys(chromedp.CSS("#notes"), "Mine"))
	w.say("Note: <img src=x>")
	w.until(`JSON.parse(document.querySelector("dialog[open] pre")?.textContent ?? "{}").text === "<img src=x>"`)
	w.screenshot("confirmation")
	wantNotes("Mine")
	w.click("[value=allow]")
	w.hear("It is in your notes.")
	wantNotes("<img src=x>")

	w.click("#note")
	w.click("[value=decline]")
	w.hear("The user declined.")
	wantNotes("<img src=x>")
}

func TestStockClientCompletesARunWithAnInterrupt(t *testing.T) {
	node, script := testenv.Program(t, "node"), "../../web/test/agui-client.mjs"
	for _, needed := range []string{script, "../../web/node_modules/@ag-ui/client"} {
		if _, err := os.Stat(needed); err != nil {
			testenv.Missing(t, "`npm ci` in web/")
		}
	}
	s := launched(t)
	w := s.invoices("alice", "own")
	w.click("#INV-1002 .number")

	client := exec.CommandContext(t.Context(), node, script, url(s.host)+"/chat", "demo-alice", w.tabID())
	client.Stderr = t.Output()
	stdin, _ := client.StdinPipe()
	stdout, _ := client.StdoutPipe()
	if err := client.Start(); err != nil {
		t.Fatal(err)
	}
	if approval, err := bufio.NewReader(stdout).ReadString('\n'); err == nil {
		s.wantPayments(0)
		s.approve(strings.TrimSpace(approval))
	}
	stdin.Close()
	if err := client.Wait(); err != nil {
		t.Fatal(err)
	}
	s.wantPayments(1)
}

func TestAnOpenAICompatibleEndpointReplacesTheScript(t *testing.T) {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var request struct {
			Model    string
			Messages []struct{ Role, Content string }
		}
		if json.Unmarshal(body, &request) != nil || request.Model != "any" || r.Header.Get("Authorization") != "Bearer test-key" ||
			!strings.Contains(string(body), `"name":"invoices_get"`) || !strings.Contains(string(body), "As in INV-1001.") {
			t.Errorf("the provider got %s", body)
		}
		delta := `{"role":"assistant","tool_calls":[{"index":0,"id":"c1","type":"function","function":{"name":"invoices_get","arguments":"{\"invoice_id\":\"INV-1004\"}"}}]}`
		if last := request.Messages[len(request.Messages)-1]; last.Role == "tool" {
			delta = fmt.Sprintf(`{"role":"assistant","content":%q}`, "Read: "+last.Content)
		}
		fmt.Fprintf(w, "data: {\"choices\":[{\"index\":0,\"delta\":%s}]}\n\ndata: [DONE]\n\n", delta)
	}))
	defer provider.Close()
	s := launched(t, "-model-url", provider.URL, "-model", "any")
	messages := s.user("alice").Ask(t, "t", hosttest.Turn("Hello")).Want(t, "", "completed").Messages
	if last := messages[len(messages)-1].Content; !strings.HasPrefix(last, "Read: ") || !strings.Contains(last, "Tern Logistics") {
		t.Errorf("the answer is %q", last)
	}
}

func TestThePartsEndWithAKilledLauncher(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	s := newSystem(t, filepath.Join(t.TempDir(), "invoices.db"))
	launcher := s.start()
	s.listening(s.page, s.backend, s.host)
	if err := launcher.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	hosttest.Eventually(t, "the parts to end", func() bool { return !answers(s.page) && !answers(s.backend) && !answers(s.host) })
}
