package shape

import (
	"slices"

	"buf.build/go/protovalidate"
)

// Trait is a set of things that a message type can hold, at any depth. A walk
// uses them to pass over the parts in which it has no work.
type Trait uint8

// The traits. They do not look into an Any, whose type is known only at run time.
const (
	HoldsAny Trait = 1 << iota
	HoldsFrom
	HoldsRequired
	// HoldsUnseen is a field that a model cannot read and an update could erase.
	HoldsUnseen
	// HoldsRules is a protovalidate rule.
	HoldsRules
	HoldsUpdate
)

// Holds reports whether the message has one of the traits.
func (m *Message) Holds(traits Trait) bool { return m.traits&traits != 0 }

// Unseen reports whether an update could erase the field without a model ever having read it.
func (f *Field) Unseen() bool { return !f.InOutput() && !f.OutputOnly }

// Hides reports whether the field is [Field.Unseen], or can hold one that is.
func (f *Field) Hides() bool {
	return f.Unseen() || !f.OutputOnly && f.Message != nil && f.Message.Holds(HoldsUnseen)
}

// Private reports whether the field's value must stay out of the errors that a model reads.
func (f *Field) Private() bool { return !f.InOutput() || f.Bound }

// settle gives newly compiled messages their traits. Recursive types need more than one round.
func settle(fresh []*Message) {
	for _, m := range fresh {
		fresh = append(fresh, keepIdentity(m)...)
	}
	for _, m := range fresh {
		m.Update = updateOf(m)
		m.traits = ownTraits(m)
	}
	for changed := true; changed; {
		changed = false
		for _, m := range slices.Backward(fresh) {
			for _, f := range m.Fields {
				if added := f.inherited() &^ m.traits; added != 0 {
					m.traits |= added
					changed = true
				}
			}
		}
	}
	for _, m := range fresh {
		if m.Update != nil {
			m.Update.Guarded = guardedIn(m)
		}
	}
}

// inherited returns the traits that a message gets from the type of its field f.
func (f *Field) inherited() Trait {
	switch {
	case f.Message == nil:
		return 0
	case f.OutputOnly:
		return f.Message.traits &^ HoldsUnseen // No update reaches it.
	}
	return f.Message.traits
}

func ownTraits(m *Message) (traits Trait) {
	add := func(trait Trait, has bool) {
		if has {
			traits |= trait
		}
	}
	add(HoldsAny, m.Form == Any)
	add(HoldsUpdate, m.Update != nil)
	rules, err := protovalidate.ResolveMessageRules(m.Desc)
	add(HoldsRules, rules != nil || err != nil)
	for i := range m.Desc.Oneofs().Len() {
		rules, err := protovalidate.ResolveOneofRules(m.Desc.Oneofs().Get(i))
		add(HoldsRules, rules != nil || err != nil)
	}
	for _, f := range m.Fields {
		add(HoldsFrom, f.From != "")
		add(HoldsRequired, f.Required)
		add(HoldsUnseen, f.Unseen())
		rules, err := protovalidate.ResolveFieldRules(f.Desc)
		add(HoldsRules, rules != nil || err != nil)
	}
	return traits
}
