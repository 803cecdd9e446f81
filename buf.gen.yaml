version: v2
inputs:
  - directory: .
    exclude_paths: [.deps/buf, .deps/google, web/test/proto/page.proto]
plugins:
  - local: [go, tool, protoc-gen-go]
    out: .
    opt:
      - module=github.com/connect-agent/connect-agent
      - Mhazards/v1/hazards.proto=github.com/connect-agent/connect-agent/internal/testpb/hazards
    strategy: all
  - local: [go, tool, protoc-gen-connect-go]
    out: .
    opt:
      - module=github.com/connect-agent/connect-agent
      - Mhazards/v1/hazards.proto=github.com/connect-agent/connect-agent/internal/testpb/hazards
    strategy: all
  # One folder at a time, because unrelated examples and tests use the same ids.
  - local: [go, tool, protoc-gen-agent]
    out: .
    opt:
      - module=github.com/connect-agent/connect-agent
      - Mhazards/v1/hazards.proto=github.com/connect-agent/connect-agent/internal/testpb/hazards
  # The golden package whose options all come from an overlay.
  - local: [go, tool, protoc-gen-agent]
    out: .
    opt:
      - module=github.com/connect-agent/connect-agent
      - overlay=internal/codegen/testdata/overlay.yaml
    types: [golden.foreign.v1.Vault]
    strategy: all
