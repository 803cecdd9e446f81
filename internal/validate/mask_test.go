package validate_test

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/internal/codec"
	"github.com/connect-agent/connect-agent/internal/shape"
	"github.com/connect-agent/connect-agent/internal/testpb/guarded"
)

func judge(t *testing.T, m *shape.Message, sent string) string {
	t.Helper()
	validator, _ := prepare(t, m, `{}`)
	msg, err := codec.Decode([]byte(sent), m, shape.MCP, codec.Limits{})
	if err == nil {
		err = validator.Input(msg, m, codec.Limits{})
	}
	return verdict(err)
}

func TestUpdateMask(t *testing.T) {
	const erases, unknown = "would erase", "unknown field"
	book, note := &guarded.UpdateBook{}, &guarded.UpdateNote{}
	batch, flat := &guarded.BatchUpdateBooksRequest{}, &guarded.UpdateProfileRequest{}
	for _, c := range []struct {
		like       proto.Message
		sent, want string
	}{
		{book, `{"book":{"author":"a"},"update_mask":"author"}`, ""},
		{book, `{"book":{"author":"a"}}`, "update_mask: value is required"},
		{book, `{"book":{"author":"a"},"update_mask":[]}`, "update_mask: value is required"},
		{book, `{"update_mask":"author"}`, "book: value is required"},
		{book, `{"book":{},"update_mask":"title"}`, "book.title: value is required"},
		{book, `{"book":{},"update_mask":"book.title"}`, "book.title: value is required"},
		{book, `{"book":{},"update_mask":"book.author,labels.env"}`, ""},
		{book, `{"book":{"title":"t"},"update_mask":"author,*"}`, erases},
		{book, `{"book":{"title":"t"},"update_mask":"book"}`, erases},
		{book, `{"book":{},"update_mask":"licenseKey"}`, erases},
		{book, `{"book":{"license_key":"k"},"update_mask":"license_key"}`, ""},
		{book, `{"book":{},"update_mask":"shelf"}`, unknown},
		{book, `{"book":{},"update_mask":"book.shelf"}`, unknown},
		{book, `{"book":{},"update_mask":"authr"}`, `did you mean "author"?`},
		{book, `{"book":{},"update_mask":"printing"}`, erases},
		{book, `{"book":{"printing":{"city":"c"}},"update_mask":"printing"}`, erases},
		{book, `{"book":{"printing":{"city":"c"}},"update_mask":"printing.*"}`, erases},
		{book, `{"book":{"printing":{"city":"c"}},"update_mask":"printing.city"}`, ""},
		{book, `{"book":{"printing":{"cost":1}},"update_mask":"printing.cost"}`, ""},
		{book, `{"book":{"printing":{"cost":1}},"update_mask":"printing"}`, "book.printing.city: value is required"},
		{book, `{"book":{},"update_mask":"reprints"}`, erases},
		{book, `{"book":{"reprints":[{"city":"c","cost":1},{"city":"d"}]},"update_mask":"reprints"}`, erases},
		{book, `{"book":{"reprints":[{"city":"c","cost":1}]},"update_mask":"reprints"}`, ""},
		{book, `{"book":{"by_country":{"fr":{"city":"c"}}},"update_mask":"by_country.fr"}`, erases},
		{book, `{"book":{"by_country":{"fr":{"city":"c"}}},"update_mask":"by_country.de"}`, erases},
		{book, "{\"book\":{\"by_country\":{\"f.r\":{\"city\":\"c\"}}},\"update_mask\":\"by_country.`f.r`.city\"}", ""},
		{note, `{"update_mask":"` + strings.Repeat("a.", 10_000) + `a"}`, "limit of 10000 names"},
		{note, `{"note":{"body":"b"}}`, ""},
		{note, `{"note":{"body":"b"},"update_mask":"*"}`, "note.title: value is required"},
		{batch, `{"books":[{"author":"a"}],"update_mask":"author"}`, ""},
		{batch, `{"books":[{"license_key":"k"},{}],"update_mask":"license_key"}`, erases},
		{flat, `{"id":"1","nickname":"n"}`, "field_mask: value is required"},
		{flat, `{"id":"1","field_mask":"nickname,note.body"}`, ""},
		{flat, `{"id":"1","field_mask":"tax_id"}`, erases},
		{flat, `{"field_mask":"nickname"}`, "id: value is required"},
		{&guarded.Request{}, `{"detail":{"@type":"x/guarded.v1.UpdateBook","book":{}}}`, "detail.update_mask: value is required"},
	} {
		if got := judge(t, shapeOf(c.like), c.sent); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s\ngot  %s\nwant %s", c.sent, got, c.want)
		}
	}
}

