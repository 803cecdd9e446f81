// Package callctx carries what backends and surfaces tell the runtime about one
// call, and what users have no reason to.
package callctx

import (
	"context"
	"time"
)

type (
	ownerKey  struct{}
	budgetKey struct{}
	logKey    struct{}
)

// Confine limits the execution in ctx to the contexts for which owns is true. A
// nested RPC inherits the values of its caller's context, and only the backend
// can tell the two apart. A nil owns lifts the limit.
func Confine(ctx context.Context, owns func(context.Context) bool) context.Context {
	return context.WithValue(ctx, ownerKey{}, owns)
}

// Owns reports whether the execution in ctx is that of the RPC which ctx serves.
func Owns(ctx context.Context) bool {
	owns, _ := ctx.Value(ownerKey{}).(func(context.Context) bool)
	return owns == nil || owns(ctx)
}

// WithBudget sets a time by which a handler must end. Unlike a context's
// deadline, it also binds a write that has been detached from its caller.
func WithBudget(ctx context.Context, end time.Time) context.Context {
	return context.WithValue(ctx, budgetKey{}, end)
}

// Fit shortens a timeout to the budget in ctx, if there is one.
func Fit(ctx context.Context, timeout time.Duration) time.Duration {
	if end, ok := ctx.Value(budgetKey{}).(time.Time); ok {
		return min(timeout, time.Until(end))
	}
	return timeout
}

// WithLog says where [Explain] sends a cause.
func WithLog(ctx context.Context, log func(cause error)) context.Context {
	return context.WithValue(ctx, logKey{}, log)
}

// Explain logs why a request never left, which the error for its caller must not say.
func Explain(ctx context.Context, cause error) {
	if log, ok := ctx.Value(logKey{}).(func(error)); ok {
		log(cause)
	}
}
