package server

import (
	"bytes"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/httpapi"
)

// heartbeat keeps proxies from closing the stream of a quiet program.
const heartbeat = 15 * time.Second

// events is a run's reply as server-sent events. It begins with the first of them, so that a refusal
// keeps its HTTP status.
type events struct {
	call           *Call
	stdout, stderr outputEvents

	mu      sync.Mutex
	buf     bytes.Buffer
	pulse   *time.Timer
	stopped bool
}

// WantsEvents reports whether the client asked for an event stream.
func (c *Call) WantsEvents() bool {
	return strings.Contains(strings.ToLower(c.Request.Header.Get("Accept")), httpapi.Events)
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
		if !e.stopped && e.write([]byte(":\n\n")) == nil {
			e.pulse.Reset(heartbeat)
		}
	})
	return e
}

func (e *events) live() brig.Live {
	// A failed write cancels the request's context, so a display needs no error of its own.
	return brig.Live{Stdout: &e.stdout, Stderr: &e.stderr, Display: func(d brig.Display) { _ = e.send("display", d) }}
}

func (e *events) send(name string, data any) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.buf.Reset()
	e.buf.WriteString("event: " + name + "\ndata: ")
	if err := encode(&e.buf, data); err != nil {
		return err
	}
	e.buf.WriteByte('\n')
	return e.write(e.buf.Bytes())
}

func (e *events) write(p []byte) error {
	w := &e.call.reply
	if w.status == 0 {
		w.Header().Set("Content-Type", httpapi.Events)
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Accel-Buffering", "no")
	}
	if _, err := w.Write(p); err != nil {
		return err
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
		return e.send("result", res)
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
	whole := len(data)
	for i := whole - 1; i >= 0 && i > len(data)-utf8.UTFMax; i-- {
		if utf8.RuneStart(data[i]) {
			if !utf8.FullRune(data[i:]) {
				whole = i
			}
			break
		}
	}
	o.partial = bytes.Clone(data[whole:])
	return len(p), o.emit(data[:whole])
}

func (o *outputEvents) emit(p []byte) error {
	switch {
	case len(p) == 0:
		return nil
	case utf8.Valid(p):
		return o.events.send(o.name, httpapi.Chunk{Text: string(p)})
	}
	return o.events.send(o.name, httpapi.Chunk{Bytes: p})
}
