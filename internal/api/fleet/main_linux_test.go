package fleet_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/fleettest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// Each run of the suite has two gateways, taken in turn, and a weaker worker that the floor must keep idle.
func TestConformance(t *testing.T) {
	conformance.Run(t, conformance.Target{Provider: "native", New: func(t *testing.T, config string) brig.Runner {
		f := withJetStream(t)
		f.worker(config)
		f.worker(config, "--provider", "quickjs")
		return f.client(f.gateway("", "--min-tier", "container"), f.gateway("", "--min-tier", "container"))
	}})
}

type testFleet struct {
	*fleettest.Fleet
	t *testing.T
}

func start(t *testing.T, natsConfig string) testFleet {
	testenv.Tool(t, "nats-server", "apt install nats-server, which goes in /usr/sbin")
	f, err := fleettest.Launch(testenv.Binary(t, "brig"), natsConfig)
	check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(f.Logs())
		}
		f.Stop()
	})
	return testFleet{f, t}
}

func withJetStream(t *testing.T) testFleet { return start(t, fleettest.JetStream(t.TempDir(), "2GB")) }

const native = "providers = [\"native\"]\n"

func (f testFleet) worker(config string, args ...string) *daemontest.Daemon {
	d, err := f.Worker(daemontest.Options{Config: config, Args: args})
	check(f.t, err)
	return d
}

func (f testFleet) gateway(config string, args ...string) *daemontest.Daemon {
	d, err := f.Gateway(daemontest.Options{Config: config, Args: args})
	check(f.t, err)
	return d
}

// client sends each request to the next gateway, and repeats none.
func (f testFleet) client(gateways ...*daemontest.Daemon) *client.Client {
	c, err := gateways[0].Client(client.WithPublicKey(f.Keys), client.WithRetries(0),
		client.WithHTTPClient(&http.Client{Transport: &balancer{gateways: gateways}}))
	check(f.t, err)
	return c
}

type balancer struct {
	gateways []*daemontest.Daemon
	turn     atomic.Int64
}

func (b *balancer) RoundTrip(r *http.Request) (*http.Response, error) {
	next, _ := url.Parse(b.gateways[int(b.turn.Add(1))%len(b.gateways)].URL)
	r = r.Clone(r.Context())
	r.URL.Host = next.Host
	return http.DefaultTransport.RoundTrip(r)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func shell(script string) brig.Request {
	return brig.Request{Argv: []string{"sh", "-c", script}, Limits: brig.Limits{Wall: 5 * time.Minute}}
}

type runFunc func(context.Context, brig.Request) (*brig.Result, error)

func prints(t *testing.T, run runFunc, req brig.Request, want string) *brig.Result {
	t.Helper()
	res, err := run(t.Context(), req)
	check(t, err)
	if res.Stdout != want {
		t.Fatalf("want %q, got %s with %q and %q", want, res.Status, res.Stdout, res.Stderr)
	}
	return res
}

func wantError(t *testing.T, err, kind error, text string, nothingRan bool) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) || brig.NothingRan(err) != nothingRan {
		t.Errorf("want %v with %q and nothing ran = %t, got %v", kind, text, nothingRan, err)
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

// begin returns once the script is running, with a function that waits for its end.
func begin(ctx context.Context, t *testing.T, run runFunc, script string) (wait func() error) {
	t.Helper()
	begun, ended := make(chan struct{}), make(chan error, 1)
	tell := sync.OnceFunc(func() { close(begun) })
	req := shell("echo begun; " + script)
	req.Live.Stdout = writerFunc(func([]byte) { tell() })
	go func() {
		_, err := run(ctx, req)
		ended <- err
	}()
	select {
	case <-begun:
	case err := <-ended:
		t.Fatalf("the run ended early: %v", err)
	}
	return func() error { return <-ended }
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("it never happened that " + what)
		}
	}
}

// reaches waits for a line in a member's metrics.
func reaches(t *testing.T, d *daemontest.Daemon, line string) {
	t.Helper()
	answers(t, d, "/metrics", "\n"+line+"\n")
}

// answers waits for a member's reply to contain want.
func answers(t *testing.T, d *daemontest.Daemon, path, want string) {
	t.Helper()
	eventually(t, want, func() bool {
		reply, err := http.Get(d.URL + path)
		check(t, err)
		defer reply.Body.Close()
		text, _ := io.ReadAll(reply.Body)
		return strings.Contains(string(text), want)
	})
}
