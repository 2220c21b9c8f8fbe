package engine

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/boxpath"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// workDir makes a request's cwd absolute. The empty one stays empty.
func workDir(cwd string) string {
	if cwd == "" || path.IsAbs(cwd) {
		return cwd
	}
	return path.Join(provider.WorkDir, cwd)
}

// checkWorkDir refuses a cwd that is not there, once the request's files have been written.
func checkWorkDir(ctx context.Context, box provider.Box, cwd string) error {
	if cwd == "" {
		return nil
	}
	// A box for one command shows nothing outside /box. Its program then fails to start, and says why.
	dir := boxpath.Relative(path.Clean(workDir(cwd)))
	info, err := box.Stat(ctx, dir)
	if errors.Is(err, errors.ErrUnsupported) && !path.IsAbs(dir) {
		_, err = box.List(ctx, dir)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, provider.ErrNotDirectory) || info.Type == brig.RegularFile {
		return fault.Refuse(brig.ErrInvalidRequest, "cwd: there is no directory %q", cwd)
	}
	return nil
}

// argvFrom returns the command of a program that starts in cwd. Its own files stay in /box, so the words
// that name them, alone or in a list such as a class path, become absolute.
func argvFrom(cwd string, prog *program, args int) []string {
	if cwd == "" {
		return prog.argv
	}
	argv := slices.Clone(prog.argv)
	for i, word := range argv[:len(argv)-args] {
		names := strings.Split(word, ":")
		for k, name := range names {
			if slices.ContainsFunc(prog.files, func(f brig.File) bool { return strings.HasPrefix(f.Path+"/", path.Clean(name)+"/") }) {
				names[k] = path.Join(provider.WorkDir, name)
			}
		}
		argv[i] = strings.Join(names, ":")
	}
	return argv
}
