# shellcheck shell=bash
# conda-forge has golangci-lint ready, where `make lint` would compile it for over a minute.
lint_tools=${XDG_CACHE_HOME:-$HOME/.cache}/brig-tools
if [ ! -x "$lint_tools/golangci-lint" ]; then
	micromamba create --quiet -y -r "$lint_tools/mamba" -p "$lint_tools/conda" -c conda-forge --override-channels \
		"golangci-lint=$(sed -n 's/^GOLANGCI_LINT .*@v//p' Makefile)"
	ln -sf conda/bin/golangci-lint "$lint_tools"
fi
