//go:build linux

package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/store/keys"
)

func TestOnlyWhatDidNotRunIsRepeated(t *testing.T) {
	t.Parallel()
	d, _ := native(t, "")
	problem := func(e brig.Error) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) {
			w.WriteHeader(e.HTTPStatus())
			_ = json.NewEncoder(w).Encode(&e)
		}
	}
	busy := problem(brig.Error{Code: "at_capacity", NothingRan: true, RetryAfter: time.Millisecond})
	for name, c := range map[string]struct {
		fail            func(http.ResponseWriter)
		failures, tries int64
		kind            error
		nothingRan      bool
	}{
		"busy for a while":     {busy, 2, 3, nil, false},
		"busy for long":        {busy, 9, 10, nil, false},
		"busy until tomorrow":  {problem(brig.Error{Code: "at_capacity", NothingRan: true, RetryAfter: 24 * time.Hour}), 1, 1, brig.ErrAtCapacity, true},
		"busy, and maybe ran":  {problem(brig.Error{Code: "at_capacity", RetryAfter: time.Millisecond}), 1, 1, brig.ErrAtCapacity, false},
		"refused":              {problem(brig.Error{Code: "unsupported", NothingRan: true}), 1, 1, brig.ErrUnsupported, true},
		"a proxy's own error":  {func(w http.ResponseWriter) { http.Error(w, "later", http.StatusServiceUnavailable) }, 1, 1, brig.ErrInternal, false},
		"dropped once it left": {func(http.ResponseWriter) { panic(http.ErrAbortHandler) }, 1, 1, brig.ErrInternal, false},
		"redirected": {func(w http.ResponseWriter) {
			w.Header().Set("Location", "/v1/runs")
			w.WriteHeader(http.StatusTemporaryRedirect)
		}, 1, 1, brig.ErrInternal, false},
	} {
		t.Run(name, func(t *testing.T) {
			var tries atomic.Int64
			runner := between(t, d, func(w http.ResponseWriter, body string, send func(string) string) {
				if body != "" && tries.Add(1) <= c.failures {
					c.fail(w)
				} else {
					_, _ = io.WriteString(w, send(body))
				}
			})
			must(runner.Info(t.Context())) // net/http repeats some requests on a connection that it has used
			if _, err := runner.Run(t.Context(), shell("true")); c.kind == nil {
				check(t, err)
			} else {
				wantError(t, err, c.kind, "", c.nothingRan)
			}
			if tries.Load() != c.tries {
				t.Errorf("it was sent %d times, want %d", tries.Load(), c.tries)
			}
		})
	}
}

func TestALinkThatDropsBeforeDispatch(t *testing.T) {
	t.Parallel()
	hangsUp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer hangsUp.Close()
	pinned := client.WithPublicKey(keys.Generate().PublicPEM())
	large := shell("true")
	large.Stdin = strings.Repeat("x", 32<<20) // more than the sockets hold
	_, err := must(client.New(hangsUp.URL, pinned, client.WithRetries(0))).Run(t.Context(), large)
	wantError(t, err, brig.ErrInternal, "did not reach", true)
	_, err = must(client.New(hangsUp.URL, pinned)).Run(t.Context(), shell("true"))
	wantError(t, err, brig.ErrInternal, "may have run", false)

	noHandshake := strings.Replace(hangsUp.URL, "http:", "https:", 1)
	_, err = must(client.New(noHandshake, pinned, client.WithRetries(1))).Run(t.Context(), shell("true"))
	wantError(t, err, brig.ErrInternal, "did not reach", true)
}

func TestBytesSurviveTheWay(t *testing.T) {
	t.Parallel()
	_, c := native(t, "")
	var stdout, stderr bytes.Buffer
	req := shell("cat; cat f >&2")
	req.Stdin, req.Files = strings.Repeat("门\xbb\r\n\x00", 50_000), []brig.File{{Path: "f", Text: "\xe9"}}
	req.Limits.KeepBytes, req.Live = 100, brig.Live{Stdout: &stdout, Stderr: &stderr}
	res := must(c.Run(t.Context(), req))
	if stdout.String() != req.Stdin || stderr.String() != "\xe9" || res.DroppedBytes == 0 || req.Files[0].Text != "\xe9" {
		t.Errorf("got %d bytes and %q", stdout.Len(), stderr.String())
	}
	_, err := c.Run(t.Context(), brig.Request{Language: "bash", Code: "echo \xe9"})
	wantError(t, err, brig.ErrUnsupported, "UTF-8", true)
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) { f(); return len(p), nil }

// begin starts a script that prints and then waits, and returns once it has printed.
func begin(ctx context.Context, c *client.Client, script string) <-chan error {
	started, done := make(chan struct{}, 9), make(chan error, 1)
	req := shell("echo; " + script)
	req.Live.Stdout = writerFunc(func() { started <- struct{}{} })
	go func() {
		_, err := c.Run(ctx, req)
		done <- err
		close(started)
	}()
	<-started
	return done
}

func TestCloseCancelsCalls(t *testing.T) {
	t.Parallel()
	_, c := native(t, "")
	running := begin(t.Context(), c, "sleep 999")
	check(t, c.Close())
	wantError(t, <-running, brig.ErrDisabled, "closed", false)
	_, err := c.Run(t.Context(), shell("true"))
	wantError(t, err, brig.ErrDisabled, "closed", true)
}

func TestBadAddresses(t *testing.T) {
	for _, address := range []string{"", "localhost:7477", "127.0.0.1:7477", "ftp://host", "http://", "http://user:hunter2@host", "http://host?x"} {
		if _, err := client.New(address); !brig.NothingRan(err) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", address, err)
		}
	}
}
