package spool

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
	"unicode/utf8"
)

const mib = 1 << 20

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(dirs ...string) *Store {
	return NewStore(Config{Memory: 16 * mib, Most: 32 * mib, Patience: time.Minute, Dirs: dirs})
}

func wantIdle(t *testing.T, s *Store) {
	t.Helper()
	for _, a := range []*allowance{s.buffers, s.long, s.brief, s.steps} {
		if a.used != 0 || a.overdrawn != nil || len(a.line)+len(a.byCaller)+len(s.onDisk) != 0 {
			t.Errorf("something was not given back: %+v, and on disk %v", a, s.onDisk)
		}
	}
}

func TestABufferMovesToAFileThatHasNoName(t *testing.T) {
	dir := t.TempDir()
	store := newStore("/dev/shm", dir, "/var/tmp")
	if runtime.GOOS != "linux" {
		store = newStore(dir)
	}
	s := store.Open(t.Context(), "a")
	want, b := make([]byte, 9*mib+7), s.NewBuffer()
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	for rest, n := want, 1; len(rest) > 0; rest, n = rest[min(n, len(rest)):], 3*n {
		_, err := b.Write(rest[:min(n, len(rest))])
		check(t, err)
	}
	copy(want[100:], want[5*mib:])
	_, err := b.WriteAt(want[100:5*mib], 100)
	check(t, err)
	if names, _ := os.ReadDir(dir); len(names) > 0 || s.inMemory > mostBuffers || strings.HasPrefix(s.file.Name(), "/dev/shm") {
		t.Errorf("%d bytes are in memory, the rest in %s, and the directory holds %v", s.inMemory, s.file.Name(), names)
	}
	var copied bytes.Buffer
	if _, err := b.WriteTo(&copied); err != nil || !bytes.Equal(copied.Bytes(), want) {
		t.Errorf("it wrote %d bytes that differ, and %v", copied.Len(), err)
	}
	blob, err := b.Blob(b.All())
	check(t, err)
	lasting, done := blob.Open()
	s.Close()
	if got, err := io.ReadAll(lasting); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %d bytes that differ, and %v", len(got), err)
	}
	done()
	if _, err := blob.Bytes(); !errors.Is(err, os.ErrClosed) {
		t.Errorf("the file is still open: %v", err)
	}
	wantIdle(t, store)
}

func TestWithoutADiskBuffersTakeTurnsInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore()
		var calls sync.WaitGroup
		for range 4 {
			calls.Go(func() {
				s := store.Open(t.Context(), "a")
				defer s.Close()
				b := s.NewBuffer()
				for range 8 {
					if _, err := b.Write(make([]byte, mib)); err != nil {
						t.Error(err)
					}
					time.Sleep(time.Second) // so that each has some before it wants more
				}
			})
		}
		began := time.Now()
		if calls.Wait(); time.Since(began) < 24*time.Second {
			t.Error("they were all in memory at once")
		}
		s := store.Open(t.Context(), "a")
		if _, err := s.NewBuffer().Write(make([]byte, 33*mib)); !errors.Is(err, ErrTooLarge) {
			t.Errorf("got %v", err)
		}
		s.Close()
		wantIdle(t, store)
	})
}

func TestOneCallerLeavesMemoryForTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore()
		open := func(caller string) *Spool { return store.Open(t.Context(), caller) }
		share, overdraft, third, other, small := open("a"), open("a"), open("a"), open("b"), open("a")
		check(t, share.Hold(3*mib))
		check(t, overdraft.Hold(20*mib))
		if err := third.Hold(2 * mib); !errors.Is(err, ErrFull) {
			t.Errorf("got %v", err)
		}
		check(t, other.Hold(3*mib))
		check(t, small.Hold(mib))
		check(t, third.Borrow(2*mib))
		step, err := store.Step(t.Context(), "a", 100*mib)
		check(t, err)
		step.Close()

		ctx, cancel := context.WithCancel(t.Context())
		gone, outcomes := store.Open(ctx, "a"), make(chan error)
		go func() { outcomes <- gone.Hold(2 * mib) }()
		go func() { outcomes <- third.Hold(2 * mib) }()
		if synctest.Wait(); !share.HoldsUp() || small.HoldsUp() {
			t.Error("the wrong call is said to hold up the others")
		}
		if cancel(); !errors.Is(<-outcomes, context.Canceled) {
			t.Error("a cancelled call went on waiting")
		}
		share.Release()
		check(t, <-outcomes)
		for _, s := range []*Spool{share, overdraft, third, other, small, gone} {
			s.Close()
		}
		if err := third.Hold(2 * mib); err == nil {
			t.Error("a closed spool took memory")
		}
		wantIdle(t, store)
	})
}

func FuzzEachText(f *testing.F) {
	for _, text := range []string{"", "门", "a\xff\xfe\xe9\x97b\uFFFD\xff", "\xf0\x9f\x98", "\xe9\xe9\x97\xa8\x80\x80"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			var got strings.Builder
			altered, err := EachText(r, func(piece string) error { got.WriteString(piece); return nil })
			if err != nil || got.String() != strings.ToValidUTF8(text, "\uFFFD") || altered == utf8.ValidString(text) {
				t.Errorf("%q became %q, %t, %v", text, got.String(), altered, err)
			}
		}
	})
}
