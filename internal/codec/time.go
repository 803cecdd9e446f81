package codec

import (
	"bytes"
	"errors"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// The ranges of google.protobuf.Timestamp and Duration, in seconds.
const (
	minTimestamp = -62135596800
	maxTimestamp = 253402300799
	maxDuration  = 315576000000
)

func validTimestamp(seconds, nanos int64) bool {
	return minTimestamp <= seconds && seconds <= maxTimestamp && 0 <= nanos && nanos < 1e9
}

func validDuration(seconds, nanos int64) bool {
	if seconds < 0 || nanos < 0 {
		seconds, nanos = -seconds, -nanos
	}
	return 0 <= seconds && seconds <= maxDuration && 0 <= nanos && nanos < 1e9
}

func (w *writer) secondsAndNanos(seconds, nanos int64) {
	w.bits(1, protowire.VarintType, uint64(seconds))
	w.bits(2, protowire.VarintType, uint64(nanos))
}

func (d *decoder) timestamp(t token) {
	at, ok := parseTimestamp(t.text)
	if !ok {
		d.refuse(t, `an RFC 3339 time with a zone, like "2027-03-01T09:00:00Z"`)
		return
	}
	d.secondsAndNanos(at.Unix(), int64(at.Nanosecond()))
}

func parseTimestamp(text []byte) (at time.Time, ok bool) {
	const date, clock = len("2006-01-02"), len("2006-01-02T15:04:05")
	if len(text) <= clock || len(text) > len(time.RFC3339Nano) {
		return at, false
	}
	if text[date] != 'T' || text[len(text)-1] == 'z' {
		text = bytes.Replace(bytes.ToUpper(text), []byte(" "), []byte("T"), 1)
	}
	// The time package would drop what is finer than a nanosecond.
	_, fraction, _ := bytes.Cut(text, []byte("."))
	if digits, _ := cutDigits(fraction); len(digits) > 9 || bytes.IndexByte(text, ',') >= 0 {
		return at, false
	}
	return at, at.UnmarshalText(text) == nil && validTimestamp(at.Unix(), 0)
}

func (d *decoder) duration(t token) {
	seconds, nanos, ok := parseDuration(t.text)
	if !ok {
		d.refuse(t, `a duration with a unit, like "90s" or "1h30m"`)
		return
	}
	d.secondsAndNanos(seconds, nanos)
}

// The units of Go's durations, of the date in an ISO 8601 duration, and of its
// time. Months and years have no fixed length, so they are not among them.
var (
	plainUnits = map[string]time.Duration{
		"d": 24 * time.Hour, "h": time.Hour, "m": time.Minute, "s": time.Second,
		"ms": time.Millisecond, "us": time.Microsecond, "µs": time.Microsecond, "ns": time.Nanosecond,
	}
	isoDateUnits = map[string]time.Duration{"W": 7 * 24 * time.Hour, "D": 24 * time.Hour}
	isoTimeUnits = map[string]time.Duration{"H": time.Hour, "M": time.Minute, "S": time.Second}
)

// parseDuration does not use time.ParseDuration, which rounds and ends at 292 years.
func parseDuration(text []byte) (seconds, nanos int64, ok bool) {
	if len(text) > maxQuoted {
		return 0, 0, false
	}
	text, negative := bytes.CutPrefix(text, []byte("-"))
	var sum span
	if len(text) > 0 && text[0]|0x20 == 'p' {
		date, clock, _ := bytes.Cut(bytes.ToUpper(text[1:]), []byte("T"))
		ok = len(date)+len(clock) > 0 && sum.add(date, isoDateUnits) && sum.add(clock, isoTimeUnits)
	} else {
		ok = len(text) > 0 && sum.add(text, plainUnits)
	}
	seconds, nanos = int64(sum.seconds+sum.nanos/1e9), int64(sum.nanos%1e9)
	if negative {
		seconds, nanos = -seconds, -nanos
	}
	return seconds, nanos, ok && validDuration(seconds, nanos)
}

type span struct{ seconds, nanos uint64 }

// add adds terms like 1.5h, whose units must descend.
func (s *span) add(text []byte, units map[string]time.Duration) bool {
	for previous := uint64(1 << 63); len(text) > 0; {
		var whole, fraction number
		if whole.whole, text = cutDigits(text); len(text) > 0 && text[0] == '.' {
			fraction.fraction, text = cutDigits(text[1:])
		}
		end := bytes.IndexAny(text, "0123456789.")
		if end < 0 {
			end = len(text)
		}
		unit := uint64(units[string(bytes.TrimSpace(text[:end]))])
		count, fits := whole.scaled(0)
		billionths, exact := fraction.scaled(9)
		if len(whole.whole)+len(fraction.fraction) == 0 || unit == 0 || unit >= previous || !fits || !exact {
			return false
		}
		times, per := max(unit/1e9, 1), max(1e9/unit, 1)
		if count/per > maxDuration || billionths%per != 0 {
			return false
		}
		s.seconds += count / per * times
		s.nanos += count%per*unit + billionths/per*times
		previous, text = unit, text[end:]
	}
	return true
}

var errTimeRange = errors.New("a Timestamp or Duration is out of range")

func appendTimestamp(out []byte, seconds, nanos int64) ([]byte, error) {
	if !validTimestamp(seconds, nanos) {
		return out, errTimeRange
	}
	out = time.Unix(seconds, 0).UTC().AppendFormat(append(out, '"'), time.RFC3339)
	return append(appendNanos(out[:len(out)-1], nanos), `Z"`...), nil
}

func appendDuration(out []byte, seconds, nanos int64) ([]byte, error) {
	if !validDuration(seconds, nanos) {
		return out, errTimeRange
	}
	out = append(out, '"')
	if seconds < 0 || nanos < 0 {
		out, seconds, nanos = append(out, '-'), -seconds, -nanos
	}
	return append(appendNanos(strconv.AppendInt(out, seconds, 10), nanos), `s"`...), nil
}

// appendNanos writes a fraction of 0, 3, 6 or 9 digits.
func appendNanos(out []byte, nanos int64) []byte {
	if nanos == 0 {
		return out
	}
	start := len(out)
	out = strconv.AppendInt(out, 1e9+nanos, 10)
	out[start] = '.'
	for bytes.HasSuffix(out, []byte("000")) {
		out = out[:len(out)-3]
	}
	return out
}
