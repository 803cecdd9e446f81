// Package validate judges messages: by protovalidate's rules, by required
// fields and by what an update mask would erase.
package validate

import (
	"errors"
	"fmt"
	"math"
	"sync"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/internal/shape"
)

// Validator checks inputs and outputs. It is safe for concurrent use.
type Validator struct {
	// engines has a protovalidate.Validator for each *shape.Set.
	engines sync.Map
}

// New compiles the rules of the roots and of every message that they can hold,
// and reports all that are broken. Other types are compiled on first use.
func New(roots []*shape.Message) (*Validator, error) {
	v := &Validator{}
	var errs []error
	for set, descs := range withRules(roots) {
		engine, err := v.engine(set, descs...)
		if err != nil {
			return nil, err
		}
		for _, desc := range descs {
			errs = append(errs, brokenRules(engine, set.Of(desc))...)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return v, nil
}

func (v *Validator) engine(set *shape.Set, descs ...protoreflect.MessageDescriptor) (protovalidate.Validator, error) {
	engine, ok := v.engines.Load(set)
	if !ok {
		fresh, err := protovalidate.New(protovalidate.WithExtensionTypeResolver(set.Resolver()), protovalidate.WithMessageDescriptors(descs...))
		if err != nil {
			return nil, err
		}
		engine, _ = v.engines.LoadOrStore(set, fresh)
	}
	return engine.(protovalidate.Validator), nil
}

// Input checks a request whose From and Bound fields are filled. The caller's
// mistakes are a [*codec.Error], which tells nothing of a field that a model
// cannot see. Any other error is the server's, and quotes no value.
func (v *Validator) Input(msg proto.Message, m *shape.Message, l codec.Limits) error {
	w := walk{validator: v, input: true, Report: codec.NewReport(l)}
	w.root(msg.ProtoReflect(), m, scope{})
	return w.verdict()
}

// Rules checks a request from a caller that sees every field, by protovalidate's
// rules alone. Its errors are those of [Validator.Input].
func (v *Validator) Rules(msg proto.Message, m *shape.Message, l codec.Limits) error {
	w := walk{validator: v, input: true, whole: true, Report: codec.NewReport(l)}
	if m.Holds(shape.HoldsRules) {
		w.rules(msg.ProtoReflect(), m, scope{})
	}
	return w.verdict()
}

func (w *walk) verdict() error {
	if w.Len() > 0 {
		return w.Err()
	}
	return w.fault
}

// Output checks a response. The error is for logs: it has paths and rule ids, and no values or map keys.
func (v *Validator) Output(msg proto.Message, m *shape.Message) error {
	w := walk{validator: v, Report: codec.NewReport(codec.Limits{})}
	w.root(msg.ProtoReflect(), m, scope{})
	if w.fault == nil && w.Len() > 0 {
		// As text: a codec.Error would pass for a mistake of the caller's.
		return fmt.Errorf("invalid %s: %s", m.Desc.FullName(), w.Err().Error())
	}
	return w.fault
}

// walk does what protovalidate does not: it opens each Any, and checks required fields and masks.
type walk struct {
	codec.Report
	validator *Validator
	input     bool
	// whole is set if the caller may send any field.
	whole bool
	// fault is a problem that the caller cannot mend.
	fault error
}

// scope is what a message inherits from the fields that lead to it.
type scope struct {
	// mask is the part of an update mask that applies, or nil if the whole message counts.
	mask maskTree
	// private is set under a field whose value a model cannot see.
	private bool
	// overwrites is set in the parts of an update's resource that may replace what is stored.
	overwrites bool
}

// below returns the scope of the messages in f.
func (s scope) below(f *shape.Field) scope {
	return scope{
		mask:       s.mask.below(f),
		private:    s.private || f.Private(),
		overwrites: s.overwrites && (len(s.mask) == 0 || s.mask.covers(f)),
	}
}

// root checks a message that protovalidate has not reached from another: the whole, or what an Any holds.
func (w *walk) root(msg protoreflect.Message, m *shape.Message, in scope) {
	w.message(msg, m, in)
	if m.Holds(shape.HoldsRules) && !w.Stopped() {
		w.rules(msg, m, in)
	}
}

func (w *walk) concerns(m *shape.Message) bool {
	return m.Holds(shape.HoldsAny) || w.input && m.Holds(shape.HoldsRequired|shape.HoldsUpdate)
}

func (w *walk) message(msg protoreflect.Message, m *shape.Message, in scope) {
	if m.Form == shape.Any {
		w.any(msg, m.Set, in)
		return
	}
	if !w.concerns(m) {
		return
	}
	var update maskTree
	if w.input && m.Update != nil {
		update = w.update(msg, m)
	}
	for _, f := range m.Fields {
		descend := f.Message != nil && w.concerns(f.Message)
		if !descend && (!w.input || !f.Required) {
			continue
		}
		switch desc := f.In(msg); {
		case desc == nil:
		case !msg.Has(desc):
			if w.input && isMissing(msg, f, in.mask) {
				w.Add(f.Name, "value is required")
			}
		case descend:
			inner := in.below(f)
			switch {
			case !w.input || m.Update == nil:
			case m.Update.IsResource(f):
				inner.mask, inner.overwrites = update.forResource(f), true
			case m.Update.Flat:
				inner.overwrites = len(update) == 0 || update.covers(f)
			}
			w.children(msg.Get(desc), f, inner)
		}
	}
}

func isMissing(msg protoreflect.Message, f *shape.Field, mask maskTree) bool {
	switch {
	case !f.Required || !f.InInput() || f.ZeroIsAnswer():
		return false
	case !mask.covers(f) && f.Desc.Cardinality() != protoreflect.Required:
		return false
	}
	return !f.Displaced(msg)
}

func (w *walk) children(value protoreflect.Value, f *shape.Field, in scope) {
	if w.input && !f.InInput() {
		// What is wrong in there is not the model's to mend, nor to know.
		inner := walk{validator: w.validator, Report: codec.NewReport(codec.Limits{})}
		inner.children(value, f, in)
		if w.fail(inner.fault); inner.Len() > 0 {
			w.foreign(f, inner.Err().Error())
		}
		return
	}
	for key, item := range f.Items(value) {
		mark := w.Len()
		w.message(item.Message(), f.Message, in)
		if w.Len() > mark {
			w.Under(mark, f.Name+subscript(f, key, w.input))
		}
		if w.Stopped() {
			return
		}
	}
}

func subscript(f *shape.Field, key protoreflect.Value, showKeys bool) string {
	if f.Desc.IsMap() && key.IsValid() && !showKeys {
		return "[*]"
	}
	return codec.Subscript(key)
}

func (w *walk) any(packed protoreflect.Message, set *shape.Set, in scope) {
	url, data := shape.AnyParts(packed)
	if url == "" && len(data) == 0 {
		return
	}
	// An output's unreadable Any is withheld, so it need not be valid.
	msg, m, err := set.Unpack(url, data, math.MaxInt)
	if err != nil {
		if w.input {
			w.Add("", "%v", err)
		}
		return
	}
	// An Any is replaced whole, and only now is it known what its type hides.
	if w.input && in.overwrites && !suppliesAll(msg, m) {
		w.Add("", "%s", erases)
	}
	w.root(msg, m, scope{private: in.private, overwrites: in.overwrites})
}

// foreign records a problem under a field that the model did not send.
func (w *walk) foreign(f *shape.Field, problem string) {
	if f.Bound {
		w.Add("", "a value that the page supplied is not valid")
	} else {
		w.fail(fmt.Errorf("%s, which the caller cannot set, is invalid: %s", f.Desc.FullName(), problem))
	}
}

func (w *walk) fail(err error) {
	if w.fault == nil {
		w.fault = err
	}
}
