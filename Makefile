BUF := go tool -modfile=tools/buf.mod buf
MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod */go.mod examples/*/go.mod))

.PHONY: test crash lint generate deps

test:
	@set -e; for module in $(MODULES); do go test -C $$module $(TESTFLAGS) ./...; done

crash:
	go test ./internal/crashtest -run TestCrashes -v -timeout 30m -calls 10000

lint: deps
	$(BUF) lint
	@set -e; linter=$$(go tool -n -modfile=tools/golangci-lint.mod golangci-lint); \
	for module in $(MODULES); do echo "lint $$module"; (cd $$module && go vet ./... && $$linter run); done

generate: deps
	$(BUF) generate

deps:
	go run ./internal/protodeps/write
