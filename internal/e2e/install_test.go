package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	modules "golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/connect-agent/connect-agent/internal/testenv"
)

// The two modules that users fetch, by their folders.
var released = map[string]string{".": module, "contrib": module + "/contrib"}

var heavyModule = regexp.MustCompile(`dep\t\S*(openai|anthropic|genai|temporal|eino|a2a)\S*`)

// TestInstall fetches a release of the working tree as users will, with no replace directive.
func TestInstall(t *testing.T) {
	testenv.Program(t, "git")
	publisher := newUser(t)
	// The module cache is shared, so that dependencies need no second build. No other run has this
	// version, which sorts below v0.0.0 as that of an untagged commit does.
	version := fmt.Sprintf("v0.0.0-test.%d", time.Now().UnixNano())
	repository := publisher.publish(version)
	for source, proxy := range map[string]func(user, string, string) string{"git": proxyFromGit, "zip": proxyFromZip} {
		t.Run(source, func(t *testing.T) {
			u := publisher.in(t)
			u = u.with("GOPROXY=file://" + filepath.ToSlash(proxy(u, repository, version)) + "," + u.sh(repository, "go env GOPROXY"))
			u.forgetAfterwards(version)
			u.sh(t.TempDir(), fmt.Sprintf("go install %s/cmd/...@%s", module, version))
			wantText(t, u.sh(repository, "agentctl --version"), version)
			wantText(t, u.sh(repository, "protoc-gen-agent -version"), version)

			dir := u.newProject("v2")
			u.sh(dir, "agentctl init")
			u.annotate(dir)
			write(t, filepath.Join(dir, "tokens.yaml"), "- {token: cook-token, id: cook}\n- {token: owner-token, id: owner, approves: ['*']}\n")
			u.sh(dir, fmt.Sprintf("buf generate; go get %s@%s; go mod tidy", module, version))
			takeJars(t, u.serve(dir))
			linked := u.sh(dir, "go version -m bin/governed")
			wantText(t, linked, "modelcontextprotocol")
			if heavy := heavyModule.FindAllString(linked, -1); heavy != nil {
				t.Errorf("a server of MCP links %q", heavy)
			}
			u.callThroughContrib(dir, fmt.Sprintf("go mod edit -droprequire=%s; go get %[1]s@%s %[1]s/contrib@%[2]s; go mod tidy", module, version))
			if !heavyModule.MatchString(u.sh(dir, "go version -m bin/tools")) {
				t.Error("the search for SDKs misses the one that the adapter links")
			}
		})
	}
}

// publish commits the working tree to a new repository, and tags both modules.
func (u user) publish(version string) (repository string) {
	if _, code := u.try(u.checkout, "test -e .git"); code != 0 {
		testenv.Missing(u.t, "a git checkout")
	}
	repository = u.t.TempDir()
	for name := range strings.Lines(u.sh(u.checkout, "git ls-files --cached --others --exclude-standard")) {
		name = strings.TrimSpace(name)
		if text, err := os.ReadFile(filepath.Join(u.checkout, name)); !os.IsNotExist(err) {
			check(u.t, err)
			write(u.t, filepath.Join(repository, name), string(text))
		}
	}
	u.with("GIT_CONFIG_GLOBAL="+os.DevNull, "V="+version).sh(repository,
		`git init -q; git add -A; git -c user.name=test -c user.email=test@example.com commit -qm Release; git tag $V; git tag contrib/$V`)
	return repository
}

// proxyFromGit has Go fetch the modules from the repository's URL. It does so into a
// cache of its own, since Go keeps its clones under the module's public address.
func proxyFromGit(u user, repository, version string) string {
	cache := u.t.TempDir()
	u = u.with("GOMODCACHE="+cache, "GOFLAGS=-modcacherw", "GOPROXY=direct", "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+filepath.ToSlash(repository)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	u.sh(u.t.TempDir(), fmt.Sprintf("go mod download %s@%s %[1]s/contrib@%[2]s", module, version))
	return filepath.Join(cache, "cache", "download")
}

func proxyFromZip(u user, repository, version string) string {
	proxy := u.t.TempDir()
	for folder, path := range released {
		var archive bytes.Buffer
		check(u.t, zip.CreateFromDir(&archive, modules.Version{Path: path, Version: version}, filepath.Join(repository, folder)))
		for name, text := range map[string]string{
			"list":            version,
			version + ".info": fmt.Sprintf(`{"Version": %q}`, version),
			version + ".mod":  read(u.t, filepath.Join(repository, folder, "go.mod")),
			version + ".zip":  archive.String(),
		} {
			write(u.t, filepath.Join(proxy, path, "@v", name), text)
		}
	}
	return proxy
}

// forgetAfterwards takes this one version out of the module cache when the test ends.
func (u user) forgetAfterwards(version string) {
	cache := u.sh(u.checkout, "go env GOMODCACHE")
	u.t.Cleanup(func() {
		for _, path := range released {
			source, downloads := filepath.Join(cache, path+"@"+version), filepath.Join(cache, "cache", "download", path, "@v")
			_ = filepath.WalkDir(source, func(name string, _ fs.DirEntry, _ error) error { return os.Chmod(name, 0o700) }) // RemoveAll reports what is left.
			files, _ := filepath.Glob(filepath.Join(downloads, version+".*"))
			for _, name := range append(files, source) {
				check(u.t, os.RemoveAll(name))
			}
			if list, err := os.ReadFile(filepath.Join(downloads, "list")); err == nil {
				write(u.t, filepath.Join(downloads, "list"), strings.ReplaceAll(string(list), version+"\n", ""))
			}
		}
	})
}

// takeJars calls the pantry through the official MCP client, and then as an ordinary client.
func takeJars(t *testing.T, url string) {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, nil).Connect(t.Context(),
		&mcp.StreamableClientTransport{Endpoint: url + "/mcp", HTTPClient: &http.Client{Transport: bearer("cook-token")}}, nil)
	check(t, err)
	defer session.Close()
	tools, err := session.ListTools(t.Context(), nil)
	check(t, err)
	wantJSON(t, tools, `"name":"pantry_take"`, "Take jars of jam from the pantry.", "How many jars to take.")

	take := func(jars int) any {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "pantry_take", Arguments: map[string]any{"jars": jars}})
		check(t, err)
		return result.StructuredContent
	}
	wantJSON(t, take(3), `{"jars_left":97}`)
	wantJSON(t, take(-3), `"code":"INPUT_INVALID"`)
	wantJSON(t, take(30), `"status":"approval-required"`)

	// The ordinary API is unchanged, and shows that only the first call ran.
	response, err := http.Post(url+"/pantry.v1.PantryService/Take", "application/json", strings.NewReader(`{"jars": 20}`))
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	wantJSON(t, json.RawMessage(body), `{"jarsLeft":77,"doorCode":"4711"}`)
}

type bearer string

func (token bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(request)
}

func wantJSON(t *testing.T, value any, parts ...string) {
	t.Helper()
	text, err := json.Marshal(value)
	check(t, err)
	wantText(t, string(text), parts...)
}
