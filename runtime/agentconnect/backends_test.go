package agentconnect_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectinprocess"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1agent"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1connect"
	"github.com/connect-agent/connect-agent/internal/testproto"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
)

const (
	account  = `{"account_id":"a1"}`
	transfer = `{"to":"a2","amount_cents":100}`
	token    = "backend-token"
)

func mount(server *connect.Server) *http.ServeMux {
	mux := http.NewServeMux()
	connecthttp.Mount(mux, server)
	return mux
}

// listen serves HTTP/1 and h2c.
func listen(t *testing.T, handler http.Handler) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

// bankOn leaves out the atomic capability, which a URL cannot serve.
func bankOn(t *testing.T, backend agent.Backend, configure ...func(*agent.Config)) *fixture.Bank {
	return fixture.New(t, append(configure, func(config *agent.Config) {
		config.Backend = backend
		config.Only.IDs = []string{"bank.get_account", "bank.transfer", "bank.wire", "bank.list_accounts"}
	})...)
}

func call(bank *fixture.Bank, capability, arguments string) agent.Result {
	return bank.Call(fixture.Alice, agent.SurfaceTools, capability, arguments)
}

func want(t *testing.T, result agent.Result, status agent.Status, code agent.Code) {
	t.Helper()
	if result.Status != status || code != "" && result.Error.Code != code {
		t.Fatalf("want %s %s, got %s", status, code, result.JSON())
	}
}

func failWith(err error) fixture.Hook {
	return func(context.Context, *bankv1.Account) error { return err }
}

type backendOf func(*testing.T, *fixture.Service) agent.Backend

func remote(grpc bool) backendOf {
	return func(t *testing.T, s *fixture.Service) agent.Backend {
		return agentconnect.URL(listen(t, mount(s.Server(agentconnect.Trust(token)))), agentconnect.URLConfig{GRPC: grpc, Token: token})
	}
}

var backends = map[string]backendOf{
	"server":     func(_ *testing.T, s *fixture.Service) agent.Backend { return agentconnect.Server(s.Server()) },
	"handler":    func(_ *testing.T, s *fixture.Service) agent.Backend { return agentconnect.Handler(mount(s.Server())) },
	"handler v1": func(_ *testing.T, s *fixture.Service) agent.Backend { return agentconnect.Handler(v1Bank(s)) },
	"connect":    remote(false),
	"grpc":       remote(true),
}

func onEach(t *testing.T, test func(*testing.T, *fixture.Service, *fixture.Bank), names ...string) {
	for name, backend := range backends {
		if len(names) == 0 || slices.Contains(names, name) {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				service := new(fixture.Service)
				test(t, service, bankOn(t, backend(t, service)))
			})
		}
	}
}

func TestHandlerSeesTheApprovedCall(t *testing.T) {
	onEach(t, func(t *testing.T, service *fixture.Service, bank *fixture.Bank) {
		pending := call(bank, "bank.transfer", `{"to":"a2","amount_cents":64900}`)
		bank.Decide(pending.Approval.ID, true)
		result := bank.Resume(fixture.Alice, agent.SurfaceTools, pending)
		want(t, result, agent.StatusCompleted, "")
		if output := string(result.Output); !strings.Contains(output, "64900") || strings.Contains(output, fixture.Card) {
			t.Errorf("output %s", output)
		}
		run := service.Runs()[0]
		e := run.Execution
		if run.Request.(*bankv1.TransferRequest).GetTenant() != "acme" || e.Actor.ID != "alice" || e.Actor.Credentials != nil ||
			e.Surface != agent.SurfaceTools || e.Capability != "bank.transfer" || e.Procedure != bankv1connect.BankServiceTransferProcedure ||
			e.InvocationID != result.InvocationID || e.EffectKey == "" || e.Approval.ID != pending.Approval.ID || e.Approval.DecidedBy != "manager" {
			t.Errorf("the handler saw %+v", run)
		}
	})
}

