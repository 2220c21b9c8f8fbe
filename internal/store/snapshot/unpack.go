package snapshot

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig/internal/store/layer"
)

// boot is in the name of each unpacked layer. Those are not synced, so none is trusted after a reboot.
var boot = sync.OnceValue(func() string {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		id = []byte(rand.Text())
	}
	return hashOf(string(id))[:8]
})

// unpackedName is short, because a mount's options must fit in a page.
func unpackedName(sum string) string { return sum[:32] + "-" + boot() }

// Layers returns the snapshot's layers as directories for overlayfs, the bottom one first, all in one
// parent. Each is unpacked once, for all snapshots that have it. Under root, files have the stream's owners.
// It needs Linux.
func (h *Held) Layers(ctx context.Context) ([]string, error) {
	var dirs []string
	for i, open := range h.Streams() {
		name := unpackedName(h.Files.Layers[i].SHA256)
		dir := h.s.folder.path(unpackedDir, name)
		_, err := os.Lstat(dir)
		if errors.Is(err, fs.ErrNotExist) {
			err = h.s.unpack(ctx, name, open)
		}
		if err != nil {
			return nil, explain(fmt.Errorf("unpacking snapshot %s: %w", h.ID, err))
		}
		dirs = append(dirs, dir)
	}
	return dirs, nil
}

func (s *Store) unpack(ctx context.Context, name string, open func() (io.ReadCloser, error)) error {
	release, err := await(ctx, s.folder, "unpack-"+name)
	if err != nil {
		return err
	}
	defer release()
	if _, err := os.Lstat(s.folder.path(unpackedDir, name)); err == nil {
		return nil
	}
	work, err := s.folder.hold("work-"+rand.Text(), true)
	if err != nil {
		return err
	}
	defer s.letGo(work)
	root := work.path("root")
	// Sandboxes' users must pass through it, whatever the umask. Its parent keeps the host's users out.
	if err := errors.Join(makeDir(s.folder.path(unpackedDir)), os.Mkdir(root, 0o700), os.Chmod(root, 0o755)); err != nil { //nolint:gosec // as said
		return err
	}
	dir, err := os.Open(root)
	if err != nil {
		return err
	}
	defer dir.Close()
	stream, err := open()
	if err != nil {
		return err
	}
	defer stream.Close()
	if _, err := layer.Unpack(ctx, layer.NewReader(stream), dir, layer.UnpackOptions{Overlay: true, Attrs: true, Owners: os.Geteuid() == 0}); err != nil {
		return err
	}
	return os.Rename(root, s.folder.path(unpackedDir, name))
}

const unpackedLock = "unpacked"

// passSweep waits for a sweepUnpacked that may have looked before a layer's file was put in a directory.
// Every later one sees that file, so Layers needs no lock.
func (s *Store) passSweep(ctx context.Context) error {
	release, err := await(ctx, s.folder, unpackedLock)
	if err == nil {
		release()
	}
	return err
}

// layersIn returns the unpacked names of the layers in a directory.
func layersIn(dir string) (layers []string, err error) {
	files, err := names(dir)
	for _, name := range files {
		if sum := strings.TrimSuffix(strings.TrimPrefix(name, layerPrefix), layerSuffix); isSum(sum) {
			layers = append(layers, unpackedName(sum))
		}
	}
	return layers, err
}

// sweepUnpacked deletes those of the unpacked layers that no snapshot's directory has.
func (s *Store) sweepUnpacked(ctx context.Context, candidates []string) error {
	unused := map[string]bool{}
	for _, name := range candidates {
		if _, err := os.Lstat(s.folder.path(unpackedDir, name)); err == nil {
			unused[name] = true
		}
	}
	if len(unused) == 0 {
		return nil
	}
	trashed, err := s.trashUnused(ctx, unused)
	for _, dir := range trashed {
		err = errors.Join(err, os.RemoveAll(dir))
	}
	return err
}

func (s *Store) trashUnused(ctx context.Context, unused map[string]bool) (trashed []string, err error) {
	release, err := await(ctx, s.folder, unpackedLock)
	if err != nil {
		return nil, err
	}
	defer release()
	dirs, err := names(s.folder.path(dataDir))
	for i := 0; i < len(dirs) && err == nil && len(unused) > 0; i++ {
		if strings.HasPrefix(dirs[i], trashPrefix) || !isPlainName(dirs[i]) {
			continue
		}
		var layers []string
		layers, err = layersIn(s.folder.path(dataDir, dirs[i]))
		for _, name := range layers {
			delete(unused, name)
		}
	}
	if err != nil {
		return nil, err
	}
	for name := range unused {
		dir, failed := trash(s.folder.path(unpackedDir, name))
		trashed, err = append(trashed, dir), errors.Join(err, unlessMissing(failed))
	}
	return trashed, err
}
