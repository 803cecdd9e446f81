package codec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// ErrTooLarge is the error of [Encode] for JSON that passes its limit.
var ErrTooLarge = errors.New("the result is larger than the limit")

const masked = "[redacted]"

// Encode appends the JSON of msg as a model may see it. Fields without presence
// are spelled out, and an Any of an unknown type shows only its "@type". Equal
// messages give equal bytes. If limit is not 0 and the JSON would be longer, the
// error is [ErrTooLarge]. No error quotes msg, and after one dst is returned as it came.
func Encode(dst []byte, msg proto.Message, m *shape.Message, limit int) ([]byte, error) {
	return encode(dst, msg, m, limit, false)
}

// Review returns the JSON of an input for the person who approves it: every
// field as the handler reads it, declared defaults included, with only the
// values of Secret ones masked.
func Review(msg proto.Message, m *shape.Message) ([]byte, error) {
	return encode(nil, msg, m, 0, true)
}

// encoder turns the binary form, which proto.Marshal writes faster than reflection could read fields, into JSON.
type encoder struct {
	out    []byte
	end    int // the greatest length that out may reach
	review bool
	err    error
	wire   []byte
	// runs is a stack with, for each open message, the records of each of its fields.
	runs []run
}

type run struct{ start, end uint32 }

// unsorted leaves the order of a map's entries to the encoder, which needs no reflection for it.
var unsorted = proto.MarshalOptions{AllowPartial: true}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func encode(dst []byte, msg proto.Message, m *shape.Message, limit int, review bool) ([]byte, error) {
	if err := checkType(msg, m); err != nil {
		return dst, err
	}
	e := encoders.Get().(*encoder)
	*e = encoder{out: dst, end: math.MaxInt, review: review, wire: e.wire, runs: e.runs[:0]}
	defer func() {
		if e.out = nil; cap(e.wire) <= maxPooled {
			encoders.Put(e)
		}
	}()
	if limit > 0 && limit < math.MaxInt-len(dst) {
		e.end = len(dst) + limit
	}
	if e.wire, e.err = unsorted.MarshalAppend(e.wire[:0], msg); e.err == nil {
		e.root(m)
	}
	switch {
	case e.fits(0):
		return e.out, nil
	case errors.Is(e.err, ErrTooLarge):
		return dst, ErrTooLarge
	}
	return dst, fmt.Errorf("encode %s: %w", m.Desc.FullName(), e.err)
}

func checkType(msg proto.Message, m *shape.Message) error {
	if name := proto.MessageName(msg); name != m.Desc.FullName() {
		return fmt.Errorf("got a message of type %q, want %s", name, m.Desc.FullName())
	}
	return nil
}

func (e *encoder) root(m *shape.Message) {
	// JSON is seldom shorter than the binary form or twice as long.
	e.out = slices.Grow(e.out, min(2*len(e.wire)+64, e.end-len(e.out)))
	if !wrapped(m) {
		e.message(e.wire, m)
		return
	}
	e.out = append(e.out, `{"value":`...)
	e.message(e.wire, m)
	e.out = append(e.out, '}')
}

// fits reports whether all is well and size more bytes are within the limit.
func (e *encoder) fits(size int) bool {
	if e.err == nil && len(e.out)+size > e.end {
		e.err = ErrTooLarge
	}
	return e.err == nil
}

func (e *encoder) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

// close ends a list or an object, each of whose parts was followed by a comma.
func (e *encoder) close(bracket byte) {
	if last := len(e.out) - 1; e.out[last] == ',' {
		e.out[last] = bracket
	} else {
		e.out = append(e.out, bracket)
	}
}

// members writes the fields of a message in the order of their declaration.
func (e *encoder) members(data []byte, p *plan) {
	base := len(e.runs)
	e.runs = append(e.runs, make([]run, len(p.fields))...)
	runs := e.runs[base:]
	findRuns(data, p, runs)
	for i := range p.fields {
		f, records := &p.fields[i], data[runs[i].start:runs[i].end]
		if e.review && len(records) == 0 {
			records = f.preset
		}
		if len(records) == 0 && f.zero == "" || !e.review && !f.InOutput() {
			continue
		}
		e.out = append(e.out, f.label...)
		switch {
		case len(records) == 0:
			e.out = append(e.out, f.zero...)
		case f.Secret:
			e.out = append(e.out, `"`+masked+`"`...)
		default:
			e.field(records, f)
		}
		e.out = append(e.out, ',')
	}
	e.runs = e.runs[:base]
}

// findRuns finds each field's records. Marshal writes them together, so a
// record that comes later is an unknown field, as is one of the wrong wire type.
func findRuns(data []byte, p *plan, runs []run) {
	var r record
	for rest := data; len(rest) > 0; {
		start := uint32(len(data) - len(rest))
		if rest = r.read(rest); r.number <= 0 {
			return
		}
		f := p.byNumber(r.number)
		if f == nil || r.wire != f.wire && (!f.list || r.wire != protowire.BytesType || f.shape != nil) {
			continue
		}
		end := uint32(len(data) - len(rest))
		if have := &runs[f.index]; have.end == 0 {
			*have = run{start, end}
		} else if have.end == start {
			have.end = end
		}
	}
}

func (e *encoder) field(records []byte, f *field) {
	var r record
	switch {
	case f.key != nil:
		e.entries(records, f)
	case f.list:
		e.out = append(e.out, '[')
		for len(records) > 0 && e.fits(0) {
			if records = r.read(records); r.wire == f.wire {
				e.value(&r, &f.value)
				e.out = append(e.out, ',')
			} else {
				e.packedItems(r.body, f)
			}
		}
		e.close(']')
	default:
		r.read(records)
		e.value(&r, &f.value)
	}
}

func (e *encoder) packedItems(data []byte, f *field) {
	for r := (record{wire: f.wire}); len(data) > 0 && e.fits(0); {
		data = r.readValue(data)
		e.value(&r, &f.value)
		e.out = append(e.out, ',')
	}
}

// entries writes a map in the order of its keys.
func (e *encoder) entries(records []byte, f *field) {
	type sortable struct {
		rank        uint64
		text, entry []byte
	}
	list := make([]sortable, 0, 8)
	for r := (record{}); len(records) > 0; {
		records = r.read(records)
		key, _ := pair(r.body)
		list = append(list, sortable{rank(key.bits, f.key.kind), key.body, r.body})
	}
	slices.SortFunc(list, func(a, b sortable) int { return cmp.Or(cmp.Compare(a.rank, b.rank), bytes.Compare(a.text, b.text)) })
	e.out = append(e.out, '{')
	for i := 0; i < len(list) && e.fits(0); i++ {
		e.entry(list[i].entry, f)
	}
	e.close('}')
}

// rank orders the bits of integers as their values are ordered.
func rank(bits uint64, kind protoreflect.Kind) uint64 {
	const sign = 1 << 63
	switch kind {
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		return uint64(int32(bits)) ^ sign
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		return bits ^ sign
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		return uint64(protowire.DecodeZigZag(bits)) ^ sign
	}
	return bits
}

func (e *encoder) entry(data []byte, f *field) {
	key, item := pair(data)
	switch f.key.kind {
	case protoreflect.BoolKind, protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind,
		protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		e.out = append(e.out, '"')
		e.value(&key, f.key)
		e.out = append(e.out, '"')
	default:
		e.value(&key, f.key)
	}
	e.out = append(e.out, ':')
	e.value(&item, f.item)
	e.out = append(e.out, ',')
}
