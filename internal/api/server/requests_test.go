package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/spooljson"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/internal/base/units"
)

func TestEveryRouteUnderV1NeedsAToken(t *testing.T) {
	f := start(t, Settings{}, nil)
	for _, r := range append(f.routes, Route{Method: "GET", Path: "/v1/unknown"}) {
		route := r.Method + " " + strings.NewReplacer("{", "", "...}", "", "}", "").Replace(r.Path)
		if !strings.HasPrefix(r.Path, "/v1/") {
			f.want(f.ask("", route, ""), 200, "")
			continue
		}
		for _, header := range []string{"", "Bearer wrong", "Basic secret-a", "secret-a"} {
			f.refused(f.ask("", route, hello, "Authorization", header), 401, "unauthenticated")
		}
	}
	f.want(f.ask("", "POST /v1/runs", hello, "Authorization", "bearer  secret-a"), 200, "hello")
}

func TestMalformedRequests(t *testing.T) {
	f := start(t, Settings{}, nil)
	for body, cause := range map[string]string{
		``:                                       "nothing to run",
		`null`:                                   "nothing to run",
		`[]`:                                     "must be an object",
		`language=python`:                        "not JSON",
		`{"language":"python"`:                   "ends too soon",
		hello + hello:                            "goes on after",
		`{"argv":["a"],"min_teir":"vm"}`:         `min_teir`,
		`{"argv":["a"],"min_tier":"vn"}`:         `unknown tier`,
		`{"argv":["a"],"min_tier":4}`:            `min_tier`,
		`{"argv":["a"],"limits":{"cpu":1}}`:      `use cpu_ms`,
		`{"argv":["a"],"limits":{"cpu_ms":"1"}}`: `limits.cpu_ms`,
		`{"limits":{"processes":1.5}}`:           `limits.processes`,
		`{"argv":["a"],"files":[{"name":"x"}]}`:  `name`,
		`{"argv":["a"],"stdin_base64":"!"}`:      `base64`,
		`{"argv":["a"],"min_tier":"vm","min_tier":"process"}`:        "appears twice",
		`{"argv":["a"],"MIN_TIER":"process"}`:                        "MIN_TIER",
		`{"argv":["a"],"limits":{"wall_ms":1,"WALL_MS":9}}`:          "WALL_MS",
		`{"argv":["a"],"files":[{"path":"a","path":"b"}]}`:           "appears twice",
		`{"argv":["a"],"files":[{"path":"a","path_base64":"Yg=="}]}`: "differs",
		`{"argv":"a"}`:                          `argv`,
		"{\"argv\":[\"\xe9\"]}":                 "not UTF-8",
		`{"env":` + strings.Repeat("[", 50_000): "depth",
	} {
		f.refused(f.ask("a", "POST /v1/runs", body), 400, cause)
	}
	f.refused(f.ask("a", "POST /v1/runs", `{"files":[`+strings.Repeat("{},", spooljson.MaxValues+1)+`{}]}`), 413, "JSON values")
	f.refused(f.ask("a", "GET /v1/runs", ""), 405, "takes POST")
	f.refused(f.ask("a", "GET /v1/nothing", ""), 404, "openapi.json")
	f.refused(f.ask("a", "DELETE /v1/sessions/x/files/..", ""), 400, "segment")
	f.refused(f.ask("a", "POST /v1/sessions", `{"owner":"x"}`, "Brig-Owner", "y"), 400, "different owners")
	if n := f.script.runs.Load(); n != 0 {
		t.Errorf("%d of them ran", n)
	}
	f.want(f.ask("a", "POST /v1/runs", "\uFEFF"+hello+"\r\n"), 200, "hello")
	f.want(f.ask("a", "POST /v1/runs", `{"language":"c","code":"\"`+strings.Repeat(",", spooljson.MaxValues+1)+`"}`), 200, ",,,")
}

// raw sends the start of a request to /v1/runs, and returns the connection.
func (f *fixture) raw(rest string) net.Conn {
	f.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(f.url, "http://"))
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	fmt.Fprint(conn, "POST /v1/runs HTTP/1.1\r\nHost: brig\r\n"+rest)
	return conn
}

