package agentgateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/gen/agent/v1/agentv1connect"
	"github.com/connect-agent/connect-agent/internal/outbound"
	"github.com/connect-agent/connect-agent/internal/wire"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// ClientConfig describes how a client reaches a gateway.
type ClientConfig struct {
	// Credentials returns the headers that identify the actor. It is required, and
	// is called for each request, with that request's context. Its error refuses the
	// request as unauthenticated, unless it is an [*agent.Error], and is not shown.
	Credentials func(context.Context) (http.Header, error)
	// HTTPClient sets TLS and proxies. Its redirect policy is ignored, and its
	// transport must not retry.
	HTTPClient *http.Client
	// Timeout bounds a request, and should exceed the gateway's budget. The default is 1 minute.
	Timeout time.Duration
	// Logger gets the causes that models are not shown. The default is [slog.Default].
	Logger *slog.Logger
}

// Bearer returns the [ClientConfig.Credentials] of a token that does not change.
func Bearer(token string) func(context.Context) (http.Header, error) {
	return func(context.Context) (http.Header, error) {
		return http.Header{"Authorization": {"Bearer " + token}}, nil
	}
}

// maxReplyBytes has room for thousands of descriptors with the largest schemas.
const maxReplyBytes = 256 << 20

// NewClient returns access to the gateways below a base URL, where each surface
// has its [Prefix]. It is safe for concurrent use, sends each request once, and
// passes on the trace context.
//
// If no answer comes to an Invoke or a Resume that may have arrived, the result is
// [agent.StatusOutcomeUnknown]. A request that never left is refused with
// [agent.CodeUnavailable]. [agent.Call.Progress] is never called, and
// [agent.Result.Messages] needs the response type to be known to this program.
func NewClient(baseURL string, config ClientConfig) (agent.Caller, error) {
	if _, err := outbound.ParseURL(baseURL); err != nil {
		return nil, fmt.Errorf("agentgateway.NewClient: %w", err)
	}
	if config.Credentials == nil || config.Timeout < 0 {
		return nil, errors.New("agentgateway.NewClient: ClientConfig.Credentials is required, and Timeout cannot be negative")
	}
	config.Timeout, config.Logger = cmp.Or(config.Timeout, time.Minute), cmp.Or(config.Logger, slog.Default())
	c := &client{config: config, gateways: map[agent.Surface]gateway{}}
	httpClient := outbound.NewClient(config.HTTPClient, false)
	for surface, prefix := range prefixes {
		transport := connecthttp.NewTransport(httpClient, strings.TrimRight(baseURL, "/")+prefix, connecthttp.WithReadMaxBytes(maxReplyBytes))
		c.gateways[surface] = agentv1connect.NewGatewayServiceClient(connect.NewClient(transport))
	}
	return c, nil
}

type gateway = agentv1connect.GatewayServiceClient

type client struct {
	config   ClientConfig
	gateways map[agent.Surface]gateway
}

func (c *client) Describe(ctx context.Context, surface agent.Surface, query agent.Query) ([]*agent.Descriptor, error) {
	response, failed := send(ctx, c, surface, gateway.Describe, describeRequest(surface, query))
	if failed != nil {
		return nil, failed.err
	}
	return each(response.Capabilities, readDescriptor), nil
}

func (c *client) Invoke(ctx context.Context, surface agent.Surface, call agent.Call) agent.Result {
	request, err := invokeRequest(surface, call)
	switch {
	case call.Next != nil:
		return agent.Refusal(&agent.Error{Code: agent.CodeInternal, Message: "Call.Next cannot cross a gateway."})
	case err != nil:
		return agent.Refusal(notText().err)
	}
	response, failed := send(ctx, c, surface, gateway.Invoke, request)
	result := effectResult(response.GetResult(), failed, call.ID)
	result.Messages = unpack(response.GetResult().GetMessages(), call.Input)
	return result
}

func (c *client) Resume(ctx context.Context, surface agent.Surface, approvalID string, within ...agent.Scope) agent.Result {
	request := &agentv1.ResumeRequest{Surface: surface, ApprovalId: approvalID, Within: each(within, scope)}
	response, failed := send(ctx, c, surface, gateway.Resume, request)
	return effectResult(response.GetResult(), failed, "")
}

func (c *client) Lookup(ctx context.Context, surface agent.Surface, invocationID string, wait time.Duration) agent.Result {
	wait = min(wait, c.config.Timeout/2) // The answer must come before the request is given up.
	request := &agentv1.GetInvocationRequest{Surface: surface, InvocationId: invocationID, Wait: wire.Duration(wait)}
	response, failed := send(ctx, c, surface, gateway.GetInvocation, request)
	return reportResult(response.GetResult(), failed, invocationID)
}

func (c *client) Withdraw(ctx context.Context, surface agent.Surface, approvalID string) agent.Result {
	response, failed := send(ctx, c, surface, gateway.Withdraw, &agentv1.WithdrawRequest{Surface: surface, ApprovalId: approvalID})
	return reportResult(response.GetResult(), failed, "")
}

// effectResult is the result of a request that can run a handler.
func effectResult(m *agentv1.Result, failed *failure, invocationID string) agent.Result {
	if failed != nil && failed.unclear {
		return agent.Result{Status: agent.StatusOutcomeUnknown, InvocationID: invocationID}
	}
	return reportResult(m, failed, invocationID)
}

// reportResult is the result of a request that is safe to send again.
func reportResult(m *agentv1.Result, failed *failure, invocationID string) agent.Result {
	if failed != nil {
		return agent.Refusal(failed.err)
	}
	result := wire.ReadResult(m)
	switch status := result.Status; {
	case status == agent.StatusCompleted, status == agent.StatusOutcomeUnknown,
		status == agent.StatusApprovalRequired && result.Approval != nil,
		(status == agent.StatusFailed || status == agent.StatusCancelled) && result.Error != nil:
		return result
	}
	return agent.Result{Status: agent.StatusOutcomeUnknown, InvocationID: invocationID}
}
