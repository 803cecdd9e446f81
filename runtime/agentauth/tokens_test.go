package agentauth_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentauth"
)

const tokensFile = `- token: s3cret-agent
  id: helper
  kind: service
  tenant: 007
  roles: [support]
  attributes: {region: no}

- {token: s3cret-manager, id: ann, tenant: "007", approves: ["*"]}
- {token: s3cret-operator, id: bob, operator: true}
`

func bearing(token string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Authorization", "Bearer "+token)
	return r
}

func load(t *testing.T, content string) (*agentauth.Tokens, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tokens.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return agentauth.LoadTokens(path)
}

func TestTokensFileAsPeopleSaveIt(t *testing.T) {
	for name, content := range map[string]string{
		"clean":         tokensFile,
		"on Windows":    "\ufeff" + strings.ReplaceAll(tokensFile, "\n", "\r\n"),
		"with capitals": strings.NewReplacer("token:", "Token:", "id:", "ID:", "service", "Service").Replace(tokensFile),
		"in documents":  "---\n" + strings.Replace(tokensFile, "\n\n", "\n---\n", 1) + "---\n",
	} {
		tokens, err := load(t, content)
		if err != nil {
			t.Fatal(name, err)
		}
		actor, _ := tokens.Actor(bearing("s3cret-agent"))
		manager, _ := tokens.Approver(bearing("s3cret-manager"))
		operator, _ := tokens.Approver(bearing("s3cret-operator"))
		want := []any{
			agent.Actor{ID: "helper", Kind: agent.ActorService, Tenant: "007", Roles: []string{"support"}, Attributes: map[string]string{"region": "no"}},
			agent.Approver{ID: "ann", Tenant: "007", Approves: []string{"*"}},
			agent.Approver{ID: "bob", Operator: true},
		}
		if diff := cmp.Diff(want, []any{actor, manager, operator}); diff != "" {
			t.Error(name, diff)
		}
	}
}

func TestEachTokenOpensOnlyItsOwnSide(t *testing.T) {
	tokens, err := load(t, tokensFile)
	if err != nil {
		t.Fatal(err)
	}
	for header, want := range map[string][2]bool{
		"Bearer s3cret-agent":    {true, false},
		"bearer  s3cret-agent":   {true, false},
		"Bearer s3cret-manager":  {false, true},
		"Bearer s3cret-operator": {false, true},
		"Bearer s3cret":          {},
		"Bearer S3CRET-AGENT":    {},
		"Basic s3cret-agent":     {},
		"Bearer ":                {},
		"":                       {},
	} {
		r := bearing("")
		r.Header.Set("Authorization", header)
		_, actorErr := tokens.Actor(r)
		_, approverErr := tokens.Approver(r)
		if got := [2]bool{actorErr == nil, approverErr == nil}; got != want {
			t.Errorf("%q is an actor's and an approver's: %v, want %v", header, got, want)
		}
	}
}

func TestABadTokensFileIsNamedAndNotQuoted(t *testing.T) {
	for content, want := range map[string]string{
		"":                      "has no tokens",
		"[]":                    "has no tokens",
		"s3cret: ann":           "line 1: the file must be a list",
		"- approves: [*]":       `write * as "*"`,
		"- s3cret":              ":1: an entry must have keys",
		"- token: *s3cret":      "line 1: the file is not YAML: put a value that starts with * in quotes",
		"- token: 's3cret":      "line 1: the file is not YAML: found unexpected end of stream",
		"- id: a\n\tkind: b":    "found a tab character",
		"- id: 'a\n\n  kind: b": "lines 1 to 3: the file is not YAML",
		"- id: jos\xe9":         "save it as UTF-8",
		"- {token:s3cret}":      ":1: the key at column 4 is not",
		"- id: a\n  token:":     ":2: token is empty",
		"- {id: a}":             ":1: the token is empty",
		"- token: s3cret":       ":1: the id is empty",

		"- token: s3cret\n  id: a\n  aproves: [x]":              ":3: the key at column 3 is not",
		"- token: s3cret\n  id: a\n  token: s3cret2":            ":3: token is set twice",
		"- {token: s3cret, id: a}\n- {token: s3cret, id: b}":    ":2: the token is the same as that of",
		"- {token: s3cret x, id: a}":                            "without spaces",
		"- {token: s3cret, id: a, operator: s3cret}":            "operator must be true or false",
		"- {token: s3cret, id: a, approves: s3cret}":            "approves must be a list",
		"- {token: s3cret, id: a, approves: <<}":                "approves must be a list",
		"- {token: s3cret, id: a, roles: [&n ~], approves: *n}": "approves is empty",
		"- {token: s3cret, id: a, approves: []}":                "approves is empty",
		"- {token: s3cret, id: a, kind: s3cret}":                "the kind is not",
		"- {token: s3cret, id: a, tenant: acme\u00a0}":          "invisible character",
	} {
		_, err := load(t, content)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v, want %q and no token", content, err, want)
		}
	}
}

// If no character of a token reaches an error, tokens that differ in one give the same error.
func TestAnErrorHasNoCharacterOfAToken(t *testing.T) {
	for form, characters := range map[string]string{
		"!s3%ccret":  "^|{\\",
		"*%c":        "aZ7$",
		"*s3%ccret":  "aZ'\"",
		"s3%ccret":   "\x01\x1b",
		"s3\xe9%cet": "aZ7",
	} {
		texts := map[string]bool{}
		for _, c := range characters {
			_, err := load(t, "- id: a\n  token: "+fmt.Sprintf(form, c))
			_, text, found := strings.Cut(fmt.Sprint(err), "tokens.yaml")
			if !found {
				t.Fatalf("%q with %q: got %v", form, c, err)
			}
			texts[text] = true
		}
		if len(texts) != 1 {
			t.Errorf("%q: the error depends on the token: %v", form, texts)
		}
	}
}

func FuzzLoadTokens(f *testing.F) {
	f.Add(tokensFile)
	f.Fuzz(func(t *testing.T, content string) {
		tokens, err := load(t, content)
		if err != nil {
			return
		}
		for word := range strings.FieldsSeq(content) {
			_, actorErr := tokens.Actor(bearing(word))
			if _, approverErr := tokens.Approver(bearing(word)); actorErr == nil && approverErr == nil {
				t.Errorf("%q opens both sides", word)
			}
		}
	})
}
