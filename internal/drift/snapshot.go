// Package drift records what agents can reach, and labels each change to it as
// widening, narrowing or neutral. A change that cannot be shown to be one of the
// last two is widening.
package drift

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// format is the version of the file. Raise it when a fact is renamed or spelled
// another way, and keep reading every earlier one: testdata has a file of each.
const format = 1

// Kind says what a snapshot covers. The two are separate files, because agentctl
// cannot see Go code and a test cannot see protos that it does not link.
type Kind string

// The kinds.
const (
	Protos   Kind = "protos"
	Policies Kind = "policies"
)

var writers = map[Kind]string{Protos: "agentctl snapshot", Policies: "agenttest"}

// Snapshot is what a file holds. Each type stands once, under its full name.
type Snapshot struct {
	Format       int                `json:"format"`
	Kind         Kind               `json:"kind"`
	Capabilities map[string]facts   `json:"capabilities,omitempty"`
	Messages     map[string]message `json:"messages,omitempty"`
	Enums        map[string]facts   `json:"enums,omitempty"`
	Policies     map[string]facts   `json:"policies,omitempty"`

	// source finds declarations in the protos of a snapshot from [Take].
	source locator
	// served has the capabilities of the runtime behind a snapshot from [OfPolicies].
	served map[string]bool
}

type message struct {
	Facts  facts            `json:"message,omitempty"`
	Fields map[string]facts `json:"fields,omitempty"`
}

// facts describe one declaration, under dotted keys such as "approval.when".
// What is false or unset has no key.
type facts map[string]values

func (f facts) has(key string) bool { return len(f[key]) > 0 }

func (f facts) hasBelow(prefix string) bool {
	for key := range f {
		if strings.HasPrefix(key, prefix) {
			return true
		}
	}
	return false
}

func (f facts) get(key string) string {
	if !f.has(key) {
		return ""
	}
	return f[key][0]
}

func (f facts) set(key, value string) {
	if value != "" {
		f[key] = values{value}
	}
}

func (f facts) flag(key string, on bool) {
	if on {
		f.set(key, "true")
	}
}

// values is written as a string if there is one, and otherwise as a list.
type values []string

func (v values) MarshalJSONTo(out *jsontext.Encoder) error {
	if len(v) == 1 {
		return out.WriteToken(jsontext.String(v[0]))
	}
	return json.MarshalEncode(out, []string(v))
}

func (v *values) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	if in.PeekKind() != '"' {
		return json.UnmarshalDecode(in, (*[]string)(v))
	}
	token, err := in.ReadToken()
	if err == nil {
		*v = values{token.String()}
	}
	return err
}

// Bytes returns the file's text, which depends on nothing but the content.
func (s *Snapshot) Bytes() ([]byte, error) {
	text, err := json.Marshal(s, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	return append(text, '\n'), err
}

// Write saves the snapshot. It will not replace one of another kind or a newer format.
func (s *Snapshot) Write(path string) error {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		if _, err := Read(path, s.Kind); errors.Is(err, errForeign) {
			return err
		}
	}
	text, err := s.Bytes()
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o666)
}

var errForeign = errors.New("cannot use this snapshot")

// Read opens a snapshot of the given kind.
func Read(path string, kind Kind) (*Snapshot, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	s, err := parse(text, kind)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

func parse(text []byte, kind Kind) (*Snapshot, error) {
	damaged := func(err error) error {
		return fmt.Errorf("not a snapshot, or a damaged one (restore it, or write it again with %s): %w", writers[kind], err)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, damaged(err)
	}
	// The head is read alone, since a newer format may spell the rest in any way.
	var head struct {
		Format int  `json:"format"`
		Kind   Kind `json:"kind"`
	}
	switch err := json.Unmarshal(text, &head); {
	case err != nil:
		return nil, damaged(err)
	case head.Format > format:
		return nil, fmt.Errorf("%w: it has format %d, and this release reads up to %d; upgrade Connect Agent", errForeign, head.Format, format)
	case head.Format < 1 || writers[head.Kind] == "":
		return nil, damaged(errors.New(`it lacks a valid "format" or "kind"`))
	case head.Kind != kind:
		return nil, fmt.Errorf("%w: it records %s and belongs to %s; keep %s in a file of their own", errForeign, head.Kind, writers[head.Kind], kind)
	}
	s := &Snapshot{}
	if err := json.Unmarshal(text, s, json.RejectUnknownMembers(true)); err != nil {
		return nil, damaged(err)
	}
	return s, nil
}
