package remote_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/remote"
)

const nested = `{"type":"object","required":["lines"],"properties":{
	"lines":{"type":"array","items":{"$ref":"#/$defs/Line"},"maxItems":3},
	"id":{"type":["integer","string"],"description":"The id.","maximum":9007199254740993},
	"labels":{"type":"object","additionalProperties":{"type":"string"}}},
	"$defs":{"Line":{"type":"object","additionalProperties":false,"properties":{"next":{"$ref":"#/$defs/Line"},"any":true}}}}`

func TestOutlineKeepsTheOrderAndEndsInRecursion(t *testing.T) {
	fields, err := remote.Outline([]byte(nested))
	var got strings.Builder
	for _, field := range fields {
		fmt.Fprintf(&got, "%s|%s|%t|%s|%s\n", field.Path, field.Type, field.Required, field.Description, strings.Join(field.Rules, ","))
	}
	const want = `lines|array|true||maxItems: 3
lines[]|object|false||
lines[].next|object|false||like lines[]
lines[].any||false||
id|integer or string|false|The id.|maximum: 9007199254740993
labels|object|false||
labels.*|string|false||
`
	if err != nil || got.String() != want {
		t.Errorf("got %v and\n%s", err, &got)
	}
}

func FuzzOutlineEnds(f *testing.F) {
	f.Add([]byte(nested))
	f.Add([]byte(`{"properties":{"a":{"$ref":"#/$defs/A"}},"$defs":{"A":{"items":{"$ref":"#/$defs/A"}}}}`))
	f.Fuzz(func(t *testing.T, schema []byte) {
		if fields, _ := remote.Outline(schema); len(fields) > len(schema) {
			t.Errorf("%d bytes gave %d fields", len(schema), len(fields))
		}
	})
}
