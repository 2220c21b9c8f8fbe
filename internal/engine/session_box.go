package engine

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// A sessionBox is the box that a session has now.
type sessionBox struct {
	provider.Box
	// replacement is set where an earlier box died, so that the next result must say so.
	replacement bool
	used        atomic.Bool
	spare       atomic.Pointer[spare]
}

func (b *sessionBox) gone() bool { return closed(b.Gone()) }

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// firstBox waits for the room that an idle sandbox takes, and for the descriptors that a call would.
func (s *session) firstBox(ctx context.Context) error {
	need := s.need(brig.Limits{})
	if s.ground.held != nil && (!s.writable || s.ground.held.Kept == brig.KeptMemory) || s.ground.workspace != "" && !s.writable {
		need = s.need(s.limits) // what it starts with is in its memory
	}
	need.Descriptors *= 2
	ctx, hold, err := s.e.reserve(ctx, need)
	if err != nil {
		return err
	}
	defer hold.Release()
	if s.ground.held != nil {
		return s.restore(ctx)
	}
	_, err = s.currentBox(ctx)
	return err
}

// boxToRunIn waits until the session may grow to its limits. Release the hold.
func (s *session) boxToRunIn(ctx context.Context) (context.Context, *sessionBox, *budget.Hold, error) {
	need := s.need(s.limits)
	need.Tenant = s.tenant
	ctx, hold, err := s.e.reserve(ctx, need)
	if err != nil {
		return nil, nil, nil, err
	}
	box, err := s.currentBox(ctx)
	if err != nil {
		hold.Release()
	}
	return ctx, box, hold, err
}

func (s *session) dismissKeeper() {
	s.tenant.Leave()
	s.keeper.dismiss()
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
	if err := s.startBox(ctx, s.boxSpec); err != nil {
		return nil, fault.Before(err)
	}
	return s.box, nil
}

// startBox needs boxTurn, once the session takes calls.
func (s *session) startBox(ctx context.Context, spec provider.Spec) error {
	box := s.pooledBox(ctx, spec)
	if box == nil {
		started, err := s.ground.start(ctx, s.e, s.provider, spec)
		if err != nil {
			return err
		}
		box = &sessionBox{Box: started}
	}
	if err := s.networks.furnish(ctx, box, s.limits); err != nil {
		box.Close()
		return err
	}
	box.replacement, s.box = s.box != nil, box
	s.keeper.keep(s.box)
	return nil
}

// program makes a job ready to run beside the session's files.
func (s *session) program(ctx context.Context, j *job) (*program, error) {
	prog, err := s.e.build(ctx, j)
	if err != nil {
		return nil, err
	}
	prog.path = union(prog.path, s.path)
	if j.toolchain != nil {
		hide(prog, j)
	}
	s.networks.equip(j, prog)
	s.grants.equip(prog)
	return prog, nil
}

const hiddenPrefix = ".brig-"

// hide renames a program's one file, which would otherwise replace a main.sh of the session's own, or
// another program that is just starting. It stays in /box, where its imports are looked for.
func hide(prog *program, j *job) {
	if len(prog.files) != 1 {
		return
	}
	file := prog.files[0]
	own := prog.argv[:len(prog.argv)-len(j.req.Args)]
	// A workspace's own script runs from its place, where its neighbours are.
	if i := slices.Index(own, file.Path); i >= 0 && j.ground.hasTree() {
		if k := slices.IndexFunc(j.req.Files, func(f brig.File) bool { return isProgram(f, file) }); k >= 0 {
			prog.files, prog.argv = nil, slices.Clone(prog.argv)
			prog.argv[i] = path.Join(provider.WorkDir, inBox(j.req.Files[k].Path))
			return
		}
	}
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

// isProgram reports whether f holds the program's text, but for a byte order mark.
func isProgram(f, program brig.File) bool {
	const mark = "\uFEFF"
	content, size := open(f)
	if size > int64(len(program.Text)+len(mark)) {
		return false
	}
	text, err := io.ReadAll(content)
	return err == nil && program.Text != "" && strings.TrimPrefix(string(text), mark) == program.Text
}

// tidy removes what hide named. A file that stays behind does no harm.
func (s *session) tidy(box *sessionBox, prog *program) {
	if len(prog.files) > 0 && strings.HasPrefix(prog.files[0].Path, hiddenPrefix) {
		_ = box.Remove(s.life, prog.files[0].Path)
	}
}
