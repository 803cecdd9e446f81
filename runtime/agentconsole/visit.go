package agentconsole

import (
	"bytes"
	"cmp"
	"embed"
	"html/template"
	"net/http"
	"net/url"
	"strings"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

var (
	//go:embed assets
	assets embed.FS
	//go:embed templates
	templates embed.FS

	pages = template.Must(template.New("").Funcs(formats).ParseFS(templates, "templates/*.html"))
)

// visit is one request, and the data of the page that answers it.
type visit struct {
	Title   string
	Section string
	// Approver is nil until someone is recognized.
	Approver *agent.Approver
	// HasSession says that the approver signed in here, and so can sign out here.
	HasSession bool
	// Page is what the page's own template reads.
	Page any

	w         http.ResponseWriter
	r         *http.Request
	reviewer  *agent.Reviewer
	status    int
	secure    bool
	formToken string
}

func (v *visit) query(name string) string { return v.r.URL.Query().Get(name) }

// Filter returns a value of the page's search form.
func (v *visit) Filter(name string) string { return strings.TrimSpace(v.query(name)) }

// Refreshing reports whether the page's script asked, which needs only the parts that change.
func (v *visit) Refreshing() bool { return v.r.Header.Get("Console-Refresh") != "" }

func (v *visit) render(name string, page any) error {
	v.Page = page
	var body bytes.Buffer
	if err := pages.ExecuteTemplate(&body, name+".html", v); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(cmp.Or(v.status, http.StatusOK))
	_, _ = body.WriteTo(v.w) // A reader who has gone needs no error page.
	return nil
}

func (v *visit) redirect(target string) error {
	http.Redirect(v.w, v.r, target, http.StatusSeeOther)
	return nil
}

// paging has the links to the first and the next page of a list, where there are such.
type paging struct{ First, Next string }

func (v *visit) paging(next string) (p paging) {
	at := func(cursor string) string {
		query := v.r.URL.Query()
		if query.Set("cursor", cursor); cursor == "" {
			query.Del("cursor")
		}
		return (&url.URL{Path: v.r.URL.Path, RawQuery: query.Encode()}).String()
	}
	if v.query("cursor") != "" {
		p.First = at("")
	}
	if next != "" {
		p.Next = at(next)
	}
	return p
}

// link returns the address of a page, with a query made of names and values.
func link(page string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	return (&url.URL{Path: Path + page, RawQuery: query.Encode()}).String()
}