func TestStreams(t *testing.T) {
	onEach(t, func(t *testing.T, _ *fixture.Service, bank *fixture.Bank) {
		for _, count := range []int{0, 3} {
			result := call(bank, "bank.list_accounts", fmt.Sprintf(`{"count":%d}`, count))
			want(t, result, agent.StatusCompleted, "")
			if got := strings.Count(string(result.Output), "account_id"); got != count {
				t.Errorf("want %d messages, got %s", count, result.Output)
			}
		}
		endless := fmt.Sprintf(`{"count":2000000000,"memo":%q}`, strings.Repeat("x", 100_000))
		want(t, call(bank, "bank.list_accounts", endless), agent.StatusFailed, agent.CodeOutputTooLarge)
	})
	onEach(t, func(t *testing.T, service *fixture.Service, bank *fixture.Bank) {
		service.OnCall(func(_ context.Context, response *bankv1.Account) error {
			if response.GetAccountId() == "2" {
				return connect.NewError(connect.CodeOutOfRange, "only two")
			}
			return nil
		})
		want(t, call(bank, "bank.list_accounts", `{"count":3}`), agent.StatusFailed, agent.CodeInputInvalid)
	})
}

func TestErrorClasses(t *testing.T) {
	refusals := map[connect.Code]agent.Code{
		connect.CodeInvalidArgument: agent.CodeInputInvalid, connect.CodeOutOfRange: agent.CodeInputInvalid,
		connect.CodePermissionDenied: agent.CodeForbidden, connect.CodeUnauthenticated: agent.CodeUnauthenticated,
		connect.CodeNotFound: agent.CodeExecutionFailed, connect.CodeAlreadyExists: agent.CodeExecutionFailed,
		connect.CodeFailedPrecondition: agent.CodeExecutionFailed, connect.CodeAborted: agent.CodeExecutionFailed,
		connect.CodeUnimplemented: agent.CodeExecutionFailed,
	}
	onEach(t, func(t *testing.T, service *fixture.Service, bank *fixture.Bank) {
		concealed := []error{
			errors.New("secret"),
			connect.NewError(connect.CodeNotFound, "secret").WithRemote(),
			&agent.Error{Code: agent.CodeUnavailable, Message: "secret"},
		}
		for code := connect.CodeCanceled; code <= connect.CodeUnauthenticated; code++ {
			if refusals[code] == "" {
				concealed = append(concealed, connect.NewError(code, "secret"))
				continue
			}
			service.OnCall(failWith(fmt.Errorf("secret: %w", connect.NewError(code, "not today").WithCause(errors.New("secret")))))
			result := call(bank, "bank.transfer", transfer)
			want(t, result, agent.StatusFailed, refusals[code])
			if result.Error.Message != "not today" {
				t.Errorf("%s: %s", code, result.JSON())
			}
		}
		for i, err := range concealed {
			service.OnCall(failWith(err))
			want(t, call(bank, "bank.transfer", fmt.Sprintf(`{"to":"a2","amount_cents":%d}`, i+1)), agent.StatusOutcomeUnknown, "")
			read := call(bank, "bank.get_account", account)
			if want(t, read, agent.StatusFailed, agent.CodeExecutionFailed); strings.Contains(string(read.JSON()), "secret") {
				t.Errorf("%v: %s", err, read.JSON())
			}
		}
	})
}

func TestInProcess(t *testing.T) {
	type key struct{}
	onEach(t, func(t *testing.T, service *fixture.Service, bank *fixture.Bank) {
		want(t, bank.Call(fixture.Banned, agent.SurfaceTools, "bank.transfer", transfer), agent.StatusFailed, agent.CodeForbidden)
		want(t, bank.Call(agent.Actor{ID: "x", Tenant: "acme"}, agent.SurfaceTools, "bank.list_accounts", `{}`), agent.StatusFailed, agent.CodeUnauthenticated)
		if len(service.Runs()) != 0 {
			t.Fatal("a handler ran although the application refused")
		}

		service.OnCall(func(ctx context.Context, response *bankv1.Account) error {
			if _, ok := ctx.Deadline(); ok {
				response.Memo, _ = ctx.Value(key{}).(string)
			}
			return nil
		})
		ctx := context.WithValue(t.Context(), key{}, "from the caller")
		result := bank.Runtime.As(fixture.Alice).Invoke(ctx, agent.SurfaceTools, agent.Call{Capability: "bank.get_account", Arguments: []byte(account)})
		if !strings.Contains(string(result.Output), "from the caller") {
			t.Errorf("the handler lacked the caller's values or a deadline: %s", result.JSON())
		}

		service.OnCall(func(context.Context, *bankv1.Account) error { panic("secret") })
		want(t, call(bank, "bank.get_account", account), agent.StatusFailed, agent.CodeInternal)
		want(t, call(bank, "bank.list_accounts", `{"count":1}`), agent.StatusFailed, agent.CodeInternal)
		want(t, call(bank, "bank.transfer", transfer), agent.StatusOutcomeUnknown, "")
	}, "server", "handler", "handler v1")
}

