package ahead

import (
	"crypto/ed25519"
	"os"
	"runtime"
	"runtime/debug"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/jail/rootfs"
)

func init() {
	if len(os.Args) < 2 || os.Args[1] != "run" || runtime.GOMAXPROCS(0) == 1 {
		return
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(300) // a short run then ends before the first collection
	}
	listRoot := rootfs.Expect()
	go func() { // in the order in which a run needs them
		populateHeap()
		budget.Machine()
		listRoot()
		ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)) // the first key builds a table that all use
	}()
}

// edge is too large to share a page with anything, so in a young heap it lies where the untouched part begins.
var edge *[40 << 10]byte

// populateHeap takes in one call the page faults that a run's allocations would take one by one. It changes no
// memory's content, and where it fails they are taken as usual.
func populateHeap() {
	const bytes = 1 << 20 // a run allocates more than this
	edge = new([40 << 10]byte)
	_, _, _ = unix.RawSyscall(unix.SYS_MADVISE, uintptr(unsafe.Pointer(edge))&^uintptr(os.Getpagesize()-1), bytes, unix.MADV_POPULATE_WRITE)
}
