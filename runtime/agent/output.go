package agent

import (
	"context"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/internal/codec"
)

// output gathers a response, or the messages of a stream, in the forms that its call needs.
type output struct {
	call *call
	// question is for the Redact hooks, and nil if there are none.
	question *question
	// journaled outputs are also kept as stored: redacted messages, each after its length.
	journaled bool

	count    int
	size     int
	json     []byte
	messages []proto.Message
	stored   []byte

	// withheld says why there is no output, and trueCode what the audit trail is told.
	withheld *Error
	trueCode Code
}

func (c *call) newOutput(journaled bool) *output {
	o := &output{call: c, journaled: journaled}
	if len(c.capability.redaction.hooks) > 0 {
		o.question = c.asked()
	}
	return o
}

// accept takes a message from the handler.
func (o *output) accept(ctx context.Context, message proto.Message) {
	if o.withheld != nil {
		return
	}
	c := o.call
	if err := c.rt.validator.Output(message, c.capability.Output); err != nil {
		o.conceal(ctx, codeOutputInvalid, err)
		return
	}
	o.add(ctx, message)
}

// add redacts a message and appends it, within the limit on size.
func (o *output) add(ctx context.Context, message proto.Message) {
	c := o.call
	o.count++
	whole, typed := c.request.Next != nil, c.request.Input != nil
	if o.journaled || typed || o.question != nil {
		message = proto.Clone(message) // The handler may share its message with others.
		if !whole && !o.redact(ctx, message) {
			return
		}
	}
	if !whole && !o.encode(ctx, message) {
		return
	}
	if typed {
		o.messages = append(o.messages, message)
	}
	if o.journaled {
		data, err := proto.MarshalOptions{AllowPartial: true}.Marshal(message)
		if err != nil {
			o.conceal(ctx, codeOutputInvalid, err)
		}
		o.stored = protowire.AppendBytes(o.stored, data)
	}
}

// redact gives the hooks what they will also get on a replay, and trusts nothing that they put back.
func (o *output) redact(ctx context.Context, message proto.Message) bool {
	c := o.call.capability
	codec.Redact(message, c.Output)
	if o.question == nil {
		return true
	}
	if o.journaled {
		ctx = context.WithoutCancel(ctx) // A result that comes after its deadline is still kept.
	}
	q := *o.question
	q.output = message
	if answer := o.call.rt.consult(ctx, c, &c.redaction, &q); !answer.allows() {
		o.withheld, o.trueCode = answer.refusal(), codePolicyFailed
		return false
	}
	codec.Redact(message, c.Output)
	return true
}

const streamStart, streamEnd = `{"messages":[`, `]}`

func (o *output) encode(ctx context.Context, message proto.Message) bool {
	c := o.call
	limit := c.rt.config.Limits.ResultBytes
	room := limit
	if c.capability.Method.IsStreamingServer() {
		room -= len(streamStart) + len(streamEnd) + o.size
	}
	data, err := codec.Encode(nil, message, c.capability.Output, max(room, 1))
	switch {
	case errors.Is(err, codec.ErrTooLarge):
		o.withheld = failure(CodeOutputTooLarge, "The result is larger than the limit of %d bytes (Limits.ResultBytes). "+
			"To see it, ask for less: a narrower filter, a smaller page or fewer fields.", limit)
		return false
	case err != nil:
		o.conceal(ctx, codeOutputInvalid, err)
		return false
	case o.json == nil:
		o.json = data
	default:
		o.json = append(append(o.json, ','), data...)
	}
	o.size = len(o.json) + 1
	return true
}

func (o *output) conceal(ctx context.Context, code Code, cause error) {
	o.call.rt.logCause(ctx, "an output was withheld", o.call.capability, nil, cause)
	o.withheld, o.trueCode = errInternal(), code
}

// finish is called once the handler has succeeded.
func (o *output) finish(ctx context.Context) {
	if o.withheld == nil && o.count != 1 && !o.call.capability.Method.IsStreamingServer() {
		o.conceal(ctx, codeOutputInvalid, errors.New("a unary call did not send exactly one response"))
	}
}

// replay takes the messages of a record, which are redacted again under today's rules.
func (o *output) replay(ctx context.Context, stored []byte) {
	shape := o.call.capability.Output
	options := proto.UnmarshalOptions{AllowPartial: true, Resolver: shape.Set.Resolver()}
	for len(stored) > 0 && o.withheld == nil {
		data, n := protowire.ConsumeBytes(stored)
		message := shape.Type.New().Interface()
		if n < 0 || options.Unmarshal(data, message) != nil {
			o.conceal(ctx, codeOutputInvalid, errors.New("the stored output does not fit the response type"))
			return
		}
		o.add(ctx, message)
		stored = stored[n:]
	}
	o.finish(ctx)
}

// result is that of a call that was executed.
func (o *output) result() Result {
	c := o.call
	switch {
	case o.withheld != nil:
		result := failed(o.withheld)
		result.Executed = c.capability.Effectful()
		return result
	case c.request.Next == nil && c.capability.Method.IsStreamingServer():
		data := make([]byte, 0, len(streamStart)+len(o.json)+len(streamEnd))
		data = append(append(append(data, streamStart...), o.json...), streamEnd...)
		return Result{Status: StatusCompleted, Output: data, Messages: o.messages}
	}
	return Result{Status: StatusCompleted, Output: o.json, Messages: o.messages}
}
