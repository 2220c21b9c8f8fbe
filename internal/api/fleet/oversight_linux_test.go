package fleet_test

import (
	"context"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
)

type tracing string

func (parent tracing) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("traceparent", string(parent))
	return http.DefaultTransport.RoundTrip(r)
}

func TestAnAdminOverseesAFleet(t *testing.T) {
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	// Each worker has room for one of the caller's sandboxes, and neither would run anything for the admin.
	const config = native + "fleet.callers = ['test']\nquotas.test.memory = '100MiB'\nserver.public_usage = true"
	f := withJetStream(t)
	workers, gateway := []*daemontest.Daemon{f.worker(config), f.worker(config)}, f.gateway("")
	ctx, c := t.Context(), f.client(gateway)
	token, err := gateway.AddAdmin("ops")
	check(t, err)
	admin, err := gateway.Client(client.WithToken(token), client.WithRetries(0), client.WithHTTPClient(&http.Client{Transport: tracing(parent)}))
	check(t, err)
	token, err = gateway.AddToken("stranger")
	check(t, err)
	stranger, err := gateway.Client(client.WithToken(token))
	check(t, err)
	activity := func(c *client.Client) *brig.Activity {
		a, err := c.Activity(ctx)
		check(t, err)
		return a
	}
	req := brig.SessionRequest{Owner: "ada", Limits: brig.Limits{MemoryBytes: 64 << 20}, Labels: map[string]string{"a": "hush"}}
	var sessions []brig.Session
	for i := range 3 {
		s, err := c.OpenSession(ctx, req)
		check(t, err)
		if sessions = append(sessions, s); i == 0 {
			check(t, s.Pause(ctx))
		}
	}
	_, err = c.OpenSession(ctx, req)
	wantError(t, err, brig.ErrOverQuota, "memory quota of 100 MiB", true)

	listed, err := admin.Sessions(ctx)
	check(t, err)
	a := activity(admin)
	for _, list := range [][]brig.SessionInfo{listed, a.Sessions} {
		if len(list) != 3 || list[0].State != brig.Paused || list[1].Usage == nil || list[0].Labels != nil || list[1].Labels != nil || list[2].Caller != daemontest.Caller {
			t.Fatalf("the admin got %+v", list)
		}
	}
	if u := a.Callers[0]; len(a.Callers) != 1 || u.Sessions != 3 || u.MemoryBytes != 128<<20 || u.Snapshots != 1 || len(a.Workers) != 2 || a.Workers[0].Callers[0].Quota.MemoryBytes != 100<<20 {
		t.Errorf("the admin got %+v", a)
	}
	reaches(t, workers[0], `brig_caller_quota_used_ratio{caller="test",quota="memory"} 0.64`)
	if listed, err := stranger.Sessions(ctx); err != nil || len(listed)+len(activity(stranger).Sessions) > 0 {
		t.Errorf("a stranger got %v and %v", listed, err)
	}
	for i, s := range sessions {
		if _, err := admin.Session(ctx, s.ID(), "ada"); err == nil || stranger.KillSession(ctx, s.ID(), "ada") == nil {
			t.Error("another caller reached the session")
		}
		check(t, admin.KillSession(ctx, s.ID(), ""))
		_, err := s.List(ctx, ".")
		wantError(t, err, brig.ErrNotFound, `the admin "ops" ended it`, true)
		if a := activity(admin); len(a.Sessions) != 2-i || a.Ended[0].ID != s.ID() {
			t.Errorf("after %d kills the admin got %+v", i+1, a)
		}
	}
	wantError(t, admin.KillSession(ctx, strings.Repeat("a", 38), ""), brig.ErrNotFound, "no session", true)
	if ended := `"admin":"ops",`; strings.Count(workers[0].Log()+workers[1].Log(), ended) != 3 || !strings.Contains(gateway.Log(), parent) {
		t.Error("the logs lack a session's end, or the traceparent")
	}
	for line := range strings.Lines(workers[0].Log() + workers[1].Log()) {
		if strings.Contains(line, "session ended") && !strings.Contains(line, parent) {
			t.Errorf("no traceparent in %s", line)
		}
	}

	wait := begin(ctx, t, func(ctx context.Context, run brig.Request) (*brig.Result, error) {
		run.Limits.MemoryBytes = 64 << 20
		return c.Run(ctx, run)
	}, "sleep 999")
	check(t, admin.KillRun(ctx, activity(admin).Runs[0].ID))
	wantError(t, wait(), brig.ErrForbidden, `the admin "ops" ended the run`, false)

	check(t, workers[0].Process.Signal(syscall.SIGKILL))
	_ = workers[0].Wait()
	// The gateway may have given up on it already.
	if a := activity(admin); a.Workers[0].Error+a.Workers[len(a.Workers)-1].Error == "" && len(a.Workers) != 1 || len(a.Callers) != 1 {
		t.Errorf("with a worker lost, the admin got %+v", a)
	}
}
