package codec

import (
	"bytes"
	"math"
	"strconv"
)

// maxNumberSize has room for the largest double written out in full.
const maxNumberSize = 400

// number is a JSON number in parts.
type number struct {
	negative        bool
	whole, fraction []byte
	exponent        int
}

// splitNumber reads JSON's own syntax, whether or not the number came in
// quotes. That leaves out "1,000", "010" and "0x10", which have two readings.
func splitNumber(text []byte) (n number, ok bool) {
	if len(text) == 0 || len(text) > maxNumberSize {
		return n, false
	}
	if n.negative = text[0] == '-'; n.negative {
		text = text[1:]
	}
	n.whole, text = cutDigits(text)
	if len(n.whole) == 0 || len(n.whole) > 1 && n.whole[0] == '0' {
		return n, false
	}
	if len(text) > 0 && text[0] == '.' {
		if n.fraction, text = cutDigits(text[1:]); len(n.fraction) == 0 {
			return n, false
		}
	}
	if len(text) > 0 && text[0]|0x20 == 'e' {
		exponent, err := strconv.ParseInt(string(text[1:]), 10, 16)
		n.exponent = int(exponent)
		return n, err == nil
	}
	return n, len(text) == 0
}

func cutDigits(text []byte) (digits, rest []byte) {
	i := 0
	for i < len(text) && text[i]-'0' <= 9 {
		i++
	}
	return text[:i], text[i:]
}

// parseInteger returns the two's complement of a whole number from -below to above. It never rounds.
func parseInteger(text []byte, below, above uint64) (uint64, bool) {
	n, ok := splitNumber(text)
	if !ok {
		return 0, false
	}
	magnitude, ok := n.scaled(0)
	if n.negative {
		return -magnitude, ok && magnitude <= below
	}
	return magnitude, ok && magnitude <= above
}

// scaled returns the magnitude times 10^shift, if that is whole and fits.
func (n number) scaled(shift int) (uint64, bool) {
	digits := n.whole
	if len(n.fraction) > 0 {
		digits = bytes.Join([][]byte{n.whole, n.fraction}, nil)
	}
	shift += n.exponent - len(n.fraction)
	for ; shift < 0 && len(digits) > 0; shift++ {
		if digits[len(digits)-1] != '0' {
			return 0, false
		}
		digits = digits[:len(digits)-1]
	}
	var value uint64
	for _, digit := range digits {
		next := value*10 + uint64(digit-'0')
		if value > math.MaxUint64/10 || next < value*10 {
			return 0, false
		}
		value = next
	}
	for ; shift > 0 && value != 0; shift-- {
		if value > math.MaxUint64/10 {
			return 0, false
		}
		value *= 10
	}
	return value, true
}
