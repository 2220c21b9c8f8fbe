// Package link makes one exact byte stream out of a hosted service's stdin and stdout.
//
// Such a service drops output while nobody is connected, and may or may not have delivered input whose
// call failed. So each side numbers its bytes, and keeps them until the other has counted them. The host
// sends again whatever it is unsure of, and a byte that arrives twice is delivered once.
//
// A frame is a line: "#", then in base64 a checksum, a flag, the payload's offset, the count of bytes
// received, and the payload. A reader that joins in the middle finds its feet at the next line, and no
// payload can pass for a frame.
package link

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sync"
)

const (
	// window bounds the bytes that wait to be counted.
	window      = 1 << 20
	maxPayload  = 24 << 10
	maxBatch    = window / 4
	headerBytes = 4 + 1 + 8 + 8
	maxLine     = 64 << 10
)

// A Link is one end. Read and Write are the stream; Send and Receive join it to the other end.
type Link struct {
	in  *io.PipeReader
	fed *io.PipeWriter

	mu      sync.Mutex
	changed sync.Cond
	err     error
	// kept holds the written bytes from the offset counted on, of which the first sent have gone out.
	kept    []byte
	counted uint64
	sent    int
	// received counts the other end's bytes, and reported is the last such count that went out.
	received, reported uint64
	// owed asks for a frame even without a payload, and asking for one with the flag to send again.
	owed, asking bool
}

// New returns an end that is joined to nothing.
func New() *Link {
	l := &Link{}
	l.changed.L = &l.mu
	l.in, l.fed = io.Pipe()
	return l
}

// Over returns an end on a stream that it never has to replace. It ends when that does.
func Over(stream io.ReadWriter) *Link {
	l := New()
	go func() { l.Fail(l.Receive(stream)) }()
	go func() { l.Fail(l.Send(context.Background(), stream)) }()
	return l
}

func (l *Link) Read(p []byte) (int, error) { return l.in.Read(p) }

func (l *Link) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.err == nil && len(l.kept) >= window {
		l.changed.Wait()
	}
	if l.err != nil {
		return 0, l.err
	}
	l.kept = append(l.kept, p...)
	l.changed.Broadcast()
	return len(p), nil
}

// Close ends the stream's reads and writes.
func (l *Link) Close() error {
	l.Fail(io.ErrClosedPipe)
	return nil
}

// Fail is Close with a cause.
func (l *Link) Fail(cause error) {
	l.fed.CloseWithError(cause)
	l.change(func() {
		if l.err == nil {
			l.err = cause
		}
	})
}

func (l *Link) change(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
	l.changed.Broadcast()
}

// Resume has both ends send again all that was not counted. Call it once a new connection is listening.
func (l *Link) Resume() { l.change(func() { l.sent, l.owed, l.asking = 0, true, true }) }

// Received counts the bytes that have come from the other end.
func (l *Link) Received() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.received
}

// Send writes frames until w fails, or the link or ctx ends. All that gathered during a write goes in the
// next, which may be repeated.
func (l *Link) Send(ctx context.Context, w io.Writer) error {
	defer context.AfterFunc(ctx, func() { l.change(func() {}) })()
	for {
		batch, err := l.next(ctx)
		if err == nil {
			_, err = w.Write(batch)
		}
		if err != nil {
			return err
		}
	}
}

func (l *Link) next(ctx context.Context) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.err == nil && ctx.Err() == nil && !l.owed && l.sent == len(l.kept) {
		l.changed.Wait()
	}
	if err := errors.Join(l.err, ctx.Err()); err != nil {
		return nil, err
	}
	batch := []byte{'\n'} // ends a line that a lost connection left open
	for l.owed || l.sent < len(l.kept) && len(batch) < maxBatch {
		payload := l.kept[l.sent:min(len(l.kept), l.sent+maxPayload)]
		batch = frame{l.asking, l.counted + uint64(l.sent), l.received, payload}.appendTo(batch)
		l.sent, l.reported, l.owed, l.asking = l.sent+len(payload), l.received, false, false
	}
	return batch, nil
}

// Receive takes in frames until r or the link ends. It skips whatever is not a whole frame.
func (l *Link) Receive(r io.Reader) error {
	for lines := bufio.NewReaderSize(r, maxLine); ; {
		line, err := lines.ReadSlice('\n')
		if f, ok := parse(line); ok && err == nil {
			if fresh := l.accept(f); len(fresh) > 0 {
				_, err = l.fed.Write(fresh)
			}
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// accept returns the part of a payload that comes next in the stream.
func (l *Link) accept(f frame) (fresh []byte) {
	l.change(func() {
		if n := f.received - l.counted; f.received > l.counted && n <= uint64(len(l.kept)) {
			l.kept, l.counted, l.sent = l.kept[n:], f.received, max(0, l.sent-int(n))
		}
		if f.again {
			l.sent, l.owed = 0, true
		}
		if seen := l.received - f.offset; f.offset <= l.received && seen < uint64(len(f.payload)) {
			fresh = f.payload[seen:]
			l.received += uint64(len(fresh))
		}
		l.owed = l.owed || l.received-l.reported >= window/4
	})
	return fresh
}

type frame struct {
	again            bool
	offset, received uint64
	payload          []byte
}

func (f frame) appendTo(batch []byte) []byte {
	raw := make([]byte, 5, headerBytes+len(f.payload))
	if f.again {
		raw[4] = 1
	}
	raw = append(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(raw, f.offset), f.received), f.payload...)
	binary.BigEndian.PutUint32(raw, crc32.ChecksumIEEE(raw[4:]))
	return append(base64.StdEncoding.AppendEncode(append(batch, '#'), raw), '\n')
}

func parse(line []byte) (frame, bool) {
	text, marked := bytes.CutPrefix(line, []byte{'#'})
	raw, err := base64.StdEncoding.AppendDecode(nil, text)
	if !marked || err != nil || len(raw) < headerBytes || binary.BigEndian.Uint32(raw) != crc32.ChecksumIEEE(raw[4:]) {
		return frame{}, false
	}
	return frame{raw[4] == 1, binary.BigEndian.Uint64(raw[5:]), binary.BigEndian.Uint64(raw[13:]), raw[headerBytes:]}, true
}