func TestMaskErrorsDoNotTellOfHiddenFields(t *testing.T) {
	m := shapeOf(&guarded.UpdateBook{})
	hidden := judge(t, m, `{"book":{},"update_mask":"shelf"}`)
	unknown := judge(t, m, `{"book":{},"update_mask":"shelv"}`)
	if strings.Replace(hidden, "shelf", "shelv", 1) != unknown || strings.Contains(unknown, "shelf") {
		t.Errorf("%s\n%s", hidden, unknown)
	}
}

func TestWhichMasksAreUpdates(t *testing.T) {
	for request, update := range map[string]bool{
		"EditAccountRequest { A account = 1; google.protobuf.FieldMask mask = 2; }":                        true,
		"Anything { A account = 1; google.protobuf.FieldMask update_mask = 2; }":                           true,
		"FindSavedRequest { A like = 1; google.protobuf.FieldMask field_mask = 2; }":                       false,
		"UpdateAccountRequest { A account = 1; google.protobuf.FieldMask read_mask = 2; }":                 false,
		"PatchAccountRequest { A account = 1; google.protobuf.FieldMask fields = 2; }":                     true,
		"ListUpdateLogsRequest { A like = 1; google.protobuf.FieldMask fields = 2; }":                      false,
		"Anything { A account = 1; string update_mask = 2; }":                                              true,
		"Anything { A account = 1; repeated string update_mask = 2; }":                                     true,
		"Anything { A account = 1; M update_mask = 2; message M { repeated string a = 1; int32 b = 2; } }": false,
	} {
		m := compile(t, "message "+request+" message A { string key = 1 [debug_redact = true]; }")
		if got := judge(t, m, `{}`); (got != "") != update {
			t.Errorf("%s: got %q", request, got)
		}
	}
}

func TestWhatAnUpdateMayErase(t *testing.T) {
	const erases, types = "would erase", `
		message Login { oneof way { string password = 1 [debug_redact = true]; string token = 2 [debug_redact = true]; } }
		message Account { string title = 1; repeated Login logins = 2; }
		message Plain { string title = 1; google.protobuf.Any channel = 2; Audit audit = 3; }
		message Audit { Login by = 1 [(google.api.field_behavior) = OUTPUT_ONLY]; }
		message Document { map<string, Login> fields = 1; }
		message DocumentMask { repeated string field_paths = 1; }`
	request := func(text string) *shape.Message { return compile(t, "message "+text+types) }
	account := request(`UpdateAccount { Account account = 1; google.protobuf.FieldMask update_mask = 2; }`)
	text := request(`UpdateAccount { Account account = 1; string update_mask = 2; }`)
	plain := request(`UpdatePlain { Plain plain = 1; google.protobuf.FieldMask update_mask = 2; }`)
	flat := request(`UpdateThing { google.protobuf.Any channel = 1; google.protobuf.FieldMask update_mask = 2; }`)
	document := request(`UpdateDocument { DocumentMask mask = 3; Document document = 1; DocumentMask update_mask = 2; }`)
	write := request(`Write { oneof op { Document update = 1; string delete = 2; } DocumentMask update_mask = 3; }`)
	const bare, full = `{"@type":"x/guarded.v1.Book.Printing","city":"c"}`, `{"@type":"x/guarded.v1.Book.Printing","city":"c","cost":1}`
	for _, c := range []struct {
		m          *shape.Message
		sent, want string
	}{
		{account, `{"account":{"logins":[{"password":"p"},{"token":"t"}]},"update_mask":"logins"}`, ""},
		{account, `{"account":{"logins":[{"password":"p"},{}]},"update_mask":"logins"}`, erases},
		{text, `{"account":{},"update_mask":"title"}`, ""},
		{text, `{"account":{},"update_mask":"title, logins"}`, erases},
		{text, `{"account":{},"update_mask":","}`, "update_mask: value is required"},
		{plain, `{"plain":{"audit":{}}}`, ""},
		{plain, `{"plain":{"channel":` + bare + `}}`, "plain.channel: " + erases},
		{plain, `{"plain":{"channel":` + bare + `},"update_mask":"*"}`, erases},
		{plain, `{"plain":{"channel":` + bare + `},"update_mask":"channel"}`, erases},
		{plain, `{"plain":{"channel":` + bare + `},"update_mask":"title"}`, ""},
		{plain, `{"plain":{"channel":` + full + `},"update_mask":"channel"}`, ""},
		{flat, `{"channel":` + bare + `,"update_mask":"channel"}`, erases},
		{document, `{"document":{},"mask":{"field_paths":["a"]}}`, "update_mask: value is required"},
		{document, `{"document":{"fields":{"a":{}}},"update_mask":{"field_paths":["a"]}}`, erases},
		{document, `{"document":{"fields":{"a":{"token":"t"}}},"update_mask":{"field_paths":["a"]}}`, ""},
		{write, `{"delete":"d"}`, ""},
		{write, `{"update":{}}`, "update_mask: value is required"},
	} {
		if got := judge(t, c.m, c.sent); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s\ngot  %s\nwant %s", c.sent, got, c.want)
		}
	}
}
