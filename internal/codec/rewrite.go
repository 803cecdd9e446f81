package codec

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// repack unpacks an Any, lets change work on what it holds, and packs that again.
func repack(packed protoreflect.Message, set *shape.Set, change func(protoreflect.Message, *shape.Message) error) error {
	url, data := shape.AnyParts(packed)
	if url == "" && len(data) == 0 {
		return nil
	}
	msg, m, err := set.Unpack(url, data, math.MaxInt)
	if err != nil {
		return err
	}
	if err := change(msg, m); err != nil {
		return err
	}
	if data, err = marshal.Marshal(msg.Interface()); err != nil {
		return err
	}
	packed.Set(anyValue(packed), protoreflect.ValueOfBytes(data))
	return nil
}

func anyValue(packed protoreflect.Message) protoreflect.FieldDescriptor {
	return packed.Descriptor().Fields().ByNumber(2)
}

// Redact clears from msg all that [Encode] would not show: fields that are not
// in the output, unknown fields, extensions and what an unreadable Any holds.
func Redact(msg proto.Message, m *shape.Message) {
	prune(msg.ProtoReflect(), m, (*shape.Field).InOutput)
}

// prune clears, at every depth, all but the fields to keep.
func prune(msg protoreflect.Message, m *shape.Message, keep func(*shape.Field) bool) {
	if len(msg.GetUnknown()) > 0 {
		msg.SetUnknown(nil)
	}
	if m.Form == shape.Any {
		err := repack(msg, m.Set, func(msg protoreflect.Message, m *shape.Message) error {
			prune(msg, m, keep)
			return nil
		})
		if err != nil {
			msg.Clear(anyValue(msg))
		}
		return
	}
	msg.Range(func(desc protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if f := m.Field(desc); f == nil || !keep(f) {
			msg.Clear(desc)
		} else if f.Message != nil {
			for _, item := range f.Items(value) {
				prune(item.Message(), f.Message, keep)
			}
		}
		return true
	})
}

// Fill sets each From field in msg to what value returns for it, asking once
// per field. An absent message that leads to one is created, so that leaving
// out a filter cannot leave its tenant empty; but not one that is a choice of a
// oneof, or of a type that already encloses it.
func Fill(msg proto.Message, m *shape.Message, value func(*shape.Field) (protoreflect.Value, error)) error {
	return (&filler{value: value}).root(msg, m)
}

// Confirm is [Fill] for a message whose sender may set From fields. One that has
// another value is an [*Error].
func Confirm(msg proto.Message, m *shape.Message, value func(*shape.Field) (protoreflect.Value, error)) error {
	return (&filler{value: value, confirm: true}).root(msg, m)
}

type filler struct {
	value     func(*shape.Field) (protoreflect.Value, error)
	known     map[*shape.Field]protoreflect.Value
	enclosing []protoreflect.MessageDescriptor
	filled    int
	confirm   bool
}

func (w *filler) root(msg proto.Message, m *shape.Message) error {
	if !m.Holds(shape.HoldsFrom | shape.HoldsAny) {
		return nil
	}
	w.known = map[*shape.Field]protoreflect.Value{}
	return w.message(msg.ProtoReflect(), m)
}

func (w *filler) message(msg protoreflect.Message, m *shape.Message) error {
	if m.Form == shape.Any {
		err := repack(msg, m.Set, (&filler{value: w.value, known: w.known, confirm: w.confirm}).message)
		if w.confirm && errors.Is(err, shape.ErrUnknownType) {
			return nil // The application's own clients may pass on what it cannot read.
		}
		return err
	}
	w.enclosing = append(w.enclosing, m.Desc)
	defer func() { w.enclosing = w.enclosing[:len(w.enclosing)-1] }()
	for _, f := range m.Fields {
		var err error
		if f.From != "" {
			err = w.set(msg, f)
		} else if f.Message != nil && !f.OutputOnly && f.Message.Holds(shape.HoldsFrom|shape.HoldsAny) {
			err = w.children(msg, f)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *filler) set(msg protoreflect.Message, f *shape.Field) error {
	value, ok := w.known[f]
	if !ok {
		var err error
		if value, err = w.value(f); err != nil {
			return err
		}
		if !value.IsValid() {
			return fmt.Errorf("no value for %s", f.Desc.FullName())
		}
		w.known[f] = value
	}
	w.filled++
	desc := f.In(msg)
	if w.confirm && msg.Has(desc) && !msg.Get(desc).Equal(value) {
		return &Error{Violations: []Violation{{f.Name, "must be the caller's own, or be left out"}}}
	}
	if !desc.IsList() {
		msg.Set(desc, value)
		return nil
	}
	// Each message gets a list of its own, and of its own Go type.
	msg.Clear(desc)
	for _, item := range f.Items(value) {
		msg.Mutable(desc).List().Append(item)
	}
	return nil
}

func (w *filler) children(msg protoreflect.Message, f *shape.Field) error {
	desc := f.In(msg)
	if msg.Has(desc) {
		for _, item := range f.Items(msg.Get(desc)) {
			if err := w.message(item.Message(), f.Message); err != nil {
				return err
			}
		}
		return nil
	}
	if desc.Cardinality() == protoreflect.Repeated || f.Oneof() != nil ||
		!f.Message.Holds(shape.HoldsFrom) || slices.Contains(w.enclosing, f.Message.Desc) {
		return nil
	}
	child, before := msg.NewField(desc), w.filled
	err := w.message(child.Message(), f.Message)
	if w.filled > before {
		msg.Set(desc, child)
	}
	return err
}
