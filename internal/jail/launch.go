//go:build linux && (amd64 || arm64)

package jail

import (
	"fmt"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/jail/script"
	"github.com/brig-sandbox/brig/internal/jail/seccomp"
)

// A launch is the script that builds one sandbox.
type launch struct {
	layout
	spec       *Spec
	privileged bool
	uid, gid   int // on the host

	parent  *parent  // if set, what process 1 is a copy of
	own     []Mount  // what the parent's root lacks
	network *network // if set, the namespace that the supervisor makes and sends
}

// A layout is the script, and what the supervisor has to know of it.
type layout struct {
	*plan
	// It gets back the WorkDir if there is one, /proc, and for a census these directories and files.
	tmpfs, ipc int
	ended      uintptr // the note that process 1 sends last
	timer      uintptr
	// reapFrom and reapTo span the steps that process 1 takes while the program may be running.
	reapFrom, reapTo uint64
	ids              []idPlace
}

// write lists the steps. Any that fails ends the sandbox before the program exists.
func (l *launch) write() error {
	// Process 1, with every capability it needs.
	if l.parent == nil {
		l.Grow(40 << 10)
		l.offerToKiller()
	} else {
		l.Grow(20 << 10)
	}
	l.detach()
	l.enterNamespaces()
	if l.networkFirst() {
		l.enterNetwork()
	}
	if err := l.enterRoot(); err != nil {
		return err
	}
	if !l.networkFirst() {
		l.enterNetwork()
	}
	children := l.prepareToWait()
	doors, program := l.fork()
	l.reap(children, doors)

	// Process 2, on its way to becoming the program.
	l.Mark(program)
	l.joinCgroups(doors)
	l.becomeUser()
	l.dropCapabilities()
	l.resetSignals()
	l.loadFilter()
	l.park()
	return nil
}

func (l *launch) link() ([]byte, error) {
	l.plan = newPlan(script.New(script.Base))
	if err := l.write(); err != nil {
		return nil, err
	}
	if tamper != nil {
		tamper(l.Script)
	}
	return l.Link(), nil
}

func (l *launch) enterRoot() error {
	if l.parent != nil {
		b, err := l.completeRoot()
		if b.sendHandles(); !l.privileged {
			l.leaveParentsUsers()
		}
		return err
	}
	b, err := l.buildRoot(l.spec.Mounts)
	b.sendHandles()
	l.pivot()
	return err
}

// enterStub is the short script that runs in the supervisor's memory. It ends by executing the stub, with
// the control socket as its only descriptor and an empty environment.
func (l *launch) enterStub(s *script.Script, socket, stub int) {
	p := newPlan(s)
	p.ReportFD = socket
	p.dup(socket, control, 0)
	p.ReportFD = control
	if !l.privileged {
		// The ids have to be mapped, and the capabilities made ambient, for those to last through execve.
		p.Call("close descriptors", "", unix.SYS_CLOSE_RANGE, 1, 1, 0) // frees a number that can be foreseen
		l.mapIDs(p)
		const needed = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_NET_ADMIN | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_KILL
		p.setCapabilities(needed, needed)
		for _, c := range []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, unix.CAP_KILL} {
			p.prctl("keep capabilities", unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, c)
		}
	}
	p.Call("close descriptors", "", unix.SYS_CLOSE_RANGE, 1, 1<<32-1, unix.CLOSE_RANGE_CLOEXEC)
	p.Call("execute the sandbox's init", "", unix.SYS_EXECVEAT, uintptr(stub), p.String(""),
		p.Strings([]string{"brig-init"}), p.Strings(nil), unix.AT_EMPTY_PATH)
}

// mapIDs gives a new user namespace its one user and group. Neither is the host's root.
func (l *launch) mapIDs(p *plan) {
	innerUID, innerGID := l.uid, l.gid
	if l.spec.Root != nil {
		innerUID, innerGID = 0, 0
	} else if l.spec.InnerID != 0 {
		innerUID, innerGID = l.spec.InnerID, l.spec.InnerID
	}
	p.writeFile("/proc/self/setgroups", "deny", 0)
	users := p.writeFile("/proc/self/uid_map", fmt.Sprintf("%*d %*d 1", idWidth, innerUID, idWidth, l.uid), 0)
	groups := p.writeFile("/proc/self/gid_map", fmt.Sprintf("%*d %*d 1", idWidth, innerGID, idWidth, l.gid), 0)
	l.ids = append(l.ids, idPlace{users + idWidth + 1, true}, idPlace{groups + idWidth + 1, true})
}

func (l *launch) detach() {
	if l.privileged {
		// A setuid supervisor's caller could otherwise stop process 1, and the wall-time limit with it.
		l.Call("take root's real user id", "", unix.SYS_SETRESUID, 0, 0, 0)
	}
	l.prctl("forbid tracing", unix.PR_SET_DUMPABLE, 0)
	if l.spec.ShareSession {
		l.Call("start a process group", "", unix.SYS_SETPGID, 0, 0)
	} else {
		l.Call("start a session", "", unix.SYS_SETSID)
	}
}

func (l *launch) enterNamespaces() {
	l.Call("make namespaces", "", unix.SYS_UNSHARE, unix.CLONE_NEWNS|unix.CLONE_NEWIPC|unix.CLONE_NEWUTS)
	l.Call("set the host name", "", unix.SYS_SETHOSTNAME, l.String(rootfs.Hostname), uintptr(len(rootfs.Hostname)))
	l.Call("clear the domain name", "", unix.SYS_SETDOMAINNAME, l.String(""), 0)
}

