package remote

import (
	"context"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Await waits until the call behind an approval-required result is decided, runs
// it if it is approved, and returns what came of it. It outlasts a restart of the
// server. If ctx ends first, the approval stays open and the result is returned as it is.
func Await(ctx context.Context, caller agent.Caller, surface agent.Surface, result agent.Result) agent.Result {
	for result.Status == agent.StatusApprovalRequired {
		pause := time.After(time.Second)
		var next agent.Result
		if result.State == agent.StateApproved {
			if next = caller.Resume(ctx, surface, result.Approval.ID); next.Status == agent.StatusOutcomeUnknown {
				next.InvocationID = result.InvocationID
			}
			if !next.Refused {
				return next
			}
		} else {
			next = caller.Lookup(ctx, surface, result.InvocationID, 20*time.Second)
		}
		switch {
		case !next.Refused:
			if result = next; result.State != agent.StateAwaiting {
				continue
			}
		case ctx.Err() != nil:
			return result
		case !next.Error.Retryable || time.Now().After(result.Approval.ExpiresAt):
			return next
		}
		select {
		case <-pause:
		case <-ctx.Done():
			return result
		}
	}
	return result
}
