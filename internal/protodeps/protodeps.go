// Package protodeps prints the third-party protos that annotated files import,
// from the descriptors in their Go modules, so that no schema registry is needed.
package protodeps

import (
	"fmt"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"github.com/jhump/protoreflect/v2/protoprint"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Files returns the source of each file under its import path.
func Files() (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, file := range []protoreflect.FileDescriptor{
		validate.File_buf_validate_validate_proto,
		annotations.File_google_api_field_behavior_proto,
	} {
		text, err := new(protoprint.Printer).PrintProtoToString(file)
		if err != nil {
			return nil, fmt.Errorf("print %s: %w", file.Path(), err)
		}
		files[file.Path()] = []byte(text)
	}
	return files, nil
}
