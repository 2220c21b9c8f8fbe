package image

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/store/layer"
)

// maxLayers is the depth at which an image's layers are merged into one, so that overlayfs can mount them
// with a snapshot's on top.
const maxLayers = 64

// A Work is an import or a build in progress, for one goroutine. The images that it returns have no name
// and no Dir, and their layers stay until it is closed.
type Work struct {
	home       home.Home
	store, dir string
	maxBytes   int64
	can        abilities
	held       []*os.File

	// Needed, if set, guards the image that Install would replace.
	Needed Needed
}

// abilities say what this process can put in the store's file system.
type abilities struct{ whiteouts, owners bool }

// Begin starts to change the store. No image may grow past maxBytes, or for 0 past DefaultMaxBytes.
func Begin(h home.Home, maxBytes int64) (*Work, error) {
	store, err := h.State("images")
	for _, dir := range []string{layersDir, rootsDir, stepsDir, workDir} {
		if err == nil {
			err = os.MkdirAll(filepath.Join(store, dir), 0o700)
		}
	}
	if err == nil {
		store, err = filepath.EvalSymlinks(store)
	}
	if err != nil {
		return nil, err
	}
	w := &Work{home: h, store: store, dir: filepath.Join(store, workDir, rand.Text()), maxBytes: cmp.Or(maxBytes, DefaultMaxBytes)}
	if err := w.locked(func() error { return errors.Join(os.Mkdir(w.dir, 0o700), w.hold(w.dir)) }); err != nil {
		return nil, err
	}
	w.can = tryAbilities(w.dir)
	return w, nil
}

// Close deletes what neither an image nor the build cache needs.
func (w *Work) Close() {
	_, _ = w.finish(false) // the next one clears what is left
}

