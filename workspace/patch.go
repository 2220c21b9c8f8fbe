package workspace

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/zlib"
	"crypto/sha1" //nolint:gosec // git names content by it
	"encoding/ascii85"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/nolink"
)

// Patch writes the changes as a patch for `git apply`, leaving out paths with .git in them. It reads the old
// content from dir, which need not be a repository. If dir lies inside one, apply the patch at the
// repository's top with --directory.
//
// A file that has changed in dir meanwhile gets a comment. The sandbox's version of it is given whole, as a
// new file, so that git stops there and neither version is lost. Its deletion is left out.
func Patch(w io.Writer, dir string, changes []brig.FileChange) error {
	changes, err := vet(changes)
	if err != nil {
		return fmt.Errorf("writing a patch: %w", err)
	}
	tree, err := nolink.Open(dir)
	if err != nil {
		return fmt.Errorf("writing a patch: %w", err)
	}
	defer tree.Close()
	p := &patcher{Writer: bufio.NewWriter(w), tree: tree}
	// Comments go first: after a file's header git could take one for a part of it.
	var sound []brig.FileChange
	for _, c := range changes {
		_, expected, err := inspect(tree, c)
		if err != nil {
			return fmt.Errorf("writing a patch: %w", err)
		}
		if !expected {
			fmt.Fprintf(p, "# Conflict: %s was %s in the sandbox, and %v.\n", quote(c.File.Path), c.Kind, ErrConflict)
			if c.Kind == brig.Deleted {
				continue
			}
			c.Kind = brig.Added
		}
		sound = append(sound, c)
	}
	for _, c := range sound {
		if err := p.change(c); err != nil {
			return fmt.Errorf("writing a patch for %q: %w", c.File.Path, err)
		}
	}
	return p.Flush()
}

// Git's modes.
const (
	plainMode      = "100644"
	executableMode = "100755"
	linkMode       = "120000"
)

const (
	maxText      = 8 << 20 // a larger file is streamed as a binary one
	contextLines = 3
)

// A side is a file before or after its change. The zero side is no file.
type side struct {
	mode   string
	size   int64
	open   func() (io.ReadCloser, error)
	id     string
	text   string
	binary bool
}

func modeOf(link, executable bool) string {
	switch {
	case link:
		return linkMode
	case executable:
		return executableMode
	}
	return plainMode
}

func (s *side) copyTo(w io.Writer) error {
	if s.mode == "" {
		return nil
	}
	r, err := s.open()
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.CopyN(w, r, s.size)
	return err
}

func (s *side) load() error {
	var text strings.Builder
	sum := sha1.New() //nolint:gosec // as above
	fmt.Fprintf(sum, "blob %d\x00", s.size)
	to := io.MultiWriter(sum, &text)
	if s.size > maxText {
		to = sum
	}
	err := s.copyTo(to)
	s.id, s.text = hex.EncodeToString(sum.Sum(nil)), text.String()
	s.binary = s.size > maxText || strings.Contains(s.text, "\x00")
	return err
}

type patcher struct {
	*bufio.Writer // which keeps its first error for Flush
	tree          *nolink.Tree
}

func (p *patcher) change(c brig.FileChange) error {
	name := c.File.Path
	var before, after side
	if c.Kind != brig.Added {
		info, err := p.tree.Lstat(name)
		if info == nil {
			return cmp.Or(err, ErrConflict)
		}
		before = side{mode: modeOf(nolink.IsLink(info), info.Mode()&0o100 != 0), size: info.Size()}
		before.open = func() (io.ReadCloser, error) { return p.tree.Content(name, info) }
		if nolink.IsLink(info) { // whose size not every system gives
			target, _ := p.tree.Target(name)
			before.size = int64(len(target))
		}
		if err := before.load(); err != nil {
			return err
		}
	}
	if c.Kind != brig.Deleted {
		after = side{mode: modeOf(c.Link, c.File.Executable), size: int64(len(c.File.Content()))}
		after.open = func() (io.ReadCloser, error) { return io.NopCloser(content(c.File)), nil }
		if c.File.Spooled != nil {
			after.size = c.File.Spooled.Size()
		}
		if err := after.load(); err != nil {
			return err
		}
	}
	if c.Kind == brig.Modified && (before.mode == linkMode) != c.Link {
		return cmp.Or(p.file(name, before, side{}), p.file(name, side{}, after))
	}
	return p.file(name, before, after)
}

