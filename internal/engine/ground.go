package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/store/image"
	"github.com/brig-sandbox/brig/internal/store/layer"
	"github.com/brig-sandbox/brig/internal/store/snapshot"
	"github.com/brig-sandbox/brig/receipt"
)

// writableDiskBytes is the default limit of a writable sandbox, whose files take no memory.
const writableDiskBytes = 4 << 30

// A ground is what a sandbox starts on: an image, and perhaps a snapshot or a workspace. It keeps them from
// being deleted until it is released.
type ground struct {
	// image is nil unless the request named one.
	image    *image.Image
	writable bool

	// held has the files to start with, and saved is what its session said of itself.
	held  *snapshot.Held
	saved savedState
	// origin is the snapshot that the request named. Once a session has been resumed, held is another.
	origin       *receipt.SnapshotRef
	originLayers []string

	// workspace was first read at since. copied is the stream that a box got, where it could not be a layer.
	workspace string
	since     time.Time
	copied    *os.File

	// export, for a build's step, takes what the code wrote.
	export   io.Writer
	releases []func()
}

func (g *ground) release() {
	for _, release := range g.releases {
		release()
	}
	g.copied.Close()
}

// findGround takes the ground's fields and the owner from a request.
func (e *Engine) findGround(ctx context.Context, req brig.Request) (_ *ground, err error) {
	g := &ground{writable: req.Writable}
	defer func() {
		if err != nil {
			g.release()
		}
	}()
	if req.Workspace != "" {
		if g.workspace, err = findWorkspace(ctx, req.Workspace); err != nil {
			return nil, err
		}
		g.since = time.Now()
	}
	if req.Snapshot != "" {
		held, err := e.openSnapshot(ctx, req.Snapshot, req.Owner)
		if err != nil {
			return nil, err
		}
		if err := g.hold(held); err != nil {
			return nil, err
		}
		g.origin = &receipt.SnapshotRef{ID: held.ID, SHA256: held.SHA256, Kept: brig.KeptFiles, Parent: g.saved.Receipt}
		g.originLayers = sumsOf(held.Files.Layers)
	}
	return g, e.findImage(ctx, g, req.Image)
}

func findWorkspace(ctx context.Context, dir string) (string, error) {
	if caller.From(ctx) != caller.Local {
		return "", fault.Hint(fault.Refuse(brig.ErrForbidden, "a workspace is a directory of the daemon's machine"),
			"upload the tree to /v1/snapshots, start from that snapshot, and ask for changes")
	}
	found, err := filepath.Abs(dir)
	if err == nil {
		found, err = filepath.EvalSymlinks(found)
	}
	if info, statErr := os.Stat(found); err != nil || statErr != nil || !info.IsDir() {
		return "", fault.Refuse(brig.ErrInvalidRequest, "workspace: there is no directory %q", dir)
	}
	return found, nil
}

// findImage takes a snapshot's own image, under whichever name that has now.
func (e *Engine) findImage(ctx context.Context, g *ground, name string) error {
	who := caller.Who(ctx)
	if held := g.held; held != nil && held.Provider != "" {
		if name != "" && name != held.Image {
			return fault.Refuse(brig.ErrInvalidRequest, "snapshot %s was made on %s: leave out image", held.ID, describeRoot(held.Image))
		}
		if name = held.Image; name != "" {
			same := slices.DeleteFunc(e.imagesOf(who), func(i *image.Image) bool { return i.Digest != held.ImageDigest })
			if len(same) > 0 && !slices.ContainsFunc(same, func(i *image.Image) bool { return i.Name == name }) {
				name = same[0].Name
			}
		}
	}
	if name == "" {
		return nil
	}
	img, release, err := e.openImage(who, name)
	if err == nil {
		g.image, g.releases = img, append(g.releases, release)
	}
	return err
}

func describeRoot(name string) string {
	if name == "" {
		return "the provider's own root"
	}
	return "the image " + name
}

