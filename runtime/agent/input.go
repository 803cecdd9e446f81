package agent

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/internal/shape"
)

// prepare leaves the call with its input, and with its record if the journal has one.
func (c *call) prepare(ctx context.Context) error {
	if c.entry == nil {
		if err := c.identify(ctx); err != nil {
			return err
		}
	}
	if c.entry != nil {
		return c.restore()
	}
	err := c.count(ctx)
	if err != nil && !c.journaled() && c.capability.public.MayNeedApproval {
		// This read may repeat one that has an approval, and then it is no new call.
		c.demanded, c.counted = true, false
		return ErrRaced
	}
	return err
}

// journaled reports whether the call is known to need the journal.
func (c *call) journaled() bool { return c.capability.Effectful() || c.demanded }

// identify reads the request, and looks for an earlier call that it repeats. The
// journal comes before the contract, so that a finished call stays finished across a deploy.
func (c *call) identify(ctx context.Context) error {
	if err := c.checkRequest(); err != nil {
		return err
	}
	if c.journaled() && c.request.ID != "" {
		e, err := c.rt.journal.find(ctx, Ref{Key: c.key(c.surface, c.request.ID)})
		if err != nil {
			return err
		}
		if e != nil {
			return c.repeat(e)
		}
	}
	if c.request.Contract != "" && c.request.Contract != c.capability.Digest() {
		return failure(CodeContractMismatch, "The capability has changed since it was described. List the capabilities again.")
	}
	if err := c.decode(); err != nil {
		return err
	}
	if err := c.validate(c.input); err != nil {
		return err
	}
	if c.journaled() && c.request.ID == "" {
		return c.join(ctx)
	}
	return nil
}

func (c *call) checkRequest() error {
	r := &c.request
	size := len(r.Arguments) + len(r.Bound)
	if r.Input != nil {
		size = proto.Size(r.Input)
	}
	switch limit := c.rt.config.Limits.RequestBytes; {
	case size > limit:
		return failure(CodeInputInvalid, "The arguments are larger than the limit of %d bytes (Limits.RequestBytes).", limit)
	case !validID(r.ID) || !validID(r.CorrelationID):
		return failure(CodeInputInvalid, "An invocation id or correlation id must be at most %d bytes of printable text.", maxIDBytes)
	case r.Dialect != "" && !slices.Contains(shape.Dialects(), r.Dialect):
		return failure(CodeInputInvalid, "The dialect is unknown. The dialects are %v.", shape.Dialects())
	case r.Input != nil && len(r.Arguments)+len(r.Bound) > 0:
		return errors.New("the Call has both Input and Arguments")
	case r.Next != nil && (c.surface != SurfaceDirect || r.Input == nil):
		return errors.New("Call.Next needs Call.Input and SurfaceDirect")
	}
	return nil
}

// repeat takes the record under the call's id, if it is of the same request.
func (c *call) repeat(e *entry) error {
	same := e.Capability == c.capability.id && e.ActorKind == c.actor.Kind
	if same && (e.ArgumentsHash == "" || e.ArgumentsHash != c.argumentsHash()) {
		same = c.decode() == nil && e.InputHash == c.inputHash(c.input)
	}
	if !same {
		return failure(CodeConflict, "This invocation id was used for another request. Nothing was done for this one.")
	}
	c.entry = e
	return nil
}

// join takes the record of an identical call that is still open. The call then
// stays with that record, also after it has closed.
func (c *call) join(ctx context.Context) error {
	e, err := c.rt.journal.find(ctx, Ref{JoinKey: c.joinKey(c.inputHash(c.input))})
	if e != nil && e.JoinKey != "" {
		c.entry, c.ref, c.joined = e, &Ref{Key: e.Key}, true
	}
	return err
}

