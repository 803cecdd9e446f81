package catalog_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/catalog"
	"github.com/connect-agent/connect-agent/internal/overlay"
	"github.com/connect-agent/connect-agent/internal/testproto"
)

const (
	read  = "side_effect: SIDE_EFFECT_READ risk: RISK_LOW "
	write = "side_effect: SIDE_EFFECT_WRITE risk: RISK_LOW "
)

// rpc declares a commented capability on one line.
func rpc(signature, options string) string {
	return fmt.Sprintf("\n/* Does it. */ rpc %s { option (agent.v1.capability) = {%s}; }\n", signature, options)
}

// api declares OrderService.Refund with a request that has the given fields.
func api(options, fields string) string {
	return "service OrderService {" + rpc("Refund(In) returns (Out)", options) + "}\nmessage In {" + fields + "}\nmessage Out {}\n"
}

func compile(tb testing.TB, body string) *descriptorpb.FileDescriptorSet {
	tb.Helper()
	return testproto.Set(tb, map[string]string{"t.proto": testproto.Header + body})
}

func load(tb testing.TB, set *descriptorpb.FileDescriptorSet, yaml string) ([]*catalog.Capability, []string, error) {
	tb.Helper()
	var file *overlay.File
	if yaml != "" {
		var err error
		file, err = overlay.Parse("o.yaml", []byte(yaml))
		check(tb, err)
	}
	image, err := catalog.Load(set, file)
	if err != nil {
		return nil, nil, err
	}
	return image.Capabilities, image.Notices, nil
}

