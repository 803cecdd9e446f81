package agentconnect

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// The headers of an execution. Every value is percent-encoded.
const (
	headerPrefix     = "Connect-Agent-"
	headerActorID    = headerPrefix + "Actor-Id"
	headerActorKind  = headerPrefix + "Actor-Kind"
	headerTenant     = headerPrefix + "Tenant"
	headerRoles      = headerPrefix + "Roles"      // a JSON array
	headerAttributes = headerPrefix + "Attributes" // a JSON object
	headerSurface    = headerPrefix + "Surface"
	headerCapability = headerPrefix + "Capability"
	headerInvocation = headerPrefix + "Invocation-Id"
	headerEffectKey  = headerPrefix + "Effect-Key"
	headerApproval   = headerPrefix + "Approval" // a JSON object
)

// Trust returns the interceptor for a service behind [URL]. Beside one of the
// bearer tokens it believes the execution headers, so that later interceptors and
// the handler can use [agent.ExecutionFrom]. It refuses a request that has those
// headers without a token, and passes on any other untouched.
//
// Install it first. Several tokens allow a rotation, and an empty one matches nothing.
func Trust(tokens ...string) connect.ServerInterceptor {
	var digests [][sha256.Size]byte
	for _, token := range tokens {
		if token != "" {
			digests = append(digests, sha256.Sum256([]byte("Bearer "+token)))
		}
	}
	return func(next connect.ServerFunc) connect.ServerFunc {
		return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
			info, ok := connect.CallInfoForServerContext(ctx)
			if !ok || !claimsExecution(info.RequestHeader()) {
				return next(ctx, spec, stream)
			}
			got := sha256.Sum256([]byte(info.RequestHeader().Get("Authorization")))
			if !slices.ContainsFunc(digests, func(want [sha256.Size]byte) bool { return subtle.ConstantTimeCompare(got[:], want[:]) == 1 }) {
				return connect.NewError(connect.CodeUnauthenticated, "The service does not accept the agent backend's credential.")
			}
			execution, err := readExecution(info.RequestHeader())
			if err != nil {
				return connect.NewError(connect.CodeUnauthenticated, "The Connect-Agent headers are malformed.").WithCause(err)
			}
			execution.Procedure = spec.Procedure
			return next(confine(agent.WithExecution(ctx, execution), info), spec, stream)
		}
	}
}

func claimsExecution(header *connect.Header) bool {
	for name := range header.All() {
		if strings.HasPrefix(name, headerPrefix) {
			return true
		}
	}
	return false
}

func textHeaders(e *agent.Execution, surface *string) map[string]*string {
	return map[string]*string{
		headerActorID: &e.Actor.ID, headerActorKind: (*string)(&e.Actor.Kind), headerTenant: &e.Actor.Tenant,
		headerSurface: surface, headerCapability: &e.Capability, headerInvocation: &e.InvocationID, headerEffectKey: &e.EffectKey,
	}
}

func jsonHeaders(e *agent.Execution) map[string]any {
	return map[string]any{headerRoles: &e.Actor.Roles, headerAttributes: &e.Actor.Attributes, headerApproval: &e.Approval}
}

func writeExecution(header http.Header, e agent.Execution) {
	if e.Approval != nil {
		// Free text could outgrow what a proxy allows a header.
		short := *e.Approval
		short.Reasons, short.Comment = nil, ""
		e.Approval = &short
	}
	for name, text := range textHeaders(&e, new(e.Surface.String())) {
		if *text != "" {
			header.Set(name, url.PathEscape(*text))
		}
	}
	for name, value := range jsonHeaders(&e) {
		if data, _ := json.Marshal(value); string(data) != "null" { // Strings and times always encode.
			header.Set(name, url.PathEscape(string(data)))
		}
	}
}

func readExecution(header *connect.Header) (e agent.Execution, err error) {
	get := func(name string) string {
		text, problem := url.PathUnescape(header.Get(name))
		if len(header.Values(name)) > 1 {
			problem = errors.New(name + " is repeated")
		}
		err = errors.Join(err, problem)
		return text
	}
	var surface string
	for name, text := range textHeaders(&e, &surface) {
		*text = get(name)
	}
	for name, value := range jsonHeaders(&e) {
		if text := get(name); text != "" {
			err = errors.Join(err, json.Unmarshal([]byte(text), value))
		}
	}
	if e.Actor.ID == "" {
		err = errors.Join(err, errors.New(headerActorID+" is missing"))
	}
	e.Surface = agent.Surface(agentv1.Surface_value[surface])
	return e, err
}
