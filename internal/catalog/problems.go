package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/internal/overlay"
)

// position counts lines and columns from 1. Zero means unknown.
type position struct {
	file         string
	line, column int
}

func (p position) String() string {
	if p.line == 0 {
		return p.file
	}
	return fmt.Sprintf("%s:%d:%d", p.file, p.line, p.column)
}

// locate returns the position of an option such as "risk" or "deny.0.when" or,
// failing that, of the nearest thing around it that the compiler has recorded.
func locate(desc protoreflect.Descriptor, option string) position {
	file := desc.ParentFile()
	location := file.SourceLocations().ByDescriptor(desc)
	if location.Path == nil {
		return position{file: file.Path()}
	}
	path := slices.Clone(location.Path)
	for _, step := range optionPath(desc, option) {
		path = append(path, step)
		if inner := file.SourceLocations().ByPath(path); inner.Path != nil {
			location = inner
		}
	}
	return position{file.Path(), location.StartLine + 1, location.StartColumn + 1}
}

func optionPath(desc protoreflect.Descriptor, option string) protoreflect.SourcePath {
	// The numbers of the fields called options in descriptor.proto.
	const methodOptions, fieldOptions = 4, 8
	var path protoreflect.SourcePath
	var field protoreflect.FieldDescriptor
	switch desc.(type) {
	case protoreflect.MethodDescriptor:
		path, field = append(path, methodOptions), agentv1.E_Capability.TypeDescriptor()
	case protoreflect.FieldDescriptor:
		path, field = append(path, fieldOptions), agentv1.E_Field.TypeDescriptor()
	}
	if field == nil || option == "" {
		return nil
	}
	path = append(path, int32(field.Number()))
	for name := range strings.SplitSeq(option, ".") {
		if index, err := strconv.ParseInt(name, 10, 32); err == nil {
			path = append(path, int32(index))
			continue
		}
		field = field.Message().Fields().ByName(protoreflect.Name(name))
		path = append(path, int32(field.Number()))
	}
	return path
}

type problem struct {
	position
	text string
}

// problems collects what is wrong, so that one run reports all of it.
type problems struct {
	found []problem
	// overlay is nil where the overlay's file is not at hand, as in generated code.
	overlay *overlay.File
}

func (p *problems) add(at position, format string, args ...any) {
	p.found = append(p.found, problem{at, fmt.Sprintf(format, args...)})
}

// report records a problem with one option of a declaration, or with all of it
// if option is empty. The text says what is wrong, then how to put it right.
func (p *problems) report(desc protoreflect.Descriptor, option, format string, args ...any) {
	at := locate(desc, option)
	name, _, _ := strings.Cut(option, ".")
	if e := overlay.Setter(p.overlay.Overlay(), desc, name); e != nil {
		at = p.entryPosition(e)
	}
	p.add(at, "%s: %s", desc.FullName(), fmt.Sprintf(format, args...))
}

func (p *problems) entryPosition(e overlay.Entry) position {
	file, line, column := p.overlay.Position(e)
	return position{file, line, column}
}

func (p *problems) reportUnreadable(desc protoreflect.Descriptor, err error) {
	if err != nil {
		p.report(desc, "", "cannot read the option: %v; use the agent.proto of this version of Connect Agent", err)
	}
}

func (p *problems) err() error {
	slices.SortFunc(p.found, func(x, y problem) int {
		return cmp.Or(cmp.Compare(x.file, y.file), x.line-y.line, x.column-y.column, cmp.Compare(x.text, y.text))
	})
	var errs []error
	for _, found := range slices.Compact(p.found) {
		if found.file != "" {
			found.text = found.String() + ": " + found.text
		}
		errs = append(errs, errors.New(found.text))
	}
	return errors.Join(errs...)
}
