package codec

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"math"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/connect-agent/connect-agent/internal/shape"
)

const (
	// minScrubbed is the shortest value to look for. Shorter ones turn up in any text by chance.
	minScrubbed  = 4
	maxScrubText = 8 << 10
	maxScrubWork = 1 << 24
)

// Scrub returns text with "[redacted]" in place of each string, number or map
// key of four bytes or more that msg holds at any depth under a field for which
// only is true. A nil only selects every field. To bound the cost, text is cut
// at 8 KiB, and replaced whole if the search takes too long.
func Scrub(text string, msg proto.Message, m *shape.Message, only func(*shape.Field) bool) string {
	if msg == nil || len(text) < minScrubbed {
		return text
	}
	if checkType(msg, m) != nil {
		return masked
	}
	s := scrubber{text: text, only: only}
	if len(text) > maxScrubText {
		s.text, s.cut = strings.TrimSuffix(clip(text, maxScrubText), "…"), true
	}
	s.message(msg.ProtoReflect(), m, only == nil, 0)
	if s.work > maxScrubWork {
		return masked
	}
	var out strings.Builder
	for i := range len(s.text) {
		if s.covered == nil || !s.covered[i] {
			out.WriteByte(s.text[i])
		} else if i == 0 || !s.covered[i-1] {
			out.WriteString(masked)
		}
	}
	if s.cut {
		out.WriteString("…")
	}
	return out.String()
}

type scrubber struct {
	text string
	cut  bool
	only func(*shape.Field) bool
	// starts has the positions of every run of minScrubbed bytes in text.
	starts  map[string][]int
	covered []bool
	work    int
}

func (s *scrubber) message(msg protoreflect.Message, m *shape.Message, selected bool, depth int) {
	// An input may be scrubbed because it was refused, so it may be of any depth.
	if depth > protowire.DefaultRecursionLimit {
		s.work = math.MaxInt / 2
	}
	if m.Form == shape.Any {
		url, data := shape.AnyParts(msg)
		s.work += len(data)
		if inner, m, err := m.Set.Unpack(url, data, maxScrubWork>>5); err == nil {
			s.message(inner, m, selected, depth+1)
		} else if errors.Is(err, shape.ErrTooMany) || errors.Is(err, shape.ErrTooDeep) {
			s.work = math.MaxInt / 2
		}
		return
	}
	for desc, value := range msg.Range {
		f := m.Field(desc)
		if f == nil {
			continue
		}
		selected := selected || s.only(f)
		if !selected && f.Message == nil {
			continue
		}
		for key, item := range f.Items(value) {
			if s.work++; s.work > maxScrubWork {
				return
			}
			if selected && desc.IsMap() {
				s.scalar(key)
			}
			if f.Message != nil {
				s.message(item.Message(), f.Message, selected, depth+1)
			} else {
				s.scalar(item)
			}
		}
	}
}

// scalar covers a value in the forms in which programs usually print it.
func (s *scrubber) scalar(value protoreflect.Value) {
	switch v := value.Interface().(type) {
	case string:
		s.cover(v)
		if quoted := strconv.Quote(v[:min(len(v), len(s.text))]); quoted[1:len(quoted)-1] != v {
			s.cover(quoted[1 : len(quoted)-1])
		}
	case []byte:
		v = v[:min(len(v), len(s.text))]
		s.cover(string(v))
		s.cover(base64.RawStdEncoding.EncodeToString(v))
		s.cover(hex.EncodeToString(v))
	case float64:
		s.cover(strconv.FormatFloat(v, 'f', -1, 64))
		s.cover(value.String())
	case int32, int64, uint32, uint64, float32:
		s.cover(value.String())
	}
}

// quotedPrefix is the length from which the start of a value counts as the value, since errors often shorten what they quote.
const quotedPrefix = 32

func (s *scrubber) cover(value string) {
	if len(value) < minScrubbed {
		return
	}
	if s.starts == nil {
		s.starts, s.covered = map[string][]int{}, make([]bool, len(s.text))
		for i := range len(s.text) - minScrubbed + 1 {
			s.starts[s.text[i:i+minScrubbed]] = append(s.starts[s.text[i:i+minScrubbed]], i)
		}
	}
	for _, start := range s.starts[value[:minScrubbed]] {
		rest, n := s.text[start:], minScrubbed
		for n < len(value) && n < len(rest) && rest[n] == value[n] {
			n++
		}
		if s.work += n; s.work > maxScrubWork {
			return
		}
		if n == len(value) || n >= quotedPrefix || s.cut && n == len(rest) {
			for i := range n {
				s.covered[start+i] = true
			}
		}
	}
}
