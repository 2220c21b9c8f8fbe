package broker

import (
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
)

func TestHeadersAreBuiltFromNothing(t *testing.T) {
	r := newRig(t, Definition{Headers: []string{"x-trace"}, SetHeaders: map[string]string{"api-version": "3"}}, nil)
	r.want("", "GET /a", "Accept: text/csv", "X-Trace: 1", "X_Trace: 2", "Api-Version: 1", "Authorization: Bearer mine", "Cookie: a=b",
		"X-Forwarded-For: a", "X-HTTP-Method-Override: DELETE", "Range: bytes=0-3", "Accept-Encoding: br", "Upgrade: h2c", "User-Agent: x")
	r.equal("headers", r.last().Header, http.Header{
		"Accept": {"text/csv"}, "X-Trace": {"1"}, "Api-Version": {"3"},
		"Authorization": {"Bearer " + testToken}, "User-Agent": {"brig"}, "Accept-Encoding": {"gzip"},
	})
	r.equal("host", "http://"+r.last().Host, r.api.URL)
}

func TestBodyCannotChooseTheMethod(t *testing.T) {
	r := newRig(t, Definition{}, func(w http.ResponseWriter, req *http.Request) { _, _ = io.Copy(w, req.Body) })
	const form, multi = "Content-Type: application/x-www-form-urlencoded", "Content-Type: multipart/form-data; boundary=b"
	part := "\n--b\r\nContent-Disposition: form-data; name=%q\r\n\r\nDELETE\r\n--b--\r\n"
	r.equal("echo", r.want("", "POST /a", form, "\nmethod=DELETE").text, "method=DELETE")
	r.want("", "POST /a", multi, fmt.Sprintf(part, "method"))
	r.want("body", "POST /a", form, "\na=1&%5Fmethod=DELETE")
	r.want("body", "POST /a", "\n_method=DELETE")
	r.want("body", "POST /a", multi, fmt.Sprintf(part, "_method"))
	r.want("body", "POST /a", "Content-Type: text/plain", form, "\n_method=DELETE")
	for _, key := range []string{"[_method]", "_method%00%zz", "_method\x00x"} {
		r.want("body", "POST /a", form, "\n"+key+"=DELETE")
	}
	for body, refused := range map[string]string{
		`{"a": {"_method": 1}, "b": "_method"}`: "", `["_method"]`: "", `{"a": `: "",
		`{"a": [1], "\u005fmethod": "DELETE"}`: "body",
	} {
		r.want(refused, "POST /a", "Content-Type: application/json", "\n"+body)
	}
	r.want("body", "GET /a", form, "\nadmin=1")

	r = newRig(t, Definition{SetHeaders: map[string]string{"content-type": "application/x-www-form-urlencoded"}}, nil)
	r.want("", "POST /a", "Content-Type: text/plain", "\nmethod=DELETE")
	r.want("body", "POST /a", "Content-Type: text/plain", "\n_method=DELETE")
}

func TestTheGrantAloneChoosesTheHost(t *testing.T) {
	other := newRig(t, Definition{}, nil)
	r := newRig(t, Definition{}, func(w http.ResponseWriter, req *http.Request) {
		http.Redirect(w, req, other.api.URL+"/a", http.StatusFound)
	})
	w := r.dial()
	for _, line := range []string{"GET " + other.api.URL + "/a", "CONNECT " + other.api.Listener.Addr().String(), "GET //a/b", "OPTIONS *"} {
		r.equal(line, r.send(w, request(line)).StatusCode, 403)
	}
	res := r.want("", "GET /a")
	r.equal("a redirect elsewhere", []any{res.StatusCode, res.Header.Get("Location"), res.text}, []any{302, "", ""})
	r.equal("requests to the other server", len(other.requests()), 0)
	// Go exempts loopback from proxy variables, so no server here could show that they are ignored.
	r.equal("the transport has a proxy", r.box.doors[0].transport.Proxy != nil, false)
}

func TestTLS(t *testing.T) {
	var calls atomic.Int32
	api := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		calls.Add(1)
		fmt.Fprint(w, req.Proto, " ", req.Header.Get("X-Key") == testToken)
	}))
	api.EnableHTTP2, api.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	api.StartTLS()
	defer api.Close()
	d := Definition{BaseURL: api.URL, RootCAs: x509.NewCertPool(), Credential: Credential{Header: "x-key"}}
	r := newRig(t, d, nil)
	r.equal("names the certificate", strings.Contains(r.want("unreachable", "GET /a").text, "certificate"), true)
	r.equal("calls", calls.Load(), int32(0))

	d.RootCAs = x509.NewCertPool()
	d.RootCAs.AddCert(api.Certificate())
	r.equal("trusted", newRig(t, d, nil).want("", "GET /a").text, "HTTP/2.0 true")
}

