package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/units"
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
	return in.walk(root, name, ".")
}

// walk stands in for fs.WalkDir, which refuses names that are not UTF-8.
func (in *inputFiles) walk(root *os.Root, name, dir string) error {
	listing, err := root.Open(dir)
	if err != nil {
		return err
	}
	entries, err := listing.ReadDir(-1)
	listing.Close()
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	for _, entry := range entries {
		switch inner := path.Join(dir, entry.Name()); {
		case err != nil:
			return err
		case entry.IsDir():
			err = in.walk(root, name, inner)
		case entry.Type().IsRegular():
			err = in.read(strings.TrimPrefix(name+"/"+inner, "./"), func() (*os.File, error) { return root.Open(inner) })
		default:
			err = fmt.Errorf("%s is a link or a special file: name the files to copy one by one", inner)
		}
	}
	return err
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
