package codec_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/internal/testpb/hazards"
	"github.com/connect-agent/connect-agent/internal/testpb/kinds"
	"github.com/connect-agent/connect-agent/internal/validate"
)

var shapes shape.Set

func shapeOf(msg proto.Message) *shape.Message { return shapes.Of(msg.ProtoReflect().Descriptor()) }

// fromJSON returns a new message of like's type.
func fromJSON[M proto.Message](t testing.TB, like M, text string) M {
	t.Helper()
	msg := like.ProtoReflect().New().Interface().(M)
	if err := (protojson.UnmarshalOptions{AllowPartial: true}).Unmarshal([]byte(text), msg); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return msg
}

func wantEqual(t testing.TB, got, want proto.Message) {
	t.Helper()
	if !proto.Equal(got, want) {
		t.Fatalf("got  %v\nwant %v", got, want)
	}
}

// wantRefusal checks that the first violation is at path and says text.
func wantRefusal(t testing.TB, err error, path, text string) {
	t.Helper()
	refusal, ok := errors.AsType[*codec.Error](err)
	if !ok || refusal.Violations[0].Path != path || !strings.Contains(refusal.Violations[0].Message, text) {
		t.Fatalf("got %v, want a refusal at %q that says %q", err, path, text)
	}
}

func TestCasesInEveryPosition(t *testing.T) {
	packed := func(text string) string {
		return strings.TrimSuffix(text, "}") + `,"@type":"type.googleapis.com/hazards.v1.Deploy"}`
	}
	positions := []struct {
		root   proto.Message
		format string
		path   string
		wrap   func(string) string
	}{
		{&hazards.Deploy{}, `%s`, "", strings.Clone},
		{&hazards.Deploy{}, `%s`, "", strconv.Quote},
		{&kinds.Proto3{}, `{"any":%s}`, "any.", packed},
		{&kinds.Proto3{}, `{"child":{"any_list":[%s]}}`, "child.any_list[0].", packed},
		{&kinds.Proto3{}, `{"by_name":{"k":{"any":%s}}}`, `by_name["k"].any.`, func(text string) string { return strconv.Quote(packed(text)) }},
	}
	validator, err := validate.New([]*shape.Message{shapeOf(&hazards.Deploy{})})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range hazards.Cases(t) {
		for i, at := range positions {
			t.Run(fmt.Sprint(c.Name, " ", i), func(t *testing.T) {
				m := shapeOf(at.root)
				got, err := codec.Decode(fmt.Appendf(nil, at.format, at.wrap(c.Arguments)), m, shape.MCP, codec.Limits{})
				if err == nil {
					err = validator.Input(got, m, codec.Limits{})
				}
				if c.Refuse != "" {
					wantRefusal(t, err, at.path+c.Refuse, "")
					return
				}
				if err != nil {
					t.Fatal(err)
				}
				want := string(c.Want)
				if at.path != "" {
					want = packed(want)
				}
				wantEqual(t, got, fromJSON(t, at.root, fmt.Sprintf(at.format, want)))
			})
		}
	}
}
