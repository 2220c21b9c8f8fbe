//go:build amd64 || arm64

package census

import (
	"cmp"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/jail/tracer"
)

// threadBytes is a thread's kernel stack and task structure, and areaBytes what describes one mapping.
const threadBytes, areaBytes = 32 << 10, 256

// linkBytes ties a mapping to that of one ancestor from which it was inherited.
const linkBytes = 64

// A process is what /proc/PID/status says.
type process struct {
	pid, parent int
	// thread is one that is alive: once the first has ended, /proc shows no memory under its id.
	thread  int
	threads int64
	// mapped is resident of files and of shmem; tables are the kernel's, of pages, threads and descriptors.
	anonymous, shmem, mapped, tables, peak int64
}

func readProcess(id int) process {
	p, hasMemory := parseStatus(id, read(id, "status"))
	if !hasMemory && p.threads > 1 {
		for _, thread := range tracer.Threads(id) {
			if q, ok := parseStatus(thread, read(thread, "status")); ok {
				return q
			}
		}
	}
	return p
}

func parseStatus(thread int, status string) (p process, hasMemory bool) {
	kib := func(name string) int64 { return value(status, name) << 10 }
	p = process{
		pid: cmp.Or(int(value(status, "Tgid:")), thread), parent: int(value(status, "PPid:")), thread: thread, threads: value(status, "Threads:"),
		anonymous: kib("RssAnon:") + kib("VmSwap:") + kib("HugetlbPages:"), shmem: kib("RssShmem:"), peak: kib("VmHWM:"),
	}
	p.mapped, p.tables = p.shmem+kib("RssFile:"), kib("VmPTE:")+p.threads*threadBytes+8*value(status, "FDSize:")
	return p, strings.Contains(status, "\nVmSize:")
}

// value returns the number after a name that starts a line, other than the first. A process chooses its own
// name, but /proc escapes line breaks in it.
func value(text, name string) int64 {
	_, rest, _ := strings.Cut(text, "\n"+name)
	rest, _, _ = strings.Cut(rest, "\n")
	n, _ := strconv.ParseInt(strings.Trim(rest, " \tkB"), 10, 64)
	return n
}

func path(id int, name string) string { return "/proc/" + strconv.Itoa(id) + "/" + name }

// read returns nothing for a process that has just ended.
func read(id int, name string) string {
	text, _ := cgroup.ReadAt(unix.AT_FDCWD, path(id, name))
	return text
}

// proportionalBytes counts anonymous pages that several processes share only once.
func proportionalBytes(processes []process) (total int64) {
	threads := map[int]int{}
	for _, p := range processes {
		threads[p.pid] = p.thread
	}
	for _, p := range processes {
		if parent, ok := threads[p.parent]; ok && sameMemory(parent, p.thread) { // between vfork and execve
			continue
		}
		if rollup := read(p.thread, "smaps_rollup"); rollup != "" {
			total += (value(rollup, "Pss_Anon:") + value(rollup, "SwapPss:") + value(rollup, "Private_Hugetlb:")) << 10
		} else {
			total += readProcess(p.pid).anonymous
		}
	}
	return total
}

func sameMemory(a, b int) bool {
	const memory = 1 // KCMP_VM
	order, _, errno := unix.Syscall(unix.SYS_KCMP, uintptr(a), uintptr(b), memory)
	return errno == 0 && order == 0
}

// An area is a line of /proc/PID/maps.
type area struct {
	start, end uint64
	// object is the inode of shared anonymous memory, or zero for any other mapping.
	object uint64
}

func parseArea(line string) (a area) {
	fields := strings.Fields(line)
	if len(fields) < 5 {
		return a
	}
	start, end, _ := strings.Cut(fields[0], "-")
	a.start, _ = strconv.ParseUint(start, 16, 64)
	a.end, _ = strconv.ParseUint(end, 16, 64)
	if isSharedAnonymous(line) {
		a.object, _ = strconv.ParseUint(fields[4], 10, 64)
	}
	return a
}

// isSharedAnonymous may be true of a file that was named to look so, which only makes it count for more.
func isSharedAnonymous(line string) bool {
	return strings.Contains(line, " /dev/zero (deleted)") || strings.Contains(line, " [anon_shmem:")
}

// mappingBytes is what a process's mappings cost the kernel. It adds their shared objects to mapped.
func mappingBytes(p process, ancestors int64, mapped map[uint64]bool) (bytes int64) {
	for line := range strings.Lines(read(p.thread, "maps")) {
		if bytes += areaBytes + ancestors*linkBytes; isSharedAnonymous(line) {
			mapped[parseArea(line).object] = true
		}
	}
	return bytes
}

// sharedMappings are the objects behind anonymous MAP_SHARED mappings. An object keeps every page that was
// ever touched while any part of it is mapped, and /proc does not say how many, so each counts whole.
type sharedMappings struct {
	sizes  map[uint64]int64
	missed map[uint64]bool
	total  int64
}

func (m *sharedMappings) bytes() int64 { return m.total }

// add takes an mmap that has just succeeded, and reports whether it made an object.
func (m *sharedMappings) add(call tracer.Call, address uint64) bool {
	page := uint64(os.Getpagesize())
	size := (call.Args[1] + page - 1) / page * page
	maps := read(call.Thread, "maps")
	var found area
	for line := range strings.Lines(maps) {
		if a := parseArea(line); a.start <= address && address < a.end {
			found = a
			break
		}
	}
	_, known := m.sizes[found.object]
	switch {
	case maps == "", found.end != 0 && found.object == 0 && call.Args[3]&unix.MAP_ANONYMOUS == 0: // killed; or a file
		return false
	case found.object != 0 && !known && found.end-found.start == size:
		if m.sizes == nil {
			m.sizes, m.missed = map[uint64]int64{}, map[uint64]bool{}
		}
		m.sizes[found.object] = int64(size)
	}
	// In any other case another thread has moved it already, and it counts for good.
	m.total += int64(size)
	return true
}

// keep forgets the objects that two surveys in a row have not found. One can miss an object on the move.
func (m *sharedMappings) keep(mapped map[uint64]bool) {
	for object, size := range m.sizes {
		switch {
		case mapped[object]:
			delete(m.missed, object)
		case !m.missed[object]:
			m.missed[object] = true
		default:
			m.total -= size
			delete(m.sizes, object)
			delete(m.missed, object)
		}
	}
}
