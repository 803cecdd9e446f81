package drift

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"google.golang.org/protobuf/reflect/protoreflect"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/catalog"
	"github.com/connect-agent/connect-agent/internal/testproto"
)

func take(tb testing.TB, sources map[string]string) *Snapshot {
	tb.Helper()
	image, err := catalog.Load(testproto.Set(tb, sources), nil)
	if err != nil {
		tb.Fatal(err)
	}
	return Take(image)
}

func takeBody(tb testing.TB, body string) *Snapshot {
	tb.Helper()
	body = strings.NewReplacer("(V)", "(buf.validate.field)", "(F)", "(agent.v1.field)").Replace(body)
	return take(tb, map[string]string{"t.proto": testproto.Header + body})
}

// stored returns a snapshot as a later run reads it.
func stored(tb testing.TB, s *Snapshot) *Snapshot {
	tb.Helper()
	text, err := s.Bytes()
	if err == nil {
		s, err = parse(text, s.Kind)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

func gravest(changes []Change) Effect {
	if len(changes) == 0 {
		return none
	}
	return changes[0].Effect
}

const none = implied

// A pairCase gives the gravest effect of going from a to b, and of going back.
type pairCase struct {
	a, b        string
	forth, back Effect
}

func runPairs(t *testing.T, frame string, cases []pairCase) {
	t.Helper()
	for _, c := range cases {
		a, b := takeBody(t, fmt.Sprintf(frame, c.a)), takeBody(t, fmt.Sprintf(frame, c.b))
		if forth := Compare(stored(t, a), b); gravest(forth) != c.forth {
			t.Errorf("%s => %s: want %v, got\n%s", c.a, c.b, c.forth, Text(forth))
		}
		if back := Compare(stored(t, b), a); gravest(back) != c.back {
			t.Errorf("%s => %s: want %v, got\n%s", c.b, c.a, c.back, Text(back))
		}
	}
}

const write = `description: "Do it." side_effect: SIDE_EFFECT_WRITE risk: RISK_HIGH `

func service(options string) string {
	return `service S { rpc Do(In) returns (Out) { option (agent.v1.capability) = {` + options + `}; } }`
}

const (
	exposed  = write + "expose: SURFACE_TOOLS "
	messages = ` message In { int64 n = 1; } message Out {}`
)

func TestOptions(t *testing.T) {
	runPairs(t, service(exposed+"%s")+messages, []pairCase{
		{``, `expose: SURFACE_MCP`, Widening, Narrowing},
		{`expose: [SURFACE_MCP, SURFACE_CLI]`, `expose: [SURFACE_CLI, SURFACE_MCP]`, none, none},
		{``, `idempotent: false revision: 0 timeout: {seconds: 30} approval: {required: false}`, none, none},
		{``, `idempotent: true`, Widening, Narrowing},
		{``, `atomic: true`, Widening, Narrowing},
		{``, `title: "T" tool_name: "go"`, Neutral, Neutral},
		{``, `id: "s.other"`, Widening, Widening},
		{``, `tags: "a"`, Widening, Widening},
		{``, `revision: 2`, Widening, Widening},
		{``, `timeout: {seconds: 100}`, Widening, Narrowing},
		{`contextual: true`, ``, Widening, Narrowing},
		{`visible_when: "actor.id == 'a'"`, ``, Widening, Narrowing},
		{`visible_when: "actor.id == 'a'"`, `visible_when: "actor.id == 'b'"`, Widening, Widening},
		{`approval: {required: true allow_requester: true}`, `approval: {required: false}`, Widening, Narrowing},
		{`approval: {when: "input.n > 1"}`, ``, Widening, Narrowing},
		{`approval: {required: true}`, `approval: {when: "input.n > 1"}`, Widening, Narrowing},
		{`approval: {when: "input.n > 1"}`, `approval: {when: "input.n > 2"}`, Widening, Widening},
		{`approval: {required: true}`, `approval: {required: true type: "boss"}`, Widening, Widening},
		{`approval: {required: true}`, `approval: {required: true reason: "Why"}`, Neutral, Neutral},
		{`approval: {required: true}`, `approval: {required: true expires_in: {seconds: 1000}}`, Widening, Narrowing},
		{`approval: {required: true}`, `approval: {required: true allow_requester: true}`, Widening, Narrowing},
		{`deny: [{when: "input.n > 1"}, {when: "input.n < 0"}]`, `deny: {when: "input.n > 1"}`, Widening, Narrowing},
		{`deny: [{when: "input.n > 1" message: "a"}, {when: "input.n < 0"}]`, `deny: [{when: "input.n < 0"}, {when: "input.n > 1" message: "a"}]`, none, none},
		{`deny: {when: "input.n > 1"}`, `deny: {when: "input.n > 2"}`, Widening, Widening},
		{`deny: {when: "input.n > 1"}`, `deny: {when: "input.n > 1" message: "No."}`, Neutral, Neutral},
		{`idempotent: true`, `idempotent: true retry: {max_attempts: 2}`, Widening, Narrowing},
		{`idempotent: true retry: {max_attempts: 2}`, `idempotent: true retry: {max_attempts: 10}`, Widening, Narrowing},
		{`rate_limit: {calls: 9}`, ``, Widening, Narrowing},
		{`rate_limit: {calls: 9}`, `rate_limit: {calls: 10}`, Widening, Narrowing},
		{`rate_limit: {calls: 9}`, `rate_limit: {calls: 9 per: {seconds: 7}}`, Widening, Narrowing},
	})
	change := func(old, replacement string) string { return service(strings.Replace(exposed, old, replacement, 1)) }
	runPairs(t, "%s"+messages, []pairCase{
		{service(exposed), change("HIGH", "LOW"), Widening, Narrowing},
		{service(exposed), change("WRITE", "READ"), Widening, Widening},
		{service(write), service(exposed), Widening, Narrowing},
		{service(write), service(write + "idempotent: true"), Neutral, Neutral},
		{``, service(exposed), Widening, Narrowing},
		{``, service(write), Neutral, Neutral},
		{service(exposed), strings.Replace(service(exposed), "(Out)", "(stream Out)", 1), Widening, Widening},
		{service(exposed), strings.Replace(service(exposed), "rpc", "option (agent.v1.service).browser = true; rpc", 1), Widening, Widening},
		{service(exposed + `id: "a.b" title: "T"`), strings.Replace(service(exposed+`id: "a.b" title: "T"`), "Do(", "Drop(", 1), Widening, Widening},
	})
}

// deep puts a message at the bottom of a recursive type, behind a map and a list.
const deep = ` message Tree { map<string, Tree> kids = 1; repeated Leaf leaves = 2; } message Leaf { %s } `

func TestInputs(t *testing.T) {
	field := func(typ, a, b string, forth, back Effect) pairCase {
		spell := func(options string) string {
			return strings.Replace(typ+" f = 1 ["+options+"];", "[]", "", 1)
		}
		return pairCase{spell(a), spell(b), forth, back}
	}
	runPairs(t, service(exposed)+`message In { Tree tree = 1; } message Out {}`+deep, []pairCase{
		{``, `string f = 1;`, Widening, Narrowing},
		{``, `string f = 1 [(F).hidden = true];`, Neutral, Neutral},
		{`string f = 1 [(F).from = "actor.tenant"];`, ``, Widening, Neutral},
		{`string f = 1;`, `string f = 2;`, Widening, Widening},
		{`int32 f = 1;`, `int64 f = 1;`, Widening, Widening},
		{`string f = 1;`, `repeated string f = 1;`, Widening, Widening},
		{`string f = 1;`, `optional string f = 1;`, Widening, Widening},
		{`string f = 1;`, "// Words.\nstring f = 1;", Neutral, Neutral},
		{`string f = 1; string g = 2;`, `string g = 2; string f = 1;`, none, none},
		{`enum E { A = 0; } E f = 1;`, `enum E { A = 0; B = 1; } E f = 1;`, Widening, Narrowing},
		{`enum E { A = 0; } E f = 1;`, `enum G { A = 0; } G f = 1;`, Neutral, Neutral},
		{`oneof o { option (buf.validate.oneof).required = true; string f = 1; }`, `oneof o { string f = 1; }`, Widening, Narrowing},
		{`option (buf.validate.message).cel = {id: "a" expression: "this.f > 1"}; int32 f = 1;`, `int32 f = 1;`, Widening, Narrowing},
		{`option (buf.validate.message).oneof = {fields: ["f"]}; int32 f = 1;`, `int32 f = 1;`, Widening, Widening},
		{`oneof o { string f = 1; string g = 2; }`, `oneof p { string f = 1; string g = 2; }`, Neutral, Neutral},
		{`oneof o { string f = 1; string g = 2; }`, `oneof o { string f = 1; } oneof p { string g = 2; }`, Widening, Widening},
		field("string", `(V).string.uuid = true, (V).ignore = IGNORE_IF_ZERO_VALUE`, ``, Widening, Narrowing),
		field("string", `(V).string.uuid = true, (V).ignore = IGNORE_IF_ZERO_VALUE`, `(V).string.uuid = true, (V).ignore = IGNORE_ALWAYS`, Widening, Narrowing),
		// In a message's oneof rule, a field that does not state ignore has IGNORE_IF_ZERO_VALUE.
		field("string", `(V).string.uuid = true, (V).ignore = IGNORE_UNSPECIFIED`, `(V).string.uuid = true`, Widening, Narrowing),
		field("string", `(V).string = {well_known_regex: KNOWN_REGEX_HTTP_HEADER_NAME strict: false}`, ``, Widening, Narrowing),
		field("string", `(V).string = {well_known_regex: KNOWN_REGEX_HTTP_HEADER_NAME}`, `(V).string = {well_known_regex: KNOWN_REGEX_HTTP_HEADER_NAME strict: false}`, Widening, Narrowing),
		field("string", `(F).hidden = true`, ``, Widening, Narrowing),
		field("string", `(F).redact = true`, ``, Widening, Narrowing),
		field("string", `(F).from = "actor.tenant"`, ``, Widening, Narrowing),
		field("string", `(F).from = "actor.tenant"`, `(F).from = "actor.id"`, Widening, Widening),
		field("string", `(F).from = "actor.tenant"`, `(F).hidden = true`, Widening, Widening),
		field("string", `(google.api.field_behavior) = OUTPUT_ONLY`, ``, Widening, Narrowing),
		field("string", `(google.api.field_behavior) = REQUIRED`, ``, Widening, Narrowing),
		field("string", `(V).required = true`, `(V).required = false`, Widening, Narrowing),
		field("string", `(V).string.max_len = 9`, `(V).string.max_len = 10`, Widening, Narrowing),
		field("string", `(V).string.min_len = 10`, `(V).string.min_len = 9`, Widening, Narrowing),
		field("string", `(V).string.uuid = true`, `(V).string.email = true`, Widening, Widening),
		field("string", `(V).string.pattern = "a"`, `(V).string.pattern = "^a$"`, Widening, Widening),
		field("string", `(V).string = {in: ["a"]}`, `(V).string = {in: ["a", ""]}`, Widening, Narrowing),
		field("string", `(V).string = {in: ["a"]}`, ``, Widening, Narrowing),
		field("string", `(V).string = {not_in: ["a", "b"]}`, `(V).string = {not_in: ["a"]}`, Widening, Narrowing),
		field("string", `(V).string.const = ""`, ``, Widening, Narrowing),
		field("string", `(V).string.example = "a"`, ``, Neutral, Neutral),
		field("string", `(V).string.uuid = true`, `(V).string.uuid = true, (V).ignore = IGNORE_ALWAYS`, Widening, Narrowing),
		field("string", `(V).cel = {id: "a" expression: "this == 'a'"}`, `(V).cel = {id: "a" expression: "this == 'b'"}`, Widening, Widening),
		field("bool", `(V).bool.const = false`, ``, Widening, Narrowing),
		field("int64", `(V).int64.gt = 0`, `(V).int64.gte = 0`, Widening, Narrowing),
		field("int64", `(V).int64.gt = 0`, `(V).int64.gte = 1`, Neutral, Neutral),
		field("int64", `(V).int64.lte = 9007199254740992`, `(V).int64.lte = 9007199254740993`, Widening, Narrowing),
		field("int64", `(V).int64 = {gt: 10}`, `(V).int64 = {gt: 10 lt: 5}`, Widening, Widening),
		field("double", `(V).double.lt = 1.5`, `(V).double.lte = 1.5`, Widening, Narrowing),
		field("double", `(V).double.lt = 1.5`, `(V).double.lt = inf`, Widening, Widening),
		field("repeated int32", `(V).repeated.items.int32.lt = 5`, `(V).repeated.items.int32.lt = 50`, Widening, Narrowing),
		field("google.protobuf.Duration", `(V).duration.lt = {seconds: 9}`, `(V).duration.lt = {seconds: 9 nanos: 1}`, Widening, Narrowing),
		field("google.protobuf.Timestamp", `(V).timestamp.gt = {seconds: 9}`, `(V).timestamp.gt = {seconds: 8}`, Widening, Narrowing),
	})
	runPairs(t, service(exposed+"contextual: true")+`message In { %s } message Out {}`, []pairCase{
		field("string", `(F).bound = true`, ``, Widening, Narrowing),
		{`string f = 1 [(F).bound = true];`, ``, Widening, Widening},
	})
}

func TestOutputs(t *testing.T) {
	const secret = `message A { string s = 1 [(F).redact = true]; } message B { string s = 1; }`
	runPairs(t, service(exposed)+`message In {} message Out { Tree tree = 1; }`+deep, []pairCase{
		{``, `string f = 1;`, Widening, Narrowing},
		{``, `string f = 1 [(F).redact = true];`, Neutral, Neutral},
		{`string f = 1 [(F).redact = true];`, `string f = 1;`, Widening, Narrowing},
		{`string f = 1 [debug_redact = true];`, `string f = 1;`, Widening, Narrowing},
		{`string f = 1 [(google.api.field_behavior) = INPUT_ONLY];`, `string f = 1;`, Widening, Narrowing},
		{`string f = 1 [(F).redact = true];`, `string f = 1 [(F).hidden = true];`, Neutral, Neutral},
		{`string f = 1;`, `optional string f = 1;`, Neutral, Neutral},
		{`string f = 1;`, `oneof o { string f = 1; }`, Neutral, Neutral},
		{secret + `A f = 1;`, secret + `B f = 1;`, Widening, Narrowing},
		{secret + `A f = 1 [(F).hidden = true];`, secret + `B f = 1 [(F).hidden = true];`, Neutral, Neutral},
		{secret + `A f = 1;`, secret + `google.protobuf.Struct f = 1;`, Widening, Widening},
		{secret + `google.protobuf.Any f = 1;`, strings.Replace(secret, "true", "false", 1) + `google.protobuf.Any f = 1;`, Widening, Narrowing},
		{`google.protobuf.Any f = 1;`, secret + `google.protobuf.Any f = 1;`, Widening, Neutral},
		{`enum E { A = 0; } E f = 1;`, `enum E { A = 0; B = 1; } E f = 1;`, Neutral, Neutral},
	})
}

func TestPredefinedRules(t *testing.T) {
	with := func(expression string, limit int) *Snapshot {
		return take(t, map[string]string{
			"r.proto": fmt.Sprintf(`syntax = "proto2"; package r; import "buf/validate/validate.proto"; extend buf.validate.Int32Rules {
				optional int32 lt = 1900 [(buf.validate.predefined).cel = {id: "r" expression: %q}]; }`, expression),
			"t.proto": fmt.Sprintf(`%simport "r.proto"; %s message In { int32 n = 1 [(buf.validate.field).int32.(r.lt) = %d]; } message Out {}`,
				testproto.Header, service(exposed), limit),
		})
	}
	was := stored(t, with("this < rule", 5))
	for name, now := range map[string]*Snapshot{"value": with("this < rule", 4), "meaning": with("this != rule", 5)} {
		if changes := Compare(was, now); gravest(changes) != Widening || !strings.Contains(changes[0].Text, "[r.lt]") {
			t.Errorf("another %s gave\n%s", name, Text(changes))
		}
	}
	plain := takeBody(t, service(exposed)+`message In { int32 n = 1; } message Out {}`)
	if added, removed := Compare(plain, was), Compare(was, plain); gravest(added) != Narrowing || gravest(removed) != Widening {
		t.Errorf("adding it gave\n%sand removing it\n%s", Text(added), Text(removed))
	}
}

// leaves returns the dotted names of a message's scalar options.
func leaves(prefix string, message protoreflect.MessageDescriptor, depth int) (names []string) {
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if inner := field.Message(); inner == nil || inner.FullName().Parent() == "google.protobuf" {
			names = append(names, prefix+string(field.Name()))
		} else if depth > 0 {
			names = append(names, leaves(prefix+string(field.Name())+".", inner, depth-1)...)
		}
	}
	return names
}

func TestEveryOptionHasAJudge(t *testing.T) {
	// These reach the comparison as a capability's key, its tags and the fact "browser".
	folded := []string{"capability.id", "service.id_prefix", "service.tags", "service.browser"}
	judges := map[string]map[string]judge{"capability": capabilityJudges, "field": typeJudges}
	extensions := agentv1.File_agent_v1_agent_proto.Extensions()
	for i := range extensions.Len() {
		name := string(extensions.Get(i).Name())
		if extensions.Get(i).Message() == nil {
			t.Fatalf("the drift gate does not know the option %s", name)
		}
		for _, option := range leaves("", extensions.Get(i).Message(), 9) {
			if judges[name][option] == nil && !slices.Contains(folded, name+"."+option) {
				t.Errorf("the drift gate does not know the option %s.%s: record it in take.go and judge it in judge.go", name, option)
			}
		}
	}
	for _, rule := range leaves("", (&validate.FieldRules{}).ProtoReflect().Descriptor(), 1) {
		if ruleJudges[rule[strings.LastIndexByte(rule, '.')+1:]] == nil {
			t.Errorf("every change to the rule %s would be widening; give it a judge", rule)
		}
	}
}

func TestSizeFollowsTypesNotPaths(t *testing.T) {
	ladder := func(bottom string) *Snapshot {
		body := service(exposed) + `message In { M0 m = 1; } message Out {} message M40 {` + bottom + `}`
		for i := range 40 {
			body += fmt.Sprintf(`message M%d { M%d left = 1; M%[2]d right = 2; }`, i, i+1)
		}
		return takeBody(t, body)
	}
	was := ladder(``)
	text, _ := was.Bytes()
	changes := Compare(was, ladder(`string f = 1;`))
	if len(text) > 20_000 || len(changes) != 1 || !slices.Equal(changes[0].Capabilities, []string{"s.do"}) {
		t.Errorf("%d bytes, and\n%s", len(text), Text(changes))
	}
}

// Every release must find no drift between a file of each format and the protos that it came from.
func TestStoredFormats(t *testing.T) {
	source, err := os.ReadFile("testdata/stored.txt")
	if err != nil {
		t.Fatal(err)
	}
	now := takeBody(t, string(source))
	for version := 1; version <= format; version++ {
		was, err := Read(fmt.Sprintf("testdata/format%d.json", version), Protos)
		if err != nil {
			t.Fatal(err)
		}
		if changes := Compare(was, now); len(changes) > 0 {
			t.Errorf("format %d:\n%s", version, Text(changes))
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, size := range []int{300, 3000} {
		image, err := catalog.Load(testproto.Set(b, testproto.LargeAPI(size)), nil)
		if err != nil {
			b.Fatal(err)
		}
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				now := Take(image)
				Compare(stored(b, now), now)
			}
		})
	}
}
