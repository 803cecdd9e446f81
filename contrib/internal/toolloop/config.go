// Package toolloop is all of a model's tool loop that is the same for every
// provider. An adapter only translates its SDK's types to and from these.
package toolloop

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agenttool"
)

// Config describes one run of a model on behalf of one actor. It holds no state.
type Config struct {
	// Caller is the actor's access, from [agent.Runtime.As] or a gateway client. It is required.
	Caller agent.Caller
	// RunID names the conversation, and groups its calls in the audit trail. It is
	// required to run calls. Keep it across a restart, and never use it for another conversation.
	RunID string
	// Strict has the provider hold the model to the schemas. Gemini has no such mode.
	Strict bool
	// Scope conceals every capability outside it.
	Scope agent.Scope
	// Search offers three tools that find, describe and call capabilities, in place of one for each.
	Search bool
	// Parallel bounds how many calls of a reply run at once. The default is 8, and
	// with 1 they start in the model's order. A pending call holds back no later one.
	Parallel int
	// Own has the application's own function tools, by name. They are not governed,
	// and the application declares them to the model itself.
	Own map[string]OwnTool
}

// OwnTool answers a call with a value that is sent as JSON. It runs on the
// goroutine of the loop, and again whenever a reply is replayed, with the same
// [Call.Key]. An [*agent.Error] is shown to the model, and any other error is
// only kept in [Call.Err].
type OwnTool func(ctx context.Context, call Call) (any, error)

// Provider is what tells one provider's loop from another's.
type Provider[Message any] struct {
	Loose, Strict agent.Dialect
	// Answer returns the messages that hold the results of one or more calls.
	Answer func([]Call) []Message
}

func (p Provider[Message]) box(config Config) (agenttool.Box, error) {
	if config.Caller == nil || config.Parallel < 0 {
		return agenttool.Box{}, errors.New("Config.Caller is required, and Config.Parallel cannot be negative")
	}
	box := agenttool.Box{Caller: config.Caller, Surface: agent.SurfaceTools, Dialect: p.Loose, Scope: config.Scope, Search: config.Search}
	if config.Strict {
		box.Dialect = p.Strict
	}
	return box, nil
}

// Tools returns the actor's tools, each as declare writes it.
func Tools[Message, Tool any](ctx context.Context, p Provider[Message], config Config, declare func(*agent.Descriptor) (Tool, error)) ([]Tool, error) {
	box, err := p.box(config)
	if err != nil {
		return nil, err
	}
	list, err := box.List(ctx)
	if err != nil || len(list) == 0 {
		return nil, err // Providers refuse an empty list, and SDKs leave out a nil one.
	}
	tools := make([]Tool, len(list))
	for i, d := range list {
		if config.Own[d.ToolName] != nil {
			return nil, fmt.Errorf("Config.Own has %s, which is also the tool name of %s: rename one", d.ToolName, d.ID)
		}
		if tools[i], err = declare(d); err != nil {
			return nil, fmt.Errorf("the input schema of %s: %w", d.ID, err)
		}
	}
	return tools, nil
}

// Keywords splits a schema at its top level only. Each value stays JSON text,
// which keeps its numbers exact and its properties in order.
func Keywords(schema jsontext.Value) (map[string]any, error) {
	var members map[string]jsontext.Value
	if err := json.Unmarshal(schema, &members); err != nil {
		return nil, err
	}
	keywords := make(map[string]any, len(members))
	for name, value := range members {
		keywords[name] = value
	}
	return keywords, nil
}
