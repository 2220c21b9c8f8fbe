// Package tokens stores the daemon's callers: a file for each, with the hash of its token.
package tokens

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/dsse"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/store/keys"
)

const (
	// Only an admin's file has the later version, which a release without admins refuses.
	version, adminVersion = 1, 2
	// A token is prefix, the caller's name, "_" and 130 random bits, which need no slow hash.
	prefix = "brig_"
)

// An Entry is a caller's file.
type Entry struct {
	Version int       `json:"version"`
	Name    string    `json:"name"`
	SHA256  string    `json:"sha256"`
	Created time.Time `json:"created"`
	// First is the hash of the caller's first token, once that has been replaced.
	First string `json:"first_sha256,omitempty"`
	Admin bool   `json:"admin,omitempty"`
}

// Identity is the same for all of one caller's tokens, and differs for a later caller of that name.
func (e Entry) Identity() caller.Identity {
	return caller.Identity{Name: e.Name, ID: cmp.Or(e.First, e.SHA256)}
}

// A Store is a directory of callers. Any number of processes may use it at once.
type Store struct {
	dir   string
	cache sync.Map // name → cached
}

type cached struct {
	Entry
	file fs.FileInfo
}

// Open returns the home's store. It creates nothing.
func Open(h home.Home) (*Store, error) {
	dir, err := h.State("tokens")
	if err != nil {
		return nil, fault.New(brig.ErrInternal, "finding the tokens: %w", err)
	}
	return &Store{dir: dir}, nil
}

func (s *Store) path(name string) string { return filepath.Join(s.dir, name+".json") }

func validName(name string) bool {
	const first = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return name != "" && len(name) <= 64 && strings.Contains(first, name[:1]) && strings.Trim(name, first+"._-") == "" &&
		!strings.EqualFold(name, caller.Local)
}

func checkName(name string) error {
	switch {
	case strings.EqualFold(name, caller.Local):
		return fault.New(brig.ErrInvalidRequest, "the caller %q is the command and the library: choose another name", caller.Local)
	case !validName(name):
		return fault.New(brig.ErrInvalidRequest, `%.80q is not a caller's name: use up to 64 letters, digits, ".", "_" and "-", beginning with a letter or digit`, name)
	}
	return nil
}

func generate(name string) string { return prefix + name + "_" + rand.Text() }

// Add makes a caller, and returns its token, which is stored nowhere.
func (s *Store) Add(name string) (string, error) { return s.add(Entry{Version: version, Name: name}) }

// AddAdmin is Add for a caller who may also list and end what the others have.
func (s *Store) AddAdmin(name string) (string, error) {
	return s.add(Entry{Version: adminVersion, Name: name, Admin: true})
}

func (s *Store) add(entry Entry) (string, error) {
	name := entry.Name
	if err := checkName(name); err != nil {
		return "", err
	}
	token := generate(name)
	entry.SHA256, entry.Created = dsse.Sum([]byte(token)), time.Now().UTC().Truncate(time.Second)
	data, err := json.Marshal(entry)
	if err == nil {
		err = keys.CreateFile(s.path(name), append(data, '\n'))
	}
	switch {
	case errors.Is(err, fs.ErrExist):
		return "", fault.Hint(fault.New(brig.ErrInvalidRequest, "the caller %q already has a token", name),
			`"brig token rotate %s" gives it a new one`, name)
	case err != nil:
		return "", fault.Hint(fault.New(brig.ErrInternal, "storing the token: %w", err), "set BRIG_HOME to a directory that this user can write")
	}
	return token, nil
}

// Rotate replaces a caller's token, and returns the new one. The caller keeps all that it has.
func (s *Store) Rotate(name string) (string, error) {
	if err := checkName(name); err != nil {
		return "", err
	}
	entry, err := s.read(name)
	if err != nil {
		return "", missing(name, err)
	}
	token := generate(name)
	entry.First, entry.SHA256 = entry.Identity().ID, dsse.Sum([]byte(token))
	data, err := json.Marshal(entry)
	draft := filepath.Join(s.dir, "."+rand.Text())
	defer os.Remove(draft)
	if err == nil {
		err = keys.CreateFile(draft, append(data, '\n'))
	}
	if err == nil {
		err = os.Rename(draft, s.path(name))
	}
	if err != nil {
		return "", fault.New(brig.ErrInternal, "storing the token: %w", err)
	}
	return token, nil
}

