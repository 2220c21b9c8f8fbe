package agent

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// inspect counts the limits met that hold inside the sandbox, and enforces the one on disk.
func (a *agent) inspect() *wire.Usage {
	if a.setup.Cgroup != "" {
		now := a.cgroupEvents()
		return &wire.Usage{OutOfMemory: now.OutOfMemory - a.inherited.OutOfMemory, OutOfProcesses: now.OutOfProcesses - a.inherited.OutOfProcesses}
	}
	a.countTasks()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.setup.DiskBytes > 0 {
		// Only growth is punished, so that a later command can make room.
		before := a.diskUsed
		if a.diskUsed = diskUsed(); a.diskUsed > max(before, a.setup.DiskBytes) {
			killDescendants(everyone)
		}
	}
	return &wire.Usage{OutOfProcesses: a.fullTables}
}

func (a *agent) cgroupEvents() wire.Usage {
	dir := a.setup.Cgroup
	if dir == "" {
		return wire.Usage{}
	}
	return wire.Usage{OutOfMemory: counter(dir+"/memory.events", "oom_kill"), OutOfProcesses: counter(dir+"/pids.events", "max")}
}

// inspectUnasked watches the limits between a session's calls, and while a host that is far away may be out
// of touch.
func (a *agent) inspectUnasked() {
	for range time.Tick(100 * time.Millisecond) {
		if !childless() {
			a.inspect()
		}
	}
}

// counter reads a file whose lines are a name and a number.
func counter(file, name string) int64 {
	lines, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut("\n"+string(lines), "\n"+name+" ")
	count, _, _ := strings.Cut(rest, "\n")
	count = strings.TrimSpace(strings.TrimSuffix(count, "kB"))
	n, _ := strconv.ParseInt(count, 10, 64)
	return n
}

// countTasks stands in for the count that RLIMIT_NPROC does not keep.
func (a *agent) countTasks() {
	left := a.setup.Processes
	if left == 0 {
		return
	}
	if a.sharesTasks() {
		left -= Tasks
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if childless() {
		return
	}
	for _, p := range descendants(everyone) {
		left -= max(1, p.threads)
	}
	if left <= 0 {
		a.fullTables++
	}
	if left < 0 && a.countsTasks() {
		killDescendants(everyone)
	}
}

func (a *agent) sharesTasks() bool { return a.setup.UID == 0 || a.setup.SharesTasks }

// countsTasks reports whether RLIMIT_NPROC is not enough: it is for each user, and gVisor exempts root.
func (a *agent) countsTasks() bool { return a.setup.Writable && a.setup.Processes > 0 }

func diskUsed() (bytes int64) {
	for _, dir := range []string{"/box", "/tmp", "/dev/shm"} {
		var system unix.Statfs_t
		if unix.Statfs(dir, &system) == nil {
			bytes += int64(system.Blocks-system.Bfree) * int64(system.Bsize) //nolint:unconvert // 32 bits on some systems
		}
	}
	return bytes
}

func (a *agent) pastDiskLimit() bool { return a.setup.DiskBytes > 0 && diskUsed() >= a.setup.DiskBytes }
