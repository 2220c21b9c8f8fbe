package image

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode"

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
	Needed   Needed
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
	name := cmp.Or(o.Name, source)
	if isFile {
		name = cmp.Or(o.Name, base)
	}
	if err := CheckName(name); err != nil {
		return nil, err
	}
	w, err := Begin(h, o.MaxBytes)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	w.Needed = o.Needed
	im := &importer{ctx: ctx, work: w, img: &Image{}, progress: cmp.Or(o.Progress, io.Discard)}
	if isFile {
		err = im.fromFile(source)
	} else {
		err = im.fromRegistry(source)
	}
	if err == nil {
		err = w.flatten(ctx, im.img)
	}
	if err != nil {
		return nil, fault.New(brig.ErrInvalidRequest, "importing %s: %w", source, err)
	}
	return w.install(im.img, name, source, o.Replace)
}

// Pull fetches a registry's image, and gives it no name.
func (w *Work) Pull(ctx context.Context, reference string, progress io.Writer) (*Image, error) {
	im := &importer{ctx: ctx, work: w, img: &Image{}, progress: progress}
	if err := im.fromRegistry(reference); err != nil {
		return nil, err
	}
	return im.img, nil
}

// CheckName refuses what cannot name an image.
func CheckName(name string) error {
	if name == "" || IsDirectory(name) || strings.ContainsFunc(name, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		return fault.New(brig.ErrInvalidRequest, "%q cannot name an image: give --name a word that starts with no dot or slash", name)
	}
	return nil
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

type importer struct {
	ctx      context.Context
	work     *Work
	img      *Image
	progress io.Writer
}

// stage unpacks one more layer, and returns the digest of its tar.
func (im *importer) stage(open func() (io.ReadCloser, error)) (s staged, digest string, err error) {
	file, err := open()
	if err != nil {
		return s, "", err
	}
	defer file.Close()
	s, err = im.work.stage(im.ctx, im.img, editing(im.img, func(ed *Editor) (err error) {
		digest, err = ed.addOCILayer(im.ctx, file, im.work.maxBytes)
		return err
	}))
	return s, digest, err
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
	for i, open := range source.layers {
		if err := im.addLayer(open, config.RootFS.DiffIDs[i].String(), fmt.Sprintf("layer %d of %d", i+1, len(source.layers))); err != nil {
			return fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	c := config.Config
	im.img.Digest, im.img.Path, im.img.User, im.img.Shell = digestOf(source.config), SearchPath(c.Env), c.User, c.Shell
	im.img.OnBuild = c.OnBuild
	im.img.Env = slices.DeleteFunc(c.Env, func(v string) bool { return strings.Index(v, "=") < 1 || strings.Contains(v, "\x00") })
	if c.WorkingDir != "" {
		im.img.WorkDir = path.Join("/", c.WorkingDir)
	}
	return nil
}

func (im *importer) addLayer(open func() (io.ReadCloser, error), want, description string) error {
	if stored, err := im.work.stored(im.img, want); err != nil || stored != nil {
		fmt.Fprintln(im.progress, "already have", description)
		im.img = stored
		return err
	}
	fmt.Fprintln(im.progress, "unpacking", description)
	staged, digest, err := im.stage(open)
	if err != nil {
		return err
	}
	if digest != want {
		return fmt.Errorf("its content has the digest %s and should have %s", digest, want)
	}
	im.img, err = im.work.commit(im.img, staged, digest)
	return err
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
