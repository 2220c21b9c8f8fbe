package server

import (
	"bytes"
	"io"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/spooljson"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/spool"
)

// heartbeat keeps proxies from closing the stream of a quiet program.
const heartbeat = 15 * time.Second

// events is a run's reply as server-sent events. It begins with the first of them, so that a refusal
// keeps its HTTP status.
type events struct {
	call           *Call
	stdout, stderr outputEvents

	mu      sync.Mutex
	pulse   *time.Timer
	stopped bool
}

// WantsEvents reports whether the client asked for an event stream.
func (c *Call) WantsEvents() bool {
	return strings.Contains(strings.ToLower(c.Request.Header.Get("Accept")), wire.Events)
}

// Stream answers with the events that work sends, and then its outcome as a result or error event.
// Return its error from the handler.
func (c *Call) Stream(work func(send func(name string, data any) error) (any, error)) error {
	e := newEvents(c)
	defer e.stop()
	return e.finish(work(e.send))
}

func newEvents(c *Call) *events {
	e := &events{call: c}
	e.stdout, e.stderr = outputEvents{events: e, name: "stdout"}, outputEvents{events: e, name: "stderr"}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.pulse = time.AfterFunc(heartbeat, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if !e.stopped && e.write(":\n\n") == nil {
			e.pulse.Reset(heartbeat)
		}
	})
	return e
}

func (e *events) live() brig.Live {
	return brig.Live{Stdout: &e.stdout, Stderr: &e.stderr, Spool: e.call.spool, Display: func(d brig.Display) {
		document, err := spooljson.Encode(e.call.spool, d)
		_ = e.sendDocument("display", document, err) // the result holds it too, and a failed write ends the stream
	}}
}

// asking returns a reader that asks the client for its stdin when the program first wants it.
func (e *events) asking(stdin io.Reader) io.Reader {
	return io.MultiReader(readerFunc(func([]byte) (int, error) {
		e.mu.Lock()
		defer e.mu.Unlock()
		if !e.stopped {
			_ = e.write("event: " + wire.Ready + "\ndata: {}\n\n") // the reply keeps its first error
		}
		return 0, io.EOF
	}), stdin)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// send is for small data, which would only pile up in the spool.
func (e *events) send(name string, data any) error {
	document, err := spooljson.Encode(nil, data)
	return e.sendDocument(name, document, err)
}

func (e *events) sendDocument(name string, data *spooljson.Document, err error) error {
	if err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	w := e.begin()
	_, _ = io.WriteString(w, "event: "+name+"\ndata: ") // the reply keeps its first error
	if err := data.Send(w); err != nil {
		w.err = err // nothing may follow half of an event
		return err
	}
	return e.write("\n")
}

func (c *Call) setType(mediaType string) {
	header := c.Writer.Header()
	if header.Set("Content-Type", mediaType); mediaType == wire.Events {
		header.Set("Cache-Control", "no-store")
		header.Set("X-Accel-Buffering", "no")
	}
}

func (e *events) begin() *reply {
	w := &e.call.reply
	if w.status == 0 {
		e.call.setType(wire.Events)
	}
	return w
}

func (e *events) write(text string) error {
	w := e.begin()
	if _, err := io.WriteString(w, text); err != nil {
		return err
	}
	if e.stopped && e.call.carried != nil {
		return nil // the last event goes to a gateway in one message with the end of the reply
	}
	return w.FlushError()
}

func (e *events) stop() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stopped = true
	e.pulse.Stop()
}

// finish sends the last event. It returns an error that the stream did not carry.
func (e *events) finish(res any, failure error) error {
	e.stop()
	if failure != nil && (e.call.reply.status == 0 || e.call.abandoned()) {
		return failure
	}
	for _, o := range []*outputEvents{&e.stdout, &e.stderr} {
		if err := o.emit(o.partial); err != nil {
			return err
		}
	}
	if failure == nil {
		var document *spooljson.Document
		if document, failure = e.call.conclude(res); failure == nil {
			return e.sendDocument("result", document, nil)
		}
	}
	e.call.failure = e.call.explain(failure)
	return e.send("error", e.call.failure)
}

// outputEvents holds back the start of a character until its end has come, so that text stays text.
type outputEvents struct {
	events  *events
	name    string
	partial []byte
}

func (o *outputEvents) Write(p []byte) (int, error) {
	data := p
	if len(o.partial) > 0 {
		data = append(o.partial, p...)
	}
	whole := spool.WholeCharacters(data)
	o.partial = bytes.Clone(data[whole:])
	return len(p), o.emit(data[:whole])
}

func (o *outputEvents) emit(p []byte) error {
	switch {
	case len(p) == 0:
		return nil
	case utf8.Valid(p):
		return o.events.send(o.name, wire.Chunk{Text: string(p)})
	}
	return o.events.send(o.name, wire.Chunk{Bytes: p})
}
