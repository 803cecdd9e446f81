package loadtest

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/shape"
)

func list(item string, n int) string { return "[" + strings.Repeat(item+",", n) + item + "]" }

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestTheDefaultLimitsRefuseByName(test *testing.T) {
	t := start(test)
	inString := func(arguments string) string { return fmt.Sprintf(`{%q:%q}`, shape.WholeKey, arguments) }
	memo := func(value string) string { return `{"memo":` + value + `}` }
	for _, surface := range Surfaces {
		t.expect(surface.Read(strings.Repeat("a", 4<<20-100)), "balance_cents")
		t.expect(surface.Read(strings.Repeat("a", 4<<20)), "Limits.RequestBytes")
		for arguments, name := range map[string]string{
			memo(nested(64)):                                    "limit of 64 levels",
			inString(memo(nested(64))):                          "limit of 64 levels",
			inString(memo(nested(1e6))):                         "limit of 64 levels",
			memo(list("0", 1e5)):                                "limit of 100000 values",
			memo(list("{}", 1e6)):                               "limit of 100000 values",
			inString(memo(list("{}", 1e6))):                     "limit of 100000 values",
			`{` + strings.Repeat(`"memo":7,`, 50) + `"to":"a"}`: "limit of 20 violations",
			memo(nested(1e6)):                                   "limit of 64 levels",
		} {
			t.expect(surface("bank_transfer", arguments), name)
		}
		t.expect(surface("bank_list_accounts", `{"count":2000000000}`), "Limits.ResultBytes")
		token := "agent" + surface.Read("").Path
		for i := range 100 {
			t.expect(surface.Transfer(60_000+i).As(token), "approval-required")
		}
		t.expect(surface.Transfer(70_000).As(token), "Limits.OpenApprovals")
	}
	t.finish(200)
}

func TestHugeRequestsAreNotHeld(test *testing.T) {
	t := start(test)
	huge := bytes.Repeat([]byte(" "), 100<<20)
	var bomb bytes.Buffer
	compressor, _ := gzip.NewWriterLevel(&bomb, gzip.BestSpeed)
	_, _ = compressor.Write(huge[:30<<20])
	t.must(compressor.Close())
	for _, door := range []struct {
		request              Request
		tooLarge, compressed string
	}{
		{MCP("", "{}"), "Limits.RequestBytes", "400 "},
		{Gateway("", "{}"), "Limits.RequestBytes", "unknown compression"},
		{Approvals("ListApprovals", "{}"), "limit of 65536 bytes", "unknown compression"},
		{SignIn(""), "64 KiB", "Nothing was changed"},
	} {
		r := door.request
		r.Body = huge
		t.expect(r, door.tooLarge)
		r.Chunked = true
		t.expect(r, door.tooLarge)
		r.Body, r.Header = bomb.Bytes(), map[string]string{"Content-Encoding": "gzip"}
		t.expect(r, door.compressed, "403 ")
		r.Header = map[string]string{"Padding": string(bytes.Repeat([]byte("p"), 1<<20))}
		t.expect(r, "431 ")
	}
	t.finish(100)
}

// Each of these is within the limit on size, and would be many times larger once decoded.
func TestAnEnvelopeCannotCarryWhatArgumentsCannot(test *testing.T) {
	t := start(test)
	mcp := func(body string) Request { return Request{Path: "/mcp", Token: "agent", Body: []byte(body)} }
	message := func(method, params string) string {
		return `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":` + params + `}`
	}
	many := list(`{"":0}`, 5e5)
	t.expect(mcp(list(message("ping", "{}"), 5e4)), "32 messages")
	t.expect(mcp(message("ping", `{"_meta":{"x":`+nested(1e6)+`}}`)), "limit of 64 levels")
	t.expect(mcp(message("tools/call", `{"name":"bank_get_account","_meta":{"x":`+many+`}}`)), "limit of 100000 values")
	t.expect(mcp(message("initialize", `{"capabilities":{"experimental":{"arguments":`+many+`}}}`)), "limit of 100000 values")
	t.expect(mcp(message("prompts/get", `{"name":"p","arguments":{"x":`+many+`}}`)), "limit of 100000 values")
	t.expect(mcp("["+message("tools/call", `{"name":"bank_transfer","arguments":{"memo":`+many+`}}`)+"]"), "limit of 100000 values")

	scoped := Gateway("bank_get_account", "{}")
	scoped.Body = []byte(`{"surface":"SURFACE_TOOLS","scope":{"ids":` + list(`""`, 25e5) + `}}`)
	t.expect(scoped, "limit of 100000 values")
	binary, err := proto.Marshal(&agentv1.InvokeRequest{Scope: &agentv1.Scope{Ids: make([]string, 4e6)}})
	t.must(err)
	scoped.Body, scoped.Header = binary, map[string]string{"Content-Type": "application/proto"}
	t.expect(scoped, "limit of 100000 values")
	t.finish(150)
}