// locked runs one of the short steps that no other process may see half done.
func (w *Work) locked(step func() error) error {
	lock := flock.New(filepath.Join(w.store, ".lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	return step()
}

func (w *Work) hold(dir string) error {
	held, err := lockShared(dir)
	if err == nil {
		w.held = append(w.held, held)
	}
	return err
}

func (w *Work) scratch() string { return filepath.Join(w.dir, rand.Text()[:8]) }

func writeRecord(file string, img Image) error {
	img.Version = formatVersion
	record, err := json.MarshalIndent(img, "", "  ")
	if err != nil {
		return err
	}
	return home.WriteFile(file, append(record, '\n'))
}

func (w *Work) readRecord(elem ...string) (*Image, error) {
	record, err := os.ReadFile(filepath.Join(w.store, filepath.Join(elem...)))
	if err != nil {
		return nil, err
	}
	img, err := parse(w.store, record)
	if err == nil && img.Version != formatVersion {
		err = fmt.Errorf("%s has version %d: upgrade brig", filepath.Join(elem...), img.Version)
	}
	return img, err
}

// take holds the layers that a record lists, under the store's lock. It returns nil unless all are there.
func (w *Work) take(record ...string) *Image {
	img, err := w.readRecord(record...)
	if err != nil || len(img.Layers) == 0 {
		return nil
	}
	for _, dir := range img.Layers {
		if _, err := os.Stat(dir); err != nil {
			return nil
		}
	}
	if w.hold(img.Layers[len(img.Layers)-1]) != nil {
		return nil
	}
	return img
}

// above names the layer that a change makes of an image, by OCI's rule for chain ids.
func above(on *Image, change string) Layer {
	if len(on.Chain) == 0 && validDigest(change) {
		return Layer{Digest: change}
	}
	return Layer{Digest: digestOf([]byte(on.top().Digest + " " + change))}
}

// stored returns an image with a change on it, or nil if the store lacks that layer.
func (w *Work) stored(on *Image, change string) (img *Image, err error) {
	err = w.locked(func() error {
		if found := w.take(layersDir, above(on, change).id()+".json"); found != nil {
			img = on.with(w.store, found.Chain)
		}
		return nil
	})
	if img != nil && img.Bytes > w.maxBytes {
		return nil, w.tooLarge()
	}
	return img, err
}

func (w *Work) tooLarge() error {
	return fmt.Errorf("it unpacks to more than %s: raise --max-size", humanize.IBytes(uint64(w.maxBytes)))
}

// A staged layer is not in the store yet.
type staged struct {
	dir   string
	bytes int64
	// whole says that it has the lower layers' files too, as hard links.
	whole bool
}

// stage unpacks the layer stream that write makes.
func (w *Work) stage(ctx context.Context, on *Image, write func(io.Writer) error) (staged, error) {
	s := staged{dir: w.scratch(), whole: !w.can.whiteouts || len(on.Chain) >= maxLayers}
	err := mkdir(s.dir)
	if err == nil && s.whole {
		err = w.merge(ctx, on.View(), s.dir)
	}
	if err != nil {
		return s, err
	}
	dir, err := os.Open(s.dir)
	if err != nil {
		return s, err
	}
	defer dir.Close()
	err = piped(write, func(stream io.Reader) (err error) {
		s.bytes, err = layer.Unpack(ctx, layer.NewReader(stream), dir,
			layer.UnpackOptions{Overlay: !s.whole, KeepAccess: true, Owners: w.can.owners, MaxBytes: max(1, w.maxBytes-on.Bytes)})
		return err
	})
	if errors.Is(err, layer.ErrTooLarge) {
		err = w.tooLarge()
	}
	return s, err
}

// piped runs both ends of a stream, and returns the error of the one that failed first.
func piped(write func(io.Writer) error, read func(io.Reader) error) error {
	r, w := io.Pipe()
	failures := make(chan error, 2)
	go func() {
		err := write(w)
		failures <- err
		w.CloseWithError(err)
	}()
	err := read(r)
	if err == nil {
		_, err = io.Copy(io.Discard, r)
	}
	failures <- err
	r.CloseWithError(err)
	return cmp.Or(<-failures, <-failures)
}

// mkdir makes a directory that all may read, whatever the umask.
func mkdir(dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}

// commit puts a staged layer in the store, unless another process has done so meanwhile.
func (w *Work) commit(on *Image, s staged, change string) (img *Image, err error) {
	top := above(on, change)
	top.Bytes = s.bytes
	chain := append(slices.Clone(on.Chain), top)
	if s.whole {
		chain = []Layer{{top.Digest, on.Bytes + s.bytes}}
	}
	// Later images trust a layer by its name, so it must not be found half written after a power cut.
	if err := flush(s.dir); err != nil {
		return nil, err
	}
	err = w.locked(func() error {
		if found := w.take(layersDir, top.id()+".json"); found != nil {
			img = on.with(w.store, found.Chain)
			return nil
		}
		img = on.with(w.store, chain)
		dir := filepath.Join(w.store, layersDir, top.id())
		if err := os.Rename(s.dir, dir); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		return errors.Join(w.hold(dir), writeRecord(dir+".json", Image{Chain: chain}))
	})
	return img, err
}

// Add returns an image with one more layer, which write gives as a layer stream.
func (w *Work) Add(ctx context.Context, on *Image, write func(io.Writer) error) (*Image, error) {
	sum := sha256.New()
	s, err := w.stage(ctx, on, func(stream io.Writer) error { return write(io.MultiWriter(sum, stream)) })
	if err != nil {
		return nil, err
	}
	// The same bytes would mean other files as an OCI layer.
	img, err := w.commit(on, s, fmt.Sprintf("stream:%x", sum.Sum(nil)))
	if err != nil {
		return nil, err
	}
	entries, err := img.View().ReadDir(".")
	return img, cmp.Or(err, checkMountPoints(entries))
}

// Edit returns an image with one more layer, which has the changes that edit makes.
func (w *Work) Edit(ctx context.Context, on *Image, edit func(*Editor) error) (*Image, error) {
	return w.Add(ctx, on, editing(on, edit))
}

// From returns a stored image to build on. An unknown name gives ErrNotFound.
func (w *Work) From(ctx context.Context, name string) (*Image, error) {
	img, held, err := NewStore(w.home).hold(name)
	if err != nil {
		return nil, err
	}
	if w.held = append(w.held, held); img.Version > 1 {
		return img.with(w.store, img.Chain), nil
	}
	base := &Image{Path: img.Path}
	if len(img.Path) > 0 {
		base.Env = []string{"PATH=" + strings.Join(img.Path, ":")}
	}
	return w.Add(ctx, base, func(stream io.Writer) error {
		out := layer.NewWriter(stream)
		if err := out.Pack(ctx, held, layer.PackOptions{}); err != nil {
			return err
		}
		// Version 1 kept no modes.
		if err := out.Add(layer.Entry{Path: "tmp", Type: layer.Dir, Mode: 0o777 | fs.ModeSticky}, nil); err != nil {
			return err
		}
		return out.Close()
	})
}

// Cached returns what Remember was given for a key, or nil.
func (w *Work) Cached(key string) (img *Image) {
	_ = w.locked(func() error { img = w.take(stepsDir, digestOf([]byte(key))[len("sha256:"):]); return nil })
	return img
}

// Remember keeps the result of a build's step, until the store is pruned.
func (w *Work) Remember(key string, img *Image) error {
	return w.locked(func() error {
		return writeRecord(filepath.Join(w.store, stepsDir, digestOf([]byte(key))[len("sha256:"):]), *img)
	})
}

// Identity returns a digest of an image's files and settings.
func (i *Image) Identity() string {
	return digestOf(fmt.Appendf(nil, "%q", []any{i.top().Digest, i.Env, i.WorkDir, i.User, i.Shell}))
}

// Install gives a built image a name, in place of any image that has it.
func (w *Work) Install(ctx context.Context, built *Image, name, source string) (*Image, error) {
	img := *built
	img.Digest, img.Path = img.Identity(), SearchPath(img.Env)
	if err := w.flatten(ctx, &img); err != nil {
		return nil, fault.New(brig.ErrInvalidRequest, "the image cannot be a root: %w", err)
	}
	return w.install(&img, name, source, true)
}

// install takes one step, the writing of the record.
func (w *Work) install(img *Image, name, source string, replace bool) (installed *Image, err error) {
	img.Name, img.Source, img.Imported = name, source, time.Now().UTC().Truncate(time.Second)
	err = w.locked(func() (err error) {
		installed, err = Find(w.home, name)
		same := err == nil && installed.Digest == img.Digest
		switch {
		case same && slices.Equal(installed.Chain, img.Chain):
			return nil
		case !same && !replace && !errors.Is(err, brig.ErrNotFound):
			return fault.New(brig.ErrInvalidRequest, "another image is named %q: choose a --name, or pass --replace", name)
		}
		if err == nil && !same {
			if err := w.Needed.spare(w.home, installed); err != nil {
				return err
			}
		}
		if err := writeRecord(filepath.Join(w.store, place(name), recordName), *img); err != nil {
			return err
		}
		installed, err = Find(w.home, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	return installed, nil
}
