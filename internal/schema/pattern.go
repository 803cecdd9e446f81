package schema

import (
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
)

// maxPattern is the longest pattern worth its bytes. A Unicode class such as
// \pL spells out to thousands, and reads better in words.
const maxPattern = 512

// translatePattern rewrites an RE2 pattern so that JavaScript, with the u flag
// alone, matches the same strings. The result means the same in RE2 too, since
// validators use either. It reports false where there is no such spelling.
func translatePattern(re2 string) (string, bool) {
	parsed, err := syntax.Parse(re2, syntax.Perl)
	if err != nil {
		return "", false
	}
	var p patternWriter
	p.write(parsed)
	// V8 counts back from the end to find where such a match starts, and takes a negated class
	// for one UTF-16 unit: in Node.js 26, /[^a]$/u does not match "😀".
	anchored := parsed.Op == syntax.OpConcat && parsed.Sub[0].Op == syntax.OpBeginText
	misread := p.negates && p.ends && !anchored
	return p.String(), !p.failed && !misread && p.Len() <= maxPattern
}

type patternWriter struct {
	strings.Builder
	failed bool
	// These say that a negated class, and a $, have been written.
	negates, ends bool
}

func (p *patternWriter) write(re *syntax.Regexp) {
	switch re.Op {
	case syntax.OpEmptyMatch:
	case syntax.OpBeginText:
		p.WriteByte('^')
	case syntax.OpEndText:
		p.WriteByte('$')
		p.ends = true
	case syntax.OpAnyChar:
		p.WriteString(`[\s\S]`)
	case syntax.OpAnyCharNotNL:
		p.WriteString(`[^\n]`) // JavaScript's dot also stops at \r, U+2028 and U+2029.
		p.negates = true
	case syntax.OpCharClass:
		p.class(re.Rune)
	case syntax.OpLiteral:
		for _, r := range re.Rune {
			p.literal(r, re.Flags&syntax.FoldCase != 0)
		}
	case syntax.OpCapture:
		p.WriteByte('(')
		p.write(re.Sub[0])
		p.WriteByte(')')
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			p.group(sub, sub.Op == syntax.OpAlternate)
		}
	case syntax.OpAlternate:
		for i, sub := range re.Sub {
			if i > 0 {
				p.WriteByte('|')
			}
			p.write(sub)
		}
	case syntax.OpStar, syntax.OpPlus, syntax.OpQuest, syntax.OpRepeat:
		p.group(re.Sub[0], !isAtom(re.Sub[0]))
		p.WriteString(quantifier(re))
	default:
		// Line anchors need lookaround, and providers refuse that and word boundaries.
		p.failed = true
	}
}

func (p *patternWriter) group(re *syntax.Regexp, needed bool) {
	if needed {
		p.WriteString("(?:")
		defer p.WriteByte(')')
	}
	p.write(re)
}

func isAtom(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL, syntax.OpCapture:
		return true
	}
	return re.Op == syntax.OpLiteral && len(re.Rune) == 1
}

// quantifier drops laziness, which changes what is captured but not what matches.
func quantifier(re *syntax.Regexp) string {
	switch {
	case re.Op == syntax.OpStar:
		return "*"
	case re.Op == syntax.OpPlus:
		return "+"
	case re.Op == syntax.OpQuest:
		return "?"
	case re.Max == re.Min:
		return fmt.Sprintf("{%d}", re.Min)
	case re.Max < 0:
		return fmt.Sprintf("{%d,}", re.Min)
	}
	return fmt.Sprintf("{%d,%d}", re.Min, re.Max)
}

func (p *patternWriter) literal(r rune, fold bool) {
	if !fold || unicode.SimpleFold(r) == r {
		p.char(r, `\^$.*+?()[]{}|`)
		return
	}
	p.WriteByte('[')
	p.WriteRune(r)
	for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
		p.WriteRune(other)
	}
	p.WriteByte(']')
}

// class writes sorted pairs of first and last characters.
func (p *patternWriter) class(ranges []rune) {
	if len(ranges) == 0 {
		p.WriteString(`[^\s\S]`)
		return
	}
	p.WriteByte('[')
	if len(ranges) > 2 && ranges[0] == 0 && ranges[len(ranges)-1] == unicode.MaxRune {
		p.WriteByte('^')
		p.negates = true
		ranges = slices.Clone(ranges[1 : len(ranges)-1])
		for i := 0; i < len(ranges); i += 2 {
			ranges[i]++
			ranges[i+1]--
		}
	}
	const special = `\^[]-`
	for pair := range slices.Chunk(ranges, 2) {
		p.char(pair[0], special)
		if pair[1] > pair[0] {
			p.WriteByte('-')
			p.char(pair[1], special)
		}
	}
	p.WriteByte(']')
}

// char writes a character past U+00FF as itself: the two syntaxes share no escape for it.
func (p *patternWriter) char(r rune, special string) {
	switch {
	case utf16.IsSurrogate(r):
		p.failed = true
	case strings.ContainsRune(special, r):
		p.WriteByte('\\')
		p.WriteRune(r)
	case r <= unicode.MaxLatin1 && !unicode.IsPrint(r):
		fmt.Fprintf(p, `\x%02x`, r)
	default:
		p.WriteRune(r)
	}
}
