package agentconnect_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1connect"
	"github.com/connect-agent/connect-agent/internal/testproto"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agenttest"
)

func bankClient(url string, header http.Header) bankv1connect.BankServiceClient {
	return bankv1connect.NewBankServiceClient(connect.NewClient(connecthttp.NewTransport(fixture.Client(header), url)))
}

func identify(ctx context.Context) (agent.Actor, error) {
	info, _ := connect.CallInfoForServerContext(ctx)
	return fixture.Authenticate(&http.Request{Header: http.Header{"Authorization": info.RequestHeader().Values("Authorization")}})
}

// app is a bank whose server has the interceptor, and is also the agents' backend.
type app struct {
	bank    *fixture.Bank
	service *fixture.Service
	url     string
	alice   bankv1connect.BankServiceClient
}

func newApp(t *testing.T) app {
	t.Parallel()
	direct := agentconnect.NewDirect(identify)
	a := app{service: new(fixture.Service)}
	server := a.service.Server(direct.Intercept)
	a.url = listen(t, mount(server))
	a.alice = bankClient(a.url, fixture.Alice.Credentials)
	if _, err := a.alice.Transfer(t.Context(), &bankv1.TransferRequest{}); connect.CodeOf(err) != connect.CodeUnavailable {
		t.Fatalf("before Bind: %v", err)
	}
	a.bank = bankOn(t, agentconnect.Server(server))
	direct.Bind(a.bank.Runtime)
	return a
}

func detail(t *testing.T, err error, code connect.Code) *agentv1.Result {
	t.Helper()
	answer, _ := errors.AsType[*connect.Error](err)
	if err == nil || answer.Code() != code || len(answer.Details()) != 1 {
		t.Fatalf("want %s with a detail, got %v", code, err)
	}
	message, err := connectproto.UnmarshalErrorDetail(answer.Details()[0])
	if err != nil {
		t.Fatal(err)
	}
	return message.(*agentv1.Result)
}

