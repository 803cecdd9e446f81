package mcpclients

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/fixture"
)

const agentToken, managerToken = "demo-agent", "demo-manager"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func buildShop(t *testing.T) string {
	program := filepath.Join(t.TempDir(), "support")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-o", program, "./examples/support").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program
}

// shop is the example as a process of its own, on one database.
type shop struct {
	t                *testing.T
	program, db, url string
	process          *exec.Cmd
}

func startShop(t *testing.T, program string) *shop {
	s := &shop{t: t, program: program, db: filepath.Join(t.TempDir(), "shop.db")}
	s.start()
	t.Cleanup(s.kill)
	return s
}

func (s *shop) start() {
	s.process = exec.Command(s.program, "-listen", "127.0.0.1:0", "-db", s.db)
	s.process.Stderr = os.Stderr
	out, err := s.process.StdoutPipe()
	check(s.t, err)
	check(s.t, s.process.Start())
	welcome, err := bufio.NewReader(out).ReadString('\n')
	check(s.t, err)
	s.url = regexp.MustCompile(`http://\S+`).FindString(welcome)
}

func (s *shop) kill() {
	_ = s.process.Process.Kill() // Wait says only that it was killed.
	_ = s.process.Wait()
}

func bearer(token string) *http.Client {
	return fixture.Client(http.Header{"Authorization": {"Bearer " + token}})
}

// approve asks ApprovalService, and returns the HTTP status.
func (s *shop) approve(token, approvalID string) int {
	body := strings.NewReader(`{"approval_id":"` + approvalID + `","approve":true}`)
	response, err := bearer(token).Post(s.url+"/agent.v1.ApprovalService/DecideApproval", "application/json", body)
	check(s.t, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	check(s.t, err)
	return response.StatusCode
}
