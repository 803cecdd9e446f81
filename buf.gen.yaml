version: v2
inputs:
  - directory: .
    exclude_paths: [.deps/buf, .deps/google]
plugins:
  - local: [go, tool, protoc-gen-go]
    out: .
    opt: module=github.com/connect-agent/connect-agent
    strategy: all
  - local: [go, tool, protoc-gen-connect-go]
    out: .
    opt: module=github.com/connect-agent/connect-agent
    strategy: all
