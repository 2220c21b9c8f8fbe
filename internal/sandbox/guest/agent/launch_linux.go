package agent

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// firstPrivateFD lies above the descriptors that a command is given.
const firstPrivateFD = 4

// A cannotRun is the request's failure and not the agent's. The command ends with it, as in a shell.
type cannotRun struct {
	name string
	err  error
}

func (e *cannotRun) Error() string {
	if errors.Is(e.err, unix.ENOENT) {
		return fmt.Sprintf("%q: not found", e.name)
	}
	return fmt.Sprintf("%q: %v", e.name, e.err)
}

func (e *cannotRun) code() int {
	if errors.Is(e.err, unix.ENOENT) {
		return 127
	}
	return 126
}

// launch starts c's program with the given descriptors as its 0, 1 and so on.
func (a *agent) launch(c *command, spec *wire.Command, who identity, fds []int) error {
	dir := cmp.Or(spec.Dir, ".")
	program := "/proc/self/exe"
	if !spec.Builtin {
		a.chore(func() { program = lookPath(spec.Argv[0], spec.Env, dir) })
	}
	if program == "" {
		return &cannotRun{spec.Argv[0], unix.ENOENT}
	}
	var report [2]int
	if err := unix.Pipe2(report[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return err
	}
	reports := os.NewFile(uintptr(report[0]), "report")
	defer reports.Close()

	s := a.scriptFor(c, who, fds)
	s.add("chdir", unix.SYS_CHDIR, s.text(dir))
	s.add("unblocking signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, address(s, new(uint64)), 0, 8)
	s.add("exec", unix.SYS_EXECVE, s.text(program), s.texts(spec.Argv), s.texts(who.environment(spec.Env)))

	a.mu.Lock()
	pid, err := s.fork(report[1])
	if err == nil {
		c.pid, a.commands[c.id] = pid, c
		a.lastID = max(a.lastID, c.id)
	}
	a.mu.Unlock()
	unix.Close(report[1])
	if err != nil {
		return &cannotRun{spec.Argv[0], fmt.Errorf("cannot start another process: %w", err)}
	}
	var failed failure
	if err := binary.Read(reports, binary.NativeEndian, &failed); errors.Is(err, io.EOF) {
		return nil // exec closed the pipe
	} else if err != nil || int(failed.Step) >= len(s.steps) {
		return errors.New("the child's report is garbled")
	}
	switch what, errno := s.steps[failed.Step].what, syscall.Errno(failed.Errno); what {
	case "exec":
		return &cannotRun{spec.Argv[0], errno}
	case "chdir":
		return &cannotRun{dir, errno}
	default:
		return fmt.Errorf("%s: %w", what, errno)
	}
}

// scriptFor lists what parts a command from the agent, in order.
func (a *agent) scriptFor(c *command, who identity, fds []int) *script {
	s := &script{}
	s.add("starting a session", unix.SYS_SETSID)
	// The link goes first: /proc/self is writable only while dumpable, and then the code may look in.
	for _, fd := range []int{0, 1, a.link[0], a.link[1]} {
		s.add("closing the link", unix.SYS_CLOSE, uintptr(fd))
	}
	s.add("becoming dumpable", unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 1)
	s.add("", unix.SYS_OPENAT, 0, s.text("/proc/self/oom_score_adj"), unix.O_WRONLY)
	s.add("", unix.SYS_WRITE, 0, s.text("1000"), 4)
	if a.setup.Cgroup != "" {
		s.add("", unix.SYS_CLOSE, 0)
		s.add("opening the cgroup", unix.SYS_OPENAT, 0, s.text(a.setup.Cgroup+"/cgroup.procs"), unix.O_WRONLY)
		s.add("joining the cgroup", unix.SYS_WRITE, 0, s.text("0"), 1)
	}
	for to, from := range fds {
		s.add("passing descriptors", unix.SYS_DUP3, uintptr(from), uintptr(to))
	}
	for _, fd := range a.setup.PassOn {
		s.add("passing descriptors", unix.SYS_FCNTL, uintptr(fd), unix.F_SETFD, 0)
	}
	if c.terminal != nil {
		s.add("taking the terminal", unix.SYS_IOCTL, 0, unix.TIOCSCTTY, 0)
	}
	limit := func(what string, resource int, value int64) {
		if value > 0 {
			s.add(what, unix.SYS_PRLIMIT64, 0, uintptr(resource), address(s, &unix.Rlimit{Cur: uint64(value), Max: uint64(value)}))
		}
	}
	limit("", unix.RLIMIT_RSS, c.tag())
	if stack := uint64(a.setup.StackBytes); stack > 0 {
		// Contest programs raise their stack, and the memory limit bounds it. Only a privileged agent can
		// lift a hard limit that it inherited.
		var inherited unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_STACK, &inherited)
		s.add("limiting the stack", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_STACK, address(s, &unix.Rlimit{Cur: stack, Max: max(stack, inherited.Max)}))
		if inherited.Max != unix.RLIM_INFINITY {
			s.add("", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_STACK, address(s, &unix.Rlimit{Cur: stack, Max: unix.RLIM_INFINITY}))
		}
	}
	limit("limiting open files", unix.RLIMIT_NOFILE, a.setup.OpenFiles)
	limit("limiting file sizes", unix.RLIMIT_FSIZE, a.setup.FileBytes)
	limit("limiting processes", unix.RLIMIT_NPROC, a.setup.Processes)
	if forks := uint64(a.setup.Processes - 1); a.setup.ForksCountOnly {
		s.add("limiting processes", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NPROC, address(s, &unix.Rlimit{Cur: forks, Max: forks}))
	}
	s.add("forbidding core files", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_CORE, address(s, &unix.Rlimit{}))
	if a.setup.UID != 0 || a.setup.Writable {
		a.become(s, who)
	}
	s.add("forbidding new privileges", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	defaultAction := address(s, new([4]uint64))
	for signal := uintptr(1); signal <= 34; signal++ { // up to the C library's own, which posix_spawn leaves ignored
		s.add("", unix.SYS_RT_SIGACTION, signal, defaultAction, 0, 8)
	}
	return s
}

// lookPath returns the empty string if PATH has no such program.
func lookPath(name string, env []string, dir string) (program string) {
	if strings.Contains(name, "/") {
		return name
	}
	var search string
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = value
		}
	}
	for entry := range strings.SplitSeq(search, ":") {
		candidate := path.Join(entry, name)
		seenFromHere := candidate
		if !path.IsAbs(candidate) {
			seenFromHere = path.Join(dir, candidate)
		}
		if info, err := os.Stat(seenFromHere); err == nil && !info.IsDir() {
			if info.Mode()&0o111 != 0 {
				return candidate
			}
			program = cmp.Or(program, candidate) // exec will say why not
		}
	}
	return program
}
