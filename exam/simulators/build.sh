#!/bin/sh
# Usage: build.sh SOURCE.c MODULE.wasm
# The shipped modules are what Debian 12's clang-14, lld-14, wasi-libc and libclang-rt-14-dev-wasm32 make.
# Linking is a step of its own because clang, given -O2 there, also runs any wasm-opt that it finds.
set -eu
object=$(mktemp)
trap 'rm -f "$object"' EXIT
"${CLANG:-clang-14}" --target=wasm32-wasi -O2 -ffp-contract=off -Wall -Werror -I "$(dirname "$0")" -c -o "$object" "$1"
"${CLANG:-clang-14}" --target=wasm32-wasi -nostartfiles -Wl,--no-entry,--strip-all -o "$2" "$object"
chmod a-x "$2"
