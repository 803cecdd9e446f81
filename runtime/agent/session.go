package agent

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/rule"
)

// As returns the actor's access to the runtime. It is cheap: call it for each
// request, with the credentials of that request.
func (rt *Runtime) As(actor Actor) Caller {
	s := &session{rt: rt, actor: actor, credentials: actor.Credentials}
	s.actor.Kind, s.actor.Credentials = cmp.Or(actor.Kind, ActorUser), nil
	s.message = &agentv1.Actor{
		Id: actor.ID, Kind: string(s.actor.Kind), Tenant: actor.Tenant, Roles: actor.Roles, Attributes: actor.Attributes,
	}
	return s
}

type session struct {
	rt          *Runtime
	actor       Actor
	credentials http.Header
	// message is the actor as CEL reads it.
	message *agentv1.Actor
}

func (s *session) Invoke(ctx context.Context, surface Surface, request Call) Result {
	return (&call{session: s, surface: surface, verb: invoke, request: request}).serve(ctx)
}

func (s *session) Resume(ctx context.Context, surface Surface, approvalID string, within ...Scope) Result {
	return (&call{session: s, surface: surface, verb: resume, ref: &Ref{ApprovalID: approvalID}, within: within}).serve(ctx)
}

func (s *session) Withdraw(ctx context.Context, surface Surface, approvalID string) Result {
	return (&call{session: s, surface: surface, verb: withdraw, ref: &Ref{ApprovalID: approvalID}}).serve(ctx)
}

func (s *session) Lookup(ctx context.Context, surface Surface, invocationID string, wait time.Duration) Result {
	ref := &Ref{Key: s.key(surface, invocationID)}
	return (&call{session: s, surface: surface, verb: lookup, ref: ref, wait: wait}).serve(ctx)
}

func (s *session) key(surface Surface, invocationID string) Key {
	return Key{Tenant: s.actor.Tenant, ActorID: s.actor.ID, Surface: surface, InvocationID: invocationID}
}

func (s *session) authenticated(ctx context.Context) *Error {
	if err := s.actor.check(); err != nil {
		s.rt.log.WarnContext(ctx, "agent: a request has no usable actor", "cause", err)
		return failure(CodeUnauthenticated, "The caller is not authenticated.")
	}
	return nil
}

func (s *session) question(surface Surface, c *capability, input proto.Message) *question {
	return &question{
		Actor: s.actor, Surface: surface, Capability: c.public, input: input,
		vars: rule.Vars{Input: input, Actor: s.message, Surface: surface},
	}
}
