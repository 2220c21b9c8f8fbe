package server

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/store/tokens"
)

// These tests are of HTTP alone, so their Runner is a script. Package client tests the real daemon.
type script struct {
	brig.Runner
	run  func(context.Context, brig.Request) error
	runs atomic.Int64
}

func (s *script) Run(ctx context.Context, req brig.Request) (*brig.Result, error) {
	if err := req.Validate(); err != nil {
		return nil, err
	}
	if s.runs.Add(1); s.run != nil {
		if err := s.run(ctx, req); err != nil {
			return nil, err
		}
	}
	return &brig.Result{Status: brig.OK, Stdout: req.Code, Tier: brig.TierProcess, Provider: "script"}, nil
}

func (s *script) Info(context.Context) (*brig.Info, error) {
	return &brig.Info{Providers: []brig.ProviderInfo{{Name: "script"}}}, nil
}

type logBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.Lock()
	defer l.Unlock()
	return l.text.String()
}

type fixture struct {
	*testing.T
	*Server
	script       *script
	url          string
	client       *http.Client
	logged       logBuffer
	drain, abort func()
	served       func() error
}

// start serves a script. The token of the caller NAME is "secret-NAME".
func start(t *testing.T, settings Settings, run func(context.Context, brig.Request) error) *fixture {
	t.Helper()
	f := &fixture{T: t, script: &script{run: run}, client: &http.Client{Transport: &http.Transport{}}}
	settings.Listen = "127.0.0.1:0"
	f.Server = New(Config{Runner: f.script, Settings: settings, Log: slog.New(slog.NewJSONHandler(&f.logged, nil)),
		Check: func(token string) (caller.Identity, error) {
			if name, ok := strings.CutPrefix(token, "secret-"); ok {
				return caller.Identity{Name: name}, nil
			}
			return caller.Identity{}, tokens.ErrUnknown
		}})
	var err error
	if f.url, err = f.Listen("", f.Server); err != nil {
		t.Fatal(err)
	}
	drain, stop := context.WithCancel(context.Background())
	abort, kill := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- f.Serve(drain, abort) }()
	f.drain, f.abort, f.served = stop, kill, sync.OnceValue(func() error { return <-done })
	t.Cleanup(func() { f.client.CloseIdleConnections(); kill(); _ = f.served() })
	return f
}

type answer struct {
	status  int
	header  http.Header
	body    string
	problem brig.Error
}

const hello = `{"language":"python","code":"hello"}`

// ask sends a request such as "POST /v1/runs". It may be called from any goroutine.
func (f *fixture) ask(caller, route, body string, header ...string) (a answer) {
	method, path, _ := strings.Cut(route, " ")
	req, _ := http.NewRequestWithContext(f.Context(), method, f.url+path, strings.NewReader(body))
	if caller != "" {
		req.Header.Set("Authorization", "Bearer secret-"+caller)
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	reply, err := f.client.Do(req)
	if err != nil {
		return answer{body: err.Error()}
	}
	return read(reply)
}

func read(reply *http.Response) answer {
	defer reply.Body.Close()
	data, _ := io.ReadAll(reply.Body)
	a := answer{status: reply.StatusCode, header: reply.Header, body: string(data)}
	_ = json.Unmarshal(data, &a.problem)
	return a
}

// later runs hello in the background.
func (f *fixture) later(caller string) <-chan answer {
	done := make(chan answer, 1)
	go func() { done <- f.ask(caller, "POST /v1/runs", hello) }()
	return done
}

func (f *fixture) want(a answer, status int, text string) {
	f.Helper()
	if a.status != status || !strings.Contains(a.body, text) {
		f.Errorf("want %d and %q, got %d and %.300s", status, text, a.status, a.body)
	}
}

func (f *fixture) refused(a answer, status int, text string) {
	f.Helper()
	if f.want(a, status, text); !a.problem.NothingRan || a.header.Get("Content-Type") != "application/problem+json" {
		f.Errorf("want a problem with ran: false, got %.300s", a.body)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

func (f *fixture) awaitLoad(running, waiting int) {
	f.Helper()
	eventually(f.T, "the queue has its load", func() bool { r, w := f.queue.load(); return r == running && w == waiting })
}

// gate holds each run until it is sent a value, or closed.
func gate() (chan struct{}, func(context.Context, brig.Request) error) {
	open := make(chan struct{})
	return open, func(ctx context.Context, _ brig.Request) error {
		select {
		case <-open:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
