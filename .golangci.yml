version: "2"
linters:
  default: standard
  disable: [govet] # make lint runs go vet itself.
  enable: [bodyclose, errorlint, gocritic, misspell, nolintlint, revive, rowserrcheck, unconvert, usetesting]
  settings:
    nolintlint: {require-explanation: true, require-specific: true}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/connect-agent/connect-agent]
