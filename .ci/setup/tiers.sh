# shellcheck shell=bash
# What the tests of gvisor, docker and qemu need. They start the Docker engine and the machines themselves.
apt_install docker.io runc qemu-system-x86 musl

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

export BRIG_TEST_OLD_RUNSC="${BRIG_TEST_OLD_RUNSC:-/var/cache/brig-test/old-runsc}"

# brig refuses Debian 12's own runsc. A test shows that with a copy, and the others use the one from the
# backports. The package lists are private, so that the machine's own apt learns of no other suite.
fetch_runsc() (
	set -eo pipefail
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	mkdir -p lists/partial
	# shellcheck disable=SC2016 # apt's own placeholder
	mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)
	printf 'deb %s %s main\n' "$mirror" bookworm "$mirror" bookworm-backports >sources.list
	apt=(-qq -o APT::Sandbox::User=root -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work"
		-o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=-)
	apt-get "${apt[@]}" update
	apt-get "${apt[@]}" install -y --no-install-recommends -o DPkg::Lock::Timeout=600 runsc/bookworm-backports >/dev/null
	apt-get "${apt[@]}" download runsc/bookworm
	dpkg-deb --extract runsc_*.deb old
	install -D old/usr/bin/runsc "$BRIG_TEST_OLD_RUNSC"
)

[ -x "$BRIG_TEST_OLD_RUNSC" ] && command -v runsc >/dev/null && ! cmp -s "$BRIG_TEST_OLD_RUNSC" "$(command -v runsc)" || fetch_runsc
