package agentconnect_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	connectv1 "connectrpc.com/connect"
	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1connect"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
)

// v1Bank serves the bank with Connect v1, inside middleware that answers in plain text.
func v1Bank(s *fixture.Service, options ...connectv1.HandlerOption) http.Handler {
	mux := http.NewServeMux()
	handleV1(mux, bankv1connect.BankServiceGetAccountProcedure, s.GetAccount, options)
	handleV1(mux, bankv1connect.BankServiceTransferProcedure, s.Transfer, options)
	handleV1(mux, bankv1connect.BankServiceWireProcedure, s.Wire, options)
	const list = bankv1connect.BankServiceListAccountsProcedure
	mux.Handle(list, connectv1.NewServerStreamHandlerSimple(list,
		func(ctx context.Context, r *bankv1.ListAccountsRequest, stream *connectv1.ServerStream[bankv1.Account]) error {
			for i := range r.GetCount() {
				response, err := s.Transfer(ctx, &bankv1.TransferRequest{To: string('0' + i%10), Memo: r.GetMemo()})
				if err != nil {
					return asV1(err)
				}
				if err := stream.Send(response); err != nil {
					return err
				}
			}
			return nil
		}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get("Authorization") {
		case "":
			http.Error(w, "secret", http.StatusUnauthorized)
		case "Bearer banned":
			http.Error(w, "secret", http.StatusForbidden)
		default:
			mux.ServeHTTP(w, r)
		}
	})
}

func handleV1[Req any](mux *http.ServeMux, procedure string, rpc func(context.Context, *Req) (*bankv1.Account, error), options []connectv1.HandlerOption) {
	mux.Handle(procedure, connectv1.NewUnaryHandlerSimple(procedure, func(ctx context.Context, r *Req) (*bankv1.Account, error) {
		response, err := rpc(ctx, r)
		return response, asV1(err)
	}, options...))
}

func asV1(err error) error {
	if own, ok := errors.AsType[*connect.Error](err); ok && !own.IsRemote() {
		return connectv1.NewError(connectv1.Code(own.Code()), errors.New(own.Message()))
	}
	return err
}

func markOwnErrors(next connectv1.UnaryFunc) connectv1.UnaryFunc {
	return func(ctx context.Context, request connectv1.AnyRequest) (connectv1.AnyResponse, error) {
		response, err := next(ctx, request)
		if failure, ok := errors.AsType[*connectv1.Error](err); ok {
			failure.Meta().Set(agentconnect.OwnErrorHeader, "true")
		}
		return response, err
	}
}

func TestV1ErrorThatIsPassedOn(t *testing.T) {
	downstream := new(fixture.Service)
	downstream.OnCall(failWith(connect.NewError(connect.CodeNotFound, "secret")))
	url := listen(t, mount(downstream.Server())) + bankv1connect.BankServiceGetAccountProcedure

	for name, options := range map[string][]connectv1.HandlerOption{
		"unmarked": nil,
		"marked":   {connectv1.WithInterceptors(connectv1.UnaryInterceptorFunc(markOwnErrors))},
	} {
		t.Run(name, func(t *testing.T) {
			service := new(fixture.Service)
			bank := bankOn(t, agentconnect.Handler(v1Bank(service, options...)))
			client := connectv1.NewClient[bankv1.GetAccountRequest, bankv1.Account](fixture.Client(fixture.Alice.Credentials), url)
			passOn := func(ctx context.Context, _ *bankv1.Account) error {
				_, err := client.CallUnary(ctx, connectv1.NewRequest(&bankv1.GetAccountRequest{}))
				return err
			}
			service.OnCall(passOn)
			want(t, call(bank, "bank.transfer", transfer), agent.StatusOutcomeUnknown, "")
			if result := call(bank, "bank.get_account", account); strings.Contains(string(result.JSON()), "secret") {
				t.Errorf("the downstream message was shown: %s", result.JSON())
			}

			service.OnCall(func(ctx context.Context, response *bankv1.Account) error {
				_ = passOn(ctx, response)
				return connect.NewError(connect.CodeNotFound, "no such account")
			})
			result := call(bank, "bank.get_account", account)
			if shown := result.Error.Message == "no such account"; shown != (options != nil) {
				t.Errorf("got %s", result.JSON())
			}
		})
	}
}

func TestMiddlewareTextIsNotShown(t *testing.T) {
	bank := bankOn(t, agentconnect.Handler(v1Bank(new(fixture.Service))))
	result := bank.Call(fixture.Banned, agent.SurfaceTools, "bank.get_account", account)
	if want(t, result, agent.StatusFailed, agent.CodeForbidden); result.Error.Message != "403 Forbidden" {
		t.Errorf("got %s", result.JSON())
	}
}
