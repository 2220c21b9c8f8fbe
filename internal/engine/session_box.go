package engine

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/provider"
)

// A sessionBox is the box that a session has now.
type sessionBox struct {
	provider.KeptBox
	// replacement is set where an earlier box died, so that the next result must say so.
	replacement bool
	used        atomic.Bool
}

// gone reports whether the sandbox has died, as gVisor's does when it runs out of memory.
func (b *sessionBox) gone() bool {
	if mortal, ok := b.KeptBox.(interface{ Gone() <-chan struct{} }); ok {
		return closed(mortal.Gone())
	}
	return false
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (b *sessionBox) source() brig.UsageSource {
	if known, ok := b.KeptBox.(interface{ Source() brig.UsageSource }); ok {
		return known.Source()
	}
	return brig.FromSandbox
}

// currentBox returns a living box, which is a new one if the last has died.
func (s *session) currentBox(ctx context.Context) (*sessionBox, error) {
	if err := take(ctx, s.boxTurn); err != nil {
		return nil, err
	}
	defer func() { <-s.boxTurn }()
	if s.life.Err() != nil {
		return nil, fault.Before(context.Cause(s.life))
	}
	old := s.box
	if old != nil {
		if !old.gone() {
			return old, nil
		}
		old.Close()
	}
	box, err := s.provider.Start(ctx, s.spec)
	if err != nil {
		return nil, fault.Before(err)
	}
	kept, ok := box.(provider.KeptBox)
	if !ok {
		box.Close()
		return nil, fault.Refuse(brig.ErrInternal, "provider %s offers sessions, and its box cannot be kept", s.provider.Name())
	}
	s.box = &sessionBox{KeptBox: kept, replacement: old != nil}
	return s.box, nil
}

// program makes a job ready to run beside the session's files.
func (s *session) program(ctx context.Context, j *job) (*program, error) {
	prog, err := s.e.build(ctx, j)
	if err != nil {
		return nil, err
	}
	prog.path = union(prog.path, s.path)
	if len(prog.files) == 1 && j.toolchain != nil {
		hide(prog, j)
	}
	s.grants.equip(prog)
	return prog, nil
}

const hiddenPrefix = ".brig-"

// hide renames a program's one file, which would otherwise replace a main.sh of the session's own, or
// another program that is just starting. It stays in /box, where its imports are looked for.
func hide(prog *program, j *job) {
	file := prog.files[0]
	own := prog.argv[:len(prog.argv)-len(j.req.Args)]
	// Shell code needs no file at all, so it can still clear a disk that is full.
	if slices.Equal(own, []string{j.toolchain.Command, "main.sh"}) && len(file.Text) <= 16<<10 && utf8.ValidString(file.Text) && !strings.ContainsRune(file.Text, 0) {
		prog.files, prog.argv = nil, slices.Concat([]string{own[0], "-c", "--", file.Text, file.Path}, j.req.Args)
		return
	}
	if i := slices.IndexFunc(own, func(word string) bool { return path.Clean(word) == file.Path }); i >= 0 && path.Dir(file.Path) == "." {
		file.Path = fmt.Sprintf("%s%.8s-%s", hiddenPrefix, strings.ToLower(j.id), file.Path)
		prog.files, prog.argv = []brig.File{file}, slices.Clone(prog.argv)
		prog.argv[i] = "./" + file.Path
	}
}

// tidy removes what hide named. A file that stays behind does no harm.
func (s *session) tidy(box *sessionBox, prog *program) {
	if len(prog.files) > 0 && strings.HasPrefix(prog.files[0].Path, hiddenPrefix) {
		_ = box.Remove(s.life, prog.files[0].Path)
	}
}
