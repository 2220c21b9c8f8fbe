//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/census"
	"github.com/brig-sandbox/brig/internal/jail/script"
	"github.com/brig-sandbox/brig/internal/jail/seccomp"
)

// An execution is the script that turns the parked process into the program.
type execution struct {
	*plan
	program Program
	passed  []int // the supervisor's descriptors, in the order sent
	// lastTry is the execve whose failure means that there is no such program.
	lastTry *script.Step
	retries int
}

// Exec starts the program, once. Unless that needs a tracer it does not wait for the sandbox to be built, and
// Wait reports what fails. The caller may close the program's Files when Exec returns.
func (s *Sandbox) Exec(program Program) error {
	var filter seccomp.Filter
	if s.needsTracer(program) {
		var err error
		if filter, err = s.follow(program); err != nil {
			return err
		}
	}
	s.mu.Lock()
	s.firstOnly = program.FirstProcessCPU
	s.mu.Unlock()
	e, err := s.launch.newExecution(program, filter)
	if err != nil {
		return &SetupError{Step: "prepare the program", Err: err}
	}
	if tamper != nil {
		tamper(e.Script)
	}
	s.execution = e
	return s.send(e.Link(), e.passed)
}

func (l *launch) newExecution(program Program, filter seccomp.Filter) (*execution, error) {
	if len(program.Argv) == 0 || hasNUL(program.Argv...) || hasNUL(program.Env...) || hasNUL(program.Dir) {
		return nil, errors.New("its command line is empty or holds a NUL byte")
	}
	e := l.startClocks(program)
	if program.Held {
		e.send(script.Value(e.Script, note{kind: noteHeld}), noteSize, l.timer)
	}
	executable := e.arrangeFiles()
	if program.Dir != "" {
		e.Call("chdir", program.Dir, unix.SYS_CHDIR, e.String(program.Dir))
	}
	e.redirect()
	e.limit(l)
	if filter != nil {
		e.addFilter(filter)
	}
	e.exec(executable)
	if len(e.passed) > maxPassed {
		return nil, fmt.Errorf("it has more than %d descriptors", maxPassed)
	}
	return e, nil
}

func (l *launch) startClocks(program Program) *execution {
	e := &execution{plan: &plan{script.New(script.SecondBase), maps.Clone(l.open)}, program: program}
	e.Call("read the clock", "", unix.SYS_CLOCK_GETTIME, unix.CLOCK_MONOTONIC, l.ended+unsafe.Offsetof(note{}.start))
	wall := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(program.Wall))}
	e.Call("set the wall-time limit", "", unix.SYS_TIMERFD_SETTIME, l.timer, 0, script.Value(e.Script, wall), 0)
	return e
}

// arrangeFiles moves everything above the numbers that the program is to have, and then each down to its
// own. All but those close at execve.
func (e *execution) arrangeFiles() (executable int) {
	targets := slices.Sorted(maps.Keys(e.program.Files))
	for _, target := range targets {
		e.passed = append(e.passed, e.program.Files[target])
	}
	if e.program.Executable != 0 {
		e.passed = append(e.passed, e.program.Executable)
	}
	received := make([]int, len(e.passed))
	for i := range received {
		received[i] = e.nextFD()
	}
	high := 1 + max(2, slices.Max(slices.Collect(maps.Keys(e.open))), slices.Max(append(targets, 0)))
	for _, r := range e.program.Redirects {
		high = max(high, r.FD+1)
	}
	e.dup(control, high, unix.O_CLOEXEC)
	e.ReportFD = high
	for i, fd := range received {
		e.dup(fd, high+1+i, unix.O_CLOEXEC)
	}
	e.Call("close descriptors", "", unix.SYS_CLOSE_RANGE, 0, uintptr(high-1), 0)
	maps.DeleteFunc(e.open, func(fd int, _ bool) bool { return fd < high })
	for i, target := range targets {
		e.dup(high+1+i, target, 0)
	}
	return high + len(received)
}

func (e *execution) redirect() {
	for _, r := range e.program.Redirects {
		if r.Path == "" {
			e.dup(r.From, r.FD, 0)
			continue
		}
		fd := e.openFile(r.Path, uintptr(r.Flags), 0o666)
		if int(fd) == r.FD {
			e.Call("arrange descriptors", "", unix.SYS_FCNTL, fd, unix.F_SETFD, 0)
		} else {
			e.dup(int(fd), r.FD, 0)
			e.close(fd)
		}
	}
}

var rlimitNames = map[int]string{
	unix.RLIMIT_STACK: "stack size", unix.RLIMIT_NOFILE: "open files", unix.RLIMIT_FSIZE: "file size",
	unix.RLIMIT_AS: "address space", unix.RLIMIT_NPROC: "processes", unix.RLIMIT_CORE: "core size",
}

