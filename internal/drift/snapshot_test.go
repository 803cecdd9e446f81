package drift

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func sample(tb testing.TB) string {
	text, err := os.ReadFile("testdata/format1.json")
	if err != nil {
		tb.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func TestReadsFilesAsPeopleSaveThem(t *testing.T) {
	clean := sample(t)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, text := range []string{"\uFEFF" + clean, strings.ReplaceAll(clean, "\n", "\r\n\r\n"), wide} {
		s, err := parse([]byte(text), Protos)
		if err != nil {
			t.Fatal(err)
		}
		if again, _ := s.Bytes(); string(again) != clean {
			t.Errorf("%.20q reads as\n%s", text, again)
		}
	}
}

func TestRefusesWhatItCannotJudge(t *testing.T) {
	for text, want := range map[string]string{
		``:                                  "damaged",
		`{}`:                                `"format"`,
		sample(t)[:200]:                     "damaged",
		`{"format": 1, "format": 1}`:        "duplicate",
		`{"format": 2, "capabilities": 7}`:  "upgrade",
		`{"format": 1, "kind": "policies"}`: "belongs to agenttest",
		`{"format": 1, "kind": "protos", "surprise": {}}`: "surprise",
	} {
		path := filepath.Join(t.TempDir(), "s.json")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Read(path, Protos); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
		foreign := want == "upgrade" || want == "belongs to agenttest"
		err := (&Snapshot{Format: format, Kind: Protos}).Write(path)
		if after, _ := os.ReadFile(path); foreign != (err != nil) || foreign != (string(after) == text) {
			t.Errorf("writing over %s left %s: %v", text, after, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample(f)))
	now, _ := parse([]byte(sample(f)), Protos)
	f.Fuzz(func(t *testing.T, text []byte) {
		if was, err := parse(text, Protos); err == nil {
			Markdown(Compare(was, now))
			if changes := Compare(was, was); len(changes) > 0 {
				t.Errorf("a snapshot differs from itself:\n%s", Text(changes))
			}
		}
	})
}

func TestPolicies(t *testing.T) {
	allow := func(context.Context, agent.Request) error { return nil }
	p := agent.Policy{Name: "p", Check: allow}
	runtime := func(policies map[string][]agent.Policy) *Snapshot {
		var all []*agent.Capability
		for _, id := range keys(policies, nil) {
			all = append(all, &agent.Capability{Options: &agentv1.Capability{Id: &id}, Policies: policies[id]})
		}
		return OfPolicies(all)
	}
	both := func(p ...agent.Policy) map[string][]agent.Policy { return map[string][]agent.Policy{"a": p, "b": p} }
	for i, c := range []struct {
		now  map[string][]agent.Policy
		want Effect
	}{
		{both(p), none},
		{both(), Widening},
		{both(p, agent.Policy{Name: "q", Check: allow}), Narrowing},
		{both(agent.Policy{Name: "p", Check: allow, Revision: 1}), Widening},
		{both(agent.Policy{Name: "p", Recheck: allow}), Widening},
		{both(agent.Policy{Name: "p", Check: allow, Replay: allow}), Narrowing},
		{map[string][]agent.Policy{"a": {p}, "b": nil}, Widening},
		{map[string][]agent.Policy{"a": {p}}, Neutral},
		{map[string][]agent.Policy{"a": {p}, "b": {p}, "c": {p}}, Narrowing},
	} {
		if changes := Compare(stored(t, runtime(both(p))), runtime(c.now)); gravest(changes) != c.want {
			t.Errorf("case %d: want %v, got\n%s", i, c.want, Text(changes))
		}
	}
}

func TestTextStaysText(t *testing.T) {
	changes := []Change{{Effect: Widening, Subject: "a,b", Text: "x || `y` \\| 100%0A\n::error::\x1b", File: "c:d.proto", Line: 7}}
	for got, want := range map[string]string{
		Text(changes):             "widening   a,b: x || `y` \\| 100%0A⟦U+000A⟧::error::⟦U+001B⟧ [c:d.proto:7]\n",
		GitHub(changes, Widening): "::error file=c%3Ad.proto,line=7,title=widening%3A a%2Cb::a,b: x || `y` \\| 100%250A⟦U+000A⟧::error::⟦U+001B⟧\n",
		Markdown(changes):         "| widening | `a,b` | `` x \\|\\| `y` \\\\\\| 100%0A⟦U+000A⟧::error::⟦U+001B⟧ `` | `c:d.proto:7` |\n",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got  %swant %s", got, want)
		}
	}
}
