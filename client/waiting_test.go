//go:build linux

package client_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
)

func TestCallsWaitTheirTurn(t *testing.T) {
	t.Parallel()
	_, c := native(t, "server.max_runs = 2\nserver.max_queue = 2\nsessions.per_caller = 2")
	var calls sync.WaitGroup
	for i := range 60 {
		calls.Go(func() {
			var runner interface {
				Run(context.Context, brig.Request) (*brig.Result, error)
			} = c
			if i%4 == 0 {
				session, err := c.OpenSession(t.Context(), brig.SessionRequest{})
				if err != nil {
					t.Error(err)
					return
				}
				defer session.Close(t.Context())
				runner = session
			}
			if res, err := runner.Run(t.Context(), shell(fmt.Sprint("printf ", i))); err != nil || res.Stdout != fmt.Sprint(i) {
				t.Errorf("call %d: got %+v and %v", i, res, err)
			}
		})
	}
	calls.Wait()
}

func TestAWaitEndsAndHoldsUpNoOtherKindOfCall(t *testing.T) {
	t.Parallel()
	d, c := native(t, "sessions.per_caller = 1")
	held := must(c.OpenSession(t.Context(), brig.SessionRequest{Key: "k"}))
	_, err := must(d.Client(client.WithCapacityWait(50*time.Millisecond))).OpenSession(t.Context(), brig.SessionRequest{})
	wantError(t, err, brig.ErrAtCapacity, "ceiling", true)

	waiting := make(chan error)
	go func() {
		_, err := c.OpenSession(t.Context(), brig.SessionRequest{})
		waiting <- err
	}()
	must(held.Run(t.Context(), shell("true")))
	if again := must(c.OpenSession(t.Context(), brig.SessionRequest{Key: "k"})); again.ID() != held.ID() {
		t.Errorf("the key opened %s, want %s", again.ID(), held.ID())
	}
	must(held.Close(t.Context()))
	check(t, <-waiting)
}

func TestARefusalAfterAHeartbeatIsWaitedOut(t *testing.T) {
	t.Parallel()
	d, _ := native(t, "")
	var refused sync.Once
	c := between(t, d, func(w http.ResponseWriter, body string, send func(string) string) {
		reply := func() string { return send(body) }
		if body != "" {
			refused.Do(func() {
				reply = func() string {
					return ": waiting\n\nevent: error\ndata: " + `{"code":"at_capacity","ran":false,"retry_after_ms":1}` + "\n\n"
				}
			})
		}
		_, _ = io.WriteString(w, reply())
	})
	req := shell("echo")
	req.Live.Stdout = io.Discard
	must(c.Run(t.Context(), req))
}
