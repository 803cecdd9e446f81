version: v1
managed:
  enabled: true
  go_package_prefix:
    default: example.com/pantry/gen
plugins:
  - plugin: go
    out: gen
    opt: paths=source_relative
  - plugin: connect-go
    path: protoc-gen-connect-go-v1
    out: gen
    opt: paths=source_relative
