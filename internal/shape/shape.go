// Package shape describes a message as a model meets it: which fields it may
// send and see, under which names and in which JSON form. The schema writer and
// the codec both read it, so they cannot disagree.
package shape

import (
	"sync/atomic"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Form is the JSON form of a message.
type Form uint8

// The forms. All but Object belong to well-known types.
const (
	Object Form = iota
	Any
	Timestamp
	Duration
	FieldMask
	Struct
	Value
	ListValue
	Wrapper
)

// Message is the shape of one message type. It does not change once its [Set]
// has returned it. Recursive types give cycles of pointers.
type Message struct {
	Desc protoreflect.MessageDescriptor
	// Type makes messages: generated ones where the program has them, else dynamic.
	Type        protoreflect.MessageType
	Form        Form
	Description string
	// Fields has every field, seen or not, at its index in Desc.
	Fields []*Field
	// Set finds the shapes of what an Any holds.
	Set *Set
	// Update is set if the message is a request with an update mask.
	Update *Update
	// Plan is where the codec keeps its tables, which it builds on first use.
	Plan atomic.Value

	traits Trait
}

// Field is the shape of one field.
type Field struct {
	Desc protoreflect.FieldDescriptor
	// Name is the key that a model sees: the proto name.
	Name        string
	Description string
	// Message is the shape of the value, the item or the map's value, if that is a message.
	Message *Message

	// Hidden is set by the options hidden and from.
	Hidden bool
	// From is the CEL expression that fills the field.
	From  string
	Bound bool
	// Redact is set by the option redact, by debug_redact and by INPUT_ONLY.
	Redact bool
	// Secret is debug_redact: masked even for an approver.
	Secret bool
	// OutputOnly fields are dropped from an input.
	OutputOnly bool
	// Required is set by the REQUIRED field behavior and by proto2's label.
	Required bool
}

// InInput reports whether the field is in the schema of what a model sends.
func (f *Field) InInput() bool { return !f.Hidden && !f.Bound && !f.OutputOnly }

// InOutput reports whether a model is shown the field's value.
func (f *Field) InOutput() bool { return !f.Hidden && !f.Redact }

// Oneof returns the oneof that the field is a choice of, or nil. An optional field of proto3 has none.
func (f *Field) Oneof() protoreflect.OneofDescriptor {
	if oneof := f.Desc.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		return oneof
	}
	return nil
}

// Named returns the field with this proto name, or nil if there is none that a model knows of.
func (m *Message) Named(name string) *Field {
	if desc := m.Desc.Fields().ByName(protoreflect.Name(name)); desc != nil && !m.Fields[desc.Index()].Hidden {
		return m.Fields[desc.Index()]
	}
	return nil
}

// Value describes one value of the field: the field itself, or a map's value.
func (f *Field) Value() protoreflect.FieldDescriptor {
	if f.Desc.IsMap() {
		return f.Desc.MapValue()
	}
	return f.Desc
}

func formOf(name protoreflect.FullName) Form {
	if name.Parent() != "google.protobuf" {
		return Object
	}
	switch name.Name() {
	case "Any":
		return Any
	case "Timestamp":
		return Timestamp
	case "Duration":
		return Duration
	case "FieldMask":
		return FieldMask
	case "Struct":
		return Struct
	case "Value":
		return Value
	case "ListValue":
		return ListValue
	case "BoolValue", "BytesValue", "StringValue", "FloatValue", "DoubleValue",
		"Int32Value", "Int64Value", "UInt32Value", "UInt64Value":
		return Wrapper
	}
	return Object
}
