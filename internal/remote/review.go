// Package remote is the client's side of a running server, for the command line:
// a person's reading of the journal, and an agent's wait for an approval.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"golang.org/x/sync/errgroup"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/gen/agent/v1/agentv1connect"
	"github.com/connect-agent/connect-agent/internal/outbound"
	"github.com/connect-agent/connect-agent/internal/wire"
)

const (
	pageSize = 500
	// workers bounds the requests that are under way at once.
	workers = 8
)

// Reviewer is a client of agent.v1.ApprovalService. A refusal by the service is
// an *agent.Error.
type Reviewer struct {
	client agentv1connect.ApprovalServiceClient
	header http.Header
}

// NewReviewer returns a client that sends a bearer token to the server at a base URL.
func NewReviewer(baseURL, token string) (*Reviewer, error) {
	if _, err := outbound.ParseURL(baseURL); err != nil {
		return nil, err
	}
	transport := connecthttp.NewTransport(outbound.NewClient(nil, false), strings.TrimRight(baseURL, "/"), connecthttp.WithReadMaxBytes(256<<20))
	return &Reviewer{agentv1connect.NewApprovalServiceClient(connect.NewClient(transport)), http.Header{"Authorization": {"Bearer " + token}}}, nil
}

func ask[Req, Res any](ctx context.Context, r *Reviewer, rpc func(context.Context, *Req) (*Res, error), request *Req) (*Res, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	ctx, attempt := outbound.Begin(ctx, r.header)
	response, err := rpc(ctx, request)
	switch refusal := wire.ReadError(err); {
	case err == nil:
		return response, nil
	case refusal != nil:
		return nil, refusal
	case attempt.Status() == http.StatusNotFound:
		return nil, errors.New("no approval service is at this URL; give the server's base URL, without /mcp or /approvals")
	}
	return nil, fmt.Errorf("the server gave no answer: %w", err)
}

// Approval returns the call behind an approval, with its input.
func (r *Reviewer) Approval(ctx context.Context, id string) (*agentv1.Invocation, error) {
	response, err := ask(ctx, r, r.client.GetApproval, &agentv1.GetApprovalRequest{ApprovalId: id})
	return response.GetInvocation(), err
}

// Decide approves or rejects a call.
func (r *Reviewer) Decide(ctx context.Context, id string, approve bool, comment string) (*agentv1.Invocation, error) {
	response, err := ask(ctx, r, r.client.DecideApproval, &agentv1.DecideApprovalRequest{ApprovalId: id, Approve: &approve, Comment: comment})
	return response.GetInvocation(), err
}

// Invocation returns a call with its input.
func (r *Reviewer) Invocation(ctx context.Context, key *agentv1.InvocationKey) (*agentv1.Invocation, error) {
	response, err := ask(ctx, r, r.client.GetInvocation, &agentv1.ApprovalServiceGetInvocationRequest{Key: key})
	return response.GetInvocation(), err
}

// Resolve settles an unknown outcome.
func (r *Reviewer) Resolve(ctx context.Context, key *agentv1.InvocationKey, happened bool, comment string) (*agentv1.Invocation, error) {
	response, err := ask(ctx, r, r.client.ResolveInvocation, &agentv1.ResolveInvocationRequest{Key: key, Happened: &happened, Comment: comment})
	return response.GetInvocation(), err
}

// Approvals returns the pages of a query, with each call's input, up to limit calls if that is not 0.
func (r *Reviewer) Approvals(ctx context.Context, query *agentv1.ListApprovalsRequest, limit uint) iter.Seq2[[]*agentv1.Invocation, error] {
	return pages(limit, &query.PageSize, &query.PageToken, func() ([]*agentv1.Invocation, string, error) {
		response, err := ask(ctx, r, r.client.ListApprovals, query)
		if err == nil {
			err = r.addInputs(ctx, response.GetInvocations())
		}
		return response.GetInvocations(), response.GetNextPageToken(), err
	})
}

func (r *Reviewer) addInputs(ctx context.Context, calls []*agentv1.Invocation) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, call := range calls {
		group.Go(func() error {
			whole, err := r.Approval(ctx, call.GetApproval().GetId())
			call.Input = whole.GetInput()
			return err
		})
	}
	return group.Wait()
}

// Invocations returns the pages of a query, up to limit calls if that is not 0.
func (r *Reviewer) Invocations(ctx context.Context, query *agentv1.ListInvocationsRequest, limit uint) iter.Seq2[[]*agentv1.Invocation, error] {
	return pages(limit, &query.PageSize, &query.PageToken, func() ([]*agentv1.Invocation, string, error) {
		response, err := ask(ctx, r, r.client.ListInvocations, query)
		return response.GetInvocations(), response.GetNextPageToken(), err
	})
}

// Audit returns the pages of a query, up to limit records if that is not 0.
func (r *Reviewer) Audit(ctx context.Context, query *agentv1.ListAuditRecordsRequest, limit uint) iter.Seq2[[]*agentv1.AuditRecord, error] {
	return pages(limit, &query.PageSize, &query.PageToken, func() ([]*agentv1.AuditRecord, string, error) {
		response, err := ask(ctx, r, r.client.ListAuditRecords, query)
		return response.GetRecords(), response.GetNextPageToken(), err
	})
}

// pages sets the size and the token of a query before each fetch. A page may be empty and not the last.
func pages[T any](limit uint, size *int32, token *string, fetch func() (page []T, next string, err error)) iter.Seq2[[]T, error] {
	return func(yield func([]T, error) bool) {
		for left := cmp.Or(limit, math.MaxUint); left > 0; {
			*size = int32(min(left, pageSize))
			page, next, err := fetch()
			page = page[:min(uint(len(page)), left)]
			if !yield(page, err) || err != nil || next == "" {
				return
			}
			left, *token = left-uint(len(page)), next
		}
	}
}
