// Command protoc-gen-agent is the buf and protoc plugin of Connect Agent. For
// each proto file with capabilities it writes a Go package of typed bindings,
// beside the one from protoc-gen-connect-go, and a JSON file of descriptors.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"

	"google.golang.org/protobuf/compiler/protogen"

	"github.com/connect-agent/connect-agent/internal/codegen"
)

const usage = `protoc-gen-agent is a plugin: run it through buf generate or protoc --agent_out.

Options, given as opt in buf.gen.yaml or with --agent_opt:
  overlay=FILE  YAML options for protos that you do not own (needs strategy: all)
  paths, module and M, as for protoc-gen-go
`

func main() {
	version := flag.Bool("version", false, "print the version")
	flag.Usage = func() { fmt.Fprint(os.Stderr, usage) }
	flag.Parse()
	if info, ok := debug.ReadBuildInfo(); ok && *version {
		fmt.Println("protoc-gen-agent", info.Main.Version)
		return
	}

	// Most of what a run allocates stays live, so collecting often gains nothing.
	debug.SetGCPercent(400)
	var overlay string
	protogen.Options{
		ParamFunc: func(name, value string) error {
			if name != "overlay" || value == "" || overlay != "" {
				return fmt.Errorf("cannot use the option %s=%s; the plugin takes one overlay=FILE, and paths, module and M", name, value)
			}
			overlay = value
			return nil
		},
	}.Run(func(plugin *protogen.Plugin) error {
		notices, err := codegen.Generate(plugin, overlay)
		for _, notice := range notices {
			fmt.Fprintln(os.Stderr, notice)
		}
		return err
	})
}