func build(tb testing.TB, body string) []*catalog.Capability {
	tb.Helper()
	capabilities, _, err := load(tb, compile(tb, body), "")
	check(tb, err)
	return capabilities
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantOptions(t *testing.T, c *catalog.Capability, text string) {
	t.Helper()
	want := &agentv1.Capability{}
	check(t, prototext.Unmarshal([]byte(text), want))
	if diff := cmp.Diff(want, c.Options, protocmp.Transform()); diff != "" {
		t.Error(diff)
	}
}

func TestDefaults(t *testing.T) {
	c := build(t, api(write+`idempotent: true approval: {when: "input.n > 1"} deny: {when: "input.n > 2"}
		retry: {max_attempts: 3} rate_limit: {calls: 5} expose: [SURFACE_MCP, SURFACE_MCP]`, "int32 n = 1;"))[0]
	wantOptions(t, c, write+`id: "order.refund" tool_name: "order_refund" title: "Refund" description: "Does it." idempotent: true
		approval: {when: "input.n > 1" type: "default" reason: "Refund needs approval." expires_in: {seconds: 900}}
		deny: {when: "input.n > 2" message: "This call is not allowed."} expose: [SURFACE_MCP]
		retry: {max_attempts: 3 backoff: {nanos: 100000000}} rate_limit: {calls: 5 per: {seconds: 60}}`)
	if !c.Effectful() || !c.Gated() || c.Approval == nil || len(c.Deny) != 1 || c.Visible != nil {
		t.Errorf("got %+v", c)
	}
	declared := proto.GetExtension(c.Method.Options(), agentv1.E_Capability).(*agentv1.Capability)
	if declared.Id != nil || declared.GetApproval().Type != nil {
		t.Errorf("the defaults were written into the descriptor: %v", declared)
	}
}

func TestDefaultNames(t *testing.T) {
	var got []string
	for _, c := range build(t, "service IAMPolicyService {"+
		rpc("GetIAMPolicy(M) returns (M)", read)+rpc("ListIDs(M) returns (M)", read)+rpc("sync_v2Data(M) returns (M)", read)+
		"} service Service {"+rpc("A(M) returns (M)", read)+
		`} service Other { option (agent.v1.service) = {id_prefix: "shop.admin" tags: ["a", "b"]};`+
		rpc("Get(M) returns (M)", read+`tags: ["b", "c"]`)+"rpc Plain(M) returns (M); } message M {}") {
		got = append(got, fmt.Sprint(c.Options.GetId(), " ", c.Options.GetTitle(), " ", c.Options.GetTags()))
	}
	want := []string{
		"iam_policy.get_iam_policy Get IAM policy []", "iam_policy.list_ids List IDs []", "iam_policy.sync_v2_data Sync v2 data []",
		"service.a A []", "shop.admin.get Get [a b c]",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestComments(t *testing.T) {
	for source, want := range map[string]string{
		"// One,\r\n// two.\r\n//\r\n//   Indented.\r\nint32 n = 1;":               "One,\ntwo.\n\n  Indented.",
		"/**\n * Block.\n */\nint32 n = 1;":                                        "Block.",
		"/// Triple.\n/// Slash.\nint32 n = 1;":                                    "Triple.\nSlash.",
		"// * first\n// /v1/orders\nint32 n = 1;":                                  "* first\n/v1/orders",
		"// buf:lint:ignore FIELD_LOWER_SNAKE_CASE\nint32 n = 1; // Beside.":       "Beside.",
		"// Public.\n// (-- api-linter: off\n//  internal. --)\nint32 n = 1;":      "Public.",
		"// Detached.\n\nint32 n = 1;":                                             "",
		"// Comment.\nint32 n = 1 [(agent.v1.field).description = 'The option']; ": "The option",
	} {
		if got := build(t, api(read, "\n"+source+"\n"))[0].Input.Fields[0].Description; got != want {
			t.Errorf("%q gave %q, want %q", source, got, want)
		}
	}
}

// A set that was parsed by another program's types holds our options as unknown
// fields or as dynamic messages.
func TestOptionsAreReadInEveryForm(t *testing.T) {
	set := compile(t, api(read+`id: "a.b"`, `string card = 1 [(agent.v1.field).redact = true, (buf.validate.field).string.len = 4];
		string pin = 2 [(google.api.field_behavior) = INPUT_ONLY];`))
	linked, _, err := load(t, set, "")
	check(t, err)
	files, err := protodesc.NewFiles(set)
	check(t, err)
	wire, err := proto.Marshal(set)
	check(t, err)
	for name, options := range map[string]proto.UnmarshalOptions{
		"unknown": {Resolver: new(protoregistry.Types)},
		"dynamic": {Resolver: dynamicpb.NewTypes(files)},
	} {
		check(t, options.Unmarshal(wire, set))
		capabilities, _, err := load(t, set, "")
		check(t, err)
		c := capabilities[0]
		if c.Options.GetId() != "a.b" || !c.Input.Fields[0].Redact || !c.Input.Fields[1].Redact || c.Digest() != linked[0].Digest() {
			t.Errorf("%s: options were lost: %v", name, c.Options)
		}
	}
}

func TestOptionFromANewerVersionIsRefused(t *testing.T) {
	set := compile(t, api(read+"approval: {required: true}", ""))
	method := set.GetFile()[len(set.GetFile())-1].GetService()[0].GetMethod()[0]
	approval := proto.GetExtension(method.GetOptions(), agentv1.E_Capability).(*agentv1.Capability).GetApproval()
	approval.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 2))
	if _, _, err := load(t, set, ""); !strings.Contains(fmt.Sprint(err), "a field that this version does not know") {
		t.Errorf("got %v", err)
	}
}

func TestBadSources(t *testing.T) {
	service := catalog.Source{Descriptor: testproto.File(t, api(read, "")).Services().Get(0)}
	_, err := catalog.Build([]catalog.Source{service, {}, service})
	for _, want := range []string{"service 2 of 3 has no descriptor", "t.OrderService: the service is listed twice"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	set := compile(t, api(read, ""))
	set.File = set.GetFile()[len(set.GetFile())-1:]
	if _, err := catalog.Load(set, nil); !strings.Contains(fmt.Sprint(err), "--include_imports") {
		t.Errorf("got %v", err)
	}
}

func TestFromInsideAny(t *testing.T) {
	c := build(t, api(read, "google.protobuf.Any payload = 1;")+
		`message Packed { repeated string tenants = 1 [(agent.v1.field).from = "[actor.tenant]"]; }`)[0]
	packed := c.Input.Set.ByURL("type.googleapis.com/t.Packed")
	var group sync.WaitGroup
	for _, tenant := range []string{"acme", "globex", ""} {
		group.Go(func() {
			value, err := c.From(packed.Fields[0], &agentv1.Actor{Tenant: tenant})
			if (err != nil) != (tenant == "") || err == nil && value.List().Get(0).String() != tenant {
				t.Errorf("tenant %q: got %v, %v", tenant, value, err)
			}
		})
	}
	group.Wait()
}

const foreign = `service Topics {
	/* Gets. */ rpc Get(Topic) returns (Topic) { option (agent.v1.capability) = {` + read + `tags: ["own"] approval: {when: "true" type: "lead"}}; }
	/* Deletes. */ rpc Delete(Topic) returns (Topic);
	rpc Pull(stream Topic) returns (stream Topic);
} message Topic { string key = 1; google.protobuf.StringValue value = 2; }`

func TestOverlay(t *testing.T) {
	capabilities, notices, err := load(t, compile(t, foreign), `
services: [{match: t.Topics, service: {id_prefix: bus}}]
methods:
  - match: "t.Topics.*"
    capability: {side_effect: SIDE_EFFECT_READ, risk: RISK_MEDIUM, expose: [SURFACE_MCP, SURFACE_CLI], timeout: 5s}
  - match: t.Topics.Get
    capability: {expose: [SURFACE_TOOLS], approval: {required: false}}
  - match: "*.Delete"
    capability: {side_effect: SIDE_EFFECT_DESTRUCTIVE, expose: []}
    clear: [timeout]
fields: [{match: "*.value", field: {redact: true}}]`)
	check(t, err)
	wantOptions(t, capabilities[0], `id: "bus.delete" tool_name: "bus_delete" title: "Delete" description: "Deletes."
		side_effect: SIDE_EFFECT_DESTRUCTIVE risk: RISK_MEDIUM`)
	wantOptions(t, capabilities[1], `id: "bus.get" tool_name: "bus_get" title: "Get" description: "Gets." tags: ["own"]
		side_effect: SIDE_EFFECT_READ risk: RISK_MEDIUM expose: [SURFACE_TOOLS] timeout: {seconds: 5}
		approval: {required: false type: "default" reason: "Get needs approval." expires_in: {seconds: 900}}`)
	if fields := capabilities[0].Output.Fields; fields[0].Redact || !fields[1].Redact || fields[1].Message.Fields[0].Redact {
		t.Error("want only Topic.value redacted")
	}
	want := []string{`o.yaml:4:5: "t.Topics.*" passes over t.Topics.Pull: a client or bidirectional stream cannot be a capability`}
	if diff := cmp.Diff(want, notices); diff != "" {
		t.Error(diff)
	}
}

func TestOverlayProblems(t *testing.T) {
	_, _, err := load(t, compile(t, foreign), `
services: [{match: Topics, service: {browser: true}}]
methods:
  - {match: t.Topics.Pull, capability: {description: x, side_effect: SIDE_EFFECT_READ, risk: RISK_LOW}}
  - {match: "t.topics.*", capability: {risk: RISK_LOW}}
  - {match: t.Topics.Get, capability: {deny: [{when: input.kye == ""}]}}
  - {match: t.Topics.Get, capability: {title: Fetch}}
fields: [{match: t.Topic.Key, field: {redact: true}}, {match: t.Topic.key, field: {from: actor.roles}}]`)
	wantProblems(t, err,
		`o.yaml:2:12: "Topics" matches no service`, `o.yaml:5:5: "t.topics.*" matches no RPC`,
		"o.yaml:6:5: t.Topics.Get: deny.when", `o.yaml:8:10: "t.Topic.Key" matches no field`, "o.yaml:8:55: t.Topic.key: from",
		"t.proto:5:9: t.Topics.Pull: a client or bidirectional stream")
}

func BenchmarkLoad(b *testing.B) {
	for _, rpcs := range []int{300, 3000} {
		set := testproto.Set(b, testproto.LargeAPI(rpcs))
		b.Run(fmt.Sprint(rpcs), func(b *testing.B) {
			for b.Loop() {
				_, err := catalog.Load(set, nil)
				check(b, err)
			}
		})
	}
}
