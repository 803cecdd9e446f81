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
		"EditAccountRequest { A account = 1; google.protobuf.FieldMask mask = 2; }":        true,
		"Anything { A account = 1; google.protobuf.FieldMask update_mask = 2; }":           true,
		"FindSavedRequest { A like = 1; google.protobuf.FieldMask field_mask = 2; }":       false,
		"UpdateAccountRequest { A account = 1; google.protobuf.FieldMask read_mask = 2; }": false,
	} {
		m := compile(t, "message "+request+" message A { string key = 1 [debug_redact = true]; }")
		if got := judge(t, m, `{}`); (got != "") != update {
			t.Errorf("%s: got %q", request, got)
		}
	}
}