func (f *fixture) rawAnswer(conn net.Conn) answer {
	f.Helper()
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		f.Fatal(err)
	}
	return read(reply)
}

const asCallerA = "Authorization: Bearer secret-a\r\n"

func TestOversizedRequests(t *testing.T) {
	f := start(t, Settings{Body: units.Size(len(hello))}, nil)
	f.want(f.ask("a", "POST /v1/runs", hello), 200, "hello")
	f.refused(f.ask("a", "POST /v1/runs", hello+" "), 413, "max_body")
	f.refused(f.rawAnswer(f.raw(asCallerA+"Content-Length: 1000000000000\r\n\r\n")), 413, "max_body")
	f.refused(f.rawAnswer(f.raw(asCallerA+"Transfer-Encoding: chunked\r\n\r\n64\r\n"+strings.Repeat(" ", 100)+"\r\n")), 413, "max_body")
	f.want(f.ask("a", "POST /v1/runs", hello, "Padding", strings.Repeat("x", 64<<10)), 431, "")
}

func TestSlowRequestsEndAndHoldNoPlace(t *testing.T) {
	const patience = 500 * time.Millisecond
	f := start(t, Settings{Runs: 1, Queue: new(uint16(0)), ReadTimeout: units.Time{Duration: patience}},
		func(ctx context.Context, _ brig.Request) error {
			time.Sleep(2 * patience) // the deadline for reading must not end a run
			return ctx.Err()
		})
	const half = "Content-Length: 100000\r\n\r\n{"
	stalled, dripping, headless, stranger := f.raw(asCallerA+half), f.raw(asCallerA+half), f.raw("X-"), f.raw(half)
	go func() {
		for err := error(nil); err == nil; _, err = dripping.Write([]byte(" ")) {
			time.Sleep(patience / 10)
		}
	}()
	f.want(f.ask("b", "POST /v1/runs", hello), 200, "hello")
	f.refused(f.rawAnswer(stalled), 400, "too slowly")
	for _, conn := range []net.Conn{dripping, headless, stranger} {
		if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a connection stayed open: %v", err)
		}
	}
}

func TestAClientThatStopsReadingLosesItsPlace(t *testing.T) {
	f := start(t, Settings{WriteTimeout: units.Time{Duration: 100 * time.Millisecond}}, func(_ context.Context, req brig.Request) (err error) {
		for err == nil {
			_, err = req.Live.Stdout.Write([]byte(strings.Repeat("x", 64<<10)))
		}
		return err
	})
	f.raw(fmt.Sprintf("%sAccept: text/event-stream\r\nContent-Length: %d\r\n\r\n%s", asCallerA, len(hello), hello))
	eventually(t, "the run begins", func() bool { return f.script.runs.Load() == 1 })
	f.awaitLoad(0, 0)
}

func TestAClientThatLeavesCancelsItsRun(t *testing.T) {
	for _, accept := range []string{wire.JSON, wire.Events} {
		_, held := gate()
		f := start(t, Settings{}, func(ctx context.Context, req brig.Request) error {
			if accept == wire.Events {
				_, _ = io.WriteString(req.Live.Stdout, "begun")
			}
			return held(ctx, req)
		})
		conn := f.raw(fmt.Sprintf("%sAccept: %s\r\nContent-Length: %d\r\n\r\n%s", asCallerA, accept, len(hello), hello))
		f.awaitLoad(1, 0)
		if accept == wire.Events {
			_, _ = conn.Read(make([]byte, 4096))
		}
		conn.Close()
		f.awaitLoad(0, 0)
		eventually(t, "it is logged for "+accept, func() bool { return strings.Contains(f.logged.String(), `"status":499`) })
	}
}

