package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/connect-agent/connect-agent/internal/visible"
)

// Whatever came from a server reaches the terminal through this file, and so
// through package visible: as marks in text, and as escapes in JSON.

// printLines prints a message that may quote a server or a descriptor, and keeps its lines.
func printLines(out io.Writer, text string) {
	for line := range strings.Lines(strings.ReplaceAll(text, "\t", "  ")) {
		fmt.Fprintln(out, visible.Text(strings.TrimRight(line, "\r\n")))
	}
}

var plainWord = regexp.MustCompile(`^[\w@%+:,./-]+$`)

// shellWord quotes a value in a command that is there to be pasted.
func shellWord(value string) string {
	if plainWord.MatchString(value) {
		return value
	}
	return "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
}

// indentJSON keeps every token as it is, large numbers included.
func indentJSON(text []byte, prefix string) []byte {
	var out bytes.Buffer
	if json.Indent(&out, text, prefix, "  ") != nil {
		return []byte(visible.Text(string(text)))
	}
	return visible.JSON(out.Bytes())
}

func printJSON(out io.Writer, value any) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintf(out, "%s\n", indentJSON(text, ""))
	}
	return err
}

// jsonArray writes an array as its items come.
type jsonArray struct {
	out   *bufio.Writer
	begun bool
}

func (a *jsonArray) add(item []byte) {
	before := ","
	if !a.begun {
		before, a.begun = "[", true
	}
	fmt.Fprintf(a.out, "%s\n  %s", before, indentJSON(item, "  "))
}

func (a *jsonArray) close() error {
	if a.begun {
		fmt.Fprintln(a.out, "\n]")
	} else {
		fmt.Fprintln(a.out, "[]")
	}
	return a.out.Flush()
}

// listing says how to print a list as a table and as JSON.
type listing[T any] struct {
	columns []string
	row     func(T) []string
	object  func(T) any
	// empty is said on standard error in place of a table without rows.
	empty string
}

// print writes each page as it comes. After an error the JSON array is left open, so that no program takes it for whole.
func (l listing[T]) print(cmd *cobra.Command, asJSON bool, pages iter.Seq2[[]T, error]) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	array, table, rows := jsonArray{out: out}, newColumns(out), 0
	for page, err := range pages {
		if err != nil {
			return err
		}
		for _, item := range page {
			if asJSON {
				text, err := json.Marshal(l.object(item))
				if err != nil {
					return err
				}
				array.add(text)
				continue
			}
			if rows++; rows == 1 {
				table.row(l.columns...)
			}
			table.row(l.row(item)...)
		}
		if err := cmp.Or(table.Flush(), out.Flush()); err != nil {
			return err
		}
	}
	if asJSON {
		return array.close()
	}
	if rows == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), l.empty)
	}
	return nil
}

// columns aligns rows of untrusted text.
type columns struct{ *tabwriter.Writer }

func newColumns(out io.Writer) columns { return columns{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)} }

func (c columns) row(cells ...string) {
	safe := make([]string, len(cells))
	for i, cell := range cells {
		safe[i] = cmp.Or(visible.Text(cell), "-")
	}
	fmt.Fprintln(c, strings.Join(safe, "\t"))
}

// field writes a labelled value, unless it is empty.
func (c columns) field(label, value string) {
	if value != "" {
		c.row(label+":", value)
	}
}

// enumWord returns "high" for RISK_HIGH, and the like. It is empty for an unspecified value.
func enumWord(enum fmt.Stringer) string {
	name := enum.String()
	return strings.TrimSuffix(strings.ToLower(name[strings.LastIndexByte(name, '_')+1:]), "unspecified")
}

func stamp(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Format(time.RFC3339)
}
