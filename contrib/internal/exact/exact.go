// Package exact keeps integers whole around SDKs that read every JSON number as a float64.
package exact

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// limit is the first float64 that more than one integer rounds to.
const limit = 1 << 53

// Arguments writes decoded arguments as JSON again. It refuses a number whose
// last digits the decoder may have changed.
func Arguments(value any) (json.RawMessage, *agent.Error) {
	if path, found := findRounded(value); found {
		const problem = "a number this large loses digits on its way here; send it in a string"
		path = strings.TrimPrefix(path, ".")
		return nil, &agent.Error{
			Code: agent.CodeInputInvalid, Message: "The input is not valid: " + path + ": " + problem,
			Violations: []agent.Violation{{Path: path, Message: problem}},
		}
	}
	data, err := json.Marshal(value)
	if err != nil {
		return nil, &agent.Error{Code: agent.CodeInputInvalid, Message: "The input is not valid: it is not JSON."}
	}
	return data, nil
}

func findRounded(value any) (path string, found bool) {
	switch value := value.(type) {
	case float64:
		return "", math.Abs(value) >= limit
	case []any:
		for i, item := range value {
			if path, found := findRounded(item); found {
				return "[" + strconv.Itoa(i) + "]" + path, true
			}
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if path, found := findRounded(value[name]); found {
				return step(name) + path, true
			}
		}
	}
	return "", false
}

// step quotes and shortens a key that could not be a field's name.
func step(name string) string {
	if quoted := codec.Quote(name); quoted != `"`+name+`"` || strings.ContainsAny(name, ".[ ") {
		return "[" + quoted + "]"
	}
	return "." + name
}

// Object decodes a valid JSON object for such an SDK. An integer that a float64
// could change becomes a string of its digits.
func Object(data json.RawMessage) map[string]any {
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&object) // The runtime wrote it.
	convertNumbers(object)
	return object
}

func convertNumbers(value any) any {
	switch value := value.(type) {
	case json.Number:
		number, err := value.Float64()
		if err != nil || math.Abs(number) >= limit && !strings.ContainsAny(value.String(), ".eE") {
			return value.String()
		}
		return number
	case []any:
		for i, item := range value {
			value[i] = convertNumbers(item)
		}
	case map[string]any:
		for name, item := range value {
			value[name] = convertNumbers(item)
		}
	}
	return value
}
