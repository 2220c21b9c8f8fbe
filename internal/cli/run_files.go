package cli

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/units"
)

// What --file reads before it gives up. The engine has the last word.
const (
	defaultDiskBytes = 256 << 20
	maxInputFiles    = 10_000
)

type inputFiles struct {
	files      []brig.File
	disk, used int64
}

// readFiles reads the values of --file, which must fit in disk bytes.
func readFiles(specs []string, disk int64) ([]brig.File, error) {
	in := inputFiles{disk: cmp.Or(disk, defaultDiskBytes)}
	for _, spec := range specs {
		if err := in.add(splitFileSpec(spec)); err != nil {
			kind := brig.ErrInvalidRequest
			if errors.Is(err, brig.ErrTooLarge) {
				kind = brig.ErrTooLarge
			}
			return nil, fault.Refuse(kind, "--file %s: %w", spec, err)
		}
	}
	return in.files, nil
}

// splitFileSpec reads PATH or NAME=PATH. A path beneath the current directory keeps its directories in
// the box, and any other keeps only its last part.
func splitFileSpec(spec string) (name, source string) {
	if name, source, ok := strings.Cut(spec, "="); ok {
		if _, err := os.Lstat(spec); err != nil {
			return name, source
		}
	}
	if filepath.IsLocal(spec) {
		return filepath.ToSlash(filepath.Clean(spec)), spec
	}
	return filepath.Base(spec), spec
}

// add follows a link that the user named, and none beneath a directory.
func (in *inputFiles) add(name, source string) error {
	if info, err := os.Stat(source); err != nil || !info.IsDir() {
		return in.read(name, func() (*os.File, error) { return os.Open(source) })
	}
	root, err := os.OpenRoot(source)
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), ".", func(inner string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir():
			return err
		case !entry.Type().IsRegular():
			return fmt.Errorf("%s is a link or a special file: name the files to copy one by one", inner)
		}
		return in.read(strings.TrimPrefix(name+"/"+inner, "./"), func() (*os.File, error) { return root.Open(inner) })
	})
}

func (in *inputFiles) read(name string, open func() (*os.File, error)) error {
	if len(in.files) == maxInputFiles {
		return fault.New(brig.ErrTooLarge, "there are more than %d files: send an archive", maxInputFiles)
	}
	file, err := open()
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	var content bytes.Buffer
	room := in.disk - in.used
	if info.Size() <= room {
		content.Grow(int(info.Size()) + bytes.MinRead)
		if _, err := content.ReadFrom(io.LimitReader(file, min(room, math.MaxInt64-1)+1)); err != nil {
			return err
		}
	}
	if in.used += max(info.Size(), int64(content.Len())); in.used > in.disk {
		return fault.New(brig.ErrTooLarge, "the files do not fit in the sandbox's %s: raise --disk", units.Size(in.disk))
	}
	in.files = append(in.files, brig.File{Path: name, Bytes: content.Bytes(), Executable: info.Mode()&0o100 != 0})
	return nil
}

// An outputDir receives collected files. Untrusted code chose their names.
type outputDir struct {
	*os.Root
	overwrite bool
}

// openOutputDir is called before the run, so that a bad directory does not cost the run's files.
func openOutputDir(name string, overwrite bool) (*outputDir, error) {
	var root *os.Root
	err := os.MkdirAll(name, 0o777)
	if err == nil {
		root, err = os.OpenRoot(name)
	}
	if err != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "--out: %w", err)
	}
	return &outputDir{root, overwrite}, nil
}

// saveAll saves as many of the files as it can, and returns what the user should be told.
func (d *outputDir) saveAll(res *brig.Result) (notes []string, err error) {
	for _, f := range res.Files {
		name, saveErr := d.save(f)
		switch {
		case saveErr != nil:
			err = errors.Join(err, fmt.Errorf("saving %q: %w", f.Path, saveErr))
		case name != f.Path:
			notes = append(notes, fmt.Sprintf("%q exists, so the new one is %q; --overwrite replaces files", f.Path, name))
		}
	}
	if res.FilesOmitted {
		notes = append(notes, "some files that matched --collect were too many, too large or unreadable")
	} else if len(res.Files) == 0 && res.Status == brig.OK {
		notes = append(notes, "no file matched --collect")
	}
	return notes, err
}

func (d *outputDir) save(f brig.File) (name string, err error) {
	if !fs.ValidPath(f.Path) || !filepath.IsLocal(f.Path) {
		return "", errors.New("it is not a plain relative path")
	}
	for dir := path.Dir(f.Path); dir != "."; dir = path.Dir(dir) {
		if info, err := d.Lstat(dir); err == nil && !info.IsDir() {
			return "", fmt.Errorf("%q is a link or a file: choose another directory with --out", dir)
		}
	}
	if err := d.MkdirAll(path.Dir(f.Path), 0o777); err != nil {
		return "", err
	}
	if d.overwrite {
		// Renaming replaces a link, and leaves alone what it points to.
		temporary := path.Join(path.Dir(f.Path), ".brig-"+rand.Text())
		defer d.Remove(temporary) //nolint:errcheck // it is gone unless something failed
		if err := d.create(temporary, f); err != nil {
			return "", err
		}
		return f.Path, d.Rename(temporary, f.Path)
	}
	extension := path.Ext(strings.TrimLeft(path.Base(f.Path), "."))
	name = f.Path
	for n := 1; !d.holds(name, f); n++ {
		if err := d.create(name, f); !errors.Is(err, fs.ErrExist) {
			return name, err
		}
		name = fmt.Sprintf("%s.%d%s", strings.TrimSuffix(f.Path, extension), n, extension)
	}
	return name, nil
}

// holds reports whether a regular file with f's content is already there.
func (d *outputDir) holds(name string, f brig.File) bool {
	if info, err := d.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(f.Content())) {
		return false
	}
	content, err := d.ReadFile(name)
	return err == nil && bytes.Equal(content, f.Content())
}

func (d *outputDir) create(name string, f brig.File) error {
	mode := fs.FileMode(0o666)
	if f.Executable {
		mode = 0o777
	}
	file, err := d.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(f.Content())
	return errors.Join(err, file.Close())
}
