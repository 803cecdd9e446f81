package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/testenv"
)

func TestServingAgentsAddsAtMost15Lines(t *testing.T) {
	codeLines := func(program string) []string {
		return strings.FieldsFunc(read(t, filepath.Join("testdata/v2", program, "main.go")), func(r rune) bool { return r == '\n' })
	}
	plain, added := codeLines("plain"), 0
	for _, line := range codeLines("governed") {
		if len(plain) > 0 && line == plain[0] {
			plain = plain[1:]
		} else {
			added++
		}
	}
	if len(plain) > 0 || added > 15 {
		t.Errorf("%d lines were added, imports included, and these of the plain server were not kept: %q", added, plain)
	}
}

// manual returns the blocks of a language under one heading of docs/getting-started.md.
func manual(t *testing.T, heading, language string) string {
	t.Helper()
	_, section, _ := strings.Cut(read(t, "../../docs/getting-started.md"), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var text strings.Builder
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(section, -1) {
		text.WriteString(match[1])
	}
	if text.Len() == 0 {
		t.Fatalf("the manual has no %s block under %q", language, heading)
	}
	return text.String()
}

// installed returns a user who has followed the manual's first section.
func installed(t *testing.T) user {
	u := newUser(t)
	return u.with("CONNECT_AGENT=" + u.sh(u.checkout, manual(t, "Install", "sh")+`echo "$CONNECT_AGENT"`))
}

// The commands come from the page itself. Its Go and proto blocks are quoted from testdata.
func TestGettingStarted(t *testing.T) {
	testenv.Program(t, "curl")
	reader := installed(t)
	reader.sh(reader.checkout, `go build -o "$GOBIN/protoc-gen-connect-go-v1" connectrpc.com/connect/cmd/protoc-gen-connect-go`)
	for connect, backend := range map[string]string{"v1": "agentconnect.Handler(mux)", "v2": "agentconnect.Server(server)"} {
		t.Run(connect, func(t *testing.T) {
			t.Parallel()
			u := reader.in(t)
			dir := u.newProject(connect)
			follow := func(heading string) string { return u.sh(dir, manual(t, heading, "sh")) }

			wantText(t, follow("Prepare the project"), "In proto/pantry/v1/pantry.proto", "rpc Take(TakeRequest)", "pantryv1agent.PantryService", backend)
			u.annotate(dir)
			wantText(t, follow("Annotate an RPC"), "pantry.take", "mcp,tools")
			follow("Serve it")
			u = u.with("URL=" + u.serve(dir))
			calls := follow("Make an approved call")
			wantText(t, calls, `{"jars_left":97}`, "awaiting", `{"jars_left":67}`)
			if strings.Contains(calls, "door_code") {
				t.Errorf("the door code was shown:\n%s", calls)
			}

			wantText(t, follow("Catch drift"), "No drift.")
			u.annotate(dir, "input.jars > 10", "input.jars > 50")
			output, code := u.try(dir, "agentctl check")
			if wantText(t, output, manual(t, "Catch drift", "text")); code != 1 {
				t.Errorf("the check exited with %d", code)
			}
			if connect == "v2" {
				u.callThroughContrib(dir, manual(t, "Add a model SDK", "sh")+"go vet ./plain")
			}
		})
	}
}
