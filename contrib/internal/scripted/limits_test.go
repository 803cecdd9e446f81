package scripted

import "testing"

func TestLimitsRefuse(t *testing.T) {
	strict := func(schema string) []Tool { return []Tool{{"t", []byte(schema), new(true)}} }
	for name, err := range map[string]error{
		"an open strict object":  checkOpenAI(strict(`{"type":"object"}`)),
		"an optional property":   checkOpenAI(strict(`{"type":"object","additionalProperties":false,"properties":{"a":{}}}`)),
		"no strict flag":         checkOpenAI([]Tool{{Name: "t", Schema: []byte(`{"type":"object"}`)}}),
		"too many tools":         checkOpenAI(make([]Tool, 129)),
		"a strict bound":         checkAnthropic(strict(`{"type":"object","additionalProperties":false,"properties":{"a":{"minimum":1}}}`)),
		"a lost definition":      checkAnthropic([]Tool{{Name: "t", Schema: []byte(`{"type":"object","properties":{"a":{"$ref":"#/$defs/A"}}}`)}}),
		"an empty Gemini object": checkGemini(strict(`{"type":"OBJECT"}`)),
		"a dotted name":          checkGemini([]Tool{{Name: "a.b"}}),
	} {
		if err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}
