BUF ?= go tool -modfile=tools/buf.mod buf
MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod */go.mod examples/*/go.mod))

# $(call web,COMMAND) runs a command in web/, with its packages installed. Without
# Node it says so, and with NO_SKIP set it fails.
ifneq ($(shell command -v npm),)
WEB_PACKAGES := web/node_modules/.package-lock.json
INTEROP_PACKAGES := interop/node_modules/.package-lock.json
web = cd web && $(1)
else
web = @echo "web/ needs Node and npm on PATH, so this was skipped: $(1)"; test -z "$(NO_SKIP)"
endif

.PHONY: test bench crash soak lint generate deps

test: $(WEB_PACKAGES) $(INTEROP_PACKAGES)
	$(call web,npm test)
	@export SKIP_LOG=$$(mktemp); status=0; \
	for module in $(MODULES); do go test -C $$module $(TESTFLAGS) ./... || status=1; done; \
	sort -u $$SKIP_LOG; rm $$SKIP_LOG; exit $$status

# Each benchmark prints its figures, and the ratios of all come last.
bench:
	@set -e; output=$$(mktemp); \
	for name in mcp gateway durable plugin console host; do \
		echo "== $$name"; go run -C bench ./$$name > $$output.$$name; \
		grep -v '^ratio ' $$output.$$name || true; cat $$output.$$name >> $$output; rm $$output.$$name; \
	done; grep '^ratio ' $$output; rm $$output

crash:
	go test ./internal/crashtest -run TestCrashes -v -timeout 30m -calls 10000

soak:
	go run -C bench ./soak

lint: deps $(WEB_PACKAGES)
	$(BUF) lint
	$(call web,npm run check && npm run lint)
	@set -e; linter=$$(go tool -n -modfile=tools/golangci-lint.mod golangci-lint); \
	for module in $(MODULES); do echo "lint $$module"; (cd $$module && go vet ./... && $$linter run); done

generate: deps $(WEB_PACKAGES)
	$(BUF) generate
	$(call web,node scripts/generate.mjs $(BUF) && npm run bundle)

deps:
	go run ./internal/protodeps/write

%/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund
