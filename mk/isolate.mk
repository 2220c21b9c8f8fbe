# Installs the isolate command and its manual page. Run from the top of the repository.

PREFIX ?= /usr/local
# Where the command looks for its configuration, between colons. It is fixed at link time.
ISOLATE_CONFIG ?= $(PREFIX)/etc/isolate:/etc/isolate
# Setuid when root installs it. With ISOLATE_GROUP=judges ISOLATE_MODE=4750 only that group can use it.
ISOLATE_MODE ?= $(if $(filter 0,$(shell id -u)),4755,755)
ISOLATE_GROUP ?= $(shell id -g)

.PHONY: install-isolate
install-isolate:
	mkdir -p "$(DESTDIR)$(PREFIX)/bin" "$(DESTDIR)$(PREFIX)/share/man/man1"
	dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && \
	CGO_ENABLED=0 go build -o "$$dir/isolate" \
		-ldflags "-s -w -X 'github.com/brig-sandbox/brig/internal/isolate.configPaths=$(ISOLATE_CONFIG)'" ./cmd/isolate && \
	install -g "$(ISOLATE_GROUP)" -m $(ISOLATE_MODE) "$$dir/isolate" "$(DESTDIR)$(PREFIX)/bin/isolate"
	install -m 644 docs/man/isolate.1 "$(DESTDIR)$(PREFIX)/share/man/man1/isolate.1"
