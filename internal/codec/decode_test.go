package codec_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/internal/testpb/guarded"
	"github.com/connect-agent/connect-agent/internal/testpb/hazards"
	"github.com/connect-agent/connect-agent/internal/testpb/kinds"
	"github.com/connect-agent/connect-agent/internal/testproto"
)

const typeURL = "type.googleapis.com/"

var (
	proto3  = &kinds.Proto3{}
	proto2  = &kinds.Proto2{}
	opaque  = &kinds.Opaque{}
	deploy  = &hazards.Deploy{}
	request = &guarded.Request{}
)

func decode(like proto.Message, d shape.Dialect, text string) (proto.Message, error) {
	return codec.Decode([]byte(text), shapeOf(like), d, codec.Limits{})
}

func TestRepairs(t *testing.T) {
	const open, closed = shape.MCP, shape.OpenAIStrict
	for _, c := range []struct {
		like       proto.Message
		dialect    shape.Dialect
		sent, want string
	}{
		{proto3, open, "", `{}`},
		{proto3, open, "\ufeff null\r\n", `{}`},
		{proto3, open, `{"otherName":"a","one_bool":"TRUE"}`, `{"renamed":"a","one_bool":true}`},
		{proto3, open, `{"many_uint64":["18446744073709551615",1.8446744073709551615e19,1200e-2,"-0",0e400]}`, `{"many_uint64":["18446744073709551615","18446744073709551615",12,0,0]}`},
		{proto3, open, `{"one_sint64":-9223372036854775808,"one_double":"-Infinity"}`, `{"one_sint64":"-9223372036854775808","one_double":"-Infinity"}`},
		{proto3, open, `{"colors":["dark blue","Dark-Blue","color_red","-1",1.0]}`, `{"colors":[2,2,1,-1,1]}`},
		{proto2, open, `{"sizes":["little","Large","LARGE"],"Header":{"stamp":1}}`, `{"sizes":[1,6,5],"header":{"stamp":1}}`},
		{proto3, open, `{"timestamp_list":["2027-03-01 09:00:00.5z","2027-03-01t09:00:00-01:00"]}`, `{"timestamp_list":["2027-03-01T09:00:00.5Z","2027-03-01T10:00:00Z"]}`},
		{proto3, open, `{"duration":"-1d 1.5h250ms1.5us"}`, `{"duration":"-91800.250001500s"}`},
		{proto3, open, `{"duration":"p1w2dt0.5m"}`, `{"duration":"777630s"}`},
		{proto3, open, `{"duration":"315576000000s"}`, `{"duration":"315576000000s"}`},
		{proto3, open, `{"duration":"","maybe_color":"","string_value":"","field_mask":""}`, `{"string_value":"","field_mask":""}`},
		{proto3, open, `{"field_mask":{"paths":"[\"a_b, cD\"]"}}`, `{"field_mask":"aB,cD"}`},
		{proto3, open, `{"nothing":null,"value_list":[null],"values_by_name":{"a":null}}`, `{"nothing":null,"value_list":[null],"values_by_name":{"a":null}}`},
		{proto3, open, `{"struct":"{\"a\":\"[1]\"}","list_value":"[1]","labels":" {\"a\":\"b\"}"}`, `{"struct":{"a":"[1]"},"list_value":[1],"labels":{"a":"b"}}`},
		{proto3, open, `{"value":[9007199254740992,123456789012345670000]}`, `{"value":[9007199254740992,1.2345678901234567e20]}`},
		{proto3, open, `{"any":{"value":"5m","@type":"x/google.protobuf.Duration"}}`, `{"any":{"@type":"x/google.protobuf.Duration","value":"300s"}}`},
		{proto3, open, `{"any":{"@type":"x/google.protobuf.Empty","value":{}}}`, `{"any":{"@type":"x/google.protobuf.Empty"}}`},
		{proto3, closed, `{"by_int32":[{"value":"2","key":1}],"by_bool":[{"key":true,"value":false}],"labels":{"a":"b"}}`, `{"by_int32":{"1":2},"by_bool":{"true":false},"labels":{"a":"b"}}`},
		{proto3, closed, `{"value":null,"nothing":null,"free":null,"text":"a","struct":""}`, `{"text":"a"}`},
		{proto3, closed, `{"value":"null","value_list":["\"a\"","7","{\"b\":\"7\"}",8]}`, `{"value":null,"value_list":["a",7,{"b":"7"},8]}`},
		{proto3, closed, `{"child":"{\"value\":\"7\",\"labels\":[{\"key\":\"a\",\"value\":\"b\"}]}","value":"7"}`, `{"child":{"value":"7","labels":{"a":"b"}},"value":7}`},
		{proto3, closed, `{ "_json":"{\"value\":\"7\"}"}`, `{"value":"7"}`},
		{&durationpb.Duration{}, open, `{"value":"2m"}`, `"120s"`},
		{&structpb.Struct{}, closed, `{"value":"{\"a\":1}"}`, `{"a":1}`},
		{&anypb.Any{}, open, `{}`, `{}`},
		{&guarded.Required{}, open, `{"enabled":false,"count":0,"id":{"any":["thing"]}}`, `{}`},
	} {
		got, err := decode(c.like, c.dialect, c.sent)
		if err != nil {
			t.Fatalf("%s: %v", c.sent, err)
		}
		wantEqual(t, got, fromJSON(t, c.like, c.want))
	}
}

