// Package docs tests the manual: its code is quoted from files that CI compiles, and its links lead somewhere.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var (
	repository = os.DirFS("..")
	codeBlock  = regexp.MustCompile("(?ms)^ *```(go|proto)\n(.*?)^ *```$")
	link       = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
)

// files returns the text of each file with the extension, by path.
func files(t *testing.T, extension string) map[string]string {
	found := map[string]string{}
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "node_modules" || entry.Name() == ".git"):
			return fs.SkipDir
		case path.Ext(name) != extension:
			return nil
		}
		text, err := fs.ReadFile(repository, name)
		found[name] = string(text)
		return err
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found %d %s files: %v", len(found), extension, err)
	}
	return found
}

// lines drops blank lines, indentation and alignment.
func lines(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 {
			kept.WriteString("\n" + strings.Join(words, " "))
		}
	}
	return kept.String() + "\n"
}

// quotes reports whether source has the block's lines in order. The line "// ..." skips ahead.
func quotes(source, block string) bool {
	for part := range strings.SplitSeq(block, "\n// ...") {
		_, rest, found := strings.Cut(source, strings.TrimSuffix(part, "\n")+"\n")
		if !found {
			return false
		}
		source = "\n" + rest
	}
	return true
}

func TestCodeIsQuotedFromCompiledFiles(t *testing.T) {
	sources := map[string][]string{}
	for _, language := range []string{"go", "proto"} {
		for _, text := range files(t, "."+language) {
			sources[language] = append(sources[language], lines(text))
		}
	}
	for page, text := range files(t, ".md") {
	blocks:
		for _, match := range codeBlock.FindAllStringSubmatch(text, -1) {
			for _, source := range sources[match[1]] {
				if quotes(source, lines(match[2])) {
					continue blocks
				}
			}
			t.Errorf("%s has a block that is in no .%s file:\n%s", page, match[1], match[2])
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for page, text := range pages {
		for _, match := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
			target := page
			if match[1] != "" {
				target = path.Join(path.Dir(page), match[1])
			}
			if _, err := fs.Stat(repository, target); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, target)
			} else if match[2] != "" && !hasAnchor(pages[target], match[2]) {
				t.Errorf("%s links to %s#%s, which is no heading", page, target, match[2])
			}
		}
	}
}

func hasAnchor(page, anchor string) bool {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		if strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}
