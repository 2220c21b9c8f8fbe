//go:build amd64 || arm64

package gvisor

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/meter"
)

// A tree meters runsc's processes from the host, where there is no cgroup. The agent could not: it sees
// neither what the code keeps in gVisor's kernel, nor the time of children that nobody waited for.
//
// gVisor keeps the code's pages and files in one file in memory, and the rest, such as pipes, in its own heap.
// The host's processes that run the code are kept for use again, so their clocks do not go with it.
type tree struct {
	root int

	mu        sync.Mutex
	scanned   time.Time
	processes map[int]*member
	// ended is the CPU time of the processes that have gone.
	ended time.Duration
	// pages is the path of the file, through gVisor's descriptor.
	pages string
}

type member struct {
	cpu time.Duration
	// own is set for runsc's own programs. The others map nothing but the code's pages.
	own bool
}

// rescan is how long a new process may go unseen while the sandbox is busy.
const rescan = 20 * time.Millisecond

func newTree(root int) *tree { return &tree{root: root, processes: map[int]*member{}} }

func procDir(pid int) string { return "/proc/" + strconv.Itoa(pid) }

func (t *tree) cpu() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Only a process that runs can start another.
	if stirred := t.readClocks(); (stirred || t.pages == "") && time.Since(t.scanned) >= rescan {
		t.scan(t.root)
		t.scanned = time.Now()
		t.readClocks()
	}
	sum := t.ended
	for _, p := range t.processes {
		sum += p.cpu
	}
	return sum
}

// hold stops the processes that run the code, or lets them go on. gVisor's kernel stops with them, because
// the code can keep that busy too.
func (t *tree) hold(hold bool) {
	signal := unix.SIGCONT
	if hold {
		signal = unix.SIGSTOP
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.readClocks() // which drops those that have gone
	for pid := range t.processes {
		if pid != t.root {
			_ = unix.Kill(pid, signal)
		}
	}
}

// Read measures the sandbox.
func (t *tree) Read() (r meter.Reading, err error) {
	r.CPU = t.cpu()
	t.mu.Lock()
	defer t.mu.Unlock()
	for pid, p := range t.processes {
		if p.own {
			r.MemoryBytes += anonymousBytes(pid)
		}
	}
	var file unix.Stat_t
	if unix.Stat(t.pages, &file) == nil {
		r.MemoryBytes += file.Blocks * 512
	}
	r.HeldBytes = r.MemoryBytes
	return r, nil
}

// complete reports whether the file of pages is in sight, without which a reading means little.
func (t *tree) complete() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.scan(t.root)
	return t.pages != ""
}

func (t *tree) readClocks() (stirred bool) {
	const cpuClockSched = 2 // with the pid's complement, as clock_getcpuclockid(3) makes it
	for pid, p := range t.processes {
		var now unix.Timespec
		if unix.ClockGettime(int32(^pid<<3|cpuClockSched), &now) != nil || time.Duration(now.Nano()) < p.cpu {
			t.ended += p.cpu
			delete(t.processes, pid)
			continue
		}
		stirred = stirred || time.Duration(now.Nano()) > p.cpu
		p.cpu = time.Duration(now.Nano())
	}
	return stirred
}

func (t *tree) scan(pid int) {
	if t.processes[pid] == nil {
		t.processes[pid] = &member{}
	}
	// A process that runs the code has unmapped its arguments.
	if t.pages == "" {
		line, _ := os.ReadFile(procDir(pid) + "/cmdline")
		if t.processes[pid].own = len(bytes.Trim(line, "\x00")) > 0; bytes.HasPrefix(line, []byte("runsc-sandbox\x00")) {
			t.pages = findPages(pid)
		}
	}
	// A pattern that ended in "/children" would list each thread's whole directory.
	threads, _ := filepath.Glob(procDir(pid) + "/task/*")
	for _, thread := range threads {
		text, _ := os.ReadFile(thread + "/children")
		for word := range strings.FieldsSeq(string(text)) {
			if child, err := strconv.Atoi(word); err == nil {
				t.scan(child)
			}
		}
	}
}

func findPages(pid int) string {
	links, _ := filepath.Glob(procDir(pid) + "/fd/*")
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, "/memfd:runsc-memory") {
			return link
		}
	}
	return ""
}

// anonymousBytes is a process's resident memory, less what it maps of files.
func anonymousBytes(pid int) int64 {
	text, _ := os.ReadFile(procDir(pid) + "/statm")
	fields := strings.Fields(string(text))
	if len(fields) < 3 {
		return 0
	}
	resident, _ := strconv.ParseInt(fields[1], 10, 64)
	shared, _ := strconv.ParseInt(fields[2], 10, 64)
	return (resident - shared) * int64(os.Getpagesize())
}
