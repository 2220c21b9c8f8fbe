# shellcheck shell=bash
# What the native provider's tests need to boot a cgroup v2 host and an arm64 host under emulation: QEMU,
# and for each architecture Debian's cloud kernel and a small root with Python and Bash. The Debian package's
# test boots a third guest, which has systemd.
apt_install qemu-system-x86 qemu-system-arm cpio

export BRIG_TEST_GUESTS="${BRIG_TEST_GUESTS:-/var/cache/brig-test/guests}"

# The package lists are private, so that the machine's own apt learns of no foreign architecture.
fetch_test_guest() (
	set -eo pipefail
	guest=$1 arch=$2
	shift 2
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	mkdir -p lists/partial cache/archives/partial out root/usr/{bin,sbin,lib,lib64} root/{dev,proc,sys,tmp,run,mnt}
	for dir in bin sbin lib lib64; do ln -s "usr/$dir" "root/$dir"; done
	touch status
	apt=(-qq -o "APT::Architecture=$arch" -o "APT::Architectures=$arch" -o APT::Sandbox::User=root
		-o "Dir::State::Lists=$work/lists" -o "Dir::State::Status=$work/status" -o "Dir::Cache=$work/cache")
	apt-get "${apt[@]}" update || true # a source that is down matters only if a package is missing below

	kernel=$(apt-cache "${apt[@]}" depends "linux-image-cloud-$arch" | grep -o -m 1 'linux-image-[0-9][^ ]*')
	apt-get "${apt[@]}" download "$kernel"
	dpkg --fsys-tarfile linux-image-*.deb | tar -xO --wildcards './boot/vmlinuz-*' >out/vmlinuz

	apt-get "${apt[@]}" install -y --download-only --no-install-recommends bash dash coreutils util-linux mount "$@"
	for package in cache/archives/*.deb; do
		dpkg --fsys-tarfile "$package" | tar -x -C root --keep-directory-symlink --exclude './usr/share/[!d]*' --exclude ./usr/share/doc --exclude gconv
	done
	# Compiling each module as it is imported would take an emulated Python seconds.
	[ ! -e root/usr/bin/python3 ] || /usr/bin/python3 -m compileall -q root/usr/lib/python3.*
	(cd root && find . | cpio --quiet -o -H newc -R 0:0) >out/root.cpio

	mkdir -p "$BRIG_TEST_GUESTS"
	rm -rf "${BRIG_TEST_GUESTS:?}/$guest"
	mv out "$BRIG_TEST_GUESTS/$guest"
)

for guest_arch in amd64 arm64; do
	[ -f "$BRIG_TEST_GUESTS/$guest_arch/root.cpio" ] || fetch_test_guest "$guest_arch" "$guest_arch" python3
done
[ -f "$BRIG_TEST_GUESTS/systemd/root.cpio" ] || fetch_test_guest systemd amd64 systemd dbus libpam-systemd libpam-modules
