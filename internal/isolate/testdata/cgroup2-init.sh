#!/bin/bash
# Process 1 of an emulated machine that has only cgroup v2, and at first no configuration at $CONFIG.
export PATH=/usr/sbin:/usr/bin
if [ $# = 0 ]; then
	# Nothing can pivot away from an initramfs.
	mount --bind / /mnt && cd /mnt && mount --move . / && exec chroot . /init moved
fi
trap 'echo b >/proc/sysrq-trigger; sleep 60' EXIT
top=/sys/fs/cgroup

judge() { setpriv --reuid=1000 --regid=1000 --clear-groups /isolate --cg "$@" 2>&1; }

# try NAME prints one line: what --init said, where the groups go, and the meta file of a program that takes too much.
try() {
	local said
	said=$(judge --init)
	cp /probe /var/local/lib/isolate/0/box/
	said+=" root:$(judge --print-cg-root) $(judge -s -M - --cg-mem=16384 -w 100 --run ./probe touch 40 and-stay)"
	judge --cleanup
	echo "$1 ${said//$'\n'/ } groups:$(ls -R $top | while read -r name; do [[ $name == brig* ]] && echo -n left; done) "
}

if [ "$1" = container ]; then
	umount $top && mount -t cgroup2 cgroup2 $top
	try container
	mkdir $top/judge && echo $$ >$top/judge/cgroup.procs
	try prepared-container
	exit
fi

chmod 755 /
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 -o nsdelegate cgroup2 $top

# Like a service, the caller shares a group with other processes.
mkdir $top/service && echo $$ >$top/service/cgroup.procs
try service

mkdir -p $top/boxes "${CONFIG%/*}"
echo "cg_root = $top/boxes" >"$CONFIG"
try configured
echo "cg_root = auto:/run/isolate/cgroup" >"$CONFIG"
try no-keeper
echo "cg_root = $top" >"$CONFIG" # as isolate 1 has it

exec unshare --cgroup --mount /init container
