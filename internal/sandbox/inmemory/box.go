// Package inmemory is the box of the providers that have no operating system inside. Its files are in the
// supervisor's memory, and its commands are run by an embedded engine, which reaches them by host calls.
package inmemory

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail/brake"
	"github.com/brig-sandbox/brig/internal/jail/meter"
	"github.com/brig-sandbox/brig/internal/sandbox/hostcall"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// A Box is a provider.Box.
type Box struct {
	provider.NoCheckpoints
	provider.NoReach
	meter.Near
	spec   provider.Spec
	launch Launcher
	disk   *disk

	mu      sync.Mutex
	running map[*process]bool
	ended   meter.Reading // the sum of the commands that have ended
	closed  bool
	// stopped is a caller's doing, and held the brake's. The commands run while neither is set.
	stopped, held bool
	brake         brake.Brake
}

var _ provider.Box = (*Box)(nil)

// New returns an empty box.
func New(spec provider.Spec, launch Launcher) *Box {
	b := &Box{spec: spec, launch: launch, disk: newDisk(spec.Limits), running: map[*process]bool{}}
	b.brake.CPU = func() time.Duration { return b.readWithout(nil).CPU }
	b.brake.Hold = func(hold bool) { _ = b.pause(&b.held, hold) } // a thread of this process cannot be held
	return b
}

// onDisk does something to the disk, and gives its error the meaning that the engine looks for.
func (b *Box) onDisk(name string, do func(*disk) error) error {
	b.disk.mu.Lock()
	defer b.disk.mu.Unlock()
	return explain(name, do(b.disk))
}

func explain(name string, err error) error {
	errno, ok := errors.AsType[hostcall.Errno](err)
	if !ok {
		return err
	}
	switch errno {
	case errNoEntry:
		err = fs.ErrNotExist
	case errIsDir:
		err = provider.ErrNotRegular
	case errNotDir:
		err = provider.ErrNotDirectory
	case errNoSpace:
		err = provider.ErrDiskFull
	case errReadOnly:
		err = fs.ErrPermission
	case errExists, errNotEmpty:
		err = fs.ErrExist
	default:
		err = fs.ErrInvalid
	}
	return fmt.Errorf("%q: %w", name, err)
}

// WriteFile replaces a file only once all of its content has arrived.
func (b *Box) WriteFile(_ context.Context, name string, content io.Reader, mode fs.FileMode) error {
	data, err := io.ReadAll(io.LimitReader(content, b.spec.Limits.DiskBytes+1))
	if err != nil {
		return err
	}
	return b.onDisk(name, func(d *disk) error {
		at, _ := d.find(name, false)
		n, err := d.truncate(name, int64(len(data)), true)
		if err == nil {
			if n.data = data; n == at.node {
				mode = n.mode | mode&0o111
			}
			n.mode = mode.Perm()
		} else if n != nil && n != at.node {
			_ = d.remove(name, false) // made only now, and left empty
		}
		return err
	})
}

// Resolve has no links to follow.
func (b *Box) Resolve(_ context.Context, name string) (string, error) { return absolute(name), nil }

// ReadFile opens a file.
func (b *Box) ReadFile(ctx context.Context, name string) (io.ReadCloser, error) {
	info, err := b.Stat(ctx, name)
	if err == nil && info.Type != brig.RegularFile {
		err = explain(name, errIsDir)
	}
	if err != nil {
		return nil, err
	}
	return io.NopCloser(&fileReader{disk: b.disk, name: name}), nil
}

type fileReader struct {
	disk   *disk
	name   string
	offset int64
}

func (r *fileReader) Read(p []byte) (int, error) {
	reply, err := r.disk.do(hostcall.Call{Op: hostcall.ReadAt, Name: r.name, At: r.offset, Size: int64(len(p))})
	if r.offset += int64(len(reply.Data)); err == nil && len(reply.Data) == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return copy(p, reply.Data), explain(r.name, err)
}

// List returns a directory's entries.
func (b *Box) List(_ context.Context, name string) (entries []brig.FileInfo, err error) {
	err = b.onDisk(name, func(d *disk) error {
		at, err := d.existing(name)
		if err != nil {
			return err
		}
		if at.node.children == nil {
			return errNotDir
		}
		entries = make([]brig.FileInfo, 0, len(at.node.children))
		for _, child := range at.node.names() {
			entries = append(entries, at.node.children[child].info(child))
		}
		return nil
	})
	return entries, err
}

// Stat describes a file.
func (b *Box) Stat(_ context.Context, name string) (brig.FileInfo, error) {
	info, err := hostcall.Host(b.disk.do).Stat(name)
	return info, explain(name, err)
}

// MakeDir makes a directory and those above it.
func (b *Box) MakeDir(_ context.Context, name string) error {
	return b.onDisk(name, func(d *disk) error { return d.makeDir(name, true) })
}

// Move renames a file or a directory, and makes the new name's parents.
func (b *Box) Move(_ context.Context, from, to string) error {
	return b.onDisk(from, func(d *disk) error { return d.rename(from, to, true) })
}

// Remove deletes a file, or a directory with all that it holds.
func (b *Box) Remove(_ context.Context, name string) error {
	return b.onDisk(name, func(d *disk) error { return d.remove(name, true) })
}

// Read sums the commands, past and present.
func (b *Box) Read() (meter.Reading, error) {
	r := b.readWithout(nil)
	b.disk.mu.Lock()
	defer b.disk.mu.Unlock()
	r.HeldBytes = r.MemoryBytes + b.spec.Limits.DiskBytes - b.disk.free
	return r, nil
}

func (b *Box) readWithout(excluded *process) meter.Reading {
	b.mu.Lock()
	defer b.mu.Unlock()
	sum := b.ended
	for p := range b.running {
		if p != excluded && p.run != nil {
			sample := p.run.Sample()
			sum.CPU, sum.MemoryBytes = sum.CPU+sample.CPU, sum.MemoryBytes+sample.MemoryBytes
		}
	}
	return sum
}

// Yield lets other boxes go first for the CPU, or ends that.
func (b *Box) Yield(yield bool) { b.brake.Yield(yield) }

// pause sets one of the reasons for the commands to stand still.
func (b *Box) pause(reason *bool, value bool) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*reason = value
	for p := range b.running {
		if p.run != nil {
			err = errors.Join(err, p.run.Pause(b.stopped || b.held))
		}
	}
	return err
}

// SignalAll signals every command.
func (b *Box) SignalAll(_ context.Context, signal int) (err error) {
	const resume, stop = 18, 19
	if signal == stop || signal == resume {
		return b.pause(&b.stopped, signal == stop)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for p := range b.running {
		if p.run != nil {
			err = errors.Join(err, p.Signal(signal))
		}
	}
	return err
}

// Close kills the commands.
func (b *Box) Close() error {
	b.brake.Yield(false)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	for p := range b.running {
		if p.run != nil {
			p.run.Kill()
		}
	}
	return nil
}

// Source says that usage includes the engine's own.
func (*Box) Source() brig.UsageSource { return brig.FromSandbox }

// Ready has nothing to wait for.
func (*Box) Ready() error { return nil }

// Gone never is: its files outlast every command.
func (*Box) Gone() <-chan struct{} { return nil }
