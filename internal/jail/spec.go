//go:build linux && (amd64 || arm64)

// Package jail runs one program in Linux namespaces, with cgroups, seccomp and no privileges.
//
// Start builds the sandbox and parks it just before execve; Exec names the program; Wait watches it.
// Process 1 is a stub of a few hundred bytes that reaps, keeps the wall-time limit, and kills everything
// when its supervisor's socket closes. The program is process 2. launch.go has the order of the steps, and
// parent.go those that many sandboxes can inherit.
//
// It needs Linux 5.14.
package jail

import (
	"net/netip"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/jail/seccomp"
)

// A Spec describes a sandbox. Its zero value has an empty root, no network and the default filter.
type Spec struct {
	// Mounts make the root, in order. The rest of it is empty and read-only.
	Mounts []Mount
	// Root, if set, is what the Mounts go on, in place of an empty one. It takes no Scratch.
	Root *WritableRoot
	// ScratchBytes is the room that the Scratch mounts share.
	ScratchBytes int64
	// WorkDir, if set, is the Scratch mount that Sandbox.Dir opens.
	WorkDir string

	// Under root, the program runs as HostUID and HostGID, or if they are zero as an id leased for this
	// sandbox from UIDBase on (zero for the default range). Otherwise it runs as the caller.
	HostUID, HostGID int
	UIDBase          int
	// InnerID is the user and group id that the program sees. If it is zero the program sees the host's,
	// and under root it gets no user namespace. Otherwise /proc must be mounted.
	InnerID int

	// Cgroups, if not nil, is where the program gets a group.
	Cgroups *cgroup.Host
	// Limits hold by the group where it can. Otherwise processes are limited by RLIMIT_NPROC, and memory
	// by package census.
	Limits cgroup.Limits
	// Agent says that the program will run the code, and is not the code. The kernel then kills it for memory
	// only after its commands, and Yield and Read cover them all, whatever the cgroups lack.
	Agent bool
	// GrowingStack lets the program raise its RLIMIT_STACK, which then only the memory limit bounds.
	GrowingStack bool
	// Spares, if not nil, may supply the group, the network namespace and a parent.
	Spares *Spares

	// Filter replaces seccomp.DefaultFilter. It must allow what Exec does.
	Filter seccomp.Filter
	// ShareNetwork leaves the program in the host's network namespace, with all that this exposes.
	ShareNetwork bool
	// LowPorts lets the program listen below port 1024, and Addresses are IPv4 ones to add to its loopback.
	LowPorts  bool
	Addresses []netip.Addr
	// ShareSession keeps the caller's controlling terminal; the sandbox is then process group Sandbox.Pid.
	ShareSession bool
}

// A WritableRoot has the directories /dev and /proc, and the WorkDir. The program is its root user,
// with the capabilities that the ownership of files needs.
type WritableRoot struct {
	// Tree is a detached mount.
	Tree int
	// Users, under root, is a user namespace whose ids start at HostUID. An ordinary user's root has that user alone.
	Users int
	// OnDisk says that its files take no memory.
	OnDisk bool
}

// A Kind is a way to fill a path.
type Kind int

// The kinds of Mount.
const (
	// Bind shows the host's Source, or Tree.
	Bind Kind = iota
	// Link is a symbolic link to Source.
	Link
	// File is a file that holds Source.
	File
	// Directory is empty.
	Directory
	// Scratch is a writable, executable directory that belongs to the program. It is a part of the Store, or
	// without one of the root, where it lies at Source, or by default at its Target.
	Scratch
	// Device is the character device that Source, such as /dev/null, is on the host.
	Device
	// FileSystem is a new file system of type Source, with Options.
	FileSystem
	// Store is a read-only tmpfs for the Scratch mounts and the devices, which come after it. What comes before it
	// holds nothing of one sandbox's, so it can be inherited.
	Store
)

// A Mount fills one path. Missing directories above it are made. Beneath a Bind, or a FileSystem other than
// tmpfs, nothing is made and no link is followed: only a Bind, Device or FileSystem can go there, on a
// path that exists.
type Mount struct {
	Kind   Kind
	Target string
	Source string
	// Tree, if not zero, is a detached mount from open_tree(2) to bind in place of Source.
	Tree int
	// IsFile is set where a Bind is not of a directory.
	IsFile  bool
	Options string

	// A Bind or FileSystem is read-only, nosuid, nodev and recursive, unless these say otherwise.
	Writable, Devices, NoExec, NotRecursive bool
}

