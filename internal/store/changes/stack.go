package changes

import (
	"errors"
	"io"
	"path"
	"strings"

	"github.com/brig-sandbox/brig/internal/store/layer"
)

// A stack is a base of layer streams, indexed in one pass.
type stack struct {
	c       *comparison
	streams []func() (io.ReadCloser, error)
	root    node
}

func openStack(c *comparison, streams []func() (io.ReadCloser, error)) (*stack, error) {
	s := &stack{c: c, streams: streams}
	holes := int64(maxHoles)
	for i, open := range streams {
		f, err := open()
		if err != nil {
			return nil, err
		}
		counted := &countingReader{Reader: f}
		r, nth := layer.NewReader(counted), 0
		err = s.root.applyAll(c.ctx, r, func(e layer.Entry) (_ *content, err error) {
			nth++
			file := &content{size: e.Size, stream: i, nth: nth}
			if name, inside := strings.CutPrefix(e.Path, "box/"); inside || s.root.children["box"] == nil && name < "box" {
				counted.n = readAhead
				if file.sum, err = c.copy(io.Discard, &holeLimit{r, counted, &holes}, e.Size); errors.Is(err, errHoles) {
					err = nil
				}
			}
			return file, err
		})
		if f.Close(); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// A few bytes of a stream can stand for petabytes of zeros, so only so many of those are summed. A file
// without a sum counts as changed once it is touched.
const (
	maxHoles  = 1 << 30
	readAhead = 128 << 10
)

var errHoles = errors.New("too many holes")

type countingReader struct {
	io.Reader
	n int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.n += int64(n)
	return n, err
}

// A holeLimit spends left on what a file yields beyond the stream's own bytes.
type holeLimit struct {
	file   io.Reader
	stream *countingReader
	left   *int64
}

func (h *holeLimit) Read(p []byte) (int, error) {
	n, err := h.file.Read(p)
	if h.stream.n -= int64(n); h.stream.n < 0 {
		if *h.left, h.stream.n = *h.left+h.stream.n, 0; *h.left < 0 {
			return 0, errHoles
		}
	}
	return n, err
}

func (s *stack) find(name string) (*content, error) {
	if n := s.root.find("box/" + name); n != nil {
		return n.content, nil
	}
	return nil, nil
}

func (s *stack) digest(string, *content) error { return nil }

func (s *stack) beneath(name string, skip func(string) bool, visit func(string) error) (err error) {
	dir := s.root.find(path.Join("box", name))
	if dir == nil {
		return nil
	}
	for child, n := range dir.children {
		switch child = path.Join(name, child); {
		case skip(child):
		case n.content != nil:
			err = visit(child)
		default:
			err = s.beneath(child, skip, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *stack) read(names []string, take func(string, io.Reader) error) error {
	return s.readFiles(names, func(name string) *content { file, _ := s.find(name); return file }, take)
}

func (s *stack) readFiles(names []string, find func(string) *content, take func(string, io.Reader) error) error {
	for len(names) > 0 {
		// Each round reads one stream, and each file in it for one name.
		first := find(names[0])
		wanted, later := map[int]string{}, []string(nil)
		for _, name := range names {
			if file := find(name); file.stream == first.stream && wanted[file.nth] == "" {
				wanted[file.nth] = name
			} else {
				later = append(later, name)
			}
		}
		if err := s.readStream(first.stream, wanted, take); err != nil {
			return err
		}
		names = later
	}
	return nil
}

func (s *stack) readStream(i int, wanted map[int]string, take func(string, io.Reader) error) error {
	f, err := s.streams[i]()
	if err != nil {
		return err
	}
	defer f.Close()
	for r, nth := layer.NewReader(f), 0; len(wanted) > 0 && err == nil; {
		var e layer.Entry
		if e, err = r.Next(); err == nil && e.Type == layer.File {
			if nth++; wanted[nth] != "" {
				err = take(wanted[nth], r)
				delete(wanted, nth)
			}
		}
	}
	return err
}
