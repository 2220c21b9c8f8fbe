package e2bapi

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/store/image"
)

// defaultTag is what E2B puts after a name that has none.
const defaultTag = ":default"

// A template with neither an image nor a snapshot is the provider's own root.
type template struct {
	image    string
	snapshot *brig.Snapshot
}

func (a *api) findTemplate(ctx context.Context, info *brig.Info, name, owner string) (template, error) {
	plain := strings.TrimSuffix(name, defaultTag)
	roots := append([]string{"base", "code-interpreter-v1"}, a.config.Templates...)
	alias := cmp.Or(a.config.Aliases[name], a.config.Aliases[plain])
	if alias == "" && (slices.Contains(roots, name) || slices.Contains(roots, plain)) {
		return template{}, nil
	}
	known := roots
	for _, image := range info.Images {
		if known = append(known, image.Name); image.Name == cmp.Or(alias, name) || image.Name == cmp.Or(alias, plain) {
			return template{image: image.Name}, nil
		}
	}
	if own := caller.Who(ctx).Images() + plain; slices.Contains(known, own) {
		return template{image: own}, nil
	}
	found, err := a.snapshotsNamed(ctx, name, owner)
	if err != nil && !errors.Is(err, brig.ErrUnsupported) {
		return template{}, err
	}
	if len(found) == 0 {
		return template{}, fault.Refuse(brig.ErrNotFound, "brig has no template %.80q for this key: use a snapshot, or one of %s",
			name, strings.Join(known[:min(len(known), 100)], ", "))
	}
	return template{snapshot: &found[len(found)-1]}, nil
}

func (a *api) describeTemplate(c *server.Call) (any, error) {
	name := c.Request.PathValue("name")
	info, err := a.runner.Info(c.Context())
	if err == nil {
		_, err = a.findTemplate(c.Context(), info, name, ownerIn(name))
	}
	return object{"templateID": name, "public": false}, err
}

// removeTemplate removes one that the caller built, or else snapshots.
func (a *api) removeTemplate(c *server.Call) (any, error) {
	own := caller.Who(c.Context()).Images() + strings.TrimSuffix(c.Request.PathValue("name"), defaultTag)
	if _, err := image.Find(a.home, own); err != nil {
		return a.removeSnapshot(c)
	}
	return noContent(c, image.Remove(a.home, own, a.needed))
}
