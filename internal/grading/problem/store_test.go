package problem

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/grading"
)

func TestStoreLimitsEachCallerAndDropsOnlyCachedProblems(t *testing.T) {
	s := &Store{Dir: t.TempDir(), MaxProblems: 3, MaxBytes: 8000}
	archive := func(input string) []byte { return zipOf(t, member{"1.in", input, false}, member{"1.out", "", false}) }
	put := func(caller, name, input string) error {
		_, err := s.Put(caller, name, bytes.NewReader(archive(input)))
		return err
	}
	cachedName := func(input string) string {
		return grading.NameOf(string(open(t, saved(t, archive(input)), Settings{}).Digest))
	}
	names := func() (names []string) {
		list, err := s.List("a")
		must(t, err)
		for _, p := range list {
			names = append(names, p.Name)
		}
		return names
	}
	fails := func(err error, kind *brig.Error) {
		t.Helper()
		if !errors.Is(err, kind) {
			t.Errorf("got %v, want %s", err, kind.Code)
		}
	}
	used, unused := cachedName("used"), cachedName("unused")
	must(t, errors.Join(put("a", used, "used"), put("a", unused, "unused"), put("a", "A", "1")))
	for _, name := range []string{used, unused} {
		file, err := s.Path("a", name)
		must(t, errors.Join(err, os.Chtimes(file, time.Time{}, time.Now().Add(-time.Minute))))
	}
	_, err := s.Path("a", used)
	must(t, errors.Join(err, put("a", "B", "2")))
	equal(t, names(), []string{"A", "B", used})

	must(t, put("a", "C", "3"))
	fails(put("a", "D", "4"), brig.ErrTooLarge)
	must(t, errors.Join(put("a", "C", "again"), put("b", "D", "4")))
	noise := make([]byte, 7000)
	_, _ = rand.Read(noise)
	noise[0] = 0
	fails(put("a", "C", string(noise)), brig.ErrTooLarge)
	fails(put("a", "C", strings.Repeat("x", 8001)), brig.ErrTooLarge)
	fails(put("a", unused, "something else"), brig.ErrInvalidRequest)
	fails(put("a", "../x", ""), brig.ErrInvalidRequest)
	fails(s.Remove("b", "A"), brig.ErrNotFound)

	file, err := s.Path("a", "C")
	must(t, err)
	p := open(t, file, Settings{})
	equal(t, text(t, p, p.Tests[0].Input), "again\n")
	left, err := os.ReadDir(filepath.Dir(file))
	must(t, err)
	equal(t, len(left), 3)
	// The layout is a stored format too.
	equal(t, file, filepath.Join(s.Dir, "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb", "43.zip"))
}
