package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"github.com/aws/aws-lambda-go/events"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/gen/agent/v1/agentv1connect"
	"github.com/connect-agent/connect-agent/internal/testenv"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentgateway"
)

const (
	agentToken   = "test-agent-0123456789"
	managerToken = "test-manager-0123456789"
)

func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_FUNCTION") != "" {
		main()
	}
	os.Exit(m.Run())
}

// functionURL stands in for Lambda. Each request gets a process of its own, which
// is killed as soon as it has replied: a freeze that never thaws.
type functionURL struct{ database string }

func (f functionURL) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	event := events.LambdaFunctionURLRequest{
		RawPath: request.URL.Path, Headers: map[string]string{}, Body: base64.StdEncoding.EncodeToString(body), IsBase64Encoded: true,
	}
	event.RequestContext.DomainName, event.RequestContext.HTTP.Method = request.URL.Host, request.Method
	for name := range request.Header {
		event.Headers[strings.ToLower(name)] = request.Header.Get(name)
	}
	reply, err := f.invoke(event)
	if err != nil {
		return nil, err
	}
	prelude, body, _ := bytes.Cut(reply, make([]byte, 8))
	var head events.LambdaFunctionURLResponse
	if err := json.Unmarshal(prelude, &head); err != nil {
		return nil, err
	}
	response := &http.Response{StatusCode: head.StatusCode, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(body))}
	for name, value := range head.Headers {
		response.Header.Set(name, value)
	}
	return response, nil
}

// invoke serves one event over Lambda's runtime API.
func (f functionURL) invoke(event any) (reply []byte, err error) {
	function := exec.Command(os.Args[0])
	replies, started := make(chan []byte, 1), make(chan struct{})
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			w.Header().Set("Lambda-Runtime-Aws-Request-Id", "1")
			w.Header().Set("Lambda-Runtime-Deadline-Ms", strconv.FormatInt(time.Now().Add(30*time.Second).UnixMilli(), 10))
			_ = json.NewEncoder(w).Encode(event)
			return
		}
		reply, _ := io.ReadAll(r.Body)
		replies <- reply
		<-started
		_ = function.Process.Kill()
	}))
	defer api.Close()
	function.Stderr = os.Stderr
	function.Env = []string{
		"BE_THE_FUNCTION=1", "AWS_LAMBDA_RUNTIME_API=" + api.Listener.Addr().String(),
		"DATABASE_URL=" + f.database, "AGENT_TOKEN=" + agentToken, "MANAGER_TOKEN=" + managerToken,
	}
	if err := function.Start(); err != nil {
		return nil, err
	}
	close(started)
	err = function.Wait()
	select {
	case reply = <-replies:
		return reply, nil
	default:
		return nil, err
	}
}

func TestApprovedGrantAcrossColdStarts(t *testing.T) {
	const url = "https://function.invalid"
	lambda := &http.Client{Transport: functionURL{testenv.Postgres(t).Database(t)}}
	assistant, err := agentgateway.NewClient(url, agentgateway.ClientConfig{Credentials: agentgateway.Bearer(agentToken), HTTPClient: lambda})
	if err != nil {
		t.Fatal(err)
	}
	manager := agentv1connect.NewApprovalServiceClient(connect.NewClient(connecthttp.NewTransport(lambda, url)))
	asManager, info := connect.NewClientContext(t.Context())
	info.RequestHeader().Set("Authorization", "Bearer "+managerToken)

	grant := agent.Call{Capability: "credit.grant", ID: "grant-1", Arguments: []byte(`{"customer_id":"c1","amount_cents":7500}`)}
	pending := assistant.Invoke(t.Context(), agent.SurfaceTools, grant)
	if pending.Status != agent.StatusApprovalRequired || !strings.HasPrefix(pending.Approval.URL, url) {
		t.Fatalf("got %s", pending.JSON())
	}
	if _, err := manager.DecideApproval(asManager, &agentv1.DecideApprovalRequest{ApprovalId: pending.Approval.ID, Approve: new(true)}); err != nil {
		t.Fatal(err)
	}
	for _, result := range []agent.Result{
		assistant.Resume(t.Context(), agent.SurfaceTools, pending.Approval.ID),
		assistant.Invoke(t.Context(), agent.SurfaceTools, grant),
		assistant.Invoke(t.Context(), agent.SurfaceTools, agent.Call{Capability: "credit.get_balance", Arguments: []byte(`{"customer_id":"c1"}`)}),
	} {
		if !strings.Contains(string(result.Output), "7500") {
			t.Errorf("got %s", result.JSON())
		}
	}

	audit, err := manager.ListAuditRecords(asManager, &agentv1.ListAuditRecordsRequest{})
	var trail []string
	for _, record := range slices.Backward(audit.GetRecords()) {
		trail = append(trail, record.GetEvent())
	}
	if got := strings.Join(trail, " "); got != "awaiting approved running completed replayed read" {
		t.Errorf("the audit trail is %q (%v)", got, err)
	}
}
