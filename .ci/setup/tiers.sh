# shellcheck shell=bash
# What the tests of gvisor, docker and qemu need. They start the Docker engine and the machines themselves.
apt_install runsc docker.io runc qemu-system-x86 musl

export BRIG_TEST_KERNEL="${BRIG_TEST_KERNEL:-/var/cache/brig-test/kernel}"

# Unpacks Debian's kernel for virtual machines, with its modules, and installs nothing.
fetch_test_kernel() (
	set -eo pipefail
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	newest() { apt-cache depends linux-image-cloud-amd64 | grep -o 'linux-image-[0-9][^ ]*'; }
	download() { apt-get -qq -o APT::Sandbox::User=root download "$(newest)"; }
	download || { apt-get -qq update || true; download; }
	dpkg-deb --extract linux-image-*.deb kernel
	mkdir -p "${BRIG_TEST_KERNEL%/*}"
	mv -T kernel "$BRIG_TEST_KERNEL"
)

[ -d "$BRIG_TEST_KERNEL/boot" ] || fetch_test_kernel
