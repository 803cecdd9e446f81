package codec_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/internal/testpb/guarded"
	"github.com/connect-agent/connect-agent/internal/testpb/kinds"
	"github.com/connect-agent/connect-agent/internal/testproto"
)

// everywhere returns a request with the account in each position.
func everywhere(t testing.TB, account string) *guarded.Request {
	const format = `{"account":%[1]s,"accounts":[%[1]s],"by_name":{"k":%[1]s},"chosen":%[1]s,
		"next":{"account":%[1]s,"detail":{"@type":"x/google.protobuf.Any","value":{"@type":"x/guarded.v1.Request","account":%[1]s}}}}`
	return fromJSON(t, request, fmt.Sprintf(format, account))
}

const fullAccount = `{"name":"Ann","tenant":"SECRET-1","internal_note":"SECRET-2","tax_id":"SECRET-3","password":"SECRET-4",
	"etag":"v1","pin":98765,"extra":{"SECRET-5":["SECRET\n6",43210]}}`

func withUnknown[M proto.Message](msg M) M {
	msg.ProtoReflect().SetUnknown(protowire.AppendString(protowire.AppendTag(nil, 999, protowire.BytesType), "SECRET"))
	return msg
}

func TestEncodeAndRedactShowTheSame(t *testing.T) {
	msg, want := everywhere(t, fullAccount), everywhere(t, `{"name":"Ann","etag":"v1"}`)
	withUnknown(msg.Accounts[0])
	msg.Detail, want.Detail = &anypb.Any{TypeUrl: "x/no.Such", Value: []byte("SECRET")}, &anypb.Any{TypeUrl: "x/no.Such"}
	before := proto.Clone(msg)
	for _, m := range []*shape.Message{shapeOf(msg), dynamicShape(t, msg)} {
		got := string(must(codec.Encode([]byte("kept"), msg, m, 0)))
		const account = `{"name":"Ann","etag":"v1"}`
		if !strings.HasPrefix(got, `kept{"account":`) || strings.Count(got, account) != 6 || !strings.Contains(got, `"detail":{"@type":"x/no.Such"}`) {
			t.Errorf("got %s", got)
		}
		wantEqual(t, msg, before)
		redacted := proto.Clone(msg)
		codec.Redact(redacted, m)
		wantEqual(t, redacted, want)
	}
}

func TestExtensionsAreNeverShown(t *testing.T) {
	msg := &kinds.Proto2{}
	proto.SetExtension(msg, kinds.E_Addition, "SECRET")
	if got := string(must(codec.Encode(nil, msg, shapeOf(msg), 0))); got != `{"sizes":[],"packed":[],"row":[],"notes":{}}` {
		t.Errorf("got %s", got)
	}
	_, err := codec.Admit(msg, shapeOf(msg), codec.Limits{})
	wantRefusal(t, err, "[kinds.v1.addition]", "unknown field")
	codec.Redact(msg, shapeOf(msg))
	wantEqual(t, msg, proto2)
}

