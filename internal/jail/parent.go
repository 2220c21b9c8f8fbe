//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/jail/script"
	"github.com/brig-sandbox/brig/internal/jail/seccomp"
)

// A parent is a stub that holds what is the same for every sandbox with its mounts: the read-only part of
// the root, and the first stage of the filter. A sandbox's process 1 is a copy of it, and makes the rest anew.
//
// It hears only from the supervisor, never sees a request, and ends when its socket closes. Its copies are
// the supervisor's children and not its own, so they do not depend on it.
type parent struct {
	mounts []Mount  // the whole Spec's
	points []string // the directories that its root has for each sandbox's own mounts
	// proven says that a copy got as far as its program. Some hosts allow that only to a sandbox that is built whole.
	proven    atomic.Bool
	blueprint atomic.Pointer[blueprint]

	mu      sync.Mutex
	process *Sandbox // nil until it is first needed
	born    uint64   // the step whose report it sends with each copy
	sources sources
	retired bool
}

// errNoParent means that a sandbox has to be built whole.
var errNoParent = errors.New("its parent has ended")

// mountPoints returns the directories of the root that the mounts from the Store on cover. ok is false if those
// mounts would need anything else of the root.
func (spec *Spec) mountPoints() (points []string, ok bool) {
	store := spec.store()
	for _, m := range spec.Mounts[store:] {
		switch {
		case slices.ContainsFunc(points, func(point string) bool { return rootfs.Within(m.Target, point) }):
		case m.Kind != Store && m.Kind != Scratch && m.Kind != FileSystem,
			slices.ContainsFunc(spec.Mounts[:store], func(c Mount) bool { return rootfs.Within(m.Target, c.Target) }):
			return nil, false
		default:
			points = append(points, m.Target)
		}
	}
	return points, slices.Contains(spec.Mounts[store:], Proc) && !slices.ContainsFunc(spec.Mounts[:store], func(m Mount) bool {
		return m.Tree != 0 || m.Kind != Bind && m.Kind != Link && m.Kind != File && m.Kind != Directory
	})
}

// canInherit reports whether a parent can hold all that a launch would otherwise take from the host. A sandbox
// with an agent lasts too long to gain.
func (l *launch) canInherit() bool {
	leased := l.spec.HostUID == 0 && l.spec.HostGID == 0 && l.spec.InnerID != 0
	return leased && !l.spec.Agent && !l.spec.ShareSession && l.spec.Root == nil && l.spec.store() >= 0 && !l.networkFirst()
}

// writeParent lists a parent's steps, and returns the one that makes a copy.
func (l *launch) writeParent(points []string) (*script.Step, error) {
	l.offerToKiller()
	l.detach()
	l.enterNamespaces()
	store := l.spec.store()
	mounts := slices.Clone(l.spec.Mounts[:store])
	for _, point := range points {
		mounts = append(mounts, Mount{Kind: Directory, Target: point})
	}
	if !l.privileged {
		mounts = append(mounts, stash(l.spec.Mounts[store:])...)
	}
	_, err := l.buildRoot(mounts)
	l.pivot()
	l.resetSignals()
	first, _ := seccomp.Stages()
	l.addFilter(first)

	next, copied := l.Mark(new(script.Label)), new(script.Label)
	socket := l.receive("wait for a sandbox", 1)[0]
	args := script.CloneArgs{Flags: unix.CLONE_PARENT | unix.CLONE_NEWPID | unix.CLONE_PIDFD, PidFD: uint64(l.Space(4))}
	clone := l.Call("make a pid namespace", "", unix.SYS_CLONE3, script.Value(l.Script, args), unsafe.Sizeof(args)).OnZero(copied)
	pidfd := uintptr(l.nextFD())
	l.send(clone.Report(), unsafe.Sizeof(script.Report{}), pidfd)
	l.Call("close", "", unix.SYS_CLOSE_RANGE, socket, pidfd, 0).Then(next)

	// The copy lets go of the parent's socket before anything else.
	l.Mark(copied)
	l.dup(int(socket), control, 0)
	l.Call("close", "", unix.SYS_CLOSE, socket).Then(script.Boot)
	return clone, err
}

