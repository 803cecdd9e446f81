package codec

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"io"
	"sync"
)

// token is a JSON token. Its kind is 0 once the reader has stopped.
type token struct {
	kind jsontext.Kind
	// text is a string's content or a literal's spelling. It stays valid for the whole input.
	text []byte
}

// source is one JSON text: the input, or a part of it that is read again.
type source struct {
	data   []byte
	buffer bytes.Buffer
	json   jsontext.Decoder
}

var sources = sync.Pool{New: func() any { return new(source) }}

// Repeated keys are found by the caller, which knows when two spellings are one name.
var allowDuplicates = jsontext.AllowDuplicateNames(true)

func (s *source) reset(data []byte) {
	s.data, s.buffer = data, *bytes.NewBuffer(data)
	s.json.Reset(&s.buffer, allowDuplicates)
}

// rereadFactor bounds the bytes that are read again, in strings that hold JSON
// and in Any values, as a multiple of the input's size.
const rereadFactor = 16

func rereadBudget(size int) int { return rereadFactor*size + 1<<20 }

func (r *Report) tooLayered() {
	r.stop("too many layers of Any or of JSON in strings: together they pass the limit of %d times the input's size", rereadFactor)
}

// reader yields tokens and enforces the limits across every source of one input.
type reader struct {
	Report
	src           *source
	depth, values int
	reread        int
	unescaped     []byte
	// private is set under a field whose value no message may quote.
	private bool
}

// next reads the first token of a value. Its kind is 0 at the end of the enclosing list.
func (r *reader) next() token {
	t := r.read()
	if t.kind != 0 {
		if r.values++; r.values > r.limits.Values {
			r.tooMany()
			return token{}
		}
	}
	return t
}

// read is next without the count, as for an object's keys.
func (r *reader) read() token {
	if r.stopped {
		return token{}
	}
	kind := r.src.json.PeekKind()
	switch kind {
	case '{', '[', '}', ']':
		return r.bracket(kind)
	}
	text, err := r.src.json.ReadValue()
	if err != nil {
		r.malformed(err)
		return token{}
	}
	if kind != '"' {
		return token{kind, text}
	}
	if bytes.IndexByte(text, '\\') < 0 {
		return token{kind, text[1 : len(text)-1]}
	}
	start := len(r.unescaped)
	r.unescaped, _ = jsontext.AppendUnquote(r.unescaped, text) // ReadValue has checked it.
	return token{kind, r.unescaped[start:]}
}

func (r *reader) bracket(kind jsontext.Kind) token {
	if _, err := r.src.json.ReadToken(); err != nil {
		r.malformed(err)
		return token{}
	}
	if kind == '}' || kind == ']' {
		r.depth--
		return token{}
	}
	if r.depth++; r.depth > r.limits.Depth {
		r.tooDeep()
		return token{}
	}
	return token{kind: kind}
}

// skip reads the rest of the value that t starts.
func (r *reader) skip(t token) {
	switch t.kind {
	case '{':
		for r.read().kind != 0 {
			r.skip(r.next())
		}
	case '[':
		for item := r.next(); item.kind != 0; item = r.next() {
			r.skip(item)
		}
	}
}

// refuse records that the value that t starts is not what was wanted, and skips it.
func (r *reader) refuse(t token, want string) {
	r.Add("", "expected %s, got %s", want, r.show(t))
	r.skip(t)
}

// show describes a token for an error message.
func (r *reader) show(t token) string {
	switch {
	case t.kind == '{':
		return "an object"
	case t.kind == '[':
		return "a list"
	case r.private && t.kind != 'n':
		return masked
	case t.kind == '"':
		return Quote(t.text)
	}
	return clip(string(t.text[:min(len(t.text), maxQuoted+1)]), maxQuoted)
}

// startsWith reports whether the text that is still to be read starts with prefix.
func (r *reader) startsWith(prefix string) bool {
	return bytes.HasPrefix(trimSpace(r.src.data[r.src.json.InputOffset():]), []byte(prefix))
}

// within reads one whole JSON text, which stands in the place of a value that was already counted.
func (r *reader) within(data []byte, read func(token)) {
	if r.reread -= len(data); r.reread < 0 {
		r.tooLayered()
		return
	}
	outer := r.src
	r.src = sources.Get().(*source)
	r.src.reset(data)
	read(r.read())
	if rest := data[r.src.json.InputOffset():]; !r.stopped && len(trimSpace(rest)) > 0 {
		r.stop("invalid JSON: more text follows the value, from byte %d", len(data)-len(rest))
	}
	r.src.reset(nil)
	sources.Put(r.src)
	r.src = outer
}

func (r *reader) malformed(err error) {
	var syntax *jsontext.SyntacticError
	if errors.Is(err, io.ErrUnexpectedEOF) || !errors.As(err, &syntax) {
		r.stop("invalid JSON: the text ends too early")
		return
	}
	r.stop("invalid JSON at byte %d: %v", syntax.ByteOffset, syntax.Err)
}

func trimSpace(text []byte) []byte { return bytes.Trim(text, " \t\r\n") }

// keySet finds repeated keys, and allocates nothing for a few.
type keySet struct {
	few  [8][]byte
	size int
	many map[string]struct{}
}

// add reports whether key is new.
func (s *keySet) add(key []byte) bool {
	for _, have := range s.few[:s.size] {
		if bytes.Equal(have, key) {
			return false
		}
	}
	if s.size < len(s.few) {
		s.few[s.size] = key
		s.size++
		return true
	}
	if s.many == nil {
		s.many = map[string]struct{}{}
	}
	before := len(s.many)
	s.many[string(key)] = struct{}{}
	return len(s.many) > before
}
