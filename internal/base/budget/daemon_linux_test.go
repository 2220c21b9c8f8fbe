package budget_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/store/tokens"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

const mib = 1 << 20

func TestMain(m *testing.M) { testenv.Main(m) }

type daemon struct {
	*daemontest.Daemon
	t *testing.T
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func serve(t *testing.T, config string, start func(*exec.Cmd) error) daemon {
	testenv.Root(t)
	return daemon{daemontest.Start(t, daemontest.Options{Config: config, Args: []string{"--provider", "native"}, Start: start}), t}
}

// capped runs a daemon with all its sandboxes in one cgroup, as a container does.
func capped(t *testing.T, config string, memory int64) daemon {
	testenv.Root(t)
	host := cgroup.Find("")
	t.Cleanup(host.Close)
	if !host.Memory() {
		testenv.Missing(t, "this test needs a memory cgroup: %s", host.Obstacle)
	}
	group := must(host.New(cgroup.Limits{MemoryBytes: memory}))(t)
	t.Cleanup(func() { _ = group.Remove() })
	return serve(t, config, group.Start)
}

func (d daemon) as(name string) *client.Client {
	return must(d.Client(client.WithToken(must(d.AddToken(name))(d.t))))(d.t)
}

func (d daemon) open(c *client.Client, req brig.SessionRequest) brig.Session {
	d.t.Helper()
	return must(c.OpenSession(d.t.Context(), req))(d.t)
}

func (d daemon) cell(s brig.Session, code string) *brig.Result {
	d.t.Helper()
	res := must(s.Run(d.t.Context(), python(code)))(d.t)
	if res.Status != brig.OK {
		d.t.Fatalf("%s: %s %s %v", code, res.Status, res.Stderr, res.Exception)
	}
	return res
}

func (d daemon) metric(name string) (value float64) {
	reply := must(http.Get(d.URL + "/metrics"))(d.t)
	defer reply.Body.Close()
	_, after, _ := strings.Cut(string(must(io.ReadAll(reply.Body))(d.t)), "\n"+name+" ")
	must(fmt.Sscan(after, &value))(d.t)
	return value
}

func (d daemon) until(name string, holds func(float64) bool) {
	d.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(d.metric(name)); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.t.Fatalf("%s is still %v", name, d.metric(name))
		}
	}
}

func is(want float64) func(float64) bool { return func(got float64) bool { return got == want } }

func python(code string) brig.Request { return brig.Request{Language: "python", Code: code} }

func TestRunsBeyondTheMachineWaitAndAllGetTheirResult(t *testing.T) {
	d := capped(t, "", 768*mib)
	var callers sync.WaitGroup
	for i := range 8 {
		c := d.as(fmt.Sprint("caller", i))
		callers.Go(func() {
			req := python("import time; time.sleep(0.1); a = b'x' * (200 << 20); time.sleep(0.2); print(len(a))")
			req.Limits.MemoryBytes = 256 * mib
			if res, err := c.Run(t.Context(), req); err != nil || res.Status != brig.OK || res.Stdout != "209715200\n" {
				t.Errorf("got %+v, %v", res, err)
			}
		})
	}
	callers.Wait()
}

func TestSessionsTogetherStayWithinTheMachine(t *testing.T) {
	d := capped(t, "[server]\nqueue_wait = '1m'", 768*mib)
	c := d.as("ann")
	const fill = "a = b'x' * (220 << 20)"
	var sessions []brig.Session
	for range 12 { // their limits add up to four times the machine
		sessions = append(sessions, d.open(c, brig.SessionRequest{Limits: brig.Limits{MemoryBytes: 256 * mib}}))
	}
	d.cell(sessions[0], fill)
	d.cell(sessions[1], fill)
	var third sync.WaitGroup
	third.Go(func() {
		if res, err := sessions[2].Run(t.Context(), python(fill)); err != nil || res.Status != brig.OK {
			t.Errorf("the session that waited got %+v, %v", res, err)
		}
	})
	d.until("brig_machine_waiting", is(1))
	if res := d.cell(sessions[1], "len(a)"); res.Value != "230686720" {
		t.Errorf("a session that has its memory gave %+v", res)
	}
	must(sessions[0].Close(t.Context()))(t)
	third.Wait()
}

func TestGrowthBetweenCallsCannotTakeTheMachine(t *testing.T) {
	d := capped(t, "", 768*mib)
	c := d.as("ann")
	limits := brig.Limits{MemoryBytes: 400 * mib}
	var sessions []brig.Session
	for range 3 {
		s := d.open(c, brig.SessionRequest{Limits: limits})
		must(s.Start(t.Context(), python(`
import os, time
while not os.path.exists("go"): time.sleep(0.01)
time.sleep(0.5)
kept = []
for _ in range(35):
    kept.append(b"x" * (10 << 20))
    time.sleep(0.02)
open("full", "w")
time.sleep(600)`)))(t)
		sessions = append(sessions, s)
	}
	for _, s := range sessions {
		must(0, s.WriteFile(t.Context(), "go", strings.NewReader("")))(t)
	}
	time.Sleep(4 * time.Second)
	full := func(s brig.Session) bool { return len(must(s.List(t.Context(), "."))(t)) > 1 }
	for i, s := range sessions {
		if p := must(s.ReadProcess(t.Context(), 1))(t); !p.Running {
			t.Errorf("session %d lost its program: %+v", i, p)
		}
	}
	must(sessions[0].Close(t.Context()))(t)
	must(sessions[1].Close(t.Context()))(t)
	for deadline := time.Now().Add(time.Minute); !full(sessions[2]); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the paused program did not go on when there was room")
		}
	}
}

