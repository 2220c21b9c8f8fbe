package broker

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestOneConnectionCarriesManyKindsOfCall(t *testing.T) {
	r := newRig(t, Definition{}, func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if req.URL.Path == "/none" {
			w.WriteHeader(http.StatusNoContent)
		}
		_, _ = w.Write(append(body, '!'))
	})
	w := r.dial()
	r.equal("HEAD", r.send(w, request("HEAD /a")).ContentLength, int64(1))
	r.equal("no content", r.send(w, request("GET /none")).StatusCode, 204)
	r.equal("a refused body is no request", r.send(w, request("PUT /a", "\n"+request("GET /none"))).StatusCode, 403)
	r.equal("chunked", r.send(w, request("POST /a", "Transfer-Encoding: chunked")+"2\r\nab\r\n0\r\n\r\n").text, "ab!")
	r.equal("expect", r.send(w, request("POST /a", "Expect: 100-continue", "Content-Length: 4")).StatusCode, 100)
	r.equal("continued", r.send(w, "body").text, "body!")
	r.equal("HTTP/1.0", r.send(w, "GET /a HTTP/1.0\r\n\r\n").text, "!")
	r.await("the connection was closed", w.served)
}

func TestHeadIsBounded(t *testing.T) {
	r := newRig(t, Definition{}, nil)
	r.want("", "GET /a", "X-Pad: "+strings.Repeat("a", maxHeadBytes-100))
	r.want("malformed", "GET /a", "X-Pad: "+strings.Repeat("a", maxHeadBytes))
	r.want("malformed", "POST /a", "Content-Length: 1", "Content-Length: 2")
	r.equal("listed", len(r.end()), 3)
}

func TestConnectionsAreBounded(t *testing.T) {
	r := newRig(t, Definition{}, nil)
	r.box.patience = time.Hour
	var w wire
	for i := range maxConnections {
		if w = r.dial(); i < maxKept {
			r.equal("an early connection is closed", r.send(w, request("PUT /a")).Close, false)
		} else {
			_, err := io.WriteString(w, "G")
			r.check(err)
		}
	}
	r.await("one more was closed", r.dial().served)
	r.equal("a late connection is closed", r.send(w, "ET /a HTTP/1.1\r\n\r\n").Close, true)
	r.await("one was freed", w.served)
	r.want("", "GET /a")
}

func TestSlowCodeIsHungUpOn(t *testing.T) {
	r := newRig(t, Definition{Budget: Budget{Timeout: 50 * time.Millisecond, Concurrent: 1}}, nil)
	r.box.patience = 50 * time.Millisecond
	for what, raw := range map[string]string{
		"half a head": "GET /a HTT", "half a body": request("POST /a", "Content-Length: 9") + "abc", "an unread reply": request("PUT /a"),
	} {
		w := r.dial()
		w.write(raw)
		r.await(what+" was dropped", w.served)
	}
	r.equal("requests that reached the API", len(r.requests()), 0)
	r.equal("slots held", len(r.box.doors[0].active.Load().slots), 0)
}

// scripted is a connection whose peer sends a text, and ignores the answers.
type scripted struct {
	net.Conn
	io.Reader
}

func (s scripted) Read(p []byte) (int, error) { return s.Reader.Read(p) }
func (scripted) Write(p []byte) (int, error)  { return len(p), nil }
func (scripted) SetDeadline(time.Time) error  { return nil }
func (scripted) Close() error                 { return nil }

// No bytes on a connection make the API see anything but the one route.
func FuzzServe(f *testing.F) {
	f.Add(request("POST /a", "\nbody") + request("GET /b"))
	f.Add(request("POST /a", "Transfer-Encoding: chunked", "Content-Length: 3") + "0\r\n\r\nGET /b HTTP/1.1\r\n\r\n")
	f.Fuzz(func(t *testing.T, raw string) {
		r := newRig(t, Definition{Routes: []string{"POST /a"}}, nil)
		r.box.Serve("api", scripted{Reader: strings.NewReader(raw)})
		for _, req := range r.requests() {
			r.equal("request", []string{req.Method, req.RequestURI, req.Header.Get("Authorization")}, []string{"POST", "/a", "Bearer " + testToken})
		}
	})
}

// A lateConn's writes return only when the test says so, as on a busy machine.
type lateConn struct {
	net.Conn
	resume <-chan struct{}
	end    string
}

func (c lateConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if strings.HasSuffix(string(p), c.end) {
		<-c.resume
	}
	return n, err
}

func TestARunThatEndsOnItsReplyLeavesTheConnectionToTheNext(t *testing.T) {
	for path, end := range map[string]string{"/short": "!", "/long": "!", "/stream": "0\r\n\r\n"} {
		t.Run(path[1:], func(t *testing.T) {
			r := newRig(t, Definition{}, func(w http.ResponseWriter, req *http.Request) {
				switch req.URL.Path {
				case "/long":
					w.Header().Set("Content-Length", "100001")
					_, _ = io.WriteString(w, strings.Repeat("x", 100000))
				case "/stream":
					w.Header().Set("Content-Type", "text/event-stream")
					flush(w, "first")
					time.Sleep(2 * grace)
				}
				_, _ = io.WriteString(w, "!")
			})
			ours, theirs := net.Pipe()
			defer ours.Close()
			resume := make(chan struct{})
			go r.box.Serve("api", lateConn{theirs, resume, end})
			w := wire{Conn: ours, in: bufio.NewReader(ours)}
			r.equal("the first run's call", r.send(w, request("GET "+path)).StatusCode, 200)
			r.end()
			time.Sleep(20 * time.Millisecond) // room for a wrong hang-up
			close(resume)
			r.begin()
			r.equal("the next run's call", r.send(w, request("GET /short")).text, "!")
		})
	}
}
