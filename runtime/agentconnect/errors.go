package agentconnect

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"connectrpc.com/connect/v2"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// refusals are the codes with which a handler says that it did nothing. They lack
// resource_exhausted, which Connect also gives for a reply that is too large.
var refusals = map[connect.Code]agent.Code{
	connect.CodeInvalidArgument:    agent.CodeInputInvalid,
	connect.CodeOutOfRange:         agent.CodeInputInvalid,
	connect.CodePermissionDenied:   agent.CodeForbidden,
	connect.CodeUnauthenticated:    agent.CodeUnauthenticated,
	connect.CodeNotFound:           agent.CodeExecutionFailed,
	connect.CodeAlreadyExists:      agent.CodeExecutionFailed,
	connect.CodeFailedPrecondition: agent.CodeExecutionFailed,
	connect.CodeAborted:            agent.CodeExecutionFailed,
	connect.CodeUnimplemented:      agent.CodeExecutionFailed,
}

// verdict turns an error that is known to be the procedure's own answer into what
// a backend returns.
func verdict(err error) error {
	answer, _ := errors.AsType[*connect.Error](err)
	code, refused := refusals[answer.Code()]
	if !refused {
		return concealed(err)
	}
	return &agent.Error{
		Code:    code,
		Message: cmp.Or(answer.Message(), "The service refused the call: "+answer.Code().String()+"."),
	}
}

// handlerVerdict is verdict for what a handler in this process returned, which
// may be the answer of a call that it made in turn.
func handlerVerdict(err error) error {
	if err == nil {
		return nil
	}
	if answer, _ := errors.AsType[*connect.Error](err); answer.IsRemote() {
		return concealed(err)
	}
	return verdict(err)
}

// concealed wraps err, so that not even an [*agent.Error] from a nested call
// passes for a refusal. The log gets the cause, which a Connect error does not print.
func concealed(err error) error {
	if answer, _ := errors.AsType[*connect.Error](err); answer.Unwrap() != nil {
		return fmt.Errorf("%w (cause: %w)", err, answer.Unwrap())
	}
	return fmt.Errorf("%w", err)
}

// wireVerdict is verdict for what a client received. The client makes errors of
// its own about a reply that it cannot read, with the codes of a refusal.
func wireVerdict(err error) error {
	if err == nil {
		return nil
	}
	answer, _ := errors.AsType[*connect.Error](err)
	miscounted := answer.Code() == connect.CodeUnimplemented && strings.HasPrefix(answer.Message(), "unary ")
	if miscounted || answer.Unwrap() != nil {
		return concealed(err)
	}
	return verdict(err)
}
