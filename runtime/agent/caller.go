package agent

import (
	"context"
	"encoding/json"
	"time"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/shape"
)

// Caller is one actor's access to capabilities: in this process from
// [Runtime.As], or from a gateway client. Every method runs every check afresh,
// and is safe for concurrent use.
type Caller interface {
	// Describe lists, by id, the capabilities that the actor can see. It returns
	// all of them or an [*Error], never a part.
	Describe(ctx context.Context, surface Surface, query Query) ([]*Descriptor, error)
	// Invoke requests a capability. Repeating a [Call.ID] gives the stored result,
	// or runs the call if it has been approved since.
	Invoke(ctx context.Context, surface Surface, call Call) Result
	// Resume runs an approved call, once, on its stored input. In any other state
	// it reports what has become of the call. Like [Call.Scope], a scope conceals
	// the call of any capability outside it.
	Resume(ctx context.Context, surface Surface, approvalID string, within ...Scope) Result
	// Lookup reports on an effectful or gated call and never runs it. While the
	// call is awaiting, running or unknown, it waits up to wait for a change.
	Lookup(ctx context.Context, surface Surface, invocationID string, wait time.Duration) Result
	// Withdraw takes back a call that is awaiting or approved, and reports on it.
	Withdraw(ctx context.Context, surface Surface, approvalID string) Result
}

// Call is a request for a capability.
type Call struct {
	// Capability is an id or a tool name.
	Capability string
	// Arguments is the JSON object that the model wrote, in Dialect. It is not
	// read after Invoke has returned.
	Arguments json.RawMessage
	Dialect   Dialect
	// Input is the request as a message, in place of Arguments and Bound. It is copied.
	// An [agentv1.TypedMessage] stands for the message that it holds.
	Input proto.Message
	// Bound is a JSON object with the bound fields of a contextual capability.
	Bound json.RawMessage

	// ID makes a repeated call safe: the same id and request give the stored
	// result, and another request conflicts. It is at most 256 bytes of printable
	// text. Without one, the call joins an identical one that is still open.
	ID string
	// CorrelationID groups the calls of one run in the audit trail.
	CorrelationID string
	// Contract, if set, must equal the capability's [Descriptor.Contract].
	Contract string
	// Scope conceals every capability outside it.
	Scope Scope
	// Progress hears how many messages a server stream has sent. It is called
	// from one goroutine at a time, and never after Invoke has returned.
	Progress func(messages int)
	// Next is for an interceptor that governs the application's own clients, on
	// [SurfaceDirect]. It stands in for the runtime's backend. No model is
	// involved, so Input may set hidden fields, only protovalidate judges it, and
	// [Result.Messages] are whole. A from field with another's value is refused.
	Next Backend
}

// Dialect names the JSON Schema that one provider accepts. The empty dialect is [DialectMCP].
type Dialect = shape.Dialect

// The dialects.
const (
	DialectMCP             = shape.MCP
	DialectOpenAI          = shape.OpenAI
	DialectOpenAIStrict    = shape.OpenAIStrict
	DialectAnthropic       = shape.Anthropic
	DialectAnthropicStrict = shape.AnthropicStrict
	DialectGemini          = shape.Gemini
)

// Schemas says which schemas a [Descriptor] carries.
type Schemas uint8

// The choices of schemas.
const (
	InputSchemas Schemas = iota
	InputAndOutputSchemas
	NoSchemas
)

// Query asks for descriptors. The zero value asks for all, with input schemas for MCP.
type Query struct {
	Scope   Scope
	Dialect Dialect
	Schemas Schemas
	// Part names a message within the input. Only capabilities that have it are
	// listed, with its schema as their InputSchema.
	Part string
}

// Descriptor is what a model is told of a capability. Descriptors are shared
// between callers: do not modify one.
type Descriptor struct {
	ID          string
	ToolName    string
	Title       string
	Description string
	SideEffect  agentv1.SideEffect
	Risk        agentv1.Risk
	Tags        []string
	// Contract changes when the messages, their rules or the meaning do.
	Contract        string
	MayNeedApproval bool
	Idempotent      bool
	Atomic          bool
	// Streams is set for a server stream, whose output is {"messages": [...]}.
	Streams bool
	// Contextual capabilities are offered only while a page binds them, and take
	// the Bound fields from it.
	Contextual bool
	Bound      []string

	InputSchema  json.RawMessage
	OutputSchema json.RawMessage
	// Collapsed names the parts left open in InputSchema. See [Query.Part].
	Collapsed []string
}
