package codec

import (
	"math"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// enum has the spellings of an enum's values.
type enum struct {
	names    []string
	byName   map[string]protoreflect.EnumNumber
	byNumber map[protoreflect.EnumNumber]string
	// loose has each name, with and without the enum's prefix, as looseName writes it.
	loose  map[string]int64
	prefix string
	// null is set for google.protobuf.NullValue.
	null bool
}

// ambiguous stands in enum.loose for a spelling that two values share.
const ambiguous = math.MaxInt64

func newEnum(desc protoreflect.EnumDescriptor) *enum {
	e := &enum{
		byName:   map[string]protoreflect.EnumNumber{},
		byNumber: map[protoreflect.EnumNumber]string{},
		loose:    map[string]int64{},
		null:     desc.FullName() == "google.protobuf.NullValue",
	}
	for i := range desc.Values().Len() {
		v := desc.Values().Get(i)
		name := string(v.Name())
		e.names = append(e.names, name)
		e.byName[name] = v.Number()
		if _, aliased := e.byNumber[v.Number()]; !aliased {
			e.byNumber[v.Number()] = name
		}
	}
	// A start that the names merely share, like NOT_, may carry meaning. The
	// prefix is the enum's name, or what stands before UNSPECIFIED.
	own := strings.TrimPrefix(snakeCase(string(desc.Name())), "_") + "_"
	e.prefix = own
	if prefix, ok := strings.CutSuffix(looseName(e.names[0]), "_unspecified"); ok {
		e.prefix = prefix + "_"
	}
	for name, number := range e.byName {
		name = looseName(name)
		for _, spelling := range []string{name, strings.TrimPrefix(name, own), strings.TrimPrefix(name, e.prefix)} {
			if have, taken := e.loose[spelling]; taken && have != int64(number) {
				e.loose[spelling] = ambiguous
			} else {
				e.loose[spelling] = int64(number)
			}
		}
	}
	return e
}

func looseName(name string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '-' || r == ' ':
			return '_'
		case 'A' <= r && r <= 'Z':
			return r + 'a' - 'A'
		}
		return r
	}, name)
}

func (e *enum) parse(t token) (protoreflect.EnumNumber, bool) {
	if t.kind == 'n' {
		return 0, e.null
	}
	var named int64
	var isName bool
	if t.kind == '"' {
		if number, ok := e.byName[string(t.text)]; ok {
			return number, true
		}
		named, isName = e.loose[looseName(string(t.text))]
	}
	bits, isNumber := parseInteger(t.text, -math.MinInt32, math.MaxInt32)
	number := protoreflect.EnumNumber(bits)
	if _, defined := e.byNumber[number]; isNumber && defined {
		// "2" could also be short for VERSION_2.
		return number, !isName || named == int64(number)
	}
	return protoreflect.EnumNumber(named), isName && named != ambiguous
}

func (e *enum) advice(t token) string { return Advice(string(t.text), e.names, e.prefix) }
