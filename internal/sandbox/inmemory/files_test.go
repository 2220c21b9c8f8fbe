package inmemory

import (
	"errors"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/hostcall"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// FuzzDiskChargesForAllItHolds reads its input as calls of four bytes each.
func FuzzDiskChargesForAllItHolds(f *testing.F) {
	f.Add([]byte("\x0a\x00\x00\x00\x09\x01\x00\x50\x08\x01\x02\x70\x0c\x00\x02\x00\x0c\x02\x03\x00\x09\x00\x00\x7f\x0b\x03\x00\x00"))
	names := []string{"a", "a/b", "/tmp/c", "/tmp/c/b", "/", "/box", "../d", "", strings.Repeat("e", 300)}
	f.Fuzz(func(t *testing.T, calls []byte) {
		const size = 4096
		d := newDisk(brig.Limits{DiskBytes: size})
		empty := d.root.size()
		for ; len(calls) >= 4; calls = calls[4:] {
			c := hostcall.Call{Op: hostcall.Op(calls[0] % 16), Name: names[int(calls[1])%len(names)], Data: []byte(names[int(calls[2])%len(names)]),
				At: int64(int8(calls[3])) << (calls[2] % 64), Size: int64(int8(calls[3])) << (calls[2] % 64)}
			_, _ = d.do(c)
			if held := d.root.size() - empty; d.free < 0 || held != size-d.free || len(d.root.children) != 2 {
				t.Fatalf("after %+v the disk holds %d bytes with %d free, and its root has %v", c, held, d.free, d.root.names())
			}
		}
	})
}

func TestRefusedWriteLosesNothing(t *testing.T) {
	box := New(provider.Spec{Limits: brig.Limits{DiskBytes: 4096}}, nil)
	if err := box.WriteFile(t.Context(), "kept", strings.NewReader("old"), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"kept", "new"} {
		if err := box.WriteFile(t.Context(), name, strings.NewReader(strings.Repeat("x", 5000)), 0o644); !errors.Is(err, provider.ErrDiskFull) {
			t.Errorf("writing %s: %v", name, err)
		}
	}
	if entries, err := box.List(t.Context(), "."); err != nil || len(entries) != 1 || entries[0].Size != 3 {
		t.Errorf("the box holds %+v, %v", entries, err)
	}
}
