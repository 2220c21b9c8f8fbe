package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/brig-sandbox/brig/internal/store/image"
)

// on returns the host as it would be had Setup prepared another root. An image's disk is written at its
// first use, and stays in the image's cache.
func (h *host) on(ctx context.Context, root *image.Image) (*host, error) {
	if root == nil || h.Config.Root != nil && root.Dir == h.Config.Root.Dir {
		return h, nil
	}
	if root.Digest == "" {
		return nil, fmt.Errorf(`it has no disk for %s: set it as root under [qemu], and run "brig setup qemu"`, root)
	}
	cache, err := root.Cache(h.Home)
	if err != nil {
		return nil, err
	}
	other := *h
	other.Config.Root, other.record = root, record{Version: recordVersion, Root: root.String()}
	other.dir = filepath.Join(cache, fmt.Sprintf("%s-%s-%.16s", name, filepath.Base(h.dir), strings.TrimPrefix(root.Digest, "sha256:")))

	turn, _ := h.writing.LoadOrStore(other.dir, make(chan struct{}, 1))
	select {
	case turn.(chan struct{}) <- struct{}{}:
		defer func() { <-turn.(chan struct{}) }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if _, err = os.Stat(filepath.Join(other.dir, diskFile)); errors.Is(err, fs.ErrNotExist) {
		err = other.prepareBeside(ctx, h.dir)
	}
	if err != nil {
		return nil, fmt.Errorf("writing a disk for %s: %w", root, err)
	}
	return &other, nil
}

// prepareBeside links to the rest of what Setup prepared, so that a new kernel reaches every image.
func (h *host) prepareBeside(ctx context.Context, setup string) (err error) {
	work, err := takeLease(h.Home)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, work.Release()) }()
	staged := filepath.Join(work.Dir, "new")
	if err := errors.Join(os.Mkdir(staged, 0o700), os.MkdirAll(filepath.Dir(h.dir), 0o700)); err != nil {
		return err
	}
	if err := prepareDisk(ctx, h.Config, nil, staged, io.Discard); err != nil {
		return err
	}
	err = os.Remove(filepath.Join(staged, recordFile))
	for _, file := range []string{recordFile, kernelFile, modulesFile} {
		err = errors.Join(err, os.Symlink(filepath.Join(setup, file), filepath.Join(staged, file)))
	}
	if err == nil {
		err = os.Rename(staged, h.dir)
	}
	if errors.Is(err, fs.ErrExist) { // another brig was quicker
		return nil
	}
	return err
}
