version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - modernize
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    gocritic:
      # Appending to a scratch slice is how the hot paths avoid allocation.
      disabled-checks: [appendAssign]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # A test that is ending has nothing to do about a failure to clean up.
      - path: _test\.go
        linters: [errcheck]
        source: "defer "
      # The harness is test code, which exports its names only so that several packages can share it.
      - path: internal/test/harness/
        linters: [errcheck]
        source: "defer "
      - path: internal/test/harness/
        linters: [revive]
        text: "should have comment"

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/pgfeed/pgfeed]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
