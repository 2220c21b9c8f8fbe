# Builds a release into $(DIST). docs/how-to/install.md describes the variables. Run from the top of the repository.

DIST ?= dist
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
BUILD_FLAGS ?= -trimpath

.PHONY: release
release:
	VERSION="$(VERSION)" BUILD_FLAGS="$(BUILD_FLAGS)" bash internal/release/release.sh "$(DIST)" $(TARGETS)
