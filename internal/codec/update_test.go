package codec_test

import (
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/internal/testproto"
)

// requestOf returns the shape of a request that may hold a Contact.
func requestOf(t *testing.T, request string) *shape.Message {
	return shapes.Of(testproto.File(t, "message "+request+`
		message Contact {
			string name = 1 [(google.api.field_behavior) = OUTPUT_ONLY];
			string etag = 2 [(google.api.field_behavior) = OUTPUT_ONLY];
			string state = 3 [(google.api.field_behavior) = OUTPUT_ONLY];
			optional string display_name = 4;
			optional string legacyName = 5;
			map<string, Contact> by_role = 6;
			google.protobuf.Struct extra = 7;
		}`).Messages().Get(0))
}

func TestAnUpdateKeepsTheIdentityOfItsResource(t *testing.T) {
	const sent = `{"contact":{"name":"n","etag":"e","state":"s","by_role":{"boss":{"name":"b"}}}}`
	for request, kept := range map[string]string{
		`UpdateContactRequest { Contact contact = 1; }`:                            `"name":"n","etag":"e",`,
		`Move { Contact contact = 1; google.protobuf.FieldMask update_mask = 2; }`: `"name":"n","etag":"e",`,
		`UpdateContactRequest { Contact contact = 1; string contact_id = 2; }`:     `"etag":"e",`,
		`CreateContactRequest { Contact contact = 1; }`:                            ``,
	} {
		m := requestOf(t, request)
		want := fromJSON(t, m.Type.New().Interface(), `{"contact":{`+kept+`"by_role":{"boss":{}}}}`)
		wantEqual(t, must(codec.Decode([]byte(sent), m, shape.MCP, codec.Limits{})), want)
		wantEqual(t, must(codec.Admit(fromJSON(t, want, sent), m, codec.Limits{})), want)
	}
}

func TestKeysInAnUpdateMaskKeepTheirCase(t *testing.T) {
	m := requestOf(t, `UpdateContactRequest { Contact contact = 1; google.protobuf.FieldMask update_mask = 2; }`)
	for path, want := range map[string]string{
		"byRole.teamLead.displayName": "by_role.teamLead.display_name",
		"contact.byRole.Lead":         "contact.by_role.Lead",
		"extra.a.costCenter":          "extra.a.costCenter",
		"legacyName":                  "legacyName",
	} {
		_, err := codec.Decode([]byte(`{"update_mask":"`+path+`"}`), m, shape.MCP, codec.Limits{})
		wantRefusal(t, err, "update_mask", "as a JSON list")
		for _, list := range []string{`["` + path + `"]`, `"[\"` + path + `\"]"`} {
			msg := must(codec.Decode([]byte(`{"update_mask":`+list+`}`), m, shape.OpenAIStrict, codec.Limits{}))
			if got := string(must(codec.Review(msg, m))); !strings.Contains(got, `"`+want+`"`) {
				t.Errorf("%s: got %s, want %s", list, got, want)
			}
		}
	}
}