// fork starts process 2 in the same memory, so that it can fill in the note that process 1 will send.
func (l *launch) fork() (doors []uintptr, program *script.Label) {
	args := script.CloneArgs{Flags: unix.CLONE_VM, ExitSignal: uint64(unix.SIGCHLD)}
	if v1, v2 := l.spec.Cgroups.Shape(); v2 {
		doors = l.receive("receive the cgroup", v1+1)
		args.Flags, args.Cgroup = args.Flags|unix.CLONE_INTO_CGROUP, uint64(doors[v1])
	} else {
		doors = l.receive("receive the cgroup", v1)
	}
	program = new(script.Label)
	l.Call("start the program's process", "", unix.SYS_CLONE3, script.Value(l.Script, args), unsafe.Sizeof(args)).
		Expect(programPID).OnZero(program)
	return doors, program
}

func (l *launch) joinCgroups(doors []uintptr) {
	v1, _ := l.spec.Cgroups.Shape()
	for _, door := range doors[:v1] {
		l.Call("join the cgroup", "", unix.SYS_WRITE, door, l.String("0"), 1)
	}
	l.close(doors...)
	l.Call("make a cgroup namespace", "", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
}

// becomeUser leaves root. The user namespace comes last, so it owns none of the other namespaces, and even
// with every capability in it the program could not change its mounts or its network.
func (l *launch) becomeUser() {
	if !l.privileged {
		return
	}
	if l.spec.Root != nil {
		l.becomeInnerRoot()
		return
	}
	l.takeIDs()
	if l.spec.InnerID == 0 {
		// A new uid brings back fs.suid_dumpable, and this memory is also process 1's.
		l.prctl("forbid tracing", unix.PR_SET_DUMPABLE, 0)
		return
	}
	l.Call("make a user namespace", "", unix.SYS_UNSHARE, unix.CLONE_NEWUSER)
	// Only a dumpable process owns its uid_map. No other process has this uid yet.
	l.prctl("own /proc/self", unix.PR_SET_DUMPABLE, 1)
	l.mapIDs(l.plan)
	l.prctl("forbid tracing", unix.PR_SET_DUMPABLE, 0)
}

// takeIDs changes user and group, and keeps the capabilities for now.
func (l *launch) takeIDs() {
	const keepCapabilities = 1 << 2 // SECBIT_NO_SETUID_FIXUP; some systems allow user namespaces only to the capable
	uid, gid := uintptr(l.uid), uintptr(l.gid)
	l.prctl("keep capabilities", unix.PR_SET_SECUREBITS, keepCapabilities)
	// Groups go first: once the uid changes we may no longer clear them.
	l.Call("clear the groups", "", unix.SYS_SETGROUPS, 0, 0)
	l.withID(l.Call("take the sandbox's group id", "", unix.SYS_SETRESGID, gid, gid, gid), 0, 1, 2)
	l.withID(l.Call("take the sandbox's user id", "", unix.SYS_SETRESUID, uid, uid, uid), 0, 1, 2)
	l.prctl("stop keeping capabilities", unix.PR_SET_SECUREBITS, 0)
}

func (l *launch) dropCapabilities() {
	// The kernel says EINVAL past the last capability that it knows.
	done := new(script.Label)
	kept := l.keptCapabilities()
	for c := range uintptr(unix.CAP_LAST_CAP + 8) {
		if kept>>c&1 == 0 {
			l.prctl("empty the bounding set", unix.PR_CAPBSET_DROP, c).OnErrno(unix.EINVAL, done)
		}
	}
	l.Mark(done)
	l.setCapabilities(kept, 0)
	l.prctl("forbid new privileges", unix.PR_SET_NO_NEW_PRIVS, 1)
}

// resetSignals undoes what execve would keep: the mask, and signals that the supervisor ignores.
// A parent has done the second for its copies.
func (l *launch) resetSignals() {
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		if l.parent == nil && signal.Ignored(sig) && sig != unix.SIGKILL && sig != unix.SIGSTOP {
			l.Call("restore a signal", "", unix.SYS_RT_SIGACTION, uintptr(sig), l.Space(32), 0, 8)
		}
	}
	l.Call("unblock signals", "", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, l.Words(0), 0, 8)
	l.Call("set the umask", "", unix.SYS_UMASK, 0o022)
}

// loadFilter takes the same two stages with or without a parent, so that the program cannot tell which it had.
func (l *launch) loadFilter() {
	if l.spec.Filter != nil {
		l.addFilter(l.spec.Filter)
	} else {
		first, second := seccomp.Stages()
		if l.parent == nil {
			l.addFilter(first)
		}
		l.addFilter(second)
	}
	if l.spec.Root != nil && !l.privileged {
		l.addFilter(seccomp.OneUser())
	}
}

func (p *plan) addFilter(filter seccomp.Filter) {
	code := p.Bytes(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(filter))), len(filter)*unix.SizeofSockFilter))
	p.Call("load the seccomp filter", "", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, p.Words(uintptr(len(filter)), code))
}

// park waits for the script that Exec sends. The request reaches the sandbox no earlier than this.
func (l *launch) park() {
	parked := script.Value(l.Script, note{kind: noteParked})
	l.Call("read the clock", "", unix.SYS_CLOCK_GETTIME, unix.CLOCK_PROCESS_CPUTIME_ID, parked+unsafe.Offsetof(note{}.setupCPU))
	l.send(parked, noteSize)
	l.receiveInto("wait for the program", script.SecondBase, script.MaxSize, maxPassed).OnMore(script.At(script.SecondBase))
}
