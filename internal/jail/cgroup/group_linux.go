package cgroup

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// prefix starts the name of every group.
const prefix = "brig-"

// Limits are those of a group. Zero is no limit.
type Limits struct{ MemoryBytes, Processes int64 }

// A Group is one cgroup in each of a Host's trees.
//
// Its owner holds a lock on each directory, which the kernel drops when the owner dies. That, and not a
// process id, tells Sweep whose it is.
type Group struct {
	mu       sync.Mutex // for Read beside Remove
	dirs     []dir
	counters map[string]int
	entrance []int
	limits   Limits
	kills    kills
	yielding bool
	spent    time.Duration // by the programs that had the group before
}

// A dir is an open, locked cgroup.
type dir struct {
	hierarchy
	path string
	fd   int
}

var serial atomic.Uint64

// New makes an empty group.
func (h *Host) New(limits Limits) (*Group, error) {
	g := &Group{limits: limits}
	if h == nil {
		return g, nil
	}
	name := fmt.Sprintf("%s%d-%x-%d", prefix, os.Getpid(), time.Now().UnixNano()&0xffffffff, serial.Add(1))
	for _, tree := range h.trees {
		d, err := create(tree, name)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("making a cgroup in %s: %w", tree.parent, err), g.Remove())
		}
		g.dirs = append(g.dirs, d)
	}
	if err := g.limit(limits); err != nil {
		return nil, errors.Join(err, g.Remove())
	}
	return g, nil
}

// create tries again where another process's Sweep took the directory before it could be locked.
func create(tree hierarchy, name string) (d dir, err error) {
	for attempt := range 10 {
		d = dir{hierarchy: tree, path: tree.parent + "/" + name + "-" + strconv.Itoa(attempt)}
		if err = unix.Mkdir(d.path, 0o711); err != nil { // not readable, so that other users cannot take the lock
			return d, err
		}
		if err = d.lock(); !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EWOULDBLOCK) && !errors.Is(err, unix.ENODEV) {
			break
		}
	}
	if err != nil {
		_ = unix.Rmdir(d.path)
	}
	return d, err
}

func (d *dir) lock() (err error) {
	if d.fd, err = unix.Open(d.path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	if err = unix.Flock(d.fd, unix.LOCK_EX|unix.LOCK_NB); err == nil {
		err = unix.Fstatat(d.fd, "cgroup.procs", new(unix.Stat_t), 0)
	}
	if err != nil {
		unix.Close(d.fd)
	}
	return err
}

func (g *Group) limit(l Limits) error {
	for _, d := range g.dirs {
		if d.pids && l.Processes > 0 {
			const most = 4 << 20 // PID_MAX_LIMIT
			if err := d.write("pids.max", min(l.Processes, most)); err != nil {
				return err
			}
		}
		if d.memory && l.MemoryBytes > 0 {
			if err := d.limitMemory(l.MemoryBytes); err != nil {
				return err
			}
		}
	}
	return nil
}

// limitMemory also forbids swapping, which would stretch the limit.
func (d dir) limitMemory(bytes int64) error {
	limit, swap := "memory.limit_in_bytes", "memory.swappiness"
	if d.v2 {
		limit, swap = "memory.max", "memory.swap.max"
	}
	if err := d.write(limit, bytes); err != nil {
		return err
	}
	if err := d.write(swap, 0); err != nil && !errors.Is(err, unix.ENOENT) { // a kernel without swap
		return err
	}
	return nil
}

func (d dir) write(name string, value int64) error {
	fd, err := unix.Openat(d.fd, name, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
		// Setting a memory limit gives up when a signal is pending, and Go sends itself many.
		for err = unix.EINTR; err == unix.EINTR; {
			_, err = unix.Write(fd, strconv.AppendInt(nil, value, 10))
		}
	}
	if err != nil {
		return &os.PathError{Op: "write", Path: filepath.Join(d.path, name), Err: err}
	}
	return nil
}

// Doors returns the group's own descriptors through which a process enters the group by itself: it writes "0" to each
// v1 one, and is cloned into the v2 one. Moving it from outside would wait some 10 ms for a kernel lock.
func (g *Group) Doors() (_ []int, err error) {
	if g.entrance == nil {
		g.entrance, err = g.doors()
	}
	return g.entrance, err
}

func (g *Group) doors() (fds []int, err error) {
	for _, d := range g.dirs {
		name, flags := "tasks", unix.O_WRONLY
		if d.v2 {
			name, flags = ".", unix.O_PATH
		}
		fd, err := unix.Openat(d.fd, name, flags|unix.O_CLOEXEC, 0)
		if err != nil {
			for _, fd := range fds {
				unix.Close(fd)
			}
			return nil, &os.PathError{Op: "open", Path: filepath.Join(d.path, name), Err: err}
		}
		fds = append(fds, fd)
	}
	return fds, nil
}

// Start starts an ordinary command inside the group. The thread that starts it ends, so the command must
// not rely on Pdeathsig.
func (g *Group) Start(cmd *exec.Cmd) error {
	return OnSpareThread(func() error { return g.startFromThisThread(cmd) })
}

// OnSpareThread runs f on a thread that then ends. It is never the first thread, which /proc/self describes
// and whose cgroup is charged for the whole process's memory.
func OnSpareThread(f func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			done <- f()
			return
		}
		defer runtime.UnlockOSThread()
		done <- OnSpareThread(f)
	}()
	return <-done
}

// startFromThisThread uses the rule of v1 that a child is born in its parent thread's cgroups.
func (g *Group) startFromThisThread(cmd *exec.Cmd) error {
	for _, d := range g.dirs {
		if d.v2 {
			if cmd.SysProcAttr == nil {
				cmd.SysProcAttr = &syscall.SysProcAttr{}
			}
			cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, d.fd
			continue
		}
		if err := d.write("tasks", 0); err != nil {
			return err
		}
		// If the way back is closed, the thread's end takes it out.
		defer func() { _ = os.WriteFile(filepath.Join(d.own, "tasks"), []byte("0"), 0) }()
	}
	return cmd.Start()
}
