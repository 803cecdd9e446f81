package scaffold

import (
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	plugin       = "protoc-gen-agent"
	templateFile = "buf.gen.yaml"
)

const firstTemplate = `version: v2
plugins:
  - local: protoc-gen-go
    out: gen
    opt: paths=source_relative
  - local: protoc-gen-connect-go
    out: gen
    opt: paths=source_relative
`

// template is buf.gen.yaml, in version 2.
type template struct{ *document }

// find returns the first plugin with one of the names, or nil.
func (t template) find(names ...string) *yaml.Node {
	for _, entry := range items(t.root, "plugins") {
		if runs(entry, names...) {
			return entry
		}
	}
	return nil
}

// runs reports whether a plugin's command or remote name ends in one of the names.
func runs(entry *yaml.Node, names ...string) bool {
	for _, word := range slices.Concat(texts(entry, "local"), texts(entry, "remote")) {
		word, _, _ = strings.Cut(strings.TrimSuffix(word, ".exe"), "@")
		word, _, _ = strings.Cut(word, ":")
		if slices.ContainsFunc(names, func(name string) bool { return word == name || strings.HasSuffix(word, "/"+name) }) {
			return true
		}
	}
	return false
}

func (t template) goPlugin() *yaml.Node { return t.find("protoc-gen-go", "protocolbuffers/go") }

func options(entry *yaml.Node) []string {
	return strings.Split(strings.Join(texts(entry, "opt"), ","), ",")
}

// addPlugin has our plugin write where protoc-gen-go does.
func (t template) addPlugin() {
	model := t.goPlugin()
	if t.find(plugin) != nil {
		return
	} else if model == nil {
		t.fail(t.root, "no plugin is protoc-gen-go, on whose output %s builds; add it, and run agentctl init again", plugin)
		return
	}
	entry := mapping("local", plugin, "out", text(model, "out"))
	for _, option := range options(model) {
		if strings.HasPrefix(option, "paths=") || strings.HasPrefix(option, "module=") || strings.HasPrefix(option, "M") {
			t.addTo(entry, "opt", option)
		}
	}
	entry.Content = append(entry.Content, scalar("strategy"), scalar("all"))
	t.appendTo(t.root, "plugins", entry)
}

// keepGoPackage stops managed mode from moving a proto whose Go code the runtime links.
// A second copy of that code would clash with it at start-up. It reports whether that took a new rule.
func (t template) keepGoPackage(v vendored) bool {
	managed := child(t.root, "managed")
	kept := func(rule *yaml.Node) bool {
		option, module, within := text(rule, "file_option"), text(rule, "module"), texts(rule, "path")
		return child(rule, "field_option") == nil && child(rule, "field") == nil &&
			(option == "" || strings.EqualFold(option, "go_package")) &&
			(module == "" || v.file == "" && path.Base(module) == v.module) && (within == nil || covers(within, v.name))
	}
	if !isTrue(managed, "enabled") || slices.ContainsFunc(items(managed, "disable"), kept) {
		return false
	}
	t.appendTo(managed, "disable", mapping("file_option", "go_package", "path", v.name))
	return true
}

// exclude keeps a file from being generated.
func (t template) exclude(file string) {
	if len(items(t.root, "inputs")) == 0 {
		t.appendTo(t.root, "inputs", mapping("directory", "."))
	}
	for _, input := range items(t.root, "inputs") {
		paths := texts(input, "paths")
		if covers(texts(input, "directory"), file) && (paths == nil || covers(paths, file)) && !covers(texts(input, "exclude_paths"), file) {
			t.addTo(input, "exclude_paths", file)
		}
	}
}

// checkNotCleaned refuses a place that the next buf generate would empty.
func (t template) checkNotCleaned(file string) {
	for _, entry := range items(t.root, "plugins") {
		if isTrue(t.root, "clean") && covers(texts(entry, "out"), file) {
			t.fail(entry, "with clean: true, buf generate empties %s and would delete %s; give the plugin a folder of its own", text(entry, "out"), file)
		}
	}
}

// importNotes tells of the plugins whose include_imports does not suit the vendored protos.
func (t template) importNotes() (notes []string) {
	var lacking []string
	for _, entry := range items(t.root, "plugins") {
		name := text(entry, "local") + text(entry, "remote") + text(entry, "protoc_builtin")
		words := strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune(" /-:@", r) })
		switch imports := isTrue(entry, "include_imports"); {
		case imports && entry == t.goPlugin():
			notes = append(notes, "With include_imports: true, "+name+" also writes Go for the vendored protos. Import none of it: "+
				"the module has that code, and a program that links both copies stops at start-up. With module=, turn include_imports off.")
		case !imports && !slices.Contains(words, "go") && !runs(entry, plugin):
			lacking = append(lacking, name)
		}
	}
	if len(lacking) > 0 {
		notes = append(notes, "The vendored protos are not generated. If the output of "+strings.Join(lacking, " or ")+
			" imports them, give that plugin include_imports: true.")
	}
	return notes
}
