package scaffold

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// templateNames returns buf.gen.yaml, and then the files of dir that are named like it.
func templateNames(dir string) []string {
	others, _ := fs.Glob(os.DirFS(dir), "buf.*gen*.y*ml") // The pattern is well formed.
	return append([]string{templateFile}, others...)
}

// Overlay returns the path of the overlay that the project in dir gives our plugin, or "".
func Overlay(dir string) (string, error) {
	var paths []string
	for _, name := range templateNames(dir) {
		d, err := readDocument(dir, name)
		if err != nil {
			return "", err
		} else if d != nil {
			paths = append(paths, template{d}.overlays(dir)...)
		}
	}
	slices.Sort(paths)
	if paths = slices.Compact(paths); len(paths) > 1 {
		return "", fmt.Errorf("%s is given the overlays %s; name one with --overlay", plugin, strings.Join(paths, " and "))
	}
	return append(paths, "")[0], nil
}

func (t template) overlays(dir string) (paths []string) {
	if t.version() == "v1" {
		t.upgrade()
	}
	for _, entry := range items(t.root, "plugins") {
		for _, option := range options(entry) {
			if name, ok := strings.CutPrefix(option, "overlay="); ok && runs(entry, plugin) {
				if !filepath.IsAbs(name) {
					name = filepath.Join(dir, name)
				}
				paths = append(paths, name)
			}
		}
	}
	return paths
}
