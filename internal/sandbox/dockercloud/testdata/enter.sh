# Runs as root of new namespaces. Builds a root in $1/root, with $1/tmp as its /tmp, and runs the other arguments there.
set -eu
PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount --make-rprivate /
mount -t tmpfs -o mode=755 root "$1/root"
cd "$1/root"
mkdir -p usr etc/alternatives dev/pts dev/shm opt proc tmp
mount --rbind /usr usr
mount --rbind /etc/alternatives etc/alternatives
mount --bind "$1/tmp" tmp
mount --bind "$1/../../agent" opt
mount -t proc proc proc
ln -s usr/bin usr/sbin usr/lib usr/lib64 .
mount -t devpts -o ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
for device in null zero urandom; do
	: >"dev/$device"
	mount --bind "/dev/$device" "dev/$device"
done
ip link set lo up
shift
exec chroot . "$@"
