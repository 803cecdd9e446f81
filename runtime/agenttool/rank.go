package agenttool

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// What a word of the query is worth, by where a capability has it.
const (
	inName        = 3.0
	inLabel       = 2.0
	inDescription = 1.0
	// asPrefix scales a match of only the start of a word, which needs minPrefix bytes.
	asPrefix  = 0.5
	minPrefix = 3
	maxTerms  = 16
)

// rank returns the capabilities that match the query, best first, or all of them
// if it has no words. A rare word counts for more than a common one, and of two
// equal matches the one with less else in its name wins.
func rank(all []*agent.Descriptor, query string) []*agent.Descriptor {
	terms := slices.Compact(slices.Sorted(stems(query)))
	terms = terms[:min(len(terms), maxTerms)]
	if len(terms) == 0 {
		return all
	}
	type match struct {
		*agent.Descriptor
		weights [maxTerms]float64
		score   float64
	}
	var matches []*match
	var having [maxTerms]float64
	for _, d := range all {
		var weights [maxTerms]float64
		words := weigh(&weights, terms, d.ID, inName)
		weigh(&weights, terms, d.ToolName, inName)
		weigh(&weights, terms, d.Title, inLabel)
		weigh(&weights, terms, strings.Join(d.Tags, " "), inLabel)
		weigh(&weights, terms, d.Description, inDescription)
		if weights == [maxTerms]float64{} {
			continue
		}
		matches = append(matches, &match{d, weights, 0.01 / float64(words+1)})
		for i, weight := range weights {
			having[i] += min(weight, 1)
		}
	}
	query = strings.TrimSpace(query)
	for _, m := range matches {
		for i := range terms {
			m.score += m.weights[i] * math.Log1p(float64(len(all))/(having[i]+1))
		}
		if strings.EqualFold(query, m.ID) || strings.EqualFold(query, m.ToolName) {
			m.score = math.Inf(1)
		}
	}
	slices.SortStableFunc(matches, func(a, b *match) int { return cmp.Compare(b.score, a.score) })
	ranked := make([]*agent.Descriptor, len(matches))
	for i, m := range matches {
		ranked[i] = m.Descriptor
	}
	return ranked
}

// weigh raises the weight of each term that text has, and returns the number of its words.
func weigh(weights *[maxTerms]float64, terms []string, text string, worth float64) (words int) {
	for word := range stems(text) {
		words++
		for i, term := range terms {
			switch {
			case word == term:
				weights[i] = max(weights[i], worth)
			case len(term) >= minPrefix && strings.HasPrefix(word, term):
				weights[i] = max(weights[i], worth*asPrefix)
			}
		}
	}
	return words
}

// stems yields the words of prose or of an identifier in lower case, without their
// endings. Each character of a script that has no spaces is a word.
func stems(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, previous := -1, ' '
		end := func(at int) bool {
			from := start
			if start = -1; from < 0 {
				return true
			}
			word := stem(strings.ToLower(text[from:at]))
			return word == "" || yield(word)
		}
		for i, r := range text {
			inWord := unicode.IsLetter(r) || unicode.IsDigit(r) || r >= utf8.RuneSelf && unicode.IsMark(r)
			boundary := !inWord || unicode.IsUpper(r) && unicode.IsLower(previous) || unspaced(r) || unspaced(previous)
			if boundary && !end(i) {
				return
			}
			if previous = r; inWord && start < 0 {
				start = i
			}
		}
		end(len(text))
	}
}

func unspaced(r rune) bool {
	return r >= utf8.RuneSelf && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
}

// stem gives the common forms of an English word one spelling, and a filler word none.
func stem(word string) string {
	switch word {
	case "a", "an", "and", "are", "for", "i", "in", "is", "it", "my", "of", "on", "or", "that", "the", "this", "to", "with":
		return ""
	}
	if strings.HasSuffix(word, "ss") {
		return word
	}
	for _, ending := range [...]string{"ies", "ied", "ing", "es", "ed", "s", "e", "y"} {
		if root, ok := strings.CutSuffix(word, ending); ok && len(root) >= minPrefix {
			word = root
			break
		}
	}
	// "cancelled" and "shipping" double their last letter.
	if n := len(word); n > minPrefix && word[n-1] == word[n-2] && word[n-1] >= 'a' && word[n-1] <= 'z' && word[n-1] != 's' {
		return word[:n-1]
	}
	return word
}
