# shellcheck shell=bash
# Tests build simulators in C and Rust, and drive the pages in Chromium and Firefox.
apt_install clang-14 lld-14 wasi-libc libclang-rt-14-dev-wasm32 chromium firefox-esr

export BRIG_TEST_RUST="${BRIG_TEST_RUST:-/var/cache/brig-test/rust}"

# Unpacks Debian's Rust for WASI, and installs nothing: the other tests keep the machine's own rustc.
fetch_test_rust() (
	set -eo pipefail
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	download() { apt-get -qq -o APT::Sandbox::User=root download rustc libstd-rust-1.63 libstd-rust-dev-wasm32; }
	download || { apt-get -qq update || true; download; }
	for package in *.deb; do dpkg-deb --extract "$package" rust; done
	mkdir -p "${BRIG_TEST_RUST%/*}"
	mv -T rust "$BRIG_TEST_RUST"
)

[ -d "$BRIG_TEST_RUST/usr" ] || fetch_test_rust
