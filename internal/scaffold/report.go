package scaffold

import (
	"cmp"
	_ "embed"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	prose "text/template"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

//go:embed report.tmpl
var reportText string

// advice is what report.tmpl is given.
type advice struct {
	Files, Notes []string
	// Annotated is set if the project has a capability already.
	Annotated bool
	// File, Service, Method, Request, Response and Package describe the RPC that serves as the example.
	File, Service, Method, Request, Response, Package string
	// ConnectV1 and Required, which is set if our module is, come from go.mod.
	ConnectV1, Required bool
	Template            string
}

var connectV1 = regexp.MustCompile(`(?m)connectrpc\.com/connect v1\S*\s*$`)

func (p *project) report() (string, error) {
	// buf may run in a folder of the module. Without a go.mod, the advice is the general one.
	module, err := os.ReadFile(filepath.Join(p.dir, "go.mod"))
	if err != nil {
		module, _ = os.ReadFile(filepath.Join(p.dir, "..", "go.mod"))
	}
	a := advice{
		Notes: append(p.notes, p.template.importNotes()...), Template: p.template.name,
		File: "a proto", Service: "OrderService", Method: "Get", Request: "GetRequest", Response: "GetResponse", Package: "shopv1agent",
		ConnectV1: connectV1.Match(module),
		Required:  strings.Contains(string(module), "github.com/connect-agent/connect-agent v"),
	}
	for _, f := range p.files {
		verb := "created "
		if p.replaced[f.name] {
			verb = "updated "
		}
		a.Files = append(a.Files, verb+f.name)
	}
	if method := p.example(); method != nil {
		file := method.ParentFile()
		a.Annotated = len(p.api.Capabilities) > 0
		a.File, a.Service, a.Method = p.find(file.Path()), string(method.Parent().Name()), string(method.Name())
		a.Request, a.Response, a.Package = nameIn(file, method.Input()), nameIn(file, method.Output()), goPackage(file)+"agent"
	}
	var out strings.Builder
	err = prose.Must(prose.New("").Parse(reportText)).Execute(&out, a)
	return out.String(), err
}

// example returns a capability of the project or else one of its unary RPCs, if possible one that reads.
func (p *project) example() protoreflect.MethodDescriptor {
	if p.api == nil {
		return nil
	} else if len(p.api.Capabilities) > 0 {
		return p.api.Capabilities[0].Method
	}
	methods := slices.DeleteFunc(p.api.Methods(), func(m protoreflect.MethodDescriptor) bool {
		return m.IsStreamingClient() || m.IsStreamingServer() || p.find(m.ParentFile().Path()) == ""
	})
	if len(methods) == 0 {
		return nil
	}
	reads := slices.IndexFunc(methods, func(m protoreflect.MethodDescriptor) bool {
		return strings.HasPrefix(string(m.Name()), "Get") || strings.HasPrefix(string(m.Name()), "List")
	})
	return methods[max(reads, 0)]
}

func nameIn(file protoreflect.FileDescriptor, m protoreflect.MessageDescriptor) string {
	return strings.TrimPrefix(string(m.FullName()), string(file.Package())+".")
}

// goPackage returns the name in go_package or, without one, the name that managed mode gives.
func goPackage(file protoreflect.FileDescriptor) string {
	declared, _ := file.Options().(*descriptorpb.FileOptions)
	if importPath, name, _ := strings.Cut(declared.GetGoPackage(), ";"); importPath != "" {
		return cmp.Or(name, path.Base(importPath))
	}
	return string(file.Package().Parent().Name() + file.Package().Name())
}
