package jsengine

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig/internal/sandbox/hostcall"
)

// maxIdle is how many connections are kept for later requests. js/host.js bounds those in use.
const maxIdle = 16

// grants speak HTTP to the broker. They check nothing, and send a target exactly as it was written.
type grants struct {
	host hostcall.Host

	mu   sync.Mutex
	idle []*connection
	busy map[int64]*connection // by stream, while a reply's body is being read
}

type connection struct {
	io.ReadWriteCloser
	grant  string
	stream int64
	in     *bufio.Reader
	reply  *http.Response
	// sent is closed once the request has been written, which may be after its reply has come.
	sent chan struct{}
}

// A head is the start of a reply. Where Stream is not zero, more of the body is to be read from it.
type head struct {
	Status  int               `json:"status"`
	Headers map[string]string `json:"headers"`
	Body    []byte            `json:"body"`
	Stream  int64             `json:"stream"`
}

func newGrants(host hostcall.Host) *grants {
	return &grants{host: host, busy: map[int64]*connection{}}
}

func (g *grants) request(grant, method, target, headersJSON string, body []byte) (h head, err error) {
	var headers map[string]string
	if err := json.Unmarshal([]byte(headersJSON), &headers); err != nil {
		return h, err
	}
	text := bytes.NewBufferString(fmt.Sprintf("%s %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n", method, target, len(body)))
	for name, value := range headers {
		if strings.ContainsAny(name+value, "\r\n") {
			return h, fmt.Errorf("the header %.80q holds a line break", name)
		}
		if name != "host" && name != "content-length" && name != "transfer-encoding" {
			fmt.Fprintf(text, "%s: %s\r\n", name, value)
		}
	}
	text.WriteString("\r\n")
	text.Write(body)
	c, err := g.connect(grant)
	if err != nil {
		return h, err
	}
	sent := make(chan struct{})
	c.sent = sent
	go func() { // a refusal may come before the body has been taken
		_, _ = c.Write(text.Bytes())
		close(sent)
	}()
	for c.reply = nil; err == nil && (c.reply == nil || c.reply.StatusCode < http.StatusOK); {
		c.reply, err = http.ReadResponse(c.in, &http.Request{Method: method})
	}
	if err != nil {
		c.Close()
		return h, fmt.Errorf("the grant did not answer: %w", err)
	}
	g.mu.Lock()
	g.busy[c.stream] = c
	g.mu.Unlock()
	h = head{Status: c.reply.StatusCode, Headers: map[string]string{}, Stream: c.stream}
	for name, values := range c.reply.Header {
		h.Headers[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	// A body that has already arrived saves two turns of the event loop.
	if size := c.reply.ContentLength; size >= 0 && size <= int64(c.in.Buffered()) {
		h.Body, err = io.ReadAll(c.reply.Body)
		h.Stream = 0
		g.release(c.stream, err == nil)
	}
	return h, err
}

func (g *grants) connect(grant string) (*connection, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i, c := range g.idle {
		if c.grant == grant {
			g.idle = append(g.idle[:i], g.idle[i+1:]...)
			return c, nil
		}
	}
	reply, err := g.host(hostcall.Call{Op: hostcall.Dial, Name: grant})
	if err != nil {
		return nil, fmt.Errorf("connecting to the grant: %w", err)
	}
	stream := g.host.Stream(reply.N)
	return &connection{ReadWriteCloser: stream, grant: grant, stream: reply.N, in: bufio.NewReaderSize(stream, 64<<10)}, nil
}

// readBody returns the next piece of a reply, and nil at its end.
func (g *grants) readBody(stream int64) (any, error) {
	g.mu.Lock()
	c := g.busy[stream]
	g.mu.Unlock()
	if c == nil {
		return nil, nil
	}
	piece := make([]byte, 64<<10)
	n, err := io.ReadAtLeast(c.reply.Body, piece, 1)
	if n > 0 {
		return piece[:n], nil
	}
	whole := errors.Is(err, io.EOF)
	if g.release(stream, whole); whole {
		return nil, nil
	}
	return nil, fmt.Errorf("the reply was cut: %w", err)
}

func (g *grants) release(stream int64, whole bool) {
	g.mu.Lock()
	c := g.busy[stream]
	delete(g.busy, stream)
	g.mu.Unlock()
	if c == nil {
		return
	}
	if whole && !c.reply.Close {
		<-c.sent // a server that keeps the connection has read the request
		g.mu.Lock()
		defer g.mu.Unlock()
		if len(g.idle) < maxIdle {
			g.idle = append(g.idle, c)
			return
		}
	}
	c.Close()
}
