package catalog

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// Digests are stored with approvals and in snapshots, so any change to the text
// that this file hashes supersedes every open approval. Vectors pin it.

func lazyDigest(c *Capability) func() string {
	return sync.OnceValue(func() string {
		o, hash := c.Options, sha256.New()
		fmt.Fprintf(hash, "method %s %s %s stream=%t browser=%t\n",
			c.Method.FullName(), c.Input.Desc.FullName(), c.Output.Desc.FullName(), c.Method.IsStreamingServer(), c.Browser)
		fmt.Fprintf(hash, "effect=%d revision=%d idempotent=%t atomic=%t\n",
			o.GetSideEffect(), o.GetRevision(), o.GetIdempotent(), o.GetAtomic())
		messages := c.messages()
		for _, name := range slices.Sorted(maps.Keys(messages)) {
			fmt.Fprintf(hash, "message %s %s\n", name, c.family.digest(messages[name]))
		}
		return hex.EncodeToString(hash.Sum(nil))
	})
}

// messages returns the messages that the input and the output reach, themselves
// included. It leaves out well-known types, whose names say all about them.
func (c *Capability) messages() map[protoreflect.FullName]*shape.Message {
	found := map[protoreflect.FullName]*shape.Message{}
	var add func(*shape.Message)
	add = func(m *shape.Message) {
		if m == nil || found[m.Desc.FullName()] != nil || m.Desc.FullName().Parent() == "google.protobuf" {
			return
		}
		found[m.Desc.FullName()] = m
		for _, f := range m.Fields {
			add(f.Message)
		}
	}
	add(c.Input)
	add(c.Output)
	return found
}

// digest covers one message, and only names the messages that it holds.
func (f *family) digest(m *shape.Message) string {
	if digest, ok := f.digests.Load(m); ok {
		return digest.(string)
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "rules=%x\n", rulesOf(m.Desc, validate.E_Message))
	byNumber := func(x, y *shape.Field) int { return cmp.Compare(x.Desc.Number(), y.Desc.Number()) }
	for _, field := range slices.SortedFunc(slices.Values(m.Fields), byNumber) {
		writeField(hash, field)
	}
	digest := hex.EncodeToString(hash.Sum(nil))
	f.digests.Store(m, digest)
	return digest
}

func writeField(w io.Writer, f *shape.Field) {
	desc := f.Desc
	fmt.Fprintf(w, "field %d %s json=%q list=%t presence=%t rules=%x\n",
		desc.Number(), desc.Name(), desc.JSONName(), desc.IsList(), desc.HasPresence(), rulesOf(desc, validate.E_Field))
	fmt.Fprintf(w, "hidden=%t from=%q bound=%t redact=%t secret=%t output_only=%t required=%t\n",
		f.Hidden, f.From, f.Bound, f.Redact, f.Secret, f.OutputOnly, f.Required)
	if oneof := f.Oneof(); oneof != nil {
		fmt.Fprintf(w, "oneof %s rules=%x\n", oneof.Name(), rulesOf(oneof, validate.E_Oneof))
	}
	if desc.HasDefault() {
		fmt.Fprintf(w, "default %q\n", fmt.Sprint(desc.Default().Interface()))
	}
	if desc.IsMap() {
		fmt.Fprintf(w, "key %d\n", desc.MapKey().Kind())
	}
	switch value := f.Value(); {
	case value.Message() != nil:
		fmt.Fprintf(w, "message %s\n", value.Message().FullName())
	case value.Enum() != nil:
		writeEnum(w, value.Enum())
	default:
		fmt.Fprintf(w, "scalar %d\n", value.Kind())
	}
}

func writeEnum(w io.Writer, enum protoreflect.EnumDescriptor) {
	values := make([]string, enum.Values().Len())
	for i := range values {
		value := enum.Values().Get(i)
		values[i] = fmt.Sprintf("%s=%d", value.Name(), value.Number())
	}
	slices.Sort(values)
	fmt.Fprintf(w, "enum %s closed=%t %s\n", enum.FullName(), enum.IsClosed(), values)
}

// rulesOf returns a declaration's protovalidate rules in a canonical form.
func rulesOf(desc protoreflect.Descriptor, extension protoreflect.ExtensionType) []byte {
	// Options that were parsed once can be written and parsed again.
	wire, _ := proto.MarshalOptions{AllowPartial: true}.Marshal(desc.Options())
	field := extension.TypeDescriptor()
	var rules []byte
	for _, r := range records(wire) {
		if r.number == field.Number() {
			rules = append(rules, r.value...)
		}
	}
	if rules == nil {
		return nil
	}
	// A compiler may write one message in several parts, which parsing merges.
	merged := extension.New().Message().Interface()
	if (proto.UnmarshalOptions{AllowPartial: true}).Unmarshal(rules, merged) == nil {
		rules, _ = proto.MarshalOptions{AllowPartial: true}.Marshal(merged)
	}
	return sorted(rules, field.Message())
}

// sorted orders an encoded message by field number, at every level. It works on
// the encoding because a predefined rule is an extension that one program knows
// and another does not.
func sorted(wire []byte, desc protoreflect.MessageDescriptor) []byte {
	all := records(wire)
	slices.SortStableFunc(all, func(x, y record) int { return cmp.Compare(x.number, y.number) })
	var out []byte
	for _, r := range all {
		if field := desc.Fields().ByNumber(r.number); field != nil && field.Message() != nil {
			r.value = sorted(r.value, field.Message())
		}
		out = protowire.AppendBytes(protowire.AppendVarint(out, uint64(r.number)), r.value)
	}
	return out
}

// record is one field of an encoded message, without its tag and length.
type record struct {
	number protowire.Number
	value  []byte
}

func records(wire []byte) []record {
	var all []record
	for len(wire) > 0 {
		number, typ, size := protowire.ConsumeField(wire)
		if size < 0 {
			return append(all, record{0, wire})
		}
		_, _, tag := protowire.ConsumeTag(wire)
		value := wire[tag:size]
		if typ == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		all, wire = append(all, record{number, value}), wire[size:]
	}
	return all
}