func TestMaskPathsThatProtojsonCannotWrite(t *testing.T) {
	want := &kinds.Proto3{FieldMask: &fieldmaskpb.FieldMask{Paths: []string{"*", "my_labels.`a.B,c`", "line_2", "labels.my-Key"}}}
	data, err := codec.Encode(nil, want, shapeOf(want), 0)
	if err != nil {
		t.Fatal(err)
	}
	got, err := decode(want, shape.MCP, string(data))
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, got, want)
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		like             proto.Message
		sent, path, says string
	}{
		{deploy, `{"dryrun":true}`, "dryrun", `did you mean "dry_run"?`},
		{deploy, `{"owner":{"zzz":null}}`, "owner.zzz", "expected one of id, display_name"},
		{deploy, `{"a\nb":1}`, `"a\nb"`, "unknown field"},
		{deploy, `{"stage":"prod"}`, "stage", `did you mean "STAGE_PRODUCTION"?`},
		{deploy, `{"stage":7}`, "stage", "STAGE_UNSPECIFIED, STAGE_STAGING"},
		{deploy, `{"note":null,"note":"a"}`, "note", "twice"},
		{deploy, `{"note":7}`, "note", "expected a string, got 7"},
		{deploy, `{"dry_run":1}`, "dry_run", "true or false"},
		{deploy, `{"regions":["a",null]}`, "regions[1]", "got null"},
		{deploy, `{"ports":{"1":null}}`, "ports[1]", "got null"},
		{deploy, `{"ports":{"1":"a","1.0":"b"}}`, "ports", "twice"},
		{deploy, `{"ports":[{"key":1,"value":"a"},{"key":"1","value":"b"}]}`, "ports[1].key", "twice"},
		{deploy, `{"ports":[{"key":1}]}`, "ports[0]", `both "key" and "value"`},
		{deploy, `{"ports":[{"key":1,"value":"a","value":"b"}]}`, "ports[0].value", "twice"},
		{deploy, `{"build":"010"}`, "build", "whole number"},
		{deploy, `{"build":""}`, "build", "whole number"},
		{deploy, `{"build":1e-400}`, "build", "whole number"},
		{deploy, `{"build":1e999999999}`, "build", "whole number"},
		{deploy, `{"budget":18446744073709551616}`, "budget", "from 0 to 18446744073709551615"},
		{deploy, `{"replicas":2147483648}`, "replicas", "from -2147483648 to 2147483647"},
		{deploy, `{"weight":1e400}`, "weight", "too large"},
		{deploy, `{"weight":"0x10"}`, "weight", "a number"},
		{deploy, `{"checksum":"a b"}`, "checksum", "base64"},
		{deploy, `{"ttl":"300"}`, "ttl", "unit"},
		{deploy, `{"ttl":"P1M"}`, "ttl", "unit"},
		{deploy, `{"ttl":"PT"}`, "ttl", "unit"},
		{deploy, `{"ttl":"1m1m"}`, "ttl", "unit"},
		{deploy, `{"ttl":"0.5ns"}`, "ttl", "unit"},
		{deploy, `{"ttl":"315576000001s"}`, "ttl", "unit"},
		{deploy, `{"start_time":"2027-03-01"}`, "start_time", "zone"},
		{deploy, `{"start_time":"2027-03-01T09:00:00.0000000001Z"}`, "start_time", "RFC 3339"},
		{deploy, `{"start_time":"0000-03-01T09:00:00Z"}`, "start_time", "RFC 3339"},
		{deploy, `{"mask":"a,,b"}`, "mask", "field paths"},
		{deploy, `{"extra":{"id":9007199254740993}}`, `extra["id"]`, "send it as a string"},
		{deploy, `{"extra":{"a":1,"a":1}}`, `extra["a"]`, "twice"},
		{deploy, `{"detail":{"id":"7"}}`, "detail", `needs "@type"`},
		{deploy, `{"detail":{"@type":"x/hazards.v1.Owner","@type":"x/hazards.v1.Filter"}}`, "detail.@type", "twice"},
		{deploy, `{"detail":{"@type":"x/google.protobuf.Duration"}}`, "detail.value", "required"},
		{deploy, `{"owner":"{\"id\":\"7\"} {}"}`, "owner", "more text"},
		{deploy, `{"owner":"{\"id\":"}`, "owner.id", "ends too early"},
		{deploy, `{"name":"a",}`, "", "invalid JSON"},
		{deploy, "{\"name\":\"\xff\"}", "name", "UTF-8"},
		{deploy, `[]`, "", "expected an object"},
		{deploy, `{"_json":"{}","name":"a"}`, "name", "unknown field"},
		{proto3, `{"one_float":1e39}`, "one_float", "32-bit"},
		{proto3, `{"labels":{"a":"","b":"","c":"","d":"","e":"","f":"","g":"","h":"","i":"","j":"","i":""}}`, "labels", `"i" is given twice`},
		{proto2, `{"size":"large"}`, "size", "not a valid value"},
		{proto2, `{"[kinds.v1.addition]":"a"}`, `"[kinds.v1.addition]"`, "unknown field"},
		{&emptypb.Empty{}, `{"a":1}`, "a", "none is expected"},
		{&guarded.Required{}, `{"enabled":false}`, "count", "required"},
		{&guarded.Account{}, `{"password":123456}`, "password", "got [redacted]"},
	} {
		t.Run(c.sent, func(t *testing.T) {
			_, err := decode(c.like, shape.MCP, c.sent)
			wantRefusal(t, err, c.path, c.says)
		})
	}
	_, err := decode(deploy, shape.Gemini, `{"extra":"hello"}`)
	wantRefusal(t, err, "extra", "needs quotes")
}