// Revoke removes a caller.
func (s *Store) Revoke(name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	return missing(name, os.Remove(s.path(name)))
}

func missing(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Hint(fault.New(brig.ErrNotFound, "there is no caller %q", name), `"brig token list" shows the callers`)
	}
	return err
}

// List returns the callers in order of name. With an error, it still returns those that it could read.
func (s *Store) List() ([]Entry, error) {
	files, err := os.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	var entries []Entry
	for _, f := range files {
		if name, ok := strings.CutSuffix(f.Name(), ".json"); ok && validName(name) {
			if entry, bad := s.read(name); bad == nil {
				entries = append(entries, entry)
			} else {
				err = errors.Join(err, bad)
			}
		}
	}
	return entries, err
}

func (s *Store) read(name string) (e Entry, err error) {
	data, err := os.ReadFile(s.path(name))
	if err != nil {
		return e, err
	}
	if json.Unmarshal([]byte(strings.TrimPrefix(string(data), "\uFEFF")), &e) != nil || e.Version != version && e.Version != adminVersion || e.Name != name {
		return e, errors.New(s.path(name) + " is not a caller's file of version 1 or 2: revoke the caller and add it again")
	}
	e.Admin = e.Admin && e.Version == adminVersion
	return e, nil
}

// ErrUnknown says that a token is nobody's.
var ErrUnknown = errors.New("unknown token")

// Check returns the caller that has this token now.
func (s *Store) Check(token string) (none caller.Identity, err error) {
	rest, ok := strings.CutPrefix(token, prefix)
	name := rest[:max(0, strings.LastIndexByte(rest, '_'))]
	if !ok || !validName(name) {
		return none, ErrUnknown
	}
	entry, err := s.current(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return none, ErrUnknown
	case err != nil:
		return none, err
	case !matches(token, entry.SHA256):
		return none, ErrUnknown
	}
	return entry.Identity(), nil
}

// Revoked reports whether a caller is certainly gone. A file that cannot be read proves nothing.
func (s *Store) Revoked(who caller.Identity) bool {
	entry, err := s.current(who.Name)
	return errors.Is(err, fs.ErrNotExist) || err == nil && entry.Identity() != who
}

// IsAdmin reports whether a caller is one now.
func (s *Store) IsAdmin(who caller.Identity) bool {
	entry, err := s.current(who.Name)
	return err == nil && entry.Admin && entry.Identity() == who
}

func matches(token, hash string) bool {
	return subtle.ConstantTimeCompare([]byte(dsse.Sum([]byte(token))), []byte(hash)) == 1
}

// current looks at the file on every call, so that a revocation holds from the next request.
func (s *Store) current(name string) (Entry, error) {
	file, err := os.Stat(s.path(name))
	if err != nil {
		return Entry{}, err
	}
	if v, ok := s.cache.Load(name); ok {
		if c := v.(cached); os.SameFile(c.file, file) && c.file.ModTime().Equal(file.ModTime()) {
			return c.Entry, nil
		}
	}
	entry, err := s.read(name)
	// A file this young could be replaced by one with the same inode and the same coarse time.
	if err == nil && time.Since(file.ModTime()) > 2*time.Second {
		s.cache.Store(name, cached{entry, file})
	}
	return entry, err
}

// Private returns a token that lives only in memory, and a check that knows no other. Its caller is
// "local", since a private daemon stands in for the library.
func Private() (token string, check func(string) (caller.Identity, error)) {
	token = generate(caller.Local)
	hash := dsse.Sum([]byte(token))
	return token, func(offered string) (caller.Identity, error) {
		if !matches(offered, hash) {
			return caller.Identity{}, ErrUnknown
		}
		return caller.Identity{Name: caller.Local}, nil
	}
}
