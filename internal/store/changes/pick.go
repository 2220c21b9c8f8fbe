package changes

import (
	"context"
	"io"
	"path"
	"strings"

	"github.com/brig-sandbox/brig/internal/store/layer"
)

// Streams open the layers of a stack, the bottom one first.
type Streams = []func() (io.ReadCloser, error)

// A Picked is a name in a stack of layers. Its Path is absolute.
type Picked struct {
	Path string
	// Content is nil where the name only hides what an image has there. That is all that a Link does.
	Content          io.Reader
	Size             int64
	Executable, Link bool
}

// Pick gives take what layer streams say of some absolute paths and of all beneath them: first each name that they
// hide, and then each regular file. It follows no link.
func Pick(ctx context.Context, streams Streams, paths []string, take func(Picked) error) error {
	s := &stack{streams: streams}
	for i, open := range streams {
		f, err := open()
		if err != nil {
			return err
		}
		nth := 0
		err = s.root.applyAll(ctx, layer.NewReader(f), func(e layer.Entry) (*content, error) {
			nth++
			return &content{size: e.Size, stream: i, nth: nth}, nil
		})
		if f.Close(); err != nil {
			return err
		}
	}
	var names []string
	files := map[string]*content{}
	var visit func(name string, n *node, hidden bool) error
	visit = func(name string, n *node, hidden bool) (err error) {
		link := n.content != nil && n.content.link
		if n.hides || hidden {
			err = take(Picked{Path: name, Link: link})
		}
		if n.content != nil && !link && files[name] == nil {
			names, files[name] = append(names, name), n.content
		}
		for _, child := range n.names() {
			if err == nil {
				err = visit(path.Join(name, child), n.children[child], false)
			}
		}
		return err
	}
	for _, name := range paths {
		n, hidden := &s.root, false
		for part := range strings.SplitSeq(name[1:], "/") {
			if hidden, n = hidden || n.hides, n.children[part]; n == nil {
				n = &node{}
			}
		}
		if err := visit(name, n, hidden); err != nil {
			return err
		}
	}
	return s.readFiles(names, func(name string) *content { return files[name] }, func(name string, r io.Reader) error {
		return take(Picked{Path: name, Content: r, Size: files[name].size, Executable: files[name].executable})
	})
}
