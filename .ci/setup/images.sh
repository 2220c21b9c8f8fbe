# shellcheck shell=bash
# What the tests of built images start from: a Debian base, and a Python project that has tests.
apt_install debootstrap python3-pip python3-venv

export BRIG_TEST_DEBIAN="${BRIG_TEST_DEBIAN:-/var/cache/brig-test/debian.tar}"

# debootstrap mounts /proc in the new root, so it gets a mount namespace of its own.
make_test_debian() (
	set -eo pipefail
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	# shellcheck disable=SC2016 # apt's own placeholder
	mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)
	unshare --mount debootstrap --variant=minbase --include=python3-pip bookworm "$work/root" "$mirror" >"$work/log" || { tail "$work/log"; exit 1; }
	rm -rf "$work"/root/var/cache/apt/{archives/*.deb,*.bin} "$work"/root/var/lib/apt/lists/*_* "$work"/root/usr/share/{doc,info,locale,man}/*
	: >"$work/root/etc/resolv.conf"
	echo debian >"$work/root/etc/hostname"
	mkdir -p "${BRIG_TEST_DEBIAN%/*}"
	tar --create --numeric-owner --file "$BRIG_TEST_DEBIAN.part" --directory "$work/root" .
	mv "$BRIG_TEST_DEBIAN.part" "$BRIG_TEST_DEBIAN"
)

[ -f "$BRIG_TEST_DEBIAN" ] || make_test_debian

export BRIG_TEST_PROJECT="${BRIG_TEST_PROJECT:-/var/cache/brig-test/project}"

# This release has a bug that shows on Python 3.10 and later.
fetch_test_project() (
	set -eo pipefail
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	/usr/bin/python3 -m pip download --quiet --no-deps --no-binary python-dateutil python-dateutil==2.6.1
	tar --extract --no-same-owner --file python-dateutil-2.6.1.tar.gz
	mv -T python-dateutil-2.6.1 "$BRIG_TEST_PROJECT"
)

[ -d "$BRIG_TEST_PROJECT" ] || fetch_test_project