func TestEncodeEdges(t *testing.T) {
	for want, msg := range map[string]proto.Message{
		`{"value":"-0.500s"}`:          durationpb.New(-5e8),
		`{"value":{"a":null}}`:         &structpb.Struct{Fields: map[string]*structpb.Value{"a": nil}},
		`"one_double":"NaN"`:           &kinds.Proto3{OneDouble: math.NaN()},
		`"color":42`:                   &kinds.Proto3{Color: 42},
		`"one_int64":"0"`:              (*kinds.Proto3)(nil),
		`{"@type":"x/kinds.v1.Batch"}`: &anypb.Any{TypeUrl: "x/kinds.v1.Batch", Value: []byte{0xff}},
		"out of range":                 &kinds.Proto3{Timestamp: &timestamppb.Timestamp{Nanos: -1}},
		"not valid UTF-8":              &kinds.Proto2{Name: new("\xff")},
		"JSON cannot express":          structpb.NewNumberValue(math.Inf(1)),
	} {
		if got, err := codec.Encode(nil, msg, shapeOf(msg), 0); !strings.Contains(fmt.Sprint(string(got), err), want) {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
	if _, err := codec.Encode(nil, proto2, shapeOf(proto3), 0); err == nil {
		t.Error("a message was encoded by the shape of another type")
	}
}

func TestReviewMasksOnlySecrets(t *testing.T) {
	got := string(must(codec.Review(everywhere(t, fullAccount), shapeOf(request))))
	const want = `{"name":"Ann","tenant":"SECRET-1","internal_note":"SECRET-2","tax_id":"SECRET-3","password":"[redacted]",` +
		`"etag":"v1","pin":"98765","extra":{"SECRET-5":["SECRET\n6",43210]}}`
	if strings.Count(got, want) != 6 {
		t.Errorf("got %s", got)
	}
}

func TestAdmitCopiesAndDropsOutputOnly(t *testing.T) {
	for _, account := range []string{`{"name":"Ann","etag":"v1"}`, `{"name":"Ann"}`} {
		msg := everywhere(t, account)
		got := must(codec.Admit(msg, shapeOf(msg), codec.Limits{}))
		wantEqual(t, msg, everywhere(t, account))
		msg.Accounts[0].Name = "changed"
		wantEqual(t, got, everywhere(t, `{"name":"Ann"}`))
	}
	page := &guarded.Page{OrderId: "7"}
	wantEqual(t, must(codec.Admit(page, shapeOf(page), codec.Limits{})), page)
	wantEqual(t, must(codec.Admit((*guarded.Page)(nil), shapeOf(page), codec.Limits{})), &guarded.Page{})
}

func layered(inner proto.Message, layers int) *kinds.Proto3 {
	for range layers {
		inner = must(anypb.New(inner))
	}
	return &kinds.Proto3{Any: inner.(*anypb.Any)}
}

func TestAdmitRefusals(t *testing.T) {
	cycle := &kinds.Proto3{}
	cycle.Child = cycle
	crowd := bytes.Repeat(protowire.AppendBytes(protowire.AppendTag(nil, 2, protowire.BytesType), nil), 1<<20)
	for _, c := range []struct {
		msg        proto.Message
		path, says string
	}{
		{&guarded.Request{ByName: map[string]*guarded.Account{"k": {Tenant: "other"}}}, `by_name["k"].tenant`, "unknown field"},
		{layered(&guarded.Account{InternalNote: "a"}, 2), "any.internal_note", "unknown field"},
		{&guarded.Request{Accounts: []*guarded.Account{nil, withUnknown(&guarded.Account{})}}, "accounts[1]", "does not know"},
		{&kinds.Proto3{Colors: []kinds.Color{1, 9}}, "colors[1]", "COLOR_RED"},
		{&kinds.Proto3{OneFloat: float32(math.NaN())}, "one_float", "NaN"},
		{&kinds.Proto3{Value: structpb.NewNumberValue(math.NaN())}, "value", "NaN"},
		{&kinds.Proto3{Value: &structpb.Value{}}, "value", "JSON"},
		{&kinds.Proto3{Duration: &durationpb.Duration{Seconds: 1, Nanos: -1}}, "duration", "out of range"},
		{&kinds.Proto3{OneString: "\xff"}, "one_string", "UTF-8"},
		{&kinds.Proto2{Notes: map[string]string{"\xff": ""}}, `notes["\xff"]`, "UTF-8"},
		{&kinds.Proto3{Any: &anypb.Any{TypeUrl: "x/no.Such"}}, "any", "does not know"},
		{&kinds.Proto3{Any: &anypb.Any{TypeUrl: "x/kinds.v1.Batch", Value: []byte{0xff}}}, "any", "not a message"},
		{&kinds.Proto3{Any: &anypb.Any{TypeUrl: "x/kinds.v1.Batch", Value: crowd}}, "any", "limit of 100000 values"},
		{&kinds.Proto3{ManyBool: make([]bool, 100_000)}, "many_bool", "limit of 100000 values"},
		{cycle, strings.Repeat("child.", 63) + "child", "limit of 64 levels"},
		{layered(proto3, 1000), "any", "limit of 64 levels"},
		{layered(&kinds.Proto3{OneBytes: crowd}, 30), "any", "limit of 16 times"},
	} {
		_, err := codec.Admit(c.msg, shapeOf(c.msg), codec.Limits{})
		wantRefusal(t, err, c.path, c.says)
	}
}

func TestFill(t *testing.T) {
	asked := 0
	tenant := func(*shape.Field) (protoreflect.Value, error) {
		asked++
		return protoreflect.ValueOfString("acme"), nil
	}
	for sent, want := range map[*guarded.Request]*guarded.Request{
		everywhere(t, `{}`): everywhere(t, `{"tenant":"acme"}`),
		{}:                  {Account: &guarded.Account{Tenant: "acme"}},
	} {
		asked = 0
		if err := codec.Fill(sent, shapeOf(sent), tenant); err != nil || asked != 1 {
			t.Fatalf("asked %d times, with the error %v", asked, err)
		}
		wantEqual(t, sent, want)
	}
	failure := errors.New("no tenant")
	err := codec.Fill(layered(request, 1), shapeOf(proto3), func(*shape.Field) (protoreflect.Value, error) { return protoreflect.Value{}, failure })
	if !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
}

func TestHashFollowsItsDefinition(t *testing.T) {
	// Written out from the form in Hash's comment, not from its output.
	n := func(n uint64) string { return fmt.Sprintf("%016x", n) }
	const m, e, f, s, i = "6d", "65", "66", "73", "69"
	form := m +
		f + n(1) + "72" + "3ff8000000000000" +
		f + n(3) + i + "ffffffffffffffff" +
		f + n(6) + "6e" + n(7) +
		f + n(15) + "79" + n(1) + "ff" +
		f + n(28) + "6c" + n(1) + "62" + n(1) +
		f + n(31) + i + n(2) +
		f + n(39) + "64" + n(2) + s + n(1) + "62" + s + n(0) + s + n(2) + "6161" + s + n(1) + "63" +
		f + n(47) + "61" + n(16) + hex.EncodeToString([]byte("x/kinds.v1.Batch")) + m + f + n(1) + s + n(1) + "61" + e +
		e
	msg := fromJSON(t, proto3, `{"one_double":1.5,"one_int32":-1,"one_uint64":7,"one_bytes":"/w==","many_bool":[true],"color":2,
		"labels":{"aa":"c","b":""},"any":{"@type":"x/kinds.v1.Batch","id":"a"}}`)
	want := sha256.Sum256(must(hex.DecodeString(form)))
	// The same content in other bytes: the id is overwritten.
	msg.Any.Value = append([]byte{10, 1, 'z'}, msg.Any.Value...)
	if got := codec.Hash(msg, shapeOf(msg)); got != want {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestScrub(t *testing.T) {
	m := shapeOf(request)
	msg := &guarded.Request{Detail: must(anypb.New(fromJSON(t, &guarded.Account{}, fullAccount)))}
	msg.ByName = map[string]*guarded.Account{"a-key": {Name: strings.Repeat("long ", 20)}}
	unseen := func(f *shape.Field) bool { return !f.InOutput() }
	const text = `Ann a-key SECRET-1/SECRET-4 98765 SECRET-5 "SECRET\n6" 43210`
	for _, c := range []struct {
		text string
		only func(*shape.Field) bool
		want string
	}{
		{text, nil, `Ann _ _/_ _ _ "_" _`},
		{text, unseen, `Ann a-key _/_ _ _ "_" _`},
		{"got " + strings.Repeat("long ", 8) + "...", nil, "got _..."},
		{strings.Repeat("x", 8<<10-6) + "SECRET-1", nil, strings.Repeat("x", 8<<10-6) + "_…"},
	} {
		if got := strings.ReplaceAll(codec.Scrub(c.text, msg, m, c.only), "[redacted]", "_"); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
	costly := &kinds.Proto3{ManyString: slices.Repeat([]string{"aaaaaaab"}, 100_000)}
	if got := codec.Scrub(strings.Repeat("a", 1<<20), costly, shapeOf(costly), nil); got != "[redacted]" {
		t.Errorf("a costly search gave %.40q", got)
	}
}

func TestReviewShowsDeclaredDefaults(t *testing.T) {
	files := must(protodesc.NewFiles(testproto.Set(t, map[string]string{"p.proto": `syntax = "proto2"; message Pay {
		optional int64 cents = 1 [default = 9000]; optional bool notify = 2 [default = true]; optional string memo = 3;
		optional string pin = 4 [default = "0000", debug_redact = true];
		oneof to { string iban = 5 [default = "none"]; }
	}`})))
	m := shapes.Of(must(files.FindFileByPath("p.proto")).Messages().Get(0))
	msg := must(codec.Decode([]byte(`{"notify":false}`), m, shape.MCP, codec.Limits{}))
	if got := string(must(codec.Review(msg, m))); got != `{"cents":"9000","notify":false,"pin":"[redacted]"}` {
		t.Errorf("got %s", got)
	}
}

func TestConfirmReachesIntoAny(t *testing.T) {
	own := func(*shape.Field) (protoreflect.Value, error) { return protoreflect.ValueOfString("acme"), nil }
	theirs := &guarded.Request{Detail: must(anypb.New(&guarded.Account{Tenant: "rival"}))}
	wantRefusal(t, codec.Confirm(theirs, shapeOf(theirs), own), "tenant", "the caller's own")
	unknown := &guarded.Request{Detail: &anypb.Any{TypeUrl: "x/not.Linked", Value: []byte{8, 1}}}
	if err := codec.Confirm(unknown, shapeOf(unknown), own); err != nil {
		t.Error(err)
	}
}

func TestABinaryInputIsMeasuredBeforeItTakesMemory(t *testing.T) {
	files := must(protodesc.NewFiles(testproto.Set(t, map[string]string{"e.proto": `edition = "2023"; message M {
		repeated sint64 small = 1; repeated fixed32 fixed = 2; M next = 3 [features.message_encoding = DELIMITED]; string text = 4;
	}`})))
	m := shapes.Of(must(files.FindFileByPath("e.proto")).Messages().Get(0))
	field := func(number protowire.Number, size int) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), make([]byte, size))
	}
	const open, end = "\x1b", "\x1c"
	for data, want := range map[string]error{
		string(field(1, 99)):                      nil,
		string(field(1, 101)):                     shape.ErrTooMany,
		string(field(2, 4*99)):                    nil,
		string(field(2, 4*101)):                   shape.ErrTooMany,
		string(field(4, 1000)):                    nil,
		open + string(field(1, 9)) + end:          nil,
		open + end + string(field(1, 101)):        shape.ErrTooMany,
		open + string(field(1, 101)) + "unclosed": shape.ErrTooMany,
		open:                        shape.ErrMalformed,
		end + string(field(1, 101)): shape.ErrMalformed,
	} {
		if _, err := m.Read([]byte(data), 100); !errors.Is(err, want) {
			t.Errorf("%.12q: got %v, want %v", data, err, want)
		}
	}
}
