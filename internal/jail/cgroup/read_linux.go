package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/base/quick"
	"github.com/brig-sandbox/brig/internal/jail/meter"
)

// Read returns what the group's controllers know; the other fields are zero.
func (g *Group) Read() (meter.Reading, error) {
	r, _, err := g.read(true)
	return r, err
}

// ReadShared is Read, and also returns how much of HeldBytes is shared memory or files on a tmpfs.
func (g *Group) ReadShared() (r meter.Reading, shared int64, err error) { return g.read(true) }

// Totals is Read without the memory held now, which is the dearest part.
func (g *Group) Totals() (meter.Reading, error) {
	r, _, err := g.read(false)
	return r, err
}

func (g *Group) read(resident bool) (r meter.Reading, shared int64, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, d := range g.dirs {
		// get returns the named values of one file. A file that is a single number has the name "".
		get := func(file string, names ...string) (values [4]int64) {
			text, readErr := g.reread(d, file)
			if readErr != nil {
				err = readErr
			}
			for i, name := range names {
				values[i] = field(text, name)
			}
			return values
		}
		// Files on a tmpfs are "shmem" too, and only the mapped ones are the program's memory.
		memory := func(charged int64, stat [4]int64) {
			anonymous, shmem, mapped, cache := stat[0], stat[1], stat[2], stat[3]
			r.MemoryBytes, r.HeldBytes, shared = anonymous+min(shmem, mapped), max(charged-cache, anonymous)+shmem, shmem
		}
		if d.cpu && d.v2 {
			r.CPU = time.Duration(get("cpu.stat", "usage_usec")[0]) * time.Microsecond
		} else if d.cpu {
			r.CPU = time.Duration(get("cpuacct.usage", "")[0])
		}
		if d.memory && d.v2 {
			events := get("memory.events", "oom_kill", "oom")
			g.kills.note(events[0], events[1], time.Now())
			if resident {
				memory(get("memory.current", "")[0], get("memory.stat", "anon", "shmem", "file_mapped", "file"))
			}
		} else if d.memory {
			if killed := get("memory.oom_control", "oom_kill")[0]; resident || killed > 0 {
				g.kills.note(killed, get("memory.failcnt", "")[0]+g.kills.metWithSwap(d, killed), time.Now())
			}
			if resident {
				memory(get("memory.usage_in_bytes", "")[0], get("memory.stat", "rss", "shmem", "mapped_file", "cache"))
			}
		}
		if d.pids {
			r.OutOfProcesses = get("pids.events", "max")[0]
		}
	}
	r.CPU -= g.spent
	r.OutOfMemory, r.Evicted = g.kills.own, g.kills.foreign
	return r, shared, err
}

// reread keeps the file open for the next reading: opening it costs more than reading it.
func (g *Group) reread(d dir, name string) (text string, err error) {
	fd, ok := g.counters[name]
	if !ok {
		if fd, err = unix.Openat(d.fd, name, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			if g.counters == nil {
				g.counters = map[string]int{}
			}
			g.counters[name] = fd
		}
	}
	var buffer [2048]byte // what brig reads comes early in each file
	n := 0
	if err == nil {
		n, err = quick.Reread(fd, buffer[:])
	}
	if err != nil {
		return "", &os.PathError{Op: "read", Path: filepath.Join(d.path, name), Err: err}
	}
	return string(buffer[:n]), nil
}

// detach closes the counters and doors, and takes the directories out of the group.
func (g *Group) detach() []dir {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, fd := range g.counters {
		unix.Close(fd)
	}
	for _, fd := range g.entrance {
		unix.Close(fd)
	}
	dirs := g.dirs
	g.dirs, g.counters, g.entrance, g.spent = nil, nil, nil, 0
	return dirs
}

func field(text, name string) int64 {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, name); ok && (name == "" || strings.HasPrefix(rest, " ")) {
			n, _ := strconv.ParseInt(strings.TrimSpace(rest), 10, 64)
			return n
		}
	}
	return 0
}

func (d dir) read(name string) (string, error) {
	text, err := ReadAt(d.fd, name)
	if err != nil {
		return "", &os.PathError{Op: "read", Path: filepath.Join(d.path, name), Err: err}
	}
	return text, nil
}

// ReadAt reads a small kernel file, without the set-up that an os.File costs.
func ReadAt(dirfd int, name string) (string, error) {
	fd, err := unix.Openat(dirfd, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var text strings.Builder
	var buffer [2048]byte
	for {
		n, err := unix.Read(fd, buffer[:])
		if n <= 0 && err != unix.EINTR {
			return text.String(), err
		}
		text.Write(buffer[:max(n, 0)])
	}
}

// Settle brings the CPU counter up to date.
func (g *Group) Settle() {
	for _, d := range g.dirs {
		if d.cpu && d.v2 {
			Settle(d.ids("cgroup.threads"))
		} else if d.cpu {
			Settle(d.ids("tasks"))
		}
	}
}

// MostSettled is how many threads Settle takes.
const MostSettled = 64

// Settle brings the CPU time of threads up to date. The kernel charges a running thread only at its next
// timer tick, up to 10 ms later, or when the thread's scheduling changes; so change it, and change it back.
func Settle(threads []int) {
	for _, tid := range threads[:min(len(threads), MostSettled)] {
		if attr, err := unix.SchedGetAttr(tid, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
			for _, attr.Policy = range []uint32{unix.SCHED_BATCH, unix.SCHED_NORMAL} {
				_ = unix.SchedSetAttr(tid, attr, 0)
			}
		}
	}
}

// OmitsTCP reports whether the group limits memory, but not that of TCP's buffers.
func (g *Group) OmitsTCP() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.ContainsFunc(g.dirs, func(d dir) bool { return d.memory && !d.v2 })
}
