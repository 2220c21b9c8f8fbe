package keys

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
)

// A Store is where the signing key lives, with the public halves of the keys before it.
type Store struct {
	Home home.Home
	// File names a key that the operator provides, in place of the home's. It is never created.
	File string
}

// Load returns the signing key, and creates the home's on first use.
func (s Store) Load() (*Key, error) {
	name, err := s.path()
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) && s.File == "" {
		// Of two processes that get here together one wins, and both read the winner's key.
		if err := CreateFile(name, Generate().privatePEM()); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, s.trouble("creating", err)
		}
		text, err = os.ReadFile(name)
	}
	if err != nil {
		return nil, s.trouble("reading", err)
	}
	key, err := parse(text)
	if err != nil {
		return nil, fault.Hint(fault.Refuse(brig.ErrInternal, "reading the signing key %s: %w", name, err),
			`restore it, or make another with "openssl genpkey -algorithm ed25519"`)
	}
	return key, nil
}

// PublicPEM returns the public half of current, and then those of the retired keys.
func (s Store) PublicPEM(current *Key) (string, error) {
	all := current.PublicPEM()
	dir, err := s.Home.State("keys", "retired")
	if err != nil {
		return all, nil // with no home, nothing was ever retired
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fault.Refuse(brig.ErrInternal, "reading the retired keys: %w", err)
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".pem" || entry.Name() == current.ID()+".pem" {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return "", fault.Refuse(brig.ErrInternal, "reading a retired key: %w", err)
		}
		// These are published, so a private key that was put here by mistake must not pass.
		if strings.Contains(string(text), "PRIVATE KEY") {
			return "", fault.Refuse(brig.ErrInternal, "%s holds a private key: keep only public keys in %s", entry.Name(), dir)
		}
		all += strings.TrimSpace(strings.TrimPrefix(string(text), "\uFEFF")) + "\n"
	}
	return all, nil
}

// Rotate replaces the signing key. Unless it is revoked, the old key's public half is kept.
func (s Store) Rotate(revoke bool) (*Key, error) {
	if s.File != "" {
		return nil, fault.Refuse(brig.ErrUnsupported, "the key is %s, which the configuration names: replace that file", s.File)
	}
	old, err := s.Load()
	if err != nil {
		return nil, err
	}
	name, err := s.path()
	if err != nil {
		return nil, err
	}
	if !revoke {
		retired := filepath.Join(filepath.Dir(name), "retired", old.ID()+".pem")
		if err := home.WriteFile(retired, []byte(old.PublicPEM())); err != nil {
			return nil, s.trouble("retiring", err)
		}
	}
	key := Generate()
	if err := home.WriteFile(name, key.privatePEM()); err != nil {
		return nil, s.trouble("replacing", err)
	}
	return key, nil
}

func (s Store) path() (string, error) {
	if s.File != "" {
		return s.File, nil
	}
	name, err := s.Home.State("keys", "signing.pem")
	if err != nil {
		return "", fault.Refuse(brig.ErrInternal, "finding the signing key: %w", err)
	}
	return name, nil
}

func (s Store) trouble(doing string, err error) error {
	e := fault.Refuse(brig.ErrInternal, "%s the signing key: %w", doing, err)
	if s.File != "" {
		return fault.Hint(e, "check key under [receipts] in the configuration")
	}
	return fault.Hint(e, "set BRIG_HOME to a directory that this user can write")
}

// CreateFile makes a file appear whole, readable by its owner alone, or fails with fs.ErrExist.
func CreateFile(name string, data []byte) error {
	draft := filepath.Join(filepath.Dir(name), ".new-"+rand.Text())
	if err := home.WriteFile(draft, data); err != nil {
		return err
	}
	defer os.Remove(draft)
	return os.Link(draft, name)
}
