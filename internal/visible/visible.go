// Package visible writes untrusted text so that a person reads all of it, in
// the order that a program does.
package visible

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Open and Close enclose each mark, and appear nowhere else in a result of [Text].
const (
	Open  = "⟦"
	Close = "⟧"
)

// Text replaces each control, invisible or direction-changing character with a
// mark such as ⟦U+202E⟧, and each byte that is not UTF-8 with one such as ⟦0xFF⟧.
// Line breaks and tabs are marked too, so the result is one line that is safe in
// a terminal. Different texts give different results.
func Text(text string) string {
	var out strings.Builder
	done := 0
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, "%s%s0x%02X%s", text[done:i], Open, text[i], Close)
			done = i + size
		case marked(r):
			fmt.Fprintf(&out, "%s%sU+%04X%s", text[done:i], Open, r, Close)
			done = i + size
		}
		i += size
	}
	if done == 0 {
		return text
	}
	out.WriteString(text[done:])
	return out.String()
}

// JSON returns JSON text with the same value, in which each character that [Text]
// would mark is an escape. It leaves alone the white space between tokens.
func JSON(text []byte) []byte {
	out := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if r < ' ' || !marked(r) { // Within a string, a character below the space is an escape already.
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

func marked(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7F
	}
	switch r {
	case '⟦', '⟧', '\u2800', '\uFFFC', '\U0001D159': // Our own brackets, and symbols drawn as blanks.
		return true
	}
	return !unicode.IsPrint(r) || unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}
