//go:build linux && (amd64 || arm64)

package native

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail"
	"github.com/brig-sandbox/brig/internal/jail/script"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

//go:embed forkserver.py
var forkServer string

// A template is a Python interpreter that forks its children into jails.
type template struct {
	provider *Provider
	spec     provider.Spec
	pid      int
	socket   *os.File
	base     uintptr // where the server puts each script
	memory   func() int64
}

// Template starts a fork server. It needs root, to enter each jail, and cgroups, to meter what it forks.
func (p *Provider) Template(ctx context.Context, spec provider.Spec, cmd provider.Command, files []brig.File, source string) (provider.Template, error) {
	if groups := p.groups(); !jail.Privileged() || !groups.CPU() || !groups.Memory() || !groups.Processes() || spec.Root != nil {
		// The interpreter of an imported image is not trusted with root either.
		return nil, errors.ErrUnsupported
	}
	// An interpreter sizes its threads' stacks, and the kernel its address space, by the limit that it starts with.
	var stack unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_STACK, &stack) != nil || stack.Cur != uint64(spec.Limits.StackBytes) {
		return nil, errors.ErrUnsupported
	}
	loop, err := script.Callable()
	if err != nil {
		return nil, err
	}
	if loop, err = unix.FcntlInt(uintptr(loop), unix.F_DUPFD_CLOEXEC, 3); err != nil {
		return nil, err
	}
	loopFile := os.NewFile(uintptr(loop), "loop")
	defer loopFile.Close()
	ours, theirs, err := socketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	server := &exec.Cmd{
		Path: cmd.Argv[0], Args: cmd.Argv, Env: cmd.Env, Dir: provider.WorkDir,
		// Pipes, since Python fits its streams to what it finds at start, and children get pipes.
		Stdin: strings.NewReader(""), Stdout: cmd.Stdout, Stderr: cmd.Stderr,
		ExtraFiles: []*os.File{theirs, loopFile}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}, WaitDelay: time.Second,
	}
	err = p.startInJail(ctx, spec, server, append(slices.Clip(files), brig.File{Path: source, Text: forkServer}))
	if theirs.Close(); err != nil {
		ours.Close()
		return nil, err
	}
	p.background.Go(func() { _ = server.Wait() })

	var address [8]byte
	if err := readWithin(ctx, ours, address[:]); err != nil {
		ours.Close()
		_ = server.Process.Kill()
		return nil, fmt.Errorf("starting a template: %w", err)
	}
	t := &template{provider: p, spec: spec, pid: server.Process.Pid, socket: ours, base: uintptr(binary.NativeEndian.Uint64(address[:]))}
	t.memory = sync.OnceValue(t.resident)
	return t, nil
}

// startInJail gives the server the files that its children will have, and none of the host's others.
func (p *Provider) startInJail(ctx context.Context, spec provider.Spec, server *exec.Cmd, files []brig.File) error {
	js, err := p.describe(spec)
	if err != nil {
		return err
	}
	sandbox, err := jail.Start(js)
	if err != nil {
		return err
	}
	defer sandbox.Close()
	dir, err := sandbox.Dir()
	if err != nil {
		return err
	}
	defer dir.Close()
	b := &box{sandbox: sandbox, dir: dir}
	for _, f := range files {
		if err := b.WriteFile(ctx, f.Path, bytes.NewReader(f.Content()), 0o644); err != nil {
			return err
		}
	}
	return sandbox.StartPrivileged(server)
}

// socketPair returns a socket that Go polls, and a plain one for another process.
func socketPair(kind int) (ours, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	_, _ = unix.FcntlInt(uintptr(pair[0]), unix.F_SETFL, unix.O_NONBLOCK)
	return os.NewFile(uintptr(pair[0]), "socket"), os.NewFile(uintptr(pair[1]), "socket"), nil
}

// readWithin reads one message.
func readWithin(ctx context.Context, socket *os.File, message []byte) error {
	defer context.AfterFunc(ctx, func() { _ = socket.SetReadDeadline(time.Now()) })()
	_, err := socket.Read(message)
	return err
}

func (t *template) MemoryBytes() int64 { return t.memory() }

func (t *template) resident() int64 {
	statm, _ := os.ReadFile("/proc/" + strconv.Itoa(t.pid) + "/statm")
	var size, resident, shared int64
	_, _ = fmt.Sscan(string(statm), &size, &resident, &shared)
	return (resident - shared) * int64(os.Getpagesize())
}

func (t *template) Close() { t.socket.Close() }

// Fork builds a jail, and has the server fork a child into it.
func (t *template) Fork(ctx context.Context) (_ provider.Box, err error) {
	js, err := t.provider.describe(t.spec)
	if err != nil {
		return nil, err
	}
	js.Limits.Processes++ // process 2 stays, asleep
	sandbox, err := jail.Start(js)
	if err != nil {
		return nil, err
	}
	b := &forkedBox{box: box{provider: t.provider, sandbox: sandbox, limits: t.spec.Limits}}
	defer func() {
		if err != nil {
			b.Close()
		}
	}()
	var adoption *jail.Adoption
	b.ends, err = withPipes(sandbox, true, func(files map[int]int) (err error) {
		adoption, err = t.send(b, files)
		return err
	})
	if err != nil {
		return nil, err
	}
	var said [16]byte
	if err := readWithin(ctx, b.channel, said[:]); err != nil || said != [16]byte{ready} {
		return nil, errors.Join(err, adoption.Explain(said[:]))
	}
	return b, nil
}

// ready is the byte that an interpreter writes when it waits for its program.
const ready = 'R'

func (t *template) send(b *forkedBox, files map[int]int) (_ *jail.Adoption, err error) {
	var channel, outcome *os.File
	if b.channel, channel, err = socketPair(unix.SOCK_STREAM); err != nil {
		return nil, err
	}
	defer channel.Close()
	if b.outcome, outcome, err = socketPair(unix.SOCK_STREAM); err != nil {
		return nil, err
	}
	defer outcome.Close()
	files[3] = int(channel.Fd())
	adoption, err := b.sandbox.Adopt(t.base, jail.Program{Dir: provider.WorkDir, Files: files, Rlimits: rlimits(b.limits)})
	if err != nil {
		return nil, err
	}
	defer adoption.Close()
	conn, err := t.socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	rights := unix.UnixRights(append([]int{int(outcome.Fd())}, adoption.FDs...)...)
	waitErr := conn.Write(func(fd uintptr) bool {
		err = unix.Sendmsg(int(fd), adoption.Script, rights, nil, unix.MSG_NOSIGNAL)
		return !errors.Is(err, unix.EAGAIN)
	})
	return adoption, errors.Join(err, waitErr)
}
