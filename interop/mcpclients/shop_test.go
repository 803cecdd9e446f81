package mcpclients

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/interop/internal/support"
)

const agentToken, managerToken = "demo-agent", "demo-manager"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type shop struct {
	*support.Server
	t *testing.T
}

func startShop(t *testing.T, program string) *shop { return &shop{support.Start(t, program), t} }

func bearer(token string) *http.Client {
	return fixture.Client(http.Header{"Authorization": {"Bearer " + token}})
}

// approve asks ApprovalService, and returns the HTTP status.
func (s *shop) approve(token, approvalID string) int {
	body := strings.NewReader(`{"approval_id":"` + approvalID + `","approve":true}`)
	response, err := bearer(token).Post(s.URL+"/agent.v1.ApprovalService/DecideApproval", "application/json", body)
	check(s.t, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	check(s.t, err)
	return response.StatusCode
}
