//go:build linux && (amd64 || arm64)

package native

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

const (
	channelFD = 3
	// ready is the byte that an interpreter writes to its channel when it waits for its program.
	ready = 'R'
)

// A heldBox is a jail whose interpreter has started, and whose clocks have not.
type heldBox struct {
	box
	ends    pipes
	channel *os.File
}

// hold starts a jail, and in it the program that prepare returns.
func (p *Provider) hold(spec provider.Spec, prepare func(*box) (jail.Program, error)) (_ *heldBox, err error) {
	js, err := p.describe(spec)
	if err != nil {
		return nil, err
	}
	sandbox, err := jail.Start(js)
	if err != nil {
		return nil, err
	}
	b := &heldBox{box: box{provider: p, sandbox: sandbox, limits: spec.Limits}}
	defer func() {
		if err != nil {
			b.Close()
		}
	}()
	program, err := prepare(&b.box)
	if err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[1])
	_, _ = unix.FcntlInt(uintptr(pair[0]), unix.F_SETFL, unix.O_NONBLOCK)
	b.channel = os.NewFile(uintptr(pair[0]), "channel")
	b.ends, err = withPipes(sandbox, true, func(files map[int]int) error {
		maps.Copy(files, program.Files)
		files[channelFD] = pair[1]
		program.Files, program.Dir, program.Rlimits, program.Held = files, provider.WorkDir, rlimits(spec.Limits), true
		return sandbox.Exec(program)
	})
	return b, err
}

// within makes the channel's calls fail once ctx has ended, until stop is called.
func (b *heldBox) within(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = b.channel.SetDeadline(time.Now()) })
}

// await returns the box once its interpreter is ready, or else closes it. What has been printed goes to early,
// unless that is nil.
func (b *heldBox) await(ctx context.Context, early io.Writer, explain func(said []byte) error) (provider.Box, error) {
	stop := b.within(ctx)
	var said [16]byte
	n, err := b.channel.Read(said[:])
	if !stop() || n != 1 || said[0] != ready {
		b.Close()
		return nil, errors.Join(explain(said[:n]), ctx.Err(), err)
	}
	if early != nil {
		b.passPrinted(early)
	}
	return b, nil
}

// passPrinted passes on the start of what is waiting in stdout and stderr.
func (b *heldBox) passPrinted(to io.Writer) {
	for _, end := range b.ends[1:] {
		if raw, err := end.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				var printed [256]byte
				if n, _ := unix.Read(int(fd), printed[:]); n > 0 {
					_, _ = to.Write(printed[:n])
				}
			})
		}
	}
}

// Gone looks now, and is not closed later: nothing watches a box that waits.
func (b *heldBox) Gone() <-chan struct{} {
	var gone chan struct{}
	if raw, err := b.channel.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); n > 0 {
				gone = make(chan struct{})
				close(gone)
			}
		})
	}
	return gone
}

func (b *heldBox) Close() error {
	b.ends.close()
	b.channel.Close()
	return b.box.Close()
}

func (b *heldBox) Start(_ context.Context, cmd provider.Command) (provider.Process, error) {
	if err := b.sandbox.StartClocks(cmd.CPU, cmd.Wall); err != nil {
		return nil, refusal(err)
	}
	_, err := b.channel.WriteString(cmd.Resume)
	if b.channel.Close(); err != nil {
		return nil, refusal(err)
	}
	return newProcess(b.sandbox, b.ends, cmd), nil
}
