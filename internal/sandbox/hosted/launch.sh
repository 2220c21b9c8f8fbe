# Turns a hosted sandbox's first command into the agent. The arguments are the agent's file, the mode
# ("user", "root" or "disks"), the size of each disk, and the agent's own argument.
set -eu
dir=/.brig-agent
[ "$2" != user ] || dir=/tmp/.brig-agent
# A root without CAP_SETPCAP could not give up its capabilities for the code.
if [ "$2" != user ] && [ -r /proc/self/status ]; then
	while read -r name value; do
		[ "$name" != CapEff: ] || [ $((0x$value & 256)) != 0 ] || exit 72
	done </proc/$$/status
fi
# This fails in a second copy, so a start whose reply was lost may be repeated.
mkdir -m 755 "$dir"
case $1 in
/tmp/.brig-upload) mv "$1" "$dir/brig-agent" && chmod 755 "$dir/brig-agent" ;;
*) ln -s "$1" "$dir/brig-agent" ;;
esac
mkdir -p /box
[ "$2" = user ] || chown 1000:1000 /box
if [ "$2" = disks ]; then
	for place in /box /tmp /dev/shm; do
		mkdir -p "$place"
		mount -t tmpfs -o "nosuid,nodev,mode=755,uid=1000,gid=1000,size=$3,nr_inodes=$((1024 + $3 / 4096))" tmpfs "$place" || exit 71
	done
fi
# The service's own resolver is out of reach, and the agent has one where there is a network.
[ "$2" = user ] || { printf 'nameserver 127.0.0.1\n' >/etc/resolv.conf; } 2>/dev/null || true
exec env -i PATH="$dir" GOMAXPROCS=1 brig-agent "$4"