func TestLateResultSettles(t *testing.T) {
	onEach(t, func(t *testing.T, service *fixture.Service, bank *fixture.Bank) {
		release := make(chan struct{})
		service.OnCall(func(context.Context, *bankv1.Account) error { <-release; return nil })
		result := call(bank, "bank.wire", transfer)
		close(release)
		want(t, result, agent.StatusOutcomeUnknown, "")
		want(t, bank.Runtime.As(fixture.Alice).Lookup(t.Context(), agent.SurfaceTools, result.InvocationID, 10*time.Second), agent.StatusCompleted, "")
	}, "server", "handler", "handler v1")
}

func TestNestedRPCHasNoExecution(t *testing.T) {
	onEach(t, func(t *testing.T, service *fixture.Service, bank *fixture.Bank) {
		inner := new(fixture.Service)
		server := connect.NewServer()
		bankv1connect.RegisterBankServiceHandler(server, inner)
		client := bankv1connect.NewBankServiceClient(connect.NewClient(connectinprocess.New(server)))
		service.OnCall(func(ctx context.Context, _ *bankv1.Account) error {
			_, err := client.Transfer(ctx, &bankv1.TransferRequest{})
			return err
		})
		want(t, call(bank, "bank.transfer", transfer), agent.StatusCompleted, "")
		if e := inner.Runs()[0].Execution; e.EffectKey != "" || e.Actor.ID != "" {
			t.Errorf("the nested RPC saw %+v", e)
		}
	})
}

func TestDynamicDescriptors(t *testing.T) {
	files, err := protodesc.NewFiles(testproto.Set(t, map[string]string{"t.proto": `syntax = "proto3"; import "bank/v1/bank.proto";`}))
	if err != nil {
		t.Fatal(err)
	}
	desc, err := files.FindDescriptorByName("bank.v1.BankService")
	if err != nil {
		t.Fatal(err)
	}
	for name, backend := range backends {
		t.Run(name, func(t *testing.T) {
			bank := bankOn(t, backend(t, new(fixture.Service)), func(config *agent.Config) {
				config.Services[0].Descriptor, config.Services[0].Files = desc.(protoreflect.ServiceDescriptor), files
			})
			if result := call(bank, "bank.get_account", account); !strings.Contains(string(result.Output), `"a1"`) {
				t.Errorf("got %s", result.JSON())
			}
		})
	}
}

func TestServerHandlerGetsACopy(t *testing.T) {
	input := &bankv1.GetAccountRequest{AccountId: "a1"}
	server := connect.NewServer()
	server.Register(connect.Method{
		Spec: connect.Spec{Procedure: bankv1connect.BankServiceGetAccountProcedure},
		Handler: func(_ context.Context, _ connect.Spec, stream connect.ServerStream) error {
			var request bankv1.GetAccountRequest
			err := stream.Receive(&request)
			request.AccountId = "changed"
			return err
		},
	})
	method := bankv1.File_bank_v1_bank_proto.Services().Get(0).Methods().ByName("GetAccount")
	if err := agentconnect.Server(server).Call(t.Context(), &agent.Procedure{Method: method, Input: input}); err != nil || input.GetAccountId() != "a1" {
		t.Errorf("input %v, error %v", input, err)
	}
}

func TestBadWiringFailsAtStartUp(t *testing.T) {
	const local = "http://127.0.0.1:1" // Never dialled.
	for _, test := range []struct {
		backend agent.Backend
		want    string
	}{
		{agentconnect.Server(connect.NewServer()), "/bank.v1.BankService/Transfer is not registered"},
		{agentconnect.Server(nil), "is not registered"},
		{agentconnect.Handler(http.NewServeMux()), "no route for /bank.v1.BankService/Transfer"},
		{agentconnect.Handler(nil), "no handler"},
		{agentconnect.URL(local, agentconnect.URLConfig{}), "bank.book: it is atomic"},
		{agentconnect.URL("localhost:1", agentconnect.URLConfig{}), "must be http://"},
		{agentconnect.URL("http://user:secret@127.0.0.1:1", agentconnect.URLConfig{}), "no user"},
		{agentconnect.URL(local, agentconnect.URLConfig{Token: "secret\n"}), "line break"},
	} {
		_, err := agent.New(agent.Config{
			Services: []agent.Service{bankv1agent.BankService}, Backend: test.backend, Store: struct{ agent.Store }{},
		})
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("want %q, got %v", test.want, err)
		}
	}
}
