package image

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
)

// Needed returns the digests of the images that snapshots stand on. Nil stands for none.
type Needed func() ([]string, error)

// spare refuses to let the last image of a needed digest go.
func (n Needed) spare(h home.Home, img *Image) error {
	all, _ := List(h)
	if n == nil || slices.ContainsFunc(all, func(other *Image) bool { return other.Digest == img.Digest && other.Name != img.Name }) {
		return nil
	}
	switch digests, err := n(); {
	case err != nil:
		return fault.Hint(fault.New(brig.ErrInternal, "finding whether snapshots need the image %q: %w", img.Name, err), "--force goes on without knowing")
	case slices.Contains(digests, img.Digest):
		return fault.Hint(fault.New(brig.ErrInvalidRequest, "snapshots or paused sessions stand on the image %q, and would no longer open", img.Name),
			"remove them first, give a new image another --name, or pass --force")
	}
	return nil
}

// Remove deletes an image, and its layers that no other image, sandbox or cached step has.
func Remove(h home.Home, name string, needed Needed) error {
	img, err := Find(h, name)
	if errors.Is(err, brig.ErrNotFound) {
		return err
	}
	w, err := Begin(h, 0)
	if err != nil {
		return err
	}
	defer w.Close()
	return w.locked(func() error {
		if img != nil { // or else it is damaged
			if err := needed.spare(h, img); err != nil {
				return err
			}
		}
		return os.Remove(filepath.Join(w.store, place(name), recordName))
	})
}

// Pruned counts the layers that were deleted.
type Pruned struct {
	Layers int   `json:"layers"`
	Bytes  int64 `json:"bytes"`
}

// Prune deletes the build cache, and all that no image, sandbox or build in progress uses.
func Prune(h home.Home) (Pruned, error) {
	w, err := Begin(h, 0)
	if err != nil {
		return Pruned{}, err
	}
	return w.finish(true)
}

// finish moves the garbage into the work's directory under the lock, and then deletes it at leisure.
func (w *Work) finish(withSteps bool) (Pruned, error) {
	defer unlock(w.held[0])
	for _, held := range w.held[1:] {
		unlock(held)
	}
	c := &collector{Work: w, roots: map[string]bool{}, layers: map[string]bool{}}
	err := w.locked(func() error { return c.collect(withSteps) })
	return c.pruned, errors.Join(err, c.err, os.RemoveAll(w.dir))
}

type collector struct {
	*Work
	// roots and layers hold the names of those that stay.
	roots, layers map[string]bool
	pruned        Pruned
	err           error
}

func (c *collector) names(dir string) []string {
	names, err := namesIn(filepath.Join(c.store, dir))
	c.err = errors.Join(c.err, err)
	return names
}

// discard reports whether a directory is gone, which one in use is not.
func (c *collector) discard(elem ...string) bool {
	dir := filepath.Join(c.store, filepath.Join(elem...))
	held, err := tryLockAlone(dir)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	defer unlock(held)
	err = os.Rename(dir, c.scratch())
	c.err = errors.Join(c.err, err)
	return err == nil
}

func (c *collector) keep(img *Image) {
	for _, l := range img.Chain {
		c.layers[l.id()] = true
	}
}

func (c *collector) keepStack(id string) error {
	stack, err := c.readRecord(layersDir, id+".json")
	if err == nil {
		c.keep(stack)
	}
	return err
}

func (c *collector) collect(withSteps bool) error {
	for _, name := range c.names(workDir) {
		c.discard(workDir, name)
	}
	// A record that cannot be read may name any layer, so nothing more is deleted then.
	images, err := List(c.home)
	if err != nil {
		return err
	}
	for _, img := range images {
		c.roots[cacheName(img.Dir)] = true
		c.keep(img)
	}
	for _, place := range c.names(".") {
		if c.roots[place] = c.roots[place] || !c.discard(place, rootName); !c.roots[place] {
			_ = os.Remove(filepath.Join(c.store, place)) // it fails where there is a record
		}
	}
	for _, id := range c.names(rootsDir) {
		if c.roots[id] = c.roots[id] || !c.discard(rootsDir, id); c.roots[id] {
			if err := c.keepStack(id); err != nil {
				return err
			}
		}
	}
	for _, key := range c.names(stepsDir) {
		if step, err := c.readRecord(stepsDir, key); err == nil && !withSteps {
			c.keep(step)
		} else {
			c.err = errors.Join(c.err, os.Remove(filepath.Join(c.store, stepsDir, key)))
		}
	}
	if err := c.collectLayers(); err != nil {
		return err
	}
	return c.collectCaches()
}

// collectLayers relies on layers being taken into use only under the store's lock.
func (c *collector) collectLayers() error {
	var ids []string
	for _, name := range c.names(layersDir) {
		ids = append(ids, strings.TrimSuffix(name, ".json"))
	}
	ids = slices.Compact(ids)
	for _, id := range ids {
		if held, err := tryLockAlone(filepath.Join(c.store, layersDir, id)); err == nil {
			unlock(held)
		} else if !errors.Is(err, fs.ErrNotExist) {
			if err := c.keepStack(id); err != nil {
				return err
			}
		}
	}
	for _, id := range ids {
		if c.layers[id] {
			continue
		}
		if stack, err := c.readRecord(layersDir, id+".json"); err == nil {
			c.pruned.Layers, c.pruned.Bytes = c.pruned.Layers+1, c.pruned.Bytes+stack.top().Bytes
		}
		c.err = errors.Join(c.err, os.RemoveAll(filepath.Join(c.store, layersDir, id+".json")))
		c.discard(layersDir, id)
	}
	return nil
}

func (c *collector) collectCaches() error {
	dir, err := c.home.Cache(cacheDir)
	if err != nil {
		return err
	}
	names, err := namesIn(dir)
	for _, name := range names {
		if !c.roots[name] {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
		}
	}
	return err
}
