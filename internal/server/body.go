package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/units"
)

const (
	// slowestBytesPerSecond is the average that a body must keep up, once read_timeout has passed.
	slowestBytesPerSecond = 1 << 10
	// maxValues bounds a JSON body's values, each of which takes far more memory than its few bytes.
	maxValues = 250_000
	// bodiesPerCaller is how many of the largest bodies one caller may have in memory.
	bodiesPerCaller = 4
)

// A body is a request's, with an end to waiting for it.
type body struct {
	source   io.Reader
	control  *http.ResponseController
	patience time.Duration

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

// ReadAll returns the body, which max_body bounds. Its errors say that nothing ran.
func (c *Call) ReadAll() ([]byte, error) {
	most, stated := int64(c.server.settings.Body), c.Request.ContentLength
	tooLarge := func() error {
		return fault.Hint(fault.Refuse(brig.ErrTooLarge, "the body is over the daemon's limit of %s", units.Size(most)),
			"upload large files to a session, or raise max_body under [server]")
	}
	if stated > most {
		return nil, tooLarge()
	}
	if stated < 0 {
		stated = most
	}
	var data []byte
	for {
		// Memory follows the bytes that have come, not those that were promised.
		if len(data) == cap(data) {
			size := min(max(4*int64(cap(data)), 64<<10), stated+1)
			if err := c.hold(size - int64(cap(data))); err != nil {
				return nil, err
			}
			data = append(make([]byte, 0, size), data...)
		}
		n, err := c.body.Read(data[len(data):cap(data)])
		switch data = data[:len(data)+n]; {
		case int64(len(data)) > stated:
			return nil, tooLarge()
		case errors.Is(err, io.EOF):
			return data, nil
		case err != nil:
			return nil, fault.Before(err)
		}
	}
}

func (c *Call) hold(size int64) error {
	if c.account == nil {
		return nil
	}
	c.held += size
	if most := max(bodiesPerCaller*(int64(c.server.settings.Body)+1), 64<<20); c.account.bytes.Add(size) > most {
		return busy("this caller's open requests hold %s", units.Size(most))
	}
	return nil
}

// Decode reads the body as JSON, and refuses a field that v lacks. An empty body sets nothing.
func (c *Call) Decode(v any) error {
	data, err := c.ReadAll()
	if err != nil {
		return err
	}
	return decode(data, v)
}

func decode(data []byte, v any) error {
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF")))
	switch {
	case len(data) == 0:
		return nil
	case !utf8.Valid(data): // the decoder would put other characters in the caller's code
		return fault.Refuse(brig.ErrInvalidRequest, "the body is not UTF-8: send JSON in UTF-8, with bytes in the base64 fields")
	case len(data) > maxValues && countCommas(data) > maxValues:
		return fault.Refuse(brig.ErrTooLarge, "the body has over %d JSON values: send an archive or a file", maxValues)
	}
	in := json.NewDecoder(bytes.NewReader(data))
	in.DisallowUnknownFields()
	if err := in.Decode(v); err != nil {
		return fault.Hint(misread(err), "/openapi.json describes the fields")
	}
	if in.InputOffset() < int64(len(data)) {
		return fault.Refuse(brig.ErrInvalidRequest, "the body goes on after its JSON value, at byte %d: send one request", in.InputOffset())
	}
	return nil
}

func misread(err error) *brig.Error {
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if e.Field == "" {
			return fault.Refuse(brig.ErrInvalidRequest, "the body is a JSON %.40s, and must be an object", e.Value)
		}
		// The path has the Go names of embedded structs in it, which mean nothing to the caller.
		field := strings.NewReplacer("plainLimits.", "", "plainSessionRequest.", "").Replace(e.Field)
		return fault.Refuse(brig.ErrInvalidRequest, "field %.100q cannot be the JSON %.40s", field, e.Value)
	}
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fault.Refuse(brig.ErrInvalidRequest, "the body is not JSON: %v at byte %d", e, e.Offset)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fault.Refuse(brig.ErrInvalidRequest, "the body is not JSON: it ends too soon")
	}
	return fault.Refuse(brig.ErrInvalidRequest, "%.200s", strings.TrimPrefix(err.Error(), "json: "))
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
