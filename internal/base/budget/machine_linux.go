package budget

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const cgroups = "/sys/fs/cgroup"

func machine() (total Amount, look func() Amount) {
	total.Memory = field(read("/proc/meminfo"), "MemTotal:") << 10
	bounds := bounds(cgroups, read("/proc/self/cgroup"), total.Memory)
	for _, b := range bounds {
		total.Memory = min(total.Memory, b.limit)
	}
	var files unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files) // fails only for a bad address
	total.Descriptors = int64(min(files.Cur, 1<<30))
	if total.Memory == 0 { // without /proc, as in a bare chroot
		return unseen(total.Descriptors)
	}
	return total, func() Amount {
		memory := field(read("/proc/meminfo"), "MemAvailable:") << 10
		for _, b := range bounds {
			memory = min(memory, b.limit-b.used())
		}
		return Amount{memory, total.Descriptors - openFiles(total.Descriptors)}
	}
}

// A bound is a cgroup, at or above this process's own, that limits memory.
type bound struct {
	dir   string
	v2    bool
	limit int64
}

// bounds walks up to the top of the tree, which in a container is the container's own cgroup.
func bounds(top, membership string, host int64) (found []bound) {
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		v2, tree, files := fields[1] == "", top, []string{"memory.max", "memory.high"}
		if !v2 {
			if !slices.Contains(strings.Split(fields[1], ","), "memory") {
				continue
			}
			tree, files = top+"/memory", []string{"memory.limit_in_bytes"}
		}
		for dir := path.Clean("/" + fields[2]); ; dir = path.Dir(dir) {
			for _, name := range files {
				if limit := field(read(path.Join(tree, dir, name)), ""); limit > 0 && limit < host {
					found = append(found, bound{path.Join(tree, dir), v2, limit})
				}
			}
			if dir == "/" {
				break
			}
		}
	}
	return found
}

// used leaves out the caches that the kernel drops when it must.
func (b bound) used() int64 {
	stat := read(b.dir + "/memory.stat")
	if !b.v2 { // v1 does not tell the kernel's own caches from the rest of its memory
		return field(stat, "total_rss ") + field(stat, "total_shmem ")
	}
	return field(read(b.dir+"/memory.current"), "") - field(stat, "active_file ") - field(stat, "inactive_file ") - field(stat, "slab_reclaimable ")
}

func openFiles(limit int64) int64 {
	var dir unix.Stat_t
	if unix.Stat("/proc/self/fd", &dir) == nil && dir.Size > 0 { // since Linux 6.2
		return dir.Size
	}
	f, err := os.Open("/proc/self/fd")
	if err != nil {
		return limit
	}
	defer f.Close()
	names, _ := f.Readdirnames(-1)
	return int64(len(names))
}

// read returns nothing for a file that cannot be read. An os.File would take three times the system calls.
func read(name string) string {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var text []byte
	var piece [2048]byte
	for {
		n, err := unix.Read(fd, piece[:])
		if n <= 0 && err != unix.EINTR {
			return string(text)
		}
		text = append(text, piece[:max(n, 0)]...)
	}
}

// field returns the number that follows prefix at the start of a line, or zero.
func field(text, prefix string) int64 {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			n, _ := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(rest), " kB"), 10, 64)
			return n
		}
	}
	return 0
}
