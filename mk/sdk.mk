# "make sdk-packages" writes wheels and npm tarballs to dist/: a pair for each platform, which carries brig, and a pair
# that carries none.
SDK_PLATFORMS ?= $(shell go env GOOS)/$(shell go env GOARCH)
SDK_GOFLAGS ?= -trimpath -ldflags '-s -w'

.PHONY: sdk-packages
sdk-packages: export PYTHON = $(TOOLS)/hatchling/bin/python
sdk-packages: export CGO_ENABLED = 0
sdk-packages: $(TOOLS)/hatchling/bin/hatchling
	cd sdk/typescript && npm ci --ignore-scripts --no-audit --no-fund && rm -rf dist && npm run build
	bash sdk/package.sh dist
	set -e; for platform in $(SDK_PLATFORMS); do \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} go build $(SDK_GOFLAGS) -o dist/sdk-bin/$$platform/ ./cmd/brig; \
		GOOS=linux GOARCH=$${platform#*/} go build $(SDK_GOFLAGS) -o dist/sdk-bin/$$platform/ ./cmd/brig-guest; \
		bash internal/release/notices.sh $${platform%/*} $${platform#*/} >dist/sdk-bin/$$platform/NOTICES; \
		bash sdk/package.sh dist $$platform dist/sdk-bin/$$platform; \
	done
	rm -r dist/sdk-bin

$(TOOLS)/hatchling/bin/hatchling:
	python3 -m venv $(TOOLS)/hatchling
	$(TOOLS)/hatchling/bin/pip install --quiet 'hatchling~=1.27'
