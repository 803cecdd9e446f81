package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// vendorModule is the buf module that holds our protos, where the project can have a second one.
const vendorModule = "third_party/connect-agent"

// workspace is the buf modules of a project.
type workspace struct {
	dir string
	// config is the buf.yaml or buf.work.yaml at the top.
	config *document
	// roots are the folders from which imports start.
	roots []string
}

func readWorkspace(dir string) (*workspace, error) {
	config, err := readDocument(dir, "buf.work.yaml")
	if config == nil && err == nil {
		config, err = readDocument(dir, "buf.yaml")
	}
	if config == nil && err == nil {
		config, err = firstConfig(dir)
	}
	if err != nil {
		return nil, err
	}
	w := &workspace{dir: dir, config: config, roots: texts(config.root, "directories")}
	for _, module := range items(config.root, "modules") {
		w.roots = append(w.roots, text(module, "path"))
	}
	if len(w.roots) == 0 {
		w.roots = []string{"."}
	}
	for i, root := range w.roots {
		w.roots[i] = path.Clean(root)
	}
	return w, nil
}

// firstConfig starts a configuration for a folder that has none.
func firstConfig(dir string) (*document, error) {
	nested, _ := fs.Glob(os.DirFS(dir), "*/buf.yaml") // The pattern is well formed.
	if len(nested) == 0 {
		if exists(dir, "proto") {
			return newDocument("buf.yaml", "version: v2\nmodules:\n  - path: proto\n"), nil
		}
		return newDocument("buf.yaml", "version: v2\n"), nil
	}
	work := newDocument("buf.work.yaml", "version: v1\n")
	for _, name := range nested {
		module, err := readDocument(dir, name)
		if err != nil {
			return nil, err
		}
		generatesThere := exists(dir, path.Join(path.Dir(name), templateFile)) && !exists(dir, templateFile)
		if module == nil || module.version() != "v1" || generatesThere {
			return nil, fmt.Errorf("%s is the top of a buf workspace; run agentctl init in that folder, or move the file here", name)
		}
		work.addTo(work.root, "directories", path.Dir(name))
	}
	return work, nil
}

// find returns where the project keeps the proto with an import path, or "".
func (w *workspace) find(name string) string {
	for _, root := range w.roots {
		if file := path.Join(root, name); exists(w.dir, file) {
			return file
		}
	}
	return ""
}

// dependsOn reports whether a module of that name comes from a schema registry, directly or not.
func (w *workspace) dependsOn(module string) (bool, error) {
	is := func(dep *yaml.Node) bool {
		name, _, _ := strings.Cut(cmp.Or(dep.Value, text(dep, "name"), text(dep, "repository")), ":")
		return path.Base(name) == module
	}
	for _, folder := range append([]string{"."}, w.roots...) {
		for _, name := range []string{"buf.yaml", "buf.lock"} {
			d, err := readDocument(w.dir, path.Join(folder, name))
			if err != nil || d != nil && slices.ContainsFunc(items(d.root, "deps"), is) {
				return err == nil, err
			}
		}
	}
	return false, nil
}

// vendorRoot is where our protos go. A module at the top has no room for another beside it.
func (w *workspace) vendorRoot() string {
	if slices.Contains(w.roots, ".") {
		return "."
	}
	return vendorModule
}

// adopt makes new files under vendorRoot importable, and keeps the linter off them.
// It returns a further file to write, if one is needed.
func (w *workspace) adopt(files []string) *document {
	d, separate := w.config, w.vendorRoot() == vendorModule
	switch {
	case separate && slices.Contains(w.roots, vendorModule):
	case separate && d.version() == "v1":
		d.addTo(d.root, "directories", vendorModule)
		return newDocument(path.Join(vendorModule, "buf.yaml"), "version: v1\nlint:\n  ignore: [agent, buf, google]\n")
	case separate:
		module := mapping("path", vendorModule)
		d.addTo(d.ensure(module, "lint", yaml.MappingNode), "ignore", vendorModule)
		d.appendTo(d.root, "modules", module)
	default:
		owner := d.root
		for _, module := range items(d.root, "modules") {
			if path.Clean(text(module, "path")) == "." && child(module, "lint") != nil {
				owner = module
			}
		}
		for _, file := range files {
			if !covers(texts(child(owner, "lint"), "ignore"), file) {
				d.addTo(d.ensure(owner, "lint", yaml.MappingNode), "ignore", file)
			}
		}
	}
	return nil
}

// Finder returns a function that gives the file in dir's workspace for an import
// path, or the import path itself if there is none.
func Finder(dir string) func(name string) string {
	w, err := readWorkspace(dir)
	return func(name string) string {
		if err != nil {
			return name
		}
		return cmp.Or(w.find(name), name)
	}
}

// covers reports whether one of the paths is the file or a folder above it.
func covers(paths []string, file string) bool {
	return slices.ContainsFunc(paths, func(p string) bool {
		p = path.Clean(p)
		return p == "." || p == file || strings.HasPrefix(file, p+"/")
	})
}

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return !errors.Is(err, fs.ErrNotExist)
}
