package changes

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/store/layer"
)

// A content is a file or a link. Hard links share one.
type content struct {
	link, executable bool
	size             int64
	sum              string // empty if unknown
	target           string
	modified         time.Time

	// A written file's bytes are stored, or else the base's at basePath, or else in the scratch at offset.
	stored   *brig.File
	basePath string
	offset   int64
	paid     bool

	// A base's file is the nth in one of its streams.
	stream, nth int
}

func (c *content) same(other *content) bool {
	return c.sum == other.sum && c.link == other.link && c.executable == other.executable
}

// A node is a path after some streams have been applied.
type node struct {
	children map[string]*node
	content  *content
	// hides says that nothing of the base shows beneath it.
	hides bool
}

func (n *node) names() []string { return slices.Sorted(maps.Keys(n.children)) }

func (n *node) find(name string) *node {
	for part := range strings.SplitSeq(name, "/") {
		if n = n.children[part]; n == nil {
			return nil
		}
	}
	return n
}

func (n *node) directory(name string) *node {
	for part := range strings.SplitSeq(name, "/") {
		if n.content = nil; n.children == nil {
			n.children = map[string]*node{}
		}
		if n.children[part] == nil {
			n.children[strings.Clone(part)] = &node{}
		}
		n = n.children[part]
	}
	n.content = nil
	return n
}

// applyAll applies a stream. file is called for each File, while r is at its content.
func (n *node) applyAll(ctx context.Context, r *layer.Reader, file func(layer.Entry) (*content, error)) error {
	for ctx.Err() == nil {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var c *content
		switch e.Type { //nolint:exhaustive // the others leave no content
		case layer.File:
			if c, err = file(e); err != nil {
				return err
			}
			c.executable, c.modified = e.Mode&0o100 != 0, e.Modified
		case layer.Link:
			c = &content{link: true, target: e.Target, size: int64(len(e.Target)), sum: fmt.Sprintf("%x", sha256.Sum256([]byte(e.Target))), modified: e.Modified}
		case layer.HardLink:
			target := n.find(e.Target)
			if target == nil || target.content == nil {
				return fmt.Errorf("%w: the hard link %.200q has no target", layer.ErrInvalid, e.Path)
			}
			c = target.content
		}
		if at := n.directory(e.Path); e.Type != layer.Dir || e.Opaque {
			*at = node{content: c, hides: true}
		}
	}
	return context.Cause(ctx)
}
