package exact

import (
	"encoding/json"
	"testing"
)

func TestArguments(t *testing.T) {
	for text, path := range map[string]string{
		`{"a":9007199254740991,"b":-0.5,"c":"9007199254740993"}`: "",
		`{"a":9007199254740993}`:                                 "a",
		`{"a":[1,{"b":-9007199254740993}]}`:                      "a[1].b",
		`{"a":{"x.y":1e30}}`:                                     `a["x.y"]`,
	} {
		var value any
		if err := json.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		data, refusal := Arguments(value)
		if path == "" && string(data) != text || path != "" && (refusal == nil || refusal.Violations[0].Path != path) {
			t.Errorf("%s: got %s, %v", text, data, refusal)
		}
	}
}

func TestObject(t *testing.T) {
	got, _ := json.Marshal(Object([]byte(`{"a":[9007199254740993,9007199254740991],"b":{"c":1e+30,"d":1e999}}`)))
	if want := `{"a":["9007199254740993",9007199254740991],"b":{"c":1e+30,"d":"1e999"}}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
