package schema

import (
	"regexp"
	"testing"
	"unicode/utf8"
)

// patternCases has "" for a pattern that is left out.
var patternCases = map[string]string{
	`^[a-z]+$`:          `^[a-z]+$`,
	`\A\d{3}-\d{2,}?\z`: `^[0-9]{3}-[0-9]{2,}$`,
	`(?i)^ok$`:          "^[Oo][Kk\u212a]$",
	`(?P<name>ab|cd)*`:  `(ab|cd)*`,
	`a.(?s:.)`:          `a[^\n][\s\S]`,
	`^[^/]{1,5}\/\-$`:   `^[^/]{1,5}/-$`,
	`[[:space:]\]^]`:    `[\x09-\x0d \]-\^]`,
	`\Qa+b\E(?:xy)?`:    `a\+b(?:xy)?`,
	`\x{1F600}+{`:       `😀+\{`,
	`(?m)^a$`:           "",
	`\bword\b`:          "",
	`^\pL+$`:            "",
	`\x{D800}`:          "",
	`(`:                 "",
}

func TestTranslatePattern(t *testing.T) {
	for re2, want := range patternCases {
		got, ok := translatePattern(re2)
		if ok != (want != "") || ok && got != want {
			t.Errorf("%s gives %s, %t; want %s", re2, got, ok, want)
		}
	}
}

// A translation is also RE2, so Go can tell whether it kept the meaning. The
// interop tests put the same question to Node.
func FuzzTranslatePattern(f *testing.F) {
	for re2 := range patternCases {
		f.Add(re2, "ok")
	}
	f.Fuzz(func(t *testing.T, re2, text string) {
		pattern, ok := translatePattern(re2)
		if !ok || !utf8.ValidString(text) {
			return
		}
		translated, err := regexp.Compile(pattern)
		if err != nil {
			t.Fatalf("%q gives %q: %v", re2, pattern, err)
		}
		for _, text := range []string{text, re2, ""} {
			if want := regexp.MustCompile(re2).MatchString(text); translated.MatchString(text) != want {
				t.Fatalf("%q gives %q, which differs on %q", re2, pattern, text)
			}
		}
	})
}
