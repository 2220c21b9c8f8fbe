package image

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"time"
	"unicode"

	"github.com/gofrs/flock"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
)

// DefaultMaxBytes bounds an unpacked image, so that a small download cannot fill the disk.
const DefaultMaxBytes = 32 << 30

// Options adjust an import.
type Options struct {
	// Name defaults to the reference as given, or to the archive's name without its extensions.
	Name string
	// Replace allows another image of the same name to be overwritten.
	Replace  bool
	MaxBytes int64
	// Progress, if set, gets a line for each step.
	Progress io.Writer
}

// layered is an image wherever it comes from: its configuration, and its layers from the bottom up.
type layered struct {
	config []byte
	layers []func() (io.ReadCloser, error)
}

// Import unpacks an image into the store. The source is a registry's reference, an OCI layout, or an
// archive of a layout, of `docker save` or of a root directory. A failed import changes nothing.
func Import(ctx context.Context, h home.Home, source string, o Options) (*Image, error) {
	_, statErr := os.Stat(source)
	base, isArchive := archiveName(source)
	isFile := statErr == nil || isArchive || IsDirectory(source)
	img := &Image{Version: formatVersion, Name: cmp.Or(o.Name, source), Source: source, Imported: time.Now().UTC().Truncate(time.Second)}
	if isFile {
		img.Name = cmp.Or(o.Name, base)
	}
	if img.Name == "" || IsDirectory(img.Name) || strings.ContainsFunc(img.Name, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		return nil, fault.New(brig.ErrInvalidRequest, "%q cannot name an image: give --name a word that starts with no dot or slash", img.Name)
	}
	dir, err := place(h, img.Name)
	if err != nil {
		return nil, err
	}
	work, done, err := workDir(filepath.Dir(dir))
	if err != nil {
		return nil, err
	}
	defer done() //nolint:errcheck // the next import clears what is left
	im := &importer{ctx: ctx, img: img, work: work, progress: cmp.Or(o.Progress, io.Discard), maxBytes: cmp.Or(o.MaxBytes, DefaultMaxBytes)}
	img.Dir = filepath.Join(work, "new", rootName)
	if isFile {
		err = im.fromFile(source)
	} else {
		err = im.fromRegistry(source)
	}
	if err == nil {
		err = finishRoot(img.Dir)
	}
	if err != nil {
		return nil, fault.New(brig.ErrInvalidRequest, "importing %s: %w", source, err)
	}
	return install(img, dir, work, o.Replace)
}

// archiveName returns a file's name without its extensions, and whether they were an archive's.
func archiveName(file string) (string, bool) {
	base := filepath.Base(file)
	for _, ext := range []string{".tar", ".tar.gz", ".tgz", ".tar.zst", ".tar.bz2", ".tar.xz"} {
		if strings.HasSuffix(strings.ToLower(base), ext) {
			return base[:len(base)-len(ext)], true
		}
	}
	return base, false
}

// workDir locks the store, and returns an empty directory in it. What a killed import left is cleared.
func workDir(store string) (dir string, done func() error, err error) {
	if err := os.MkdirAll(store, 0o700); err != nil {
		return "", nil, err
	}
	lock := flock.New(filepath.Join(store, ".lock"))
	if err := lock.Lock(); err != nil {
		return "", nil, err
	}
	dir = filepath.Join(store, ".work")
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return "", nil, errors.Join(err, lock.Close())
	}
	return dir, func() error { return errors.Join(os.RemoveAll(dir), lock.Close()) }, nil
}

type importer struct {
	ctx      context.Context
	img      *Image
	work     string
	progress io.Writer
	maxBytes int64
}

// unpack applies an image's layers, and checks each against the digest in the image's configuration.
func (im *importer) unpack(source layered) error {
	var config v1.ConfigFile
	if err := json.Unmarshal(source.config, &config); err != nil {
		return fmt.Errorf("its configuration is not valid: %w", err)
	}
	if config.OS != "linux" || config.Architecture != runtime.GOARCH {
		return fmt.Errorf("it is for %s/%s and this machine needs linux/%s", config.OS, config.Architecture, runtime.GOARCH)
	}
	if len(config.RootFS.DiffIDs) != len(source.layers) {
		return fmt.Errorf("it has %d layers and its configuration lists %d", len(source.layers), len(config.RootFS.DiffIDs))
	}
	t, err := newTree(im.img.Dir, im.maxBytes)
	if err != nil {
		return err
	}
	defer t.root.Close()
	for i, open := range source.layers {
		fmt.Fprintf(im.progress, "unpacking layer %d of %d\n", i+1, len(source.layers))
		digest, err := t.applyFrom(im.ctx, open)
		if want := config.RootFS.DiffIDs[i].String(); err == nil && digest != want {
			err = fmt.Errorf("its content has the digest %s and should have %s", digest, want)
		}
		if err != nil {
			return fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	im.img.Digest, im.img.Bytes, im.img.Path = digestOf(source.config), t.bytes, SearchPath(config.Config.Env)
	return nil
}

// SearchPath returns the absolute directories in the PATH of an image's environment.
func SearchPath(env []string) (dirs []string) {
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			dirs = nil
			for dir := range strings.SplitSeq(value, ":") {
				if path.IsAbs(dir) {
					dirs = append(dirs, path.Clean(dir))
				}
			}
		}
	}
	return dirs
}

func finishRoot(dir string) error {
	if err := checkRoot(dir); err != nil {
		return err
	}
	for _, name := range mountPoints {
		if err := os.Mkdir(filepath.Join(dir, name), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func install(img *Image, dir, work string, replace bool) (*Image, error) {
	old, err := read(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err == nil && old.Digest == img.Digest:
		return old, nil
	case !replace:
		return nil, fault.New(brig.ErrInvalidRequest, "another image is named %q: choose a --name, or pass --replace", img.Name)
	}
	record, err := json.MarshalIndent(img, "", "  ")
	if err != nil {
		return nil, err
	}
	staged := filepath.Dir(img.Dir)
	if err := home.WriteFile(filepath.Join(staged, recordName), append(record, '\n')); err != nil {
		return nil, err
	}
	if err := os.Rename(dir, filepath.Join(work, "old")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	img.Dir = filepath.Join(dir, rootName)
	return img, os.Rename(staged, dir)
}
