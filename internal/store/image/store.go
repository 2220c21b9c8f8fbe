package image

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
)

// A Store reads the images as they are at each call, whichever process changed them. It gives the same
// pointer for as long as an image is unchanged.
type Store struct {
	home  home.Home
	mu    sync.Mutex
	known map[string]knownImage
}

type knownImage struct {
	record []byte
	image  *Image
}

// NewStore touches no file.
func NewStore(h home.Home) *Store { return &Store{home: h, known: map[string]knownImage{}} }

// place names an image's directory. Names hold slashes and colons, so they are hashed.
func place(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:8])
}

// Open returns an image, whose files no process deletes until release is called. An unknown name
// gives ErrNotFound.
func (s *Store) Open(name string) (img *Image, release func(), err error) {
	img, held, err := s.hold(name)
	if err != nil {
		return nil, nil, err
	}
	return img, sync.OnceFunc(func() { unlock(held) }), nil
}

func (s *Store) hold(name string) (img *Image, held *os.File, err error) {
	for range 3 { // it may be replaced between the two steps
		if img, err = s.find(name); err != nil {
			return nil, nil, err
		}
		if held, err = lockShared(img.Dir); !errors.Is(err, fs.ErrNotExist) {
			return img, held, err
		}
	}
	return nil, nil, fault.Refuse(brig.ErrInternal, "the files of the image %q are missing: import or build it again", name)
}

func (s *Store) find(name string) (*Image, error) {
	img, err := s.read(place(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, notImported(name)
	}
	return img, err
}

func notImported(name string) error {
	return fault.Hint(fault.Refuse(brig.ErrNotFound, "no image is named %q", name),
		`"brig image list" shows the images and "brig image import" adds one; write a directory as /path or ./path`)
}

func (s *Store) read(place string) (*Image, error) {
	store, err := s.home.State("images")
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	dir := filepath.Join(store, place)
	record, err := os.ReadFile(filepath.Join(dir, recordName))
	if err != nil {
		delete(s.known, place)
		return nil, err
	}
	if k, ok := s.known[place]; ok && bytes.Equal(k.record, record) {
		return k.image, nil
	}
	if store, err = filepath.EvalSymlinks(store); err != nil {
		return nil, err
	}
	img, err := parse(store, record)
	switch {
	case img.Version > formatVersion:
		return nil, fault.Refuse(brig.ErrUnsupported, "the image in %s has version %d and this brig reads up to version %d: upgrade brig", dir, img.Version, formatVersion)
	case err == nil && img.Version == 1:
		img.Dir = filepath.Join(store, place, rootName)
		img.Layers = []string{img.Dir}
	case err == nil && len(img.Chain) > 0:
		img.Dir = filepath.Join(store, rootsDir, img.top().id())
	default:
		return nil, fault.Refuse(brig.ErrInternal, "the image in %s is damaged (%w): delete that directory and import it again", dir, cmp.Or(err, errors.New("it has no layers")))
	}
	s.known[place] = knownImage{record, img}
	return img, nil
}

// parse reads a record, and fills in Layers.
func parse(store string, record []byte) (*Image, error) {
	img := &Image{}
	if err := json.Unmarshal(record, img); err != nil {
		return img, err
	}
	if slices.ContainsFunc(img.Chain, func(l Layer) bool { return !validDigest(l.Digest) }) {
		return img, errors.New("a layer's digest is not valid")
	}
	return img.with(store, img.Chain), nil
}

// with returns a copy that has other layers, and no Dir.
func (i Image) with(store string, chain []Layer) *Image {
	i.Chain, i.Layers, i.Dir = chain, nil, ""
	if len(chain) > 0 {
		i.Bytes = 0
	}
	for _, l := range chain {
		i.Layers, i.Bytes = append(i.Layers, filepath.Join(store, layersDir, l.id())), i.Bytes+l.Bytes
	}
	return &i
}

// List returns the images, sorted by name. With an error about some it still returns the others.
func (s *Store) List() ([]*Image, error) {
	store, err := s.home.State("images")
	if err != nil {
		return nil, err
	}
	places, err := namesIn(store)
	images := []*Image{}
	for _, place := range places {
		if img, failed := s.read(place); failed == nil {
			images = append(images, img)
		} else if !errors.Is(failed, fs.ErrNotExist) {
			err = cmp.Or(err, failed)
		}
	}
	slices.SortFunc(images, func(a, b *Image) int { return strings.Compare(a.Name, b.Name) })
	return images, err
}

// namesIn lists a directory that may be absent, without the names that start with a dot.
func namesIn(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), ".") {
			names = append(names, e.Name())
		}
	}
	return names, err
}

// Find returns an image, and does not keep it from being removed.
func Find(h home.Home, name string) (*Image, error) { return NewStore(h).find(name) }

// List is Store.List.
func List(h home.Home) ([]*Image, error) { return NewStore(h).List() }

// OwnBytes returns the size of what none of the other images has.
func (i *Image) OwnBytes(all []*Image) int64 {
	own := i.Bytes
	for _, l := range i.Chain {
		if slices.ContainsFunc(all, func(other *Image) bool { return other.Name != i.Name && slices.Contains(other.Chain, l) }) {
			own -= l.Bytes
		}
	}
	return own
}
