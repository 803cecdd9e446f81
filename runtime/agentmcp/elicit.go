package agentmcp

import (
	"context"
	"crypto/sha256"
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenttool"
)

// elicitationKey names our one input request, and the client's response to it.
const elicitationKey = "approval"

// shouldElicit offers the console once for a call, and not again to a model that asks after it.
func (r *toolCall) shouldElicit(result agent.Result) bool {
	return r.opensURLs && r.state == "" && r.name != agenttool.ResumeTool &&
		result.State == agent.StateAwaiting && strings.Contains(result.Approval.URL, "://")
}

func (r *toolCall) elicitation(result agent.Result) answer {
	a := result.Approval
	return answer{
		elicit: &mcp.ElicitParams{
			Mode: "url", URL: a.URL,
			Message: "A person must approve this call in the console: " + strings.Join(a.Reasons, "; "),
		},
		state: r.stateFor(a.ID, result.InvocationID),
	}
}

// stateFor names the call that waits. It needs no secret, because it grants no more
// than approvals_resume does. Its checksum keeps a client that mixes up two
// requests from taking the result of one for that of the other.
func (r *toolCall) stateFor(approvalID, invocationID string) string {
	// A client may encode the arguments anew. If they are absent, they stay empty.
	arguments := slices.Clone(r.arguments)
	_ = arguments.Format(jsontext.ReorderRawObjects(true), jsontext.PreserveRawStrings(false))
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %s", approvalID, invocationID, r.name, arguments))
	return fmt.Sprintf("%s.%s.%x", approvalID, invocationID, sum[:16])
}

// proceed answers a client that comes back from an elicitation. What it says
// changes only how long the call waits for the person. The call is resumed and
// never made again, so it runs once however often the client comes back.
func (s *server) proceed(ctx context.Context, caller agent.Caller, request *toolCall) (agent.Result, *jsonrpc.Error) {
	approvalID, rest, _ := strings.Cut(request.state, ".")
	invocationID, _, _ := strings.Cut(rest, ".")
	if request.state != request.stateFor(approvalID, invocationID) {
		return agent.Result{}, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "The requestState was not issued for this call."}
	}
	if request.opened {
		caller.Lookup(ctx, agent.SurfaceMCP, invocationID, s.config.ApprovalWait)
	}
	return caller.Resume(ctx, agent.SurfaceMCP, approvalID, s.config.Scope), nil
}

func opensURLs(capabilities *mcp.ClientCapabilities) bool {
	return capabilities != nil && capabilities.Elicitation != nil && capabilities.Elicitation.URL != nil
}

func accepted(response mcp.InputResponse) bool {
	result, _ := response.(*mcp.ElicitResult)
	return result != nil && result.Action == "accept"
}