func (p *patcher) file(name string, before, after side) error {
	if before.id == after.id && before.mode == after.mode {
		return nil
	}
	from, to, sameMode := quote("a/"+name), quote("b/"+name), ""
	fmt.Fprintf(p, "diff --git %s %s\n", from, to)
	switch {
	case before.mode == "":
		from = "/dev/null"
		fmt.Fprintf(p, "new file mode %s\n", after.mode)
	case after.mode == "":
		to = "/dev/null"
		fmt.Fprintf(p, "deleted file mode %s\n", before.mode)
	case before.mode != after.mode:
		fmt.Fprintf(p, "old mode %s\nnew mode %s\n", before.mode, after.mode)
	default:
		sameMode = " " + after.mode
	}
	if before.id == after.id {
		return nil
	}
	none := strings.Repeat("0", 2*sha1.Size)
	fmt.Fprintf(p, "index %s..%s%s\n", cmp.Or(before.id, none), cmp.Or(after.id, none), sameMode)
	if before.binary || after.binary {
		fmt.Fprint(p, "GIT binary patch\n")
		return cmp.Or(p.literal(after), p.literal(before))
	}
	if before.text != after.text {
		fmt.Fprintf(p, "--- %s\n+++ %s\n", from, to)
		p.hunks(slices.Collect(strings.Lines(before.text)), slices.Collect(strings.Lines(after.text)))
	}
	return nil
}

func (p *patcher) hunks(before, after []string) {
	for edits := lcs.DiffLines(before, after); len(edits) > 0; {
		n := 1
		for n < len(edits) && edits[n].Start-edits[n-1].End <= 2*contextLines {
			n++
		}
		first, last := edits[0], edits[n-1]
		lead, trail := min(contextLines, first.Start), min(contextLines, len(before)-last.End)
		fmt.Fprintf(p, "@@ -%s +%s @@\n", span(first.Start-lead, last.End+trail), span(first.ReplStart-lead, last.ReplEnd+trail))
		at := first.Start - lead
		for _, e := range edits[:n] {
			p.lines(' ', before[at:e.Start])
			p.lines('-', before[e.Start:e.End])
			p.lines('+', after[e.ReplStart:e.ReplEnd])
			at = e.End
		}
		p.lines(' ', before[at:at+trail])
		edits = edits[n:]
	}
}

func span(from, to int) string { return fmt.Sprintf("%d,%d", min(from+1, to), to-from) }

func (p *patcher) lines(mark byte, lines []string) {
	for _, line := range lines {
		fmt.Fprintf(p, "%c%s", mark, line)
		if !strings.HasSuffix(line, "\n") {
			fmt.Fprint(p, "\n\\ No newline at end of file\n")
		}
	}
}

func (p *patcher) literal(s side) error {
	fmt.Fprintf(p, "literal %d\n", s.size)
	lines := &base85Lines{to: p.Writer}
	z := zlib.NewWriter(lines)
	if err := cmp.Or(s.copyTo(z), z.Close()); err != nil {
		return err
	}
	lines.flush()
	return p.WriteByte('\n')
}

// base85Lines writes lines of up to 52 bytes, each after a letter for its length.
type base85Lines struct {
	to      *bufio.Writer
	pending [52]byte
	n       int
}

const base85Digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"

func (b *base85Lines) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := copy(b.pending[b.n:], rest)
		if rest, b.n = rest[n:], b.n+n; b.n == len(b.pending) {
			b.flush()
		}
	}
	return len(p), nil
}

func (b *base85Lines) flush() {
	if b.n == 0 {
		return
	}
	clear(b.pending[b.n:])
	var line [65]byte
	digits := bytes.ReplaceAll(line[:ascii85.Encode(line[:], b.pending[:(b.n+3)&^3])], []byte("z"), []byte("!!!!!"))
	for i, d := range digits {
		digits[i] = base85Digits[d-'!']
	}
	fmt.Fprintf(b.to, "%c%s\n", base85Digits[9+b.n], digits)
	b.n = 0
}

// quote writes a name as git reads it, and so that it has no effect on a terminal.
func quote(name string) string {
	var b strings.Builder
	for _, c := range []byte(name) {
		switch {
		case c == '"' || c == '\\':
			b.Write([]byte{'\\', c})
		case c < ' ' || c > '~':
			fmt.Fprintf(&b, `\%03o`, c)
		default:
			b.WriteByte(c)
		}
	}
	if b.Len() == len(name) && !strings.Contains(name, " ") {
		return name
	}
	return `"` + b.String() + `"`
}