// Proc shows the sandbox's own processes, and hides process 1.
var Proc = Mount{Kind: FileSystem, Target: "/proc", Source: "proc", Options: "hidepid=ptraceable", Writable: true, NoExec: true}

// Dev returns the mounts of a minimal /dev, without /dev/shm.
func Dev() []Mount {
	var mounts []Mount
	for _, path := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"} {
		mounts = append(mounts, Mount{Kind: Device, Target: path, Source: path})
	}
	return append(mounts,
		Mount{Kind: Link, Target: "/dev/fd", Source: "/proc/self/fd"},
		Mount{Kind: Link, Target: "/dev/stdin", Source: "/proc/self/fd/0"},
		Mount{Kind: Link, Target: "/dev/stdout", Source: "/proc/self/fd/1"},
		Mount{Kind: Link, Target: "/dev/stderr", Source: "/proc/self/fd/2"},
	)
}

// Terminals returns the mounts that give a sandbox terminals of its own, and none of the host's. All of a
// machine's sandboxes share a few thousand.
func Terminals() []Mount {
	return []Mount{
		{Kind: FileSystem, Target: "/dev/pts", Source: "devpts", Options: "ptmxmode=666,mode=600,max=64", Writable: true, Devices: true, NoExec: true},
		{Kind: Link, Target: "/dev/ptmx", Source: "pts/ptmx"},
		{Kind: Device, Target: "/dev/tty", Source: "/dev/tty"},
	}
}

// Root returns the mounts that make the entries.
func Root(entries []rootfs.Entry) []Mount {
	mounts := make([]Mount, len(entries))
	for i, e := range entries {
		switch {
		case e.Source != "":
			mounts[i] = Mount{Kind: Bind, Target: e.Path, Source: e.Source, IsFile: !e.Dir}
		case e.Link != "":
			mounts[i] = Mount{Kind: Link, Target: e.Path, Source: e.Link}
		default:
			mounts[i] = Mount{Kind: File, Target: e.Path, Source: e.Text}
		}
	}
	return mounts
}

// A Program is what a sandbox runs.
type Program struct {
	// Argv[0] is the program. If it has no slash and Path is set, it is looked for in those directories.
	Argv []string
	Path []string
	// Executable, if not zero, is a descriptor to execute in place of Argv[0].
	Executable int
	Env        []string
	Dir        string

	// Files maps each descriptor that the program starts with to one of this process's. It gets no others.
	Files map[int]int
	// Redirects are applied in order, after Dir, inside the sandbox and with the program's rights.
	Redirects []Redirect
	// Rlimits are set, soft and hard, last. Unless they are given, cores and real-time priority are zero.
	Rlimits map[int]uint64

	// CPU and Wall kill the sandbox; zero is no limit. Wall also holds while the supervisor is stopped, and
	// CPU is then backed by RLIMIT_CPU.
	CPU, Wall time.Duration
	// Held leaves those two to StartClocks.
	Held bool
	// FirstProcessCPU counts only the time of the first process, and of the children that it has waited for.
	FirstProcessCPU bool
	// Agent says that the program runs others and watches them itself: Wait then samples nothing, and the
	// census kills it last.
	Agent bool

	// ExecFailed gives the line for the program's stderr, and its exit code, when execve fails.
	// By default they are a shell's.
	ExecFailed func(unix.Errno) (message string, code int)
}

// A Redirect makes FD the file at Path, opened with Flags, or if Path is empty a copy of descriptor From.
type Redirect struct {
	FD    int
	Path  string
	Flags int
	From  int
}

// An Exit is how a program ended. Everything else in the sandbox has been killed by then.
type Exit struct {
	Status unix.WaitStatus
	// Rusage covers every process of the sandbox that was waited for.
	Rusage unix.Rusage
	CPU    time.Duration
	Wall   time.Duration
	// MemoryBytes is the peak of the whole tree, without page cache.
	MemoryBytes int64

	// Killed is set if the program was ended by Kill, or for its CPU or Wall.
	Killed bool

	OutOfCPU, OutOfWall, OutOfMemory, OutOfProcesses, OutOfDisk bool
}

// A SetupError is a step before execve that failed: the program certainly did not start.
type SetupError struct {
	// Step says what was being done, and Object to what, as in "open" and a Redirect's path.
	Step, Object string
	Err          error
}

func (e *SetupError) Error() string {
	if e.Object == "" {
		return e.Step + ": " + e.Err.Error()
	}
	return e.Step + " " + strconv.Quote(e.Object) + ": " + e.Err.Error()
}

func (e *SetupError) Unwrap() error { return e.Err }
