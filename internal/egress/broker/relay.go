package broker

import (
	"bufio"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// leak is the reason for withholding a reply that holds the credential.
const leak = "leak"

// grace is how long a reply that may or may not be a stream is gathered, in the hope of checking it whole.
const grace = 100 * time.Millisecond

// A relay carries one reply inward. No byte leaves it until it cannot be part of a credential.
type relay struct {
	*exchange
	entry   *entry
	ctx     context.Context
	watch   *time.Timer // gives up on the API
	scanner *scanner

	status int
	header http.Header

	mu        sync.Mutex // the timer that starts a stream writes too
	held      []byte     // scanned, and not yet written
	streaming bool       // the head has been written
	stopped   bool
}

func refuseLeak() *refusal {
	return fail(leak, "the reply held the grant's credential, so it was withheld and the grant has ended")
}

func (r *relay) pass(reply *http.Response, asked *url.URL) *refusal {
	if r.scanner.findsInHeader(reply.Header) {
		return refuseLeak()
	}
	if reply.StatusCode < 200 {
		return fail("encoding", "the API switched to another protocol")
	}
	r.status, r.header = reply.StatusCode, r.door.inwardHeaders(reply.Header, asked, "http://"+r.req.Host)
	if r.scanner.findsInHeader(r.header) { // rewriting a link can join what was apart
		return refuseLeak()
	}
	switch {
	case r.req.Method == http.MethodHead && reply.ContentLength >= 0 && reply.Header.Get("Content-Encoding") == "":
		r.header.Set("Content-Length", strconv.FormatInt(reply.ContentLength, 10))
	case r.status/100 == 3:
		r.header.Del("Content-Type") // and the body, which repeats the address
	case reply.ContentLength != 0 && r.req.Method != http.MethodHead:
		if why := r.gather(reply); why != nil {
			return why
		}
	}
	r.box.correct(r.entry, r.status, "")
	if !r.streaming {
		r.writeWhole(r.status, r.header, r.held)
		return nil
	}
	r.finish(func(w *bufio.Writer) {
		writeChunk(w, r.held)
		_, _ = w.WriteString("0\r\n\r\n")
	})
	return nil
}

// gather reads the body to its end, streaming it if it is a stream.
func (r *relay) gather(reply *http.Response) *refusal {
	if reply.ContentLength > r.door.budget.ReplyBytes {
		return r.refuseLargeReply()
	}
	defer r.stop()
	if wait, ok := streamsAfter(reply); ok && r.req.ProtoAtLeast(1, 1) {
		defer time.AfterFunc(wait, r.startStream).Stop()
	}
	body, why := r.decode(reply)
	if why != nil {
		return why
	}
	size := int64(32 << 10)
	if reply.ContentLength > 0 && body == io.Reader(reply.Body) {
		size = min(size, reply.ContentLength)
	}
	piece := make([]byte, size)
	for total := int64(0); ; {
		n, err := body.Read(piece)
		if total += int64(n); total > r.door.budget.ReplyBytes {
			return r.refuseLargeReply()
		}
		if why := r.lease.spend(n); why != nil {
			return why.withStatus(http.StatusBadGateway)
		}
		if why := r.take(piece[:n]); why != nil {
			return why
		}
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return r.broken(err)
		}
	}
}

func (r *relay) refuseLargeReply() *refusal {
	return fail("max_reply", "a reply may have %d bytes: ask for less", r.door.budget.ReplyBytes)
}

// streamsAfter says how long to gather a reply before streaming it. A document is never streamed.
func streamsAfter(reply *http.Response) (wait time.Duration, ok bool) {
	kind, _, _ := strings.Cut(strings.ToLower(reply.Header.Get("Content-Type")), ";")
	switch kind = strings.TrimSpace(kind); {
	case reply.ContentLength >= 0:
		return 0, false
	case slices.Contains([]string{"text/event-stream", "application/x-ndjson", "application/jsonl", "application/stream+json"}, kind):
		return 0, true
	case kind == "application/json" || strings.HasSuffix(kind, "+json") || strings.HasSuffix(kind, "xml") || kind == "text/html":
		return 0, false
	}
	return grace, true
}

// decode undoes the reply's compression. One that cannot be undone cannot be checked, and is refused.
func (r *relay) decode(reply *http.Response) (body io.Reader, why *refusal) {
	var err error
	switch strings.ToLower(strings.Join(reply.Header.Values("Content-Encoding"), ",")) {
	case "", "identity":
		return reply.Body, nil
	case "gzip", "x-gzip":
		body, err = gzip.NewReader(reply.Body)
	case "deflate":
		body, err = zlib.NewReader(reply.Body)
	default:
		return nil, fail("encoding", "the reply is compressed in a way that the broker cannot check")
	}
	if errors.Is(err, io.EOF) {
		return http.NoBody, nil
	}
	if err != nil {
		return nil, r.broken(err)
	}
	return body, nil
}

// take scans a piece together with the end of what came before it.
func (r *relay) take(piece []byte) *refusal {
	r.mu.Lock()
	defer r.mu.Unlock()
	from := max(0, len(r.held)-r.scanner.longest)
	r.held = append(r.held, piece...)
	if r.scanner.finds(r.held[from:]) {
		r.stopped = true
		return refuseLeak()
	}
	if r.streaming && !r.release(false) {
		return fail(cancelled, "")
	}
	return nil
}

func (r *relay) startStream() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.stopped {
		r.streaming = true
		r.box.correct(r.entry, r.status, cancelled)
		r.header.Set("Transfer-Encoding", "chunked")
		r.release(true)
	}
}

// stop keeps startStream from doing anything more.
func (r *relay) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = true
}

// release writes what is safe, and gives the API time for its next piece.
func (r *relay) release(withHead bool) bool {
	r.watch.Stop()
	defer r.watch.Reset(r.door.budget.Timeout)
	safe := len(r.held) - r.scanner.unsure(r.held)
	sent := r.send(func(w *bufio.Writer) {
		if withHead {
			r.writeHead(w, r.status, r.header)
		}
		writeChunk(w, r.held[:safe])
	})
	r.held = append(r.held[:0], r.held[safe:]...)
	return sent
}

func writeChunk(w *bufio.Writer, data []byte) {
	if len(data) > 0 {
		fmt.Fprintf(w, "%x\r\n%s\r\n", len(data), data)
	}
}
