package cli

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/dustin/go-humanize/english"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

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

// saveAll saves as many of the files as it can, and returns what the user should be told. Where the user chose
// no directory, the files that the patterns do not foretell go to a new folder.
func (d *outputDir) saveAll(res *brig.Result, patterns []string, unchosen bool) (notes []string, err error) {
	newFolder := sync.OnceValues(d.newFolder)
	var folder string
	var apart, disarmed int
	for _, f := range res.Files {
		var name string
		var saveErr error
		wanted := f.Path
		if !isPlain(f.Path) {
			saveErr = errNotPlain
		} else if !named(patterns, wanted) {
			if f.Path = disarm(wanted); f.Path != wanted {
				disarmed++
			}
			if unchosen && !foretold(patterns, wanted) {
				folder, saveErr = newFolder()
				f.Path = path.Join(folder, f.Path)
				apart++
			}
		}
		if saveErr == nil {
			name, saveErr = d.save(f)
		}
		switch {
		case saveErr != nil:
			err = errors.Join(err, fmt.Errorf("saving %q: %w", wanted, saveErr))
		case name != f.Path:
			notes = append(notes, fmt.Sprintf("%q exists, so the new one is %q; --overwrite replaces files", f.Path, name))
		}
	}
	if folder != "" {
		notes = append(notes, fmt.Sprintf("saved %s that the code named in %s/; --out DIR chooses the folder", english.Plural(apart, "file", ""), folder))
	}
	if disarmed > 0 {
		notes = append(notes, "a repository's hooks and settings can run programs, so a name such as .git is saved as dot.git")
	}
	if res.FilesOmitted {
		notes = append(notes, "some files that matched --collect were too many, too large or unreadable")
	} else if len(res.Files) == 0 && res.Status == brig.OK {
		notes = append(notes, "no file matched --collect")
	}
	return notes, err
}

// newFolder makes a hidden folder, because pytest and the go command search all the others for code to run.
func (d *outputDir) newFolder() (string, error) {
	for n := 1; ; n++ {
		name := fmt.Sprint(".brig-out-", n)
		if err := d.Mkdir(name, 0o777); err == nil {
			return name, nil
		} else if !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
}

var errNotPlain = errors.New("it is not a plain relative path")

// isPlain allows any bytes in a name, except that on Windows a backslash would add a directory.
func isPlain(name string) bool {
	return name != "." && path.Clean(name) == name && filepath.IsLocal(name) && filepath.ToSlash(name) == name
}

func (d *outputDir) save(f brig.File) (name string, err error) {
	if !isPlain(f.Path) {
		return "", errNotPlain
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