// suits refuses a root that the ground's private layer cannot go on.
func (g *ground) suits(root *image.Image) error {
	digest := ""
	if root != nil {
		digest = root.Digest
	}
	switch held := g.held; {
	case held != nil && held.Writable && digest != held.ImageDigest:
		return fault.Hint(fault.Refuse(brig.ErrUnsupported, "snapshot %s holds changes to %s %s, which is no longer here", held.ID, describeRoot(held.Image), held.ImageDigest),
			"import that image again, under any name")
	case root != nil && root.Name == "" && root.Layers == nil && root.Dir != "":
		return fault.Hint(fault.Refuse(brig.ErrUnsupported, "%s is the host's own, and cannot be writable", root), `make an archive of it, and "brig image import" that`)
	}
	return nil
}

// limitsOn returns the defaults of a sandbox on this ground. One from a snapshot is as large as its session was.
func (e *Engine) limitsOn(g *ground, writable bool) brig.Limits {
	defaults := builtinDefaults
	if writable {
		defaults.DiskBytes = writableDiskBytes
	}
	kept := g.saved.Limits
	if g.held != nil && writable && !g.held.Writable {
		kept.DiskBytes = 0
	}
	return e.withinCeilings(fill(kept, defaults))
}

// start starts a box, and puts in it what could not be a layer.
func (g *ground) start(ctx context.Context, e *Engine, p provider.Provider, spec provider.Spec) (box provider.Box, err error) {
	switch {
	case g.held != nil && spec.Writable:
		layers, err := g.held.Layers(ctx)
		if err != nil {
			return nil, err
		}
		spec.Layers = provider.PathsOf(layers)
	case g.held == nil && spec.Writable:
		spec.Workspace = g.workspace
	}
	if box, err = p.Start(ctx, spec); errors.Is(err, provider.ErrCopyWorkspace) {
		spec.Workspace = ""
		box, err = p.Start(ctx, spec)
	}
	switch {
	case err != nil:
		return nil, err
	case g.held != nil && !spec.Writable && spec.Restore == (provider.Restore{}):
		err = importAll(ctx, box, g.held.Streams())
	case g.held == nil && g.workspace != spec.Workspace:
		if err = g.copyWorkspace(ctx, e); err == nil {
			err = importAll(ctx, box, g.copyStream())
		}
	}
	if err == nil {
		return box, nil
	}
	if box.Close(); errors.Is(err, provider.ErrDiskFull) || heldTooMuch(box) {
		err = fault.Hint(fault.New(brig.ErrTooLarge, "the files to start with do not fit: disk_bytes is %d and memory_bytes is %d", spec.Limits.DiskBytes, spec.Limits.MemoryBytes),
			"raise them, or use a writable sandbox")
	}
	return nil, err
}

func heldTooMuch(box provider.Box) bool {
	reading, _ := box.Read()
	return reading.OutOfMemory > 0
}

func importAll(ctx context.Context, box provider.Box, streams []func() (io.ReadCloser, error)) error {
	for _, open := range streams {
		stream, err := open()
		if err != nil {
			return err
		}
		if err := errors.Join(box.Import(ctx, layer.NewReader(stream)), stream.Close()); err != nil {
			return err
		}
	}
	return nil
}

// hasTree reports whether /box starts as a workspace, or as the upload of one.
func (g *ground) hasTree() bool {
	return g != nil && (g.workspace != "" || g.held != nil && g.held.Provider == "")
}

// variables are the image's.
func (g *ground) variables() map[string]string {
	env := map[string]string{}
	if g != nil && g.image != nil {
		for _, variable := range g.image.Env {
			if name, value, ok := strings.Cut(variable, "="); ok {
				env[name] = value
			}
		}
	}
	return env
}

// cwd is where a program starts unless it says. An image's own /box and /tmp show only in a writable sandbox.
func (g *ground) cwd(writable bool) string {
	if g == nil || g.image == nil || g.hasTree() {
		return ""
	}
	dir := cmp.Or(g.image.WorkDir, "/")
	if dir == "/" || !writable && (rootfs.Within(dir, provider.WorkDir) || rootfs.Within(dir, "/tmp")) {
		return ""
	}
	return dir
}