// decode makes the call's input from the request, and fills its from fields.
func (c *call) decode() error {
	r, m, limits := &c.request, c.capability.Input, c.rt.codecLimits
	var input proto.Message
	var err error
	switch packed, _ := r.Input.(*agentv1.TypedMessage); {
	case r.Next != nil:
		input = proto.Clone(r.Input)
	case packed != nil:
		input, err = codec.AdmitBinary(packed.GetType(), packed.GetValue(), m, limits)
	case r.Input != nil:
		input, err = codec.Admit(r.Input, m, limits)
	default:
		input, err = codec.Decode(r.Arguments, m, r.Dialect, limits)
		if err == nil && (len(r.Bound) > 0 || c.capability.Options.GetContextual()) {
			err = codec.DecodeBound(r.Bound, m, input, limits)
		}
	}
	if err != nil {
		return invalid(err)
	}
	fill := codec.Fill
	if r.Next != nil {
		fill = codec.Confirm
	}
	if _, err := c.fill(input, fill); err != nil {
		if differs, ok := errors.AsType[*codec.Error](err); ok {
			return failure(CodeForbidden, "The request is not the caller's to make: %s.", differs)
		}
		c.rt.logCause(context.Background(), "a from field has no value", c.capability, nil, err)
		return failure(CodeForbidden, "The caller lacks an attribute that this capability needs.")
	}
	c.input = input
	return nil
}

// filler is [codec.Fill] or [codec.Confirm].
type filler func(proto.Message, *shape.Message, func(*shape.Field) (protoreflect.Value, error)) error

// fill sets the from fields of input, and reports whether it has any.
func (c *call) fill(input proto.Message, with filler) (filled bool, err error) {
	err = with(input, c.capability.Input, func(field *shape.Field) (protoreflect.Value, error) {
		filled = true
		return c.capability.From(field, c.message)
	})
	return filled, err
}

func (c *call) validate(input proto.Message) error {
	if c.request.Next != nil {
		return invalid(c.rt.validator.Rules(input, c.capability.Input, c.rt.codecLimits))
	}
	return invalid(c.rt.validator.Input(input, c.capability.Input, c.rt.codecLimits))
}

// restore makes the record's input the call's own.
func (c *call) restore() error {
	c.input, c.drifted = c.capability.storedInput(c.entry), false
	if c.input == nil {
		return nil
	}
	now := proto.Clone(c.input)
	filled, err := c.fill(now, codec.Fill)
	c.drifted = err != nil || filled && c.inputHash(now) != c.inputHash(c.input)
	if c.drifted && !c.entry.open() {
		return failure(CodeForbidden, "The caller's access has changed since this call was made.")
	}
	return nil
}

// invalid turns the model's mistakes into a refusal, and passes any other error on.
func invalid(err error) error {
	faults, ok := errors.AsType[*codec.Error](err)
	if !ok {
		return err
	}
	refusal := &Error{Code: CodeInputInvalid, Violations: make([]Violation, len(faults.Violations))}
	for i, v := range faults.Violations {
		refusal.Violations[i] = Violation(v)
	}
	first := faults.Violations[0]
	refusal.Message = "The input is not valid: " + strings.TrimPrefix(first.Path+": "+first.Message, ": ")
	return refusal
}

func (c *call) inputHash(input proto.Message) string {
	sum := codec.Hash(input, c.capability.Input)
	return hex.EncodeToString(sum[:])
}

// argumentsHash knows a repeated request without decoding it, which a later contract may not allow.
func (c *call) argumentsHash() string {
	r := &c.request
	if r.Input == nil {
		return hashOf([]byte(r.Dialect), r.Arguments, r.Bound)
	}
	data, err := proto.MarshalOptions{AllowPartial: true, Deterministic: true}.Marshal(r.Input)
	if err != nil {
		return ""
	}
	return hashOf([]byte(proto.MessageName(r.Input)), data)
}

func (c *call) joinKey(inputHash string) string {
	return hashOf(c.actor.Tenant, c.actor.ID, string(c.actor.Kind), c.surface.String(), c.capability.id, inputHash)
}

// hashOf is SHA-256 over parts, each after its length in eight big-endian bytes.
// Journals store its results, so it must never change.
func hashOf[T ~string | ~[]byte](parts ...T) string {
	h := sha256.New()
	var buffer [sha256.Size]byte
	for _, part := range parts {
		h.Write(binary.BigEndian.AppendUint64(buffer[:0], uint64(len(part))))
		h.Write([]byte(part))
	}
	return hex.EncodeToString(h.Sum(buffer[:0]))
}
