package image_test

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/connect-agent/connect-agent/internal/catalog"
	"github.com/connect-agent/connect-agent/internal/image"
	"github.com/connect-agent/connect-agent/internal/testproto"
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// source has a validation rule of its own, which this program's types do not know.
const source = `edition = "2023"; package t; import "agent/v1/agent.proto"; import "buf/validate/validate.proto";
extend buf.validate.StringRules {
  bool slug = 80000 [(buf.validate.predefined).cel = {id: "slug", expression: "this.contains(' ') ? 'has a space' : ''"}];
}
service Pages {
  // Reads a page.
  rpc Get(Page) returns (Page) { option (agent.v1.capability) = {side_effect: SIDE_EFFECT_READ risk: RISK_LOW expose: [SURFACE_MCP]}; }
}
message Page { string name = 1 [(buf.validate.field).string.(t.slug) = true]; }`

// forms returns one set in each form that buf writes, and as an editor saves it.
func forms(tb testing.TB) (*descriptorpb.FileDescriptorSet, map[string][]byte) {
	tb.Helper()
	set := testproto.Set(tb, map[string]string{"t.proto": source})
	binary, err := proto.Marshal(set)
	check(tb, err)
	files, err := protodesc.NewFiles(set)
	check(tb, err)
	named := &descriptorpb.FileDescriptorSet{}
	check(tb, proto.UnmarshalOptions{Resolver: dynamicpb.NewTypes(files)}.Unmarshal(binary, named))
	text := strings.Replace(protojson.Format(named), `"name":`, `"bufExtension": {"isImport": true}, "name":`, 1)

	var zipped bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	_, _ = zip.Write(binary)
	check(tb, zip.Close())
	return set, map[string][]byte{
		"binary": binary, "gzip": zipped.Bytes(), "json": []byte(text), "json in zstd": zstd.EncodeTo(nil, []byte(text)),
		"json from Windows": []byte("\uFEFF\r\n" + strings.ReplaceAll(text, "\n", "\r\n")),
	}
}

func TestEveryFormGivesTheSameSet(t *testing.T) {
	want, all := forms(t)
	for name, data := range all {
		if got, err := image.Parse(data); err != nil || !proto.Equal(got, want) {
			t.Errorf("%s gives another set, or %v", name, err)
		}
		if _, err := image.Parse(data[:len(data)-3]); err == nil {
			t.Errorf("%s is read although it is cut short", name)
		}
	}
}

func TestABinarySetThatStartsLikeJSON(t *testing.T) {
	file := &descriptorpb.FileDescriptorProto{Name: new(strings.Repeat("a", 121))}
	for range 2 {
		data, err := proto.Marshal(&descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{file}})
		check(t, err)
		if _, err := image.Parse(data); err != nil || !bytes.HasPrefix(data, []byte("\n{")) {
			t.Errorf("%q: %v", data, err)
		}
		file = &descriptorpb.FileDescriptorProto{Name: new(strings.Repeat("a", 118)), Package: new("t")}
	}
}

func TestWhatIsNoImageSaysHowToMakeOne(t *testing.T) {
	for _, content := range []string{"", "{}", source, "methods: []"} {
		path := filepath.Join(t.TempDir(), "file")
		check(t, os.WriteFile(path, []byte(content), 0o600))
		if _, err := image.Read(path); err == nil || !strings.Contains(err.Error(), "buf build -o") {
			t.Errorf("%q: %v", content, err)
		}
	}
}

func TestBuildSaysThatBufIsMissing(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := image.Build(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "--image") {
		t.Error(err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"file":[{"name":"a.proto","messageType":[{"name":"A"}]}]}`))
	f.Add([]byte("\n\t\n\aa.proto"))
	f.Fuzz(func(t *testing.T, data []byte) {
		set, err := image.Parse(data)
		if err != nil {
			return
		}
		if len(set.GetFile()) == 0 {
			t.Error("an empty set was accepted")
		}
		_, _ = image.Check(set, "") // It may refuse, and must not panic.
	})
}

func TestAnImageWithoutCommentsSaysSo(t *testing.T) {
	set, _ := forms(t)
	for _, file := range set.GetFile() {
		file.SourceCodeInfo = nil
	}
	if _, err := image.Check(set, ""); err == nil || !strings.Contains(err.Error(), "--include_source_info") {
		t.Error(err)
	}
}

func TestAnImageIsCompiledOnce(t *testing.T) {
	api, err := image.Check(testproto.Set(t, testproto.LargeAPI(25)), "")
	check(t, err)
	if again, err := catalog.Build(api.Sources()); err != nil || !slices.Equal(again, api.Capabilities) {
		t.Errorf("got other capabilities, or %v", err)
	}
}