func TestEvents(t *testing.T) {
	f := start(t, Settings{}, func(_ context.Context, req brig.Request) error {
		for _, part := range []string{"1\n\xe9\x97", "\xa8", "\xbb"} {
			_, _ = io.WriteString(req.Live.Stdout, part)
		}
		_, _ = io.WriteString(req.Live.Stderr, "2\xe9")
		req.Live.Display(brig.Display{MIME: "text/html", Text: "\n\nevent: result"})
		if req.Code == "fail" {
			return errors.New("broken")
		}
		return nil
	})
	const output = `event: stdout
data: {"text":"1\n"}

event: stdout
data: {"text":"门"}

event: stdout
data: {"base64":"uw=="}

event: stderr
data: {"text":"2"}

event: display
data: {"mime":"text/html","text":"\n\nevent: result"}

event: stderr
data: {"base64":"6Q=="}

`
	stream := func(body string) answer { return f.ask("a", "POST /v1/runs", body, "Accept", wire.Events) }
	f.want(stream(hello), 200, output+"event: result\ndata: {\"status\":\"ok\"")
	f.want(stream(`{"language":"c","code":"fail"}`), 200, output+"event: error\ndata: "+`{"status":500,"code":"internal","detail":"broken"}`+"\n\n")
	f.refused(stream(`{}`), 400, "nothing to run")
}

func TestAPanicFailsOneRequest(t *testing.T) {
	f := start(t, Settings{Runs: 1}, func(context.Context, brig.Request) error { panic("bug") })
	if a := f.ask("a", "POST /v1/runs", hello); a.status != 500 || a.problem.NothingRan {
		t.Errorf("got %+v", a)
	}
	f.awaitLoad(0, 0)
}

func TestLogsAndMetricsHoldNoCodeOrSecret(t *testing.T) {
	f := start(t, Settings{}, nil)
	f.want(f.ask("a", "POST /v1/runs?q=CANARY", `{"language":"c","code":"CANARY","env":{"K":"CANARY"},"owner":"CANARY","nonce":"CANARY"}`), 200, "CANARY")
	f.want(f.ask("a", "POST /v1/runs", `{"CANARY":1}`), 400, "CANARY")
	f.want(f.ask("a", "GET /v1/CANARY", ""), 404, "CANARY")
	f.want(f.ask("", "POST /v1/runs", hello, "Authorization", "Bearer CANARY"), 401, "")
	eventually(t, "all four are logged", func() bool { return strings.Count(f.logged.String(), `"msg":"request"`) == 4 })
	all := f.logged.String() + f.ask("", "GET /metrics", "").body
	if strings.Contains(all, "CANARY") || strings.Contains(all, "secret-") || !strings.Contains(all, `"caller":"a","result":"ok"`) {
		t.Error(all)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(hello))
	f.Add([]byte(`{"argv":["a"],"limits":{"cpu_ms":1e400},"files":[{"path":"a","base64":"AA=="}],"min_tier":"VM"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, into := range []any{&brig.Request{}, &brig.SessionRequest{}} {
			received := (*spool.Spool)(nil).NewBuffer()
			_, _ = received.Write(body)
			if err := spooljson.ReadRequest(nil, received, into); err != nil && (!brig.NothingRan(err) || len(err.Error()) > 2000) {
				t.Errorf("got %v", err)
			}
		}
		header := wire.EncodeOwner(string(body))
		if owner, err := wire.DecodeOwner(header); err != nil || owner != string(body) || strings.ContainsAny(header, " \r\n") {
			t.Errorf("the owner came back as %q, %v", owner, err)
		}
	})
}

func TestIdleConnectionsMakeWay(t *testing.T) {
	open, held := gate()
	f := start(t, Settings{IdleConnections: 2, ReadTimeout: units.Time{Duration: time.Hour}}, held)
	running := f.later("a")
	f.awaitLoad(1, 0)
	closed := func(conn net.Conn) {
		t.Helper()
		if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("the longest idle connection stayed open")
		}
	}
	first, second, third := f.raw(""), f.raw(""), f.raw("")
	closed(first)
	next := f.later("b")
	f.awaitLoad(2, 0)
	closed(second)
	fmt.Fprintf(third, "%sContent-Length: %d\r\n\r\n%s", asCallerA, len(hello), hello)
	f.awaitLoad(3, 0)
	close(open)
	for _, a := range []answer{<-running, <-next, f.rawAnswer(third)} {
		f.want(a, 200, "hello")
	}
	eventually(t, "an answered connection is idle again", func() bool {
		f.raw("")
		_ = third.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
		_, err := third.Read(make([]byte, 1))
		return !errors.Is(err, os.ErrDeadlineExceeded)
	})
}
