package engine

import (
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
	"github.com/brig-sandbox/brig/internal/base/boxpath"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// What collect may do for one result. Sparse files and hard links make a box look larger than its disk.
const (
	maxCollectedFiles = 10_000
	maxVisited        = 100_000
	maxDepth          = 64
)

// inBox returns the path of a request's file as a box takes it.
func inBox(name string) string { return path.Clean(boxpath.Relative(name)) }

// writeFiles puts brig's files and then the request's in the box.
func writeFiles(ctx context.Context, box provider.Box, limits brig.Limits, own, requested []brig.File) error {
	for _, f := range requested {
		name := inBox(f.Path)
		if slices.ContainsFunc(own, func(o brig.File) bool { return o.Path == name || strings.HasPrefix(name, o.Path+"/") }) {
			return fault.New(brig.ErrInvalidRequest, "file %q has the name that the code itself is saved under: rename it", f.Path)
		}
	}
	for _, f := range slices.Concat(own, requested) {
		mode := fs.FileMode(0o644)
		if f.Executable {
			mode = 0o755
		}
		content, _ := open(f)
		err := box.WriteFile(ctx, inBox(f.Path), content, mode)
		if errors.Is(err, provider.ErrDiskFull) {
			return fault.New(brig.ErrTooLarge, "file %q does not fit: disk_bytes is %d", f.Path, limits.DiskBytes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// collectFiles adds the regular files that match the job's patterns to the result. It follows no links.
func collectFiles(ctx context.Context, box provider.Box, j *job, res *brig.Result) error {
	if len(j.req.Collect) == 0 {
		return nil
	}
	c := collector{box: box, spool: j.req.Live.Spool, res: res, room: j.limits.DiskBytes}
	for _, p := range j.req.Collect {
		c.patterns = append(c.patterns, boxpath.Matchable(inBox(boxpath.UnescapeGlob(p))))
	}
	if err := c.walk(ctx, ".", 0); err != nil {
		return fmt.Errorf("collecting files: %w", err)
	}
	return nil
}

type collector struct {
	box      provider.Box
	spool    *spool.Spool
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
		switch text := boxpath.Matchable(name); {
		case path.Base(name) != entry.Name || !fs.ValidPath(text):
			c.res.FilesOmitted = true
		case entry.Type == brig.Directory && slices.ContainsFunc(c.patterns, func(p string) bool { return leadsInto(p, text) }):
			err = c.walk(ctx, name, depth+1)
		case entry.Type == brig.RegularFile && slices.ContainsFunc(c.patterns, func(p string) bool { return doublestar.MatchUnvalidated(p, text) }):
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
	f, content := brig.File{Path: name, Executable: entry.Mode&0o100 != 0}, c.spool.NewBuffer()
	if _, err := spool.Copy(content, io.LimitReader(r, entry.Size), entry.Size); err != nil {
		return err
	}
	if c.spool != nil {
		f.Spooled, err = content.Blob(content.All())
	} else {
		f.Bytes, err = content.Bytes(content.All())
	}
	c.room, c.res.Files = c.room-content.Size(), append(c.res.Files, f)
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
