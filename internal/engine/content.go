package engine

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dsse"
	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/receipt"
)

// stdinOf returns a request's fixed input, in the form of a file.
func stdinOf(req brig.Request) brig.File {
	return brig.File{Text: req.Stdin, Bytes: req.StdinBytes, Spooled: req.SpooledStdin}
}

// open reads a file's content from whichever field holds it, and copies none of it.
func open(f brig.File) (_ io.Reader, size int64) {
	switch {
	case f.Spooled != nil:
		return f.Spooled.Reader(), f.Spooled.Size()
	case len(f.Bytes) > 0:
		return bytes.NewReader(f.Bytes), int64(len(f.Bytes))
	case len(f.Text) <= 32<<10: // less than the buffer that io.Copy would make
		return strings.NewReader(f.Text), int64(len(f.Text))
	}
	return struct{ io.Reader }{strings.NewReader(f.Text)}, int64(len(f.Text)) // whose WriteTo would copy all of it
}

func digestOfFile(f brig.File) digest {
	switch {
	case f.Spooled != nil:
		return digest{f.Spooled.SHA256(), f.Spooled.Size()}
	case len(f.Bytes) > 0:
		return digest{sha256.Sum256(f.Bytes), int64(len(f.Bytes))}
	}
	return digest{dsse.SumText(f.Text), int64(len(f.Text))}
}

// isELF reports whether a file begins as a Linux binary does.
func isELF(f brig.File) bool {
	var magic [4]byte
	content, _ := open(f)
	_, err := io.ReadFull(content, magic[:])
	return err == nil && string(magic[:]) == "\x7fELF"
}

// lastingStdin returns a request's fixed input, or nil, for a command that outlives the call. Call done when
// the command has ended.
func lastingStdin(req brig.Request) (_ io.Reader, done func()) {
	if req.SpooledStdin != nil {
		return req.SpooledStdin.Open()
	}
	if input := stdinOf(req).Content(); len(input) > 0 {
		return bytes.NewReader(bytes.Clone(input)), func() {}
	}
	return nil, func() {}
}

// describeSpooled is what receipt.DescribeResult would say of the stream, if it were in memory.
func describeSpooled(blob *spool.Blob) (receipt.Stream, error) {
	sum, text := blob.SHA256(), sha256.New()
	s := receipt.Stream{SHA256: hex.EncodeToString(sum[:]), Size: blob.Size()}
	altered, err := spool.EachText(blob.Reader(), func(piece string) error {
		_, err := io.WriteString(text, piece)
		return err
	})
	if altered {
		s.Text = hex.EncodeToString(text.Sum(nil))
	}
	return s, err
}

// blameSpooledHeap shows blameHeap a stderr that is not in memory, in pieces that overlap.
func blameSpooledHeap(j *job, res *brig.Result) error {
	if res.SpooledStderr == nil || res.Status == brig.OK {
		return nil
	}
	last := ""
	_, err := spool.EachText(res.SpooledStderr.Reader(), func(piece string) error {
		res.Stderr, last = last+piece, piece[max(0, len(piece)-1024):]
		blameHeap(j, res)
		return nil
	})
	res.Stderr = ""
	return err
}
