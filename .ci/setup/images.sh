# shellcheck shell=bash
# What the tests of built images start from: a Debian base, and a Python project that has tests.
apt_install debootstrap

export BRIG_TEST_DEBIAN="${BRIG_TEST_DEBIAN:-/var/cache/brig-test/debian.tar}"

# debootstrap mounts /proc in the new root, so it gets a mount namespace of its own.
make_test_debian() (
	set -eo pipefail
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	# shellcheck disable=SC2016 # apt's own placeholder
	mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)
	nice unshare --mount debootstrap --variant=minbase bookworm "$work/root" "$mirror" >"$work/log" || { tail "$work/log"; exit 1; }
	rm -rf "$work"/root/var/cache/apt/{archives/*.deb,*.bin} "$work"/root/var/lib/apt/lists/*_* "$work"/root/usr/share/{doc,info,locale,man}/*
	: >"$work/root/etc/resolv.conf"
	echo debian >"$work/root/etc/hostname"
	mkdir -p "${BRIG_TEST_DEBIAN%/*}"
	tar --create --numeric-owner --file "$BRIG_TEST_DEBIAN.part" --directory "$work/root" .
	mv "$BRIG_TEST_DEBIAN.part" "$BRIG_TEST_DEBIAN"
)

[ -f "$BRIG_TEST_DEBIAN" ] || make_test_debian
