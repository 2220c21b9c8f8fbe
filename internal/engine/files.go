package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/provider"
)

// What collect may do for one result. Sparse files and hard links make a box look larger than its disk.
const (
	maxCollectedFiles = 10_000
	maxVisited        = 100_000
	maxDepth          = 64
)

// writeFiles puts brig's files and then the request's in the box.
func writeFiles(ctx context.Context, box provider.Box, limits brig.Limits, own, requested []brig.File) error {
	for _, f := range requested {
		name := path.Clean(f.Path)
		if slices.ContainsFunc(own, func(o brig.File) bool { return o.Path == name || strings.HasPrefix(name, o.Path+"/") }) {
			return fault.New(brig.ErrInvalidRequest, "file %q has the name that the code itself is saved under: rename it", f.Path)
		}
	}
	for _, f := range slices.Concat(own, requested) {
		mode := fs.FileMode(0o644)
		if f.Executable {
			mode = 0o755
		}
		err := box.WriteFile(ctx, path.Clean(f.Path), bytes.NewReader(f.Content()), mode)
		if errors.Is(err, provider.ErrDiskFull) {
			return fault.New(brig.ErrTooLarge, "file %q does not fit: disk_bytes is %d", f.Path, limits.DiskBytes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// collect adds the regular files that match the patterns to the result. It follows no links.
func collect(ctx context.Context, box provider.Box, patterns []string, limits brig.Limits, res *brig.Result) error {
	if len(patterns) == 0 {
		return nil
	}
	c := collector{box: box, res: res, room: limits.DiskBytes}
	for _, p := range patterns {
		c.patterns = append(c.patterns, path.Clean(p))
	}
	if err := c.walk(ctx, ".", 0); err != nil {
		return fmt.Errorf("collecting files: %w", err)
	}
	return nil
}

type collector struct {
	box      provider.Box
	patterns []string
	res      *brig.Result
	room     int64
	visited  int
}

func (c *collector) walk(ctx context.Context, dir string, depth int) error {
	if depth > maxDepth || c.visited > maxVisited {
		c.res.FilesOmitted = true
		return nil
	}
	entries, err := c.box.List(ctx, dir)
	c.visited += len(entries)
	for _, entry := range entries {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		name := path.Join(dir, entry.Name)
		switch {
		case path.Base(name) != entry.Name || !fs.ValidPath(name):
			c.res.FilesOmitted = true // not UTF-8, so a result cannot name it
		case entry.Type == brig.Directory && slices.ContainsFunc(c.patterns, func(p string) bool { return leadsInto(p, name) }):
			err = c.walk(ctx, name, depth+1)
		case entry.Type == brig.RegularFile && slices.ContainsFunc(c.patterns, func(p string) bool { return doublestar.MatchUnvalidated(p, name) }):
			err = c.take(ctx, name, entry)
		}
		if err != nil {
			break
		}
	}
	return c.excuse(err)
}

func (c *collector) take(ctx context.Context, name string, entry brig.FileInfo) error {
	if entry.Size < 0 || entry.Size > c.room || len(c.res.Files) == maxCollectedFiles {
		c.res.FilesOmitted = true
		return nil
	}
	r, err := c.box.ReadFile(ctx, name)
	if err != nil {
		return c.excuse(err)
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, entry.Size))
	c.room -= int64(len(data))
	c.res.Files = append(c.res.Files, brig.File{Path: name, Bytes: data, Executable: entry.Mode&0o100 != 0})
	return err
}

// excuse keeps what the code did to its own files from becoming brig's failure.
func (c *collector) excuse(err error) error {
	for _, theirs := range []error{fs.ErrNotExist, fs.ErrPermission, fs.ErrInvalid, provider.ErrNotRegular, provider.ErrNotDirectory} {
		if errors.Is(err, theirs) {
			c.res.FilesOmitted = true
			return nil
		}
	}
	return err
}

// leadsInto reports whether the pattern could match something beneath dir.
func leadsInto(pattern, dir string) bool {
	parts, dirs := strings.Split(pattern, "/"), strings.Split(dir, "/")
	for i, part := range parts {
		switch {
		case part == "**" || strings.Contains(part, "{"):
			return true
		case i == len(dirs):
			return true
		case !doublestar.MatchUnvalidated(part, dirs[i]):
			return false
		}
	}
	return false
}
