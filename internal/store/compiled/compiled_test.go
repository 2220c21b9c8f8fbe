//go:build unix

package compiled

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/brig-sandbox/brig"
)

var sample = &Program{Output: "warning \xff\n", Files: []brig.File{{Path: "main", Executable: true, Bytes: []byte("a\nb")}, {Path: "d/\xfe", Bytes: []byte("c")}}}

func newStore(t *testing.T) Store { return Store{filepath.Join(t.TempDir(), "compiled"), 1 << 20} }

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestVersion1StillOpens(t *testing.T) {
	if got := (Store{"testdata", 1 << 20}).Get(Key{1}); !reflect.DeepEqual(got, sample) {
		t.Errorf("got %+v", got)
	}
}

func TestADamagedProgramIsAMiss(t *testing.T) {
	s, key, other := newStore(t), Key{1}, Key{2}
	must(t, s.Put(key, sample))
	whole, err := os.ReadFile(s.program(key))
	must(t, err)
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 1
		if decode(key, flipped) != nil || decode(key, whole[:i]) != nil {
			t.Errorf("damage at byte %d went unseen", i)
		}
	}
	must(t, os.WriteFile(s.program(other), whole, 0o600), os.Truncate(s.program(key), 40))
	if s.Get(key) != nil || s.Get(other) != nil {
		t.Error("a short file, or one under another's name, was taken")
	}
	if must(t, s.Put(key, sample)); !reflect.DeepEqual(s.Get(key), sample) {
		t.Errorf("after it was stored again: %+v", s.Get(key))
	}
}

func FuzzWhatDecodesEncodesAlike(f *testing.F) {
	pieces, _ := encode(Key{}, sample)
	f.Add(bytes.Join(pieces[1:], nil))
	f.Fuzz(func(t *testing.T, body []byte) {
		if p := decode(Key{}, append(checksum(Key{}, body), body...)); p != nil {
			if pieces, _ := encode(Key{}, p); !reflect.DeepEqual(decode(Key{}, bytes.Join(pieces, nil)), p) {
				t.Errorf("%q changed", body)
			}
		}
	})
}

func TestTheLeastRecentlyUsedProgramGoes(t *testing.T) {
	s := newStore(t)
	of := func(size int64) *Program { return &Program{Files: []brig.File{{Bytes: make([]byte, size)}}} }
	third := of(s.Bytes / folders / 3)
	must(t, s.Put(Key{1}, third), s.Put(Key{2}, third))
	s.Get(Key{1})
	must(t, s.Put(Key{3}, third), s.Put(Key{4}, of(s.Bytes/folders)))
	for i, want := range []bool{true, false, true, false} {
		if _, err := os.Stat(s.program(Key{byte(i + 1)})); (err == nil) != want {
			t.Errorf("program %d: %v", i+1, err)
		}
	}
}

func TestOnlyAPrivateStoreIsUsed(t *testing.T) {
	s := newStore(t)
	if !s.Usable() || (Store{Dir: s.Dir}).Usable() {
		t.Fatal("want a new store to be usable, unless it has no room")
	}
	must(t, s.Put(Key{}, sample), filepath.Walk(s.Dir, func(name string, info fs.FileInfo, err error) error {
		if err == nil && !isPrivate(info) {
			t.Errorf("%s has the mode %s", name, info.Mode())
		}
		return err
	}))
	if must(t, os.Chmod(s.Dir, 0o770)); s.Usable() {
		t.Error("a store that a group may write is used")
	}
	if must(t, os.Chmod(s.Dir, 0o700)); os.Chown(s.Dir, os.Geteuid()+1, -1) == nil && s.Usable() {
		t.Error("another user's store is used")
	}
}

func TestALockIsWaitedForButNotForEver(t *testing.T) {
	s := newStore(t)
	synctest.Test(t, func(t *testing.T) {
		wait := func(key Key) time.Duration {
			start := time.Now()
			s.Lock(t.Context(), key, time.Second)()
			return time.Since(start)
		}
		unlock := s.Lock(t.Context(), Key{1}, time.Second)
		held, other := wait(Key{1}), wait(Key{2})
		if unlock(); held != time.Second || other != 0 || wait(Key{1}) != 0 {
			t.Errorf("waited %s for a lock that was held, and %s for another", held, other)
		}
	})
}

func TestAHeaderIsMadeSeldomAndKeptWhole(t *testing.T) {
	s := newStore(t)
	h := s.Header(Key{}, "bits/all.gch")
	var turns []int
	for i := 1; i <= 30; i++ {
		if h.Want() {
			turns = append(turns, i)
		}
	}
	if !slices.Equal(turns, []int{3, 9, 27}) {
		t.Errorf("the turns were %v", turns)
	}
	if h.Put(io.MultiReader(strings.NewReader("ha"), iotest.ErrReader(io.ErrUnexpectedEOF))) == nil || h.Ready() {
		t.Error("half a header was stored")
	}
	if must(t, h.Put(strings.NewReader("whole"))); !h.Ready() {
		t.Error("a whole header is not ready")
	}
	name := filepath.Join(h.Dir, h.File)
	if must(t, os.Chmod(name, 0o644), os.Truncate(name, 2)); h.Ready() {
		t.Error("a damaged header is ready")
	}
	for i := range byte(mostHeaders + 2) {
		next := s.Header(Key{i}, h.File)
		if must(t, next.Put(strings.NewReader("whole"))); !next.Ready() {
			t.Errorf("header %d is not ready", i)
		}
	}
	if left := newestFirst(filepath.Dir(h.Dir)); len(left) != mostHeaders || h.Ready() {
		t.Errorf("%d files are left", len(left))
	}
}
