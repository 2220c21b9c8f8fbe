package broker

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
)

const (
	testToken = "fake/token+0123456789abcdefghij"
	patience  = time.Minute
)

// A rig is a box with one grant, whose API is on loopback, during a run of the owner "ann".
type rig struct {
	*testing.T
	api *httptest.Server
	box *Box
	end func() []brig.Call

	mu   sync.Mutex
	seen []*http.Request
}

func newRig(t *testing.T, d Definition, api http.HandlerFunc) *rig {
	t.Helper()
	r := &rig{T: t}
	r.api = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		r.seen = append(r.seen, req)
		r.mu.Unlock()
		if api != nil {
			api(w, req)
		}
	}))
	t.Cleanup(r.api.Close)
	d.Name = "api"
	if !strings.HasPrefix(d.BaseURL, "http") {
		d.BaseURL = r.api.URL + d.BaseURL
	}
	if d.Routes == nil {
		d.Routes = []string{"GET /**", "HEAD /**", "POST /**"}
	}
	if d.Credential.Source == nil {
		d.Credential.Source = Static(fixed(testToken))
	}
	var set Set
	r.check(set.Add(d))
	t.Cleanup(set.Close)
	var err error
	r.box, err = set.Box("local", "ann", []string{"api"})
	r.check(err)
	r.begin()
	return r
}

func fixed(secret string) Secret { return func() (string, error) { return secret, nil } }

func (r *rig) begin() {
	r.Helper()
	var err error
	r.end, err = r.box.Begin(r.Context(), "run-1", time.Minute)
	r.check(err)
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func (r *rig) requests() []*http.Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.seen
}

func (r *rig) last() *http.Request { return r.requests()[len(r.requests())-1] }

// A wire is the code's end of a connection.
type wire struct {
	net.Conn
	in *bufio.Reader
	// served is closed when the broker has let go of the connection.
	served chan struct{}
}

func (r *rig) dial() wire {
	ours, theirs := net.Pipe()
	w := wire{ours, bufio.NewReader(ours), make(chan struct{})}
	r.check(ours.SetDeadline(time.Now().Add(patience)))
	r.Cleanup(func() { ours.Close() })
	go func() { r.box.Serve("api", theirs); close(w.served) }()
	return w
}

func (w wire) write(raw string) { go func() { _, _ = io.WriteString(w, raw) }() }

func (r *rig) await(what string, done <-chan struct{}) {
	r.Helper()
	select {
	case <-done:
	case <-time.After(patience):
		r.Fatalf("gave up waiting until %s", what)
	}
}

// request writes a request exactly as given. A header that starts with "\n" is the body.
func request(line string, headers ...string) string {
	var body string
	if n := len(headers) - 1; n >= 0 && strings.HasPrefix(headers[n], "\n") {
		body = headers[n][1:]
		headers = append(headers[:n:n], fmt.Sprint("Content-Length: ", len(body)))
	}
	return strings.Join(append([]string{line + " HTTP/1.1", "Host: box"}, headers...), "\r\n") + "\r\n\r\n" + body
}

type reply struct {
	*http.Response
	text string
	cut  error
}

func (r *rig) open(w wire, raw string) *http.Response {
	r.Helper()
	w.write(raw)
	res, err := http.ReadResponse(w.in, &http.Request{Method: strings.Fields(raw)[0]})
	r.check(err)
	return res
}

func (r *rig) send(w wire, raw string) reply {
	r.Helper()
	res := r.open(w, raw)
	body, err := io.ReadAll(res.Body)
	return reply{res, string(body), err}
}

// want makes one call, which must be refused for the reason, or with none be passed on. It checks that
// the API saw no call that got a 403, and that the code is shown neither credential nor address.
func (r *rig) want(reason, line string, headers ...string) reply {
	r.Helper()
	w, before := r.dial(), len(r.requests())
	defer w.Close()
	res := r.send(w, request(line, headers...))
	if got := res.Header.Get("Brig-Refused"); got != reason || res.cut != nil {
		r.Errorf("%.80s: want %s, got %d %.300s (%v)", line, cmp.Or(reason, "a reply"), res.StatusCode, res.text, res.cut)
	}
	if reached := len(r.requests()) > before; reached && res.StatusCode == http.StatusForbidden {
		r.Errorf("%.80s was refused, and reached the API", line)
	}
	if shown := fmt.Sprint(res.Header, res.text); strings.Contains(shown, testToken) || strings.Contains(shown, "127.0.0.1") {
		r.Errorf("%.80s showed the code %s", line, shown)
	}
	return res
}

func flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	w.(http.Flusher).Flush()
}
