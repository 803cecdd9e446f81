// Package scaffold prepares a Connect project for its first capability, with no schema registry.
package scaffold

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/connect-agent/connect-agent/internal/drift"
	"github.com/connect-agent/connect-agent/internal/image"
	"github.com/connect-agent/connect-agent/internal/protodeps"
	"github.com/connect-agent/connect-agent/proto"
)

// SnapshotFile is where a project keeps its snapshot unless it says otherwise.
const SnapshotFile = "agent.snapshot.json"

const optionsFile = "agent/v1/agent.proto"

// vendored is a proto that annotated files import.
type vendored struct {
	// name is its import path, and module the one that has it in a schema registry.
	name, module string
	// file is where it is in the project, unless it comes from a registry.
	file string
}

// project is one run of init.
type project struct {
	*workspace
	template template
	files    []file
	// replaced has the names of those files that exist already.
	replaced map[string]bool
	notes    []string
	// api is nil if the protos could not be built.
	api *image.API
}

// Init adds our protos, our plugin and a snapshot to the project in dir, and
// returns what it did and what to do next. It only adds to what is there, so a
// second run changes nothing. After an error the folder is as it was.
func Init(ctx context.Context, dir string) (string, error) {
	p, err := plan(dir)
	if err != nil {
		return "", err
	}
	log := &undoLog{dir: dir}
	if err := p.apply(ctx, log); err != nil {
		if failed := log.undo(); failed != nil {
			return "", fmt.Errorf("%w\nSome files could not be put back: %w", err, failed)
		}
		return "", fmt.Errorf("%w\nNothing was changed", err)
	}
	return p.report()
}

func plan(dir string) (*project, error) {
	w, err := readWorkspace(dir)
	if err != nil {
		return nil, err
	}
	p := &project{workspace: w, replaced: map[string]bool{}}
	if err := p.readTemplate(); err != nil {
		return nil, err
	}
	added, err := p.vendor()
	if err != nil {
		return nil, err
	}
	p.template.addPlugin()
	p.template.checkNotCleaned(SnapshotFile)
	documents := []*document{w.config, p.template.document}
	if len(added) > 0 {
		if module := w.adopt(added); module != nil && !exists(dir, module.name) {
			documents = append(documents, module)
		}
	}
	for _, d := range documents {
		text, err := d.edited()
		if err != nil {
			return nil, err
		}
		if text != nil {
			p.files, p.replaced[d.name] = append(p.files, file{d.name, text}), d.original != ""
		}
	}
	return p, nil
}

// readTemplate takes the first template that generates Go, as buf.gen.go.yaml
// may. Without one it takes buf.gen.yaml, or starts that.
func (p *project) readTemplate() error {
	for _, name := range templateNames(p.dir) {
		d, err := readDocument(p.dir, name)
		if err != nil {
			return err
		} else if d == nil {
			continue
		}
		t, wasV1 := template{d}, d.version() == "v1"
		if wasV1 {
			t.upgrade()
		}
		if t.goPlugin() != nil {
			if p.template = t; wasV1 {
				p.notes = append(p.notes, name+" is now version v2 (buf 1.32 or later), since v1 cannot leave the vendored protos out.")
			}
			return nil
		} else if name == templateFile {
			p.template = t
		}
	}
	if p.template.document == nil {
		if !exists(p.dir, "go.mod") && p.config.original == "" && !p.hasProtos() {
			return errors.New("this folder has no buf configuration, go.mod or protos; run agentctl init at the top of a Connect project")
		}
		p.template = template{newDocument(templateFile, firstTemplate)}
	}
	return nil
}

func (p *project) hasProtos() (found bool) {
	_ = filepath.WalkDir(p.dir, func(name string, _ fs.DirEntry, _ error) error { // What cannot be read has none.
		if found = filepath.Ext(name) == ".proto"; found {
			return fs.SkipAll
		}
		return nil
	})
	return found
}

// vendor plans a copy of each proto that the project lacks, and returns where they go.
func (p *project) vendor() (added []string, err error) {
	sources, err := protodeps.Files()
	if err != nil {
		return nil, err
	}
	sources[optionsFile] = proto.Agent
	for _, v := range []vendored{
		{name: optionsFile, module: "connect-agent"},
		{name: "buf/validate/validate.proto", module: "protovalidate"},
		{name: "google/api/field_behavior.proto", module: "googleapis"},
	} {
		remote, err := p.dependsOn(v.module)
		if err != nil {
			return nil, err
		}
		v.file = p.find(v.name)
		missing := v.file == "" && !remote
		if missing {
			v.file = path.Join(p.vendorRoot(), v.name)
			p.files, added = append(p.files, file{v.file, sources[v.name]}), append(added, v.file)
			p.template.checkNotCleaned(v.file)
		} else if v.name == optionsFile && v.file != "" {
			p.checkOptionsFile(v.file)
		}
		// A copy of the project's own that had its go_package already is left as it was.
		if moved := p.template.keepGoPackage(v); v.file != "" && (missing || moved || v.name == optionsFile) {
			p.template.exclude(v.file)
		}
	}
	return added, nil
}

func (p *project) checkOptionsFile(name string) {
	text, err := os.ReadFile(filepath.Join(p.dir, name))
	if err == nil && strings.ReplaceAll(string(text), "\r\n", "\n") != string(proto.Agent) {
		p.notes = append(p.notes, name+" is not the one of this release. To replace it, delete it and run agentctl init again.")
	}
}

// apply writes the files, and then the snapshot if the protos build. It is an error only if they built before.
func (p *project) apply(ctx context.Context, log *undoLog) error {
	if err := log.write(p.files...); err != nil {
		return err
	}
	set, err := image.Build(ctx, p.dir)
	if err != nil && len(p.files) > 0 {
		if err := log.undo(); err != nil {
			return err
		}
		if _, before := image.Build(ctx, p.dir); before == nil || ctx.Err() != nil {
			return fmt.Errorf("the protos do not build with the new configuration: %w", err)
		}
		if err := log.write(p.files...); err != nil {
			return err
		}
	}
	var overlay string
	if err == nil {
		overlay, err = Overlay(p.dir)
	}
	if err == nil {
		p.api, err = image.Check(set, overlay)
	}
	if exists(p.dir, SnapshotFile) {
		return nil // Writing it again would accept whatever has drifted.
	} else if err != nil {
		p.notes = append(p.notes, "There is no snapshot yet: "+err.Error())
		return nil
	}
	text, err := drift.Take(p.api).Bytes()
	if err != nil {
		return err
	}
	p.files = append(p.files, file{SnapshotFile, text})
	return log.write(file{SnapshotFile, text})
}
