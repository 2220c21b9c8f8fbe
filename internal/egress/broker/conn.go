package broker

import (
	"bufio"
	"encoding/json"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/brig-sandbox/brig"
)

// What one box may make the broker hold, whatever its grants' budgets.
const (
	maxConnections = 256
	// maxKept is how many stay open between calls. The guest agent carries only a few more at once, and
	// idle ones must not leave the rest waiting.
	maxKept      = 24
	maxHeadBytes = 32 << 10
	// maxDrainBytes is how much of a refused body is read, since most clients read nothing until they
	// have sent it all.
	maxDrainBytes = 64 << 20
)

// A conn is one connection from the code. It is not given to an http.Server, which would answer some
// requests itself, unlisted, and needs deadlines that a provider's channel may lack.
type conn struct {
	net.Conn
	limit io.LimitedReader
	in    *bufio.Reader
	out   *bufio.Writer
	// timer hangs up on a slow peer. It runs only while the broker waits for the code in mid-request.
	timer *time.Timer
}

// Serve answers HTTP on a connection that the code made to a grant, and closes it.
func (b *Box) Serve(grant string, nc net.Conn) {
	defer nc.Close()
	defer b.connections.Add(-1)
	i := slices.IndexFunc(b.doors, func(d *door) bool { return d.name == grant })
	if b.connections.Add(1) > maxConnections || i < 0 {
		return
	}
	c := &conn{Conn: nc, limit: io.LimitedReader{R: nc}, out: bufio.NewWriter(nc)}
	c.in, c.timer = bufio.NewReader(&c.limit), time.AfterFunc(math.MaxInt64, c.hangUp)
	defer c.timer.Stop()
	for b.serveOne(c, b.doors[i]) {
	}
}

func (c *conn) hangUp() {
	_ = c.SetDeadline(time.Unix(1, 0)) // on some streams Close alone leaves a Read waiting
	c.Close()
}

// serveOne answers one request, and reports whether the connection can carry another.
func (b *Box) serveOne(c *conn, d *door) bool {
	c.limit.N = maxHeadBytes
	if _, err := c.in.Peek(1); err != nil {
		return false
	}
	c.timer.Reset(b.patience)
	req, err := http.ReadRequest(c.in)
	if !c.timer.Stop() {
		return false
	}
	x := &exchange{conn: c, door: d, lease: b.borrow(d), box: b, req: req}
	if err != nil || req.ProtoMajor != 1 {
		x.req = &http.Request{Close: true, Body: http.NoBody}
		why := refuse("malformed", "this is not an HTTP/1.1 request with a well-formed path and a head of at most %d bytes", maxHeadBytes)
		x.turnAway(nil, why.withStatus(http.StatusBadRequest))
	} else {
		c.limit.N = math.MaxInt64 // the budget bounds a body, and net/http the framing of its chunks
		x.handle()
	}
	b.giveBack(x.lease)
	// The answer's end leaves only now that the call is over. The code may end its run on reading it, and
	// the end of a run hangs up on every call in flight.
	return x.send(func(*bufio.Writer) {}) && !x.req.Close
}

// An exchange is one request and its answer. Setting req.Close ends the connection after it.
type exchange struct {
	*conn
	door  *door
	lease *lease // nil if no run is going on
	box   *Box
	req   *http.Request
	// continued is set once a client that waits for leave to send its body has been given it.
	continued bool
}

func (x *exchange) call(r *route, status int, refused string) brig.Call {
	call := brig.Call{Grant: x.door.name, Method: x.req.Method[:min(len(x.req.Method), 16)], Status: status, Refused: refused}
	if r != nil {
		call.Route = r.text
	}
	return call
}

// turnAway lists and answers a call that used none of the budget.
func (x *exchange) turnAway(r *route, why *refusal) {
	if x.lease != nil {
		x.box.enterRefused(x.lease.holder, x.call(r, why.Status, why.Reason))
	}
	x.answer(why)
}

// answer writes the broker's own reply.
func (x *exchange) answer(why *refusal) {
	x.drain()
	if why.Status == http.StatusForbidden {
		why.Routes, why.Query = x.door.routesFor(x.box.owner), x.door.query
	}
	body, _ := json.Marshal(why)
	x.writeWhole(why.Status, http.Header{"Content-Type": {"application/json"}, "Brig-Refused": {why.Reason}}, append(body, '\n'))
}

func (x *exchange) awaitsContinue() bool {
	return !x.continued && x.req.ContentLength != 0 && x.req.Header.Get("Expect") != "" && x.req.ProtoAtLeast(1, 1)
}

func (x *exchange) drain() {
	if x.awaitsContinue() || x.req.ContentLength > maxDrainBytes {
		x.req.Close = true
		return
	}
	x.timer.Reset(x.door.budget.Timeout)
	defer x.timer.Stop()
	if _, err := io.CopyN(io.Discard, x.req.Body, maxDrainBytes+1); err != io.EOF { //nolint:errorlint // CopyN returns it bare
		x.req.Close = true
	}
}

func (x *exchange) writeWhole(status int, h http.Header, body []byte) {
	if status != http.StatusNoContent && status != http.StatusNotModified && x.req.Method != http.MethodHead {
		h.Set("Content-Length", strconv.Itoa(len(body)))
	} else {
		body = nil
	}
	x.finish(func(w *bufio.Writer) {
		x.writeHead(w, status, h)
		if last := len(body) - 1; last >= 0 {
			_, _ = w.Write(body[:last]) // a long one passes the buffer by
			_ = w.WriteByte(body[last])
		}
	})
}

func (x *exchange) writeHead(w *bufio.Writer, status int, h http.Header) {
	if x.req.Close = x.req.Close || !x.req.ProtoAtLeast(1, 1) || x.box.connections.Load() > maxKept; x.req.Close {
		h.Set("Connection", "close")
	}
	_, _ = w.WriteString("HTTP/1.1 " + strconv.Itoa(status) + " " + http.StatusText(status) + "\r\n")
	_ = h.Write(w)
	_, _ = w.WriteString("\r\n")
}

// finish writes the rest of an answer, and leaves its end in the buffer for serveOne.
func (x *exchange) finish(write func(*bufio.Writer)) {
	x.timer.Reset(x.door.budget.Timeout)
	defer x.timer.Stop()
	write(x.out)
}

// send flushes what write wrote, and reports whether the code took it in time.
func (x *exchange) send(write func(*bufio.Writer)) bool {
	x.timer.Reset(x.door.budget.Timeout)
	defer x.timer.Stop()
	write(x.out) // a bufio.Writer keeps its first error for Flush
	if err := x.out.Flush(); err != nil {
		x.req.Close = true
		return false
	}
	return true
}
