version: v2
modules:
  - path: proto
  - path: examples/support/proto
  - path: internal/testpb/proto
    lint:
      ignore: [internal/testpb/proto]
  - path: internal/codegen/testdata/proto
    lint:
      ignore: [internal/codegen/testdata/proto]
  - path: bench/proto
  - path: contrib/examples/proto
  - path: examples/lambda/proto
  - path: examples/distributed/proto
  - path: web/test/proto
    lint:
      ignore: [web/test/proto]
  # Written by `make generate`, and not kept in git.
  - path: .deps
    lint:
      ignore: [.deps]
lint:
  use: [STANDARD]
