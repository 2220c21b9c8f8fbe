# shellcheck shell=bash
# Tests rebuild the simulators, and drive the pages in Chromium.
apt_install clang-14 lld-14 wasi-libc libclang-rt-14-dev-wasm32 chromium
