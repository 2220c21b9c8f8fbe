# shellcheck shell=bash
# The wasm provider's tests compile a C program for WASI.
apt_install clang lld wasi-libc libclang-rt-14-dev-wasm32
