//go:build amd64 || arm64

package census

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/seccomp"
	"github.com/brig-sandbox/brig/internal/jail/tracer"
)

// A maker is a call that makes room for memory which a survey may not find.
type maker struct {
	call uint32
	when seccomp.All
	// count is called before the call, which may yet fail. It does without mu, so no survey holds the call up.
	count func(c *Census, args [6]uint64)
}

var makers = append([]maker{
	{call: unix.SYS_PIPE2, count: pipeMade},
	{call: unix.SYS_FCNTL, when: seccomp.Equal(1, unix.F_SETPIPE_SZ), count: pipeResized},
	{call: unix.SYS_MKNODAT, when: isFIFO(2), count: namedPipeMade},
	{call: unix.SYS_INOTIFY_INIT1, count: inotifyMade},
	{call: unix.SYS_INOTIFY_ADD_WATCH, count: func(c *Census, _ [6]uint64) { c.passage.add(markBytes) }},
	{call: unix.SYS_EPOLL_CTL, when: seccomp.Equal(1, unix.EPOLL_CTL_ADD), count: func(c *Census, _ [6]uint64) { c.passage.add(watchBytes) }},
	{call: unix.SYS_SENDFILE, count: func(c *Census, _ [6]uint64) { c.pins.add() }},
}, olderCalls...)

func isFIFO(arg int) seccomp.All { return seccomp.Bits(arg, unix.S_IFMT, unix.S_IFIFO) }

func pipeMade(c *Census, _ [6]uint64)      { c.passage.add(newPipeBytes()) }
func namedPipeMade(c *Census, _ [6]uint64) { c.passage.named.Add(newPipeBytes()) }
func inotifyMade(c *Census, _ [6]uint64)   { c.passage.add(eventsBytes()) }

// pipeResized allows for the kernel's rounding up to a power of two.
func pipeResized(c *Census, args [6]uint64) {
	c.passage.add(min(2*int64(uint32(args[2])), setting("fs/pipe-max-size", 1<<20)))
}

// Exceptions are the calls that a Census must see, and those whose memory it could not count.
func Exceptions() []seccomp.Exception {
	const (
		futexHash = 78 // PR_FUTEX_HASH
		listener  = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
		oneTable  = "only the descriptors that a process's threads share can be looked at"
		peak      = "a process's peak goes with its memory"
		filter    = "a filter takes memory that /proc does not show"
	)
	absent, invalid := seccomp.Refuse(unix.ENOSYS), seccomp.Refuse(unix.EINVAL)
	bits, equal := seccomp.Bits, seccomp.Equal
	exceptions := []seccomp.Exception{
		{Call: unix.SYS_MMAP, When: bits(3, unix.MAP_SHARED, unix.MAP_SHARED), Action: seccomp.Trace, Why: "shared pages stay after they leave every page table"},
		{Call: unix.SYS_EXIT, Action: seccomp.Trace, Why: peak},
		{Call: unix.SYS_EXIT_GROUP, Action: seccomp.Trace, Why: peak},
		{Call: unix.SYS_EXECVE, Action: seccomp.Trace, Why: peak},
		{Call: unix.SYS_EXECVEAT, Action: seccomp.Trace, Why: peak},
		{Call: unix.SYS_SECCOMP, When: bits(1, listener, listener), Action: invalid, Why: "a listener could let a call past the tracer"},
		{Call: unix.SYS_SECCOMP, When: equal(0, unix.SECCOMP_SET_MODE_FILTER), Action: seccomp.Trace, Why: filter},
		{Call: unix.SYS_PRCTL, When: equal(0, unix.PR_SET_SECCOMP), Action: seccomp.Trace, Why: filter},
		{Call: unix.SYS_PRCTL, When: equal(0, futexHash), Action: invalid, Why: "the caller chooses the table's size"},
		{Call: unix.SYS_MEMFD_CREATE, Action: absent, Why: "nothing shows the size of one that is only mapped; programs turn to /dev/shm"},
		{Call: unix.SYS_LANDLOCK_CREATE_RULESET, Action: absent, Why: "nothing shows the size of its rules"},
		{Call: unix.SYS_IO_URING_SETUP, Action: absent, Why: "it holds files without a descriptor"},
		{Call: unix.SYS_SPLICE, Action: invalid, Why: "each byte that it puts in a socket can keep a page; programs turn to read and write"},
		{Call: unix.SYS_FCNTL, When: equal(1, unix.F_OFD_SETLK, unix.F_OFD_SETLKW), Action: invalid, Why: "these locks outlast their descriptor"},
		{Call: unix.SYS_CLONE, When: bits(0, unix.CLONE_THREAD|unix.CLONE_FILES, unix.CLONE_THREAD), Action: invalid, Why: oneTable},
		{Call: unix.SYS_UNSHARE, When: bits(0, unix.CLONE_FILES, unix.CLONE_FILES), Action: seccomp.Refuse(unix.EPERM), Why: oneTable},
		{Call: unix.SYS_CLOSE_RANGE, When: bits(2, unix.CLOSE_RANGE_UNSHARE, unix.CLOSE_RANGE_UNSHARE), Action: invalid, Why: oneTable},
		{
			Call: unix.SYS_SETSOCKOPT, When: slices.Concat(equal(1, unix.SOL_SOCKET), equal(2, unix.SO_SNDBUF, unix.SO_RCVBUF)), Action: seccomp.Ignore,
			Why: "a closed socket's buffer is taken to be of the usual size",
		},
	}
	for _, m := range makers {
		exceptions = append(exceptions, seccomp.Exception{Call: m.call, When: m.when, Action: seccomp.Trace, Why: "what it makes can be held without a descriptor"})
	}
	return exceptions
}

// MostSignals is the RLIMIT_SIGPENDING that keeps queued signals and timers to a megabyte or two.
const MostSignals = 4096

// See is the tracer's hook.
func (c *Census) See(call tracer.Call) func(result uint64) {
	switch call.Number {
	case unix.SYS_MMAP:
		return func(address uint64) {
			c.work(func() {
				if c.shared.add(call, address) && c.shared.bytes() > c.limit() {
					c.sample()
				}
			})
		}
	case unix.SYS_SECCOMP, unix.SYS_PRCTL:
		return func(uint64) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.filters += filterBytes
		}
	case unix.SYS_EXIT, unix.SYS_EXIT_GROUP, unix.SYS_EXECVE, unix.SYS_EXECVEAT:
		// The last look at a process, so that one that ends between two samples is judged like one that was caught.
		c.work(func() {
			p := readProcess(call.Thread)
			if c.mostMapped = max(c.mostMapped, p.mapped); c.peakedFarOver(p) || c.due(c.Tracer.CPU()) {
				c.sample()
			}
		})
	}
	if i := slices.IndexFunc(makers, func(m maker) bool { return uint64(m.call) == call.Number }); i >= 0 {
		makers[i].count(c, call.Args)
	}
	return nil
}
