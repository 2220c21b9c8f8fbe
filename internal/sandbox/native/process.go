//go:build linux && (amd64 || arm64)

package native

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail"
	"github.com/brig-sandbox/brig/internal/jail/script"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// A process is the one command of a box.
type process struct {
	provider.NoTerminal
	sandbox *jail.Sandbox
	stdin   *os.File
	copying sync.WaitGroup
	// overflowed is set where the program is joined to another, and its output does not pass through brig.
	overflowed func() bool
}

func (b *box) Start(ctx context.Context, cmd provider.Command) (_ provider.Process, err error) {
	program := jail.Program{
		Argv: cmd.Argv, Env: cmd.Env, Path: searchPath(cmd.Env), Dir: cmp.Or(cmd.Dir, provider.WorkDir), CPU: cmd.CPU, Wall: cmd.Wall, Rlimits: rlimits(b.limits),
	}
	if cmd.Builtin {
		if program.Executable, err = b.provider.executable(b.root); err != nil {
			return nil, refusal(err)
		}
	}
	program.Files = map[int]int{}
	var joined []int
	var setup int64
	if cmd.Side != nil {
		if joined, setup, err = b.join(ctx, cmd.Side); err != nil {
			return nil, refusal(err)
		}
	}
	switch {
	case joined != nil:
		defer unix.Close(joined[0])
		defer unix.Close(joined[1])
		program.Files[0], program.Files[1], cmd.Stdin = joined[0], joined[1], nil
	case cmd.Stdin == nil:
		program.Redirects = []jail.Redirect{{FD: 0, Path: "/dev/null"}}
	case cmd.StdinFile:
		input, err := inputFile(cmd.Stdin)
		if err != nil {
			return nil, refusal(err)
		}
		defer unix.Close(input)
		program.Files[0], cmd.Stdin = input, nil
	}
	ends, err := withPipes(b.sandbox, cmd.Stdin != nil, func(files map[int]int) error {
		maps.Copy(files, program.Files)
		program.Files = files
		return b.sandbox.Exec(program)
	})
	if err != nil {
		return nil, refusal(err)
	}
	if joined == nil {
		return newProcess(b.sandbox, ends, cmd), nil
	}
	side := cmd.Side
	cmd.Side = nil
	p := newProcess(b.sandbox, ends, cmd)
	p.overflowed = p.watchOutput(side, setup)
	return p, nil
}

func searchPath(env []string) (path []string) {
	for _, variable := range env {
		if dirs, ok := strings.CutPrefix(variable, "PATH="); ok {
			path = strings.SplitN(dirs, ":", 128)
		}
	}
	return path
}

// inputFile returns a file of the input, opened only for reading: before Linux 6.7 a sealed file that is open
// for writing cannot be mapped as shared.
func inputFile(input io.Reader) (int, error) {
	sealed, err := script.Seal("stdin", input, 0o444)
	if err != nil {
		return -1, err
	}
	defer unix.Close(sealed)
	return unix.Open("/proc/self/fd/"+strconv.Itoa(sealed), unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

func rlimits(l brig.Limits) map[int]uint64 {
	limits := map[int]uint64{unix.RLIMIT_STACK: uint64(l.StackBytes), unix.RLIMIT_NOFILE: uint64(l.OpenFiles)}
	if l.FileBytes > 0 {
		limits[unix.RLIMIT_FSIZE] = uint64(l.FileBytes)
	}
	return limits
}

func newProcess(sandbox *jail.Sandbox, ends pipes, cmd provider.Command) *process {
	p := &process{sandbox: sandbox, stdin: ends[0]}
	if cmd.Waits != nil {
		cmd.Waits(sandbox.Waits())
	}
	p.copying.Go(func() {
		if drain(cmd.Stdout, ends[1]); cmd.Side != nil {
			cmd.Side.HangUp()
		}
	})
	p.copying.Go(func() { drain(cmd.Stderr, ends[2]) })
	if cmd.Stdin == nil {
		p.stdin.Close()
		return p
	}
	go func() {
		if cmd.Shortcut != nil {
			cmd.Shortcut(p.tryWrite)
		}
		_, _ = io.Copy(struct{ io.Writer }{p.stdin}, cmd.Stdin) // a program need not read all of its input
		p.stdin.Close()
	}()
	return p
}

func (p *process) tryWrite(data []byte) (n int) {
	if raw, err := p.stdin.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = unix.Write(int(fd), data) }) // our end does not block
	}
	return max(n, 0)
}

// pipes are our ends of a program's stdin, stdout and stderr. The first may be nil.
type pipes [3]*os.File

func (ends pipes) close() {
	for _, end := range ends {
		end.Close()
	}
}

// withPipes makes the pipes, and lends the program's ends to give.
func withPipes(sandbox *jail.Sandbox, stdin bool, give func(files map[int]int) error) (ends pipes, err error) {
	defer func() {
		if err != nil {
			ends.close()
		}
	}()
	files := map[int]int{}
	for fd := range ends {
		if fd == 0 && !stdin {
			continue
		}
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
			return ends, err
		}
		ours, theirs := pipe[0], pipe[1]
		if fd == 0 {
			ours, theirs = theirs, ours
		}
		defer unix.Close(theirs)
		_, flagErr := unix.FcntlInt(uintptr(ours), unix.F_SETFL, unix.O_NONBLOCK)
		ends[fd], files[fd] = os.NewFile(uintptr(ours), "pipe"), theirs
		// Only a pipe's owner may open it again, as /dev/stdout.
		uid, gid := sandbox.Owner()
		if err := errors.Join(flagErr, unix.Fchown(theirs, uid, gid)); err != nil {
			return ends, err
		}
	}
	return ends, give(files)
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// drain copies a pipe to its end, also after the writer has failed, so that the program never blocks on it.
func drain(to io.Writer, pipe *os.File) {
	defer pipe.Close()
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	for {
		n, err := pipe.Read(buffer[:])
		if err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			to = io.Discard
		}
	}
}

func (p *process) Signal(signal int) error {
	if unix.Signal(signal) == unix.SIGKILL {
		p.Kill()
		return nil
	}
	return p.sandbox.Signal(unix.Signal(signal))
}

func (p *process) Kill() { p.sandbox.Kill() }

func (p *process) Wait() (provider.Exit, error) {
	ended, err := p.sandbox.Wait()
	exit := exitOf(ended)
	if p.overflowed != nil && p.overflowed() {
		exit.Hit = append(exit.Hit, brig.LimitOutput)
	}
	p.stdin.Close()
	p.copying.Wait()
	if _, ok := errors.AsType[*jail.SetupError](err); ok {
		return provider.Exit{}, provider.NeverStarted{Err: refusal(err)}
	}
	return exit, err
}

func exitOf(e jail.Exit) provider.Exit {
	exit := provider.Exit{Usage: brig.Usage{CPU: e.CPU, Wall: e.Wall, MemoryBytes: e.MemoryBytes, Source: brig.FromProgram}}
	if e.Status.Signaled() {
		exit.Signal = int(e.Status.Signal())
	} else {
		exit.Code = e.Status.ExitStatus()
	}
	for limit, hit := range map[brig.Limit]bool{
		brig.LimitCPU: e.OutOfCPU, brig.LimitWall: e.OutOfWall, brig.LimitMemory: e.OutOfMemory,
		brig.LimitProcesses: e.OutOfProcesses, brig.LimitDisk: e.OutOfDisk,
	} {
		if hit {
			exit.Hit = append(exit.Hit, limit)
		}
	}
	return exit
}

func (*process) ID() uint32 { return 0 }
