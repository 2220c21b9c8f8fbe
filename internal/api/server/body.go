package server

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/spooljson"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/internal/base/units"
)

// slowestBytesPerSecond is the average that a body must keep up, once read_timeout has passed.
const slowestBytesPerSecond = 1 << 10

// A body is a request's, with an end to waiting for it.
type body struct {
	source   io.Reader
	control  *http.ResponseController
	patience time.Duration
	// endless is set where the client may still be sending when the reply closes the connection.
	endless bool

	mu     sync.Mutex // a Runner may read from another goroutine
	read   int64
	waited time.Duration
	err    error
}

func (b *body) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return 0, b.err
	}
	now, earned := time.Now(), time.Duration(b.read/slowestBytesPerSecond)*time.Second
	_ = b.control.SetReadDeadline(now.Add(b.patience + min(0, earned-b.waited)))
	n, err := b.source.Read(p)
	b.read, b.waited = b.read+int64(n), b.waited+time.Since(now)
	switch {
	case err == nil || err == io.EOF:
		// A deadline left standing would cancel the request's context in the middle of its run.
		_ = b.control.SetReadDeadline(time.Time{})
		b.err = err
	case errors.Is(err, os.ErrDeadlineExceeded):
		b.err = fault.New(brig.ErrInvalidRequest, "the body came too slowly: it may not pause for %s, and must average 1 KiB a second", b.patience)
	default:
		b.err = fault.New(brig.ErrInvalidRequest, "the body was cut short after %d bytes", b.read)
	}
	return n, b.err
}

func (b *body) Close() error { return nil }

// state is nil while there is more to read.
func (b *body) state() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err
}

// discard lets a client that reads only after it has written get to the reply.
func (b *body) discard() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err == nil {
		b.err = http.ErrBodyReadAfterClose
		_ = b.control.SetReadDeadline(time.Now().Add(min(b.patience, 2*time.Second)))
		_, _ = io.Copy(io.Discard, b.source)
	}
}

// splitOffStdin ends a Duplex body at its first line, and returns the rest. For any other it returns nil.
func (c *Call) splitOffStdin() io.Reader {
	if c.Request.Header.Get("Content-Type") != wire.Duplex {
		return nil
	}
	_ = c.reply.control.EnableFullDuplex() // only HTTP/1 needs it
	if c.body.endless = c.Request.ProtoMajor == 1; c.body.endless {
		c.Writer.Header().Set("Connection", "close") // the program may leave some of it unread
	}
	rest, ended := bufio.NewReader(c.body.source), false
	c.Request.ContentLength = -1
	c.body.source = readerFunc(func(p []byte) (int, error) {
		if ended {
			return 0, io.EOF
		}
		if _, err := rest.Peek(1); err != nil {
			return 0, err
		}
		next, _ := rest.Peek(min(len(p), rest.Buffered()))
		if end := bytes.IndexByte(next, '\n'); end >= 0 {
			next, ended = next[:end+1], true
		}
		return rest.Read(p[:len(next)])
	})
	return rest
}

// receive spools the body, which max_body bounds. So a slow sender keeps no memory from others.
func (c *Call) receive() (*spool.Buffer, error) {
	most, stated := int64(c.server.settings.Body), c.Request.ContentLength
	received := c.spool.NewBuffer()
	if stated <= most {
		if _, err := spool.Copy(received, io.LimitReader(&c.body, most+1), int64(min(uint64(stated), 32<<10))); err != nil {
			return nil, fault.Before(err)
		}
	}
	if max(stated, received.Size()) > most {
		return nil, fault.Hint(fault.Refuse(brig.ErrTooLarge, "the body is over the daemon's limit of %s", units.Size(most)),
			"upload large files to a session, or raise max_body under [server]")
	}
	return received, nil
}

// ReadAll returns the body, and holds the memory that decoding it as JSON takes. Its errors say that nothing ran.
func (c *Call) ReadAll() ([]byte, error) {
	received, err := c.receive()
	if err == nil {
		err = c.Hold(received.Size())
	}
	if err != nil {
		return nil, err
	}
	data, err := received.Bytes(received.All())
	if err != nil {
		return nil, fault.Before(err)
	}
	return data, c.Hold(spooljson.Cost(received.Size(), countCommas(data)))
}

// Hold waits for the call's share of the daemon's memory, and keeps it until the reply has been made. Call
// it before anything large is read into memory. Its errors say that nothing ran.
func (c *Call) Hold(size int64) error {
	if err := c.spool.Hold(size); err != nil {
		return fault.Before(err)
	}
	return nil
}

// Decode reads the body as strict JSON. An empty body sets nothing. A brig.Request's large content is left
// in the call's spool.
func (c *Call) Decode(v any) error {
	received, err := c.receive()
	if err != nil {
		return err
	}
	switch err := spooljson.ReadRequest(c.spool, received, v); {
	case errors.Is(err, brig.ErrInvalidRequest):
		return fault.Hint(fault.Before(err), "/openapi.json describes the fields")
	case err != nil:
		return fault.Before(err)
	}
	return nil
}

// countCommas counts those outside strings.
func countCommas(data []byte) (n int) {
	quoted := false
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '\\':
			i++
		case '"':
			quoted = !quoted
		case ',':
			if !quoted {
				n++
			}
		}
	}
	return n
}
