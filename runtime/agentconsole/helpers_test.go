package agentconsole_test

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentauth"
	"github.com/connect-agent/connect-agent/runtime/agentconsole"
)

var people = []agentauth.Token{
	{Token: "agent-token", ID: "alice", Tenant: "acme"},
	{Token: "alice-token", ID: "alice", Tenant: "acme", Approves: []string{"*"}},
	{Token: `manager;"token%`, ID: "mia", Tenant: "acme", Approves: []string{"manager"}},
	{Token: "legal-token", ID: "lee", Tenant: "acme", Approves: []string{"legal"}},
	{Token: "operator-token", ID: "otto", Tenant: "acme", Operator: true},
	{Token: "outsider-token", ID: "olga", Tenant: "other", Approves: []string{"*"}, Operator: true},
}

var managerToken = people[2].Token

func byTokens(t *testing.T, list ...agentauth.Token) agentconsole.Config {
	t.Helper()
	tokens, err := agentauth.NewTokens(list...)
	must(t, err)
	return agentconsole.Config{Authenticate: tokens.Approver}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// browser keeps cookies and follows redirects.
type browser struct {
	t      *testing.T
	site   string
	client *http.Client
	header http.Header
}

func serve(t *testing.T, rt *agent.Runtime, config agentconsole.Config) *browser {
	t.Helper()
	server := httptest.NewUnstartedServer(nil)
	site := "http://" + server.Listener.Addr().String()
	if config.OIDC != nil {
		config.OIDC.RedirectURL = site + "/approvals/callback"
	}
	handler, err := agentconsole.NewHandler(rt, config)
	must(t, err)
	server.Config.Handler = handler
	server.Start()
	t.Cleanup(server.Close)
	jar, err := cookiejar.New(nil)
	must(t, err)
	return &browser{t, site, &http.Client{Jar: jar}, http.Header{}}
}

func signedIn(t *testing.T, rt *agent.Runtime, token string) *browser {
	t.Helper()
	b := serve(t, rt, byTokens(t, people...))
	b.get("/approvals").submit("/approvals/sign-in", "token", token).is(200)
	return b
}

type page struct {
	*browser
	status  int
	header  http.Header
	address *url.URL
	body    string
}

func (b *browser) get(path string) *page {
	b.t.Helper()
	return b.send(http.MethodGet, path, nil)
}

func (b *browser) send(method, path string, form url.Values) *page {
	b.t.Helper()
	request, err := http.NewRequestWithContext(b.t.Context(), method, b.site+path, strings.NewReader(form.Encode()))
	must(b.t, err)
	request.Header = b.header.Clone()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := b.client.Do(request)
	must(b.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(b.t, err)
	return &page{b, response.StatusCode, response.Header, response.Request.URL, string(body)}
}

func (b *browser) stopFollowing() {
	b.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
}

var (
	hiddenField = regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`)
	tag         = regexp.MustCompile(`<[^>]*>`)
)

// submit posts the page's hidden fields, and then the given names and values.
func (p *page) submit(path string, pairs ...string) *page {
	p.t.Helper()
	form := url.Values{}
	for _, field := range hiddenField.FindAllStringSubmatch(p.body, -1) {
		form.Set(field[1], html.UnescapeString(field[2]))
	}
	for i := 0; i < len(pairs); i += 2 {
		form.Set(pairs[i], pairs[i+1])
	}
	return p.send(http.MethodPost, path, form)
}

// follow opens the first link whose tag begins with the given attributes.
func (p *page) follow(attributes string) *page {
	p.t.Helper()
	found := regexp.MustCompile(attributes + ` href="([^"]*)"`).FindStringSubmatch(p.body)
	if found == nil {
		p.t.Fatalf("no link with %s in %s", attributes, p.body)
	}
	return p.get(html.UnescapeString(found[1]))
}

func (p *page) text() string {
	return html.UnescapeString(strings.Join(strings.Fields(tag.ReplaceAllString(p.body, " ")), " "))
}

func (p *page) is(status int, texts ...string) *page {
	p.t.Helper()
	shown := p.text()
	if p.status != status {
		p.t.Fatalf("%s has status %d, want %d: %.2000s", p.address, p.status, status, shown)
	}
	for _, text := range texts {
		if !strings.Contains(shown, text) {
			p.t.Errorf("%s does not say %q: %.4000s", p.address, text, shown)
		}
	}
	return p
}

func (p *page) lacks(texts ...string) *page {
	p.t.Helper()
	for _, text := range texts {
		if strings.Contains(p.body, text) {
			p.t.Errorf("%s has %q", p.address, text)
		}
	}
	return p
}

// askTransfer leaves a call of Alice's waiting, and returns it with the path of its page.
func askTransfer(t *testing.T, bank *fixture.Bank, to string) (agent.Result, string) {
	t.Helper()
	result := bank.Call(fixture.Alice, agent.SurfaceMCP, "bank.transfer", fmt.Sprintf(`{"to":%q,"amount_cents":60000}`, to))
	if result.Approval == nil {
		t.Fatalf("no approval: %s", result.JSON())
	}
	return result, result.Approval.URL
}