func TestDirectGivesWholeResponsesAndOneTrail(t *testing.T) {
	a := newApp(t)
	a.service.OnCall(func(ctx context.Context, _ *bankv1.Account) error {
		info, _ := connect.CallInfoForServerContext(ctx)
		info.ResponseHeader().Set("X-Served-By", "bank")
		return nil
	})
	ctx, info := connect.NewClientContext(t.Context())
	response, err := a.alice.GetAccount(ctx, &bankv1.GetAccountRequest{AccountId: "a1", SkipChecks: true})
	if err != nil || response.GetCardNumber() != fixture.Card || info.ResponseHeader().Get("X-Served-By") != "bank" {
		t.Fatalf("got %v, %v", response, err)
	}
	if request := a.service.Runs()[0].Request.(*bankv1.GetAccountRequest); !request.GetSkipChecks() || request.GetTenant() != "acme" {
		t.Errorf("the handler got %v", request)
	}
	want(t, call(a.bank, "bank.get_account", account), agent.StatusCompleted, "")
	if _, err := a.alice.Reconcile(t.Context(), &bankv1.GetAccountRequest{Tenant: "any"}); err != nil {
		t.Errorf("an RPC that is no capability: %v", err)
	}
	if _, err := a.alice.Close(t.Context(), &bankv1.GetAccountRequest{}); err != nil {
		t.Errorf("a capability that is not on the surface: %v", err)
	}
	if audit := a.bank.Audit(); len(audit) != 2 || audit[0].Surface != agent.SurfaceDirect || audit[1].Surface != agent.SurfaceTools {
		t.Errorf("audit %+v", audit)
	}

	stream, err := a.alice.ListAccounts(t.Context(), &bankv1.ListAccountsRequest{Count: 2})
	for i := 0; err == nil; i++ {
		if response, err = stream.Receive(); errors.Is(err, io.EOF) != (i == 2) || err == nil && response.GetCardNumber() != fixture.Card {
			t.Fatalf("message %d: %v, %v", i, response, err)
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Error(err)
	}
}

func TestDirectRefusals(t *testing.T) {
	a := newApp(t)
	for _, test := range []struct {
		request *bankv1.TransferRequest
		code    connect.Code
		failure agent.Code
	}{
		{&bankv1.TransferRequest{To: "a2"}, connect.CodeInvalidArgument, agent.CodeInputInvalid},
		{&bankv1.TransferRequest{To: "a2", AmountCents: 500000}, connect.CodePermissionDenied, agent.CodePolicyDenied},
		{&bankv1.TransferRequest{To: "a2", AmountCents: 1, Tenant: "other"}, connect.CodePermissionDenied, agent.CodeForbidden},
	} {
		_, err := a.alice.Transfer(t.Context(), test.request)
		if got := detail(t, err, test.code).GetFailure().GetCode(); got != string(test.failure) {
			t.Errorf("%v: got %s", test.request, got)
		}
	}
	request := &bankv1.TransferRequest{To: "a2", AmountCents: 1, Tenant: "acme"}
	if _, err := bankClient(a.url, nil).Transfer(t.Context(), request); connect.CodeOf(err) != connect.CodeUnauthenticated {
		t.Errorf("without a token: %v", err)
	}
	if _, err := a.alice.Transfer(t.Context(), request); err != nil || len(a.service.Runs()) != 1 {
		t.Errorf("with the caller's own tenant: %v, runs %v", err, a.service.Runs())
	}
}

func TestDirectAppliesNoRuleForModels(t *testing.T) {
	file := testproto.File(t, `
		service S {
			// Update it.
			rpc Update(UpdateRequest) returns (Thing) {
				option (agent.v1.capability) = {side_effect: SIDE_EFFECT_WRITE risk: RISK_LOW expose: [SURFACE_DIRECT]};
			}
		}
		message UpdateRequest { Thing thing = 1; google.protobuf.FieldMask update_mask = 2; }
		message Thing { string name = 1; string key = 2 [(agent.v1.field).hidden = true, (buf.validate.field).string.max_len = 3]; }`)
	method := file.Services().Get(0).Methods().Get(0)
	spec := connect.Spec{Procedure: "/t.S/Update", Schema: method}
	direct := agentconnect.NewDirect(func(context.Context) (agent.Actor, error) { return fixture.Alice, nil })
	server := connect.NewServer(direct.Intercept)
	server.Register(connect.Method{Spec: spec, Handler: func(_ context.Context, _ connect.Spec, stream connect.ServerStream) error {
		return stream.Send(dynamicpb.NewMessage(method.Output()))
	}})
	files := new(protoregistry.Files)
	if err := files.RegisterFile(file); err != nil {
		t.Fatal(err)
	}
	direct.Bind(agenttest.New(t, agent.Config{Services: []agent.Service{{Descriptor: file.Services().Get(0), Files: files}}, Backend: agentconnect.Server(server)}).Runtime)
	client := connect.NewClient(connecthttp.NewTransport(http.DefaultClient, listen(t, mount(server))))
	update := func(text string) error {
		request := dynamicpb.NewMessage(method.Input())
		if err := protojson.Unmarshal([]byte(text), request); err != nil {
			t.Fatal(err)
		}
		return client.CallUnary(t.Context(), spec, request, dynamicpb.NewMessage(method.Output()))
	}
	if err := update(`{"thing":{"name":"n"}}`); err != nil {
		t.Errorf("without a mask: %v", err)
	}
	if violations := detail(t, update(`{"thing":{"key":"long"}}`), connect.CodeInvalidArgument).GetFailure().GetViolations(); violations[0].GetPath() != "thing.key" {
		t.Errorf("got %v", violations)
	}
}

func TestDirectKeepsTheHandlersError(t *testing.T) {
	a := newApp(t)
	for _, code := range []connect.Code{connect.CodeNotFound, connect.CodeInternal} {
		a.service.OnCall(failWith(connect.NewError(code, "as written")))
		_, err := a.alice.Transfer(t.Context(), &bankv1.TransferRequest{To: "a2", AmountCents: 1})
		if err == nil || err.Error() != code.String()+": as written" {
			t.Errorf("%s: got %v", code, err)
		}
	}
	_, err := a.alice.Transfer(t.Context(), &bankv1.TransferRequest{To: "a2", AmountCents: 1})
	if result := detail(t, err, connect.CodeUnknown); result.GetStatus() != "outcome-unknown" || result.GetInvocationId() == "" || len(a.service.Runs()) != 2 {
		t.Errorf("a repeat after an unclear error: %v", result)
	}
}

func TestDirectApprovalAndIdempotencyKey(t *testing.T) {
	a := newApp(t)
	client := bankClient(a.url, http.Header{"Authorization": {"Bearer alice"}, "Idempotency-Key": {"t1"}})
	request := &bankv1.TransferRequest{To: "a2", AmountCents: 64900}
	_, err := client.Transfer(t.Context(), request)
	a.bank.Decide(detail(t, err, connect.CodeFailedPrecondition).GetApproval().GetId(), true)
	for range 2 {
		if response, err := client.Transfer(t.Context(), request); err != nil || response.GetCardNumber() != fixture.Card {
			t.Fatalf("got %v, %v", response, err)
		}
	}
	if runs := a.service.Runs(); len(runs) != 1 || runs[0].Execution.InvocationID != "t1" {
		t.Errorf("runs %+v", runs)
	}
	_, err = client.Transfer(t.Context(), &bankv1.TransferRequest{To: "a3", AmountCents: 64900})
	detail(t, err, connect.CodeAborted)
}

func TestDirectHandlerMayOutliveItsRPC(t *testing.T) {
	a := newApp(t)
	release, done := make(chan struct{}), make(chan struct{})
	a.service.OnCall(func(ctx context.Context, _ *bankv1.Account) error {
		defer close(done)
		<-release
		info, _ := connect.CallInfoForServerContext(ctx)
		info.ResponseHeader().Set("X-Late", "1")
		return nil
	})
	_, err := a.alice.Wire(t.Context(), &bankv1.TransferRequest{To: "a2", AmountCents: 1})
	close(release)
	detail(t, err, connect.CodeUnknown)
	<-done
}
