version: v2
inputs:
  - directory: proto
plugins:
  - local: [go, tool, protoc-gen-go]
    out: gen
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-connect-go]
    out: gen
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-agent]
    out: gen
    opt: paths=source_relative
