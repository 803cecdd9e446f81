package catalog

import (
	"errors"
	"slices"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// role is a way in which a message is used. Each has its own checks.
type role uint8

const (
	anywhere role = iota
	sent
	nested
	sentToBrowser
)

type visit struct {
	message *shape.Message
	role    role
}

// walk calls check on every field that m reaches, once per role however many
// capabilities share the message.
func (b *builder) walk(m *shape.Message, as role, check func(*shape.Field)) {
	if m == nil || b.visited[visit{m, as}] {
		return
	}
	b.visited[visit{m, as}] = true
	for _, f := range m.Fields {
		check(f)
		if as == anywhere || f.InInput() {
			b.walk(f.Message, as, check)
		}
	}
}

func (b *builder) checkMessages(c *Capability) {
	b.checkFields(c.family, c.Input)
	b.checkFields(c.family, c.Output)
	b.walk(c.Input, sent, b.checkSuppliable)
	for _, f := range c.Input.Fields {
		if f.Bound && !c.Options.GetContextual() {
			b.report(c.Method, "contextual", "the request's field %s is bound, so only a page can supply it; set contextual: true, or remove bound", f.Name)
		}
		if f.InInput() || f.Bound {
			b.walk(f.Message, nested, b.checkNotBound)
		}
	}
	if c.Browser {
		b.walk(c.Input, sentToBrowser, b.checkNotFilled)
	}
}

// checkFields checks what holds wherever a message is used.
func (b *builder) checkFields(family *family, m *shape.Message) {
	b.walk(m, anywhere, func(f *shape.Field) {
		_, err := fieldOption(f.Desc)
		b.reportUnreadable(f.Desc, err)
		options := family.shapes.Options(f.Desc)
		if f.Bound && f.Hidden {
			b.report(f.Desc, "bound", "bound, which the page supplies, contradicts from and hidden; keep one")
		}
		if options == nil || options.From == nil {
			return
		}
		if _, err := family.fill(f); err != nil {
			b.report(f.Desc, "from", "from %q: %v; write CEL over actor that has the field's type", f.From, err)
		}
		if options.Hidden != nil && !options.GetHidden() {
			b.report(f.Desc, "hidden", "a field with from is always hidden; remove hidden: false")
		}
		if oneof := f.Oneof(); oneof != nil {
			b.report(f.Desc, "from", "from would erase the member of oneof %s that a model sends; move the field out of the oneof", oneof.Name())
		}
	})
}

func (b *builder) checkSuppliable(f *shape.Field) {
	if f.Hidden && f.From == "" && !f.Bound && !f.OutputOnly && (f.Required || invalidWhenUnset(f.Desc)) {
		b.report(f.Desc, "hidden", "the field is required and hidden, so nothing can supply it; fill it with from, or remove hidden")
	}
}

// invalidWhenUnset asks protovalidate, since a rule such as min_len makes a
// field required as surely as the rule of that name.
func invalidWhenUnset(field protoreflect.FieldDescriptor) bool {
	err := protovalidate.Validate(dynamicpb.NewMessage(field.ContainingMessage()))
	invalid, ok := errors.AsType[*protovalidate.ValidationError](err)
	return ok && slices.ContainsFunc(invalid.Violations, func(v *protovalidate.Violation) bool {
		path := v.Proto.GetField().GetElements()
		return len(path) > 0 && path[0].GetFieldNumber() == int32(field.Number())
	})
}

func (b *builder) checkNotBound(f *shape.Field) {
	if f.Bound {
		b.report(f.Desc, "bound", "the field is nested in a request, and only top-level fields can be bound; move it up, or remove bound")
	}
}

func (b *builder) checkNotFilled(f *shape.Field) {
	if f.From != "" {
		b.report(f.Desc, "from", "from has no meaning in a request to a browser service; remove it, or give the RPC its own request")
	}
}

// declarer is a file or a message.
type declarer interface {
	Extensions() protoreflect.ExtensionDescriptors
	Messages() protoreflect.MessageDescriptors
}

// checkExtensions refuses the options that promise a value, which an extension never gets.
func (b *builder) checkExtensions(in declarer) {
	for i := range in.Extensions().Len() {
		extension := in.Extensions().Get(i)
		if options, _ := fieldOption(extension); options.GetFrom() != "" || options.GetBound() {
			b.report(extension, "", "from and bound cannot fill an extension; declare the field in %s", extension.ContainingMessage().FullName())
		}
	}
	for i := range in.Messages().Len() {
		b.checkExtensions(in.Messages().Get(i))
	}
}