func TestUnseenFieldsAnswerAsUnknownOnes(t *testing.T) {
	for name, like := range map[string]proto.Message{"tenant": &guarded.Account{}, "internalNote": &guarded.Account{}, "order_id": &guarded.Page{}} {
		var texts []string
		for _, key := range []string{name, name + "x"} {
			_, err := decode(like, shape.MCP, fmt.Sprintf(`{%q:null}`, key))
			wantRefusal(t, err, key, "unknown field")
			texts = append(texts, strings.TrimPrefix(err.Error(), key))
		}
		if texts[0] != texts[1] || strings.Contains(texts[0], name[:5]) {
			t.Errorf("%s can be told from an unknown field: %q", name, texts)
		}
	}
}

func TestLimits(t *testing.T) {
	nest := func(open, inner, end string, n int) string {
		return strings.Repeat(open, n) + inner + strings.Repeat(end, n)
	}
	const packed = `{"@type":"x/kinds.v1.Proto3","any":`
	if _, err := decode(proto3, shape.MCP, nest(`{"child":`, `{}`, `}`, 63)); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ sent, says string }{
		"objects":           {nest(`{"child":`, `{}`, `}`, 64), "limit of 64 levels"},
		"free-form lists":   {`{"value":` + strings.Repeat("[", 1<<20), "limit of 64 levels"},
		"an unknown field":  {`{"nope":` + strings.Repeat("[", 1<<20), "limit of 64 levels"},
		"across a string":   {nest(`{"child":`, strconv.Quote(nest(`{"child":`, `{}`, `}`, 32)), `}`, 32), "limit of 64 levels"},
		"a list":            {`{"many_int32":[` + strings.Repeat("0,", 1<<20) + `0]}`, "limit of 100000 values"},
		"a list as text":    {`{"many_int32":"[` + strings.Repeat("0,", 1<<20) + `0]"}`, "limit of 100000 values"},
		"mask paths":        {`{"field_mask":"` + strings.Repeat("a,", 1<<20) + `a"}`, "limit of 100000 values"},
		"digits":            {`{"one_double":` + strings.Repeat("1", 1<<20) + `}`, "limit of 400 characters"},
		"layers of Any":     {`{"any":` + nest(packed, `{"@type":"x/kinds.v1.Proto3","text":"`+strings.Repeat("a", 1<<20)+`"}`, `}`, 60) + `}`, "limit of 16 times"},
		"many violations":   {`{"many_int32":[` + strings.Repeat(`"x",`, 1<<10) + `0]}`, "limit of 20 violations"},
		"long names, paths": {nest(`{"by_name":{"`+strings.Repeat("é", 1<<10)+`":`, `{"`+strings.Repeat("k", 1<<20)+`":1}`, `}}`, 30), "unknown field"},
	} {
		_, err := decode(proto3, shape.MCP, c.sent)
		refusal, ok := errors.AsType[*codec.Error](err)
		if !ok || !strings.Contains(err.Error(), c.says) || len(refusal.Violations) > 20 || len(err.Error()) > 2500 {
			t.Errorf("%s: got %.3000v, want a short error that says %q", name, err, c.says)
		}
	}
}

