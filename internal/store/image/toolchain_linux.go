package image

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/sandbox/language"
)

// Toolchain finds a language in the image. Links resolve as they will inside a sandbox, never on the host.
func (i *Image) Toolchain(ctx context.Context, lang *language.Language) (*language.Toolchain, error) {
	root, err := unix.Open(i.Dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: i.Dir, Err: err}
	}
	defer unix.Close(root)
	return lang.InRoot(ctx, i.String(), func(_ context.Context, program string) (string, error) {
		dirs := slices.Concat(i.Path, strings.Split(language.SystemPath, ":"))
		if path.IsAbs(program) {
			dirs = []string{"/"}
		}
		for _, dir := range dirs {
			if name := path.Join(dir, program); isProgram(root, name) {
				return name, nil
			}
		}
		return "", fs.ErrNotExist
	})
}

func isProgram(root int, name string) bool {
	fd, err := -1, error(unix.EAGAIN)
	for errors.Is(err, unix.EAGAIN) { // a mount or rename elsewhere raced with ".."
		fd, err = unix.Openat2(root, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
	}
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Mode&0o111 != 0
}
