package agentapprovals_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"google.golang.org/protobuf/types/known/timestamppb"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/gen/agent/v1/agentv1connect"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentapprovals"
)

func newHandler(t *testing.T, bank *fixture.Bank, authenticate agent.ApproverAuthenticator) http.Handler {
	handler, err := agentapprovals.NewHandler(bank.Runtime, authenticate)
	if err != nil {
		t.Fatal(err)
	}
	return handler
}

func as(t *testing.T, bank *fixture.Bank, approver agent.Approver) agentv1connect.ApprovalServiceClient {
	server := httptest.NewServer(newHandler(t, bank, func(*http.Request) (agent.Approver, error) { return approver, nil }))
	t.Cleanup(server.Close)
	return agentv1connect.NewApprovalServiceClient(connect.NewClient(connecthttp.NewTransport(server.Client(), server.URL)))
}

func transfer(t *testing.T, bank *fixture.Bank, actor agent.Actor, id string, cents int) agent.Result {
	return bank.Runtime.As(actor).Invoke(t.Context(), agent.SurfaceTools, agent.Call{
		Capability: "bank.transfer", ID: id, CorrelationID: "run-" + id, Arguments: fmt.Appendf(nil, `{"to":"a2","amount_cents":%d}`, cents),
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func codeOf[T any](_ T, err error) connect.Code {
	if err == nil {
		return 0
	}
	return connect.CodeOf(err)
}

func TestListGetAndDecide(t *testing.T) {
	bank, ctx := fixture.New(t), t.Context()
	manager := as(t, bank, fixture.Manager)
	first, second := transfer(t, bank, fixture.Alice, "1", 64900), transfer(t, bank, fixture.Bob, "2", 70000)
	transfer(t, bank, fixture.Alice, "3", 1)
	transfer(t, bank, fixture.Olga, "4", 64900)

	page := must(manager.ListApprovals(ctx, &agentv1.ListApprovalsRequest{PageSize: 1, OldestFirst: true}))
	rest := must(manager.ListApprovals(ctx, &agentv1.ListApprovalsRequest{OldestFirst: true, PageToken: page.GetNextPageToken()}))
	if len(page.Invocations) != 1 || page.Invocations[0].GetApproval().GetId() != first.Approval.ID || page.Invocations[0].GetInput() != "" ||
		len(rest.Invocations) != 1 || rest.Invocations[0].GetKey().GetActorId() != "bob" || rest.GetNextPageToken() != "" {
		t.Fatalf("pages %v and %v", page, rest)
	}
	call := must(manager.GetApproval(ctx, &agentv1.GetApprovalRequest{ApprovalId: first.Approval.ID})).GetInvocation()
	if !strings.Contains(call.GetInput(), "64900") || !strings.Contains(call.GetInput(), "acme") || !call.GetMayDecide() ||
		call.GetRisk() != agentv1.Risk_RISK_HIGH || call.GetApproval().GetReasons()[0] != "Transfer above $500" {
		t.Errorf("got %v", call)
	}

	approve := &agentv1.DecideApprovalRequest{ApprovalId: first.Approval.ID, Approve: new(true), Comment: "fine"}
	for name, test := range map[string]struct {
		approver agent.Approver
		code     connect.Code
	}{
		"the requester":  {agent.Approver{ID: "alice", Tenant: "acme", Approves: []string{"*"}}, connect.CodePermissionDenied},
		"an operator":    {agent.Approver{ID: "ops", Tenant: "acme", Operator: true}, connect.CodePermissionDenied},
		"another type":   {agent.Approver{ID: "legal", Tenant: "acme", Approves: []string{"legal"}}, connect.CodeNotFound},
		"another tenant": {agent.Approver{ID: "manager", Tenant: "other", Approves: []string{"*"}}, connect.CodeNotFound},
		"nobody":         {agent.Approver{}, connect.CodeUnauthenticated},
	} {
		if code := codeOf(as(t, bank, test.approver).DecideApproval(ctx, approve)); code != test.code {
			t.Errorf("%s: got %s", name, code)
		}
	}
	if a := must(manager.DecideApproval(ctx, approve)).GetInvocation().GetApproval(); a.GetDecidedBy() != "manager" || a.GetComment() != "fine" {
		t.Errorf("got %v", a)
	}
	if code := codeOf(manager.DecideApproval(ctx, approve)); code != connect.CodeAborted {
		t.Errorf("a second decision: %s", code)
	}
	must(manager.DecideApproval(ctx, &agentv1.DecideApprovalRequest{ApprovalId: second.Approval.ID, Approve: new(false)}))
	if a, b := bank.Resume(fixture.Alice, agent.SurfaceTools, first), bank.Resume(fixture.Bob, agent.SurfaceTools, second); a.Status != agent.StatusCompleted || b.State != agent.StateRejected {
		t.Errorf("resumed to %s and %s", a.JSON(), b.JSON())
	}
	if left := must(manager.ListApprovals(ctx, &agentv1.ListApprovalsRequest{})); len(left.Invocations) != 0 {
		t.Errorf("still waiting: %v", left)
	}
}

func TestResolveAndAudit(t *testing.T) {
	bank, ctx := fixture.New(t), t.Context()
	manager, approver := as(t, bank, fixture.Manager), as(t, bank, agent.Approver{ID: "m2", Tenant: "acme", Approves: []string{"*"}})
	transfer(t, bank, fixture.Alice, "done", 1)
	bank.OnCall(func(context.Context, *bankv1.Account) error { return errors.New("lost") })
	transfer(t, bank, fixture.Alice, "own", 2)
	transfer(t, bank, fixture.Alice, "shared", 3)
	transfer(t, bank, fixture.Bob, "shared", 4)

	if unknown := must(manager.ListInvocations(ctx, &agentv1.ListInvocationsRequest{States: []string{"unknown"}})); len(unknown.Invocations) != 3 {
		t.Errorf("got %v", unknown)
	}
	resolve := func(client agentv1connect.ApprovalServiceClient, id, actor string) connect.Code {
		return codeOf(client.ResolveInvocation(ctx, &agentv1.ResolveInvocationRequest{
			Key: &agentv1.InvocationKey{InvocationId: id, ActorId: actor}, Happened: new(true), Comment: "seen",
		}))
	}
	got := fmt.Sprint(resolve(approver, "own", ""), resolve(manager, "shared", ""), resolve(manager, "none", ""), resolve(manager, "done", ""),
		resolve(manager, "own", "") == 0, resolve(manager, "shared", "bob") == 0)
	if got != "not_found invalid_argument not_found aborted true true" {
		t.Errorf("got %s", got)
	}
	key := &agentv1.InvocationKey{InvocationId: "own", ActorId: "alice", Surface: agent.SurfaceTools}
	call := must(manager.GetInvocation(ctx, &agentv1.ApprovalServiceGetInvocationRequest{Key: key})).GetInvocation()
	if call.GetState() != "completed" || call.GetResolvedBy() != "manager" || call.GetResolution() != "seen" {
		t.Errorf("got %v", call)
	}

	query := &agentv1.ListAuditRecordsRequest{CorrelationId: "run-own"}
	if records := must(manager.ListAuditRecords(ctx, query)).GetRecords(); len(records) != 3 || records[0].GetBy() != "manager" || len(records[2].GetVerdicts()) == 0 {
		t.Errorf("got %v", records)
	}
	if code := codeOf(approver.ListAuditRecords(ctx, query)); code != connect.CodePermissionDenied {
		t.Errorf("an approver's read of the trail: %s", code)
	}
	query.Since = timestamppb.New(bank.Now().Add(time.Hour))
	if records := must(manager.ListAuditRecords(ctx, query)).GetRecords(); len(records) != 0 {
		t.Errorf("got %v", records)
	}
}

func TestRefusedRequests(t *testing.T) {
	bank := fixture.New(t)
	if _, err := agentapprovals.NewHandler(bank.Runtime, nil); err == nil {
		t.Error("a handler without an authenticator was made")
	}
	handler := newHandler(t, bank, fixture.Approvers)
	pending := transfer(t, bank, fixture.Alice, "1", 64900)
	approve := fmt.Sprintf(`{"approval_id":%q,"approve":true}`, pending.Approval.ID)
	for _, test := range []struct {
		request, body, header, value string
		status                       int
	}{
		{"POST DecideApproval", approve, "Authorization", "", 401},
		{"POST DecideApproval", approve, "Authorization", "Bearer alice", 401},
		{"POST DecideApproval", approve, "Sec-Fetch-Site", "cross-site", 403},
		{"POST DecideApproval", approve, "Sec-Fetch-Site", "same-site", 403},
		{"POST DecideApproval", approve, "Origin", "null", 403},
		{"POST DecideApproval", approve, "Content-Type", "text/plain", 415},
		{"GET DecideApproval?encoding=json&message=" + approve, "", "X", "", 405},
		{"POST DecideApproval", fmt.Sprintf(`{"approval_id":%q}`, pending.Approval.ID), "X", "", 400},
		{"POST DecideApproval", approve + strings.Repeat(" ", 1<<20), "X", "", 400},
		{"POST ResolveInvocation", `{"key":{"invocation_id":"1"}}`, "X", "", 400},
		{"POST GetInvocation", `{}`, "X", "", 400},
		{"POST GetApproval", `{}`, "X", "", 404},
		{"POST ListInvocations", `{"states":["unkown"]}`, "X", "", 400}, //nolint:misspell // That is the mistake.
		{"POST ListInvocations", `{"page_token":"?"}`, "X", "", 400},
		{"POST ListAuditRecords", `{"page_token":"?"}`, "X", "", 400},
	} {
		method, procedure, _ := strings.Cut(test.request, " ")
		body := strings.NewReader(test.body)
		request, response := httptest.NewRequest(method, agentapprovals.Path+procedure, body), httptest.NewRecorder()
		request.Header = http.Header{"Authorization": {"Bearer manager"}, "Content-Type": {"application/json"}}
		request.Header.Set(test.header, test.value)
		handler.ServeHTTP(response, request)
		if response.Code != test.status || test.status == http.StatusUnauthorized && body.Len() < len(test.body) {
			t.Errorf("%s with %s %q: got %d %s", test.request, test.header, test.value, response.Code, response.Body)
		}
	}
	if state := bank.Pending(pending).State; state != agent.StateAwaiting {
		t.Errorf("the call is %s", state)
	}
}
