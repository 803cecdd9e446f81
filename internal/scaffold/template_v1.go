package scaffold

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// builtIn lists the generators that are part of protoc.
var builtIn = strings.Fields("cpp csharp java js kotlin objc php pyi python rbs ruby rust")

// upgrade rewrites a version 1 template, which has no way to leave a file out.
// It edits the tree in place, because buf config migrate drops comments.
func (t template) upgrade() {
	child(t.root, "version").Value = "v2"
	if types := child(t.root, "types"); types != nil {
		t.cannotUpgrade(types, "types")
	}
	for _, entry := range items(t.root, "plugins") {
		t.upgradePlugin(entry)
	}
	managed := child(t.root, "managed")
	if managed == nil {
		return
	}
	settings := *managed
	managed.Content = nil
	for key, value := range pairs(&settings) {
		switch key.Value {
		case "enabled":
			managed.Content = append(managed.Content, key, value)
		case "override":
			defer t.upgradeManaged(managed, key, value) // The last rule wins, and these are for single files.
		default:
			t.upgradeManaged(managed, key, value)
		}
	}
}

func (t template) upgradePlugin(entry *yaml.Node) {
	i := max(index(entry, "plugin"), index(entry, "name"))
	if i < 0 {
		t.cannotUpgrade(entry, "this plugin")
		return
	}
	key, value, command := entry.Content[i], entry.Content[i+1], index(entry, "path")
	switch {
	case strings.Contains(value.Value, "/"):
		key.Value = "remote"
	case command >= 0:
		key.Value, entry.Content[i+1] = "local", entry.Content[command+1]
		key.HeadComment = joinComments(key, value, entry.Content[command])
		entry.Content = slices.Delete(entry.Content, command, command+2)
	case slices.Contains(builtIn, value.Value):
		key.Value = "protoc_builtin"
	default:
		key.Value, value.Value = "local", "protoc-gen-"+value.Value
	}
}

// upgradeManaged turns the setting of one file option into rules.
func (t template) upgradeManaged(managed, key, value *yaml.Node) {
	option := key.Value
	comments := joinComments(key, value)
	add := func(list string, rule, value *yaml.Node) {
		if value != nil {
			rule.Content = append(rule.Content, scalar("value"), &yaml.Node{Kind: value.Kind, Tag: value.Tag, Value: value.Value})
		}
		rule.HeadComment, comments = comments, ""
		t.appendTo(managed, list, rule)
	}
	if option == "override" {
		for option, files := range pairs(value) {
			for file, setting := range pairs(files) {
				add("override", mapping("file_option", strings.ToLower(option.Value), "path", file.Value), setting)
			}
		}
		return
	}
	if value.Kind == yaml.ScalarNode {
		add("override", mapping("file_option", option), value)
	} else if fallback := child(value, "default"); fallback != nil {
		add("override", mapping("file_option", option), fallback)
	}
	whole := option
	if strings.HasSuffix(option, "_package_prefix") {
		whole = strings.TrimSuffix(option, "_prefix")
	}
	for _, module := range texts(value, "except") {
		add("disable", mapping("file_option", whole, "module", module), nil)
	}
	for module, setting := range pairs(child(value, "override")) {
		add("override", mapping("file_option", option, "module", module.Value), setting)
	}
}

func (t template) cannotUpgrade(at *yaml.Node, what string) {
	t.fail(at, "leaving the vendored protos out takes version v2, to which init cannot convert %s; run buf config migrate, then agentctl init", what)
}

// joinComments returns every comment in and below the nodes.
func joinComments(nodes ...*yaml.Node) string {
	var all []string
	for _, node := range nodes {
		all = append(all, node.HeadComment, node.LineComment, joinComments(node.Content...), node.FootComment)
	}
	return strings.Join(slices.DeleteFunc(all, func(comment string) bool { return comment == "" }), "\n")
}
