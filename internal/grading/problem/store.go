package problem

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/grading"
)

// A Store keeps each caller's problems in their stored form, as DIR/SHA-256(caller)/hex(name).zip.
// A problem that is named after its digest is a cached copy, and gives way when room is needed.
type Store struct {
	Dir string
	// MaxProblems and MaxBytes apply to each caller.
	MaxProblems int
	MaxBytes    int64

	unpacking sync.Mutex // one upload at a time takes memory, a core and the caller's room
}

// Stored describes a problem in a Store.
type Stored struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
	used  time.Time
}

const temporary = ".new-"

func (s *Store) dir(caller string) string { return filepath.Join(s.Dir, string(sum([]byte(caller)))) }

func (s *Store) file(caller, name string) (string, error) {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	if name == "" || len(name) > 100 || name[0] == '.' || strings.Trim(name, allowed) != "" {
		return "", fault.Refuse(brig.ErrInvalidRequest, `%.120q is not a problem's name: use up to 100 letters, digits, ".", "_" and "-", and no leading dot`, name)
	}
	return filepath.Join(s.dir(caller), hex.EncodeToString([]byte(name))+".zip"), nil
}

func notFound(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Hint(fault.Refuse(brig.ErrNotFound, "there is no problem %q", name), "store it with PUT /v1/problems/%s", name)
	}
	return err
}

// Path returns the file that holds a problem, for Open.
func (s *Store) Path(caller, name string) (string, error) {
	file, err := s.file(caller, name)
	if err != nil {
		return "", err
	}
	return file, notFound(name, os.Chtimes(file, time.Time{}, time.Now()))
}

// Remove deletes a problem. Judgements that have begun go on.
func (s *Store) Remove(caller, name string) error {
	file, err := s.file(caller, name)
	if err != nil {
		return err
	}
	return notFound(name, os.Remove(file))
}

// List returns a caller's problems, by name. It clears away what a crash left half written.
func (s *Store) List(caller string) ([]Stored, error) {
	entries, err := os.ReadDir(s.dir(caller))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	list := []Stored{}
	for _, e := range entries {
		info, err := e.Info()
		if err != nil {
			continue // removed meanwhile
		}
		if name, err := hex.DecodeString(stem(e.Name())); err == nil && len(name) > 0 {
			list = append(list, Stored{string(name), info.Size(), info.ModTime()})
		} else if strings.HasPrefix(e.Name(), temporary) && time.Since(info.ModTime()) > time.Hour {
			os.Remove(filepath.Join(s.dir(caller), e.Name()))
		}
	}
	return list, nil
}

// Put reads an archive and stores its problem, which it returns closed. If it fails, whatever had the name stays.
func (s *Store) Put(caller, name string, archive io.Reader) (*Problem, error) {
	file, err := s.file(caller, name)
	if err != nil {
		return nil, err
	}
	upload, err := s.spool(caller, func(w io.Writer) error { _, err := io.Copy(w, archive); return err })
	if err != nil {
		return nil, err
	}
	defer os.Remove(upload)

	s.unpacking.Lock()
	defer s.unpacking.Unlock()
	p, err := Open(upload, Settings{})
	if err != nil {
		return nil, err
	}
	defer p.Close()
	if digest, cached := grading.DigestOf(name); cached && Sum(digest) != p.Digest {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "a name that begins with sha256- must end in the problem's digest, which is %s", p.Digest)
	}
	stored, err := s.spool(caller, p.WriteArchive)
	if err != nil {
		return nil, err
	}
	defer os.Remove(stored)
	if err := s.makeRoom(caller, name, stored); err != nil {
		return nil, err
	}
	return p, os.Rename(stored, file)
}

// spool writes a temporary file, which is no larger than all that the caller may store.
func (s *Store) spool(caller string, write func(io.Writer) error) (string, error) {
	if err := os.MkdirAll(s.dir(caller), 0o700); err != nil {
		return "", err
	}
	f, err := os.CreateTemp(s.dir(caller), temporary)
	if err != nil {
		return "", err
	}
	if err = write(&boundedWriter{f, s.MaxBytes, s.MaxBytes}); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		os.Remove(f.Name())
	}
	return f.Name(), err
}

type boundedWriter struct {
	w           io.Writer
	left, limit int64
}

func (b *boundedWriter) Write(p []byte) (int, error) {
	if b.left -= int64(len(p)); b.left < 0 {
		return 0, tooLarge("the problem", b.limit)
	}
	return b.w.Write(p)
}

// makeRoom drops cached problems, the longest unused first, and none unless that is enough.
func (s *Store) makeRoom(caller, name, file string) error {
	info, err := os.Stat(file)
	if err != nil {
		return err
	}
	others, err := s.List(caller)
	if err != nil {
		return err
	}
	others = slices.DeleteFunc(others, func(o Stored) bool { return o.Name == name })
	slices.SortFunc(others, func(a, b Stored) int { return a.used.Compare(b.used) })
	count, size := len(others)+1, info.Size()
	for _, o := range others {
		size += o.Bytes
	}
	fits := func() bool { return count <= s.MaxProblems && size <= s.MaxBytes }
	var dropped []string
	for _, o := range others {
		if _, cached := grading.DigestOf(o.Name); cached && !fits() {
			count, size, dropped = count-1, size-o.Bytes, append(dropped, o.Name)
		}
	}
	if !fits() {
		return fault.Hint(fault.Refuse(brig.ErrTooLarge, "a caller may store %d problems and %s", s.MaxProblems, units.Size(s.MaxBytes)),
			"remove some with DELETE /v1/problems/NAME, or raise the limits in [judge]")
	}
	for _, name := range dropped {
		if err := s.Remove(caller, name); err != nil && !errors.Is(err, brig.ErrNotFound) {
			return fmt.Errorf("making room for a problem: %w", err)
		}
	}
	return nil
}
