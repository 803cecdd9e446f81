package schema_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/schema"
	"github.com/connect-agent/connect-agent/internal/schema/schematest"
	"github.com/connect-agent/connect-agent/internal/shape"
)

// lines writes format n times, with %[1]d counting from 1 and %[2]d from 2.
func lines(n int, format string) string {
	var b strings.Builder
	for i := 1; i <= n; i++ {
		fmt.Fprintf(&b, format+"\n", i, i+1)
	}
	return b.String()
}

// monsters are messages that are too large, each in its own way.
var monsters = map[string]string{
	"wide":       "message M {" + lines(3000, "optional string field_%[1]d = %[1]d;") + "}",
	"wide below": "message M { string a = 1; W w = 2; } message W {" + lines(3000, "string field_%[1]d = %[1]d;") + "}",
	"wide oneof": "message M { oneof o {" + lines(3000, "string field_%[1]d = %[1]d;") + "}}",
	"huge enum":  "message M { E a = 1; repeated E b = 2; } enum E { E_0 = 0;" + lines(5000, "E_VALUE_%[1]d = %[1]d;") + "}",
	"many enums": "message M {" + lines(60, "E e%[1]d = %[1]d;") + "} enum E { E0 = 0;" + lines(20, "E%[1]d = %[1]d;") + "}",
	"deep":       "message M { L1 next = 1; } message L201 {}" + lines(200, "message L%[1]d { repeated L%[2]d next = 1; int32 n = 2; }"),
	"doubling":   "message M { L1 a = 1; } message L41 {}" + lines(40, "message L%[1]d { L%[2]d a = 1; map<string, L%[2]d> b = 2; M up = 3; }"),
	"bushy": "message M {" + lines(80, "B%[1]d b%[1]d = %[1]d;") + "}" +
		lines(80, "message B%[1]d {"+lines(30, "string field_%[1]d = %[1]d;")+"}"),
	"wordy": "message M {" + lines(50, "\n// "+strings.Repeat("Ünïcödé <words>. ", 200)+"\nstring f%[1]d = %[1]d;") + "}",
	"huge rule": `message M { string a = 1 [(buf.validate.field).string = {in: [""` +
		lines(5000, `, "choice %[1]d"`) + "]}]; }",
}

func TestNoSchemaExceedsItsBudget(t *testing.T) {
	t.Parallel()
	for name, source := range monsters {
		t.Run(name, func(t *testing.T) {
			m := compile(t, source)
			for _, budget := range []int{400, 3000, schema.DefaultBudget} {
				for _, d := range shape.Dialects() {
					s := input(t, m, d, budget)
					schematest.Compile(t, d, s.JSON)
					check(t, schema.Check(d, []schema.Tool{{Name: "tool", Input: s.JSON}}))
					if len(s.JSON) > budget {
						t.Errorf("%s takes %d bytes of %d", d, len(s.JSON), budget)
					}
					if !bytes.Equal(s.JSON, input(t, m, d, budget).JSON) {
						t.Errorf("%s differs from run to run", d)
					}
					for _, name := range s.Collapsed[:min(len(s.Collapsed), 2)] {
						part, err := schema.Part(m, name, budget)
						check(t, err)
						if len(part.JSON) > budget || !bytes.Contains(s.JSON, []byte(name+", whose schema the tool "+schema.PartTool)) {
							t.Errorf("%s: the part %s takes %d bytes of %d, or is not named", d, name, len(part.JSON), budget)
						}
					}
				}
				for _, stream := range []bool{false, true} {
					s, err := schema.Output(m, stream, budget)
					check(t, err)
					if len(s.JSON) > budget {
						t.Errorf("the output takes %d bytes of %d", len(s.JSON), budget)
					}
				}
			}
		})
	}
}

func TestTheDeepestPartsCollapseFirst(t *testing.T) {
	fields := lines(20, "string field_%[1]d = %[2]d;")
	m := compile(t, "message M { A a = 1; B b = 2; } message A { C c = 1;"+fields+"} message B {"+fields+"} message C {"+fields+"}")
	whole := input(t, m, shape.MCP, 0)
	for budget, want := range map[int][]string{
		len(whole.JSON): nil, len(whole.JSON) - 1: {"t.C"}, 1300: {"t.B", "t.C"}, 400: {"t.A", "t.B"},
	} {
		if got := input(t, m, shape.MCP, budget).Collapsed; !slices.Equal(got, want) {
			t.Errorf("a budget of %d collapses %v, want %v", budget, got, want)
		}
	}
	if _, err := schema.Input(m, shape.MCP, 20); err == nil {
		t.Error("a budget of 20 bytes was accepted")
	}
}

func TestDescriptionsShortenBeforeFieldsGo(t *testing.T) {
	s := input(t, compile(t, monsters["wordy"]), shape.MCP, 0)
	fields := outlineOf(t, s.JSON).Properties
	if text := outlineOf(t, fields["f50"]).Description; len(fields) != 50 || !strings.HasSuffix(text, "<words>.") {
		t.Errorf("got %d fields, the last described as %q", len(fields), text)
	}
}

func TestPagesOfAWidePartListEverythingOnce(t *testing.T) {
	for _, test := range []struct {
		monster, part string
		want          int
	}{{"wide", "t.M", 3000}, {"huge enum", "t.E", 5001}} {
		m := compile(t, monsters[test.monster])
		got := 0
		for names := []string{test.part}; len(names) > 0; {
			page, err := schema.Part(m, names[0], 0)
			check(t, err)
			o := outlineOf(t, page.JSON)
			got, names = got+len(o.Properties)+len(o.Enum), page.Collapsed
		}
		if got != test.want {
			t.Errorf("the pages of %s list %d, want %d", test.part, got, test.want)
		}
	}
}

func TestPartFindsOnlyWhatAModelMaySend(t *testing.T) {
	m := compile(t, `
		message M {
			map<string, Open> open = 1;
			Hidden hidden = 2 [(agent.v1.field).hidden = true];
			Computed computed = 3 [(google.api.field_behavior) = OUTPUT_ONLY];
			Bound bound = 4 [(agent.v1.field).bound = true];
		}
		message Open { string a = 1; } message Hidden {} message Computed {} message Bound {} message Other {}`)
	open, err := schema.Part(m, "t.Open", 0)
	check(t, err)
	if outlineOf(t, open.JSON).Properties["a"] == nil {
		t.Errorf("got %s", open.JSON)
	}
	for _, name := range []string{"t.Hidden", "t.Computed", "t.Bound", "t.Other", "", "t.Open:1", "t.Open:-1", "t.Open:x"} {
		if _, err := schema.Part(m, name, 0); !errors.Is(err, schema.ErrNoPart) {
			t.Errorf("%q: got %v", name, err)
		}
	}
}
