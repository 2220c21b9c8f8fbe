// Package image keeps imported and built images, as layers that they share and as root directories.
package image

import (
	"crypto/sha256"
	"errors"
	"fmt"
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

// The store is a directory:
//
//	HASH/image.json      the record of the image whose name has that hash
//	HASH/rootfs          its files, in version 1, which has no layers
//	.layers/ID, ID.json  a layer directory, named by its chain digest, and the layers that it lies on
//	.roots/ID            the layers up to ID as one tree that all may read
//	.steps/KEY           the record of a build's step
//	.work/RANDOM         what is not whole yet, or is being deleted
//
// A directory on which some process holds a shared lock is in use, and stays.
const (
	formatVersion = 2
	recordName    = "image.json"
	rootName      = "rootfs"
	layersDir     = ".layers"
	rootsDir      = ".roots"
	stepsDir      = ".steps"
	workDir       = ".work"
)

// An Image is a root file system: one from the store, or an operator's directory, which has only Dir.
// It is shared: do not change it.
type Image struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	Source  string `json:"source"`
	// Digest is the image's id as Docker shows it, or the hash of a plain archive's content, or for a
	// built image the hash of its layers and settings.
	Digest   string    `json:"digest"`
	Imported time.Time `json:"imported"`
	Bytes    int64     `json:"bytes"`
	// Path holds the directories of the image's PATH.
	Path []string `json:"path,omitempty"`
	// Env holds variables as NAME=value.
	Env     []string `json:"env,omitempty"`
	WorkDir string   `json:"workdir,omitempty"`
	// User, Shell and OnBuild are for the builds that start from this image.
	User    string   `json:"user,omitempty"`
	Shell   []string `json:"shell,omitempty"`
	OnBuild []string `json:"onbuild,omitempty"`
	// Chain describes Layers. Version 1 has none.
	Chain []Layer `json:"layers,omitempty"`

	// Dir is the root directory, in which all may read everything. A build's step has none.
	Dir string `json:"-"`
	// Layers are directories in the format of package layer, from the bottom up, with true modes and, if
	// root stored them, true owners. Version 1 has only Dir here, and an operator's directory nothing.
	Layers []string `json:"-"`

	// held keeps a provider's default root in the store, until this value is collected.
	held *os.File
}

// A Layer is one of an image's layers.
type Layer struct {
	// Digest covers the layer and all beneath it.
	Digest string `json:"digest"`
	Bytes  int64  `json:"bytes"`
}

// id names the layer's directory. It is short because all of a root's must fit in one page of mount options.
func (l Layer) id() string { return strings.TrimPrefix(l.Digest, "sha256:")[:32] }

func validDigest(digest string) bool {
	sum, ok := strings.CutPrefix(digest, "sha256:")
	return ok && len(sum) == 64 && strings.Trim(sum, "0123456789abcdef") == ""
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// top returns the uppermost layer, or the zero Layer.
func (i *Image) top() Layer {
	if len(i.Chain) == 0 {
		return Layer{}
	}
	return i.Chain[len(i.Chain)-1]
}

// Cache returns a directory for what a provider derives from a stored image's files. It creates nothing.
// The directory is deleted with the files.
func (i *Image) Cache(h home.Home) (string, error) { return h.Cache(cacheDir, cacheName(i.Dir)) }

const cacheDir = "roots"

func cacheName(root string) string {
	if filepath.Base(root) == rootName {
		root = filepath.Dir(root)
	}
	return filepath.Base(root)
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
		found, held, err := NewStore(h).hold(value)
		if err != nil {
			return nil, err
		}
		img, found.held = found, held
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
	return checkMountPoints(entries)
}

func checkMountPoints(entries []fs.DirEntry) error {
	for _, e := range entries {
		if !e.IsDir() && slices.Contains(mountPoints, e.Name()) {
			return errors.New("its /" + e.Name() + " is a link or a file, and must be a directory or absent")
		}
	}
	return nil
}