func TestDecodeBound(t *testing.T) {
	page := &guarded.Page{Comment: "late", Version: 3}
	bind := func(text string) error { return codec.DecodeBound([]byte(text), shapeOf(page), page, codec.Limits{}) }
	wantRefusal(t, bind(``), "order_id", "required")
	wantRefusal(t, bind(`{"order_id":"a","version":null}`), "version", "required")
	wantRefusal(t, bind(`{"order_id":"a","version":1,"comment":"x"}`), "comment", "unknown field")
	wantEqual(t, page, &guarded.Page{Comment: "late", Version: 3})
	if err := bind(`{"orderId":"a","version":0}`); err != nil {
		t.Fatal(err)
	}
	wantEqual(t, page, &guarded.Page{Comment: "late", OrderId: "a"})
}

func TestEnumShortNamesHaveOneReading(t *testing.T) {
	m := shapes.Of(testproto.File(t, `message M { State state = 1; Version version = 2; }
		enum State { NOT_STARTED = 0; NOT_FOUND = 1; }
		enum Version { VERSION_UNSPECIFIED = 0; VERSION_2 = 1; VERSION_3 = 2; }`).Messages().Get(0))
	for path, sent := range map[string]string{"state": `{"state":"found"}`, "version": `{"version":"2"}`} {
		_, err := codec.Decode([]byte(sent), m, shape.MCP, codec.Limits{})
		wantRefusal(t, err, path, "not a valid value")
	}
}

func TestQuotedArgumentsKeepTheirDialect(t *testing.T) {
	m := requestOf(t, `M { google.protobuf.Value absent = 1; google.protobuf.Value number = 2; }`)
	const sent = `{"absent":null,"number":"12"}`
	got := must(codec.Decode([]byte(strconv.Quote(sent)), m, shape.OpenAIStrict, codec.Limits{}))
	wantEqual(t, got, fromJSON(t, got, `{"number":12}`))
}

func TestOnlyAModelMustSpellOutARequiredZero(t *testing.T) {
	m := requestOf(t, `M {
		message Row { bool paid = 1 [(google.api.field_behavior) = REQUIRED]; }
		Row sent = 1;
		Row bound = 2 [(agent.v1.field).bound = true];
	}`)
	for _, d := range shape.Dialects() {
		_, err := codec.Decode([]byte(`{"sent":{"paid":null}}`), m, d, codec.Limits{})
		wantRefusal(t, err, "sent.paid", "required")
		msg := must(codec.Decode([]byte(`{"sent":{"paid":false}}`), m, d, codec.Limits{}))
		if err := codec.DecodeBound([]byte(`{"bound":{}}`), m, msg, codec.Limits{}); err != nil {
			t.Error(err)
		}
		wantEqual(t, must(codec.Admit(msg, m, codec.Limits{})), fromJSON(t, msg, `{"sent":{},"bound":{}}`))
	}
}
