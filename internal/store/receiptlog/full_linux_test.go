package receiptlog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestAFullDiskFailsAnAppendAndSpoilsNothing(t *testing.T) {
	testenv.Root(t)
	for _, full := range []string{"log", "log.tree"} {
		f := newFixture(t)
		small := t.TempDir()
		// The mount is in a namespace of one thread, which ends with the test. Its descriptor serves every thread.
		t.Run(full, func(t *testing.T) {
			runtime.LockOSThread()
			testenv.Check(t, unix.Unshare(unix.CLONE_NEWNS))
			testenv.Check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
			testenv.Check(t, unix.Mount("tmpfs", small, "tmpfs", 0, "size=32k"))
			root, err := os.Open(small)
			testenv.Check(t, err)
			defer root.Close()
			testenv.Check(t, unix.Unmount(small, unix.MNT_DETACH))
			disk := fmt.Sprintf("/proc/self/fd/%d", root.Fd())
			if full == "log.tree" {
				testenv.Check(t, os.Mkdir(filepath.Join(disk, full), 0o700))
			}
			testenv.Check(t, os.Symlink(filepath.Join(disk, full), filepath.Join(filepath.Dir(f.name), full)))
			f.TB = t
			l := f.open(key)
			f.add(l, 0, 1)
			_ = os.WriteFile(disk+"/ballast", make([]byte, 32<<10), 0o600)
			n := 1
			for ; err == nil; n++ {
				err = l.Append(signed(key, n))
			}
			if !errors.Is(err, unix.ENOSPC) {
				t.Fatal(err)
			}
			if err := l.Ready(); !errors.Is(err, unix.ENOSPC) {
				t.Errorf("it is ready for more: %v", err)
			}
			testenv.Check(t, errors.Join(os.Remove(disk+"/ballast"), l.Ready()))
			f.add(l, n, n+1)
			testenv.Check(t, l.Close())
			f.holds(Findings{Size: int64(n), Signed: int64(n)}, f.read(""))
		})
	}
}
