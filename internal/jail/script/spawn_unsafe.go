//go:build linux && (amd64 || arm64)

package script

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The stub's memory, apart from its code.
const (
	stubPage = 0x10000000
	stubData = stubPage + 0x200 // holds the one step that the stub is born with
	// Base is where the stub reads its script to, and MaxSize is how long that may be.
	Base    = stubData + 0x100
	MaxSize = 200 << 10
	// SecondBase is room for a script that the first one reads.
	SecondBase = Base + MaxSize
)

// Boot is the stub's first step. A script that branches there is replaced by the next on descriptor 0.
var Boot = At(stubData)

// CloneArgs is the kernel's struct clone_args.
type CloneArgs struct {
	Flags, PidFD, ChildTID, ParentTID, ExitSignal, Stack, StackSize, TLS, SetTID, SetTIDSize, Cgroup uint64
}

// cloneAndRun calls clone3, and runs the loop from first in the child.
//
//go:noescape
func cloneAndRun(args *CloneArgs, size, first uintptr) (result int)

// stubEntry runs the loop from stubData. It is never called, only copied.
func stubEntry() //nolint:unused // code takes its address

// callableEntry is the loop as a C function of the first step's address. It too is only copied.
func callableEntry() //nolint:unused // code takes its address

// code returns the instructions of the two entries.
func code() (stub, callable *[256]byte)

// Callable returns the loop as a C function, to copy into a process that brig did not write. It takes the address
// of a script, and returns when that branches to Return.
func Callable() []byte {
	_, callable := code()
	return callable[:]
}

// Spawn starts a process that runs a script in this process's memory, and returns once the script has
// called execve or failed. Nothing is copied, so the cost does not grow with the Go heap. The script must
// not change the child's user or group: that would mark the shared memory as not dumpable.
func Spawn(flags uint64, write func(*Script)) (pid, pidfd int, s *Script, err error) {
	type shared struct {
		memory [1024]uint64
		pidfd  int32
	}
	var pin runtime.Pinner
	defer pin.Unpin()
	m := new(shared)
	pin.Pin(m)
	s = New(uintptr(unsafe.Pointer(m)))
	write(s)
	if linked := s.Link(); copy(Memory(&m.memory), linked) < len(linked) {
		return 0, 0, nil, errors.New("the first script is too long")
	}
	// Go's signal handlers must not run in the child, which has no stack of its own.
	args := CloneArgs{
		Flags: flags | unix.CLONE_VM | unix.CLONE_VFORK | unix.CLONE_CLEAR_SIGHAND | unix.CLONE_PIDFD,
		PidFD: uint64(uintptr(unsafe.Pointer(&m.pidfd))), ExitSignal: uint64(unix.SIGCHLD),
	}
	syscall.ForkLock.RLock()
	pid = cloneAndRun(&args, unsafe.Sizeof(args), s.base)
	syscall.ForkLock.RUnlock()
	if pid < 0 {
		return 0, 0, nil, unix.Errno(-pid)
	}
	return pid, int(m.pidfd), s, nil
}

// Stub returns the descriptor of a sealed executable that reads a script from descriptor 0 to Base, and
// runs it. Executing it leaves this process's memory behind, and with it this process's secrets and size.
var Stub = sync.OnceValues(func() (int, error) { return Seal("brig-init", bytes.NewReader(stubImage()), 0o555) })

// Seal returns the descriptor of an executable in memory that nobody can change.
func Seal(name string, image io.Reader, mode os.FileMode) (int, error) {
	const flags = unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	seals := unix.F_SEAL_WRITE | unix.F_SEAL_GROW | unix.F_SEAL_SHRINK | unix.F_SEAL_SEAL | unix.F_SEAL_EXEC
	fd, err := unix.MemfdCreate(name, flags|unix.MFD_EXEC)
	if errors.Is(err, unix.EINVAL) { // before Linux 6.3
		seals &^= unix.F_SEAL_EXEC
		fd, err = unix.MemfdCreate(name, flags)
	}
	if err != nil {
		return -1, fmt.Errorf("making an executable in memory (is vm.memfd_noexec set?): %w", err)
	}
	f := os.NewFile(uintptr(fd), name)
	defer f.Close()
	_, err = io.Copy(f, image)
	if err = errors.Join(err, f.Chmod(mode)); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	}
	if err != nil {
		return -1, fmt.Errorf("writing an executable to memory: %w", err)
	}
	return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
}

// stubImage is an ELF file with two segments: the loop, and the memory that its scripts arrive in.
// Package debug/elf has these structures too, but would bring its initialisation to every start.
func stubImage() []byte {
	type header struct {
		ident                                [16]byte
		kind, machine                        uint16
		version                              uint32
		entry, segmentsAt, _                 uint64
		_                                    uint32
		size, segmentSize, segments, _, _, _ uint16
	}
	type segment struct {
		kind, flags                                     uint32
		offset, address, _, fileSize, memorySize, align uint64
	}
	const (
		executable, load, stack = 2, 1, 0x6474e551
		read, write, execute    = 4, 2, 1

		codeAddress             = 0x400000
		align                   = 1 << 16 // a multiple of every page size
		headerSize, segmentSize = unsafe.Sizeof(header{}), unsafe.Sizeof(segment{})
		codeOffset              = uint64(headerSize + 3*segmentSize)
		dataOffset              = stubData - stubPage
	)
	boot := New(stubData)
	boot.Call("read the script", "", unix.SYS_READ, 0, Base, MaxSize).OnZero(Fail).OnMore(At(Base))
	data := boot.Link()
	loop, _ := code()
	codeEnd := codeOffset + uint64(len(loop))

	image := slices.Concat(
		Memory(&header{
			ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, // 64 bits, little-endian, version 1
			kind:  executable, machine: map[string]uint16{"amd64": unix.EM_X86_64, "arm64": unix.EM_AARCH64}[runtime.GOARCH], version: 1,
			entry: codeAddress + codeOffset, segmentsAt: uint64(headerSize), size: uint16(headerSize), segmentSize: uint16(segmentSize), segments: 3,
		}),
		Memory(&[3]segment{
			{kind: load, flags: read | execute, address: codeAddress, fileSize: codeEnd, memorySize: codeEnd, align: align},
			{kind: load, flags: read | write, offset: dataOffset, address: stubData, fileSize: uint64(len(data)), memorySize: SecondBase + MaxSize - stubData, align: align},
			{kind: stack, flags: read | write},
		}),
		loop[:],
	)
	return slices.Concat(image, make([]byte, dataOffset-len(image)), data)
}
