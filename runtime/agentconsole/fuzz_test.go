package agentconsole

import (
	"html"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/connect-agent/connect-agent/internal/visible"
)

func FuzzLocalPageStaysInTheConsole(f *testing.F) {
	f.Add("/approvals/audit?actor=a")
	f.Add("/approvals/%2e%2e")
	f.Fuzz(func(t *testing.T, next string) {
		page := localPage(next)
		target, err := (&url.URL{Scheme: "https", Host: "app"}).Parse(page)
		if err != nil || target.Host != "app" || !strings.HasPrefix(target.Path+"/", Path+"/") || strings.ContainsAny(page, "\\\r\n\t") {
			t.Errorf("%q leads to %q: %v", next, page, err)
		}
	})
}

var ownTags = regexp.MustCompile(`</?(bdi|mark)( dir="(ltr|rtl)")?>`)

func FuzzTextAddsOnlyItsOwnTags(f *testing.F) {
	f.Add("<bdi>&amp;\n⟦\u202e שלום $0")
	f.Fuzz(func(t *testing.T, untrusted string) {
		shown := strings.ReplaceAll(string(text(untrusted)), "<mark class=\"break\">↵</mark>\n", visible.Text("\n"))
		shown = ownTags.ReplaceAllString(shown, "")
		if strings.ContainsAny(shown, `<>"'`) || html.UnescapeString(shown) != visible.Text(untrusted) {
			t.Errorf("%q is shown as %q", untrusted, shown)
		}
	})
}
