// Package workspace brings what a sandbox changed in /box back to a directory on the host.
//
// A sandbox never writes to its workspace. It yields a list of [brig.FileChange], which [Patch] turns
// into a patch and [Apply] carries out. Untrusted code chose every name and byte in that list, so both
// leave out .git, whose hooks and settings would run on the host. Other files can run there too, such as
// a Makefile: read the changes before you build with them.
//
// [Upload] sends the directory to a daemon that cannot see it.
package workspace

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/nolink"
)

// ErrConflict is in Apply's error when the directory is no longer what the changes were made from.
var ErrConflict = errors.New("changed in the workspace meanwhile")

// Pack writes the directories, files and links beneath dir as a plain tar. It follows no link, and leaves
// out sockets, FIFOs and devices.
func Pack(w io.Writer, dir string) error {
	archive, buffer := tar.NewWriter(w), make([]byte, 64<<10)
	err := nolink.EachEntry(dir, func(h *tar.Header, content io.Reader) error {
		if h.Typeflag == tar.TypeDir {
			h.Name += "/"
		}
		err := archive.WriteHeader(h)
		if err == nil && content != nil {
			_, err = io.CopyBuffer(archive, content, buffer)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("packing %s: %w", dir, err)
	}
	return archive.Close()
}

// Upload packs dir as it sends it. Start from the snapshot, ask for Changes, and remove the snapshot afterwards.
func Upload(ctx context.Context, runner brig.Runner, owner, dir string) (*brig.Snapshot, error) {
	from, to := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := Pack(to, dir)
		to.CloseWithError(err)
		packed <- err
	}()
	made, err := runner.Upload(ctx, owner, from)
	from.Close()
	if unread := <-packed; err != nil && unread != nil && !errors.Is(unread, io.ErrClosedPipe) {
		return nil, &brig.Error{Code: brig.ErrInvalidRequest.Code, Detail: unread.Error(), NothingRan: true, Cause: unread}
	}
	return made, err
}

const maxPath = 4096

// vet returns the changes outside .git, sorted, or the first reason why no sandbox could have made them.
func vet(changes []brig.FileChange) ([]brig.FileChange, error) {
	var kept []brig.FileChange
	kinds := map[string]brig.FileChangeKind{}
	for _, c := range changes {
		name := c.File.Path
		switch {
		case inGit(name):
			continue
		case !isPlain(name):
			return nil, fmt.Errorf("%.200q is not a plain path inside the workspace", name)
		case c.Kind != brig.Added && c.Kind != brig.Modified && c.Kind != brig.Deleted:
			return nil, fmt.Errorf("%q has the unknown kind %.40q", name, c.Kind)
		case kinds[name] != "":
			return nil, fmt.Errorf("%q is listed twice", name)
		case c.Link && c.Kind != brig.Deleted:
			if target, _ := io.ReadAll(io.LimitReader(content(c.File), maxPath)); len(target)%maxPath == 0 || bytes.IndexByte(target, 0) >= 0 {
				return nil, fmt.Errorf("the link %q has no usable target", name)
			}
		}
		kept, kinds[name] = append(kept, c), c.Kind
	}
	for _, c := range kept {
		for dir := path.Dir(c.File.Path); dir != "." && c.Kind != brig.Deleted; dir = path.Dir(dir) {
			if kinds[dir] != "" && kinds[dir] != brig.Deleted {
				return nil, fmt.Errorf("%q lies beneath %q, which is not a directory", c.File.Path, dir)
			}
		}
	}
	slices.SortFunc(kept, func(a, b brig.FileChange) int { return strings.Compare(a.File.Path, b.File.Path) })
	return kept, nil
}

func isPlain(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part == "." || part == ".." {
			return false
		}
		if runtime.GOOS == "windows" && (strings.ContainsAny(part, `\:`) || strings.TrimRight(part, ". ") != part) {
			return false
		}
	}
	return len(name) < maxPath && !strings.Contains(name, "\x00") && filepath.IsLocal(name)
}

// inGit reports whether any file system would take a part of name for .git. Linux mounts them all.
func inGit(name string) bool {
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '/' || r == '\\' }) {
		part, _, _ = strings.Cut(part, ":") // a stream of NTFS
		part = strings.TrimRight(strings.Map(dropInvisible, part), ". ")
		if strings.EqualFold(part, ".git") || strings.EqualFold(part, "git~1") {
			return true
		}
	}
	return false
}

// dropInvisible drops the characters that HFS+ ignores in a name.
func dropInvisible(r rune) rune {
	if r >= 0x200c && r <= 0x200f || r >= 0x202a && r <= 0x202e || r >= 0x206a && r <= 0x206f || r == 0xfeff {
		return -1
	}
	return r
}

func content(f brig.File) io.Reader {
	if f.Spooled != nil {
		return f.Spooled.Reader()
	}
	return bytes.NewReader(f.Content())
}

// inspect returns what is at a change's path, if anything, and whether the change was made from that.
// A directory where a file is added is the caller's to judge.
func inspect(tree *nolink.Tree, c brig.FileChange) (info fs.FileInfo, expected bool, err error) {
	info, err = tree.Lstat(c.File.Path)
	switch {
	case err != nil || c.Conflict:
		return info, false, err
	case c.Kind == brig.Added:
		return info, info == nil || info.IsDir(), nil
	case info == nil || !nolink.HasContent(info):
		return info, false, nil
	}
	r, err := tree.Content(c.File.Path, info)
	if err != nil {
		return nil, false, err
	}
	defer r.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, r)
	return info, hex.EncodeToString(sum.Sum(nil)) == c.Before, err
}