func TestThePoolGivesWayWhenDescriptorsAreFew(t *testing.T) {
	prlimit := testenv.Tool(t, "prlimit", "apt install util-linux")
	d := serve(t, "", func(cmd *exec.Cmd) error {
		cmd.Path, cmd.Args = prlimit, slices.Concat([]string{prlimit, "--nofile=1024:1024"}, cmd.Args)
		return cmd.Start()
	})
	for owner := range 40 {
		for range 3 { // plain HTTP, since a client would hide a refusal by trying again
			body := fmt.Sprintf(`{"language": "python", "code": "print(1)", "owner": "%d"}`, owner)
			req := must(http.NewRequest("POST", d.URL+"/v1/runs", strings.NewReader(body)))(t)
			req.Header.Set("Authorization", "Bearer "+d.Token)
			reply := must(http.DefaultClient.Do(req))(t)
			text, _ := io.ReadAll(reply.Body)
			if reply.Body.Close(); !strings.Contains(string(text), `"stdout":"1\n"`) {
				t.Fatalf("owner %d got %s", owner, text)
			}
		}
	}
}

func TestABusyLoopBetweenCallsIsMeteredAndPaused(t *testing.T) {
	d := serve(t, "[sessions]\nbackground_cpu = '300ms'", nil)
	s := d.open(d.as("ann"), brig.SessionRequest{})
	d.cell(s, "import subprocess; x = 42; loop = subprocess.Popen('while :; do :; done', shell=True)")
	const total = "brig_session_background_cpu_seconds_total"
	d.until(total, func(seconds float64) bool { return seconds >= 0.3 })
	time.Sleep(time.Second)
	res := d.cell(s, "x, loop.poll()")
	if used := res.Usage.Background; res.Value != "(42, None)" || used < 300*time.Millisecond || used > 700*time.Millisecond ||
		!slices.Contains(res.LimitsHit, brig.LimitBackground) {
		t.Errorf("got %q after %v in the background, with %v", res.Value, used, res.LimitsHit)
	}
	d.until(total, func(seconds float64) bool { return seconds >= 0.6 }) // the call let it go on
}

func TestRevokingEndsACallersWorkAndRotatingDoesNot(t *testing.T) {
	d := serve(t, "", nil)
	store := must(tokens.Open(home.Home(d.Home)))(t)
	first := d.open(d.as("ann"), brig.SessionRequest{Key: "chat"})
	d.cell(first, "secret = 42")
	bystander := d.open(d.as("bob"), brig.SessionRequest{})

	rotated := must(d.Client(client.WithToken(must(store.Rotate("ann"))(t))))(t)
	if res := d.cell(must(rotated.Session(t.Context(), first.ID(), ""))(t), "secret"); res.Value != "42" {
		t.Errorf("after a rotation the session gave %+v", res)
	}
	ended := make(chan error)
	go func() {
		_, err := rotated.Run(t.Context(), python("import time; time.sleep(25)"))
		ended <- err
	}()
	d.until("brig_runs_active", is(1))

	heir := d.as("ann") // revokes, and adds the name again
	if _, err := heir.Session(t.Context(), first.ID(), ""); !errors.Is(err, brig.ErrNotFound) {
		t.Errorf("a new token found the old session by its id: %v", err)
	}
	if again := d.open(heir, brig.SessionRequest{Key: "chat"}); again.ID() == first.ID() {
		t.Error("a new token found the old session by its key")
	}
	if err := <-ended; !errors.Is(err, brig.ErrUnauthenticated) {
		t.Errorf("the revoked caller's run ended with %v", err)
	}
	d.until("brig_sessions_active", is(2))
	d.cell(bystander, "1")
}

func TestCellsThatWaitHoldNoPlace(t *testing.T) {
	d := serve(t, "", nil)
	c := d.as("ann")
	s := d.open(c, brig.SessionRequest{})
	ctx, cancel := context.WithCancel(t.Context())
	var cells sync.WaitGroup
	defer cells.Wait()
	defer cancel()
	for range 14 {
		cells.Go(func() { _, _ = s.Run(ctx, python("import time; time.sleep(25)")) })
	}
	d.until("brig_runs_active", func(n float64) bool { return n > 0 })
	if res := must(c.Run(t.Context(), python("print(1)")))(t); res.Stdout != "1\n" || d.metric("brig_runs_active") != 1 {
		t.Errorf("got %+v, with %v places held", res, d.metric("brig_runs_active"))
	}
}

func TestAHardLimitBelowTheDefaultOfOpenFilesLowersIt(t *testing.T) {
	prlimit := testenv.Tool(t, "prlimit", "apt install util-linux")
	d := serve(t, "", func(cmd *exec.Cmd) error {
		cmd.Path, cmd.Args = prlimit, slices.Concat([]string{prlimit, "--nofile=512:512"}, cmd.Args)
		return cmd.Start()
	})
	c := must(d.Client())(t)
	for _, writable := range []bool{false, true} {
		req := brig.Request{Argv: []string{"sh", "-c", "ulimit -n"}, Writable: writable, Limits: brig.Limits{DiskBytes: 16 * mib}}
		if res := must(c.Run(t.Context(), req))(t); res.Stdout != "512\n" {
			t.Errorf("writable: %t gave %s and %q", writable, res.Status, res.Stdout)
		}
	}
	if _, err := c.Run(t.Context(), brig.Request{Argv: []string{"true"}, Limits: brig.Limits{OpenFiles: 513}}); !errors.Is(err, brig.ErrInvalidRequest) {
		t.Errorf("one more gave %v", err)
	}
}
