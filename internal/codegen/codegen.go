// Package codegen is the body of protoc-gen-agent.
package codegen

import (
	"path"

	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"

	"github.com/connect-agent/connect-agent/internal/catalog"
	"github.com/connect-agent/connect-agent/internal/overlay"
)

const packageSuffix = "agent"

// Generate writes a Go file and a JSON file for each proto file that has
// capabilities. The overlay's path may be empty. The notices are for the user.
func Generate(plugin *protogen.Plugin, overlayPath string) (notices []string, err error) {
	plugin.SupportedFeatures = uint64(pluginpb.CodeGeneratorResponse_FEATURE_PROTO3_OPTIONAL | pluginpb.CodeGeneratorResponse_FEATURE_SUPPORTS_EDITIONS)
	plugin.SupportedEditionsMinimum = descriptorpb.Edition_EDITION_PROTO2
	plugin.SupportedEditionsMaximum = descriptorpb.Edition_EDITION_2024

	overlayFile, err := overlay.Read(overlayPath)
	if err != nil {
		return nil, err
	}
	capabilities, notices, err := survey(plugin, overlayFile)
	if err != nil {
		return nil, err
	}
	units := unitsOf(plugin, capabilities)
	nameBindings(units)
	for _, u := range units {
		name := string(u.file.GoPackageName) + packageSuffix
		dir, base := path.Split(u.file.GeneratedFilenamePrefix)
		prefix := path.Join(dir, name, base)
		importPath := protogen.GoImportPath(path.Join(string(u.file.GoImportPath), name))
		writeGo(plugin.NewGeneratedFile(prefix+".agent.go", importPath), name, u, overlayFile.Overlay())
		if err := writeJSON(plugin.NewGeneratedFile(prefix+".agent.json", importPath), u); err != nil {
			return nil, err
		}
	}
	return notices, nil
}

func survey(plugin *protogen.Plugin, overlayFile *overlay.File) ([]*catalog.Capability, []string, error) {
	files := &protoregistry.Files{}
	var roots []protoreflect.FileDescriptor
	for _, file := range plugin.Files {
		if err := files.RegisterFile(file.Desc); err != nil {
			return nil, nil, err
		}
		if file.Generate {
			roots = append(roots, file.Desc)
		}
	}
	return catalog.Survey(files, roots, overlayFile)
}

// unit is a proto file with its capabilities, in the order of their declaration.
type unit struct {
	file     *protogen.File
	services []*protogen.Service
	bindings []*binding
}

type binding struct {
	*catalog.Capability
	method *protogen.Method
	goName string
}

func unitsOf(plugin *protogen.Plugin, capabilities []*catalog.Capability) []unit {
	byMethod := map[protoreflect.MethodDescriptor]*catalog.Capability{}
	for _, c := range capabilities {
		byMethod[c.Method] = c
	}
	var units []unit
	for _, file := range plugin.Files {
		u := unit{file: file}
		for _, service := range file.Services {
			before := len(u.bindings)
			for _, method := range service.Methods {
				if c := byMethod[method.Desc]; c != nil {
					u.bindings = append(u.bindings, &binding{c, method, service.GoName + method.GoName})
				}
			}
			if len(u.bindings) > before {
				u.services = append(u.services, service)
			}
		}
		if len(u.bindings) > 0 {
			units = append(units, u)
		}
	}
	return units
}

// nameBindings parts names that would clash in a Go package, as the RPC
// Order.Item and the service OrderItem do. Each binding in a clash is renamed,
// so that code with the old name cannot bind to the wrong capability.
func nameBindings(units []unit) {
	uses := map[protogen.GoIdent]int{}
	for _, u := range units {
		for _, service := range u.services {
			uses[u.file.GoImportPath.Ident(service.GoName)]++
		}
		for _, b := range u.bindings {
			uses[u.file.GoImportPath.Ident(b.goName)]++
		}
	}
	for _, u := range units {
		for _, b := range u.bindings {
			if uses[u.file.GoImportPath.Ident(b.goName)] == 1 {
				continue
			}
			b.goName = b.method.Parent.GoName + "_" + b.method.GoName
			for uses[u.file.GoImportPath.Ident(b.goName)] > 0 {
				b.goName += "_"
			}
			uses[u.file.GoImportPath.Ident(b.goName)]++
		}
	}
}