func TestBrokerOutlivesAFailingAPI(t *testing.T) {
	api := func(w http.ResponseWriter, req *http.Request) {
		switch req.URL.Path {
		case "/slow":
			<-req.Context().Done()
		case "/half":
			w.Header().Set("Content-Length", "10")
			flush(w, "half")
		case "/drop":
			panic(http.ErrAbortHandler)
		}
	}
	r := newRig(t, Definition{Budget: Budget{Timeout: 2 * time.Second}}, api)
	r.want("timeout", "GET /slow")
	r.want("unreachable", "GET /half")
	r.want("unreachable", "GET /drop")
	r.want("", "GET /a")
	r.want("route", "PUT /a")
	r.api.Close()
	r.want("unreachable", "GET /a")
	call := func(status int, refused string) brig.Call {
		return brig.Call{Grant: "api", Method: "GET", Route: "GET /**", Status: status, Refused: refused}
	}
	r.equal("calls", r.end(), []brig.Call{
		call(504, "timeout"), call(502, "unreachable"), call(502, "unreachable"), call(200, ""),
		{Grant: "api", Method: "PUT", Status: 403, Refused: "route"}, call(502, "unreachable"),
	})
}

func TestBudgetOfCalls(t *testing.T) {
	r := newRig(t, Definition{Budget: Budget{Calls: 2}}, nil)
	r.want("", "GET /a")
	r.want("route", "PUT /a")
	r.want("", "GET /a")
	w := r.dial()
	for range maxListedRefusals + 10 {
		r.equal("status", r.send(w, request("GET /a")).Header.Get("Brig-Refused"), "max_calls")
	}
	calls := r.end()
	r.equal("listed", len(calls), 2+maxListedRefusals+1)
	r.equal("omitted", calls[len(calls)-1].Omitted, 10)
	r.equal("sent", len(r.requests()), 2)
	r.begin()
	r.want("", "GET /a")
}

func TestBudgetsOfBytes(t *testing.T) {
	r := newRig(t, Definition{Budget: Budget{RequestBytes: 10, ReplyBytes: 100, TotalBytes: 1000}}, func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch req.URL.Path {
		case "/100":
			fmt.Fprintf(w, "%100d", 0)
		case "/101":
			fmt.Fprintf(w, "%101d", 0)
		case "/bomb":
			w.Header().Set("Content-Encoding", "gzip")
			fmt.Fprint(w, gzipped(strings.Repeat("0", 5000)))
		}
	})
	r.want("", "POST /a", "\n0123456789")
	r.want("max_request", "POST /a", "\n0123456789a")
	chunked := request("POST /a", "Transfer-Encoding: chunked") + "b\r\n0123456789a\r\n0\r\n\r\n"
	r.equal("chunked", r.send(r.dial(), chunked).Header.Get("Brig-Refused"), "max_request")
	r.want("max_reply", "GET /101")
	r.want("max_reply", "GET /bomb")
	for range 9 {
		r.want("", "GET /100")
	}
	r.want("max_total", "GET /100")
	r.equal("after the budget", r.want("max_total", "GET /a").StatusCode, 403)
}

func TestCallsBeyondTheConcurrencyWait(t *testing.T) {
	var inside atomic.Int32
	release := make(chan struct{})
	r := newRig(t, Definition{Budget: Budget{Concurrent: 3}}, func(http.ResponseWriter, *http.Request) {
		if n := inside.Add(1); n > 3 {
			t.Errorf("%d calls at once", n)
		}
		<-release
		inside.Add(-1)
	})
	var calls sync.WaitGroup
	for range 12 {
		calls.Go(func() { r.want("", "GET /a") })
	}
	for l, start := r.box.doors[0].active.Load(), time.Now(); (inside.Load() < 3 || l.calls.Load() < 12) && time.Since(start) < patience; {
		time.Sleep(5 * time.Millisecond)
	}
	r.equal("at the API", inside.Load(), int32(3))
	close(release)
	calls.Wait()
}

func TestGrantEndsWithItsRun(t *testing.T) {
	arrived, dropped := make(chan struct{}), make(chan struct{})
	r := newRig(t, Definition{Budget: Budget{Timeout: time.Hour}}, func(_ http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/hang" {
			close(arrived)
			<-req.Context().Done()
			close(dropped)
		}
	})
	leftover, hanging := r.dial(), r.dial()
	r.equal("during the run", r.send(leftover, request("GET /a")).StatusCode, 200)
	hanging.write(request("GET /hang"))
	r.await("the call arrived", arrived)
	r.equal("the call in flight", r.end()[1], brig.Call{Grant: "api", Method: "GET", Route: "GET /**", Refused: "cancelled"})
	r.await("the API's call was cancelled", dropped)
	r.await("the code's connection was closed", hanging.served)

	r.equal("after the run", r.send(leftover, request("GET /a")).Header.Get("Brig-Refused"), "closed")
	r.begin()
	r.equal("during a later run", r.send(leftover, request("GET /a")).StatusCode, 200)
	r.equal("the later run's calls", len(r.end()), 1)
}
