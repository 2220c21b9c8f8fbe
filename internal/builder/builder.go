// Package builder makes an image from a Dockerfile. Each RUN is a sandbox, and nothing else runs.
package builder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/builder/dockerfile"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/store/image"
)

// A Runner runs a request in a writable sandbox on an image's layers. If the status is ok, it writes what
// changed as a layer stream.
type Runner interface {
	RunOn(ctx context.Context, root *image.Image, req brig.Request, changes io.Writer) (*brig.Result, error)
	// Ceilings are the highest limits that a request may have.
	Ceilings() brig.Limits
}

// Options describe a build.
type Options struct {
	Home home.Home
	// Name is the new image's. An image that has it is replaced.
	Name       string
	Needed     image.Needed
	Dockerfile []byte
	// Source names the Dockerfile in errors and in the image's record.
	Source string
	// Context is what COPY reads, and may be nil. For a directory give an os.Root's.
	Context fs.FS
	// Ignore, unless nil, stands in for the context's .dockerignore.
	Ignore []byte
	// Target names the stage to build, by default the last.
	Target string
	Args   map[string]string
	// NoCache runs every step and pulls every base again.
	NoCache bool
	// NoPull takes bases only from the stored images.
	NoPull bool
	// Networks and Limits are those of each RUN. A limit that is zero is generous.
	Networks []string
	Limits   brig.Limits
	// MaxBytes bounds the image, and is by default image.DefaultMaxBytes.
	MaxBytes int64
	// Progress, if set, gets a line for each step and what each RUN prints, which untrusted code chooses.
	Progress io.Writer
}

type build struct {
	Options
	ctx     context.Context
	runner  Runner
	work    *image.Work
	context tree
	stages  []*stage
	// globals are the arguments from before the first FROM.
	globals map[string]string
}

// A state is a stage after some of its steps.
type state struct {
	image image.Image
	args  map[string]string
}

// Build checks the whole Dockerfile, and then runs the stages that the target needs. A build that fails
// changes no image.
func Build(ctx context.Context, runner Runner, o Options) (*image.Image, error) {
	o.Source, o.Progress = cmp.Or(o.Source, "Dockerfile"), cmp.Or(o.Progress, io.Discard)
	b := &build{Options: o, ctx: ctx, runner: runner, globals: platformArgs()}
	if err := image.CheckName(o.Name); err != nil {
		return nil, err
	}
	target, err := b.plan()
	if err == nil {
		b.context, err = openContext(o.Context, o.Ignore)
	}
	if err != nil {
		return nil, fault.Before(b.describe(err))
	}
	if b.work, err = image.Begin(o.Home, o.MaxBytes); err != nil {
		return nil, err
	}
	defer b.work.Close()
	b.work.Needed = o.Needed
	built, err := b.stage(target)
	if err != nil {
		return nil, fault.After(b.describe(err))
	}
	return b.work.Install(ctx, &built.image, o.Name, o.Source)
}

// describe keeps the kind and the hint of an engine's error. Any other is the Dockerfile's fault.
func (b *build) describe(err error) *brig.Error {
	e := fault.New(brig.ErrInvalidRequest, "%s: %w", b.Source, err)
	at, located := errors.AsType[*dockerfile.Error](err)
	if cause, ok := errors.AsType[*brig.Error](err); ok && located {
		e = fault.Hint(fault.New(cause, "%s: line %d: %s", b.Source, at.Line, cause.Detail), "%s", cause.Hint)
		e.Cause = cause.Cause
	}
	return e
}

// at gives an error its line, unless it is from another stage and has one.
func at(in dockerfile.Instruction, err error) error {
	if _, located := errors.AsType[*dockerfile.Error](err); err == nil || located {
		return err
	}
	return &dockerfile.Error{Line: in.Line, Err: err}
}

func platformArgs() map[string]string {
	args := map[string]string{}
	for _, side := range []string{"BUILD", "TARGET"} {
		args[side+"PLATFORM"], args[side+"OS"], args[side+"ARCH"], args[side+"VARIANT"] = "linux/"+runtime.GOARCH, "linux", runtime.GOARCH, ""
	}
	return args
}

func (b *build) announce(in dockerfile.Instruction) {
	words := []string{in.Name}
	for _, flag := range in.Flags {
		words = append(words, strings.TrimSuffix("--"+flag.Name+"="+flag.Value, "="))
	}
	fmt.Fprintf(b.Progress, "line %d: %.200s\n", in.Line, strings.Join(append(words, strings.Fields(in.Text)...), " "))
}

// stage builds a stage once.
func (b *build) stage(s *stage) (*state, error) {
	if s.built != nil {
		return s.built, nil
	}
	now, err := b.from(s)
	if err != nil {
		return nil, at(s.from, err)
	}
	for _, in := range s.steps {
		b.announce(in)
		if do := instructions()[in.Name].do; do != nil {
			err = do(&step{b, now, in, s})
		}
		if err = cmp.Or(err, context.Cause(b.ctx)); err != nil {
			return nil, at(in, err)
		}
	}
	s.built = now
	return now, nil
}

func (b *build) from(s *stage) (*state, error) {
	base, err := b.base(s.base, s)
	if err != nil {
		return nil, err
	}
	b.announce(s.from)
	if len(base.image.OnBuild) > 0 {
		return nil, fmt.Errorf("%s has ONBUILD instructions, which brig does not run: use a base without them", s.base)
	}
	now := &state{base.image, map[string]string{}}
	maps.Copy(now.args, base.args)
	if _, set := now.variable("PATH"); !set {
		now.setEnv("PATH", language.SystemPath)
	}
	return now, nil
}

// base returns what a name stands for in a stage: an earlier stage, a stored image, or a registry's.
func (b *build) base(name string, in *stage) (*state, error) {
	if earlier := named(b.stages[:slices.Index(b.stages, in)], name); earlier != nil {
		return b.stage(earlier)
	}
	if name == "scratch" {
		return &state{}, nil
	}
	img, err := b.work.From(b.ctx, name)
	if errors.Is(err, brig.ErrNotFound) && b.NoPull {
		err = fault.New(brig.ErrNotFound, "no image here is named %q", name)
	} else if errors.Is(err, brig.ErrNotFound) {
		img, err = b.pull(name)
	}
	if err != nil {
		return nil, err
	}
	return &state{image: *img}, nil
}

func (b *build) pull(reference string) (*image.Image, error) {
	key := "pull " + reference
	if img := b.cached(key); img != nil {
		return img, nil
	}
	img, err := b.work.Pull(b.ctx, reference, b.Progress)
	if err != nil {
		stored, _ := image.List(b.Home)
		names := []string{"scratch"}
		for _, img := range stored {
			names = append(names, img.Name)
		}
		return nil, fault.Hint(fault.New(brig.ErrNotFound, "no stage or image here is named %q, and pulling it failed: %w", reference, err),
			"the images here are %s", strings.Join(names, ", "))
	}
	return img, b.work.Remember(key, img)
}

func (b *build) cached(key string) *image.Image {
	if b.NoCache {
		return nil
	}
	return b.work.Cached(key)
}
