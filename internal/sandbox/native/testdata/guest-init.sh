#!/bin/sh
# Process 1 of an emulated test host. It runs the test that the kernel's command line names.
set -e
export PATH=/usr/sbin:/usr/bin

if [ "$1" != moved ]; then
	# Nothing can pivot away from an initramfs, so stand on a bind mount of it.
	mount --bind / /mnt
	cd /mnt
	mount --move . /
	exec chroot . /init moved
fi

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tmpfs tmpfs /tmp
mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
chmod 755 /
# The kernel hands process 1 the settings on its command line as variables.
/tests -test.v -test.timeout 0 -test.run "^$BRIG_TEST_NAME\$" || true
echo b >/proc/sysrq-trigger
sleep 60
