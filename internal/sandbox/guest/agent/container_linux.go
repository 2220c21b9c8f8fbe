package agent

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// measureContainer raises a sum over processes to what the container's kernel has counted. That also covers
// memory that no process maps, and children that nobody waited for. A file that is missing counts nothing.
func (a *agent) measureContainer(usage *wire.Usage) {
	const top = "/sys/fs/cgroup/"
	var held int64
	var cpu time.Duration
	if a.setup.ForksCountOnly { // gVisor, where this file describes the sandbox
		held = (counter("/proc/meminfo", "MemTotal:") - counter("/proc/meminfo", "MemFree:")) << 10
	} else if micros := counter(top+"cpu.stat", "usage_usec"); micros > 0 {
		held, cpu = counter(top+"memory.stat", "anon")+counter(top+"memory.stat", "shmem"), time.Duration(micros)*time.Microsecond
	} else {
		text, _ := os.ReadFile(top + "cpuacct/cpuacct.usage")
		nanos, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		held, cpu = counter(top+"memory/memory.stat", "rss")+counter(top+"memory/memory.stat", "shmem"), time.Duration(nanos)
	}
	var own unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &own)
	usage.CPU = max(usage.CPU, (cpu - time.Duration(own.Utime.Nano()+own.Stime.Nano())).Truncate(time.Millisecond))
	usage.MemoryBytes = max(usage.MemoryBytes, held-MemoryBytes)
}
