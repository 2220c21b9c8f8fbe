package agent

import (
	"bufio"
	"context"
	"io"
	"os"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
	"github.com/brig-sandbox/brig/internal/store/layer"
)

// export sends a directory as a layer. One that fails lacks its end, and the reply says why.
func (a *agent) export(s io.ReadWriteCloser, top string) (err error) {
	go closeWhenAbandoned(s)
	out := bufio.NewWriterSize(dataWriter{s}, wire.Chunk)
	a.chore(func() {
		var dir *os.File
		if dir, err = os.Open("/" + top); err != nil {
			return
		}
		defer dir.Close()
		w := layer.NewWriter(out)
		if err = w.Pack(context.Background(), dir, layer.PackOptions{Prefix: top, Attrs: true, Skip: func(name string) bool { return name == "tmp/.brig" }}); err == nil {
			err = w.Close()
		}
	})
	_ = out.Flush() // the host notices what is missing
	_, _ = s.Write(wire.Append(nil, wire.End, nil))
	return err
}

type dataWriter struct{ to io.Writer }

func (w dataWriter) Write(p []byte) (written int, err error) {
	for ; len(p) > 0 && err == nil; p = p[min(len(p), wire.Chunk):] {
		piece := p[:min(len(p), wire.Chunk)]
		_, err = w.to.Write(wire.Append(nil, wire.Data, piece))
		written += len(piece)
	}
	return written, err
}

// importLayer answers only after the End, unless it fails.
func (a *agent) importLayer(in io.Reader) (err error) {
	a.chore(func() {
		var root *os.File
		if root, err = os.Open("/"); err == nil {
			defer root.Close()
			_, err = layer.Unpack(context.Background(), layer.NewReader(in), root, layer.UnpackOptions{Attrs: true})
		}
	})
	if err == nil {
		_, err = io.Copy(io.Discard, in)
	}
	return err
}