func (e *execution) limit(l *launch) {
	limits := map[int]uint64{unix.RLIMIT_CORE: 0, unix.RLIMIT_RTPRIO: 0, unix.RLIMIT_NICE: 0}
	if cpu := e.program.CPU; cpu > 0 {
		limits[unix.RLIMIT_CPU] = uint64(cpu/time.Second) + 2
	}
	if n := l.spec.Limits.Processes; n > 0 && !l.spec.Cgroups.Processes() {
		limits[unix.RLIMIT_NPROC] = uint64(n)
		if !l.privileged {
			limits[unix.RLIMIT_NPROC]++ // process 1 has the same uid
		}
	}
	if l.spec.needsCensus() {
		limits[unix.RLIMIT_SIGPENDING] = census.MostSignals
	}
	maps.Copy(limits, e.program.Rlimits)
	for _, resource := range slices.Sorted(maps.Keys(limits)) {
		limit := unix.Rlimit{Cur: limits[resource], Max: limits[resource]}
		if resource == unix.RLIMIT_STACK && l.spec.GrowingStack {
			limit.Max = max(limit.Max, stackCeiling())
		}
		step := e.Call("set the limit on", rlimitNames[resource], unix.SYS_PRLIMIT64, 0, uintptr(resource), script.Value(e.Script, limit), 0)
		if resource == unix.RLIMIT_CPU || resource == unix.RLIMIT_NPROC || resource == unix.RLIMIT_SIGPENDING {
			step.OnErrno(unix.EPERM, script.Next) // the inherited limit is tighter still
		}
	}
}

// stackCeiling is the hard limit on the stack that sandboxes inherit. The first call lifts it, if this
// process may: a shell's "ulimit -s" lowers it too.
var stackCeiling = sync.OnceValue(func() uint64 {
	var own unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_STACK, &own) == nil && unix.Setrlimit(unix.RLIMIT_STACK, &unix.Rlimit{Cur: own.Cur, Max: unix.RLIM_INFINITY}) == nil {
		return unix.RLIM_INFINITY
	}
	return own.Max
})

// exec tries each place for the program. If the last fails it tells the supervisor, which sends the
// message for the program's stderr.
func (e *execution) exec(executable int) {
	name, argv, env := e.program.Argv[0], e.Strings(e.program.Argv), e.Strings(e.program.Env)
	places := []string{name}
	if len(e.program.Path) > 0 && !strings.Contains(name, "/") {
		places = nil
		for _, dir := range e.program.Path {
			places = append(places, path.Join(dir, name))
		}
	}
	if e.program.Executable != 0 {
		e.Call("execute", name, unix.SYS_EXECVEAT, uintptr(executable), e.String(""), argv, env, unix.AT_EMPTY_PATH)
		return
	}
	for _, place := range places {
		e.lastTry = e.Call("execute", place, unix.SYS_EXECVE, e.String(place), argv, env).OnError(script.Next)
	}
	e.send(e.lastTry.Report(), unsafe.Sizeof(script.Report{}))
	e.receiveInto("wait for the message", script.SecondBase+lastWordsOffset, script.MaxSize-lastWordsOffset, 0).
		OnMore(script.At(script.SecondBase + lastWordsOffset))
}

// lastWordsOffset leaves room, at the end of the second script's memory, for a third.
const lastWordsOffset = script.MaxSize - 8<<10

// retry is the script that tries execve again, or nil if that has been done enough. A file that was just
// written is "busy" for as long as a child of any other thread still holds its copy of the descriptor.
func (e *execution) retry() []byte {
	const pause, most = 500 * time.Microsecond, 10_000
	if e.retries++; e.retries > most {
		return nil
	}
	s := script.New(script.SecondBase + lastWordsOffset)
	again := script.At(uintptr(e.lastTry.ID()))
	s.Call("sleep", "", unix.SYS_NANOSLEEP, script.Value(s, unix.NsecToTimespec(int64(pause))), 0).Then(again).OnError(again)
	return s.Link()
}

// lastWords is the script that prints why execve failed, and exits.
func (e *execution) lastWords(errno unix.Errno) []byte {
	message, code := fmt.Sprintf("%.256q: %v\n", e.program.Argv[0], errno), 126
	if errno == unix.ENOENT {
		message, code = fmt.Sprintf("%.256q: not found in the sandbox\n", e.program.Argv[0]), 127
	}
	if e.program.ExecFailed != nil {
		message, code = e.program.ExecFailed(errno)
	}
	message = message[:min(len(message), 4096)]
	s := script.New(script.SecondBase + lastWordsOffset)
	s.Call("write", "", unix.SYS_WRITE, 2, s.String(message), uintptr(len(message))).OnError(script.Next)
	s.Call("exit", "", unix.SYS_EXIT_GROUP, uintptr(code))
	return s.Link()
}
