//go:build linux && (amd64 || arm64)

package native

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail"
	"github.com/brig-sandbox/brig/internal/provider"
)

// A process is the one command of a box.
type process struct {
	sandbox *jail.Sandbox
	stdin   *os.File
	copying sync.WaitGroup
}

func (b *box) Start(_ context.Context, cmd provider.Command) (_ provider.Process, err error) {
	program := jail.Program{
		Argv: cmd.Argv, Env: cmd.Env, Dir: cmp.Or(cmd.Dir, provider.WorkDir), CPU: cmd.CPU, Wall: cmd.Wall,
		Rlimits: map[int]uint64{unix.RLIMIT_STACK: uint64(b.limits.StackBytes), unix.RLIMIT_NOFILE: uint64(b.limits.OpenFiles)},
	}
	if b.limits.FileBytes > 0 {
		program.Rlimits[unix.RLIMIT_FSIZE] = uint64(b.limits.FileBytes)
	}
	for _, variable := range cmd.Env {
		if dirs, ok := strings.CutPrefix(variable, "PATH="); ok {
			program.Path = strings.SplitN(dirs, ":", 128)
		}
	}
	if cmd.Builtin {
		if program.Executable, err = self(); err != nil {
			return nil, refusal(err)
		}
	}
	wanted := []int{1, 2}
	if cmd.Stdin != nil {
		wanted = append(wanted, 0)
	} else {
		program.Redirects = []jail.Redirect{{FD: 0, Path: "/dev/null"}}
	}
	ends, err := execWithPipes(b.sandbox, program, wanted...)
	if err != nil {
		return nil, refusal(err)
	}

	p := &process{sandbox: b.sandbox, stdin: ends[0]}
	p.copying.Go(func() { drain(cmd.Stdout, ends[1]) })
	p.copying.Go(func() { drain(cmd.Stderr, ends[2]) })
	if cmd.Stdin != nil {
		go func() {
			_, _ = io.Copy(struct{ io.Writer }{p.stdin}, cmd.Stdin) // a program need not read all of its input
			p.stdin.Close()
		}()
	}
	return p, nil
}

// execWithPipes starts the program with a pipe on each of the wanted descriptors, and returns the other ends.
func execWithPipes(sandbox *jail.Sandbox, program jail.Program, wanted ...int) (ends [3]*os.File, err error) {
	defer func() {
		for _, end := range ends {
			if err != nil && end != nil {
				end.Close()
			}
		}
	}()
	program.Files = map[int]int{}
	for _, fd := range wanted {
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
		ends[fd], program.Files[fd] = os.NewFile(uintptr(ours), "pipe"), theirs
		// Only a pipe's owner may open it again, as /dev/stdout.
		uid, gid := sandbox.Owner()
		if err := errors.Join(flagErr, unix.Fchown(theirs, uid, gid)); err != nil {
			return ends, err
		}
	}
	return ends, sandbox.Exec(program)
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
	if p.stdin != nil {
		p.stdin.Close()
	}
	p.copying.Wait()
	if _, ok := errors.AsType[*jail.SetupError](err); ok {
		return provider.Exit{}, provider.NeverStarted{Err: refusal(err)}
	}
	return exitOf(ended), err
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
