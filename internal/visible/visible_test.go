package visible_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/connect-agent/connect-agent/internal/visible"
)

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"":                     "",
		"Zoë 日本語 שלום <b> 🙂 �": "Zoë 日本語 שלום <b> 🙂 �",
		"pay \u202e001\u202c":  "pay ⟦U+202E⟧001⟦U+202C⟧",
		"\x1b[2J\r\n\t\x7f":    "⟦U+001B⟧[2J⟦U+000D⟧⟦U+000A⟧⟦U+0009⟧⟦U+007F⟧",
		"\u009b\u00a0\u00ad":   "⟦U+009B⟧⟦U+00A0⟧⟦U+00AD⟧",
		"a\u200bb\u2028\ufeff": "a⟦U+200B⟧b⟦U+2028⟧⟦U+FEFF⟧",
		"\u3164\u2800\u034f":   "⟦U+3164⟧⟦U+2800⟧⟦U+034F⟧",
		"x\U000e0041\ufe0f":    "x⟦U+E0041⟧⟦U+FE0F⟧",
		"a\xffb":               "a⟦0xFF⟧b",
		"⟦U+202E⟧":             "⟦U+27E6⟧U+202E⟦U+27E7⟧",
	} {
		if got := visible.Text(text); got != want {
			t.Errorf("Text(%+q) = %q, want %q", text, got, want)
		}
	}
}

var mark = regexp.MustCompile(`⟦(U\+|0x)([0-9A-F]+)⟧`)

func FuzzTextLosesAndHidesNothing(f *testing.F) {
	f.Add("a\u202e\xe2\x80⟦U+0041⟧\n")
	f.Fuzz(func(t *testing.T, text string) {
		shown := visible.Text(text)
		if strings.ContainsFunc(shown, func(r rune) bool { return unicode.In(r, unicode.C, unicode.Bidi_Control) }) {
			t.Errorf("%+q has a control character", shown)
		}
		back := mark.ReplaceAllStringFunc(shown, func(m string) string {
			parts := mark.FindStringSubmatch(m)
			n, _ := strconv.ParseInt(parts[2], 16, 32)
			if parts[1] == "0x" {
				return string([]byte{byte(n)})
			}
			return string(rune(n))
		})
		if back != text {
			t.Errorf("%+q reads back as %+q", text, back)
		}
	})
}

func TestJSONKeepsTheValueAndShowsEveryCharacter(t *testing.T) {
	text := "{\n  \"k\u200b\": \"Zoë \u202e\u009b\x7f\U000e0041 \\n\"\n}"
	want := "{\n" + `  "k\u200b": "Zoë \u202e\u009b\u007f\udb40\udc41 \n"` + "\n}"
	if got := string(visible.JSON([]byte(text))); got != want {
		t.Errorf("got %+q, want %+q", got, want)
	}
}
