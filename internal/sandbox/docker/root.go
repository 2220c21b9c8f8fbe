package docker

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"runtime"
	"strings"

	"github.com/brig-sandbox/brig/internal/store/image"
)

// rootRepository names the engine's copies of brig's images, each tagged with its digest.
const rootRepository = "brig-image"

// imageFor returns the engine's image for a root, which it loads if the engine lacks it. It asks each
// time, since the engine's images may have been pruned.
func (e *engine) imageFor(ctx context.Context, root *image.Image) (prepared, error) {
	if root == nil {
		return e.own, nil
	}
	if root.Digest == "" {
		return prepared{}, fmt.Errorf(`a container cannot have the host's %s: pack it with tar, and run "brig image import"`, root)
	}
	tag := strings.TrimPrefix(root.Digest, "sha256:")
	turn, _ := e.loading.LoadOrStore(tag, make(chan struct{}, 1))
	select {
	case turn.(chan struct{}) <- struct{}{}:
		defer func() { <-turn.(chan struct{}) }()
	case <-ctx.Done():
		return prepared{}, context.Cause(ctx)
	}
	_, err := e.inspectImage(ctx, rootRepository+":"+tag)
	if hasStatus(err, http.StatusNotFound) {
		err = e.load(ctx, root, tag)
	}
	if err != nil {
		return prepared{}, fmt.Errorf("loading %s into the engine: %w", root, err)
	}
	return e.prepare(ctx, rootRepository+":"+tag)
}

func (e *engine) load(ctx context.Context, root *image.Image, tag string) error {
	archive, w := io.Pipe()
	defer archive.Close()
	go func() { w.CloseWithError(root.WriteTar(ctx, w)) }()
	query := url.Values{"fromSrc": {"-"}, "repo": {rootRepository}, "tag": {tag}, "platform": {"linux/" + runtime.GOARCH}, "changes": {"LABEL brig.base=" + root.Digest}}
	resp, err := e.send(ctx, "POST", "/images/create?"+query.Encode(), archive)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return follow(resp.Body, io.Discard)
}
