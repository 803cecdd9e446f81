package drift

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/connect-agent/connect-agent/internal/visible"
)

// Summary counts the changes of each effect, in one line.
func Summary(changes []Change) string {
	if len(changes) == 0 {
		return "No drift."
	}
	var count [Widening + 1]int
	for _, c := range changes {
		count[c.Effect]++
	}
	var parts []string
	for effect := Widening; effect >= Neutral; effect-- {
		if count[effect] > 0 {
			parts = append(parts, fmt.Sprintf("%d %v", count[effect], effect))
		}
	}
	return "Drift: " + strings.Join(parts, ", ") + "."
}

// Text lists the changes for a terminal.
func Text(changes []Change) string {
	var out strings.Builder
	for _, c := range changes {
		fmt.Fprintf(&out, "%-9v  %s: %s", c.Effect, visible.Text(c.Subject), c.detail())
		if c.File != "" {
			fmt.Fprintf(&out, " [%s]", c.place())
		}
		out.WriteByte('\n')
	}
	return out.String() + Summary(changes) + "\n"
}

// Markdown lists the changes in a table, for a pull request or a job summary.
func Markdown(changes []Change) string {
	var out strings.Builder
	out.WriteString(Summary(changes) + "\n")
	if len(changes) > 0 {
		out.WriteString("\n| Effect | Subject | Change | Where |\n|---|---|---|---|\n")
	}
	for _, c := range changes {
		fmt.Fprintf(&out, "| %v | %s | %s | %s |\n", c.Effect, codeCell(visible.Text(c.Subject)), codeCell(c.detail()), codeCell(c.place()))
	}
	return out.String()
}

var (
	backticks = regexp.MustCompile("`+")
	// A table is cut into cells before its spans are read. Doubling the backslashes
	// before a bar keeps them from undoing its escape.
	bar = regexp.MustCompile(`(\\*)\|`)
)

// codeCell makes a code span, the one place where GitHub acts on no markup, link or mention.
func codeCell(text string) string {
	if text == "" {
		return ""
	}
	fence := "`"
	for _, run := range backticks.FindAllString(text, -1) {
		fence = max(fence, run+"`")
	}
	if fence != "`" {
		text = " " + text + " "
	}
	return fence + bar.ReplaceAllString(text, `$1$1\|`) + fence
}

// Line breaks need no escape, since package visible has marked them.
var (
	commandData     = strings.NewReplacer("%", "%25")
	commandProperty = strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
)

// GitHub lists the changes as annotations of GitHub Actions. Those of the effect
// failing or a graver one are errors, and the rest are notices.
func GitHub(changes []Change, failing Effect) string {
	var out strings.Builder
	for _, c := range changes {
		level, subject := "notice", visible.Text(c.Subject)
		if c.Effect >= failing {
			level = "error"
		}
		fmt.Fprintf(&out, "::%s file=%s,line=%d,title=%s::%s\n", level, commandProperty.Replace(visible.Text(c.File)), max(c.Line, 1),
			commandProperty.Replace(c.Effect.String()+": "+subject), commandData.Replace(subject+": "+c.detail()))
	}
	return out.String() + Summary(changes) + "\n"
}

func (c Change) detail() string {
	const most = 5
	text := c.Text
	if n := len(c.Capabilities); n > most {
		text += fmt.Sprintf(" (in %s and %d more)", strings.Join(c.Capabilities[:most], ", "), n-most)
	} else if n > 0 {
		text += " (in " + strings.Join(c.Capabilities, ", ") + ")"
	}
	return visible.Text(text)
}

func (c Change) place() string {
	if c.Line == 0 {
		return visible.Text(c.File)
	}
	return fmt.Sprintf("%s:%d", visible.Text(c.File), c.Line)
}
