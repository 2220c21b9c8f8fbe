package agent

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// errNotRegular is the number that the host reads as provider.ErrNotRegular.
const errNotRegular = unix.EISDIR

// startChores starts the thread that touches files. Having one bounds the threads that can block, and
// lets a root agent follow the code's links with no more rights than the code has.
func (a *agent) startChores() error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		started <- errors.Join(actAs(a.setup.UID), a.overrideModes())
		for chore := range a.chores {
			chore()
		}
	}()
	return <-started
}

// actAs changes this thread's effective ids. The real ones stay, so the code cannot signal it.
func actAs(uid int) error {
	if uid == 0 {
		return nil
	}
	const same = ^uintptr(0)
	for _, call := range [][4]uintptr{
		{unix.SYS_SETGROUPS, 0, 0, 0},
		{unix.SYS_SETRESGID, same, uintptr(uid), same},
		{unix.SYS_SETRESUID, same, uintptr(uid), same},
	} {
		if _, _, errno := unix.RawSyscall(call[0], call[1], call[2], call[3]); errno != 0 {
			return fmt.Errorf("acting as user %d: %w", uid, errno)
		}
	}
	return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // a change of ids resets it
}

func (a *agent) chore(do func()) {
	done := make(chan struct{})
	a.chores <- func() { do(); close(done) }
	<-done
}

// A choreFile is read and written on the thread for files.
type choreFile struct {
	a *agent
	f *os.File
}

func (c choreFile) Read(p []byte) (n int, err error) {
	c.a.chore(func() { n, err = c.f.Read(p) })
	return n, err
}

func (c choreFile) Write(p []byte) (n int, err error) {
	if most := c.a.setup.DiskBytes; most > 0 && diskUsed()+int64(len(p)) > most {
		return 0, unix.ENOSPC // each of the file systems may have room, and their sum has none
	}
	c.a.chore(func() { n, err = c.f.Write(p) })
	return n, err
}

func (a *agent) readFile(s io.ReadWriteCloser, name string) {
	var f *os.File
	var err error
	a.chore(func() { f, err = openRegular(name) })
	if err != nil {
		_ = wire.Send(s, reply(err))
		return
	}
	defer a.chore(func() { f.Close() })
	go closeWhenAbandoned(s)
	if wire.Send(s, wire.Reply{}) == nil {
		_, _ = wire.SendData(s, choreFile{a, f}) // the host notices a missing End
	}
}

func closeWhenAbandoned(s io.ReadCloser) {
	_, _ = s.Read(make([]byte, 1))
	s.Close()
}

// openRegular refuses /proc, where a link of the code's could lead to the agent's own memory.
func openRegular(name string) (*os.File, error) {
	f, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	var system unix.Statfs_t
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || unix.Fstatfs(int(f.Fd()), &system) != nil || system.Type == unix.PROC_SUPER_MAGIC {
		f.Close()
		return nil, errNotRegular
	}
	return f, nil
}

// list sends a directory in batches, so that its size is not the agent's.
func (a *agent) list(s io.ReadWriteCloser, name string) (err error) {
	var dir *os.File
	a.chore(func() { dir, err = os.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0) })
	if err != nil {
		return err
	}
	defer dir.Close()
	go closeWhenAbandoned(s)
	for err == nil {
		var infos []fs.FileInfo
		a.chore(func() { infos, err = dir.Readdir(256) })
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = wire.Send(s, wire.Reply{Entries: describe(infos...), More: true})
		}
	}
	return err
}

// alter does the operations that need nothing but names.
func alter(req wire.Request) wire.Reply {
	if req.Op == wire.MakeDir {
		return reply(os.MkdirAll(req.Path, 0o755))
	}
	info, err := os.Lstat(req.Path)
	switch {
	case err != nil:
		return reply(err)
	case req.Op == wire.Stat:
		return wire.Reply{Entries: describe(info)}
	case req.Op == wire.Remove:
		return reply(os.RemoveAll(req.Path))
	}
	if err := os.MkdirAll(path.Dir(req.To), 0o755); err != nil {
		return reply(err)
	}
	return reply(move(req.Path, req.To))
}

func describe(infos ...fs.FileInfo) []brig.FileInfo {
	entries := make([]brig.FileInfo, len(infos))
	for i, info := range infos {
		e := brig.FileInfo{Name: info.Name(), Type: brig.OtherFile, Size: info.Size(), Mode: uint32(info.Mode().Perm())}
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			e.Owner = fmt.Sprintf("%d:%d", stat.Uid, stat.Gid)
		}
		// JSON has no way to write the other years, which the code is free to set.
		if t := info.ModTime().UTC(); t.Year() >= 0 && t.Year() <= 9999 {
			e.Modified = t
		}
		switch info.Mode().Type() {
		case 0:
			e.Type = brig.RegularFile
		case fs.ModeDir:
			e.Type = brig.Directory
		case fs.ModeSymlink:
			e.Type = brig.Symlink
		}
		entries[i] = e
	}
	return entries
}

func (a *agent) diskFull() bool {
	var system unix.Statfs_t
	if unix.Statfs(a.setup.WorkDir, &system) != nil || system.Blocks == 0 {
		return false
	}
	var unusable uint64
	if system.Type == unix.OVERLAYFS_SUPER_MAGIC {
		unusable = min(256, system.Blocks/64) // ext4 refuses a large write while a few blocks are left
	}
	return system.Bavail <= unusable || (system.Files > 0 && system.Ffree == 0)
}
