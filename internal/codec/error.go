// Package codec turns a model's JSON into messages and messages into the JSON
// that a model may see. It repairs a slip that has one reading and refuses the
// rest. Every function takes the message's [shape.Message] and is safe for
// concurrent use.
package codec

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Limits bounds the work that one input can cause. A field that is not positive takes its default.
type Limits struct {
	// Depth is how deeply objects and lists may nest. The default is 64.
	Depth int
	// Values is how many JSON values an input may have. The default is 100,000.
	Values int
	// Violations is how many problems are reported. The default is 20.
	Violations int
}

func (l Limits) withDefaults() Limits {
	return Limits{
		Depth:      cmp.Or(max(l.Depth, 0), 64),
		Values:     cmp.Or(max(l.Values, 0), 100_000),
		Violations: cmp.Or(max(l.Violations, 0), 20),
	}
}

// Violation is one problem with an input.
type Violation struct {
	// Path is like reviewers[1].id or labels["env"], and empty for the input as a whole.
	Path    string
	Message string
}

// Error lists what is wrong with an input. Its text is bounded and safe to
// show to a model. It quotes the input, so it does not belong in a log.
type Error struct{ Violations []Violation }

func (e *Error) Error() string {
	parts := make([]string, len(e.Violations))
	for i, v := range e.Violations {
		parts[i] = v.Message
		if v.Path != "" {
			parts[i] = v.Path + ": " + v.Message
		}
	}
	return strings.Join(parts, "; ")
}

const (
	maxQuoted = 64
	maxText   = 512
)

// Report gathers violations during a walk. Paths are built as the walk
// returns, so a valid input pays nothing for them:
//
//	mark := report.Len()
//	check(child)
//	report.Under(mark, "child")
type Report struct {
	limits  Limits
	found   []Violation
	stopped bool
}

// NewReport returns an empty report.
func NewReport(l Limits) Report { return Report{limits: l.withDefaults()} }

// Add records a problem at a path that is relative to where the walk is.
func (r *Report) Add(path, format string, args ...any) {
	switch {
	case r.stopped:
	case r.Len() >= r.limits.Violations:
		r.found[r.Len()-1].Message += fmt.Sprintf(" (more problems follow, past the limit of %d violations)", r.Len())
		r.stopped = true
	default:
		r.found = append(r.found, Violation{path, clip(fmt.Sprintf(format, args...), maxText)})
	}
}

// Len returns the number of violations so far.
func (r *Report) Len() int { return len(r.found) }

// Stopped reports whether the walk should end, because nothing more will be recorded.
func (r *Report) Stopped() bool { return r.stopped }

// Under puts step before the path of each violation added since Len was mark.
func (r *Report) Under(mark int, step string) {
	for i := mark; i < len(r.found); i++ {
		v := &r.found[i]
		v.Path = Join(step, v.Path)
	}
}

// Err returns an [*Error], or nil if nothing was added.
func (r *Report) Err() error {
	if r.Len() == 0 {
		return nil
	}
	var err Error
	seen := map[Violation]bool{}
	for _, v := range r.found {
		if len(v.Path) > maxText {
			v.Path = clip(v.Path, maxText/2) + strings.ToValidUTF8(v.Path[len(v.Path)-maxText/2:], "")
		}
		if !seen[v] {
			seen[v] = true
			err.Violations = append(err.Violations, v)
		}
	}
	return &err
}

// stop records a problem after which the walk cannot go on.
func (r *Report) stop(format string, args ...any) {
	r.Add("", format, args...)
	r.stopped = true
}

func (r *Report) tooDeep() { r.stop("nested deeper than the limit of %d levels", r.limits.Depth) }

func (r *Report) tooMany() { r.stop("the input has more than the limit of %d values", r.limits.Values) }

// Join joins two parts of a path, either of which may be empty.
func Join(parent, child string) string {
	if parent == "" || child == "" || child[0] == '[' {
		return parent + child
	}
	return parent + "." + child
}

// Subscript returns the part of a path for a list index or map key, and "" for a key that is not valid.
func Subscript(key protoreflect.Value) string {
	if !key.IsValid() {
		return ""
	}
	if text, ok := key.Interface().(string); ok {
		return "[" + Quote(text) + "]"
	}
	return "[" + key.String() + "]"
}

// Quote makes a piece of the input fit to stand in a message: short, and on one line.
func Quote[Text string | []byte](text Text) string {
	return strconv.Quote(clip(string(text[:min(len(text), maxQuoted+1)]), maxQuoted))
}

func clip(text string, size int) string {
	if len(text) <= size {
		return text
	}
	for size > 0 && !utf8.RuneStart(text[size]) {
		size--
	}
	return text[:size] + "…"
}
