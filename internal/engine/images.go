package engine

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/store/image"
)

// mayUse lets a star in a pattern stand for slashes too. No pattern opens an image that a caller built.
func (e *Engine) mayUse(who caller.Identity, name string) bool {
	if strings.HasPrefix(name, caller.OwnImages) {
		return who.Name == caller.Local || strings.HasPrefix(name, who.Images())
	}
	flat := func(text string) string { return strings.ReplaceAll(text, "/", " ") }
	for pattern, callers := range e.config.ImageCallers {
		if doublestar.MatchUnvalidated(flat(pattern), flat(name)) && (slices.Contains(callers, who.Name) || slices.Contains(callers, "*")) {
			return true
		}
	}
	return who.Name == caller.Local
}

// imagesOf leaves out an image that is damaged, which says so when it is asked for.
func (e *Engine) imagesOf(who caller.Identity) []*image.Image {
	all, _ := e.images.List()
	return slices.DeleteFunc(all, func(i *image.Image) bool { return !e.mayUse(who, i.Name) })
}

// openImage does not tell a caller whether an image that it may not use exists.
func (e *Engine) openImage(who caller.Identity, name string) (*image.Image, func(), error) {
	if e.mayUse(who, name) {
		if img, release, err := e.images.Open(name); !errors.Is(err, brig.ErrNotFound) {
			return img, release, err
		}
	}
	var names []string
	for _, img := range e.imagesOf(who) {
		names = append(names, img.Name)
	}
	hint := `you have no images: "brig image import" and "brig image build" add them, and [images] in the configuration says who may use which`
	if names != nil {
		hint = "your images are " + strings.Join(names[:min(len(names), 100)], ", ")
	}
	return nil, nil, fault.Hint(fault.Refuse(brig.ErrInvalidRequest, "unknown image %.80q", name), "%s", hint)
}

// RunOn runs a build's step in a writable sandbox on root. If the result is ok, what it wrote goes to changes as a layer stream.
func (e *Engine) RunOn(ctx context.Context, root *image.Image, req brig.Request, changes io.Writer) (*brig.Result, error) {
	return e.run(ctx, req, &ground{image: root, writable: true, export: changes})
}
