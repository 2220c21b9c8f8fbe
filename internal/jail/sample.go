//go:build linux && (amd64 || arm64)

package jail

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/meter"
)

// A sampler stands in for a cgroup by reading the sandbox's /proc. It misses what happens between two
// samples, memory that no process maps, and the time of children that nobody waits for.
type sampler struct {
	meter.Reading
	wasOver bool
}

func (s *sampler) sample(proc int, spec *Spec, spareProgram bool) {
	var cpu time.Duration
	var threads, memory, most int64
	var largest string
	pids := listProcesses(proc)
	for _, pid := range pids {
		stat, err := cgroup.ReadAt(proc, pid+"/stat")
		if err != nil {
			continue // it has just ended
		}
		own, children, n := parseStat(stat)
		if cpu += children; pid == "1" {
			continue
		}
		cpu, threads = cpu+own, threads+n
		if spec.Cgroups.Memory() {
			continue
		}
		resident := residentBytes(proc, pid)
		memory += resident
		if resident > most && (!spareProgram || pid != strconv.Itoa(programPID)) {
			largest, most = pid, resident
		}
	}
	limit := spec.Limits.MemoryBytes
	if limit > 0 && memory > limit && len(pids) > 2 {
		memory = proportionalBytes(proc, pids)
	}
	s.CPU, s.MemoryBytes = max(s.CPU, cpu), memory
	if spec.Limits.Processes > 0 && threads >= spec.Limits.Processes && spec.Limits.Processes > 1 {
		s.OutOfProcesses++
	}
	// Between vfork and execve one memory is counted twice, so a tree has to be over in two samples running.
	over := limit > 0 && memory > limit
	if over && (s.wasOver || len(pids) <= 2) && kill(proc, largest) {
		s.OutOfMemory++
		over = false
	}
	s.wasOver = over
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

// residentBytes looks through the threads, because a process whose first thread has exited shows no memory.
func residentBytes(proc int, pid string) int64 {
	if bytes := sumKiB(proc, pid+"/status", "RssAnon:", "RssShmem:"); bytes > 0 {
		return bytes
	}
	tasks, err := unix.Openat(proc, pid+"/task", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(tasks)
	for _, tid := range listProcesses(tasks) {
		if bytes := sumKiB(tasks, tid+"/status", "RssAnon:", "RssShmem:"); bytes > 0 {
			return bytes
		}
	}
	return 0
}

// proportionalBytes counts a page that several processes share only once. It is too slow for every sample.
func proportionalBytes(proc int, pids []string) (total int64) {
	for _, pid := range pids {
		bytes := sumKiB(proc, pid+"/smaps_rollup", "Pss_Anon:", "Pss_Shmem:")
		if bytes == 0 {
			bytes = residentBytes(proc, pid)
		}
		total += bytes
	}
	return total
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

func kill(proc int, pid string) bool {
	fd, err := unix.Openat(proc, pid, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0) == nil
}
