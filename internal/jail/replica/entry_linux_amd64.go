package replica

import (
	_ "embed"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/script"
)

// The memory that is brig's, in the Python that is captured and in a replica. The kernel puts nothing so far from
// both ends.
const (
	page = 4096

	base      = 1 << 36
	captureAt = base + 0x200
	restoreAt = base + 0x400
	loopAt    = base + 0x600
	stateAt   = base + page
	scriptAt  = stateAt + page
	// The vDSO waits at stagingAt while all else is unmapped.
	stagingAt = base + 1<<30
	ownEnd    = base + 2<<30
	userEnd   = 1<<47 - page
)

// The descriptors that a replica starts with, beside its streams. The Python that is captured has the channel too.
const (
	// ChannelFD is where a replica that cannot start says why.
	ChannelFD = 3
	// MemoryFD has Image.Memory. The replica closes it, and all above it, before it returns from fork.
	MemoryFD = 4
)

// A state is what the entries read and write. The assembly file takes its offsets from go_asm.h.
type state struct {
	armed     uint64
	registers [8]uint64 //nolint:unused // the entries save and load them

	// threadID is where the C library keeps it. The other two point to lists that end with zero: of words to which
	// the vDSO's address must be added, and of words with the value that each must have after the script.
	threadID, fromVDSO, checks uintptr
	stack                      [1]uint64 //nolint:unused // the loop's return address

	threadPointer uint64
	blocked       uint64
	signalStack   [3]uint64
	actions       [64][4]uint64
}

func captureEntry() //nolint:unused // entries takes its address
func restoreEntry() //nolint:unused // entries takes its address

// entries returns the instructions of the two, which are only ever copied.
func entries() (capture, restore *[512]byte)

// codePage leaves room for an executable's header.
func codePage() []byte {
	code := make([]byte, page)
	capture, restore := entries()
	copy(code[captureAt-base:], capture[:])
	copy(code[restoreAt-base:], restore[:])
	copy(code[loopAt-base:], script.Callable())
	return code
}

//go:embed capture.py
var captureSource string

// Source is Python that defines fork(). It must be executed before any library that handles forks is loaded.
// fork() lets Capture, at the other end of the channel, copy the process, and returns None only in replicas.
var Source = sync.OnceValue(func() string {
	var at state
	s := script.New(scriptAt)
	s.ReportFD = ChannelFD
	const getFS = 0x1003
	s.Call("read the thread pointer", "", unix.SYS_ARCH_PRCTL, getFS, stateAt+unsafe.Offsetof(at.threadPointer))
	s.Call("read the signal mask", "", unix.SYS_RT_SIGPROCMASK, unix.SIG_BLOCK, 0, stateAt+unsafe.Offsetof(at.blocked), 8)
	s.Call("read the signal stack", "", unix.SYS_SIGALTSTACK, 0, stateAt+unsafe.Offsetof(at.signalStack))
	for i := range uintptr(len(at.actions)) {
		s.Call("read a signal's action", "", unix.SYS_RT_SIGACTION, i+1, 0, stateAt+unsafe.Offsetof(at.actions)+i*unsafe.Sizeof(at.actions[0]), 8)
	}
	s.Call("write to the supervisor", "", unix.SYS_WRITE, ChannelFD, s.String(string(stopped)), 1)
	s.Call("sleep", "", unix.SYS_PPOLL, 0, 0, 0, 0).Then(script.Fail) // a handler would have changed the memory
	own := slices.Concat(codePage(), make([]byte, page), s.Link())
	return fmt.Sprintf("BASE, HANDLER, ARMED, OWN = %d, %d, %d, bytes.fromhex('%x')\n%s", base, captureAt, stateAt, own, captureSource)
})
