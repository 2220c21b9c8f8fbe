//go:build linux && (amd64 || arm64)

package jail

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
)

// A sample is what the sandbox's own /proc says, for the figures that neither a cgroup nor a tracer has.
type sample struct {
	// cpu lacks the children that nobody waited for.
	cpu               time.Duration
	threads, resident int64
}

func takeSample(proc int, memory bool) (s sample) {
	for _, pid := range listProcesses(proc) {
		own, children, threads := readStat(proc, pid)
		if s.cpu += children; pid == "1" {
			continue
		}
		if s.cpu, s.threads = s.cpu+own, s.threads+threads; memory {
			s.resident += sumKiB(proc, pid+"/status", "RssAnon:", "RssShmem:")
		}
	}
	return s
}

func listProcesses(proc int) (pids []string) {
	fd, err := unix.Openat(proc, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	dir := os.NewFile(uintptr(fd), "proc")
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	for _, name := range names {
		if name[0] >= '1' && name[0] <= '9' {
			pids = append(pids, name)
		}
	}
	return pids
}

// readStat returns zeros for a process that has just ended.
func readStat(proc int, pid string) (own, children time.Duration, threads int64) {
	stat, _ := cgroup.ReadAt(proc, pid+"/stat")
	return parseStat(stat)
}

// parseStat reads /proc/PID/stat. The program chooses its own name, so the fields start at the last ')'.
func parseStat(stat string) (own, children time.Duration, threads int64) {
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	field := func(number int) int64 {
		if number-3 >= len(fields) {
			return 0
		}
		n, _ := strconv.ParseInt(fields[number-3], 10, 64)
		return n
	}
	const tick = 10 * time.Millisecond // USER_HZ
	return time.Duration(field(14)+field(15)) * tick, time.Duration(field(16)+field(17)) * tick, field(20)
}

func sumKiB(dir int, file string, names ...string) (bytes int64) {
	text, _ := cgroup.ReadAt(dir, file)
	for line := range strings.Lines(text) {
		for _, name := range names {
			if rest, ok := strings.CutPrefix(line, name); ok {
				n, _ := strconv.ParseInt(strings.Trim(rest, " \tkB\n"), 10, 64)
				bytes += n << 10
			}
		}
	}
	return bytes
}