// start needs mu.
func (p *parent) start() error {
	s := newSandbox(Spec{Mounts: p.mounts})
	s.launch.plan, s.launch.uid, s.launch.gid = newPlan(script.New(script.Base)), os.Geteuid(), os.Getegid()
	p.process, p.sources = s, watchSources(p.mounts)
	stackCeiling()
	if err := s.spawn(0); err != nil { // a namespace's process 1 may not give its children away
		return err
	}
	clone, err := s.launch.writeParent(p.points)
	if err != nil {
		return err
	}
	p.born, s.polled = clone.ID(), poll(s.socket)
	return s.write(s.launch.Link(), nil)
}

// fork makes a process 1 that reads its script from the socket. A parent whose root is no longer what the
// host has is replaced first.
func (p *parent) fork(socket int) (pid, pidfd int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.retired {
		return 0, -1, errNoParent
	}
	if p.process != nil && p.sources.changed() {
		p.stop()
	}
	if p.process == nil {
		err = p.start()
	}
	if err == nil {
		pid, pidfd, err = p.ask(socket)
	}
	if err != nil {
		p.stop()
		return 0, -1, errors.Join(errNoParent, err)
	}
	return pid, pidfd, nil
}

func (p *parent) ask(socket int) (pid, pidfd int, err error) {
	if err := p.process.write([]byte{0}, []int{socket}); err != nil {
		return 0, -1, err
	}
	p.process.polled.await(time.Time{})
	var report script.Report
	var rights [64]byte
	size := 0
	for err = unix.EINTR; err == unix.EINTR; {
		_, size, _, _, err = unix.Recvmsg(p.process.socket, script.Memory(&report), rights[:], unix.MSG_CMSG_CLOEXEC)
	}
	_, fds := parseControl(rights[:max(size, 0)])
	if err != nil || report.ID != p.born || len(fds) != 1 {
		closeAll(fds...)
		return 0, -1, errors.Join(err, os.ErrProcessDone)
	}
	return int(report.Result), fds[0], nil
}

// stop needs mu. The next fork starts another process.
func (p *parent) stop() {
	if p.process != nil {
		p.process.Close()
		p.sources.close()
		p.process = nil
	}
}

func (p *parent) retire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stop()
	p.retired = true
}

var scripts = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// inherit sends everything ahead, so that the new process 1 never has to wait.
func (s *Sandbox) inherit() (err error) {
	l := s.launch
	if l.own = l.spec.Mounts[l.spec.store():]; l.privileged {
		l.own = slices.Clone(l.own)
	} else {
		l.own = fromStash(l.own)
	}
	for i, m := range l.own {
		if m.Kind != Bind || m.Tree != 0 || !l.privileged {
			continue
		}
		// Only the supervisor still sees the host's files.
		if l.own[i].Tree, err = unix.OpenTree(unix.AT_FDCWD, m.Source, m.treeFlags()); err != nil {
			return errors.Join(errNoParent, err)
		}
		defer unix.Close(l.own[i].Tree)
	}
	buffer := scripts.Get().(*[32 << 10]byte)
	defer scripts.Put(buffer)
	code, err := l.linkCopy(buffer[:0])
	if err != nil || len(code) > len(buffer) { // a longer script could fill the socket, which nobody reads yet
		return errors.Join(errNoParent, err)
	}
	theirs, err := s.connect()
	if err != nil {
		return err
	}
	if err := s.supply(code); err != nil {
		unix.Close(theirs)
		return err
	}
	s.Pid, s.pidfd, err = l.parent.fork(theirs)
	if unix.Close(theirs); err != nil {
		s.reapStray()
	}
	return err
}

// reapStray waits for a copy that its parent did not live to name. Its first note does, and it ends as if killed.
func (s *Sandbox) reapStray() {
	_ = unix.Shutdown(s.socket, unix.SHUT_WR)
	var rights [32]byte // room for the sender, and no descriptors
	n, size, _, _, err := unix.Recvmsg(s.socket, make([]byte, noteSize), rights[:], 0)
	if pid, _ := parseControl(rights[:max(size, 0)]); err == nil && n > 0 && pid > 0 {
		_, _ = unix.Wait4(pid, nil, 0, nil)
	}
}
