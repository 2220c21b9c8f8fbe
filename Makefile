PREFIX ?= /usr/local
export CGO_ENABLED = 0
# With RACE=1, `make test` runs brig's concurrent core under the race detector. These packages' tests spend
# their time in other programs, or in engines that the detector slows tenfold, and are run without it.
NO_RACE := /(bench|examples|exam|internal/(isolate|release|engine/warm|testing/layers|sandbox/(jsengine|language|docker|dockercloud|e2b|gvisor|qemu|quickjs|wasm)))(/|$$)
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/brig-tools

GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
GOVULNCHECK := golang.org/x/vuln/cmd/govulncheck@v1.10.0

.PHONY: build test test-deps lint cross vulncheck bench install clean

build:
	go build -o bin/ ./cmd/...

# A test that lacks root or a tool skips, and says so. With RACE=1, go vet is left to `make lint`.
test: export BRIG_TEST_BIN = $(CURDIR)/bin
test: build
ifdef RACE
	@CGO_ENABLED=1 go test -vet=off -timeout 15m -race $$(go list ./... | grep -vE '$(NO_RACE)')
	@go test -vet=off -timeout 15m $$(go list ./... | grep -E '$(NO_RACE)')
else
	go test -timeout 30m ./...
endif
	@for script in $(wildcard .ci/test/*.sh); do echo "$$script"; bash "$$script" || exit; done

# Fills the build cache for `make test RACE=1`, so that CI can compile while it still downloads.
test-deps:
	@CGO_ENABLED=1 go list -race -export -deps -test $$(go list ./... | grep -vE '$(NO_RACE)') >/dev/null
	@GOARCH=arm64 go list -export -deps -test ./internal/sandbox/native >/dev/null

# Each checkout has its own cache. golangci-lint finds entries by content but stores absolute paths in them,
# so with a shared one it looks for nolint comments in another checkout, which may have changed or gone.
lint: export GOLANGCI_LINT_CACHE = $(TOOLS)/golangci-cache$(CURDIR)
lint: $(TOOLS)/golangci-lint $(TOOLS)/python/bin/ruff
	$(TOOLS)/golangci-lint run --allow-parallel-runners
	$(TOOLS)/python/bin/ruff check .
	$(TOOLS)/python/bin/mypy --cache-dir $(TOOLS)/mypy $$(git ls-files 'internal/*.py' | grep -vE '/(testdata|programs)/')
	@for script in $(wildcard .ci/lint/*.sh); do echo "$$script"; PATH="$(TOOLS)/python/bin:$$PATH" bash "$$script" || exit; done

# The tests only check the code's types for these systems.
cross:
	GOOS=linux GOARCH=arm64 go build ./...
	GOOS=darwin GOARCH=arm64 go build ./...
	GOOS=windows GOARCH=amd64 go build ./...

vulncheck:
	go run $(GOVULNCHECK) ./...

bench:
	go run ./bench

install: build
	install -D -t $(DESTDIR)$(PREFIX)/bin bin/brig bin/brig-guest

clean:
	rm -rf bin dist

$(TOOLS)/golangci-lint:
	GOBIN=$(TOOLS) go install $(GOLANGCI_LINT)

$(TOOLS)/python/bin/ruff:
	python3 -m venv $(TOOLS)/python
	$(TOOLS)/python/bin/pip install --quiet 'ruff~=0.14' 'mypy~=1.18'

include $(wildcard mk/*.mk)
