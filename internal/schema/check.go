package schema

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/connect-agent/connect-agent/internal/shape"
)

// toolName is what every provider accepts.
var toolName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,63}$`)

// Check reports every reason why the provider would refuse a request with these
// tools. Each names the limit, the tools and the way out.
func Check(d shape.Dialect, tools []Tool) error {
	table, err := dialectOf(d)
	if err != nil {
		return err
	}
	problems := checkNames(tools)
	if table.tools > 0 && len(tools) > table.tools {
		problems = append(problems, table.refuse(&excess{"tools", len(tools), table.tools}, "in a request", tools))
	}
	sizes := map[string]size{}
	var total size
	for _, t := range tools {
		s, err := table.measure(t.Input)
		if err != nil {
			problems = append(problems, fmt.Errorf("the input schema of %s is not a JSON object: %w", t.Name, err))
		}
		if e := s.over(table.perTool); e != nil {
			problems = append(problems, table.refuse(e, "in a tool", []Tool{t}))
		}
		sizes[t.Name], total = s, total.plus(s)
	}
	if e := total.over(table.perRequest); e != nil {
		heaviest := slices.SortedStableFunc(slices.Values(tools), func(a, b Tool) int {
			return sizes[b.Name].optional + sizes[b.Name].unions - sizes[a.Name].optional - sizes[a.Name].unions
		})
		problems = append(problems, table.refuse(e, "in a request", heaviest))
	}
	return errors.Join(problems...)
}

func checkNames(tools []Tool) (problems []error) {
	seen := map[string]bool{}
	for _, t := range tools {
		switch {
		case !toolName.MatchString(t.Name):
			problems = append(problems, fmt.Errorf("the tool name %q does not match %s: set tool_name", t.Name, toolName))
		case seen[t.Name]:
			problems = append(problems, fmt.Errorf("two tools are named %s: set tool_name on one", t.Name))
		}
		seen[t.Name] = true
	}
	return problems
}

func (d *dialect) refuse(e *excess, where string, tools []Tool) error {
	const shown = 5
	var names []string
	for _, t := range tools[:min(len(tools), shown)] {
		names = append(names, t.Name)
	}
	if len(tools) > shown {
		names = append(names, fmt.Sprintf("and %d more", len(tools)-shown))
	}
	way := "scope the tools by tag, or use search mode"
	if d.loose != "" && (e.what != "tools" || dialects[d.loose].tools != d.tools) {
		way += ", or use the dialect " + string(d.loose)
	}
	return fmt.Errorf("%s allows %d %s %s, but there are %d (%s): %s",
		d.name, e.limit, e.what, where, e.count, strings.Join(names, ", "), way)
}

// measure counts what the dialect limits. Most limit nothing, and skip the parsing.
func (d *dialect) measure(input jsontext.Value) (size, error) {
	if d.perTool == (size{}) && d.perRequest == (size{}) {
		return size{}, json.Unmarshal(input, &struct{}{})
	}
	var root map[string]any
	err := json.Unmarshal(input, &root)
	return sizeOf(root), err
}

func sizeOf(value any) (total size) {
	s, _ := value.(map[string]any)
	if s == nil {
		return size{}
	}
	properties, _ := s["properties"].(map[string]any)
	required, _ := s["required"].([]any)
	total = size{properties: len(properties), optional: max(len(properties)-len(required), 0)}
	for name, property := range properties {
		total = total.plus(sizeOf(property)).plus(size{nameChars: len(name)})
	}
	if total = total.plus(sizeOf(s["items"])); properties != nil || s["items"] != nil {
		total.levels++
	}
	definitions, _ := s["$defs"].(map[string]any)
	for name, definition := range definitions {
		total = total.plus(sizeOf(definition)).plus(size{nameChars: len(name)})
	}
	branches, _ := s["anyOf"].([]any)
	for _, branch := range branches {
		total = total.plus(sizeOf(branch))
	}
	if _, several := s["type"].([]any); several || branches != nil {
		total.unions++
	}
	values, _ := s["enum"].([]any)
	return total.plus(enumSize(values))
}
