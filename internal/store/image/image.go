// Package image keeps OCI images as unpacked root directories.
package image

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
)

// formatVersion is the version of an image's directory in the store: a record and a root beside it.
const (
	formatVersion = 1
	recordName    = "image.json"
	rootName      = "rootfs"
)

// An Image is a root file system: one from the store, or an operator's directory, which has only Dir.
type Image struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	Source  string `json:"source"`
	// Digest is the image's id as Docker shows it, or the hash of a plain archive's content.
	Digest   string    `json:"digest"`
	Imported time.Time `json:"imported"`
	Bytes    int64     `json:"bytes"`
	// Path holds the directories of the image's PATH. The rest of its environment is dropped.
	Path []string `json:"path,omitempty"`
	// Dir is the root directory.
	Dir string `json:"-"`
}

// String describes the root for evidence.
func (i *Image) String() string {
	if i.Name == "" {
		return "directory " + i.Dir
	}
	return "image " + i.Name + " " + i.Digest
}

// IsDirectory reports whether a `root` setting is a path, and so not an image's name.
func IsDirectory(value string) bool {
	return filepath.IsAbs(value) || strings.HasPrefix(value, ".") || strings.HasPrefix(value, "/")
}

// Root returns the root that a setting names: an absolute directory, or an imported image.
func Root(h home.Home, value string) (*Image, error) {
	img := &Image{Dir: value}
	if !IsDirectory(value) {
		var err error
		if img, err = Find(h, value); err != nil {
			return nil, err
		}
	}
	dir, err := filepath.EvalSymlinks(img.Dir)
	if err == nil {
		img.Dir, err = dir, checkRoot(dir)
	}
	if err != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%s cannot be a root: %w", value, err)
	}
	return img, nil
}

// mountPoints are where a sandbox mounts its own file systems. A link there would steer the mount.
var mountPoints = []string{"box", "dev", "proc", "sys", "tmp"}

func checkRoot(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if len(entries) == 0 {
		return errors.New("it is empty")
	}
	for _, e := range entries {
		if !e.IsDir() && slices.Contains(mountPoints, e.Name()) {
			return errors.New("its /" + e.Name() + " is a link or a file, and must be a directory or absent")
		}
	}
	return nil
}

// place returns an image's directory. Names hold slashes and colons, so they are hashed.
func place(h home.Home, name string) (string, error) {
	sum := sha256.Sum256([]byte(name))
	return h.State("images", hex.EncodeToString(sum[:8]))
}

// Find returns an imported image.
func Find(h home.Home, name string) (*Image, error) {
	dir, err := place(h, name)
	if err != nil {
		return nil, err
	}
	img, err := read(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, notImported(name)
	}
	return img, err
}

func notImported(name string) error {
	return fault.Hint(fault.Refuse(brig.ErrNotFound, "no image is named %q", name),
		`"brig image list" shows the images and "brig image import" adds one; write a directory as /path or ./path`)
}

func read(dir string) (*Image, error) {
	data, err := os.ReadFile(filepath.Join(dir, recordName))
	if err != nil {
		return nil, err
	}
	img := &Image{Dir: filepath.Join(dir, rootName)}
	if err := json.Unmarshal(data, img); err != nil {
		return nil, fault.Refuse(brig.ErrInternal, "the image in %s is damaged (%w): delete that directory and import it again", dir, err)
	}
	if img.Version != formatVersion {
		return nil, fault.Refuse(brig.ErrUnsupported, "the image in %s has version %d and this brig reads version %d: upgrade brig", dir, img.Version, formatVersion)
	}
	return img, nil
}

// List returns the imported images, sorted by name.
func List(h home.Home) ([]*Image, error) {
	store, err := h.State("images")
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(store)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	images := []*Image{}
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), ".") {
			continue
		}
		img, err := read(filepath.Join(store, e.Name()))
		if err != nil {
			return nil, err
		}
		images = append(images, img)
	}
	slices.SortFunc(images, func(a, b *Image) int { return strings.Compare(a.Name, b.Name) })
	return images, nil
}

// Remove deletes an imported image.
func Remove(h home.Home, name string) error {
	dir, err := place(h, name)
	if err != nil {
		return err
	}
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return notImported(name)
	}
	work, done, err := workDir(filepath.Dir(dir))
	if err != nil {
		return err
	}
	return errors.Join(os.Rename(dir, filepath.Join(work, "old")), done())
}
