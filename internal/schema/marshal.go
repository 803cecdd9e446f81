package schema

import (
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"

	"github.com/invopop/jsonschema"
	orderedmap "github.com/pb33f/ordered-map/v2"
)

// marshal writes a schema in one pass. Its own MarshalJSON scans the text again
// at each level of nesting, which would be most of the plugin's time.
func marshal(s *jsonschema.Schema) ([]byte, error) {
	return json.Marshal(s, marshalOptions)
}

var marshalOptions = json.JoinOptions(
	json.WithMarshalers(json.JoinMarshalers(
		json.MarshalToFunc(marshalSchema),
		json.MarshalToFunc(marshalProperties),
		json.MarshalFunc(func(n jsonv1.Number) ([]byte, error) { return []byte(n), nil }),
	)),
	json.Deterministic(true),
	jsonv1.OmitEmptyWithLegacySemantics(true),
	// A comment may hold any bytes.
	jsontext.AllowInvalidUTF8(true),
	// encoding/json escapes these when it embeds a schema, so they count against the budget now.
	jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true),
)

// keywords is a schema without its MarshalJSON.
type keywords jsonschema.Schema

func marshalSchema(enc *jsontext.Encoder, s *jsonschema.Schema) error {
	if s == jsonschema.FalseSchema {
		return enc.WriteToken(jsontext.False)
	}
	// These fields hide their namesakes in keywords, and so come first for the reader.
	ordered := struct {
		Type        any      `json:"type,omitzero"`
		Description string   `json:"description,omitzero"`
		Required    []string `json:"required,omitzero"`
		*keywords
		Definitions jsonschema.Definitions `json:"$defs,omitempty"`
	}{s.Extras["type"], s.Description, s.Required, (*keywords)(s), s.Definitions}
	if s.Type != "" {
		ordered.Type = &s.Type
	}
	return json.MarshalEncode(enc, &ordered)
}

func marshalProperties(enc *jsontext.Encoder, properties *orderedmap.OrderedMap[string, *jsonschema.Schema]) error {
	if err := enc.WriteToken(jsontext.BeginObject); err != nil {
		return err
	}
	for name, s := range properties.FromOldest() {
		if err := enc.WriteToken(jsontext.String(name)); err != nil {
			return err
		}
		if err := marshalSchema(enc, s); err != nil {
			return err
		}
	}
	return enc.WriteToken(jsontext.EndObject)
}
