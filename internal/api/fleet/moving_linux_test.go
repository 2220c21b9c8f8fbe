package fleet_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/fleettest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/receipt"
)

func TestADrainingWorkersSessionsMoveAndTheirCallsWait(t *testing.T) {
	t.Parallel()
	f, ctx := withJetStream(t), t.Context()
	// A call waits for the drain for longer than it would for room, or for a worker that is silent.
	const hasty = "server.queue_wait = '100ms'\nfleet.patience = '4s'"
	old, g := f.worker(native+"server.drain = '5m'"), f.gateway(hasty)
	open := func(c brig.Runner, key string) brig.Session {
		s, err := c.OpenSession(ctx, brig.SessionRequest{Owner: "ada", Key: key})
		check(t, err)
		return s
	}
	ids := map[string]string{}
	for _, key := range []string{"by id", "by key", "busy"} {
		s := open(f.client(g), key)
		prints(t, s.Run, shell("echo "+key+" >f"), "")
		ids[key] = s.ID()
	}
	next := f.worker(native)
	c := f.client(g)
	byID, busy := open(c, "by id"), open(c, "busy")
	wait := begin(ctx, t, busy.Run, "sleep 5; echo finished >>f")
	check(t, old.Process.Signal(syscall.SIGTERM))
	answers(t, old, "/readyz", "shutting down")

	var byKey brig.Session
	var keyErr error
	var opening sync.WaitGroup
	opening.Go(func() { byKey, keyErr = c.OpenSession(ctx, brig.SessionRequest{Owner: "ada", Key: "by key"}) })
	prints(t, byID.Run, shell("cat f"), "by id\n")
	opening.Wait()
	check(t, errors.Join(keyErr, wait(), old.Wait()))
	prints(t, byKey.Run, shell("cat f"), "by key\n")
	prints(t, busy.Run, shell("cat f"), "busy\nfinished\n")
	reaches(t, next, "brig_sessions_resumed_total 3")
	f.wantOneRoundTrip(byID)

	// This gateway never heard of the first worker, and its client pins nothing.
	late, err := client.New(f.gateway("").URL, client.WithToken(f.Token))
	check(t, err)
	for key, id := range ids {
		s, err := late.Session(ctx, id, "ada")
		if check(t, err); open(late, key).ID() != id {
			t.Errorf("the key %q led to another session", key)
		}
		_, err = s.Close(ctx)
		check(t, err)
		chain, err := s.Receipts(ctx)
		check(t, err)
		for keys, enough := range map[string]bool{f.Keys: true, next.PublicKey: false} {
			trusted, _ := receipt.ParseKeys([]byte(keys))
			if _, err := trusted.VerifyChain(chain); (err == nil) != enough {
				t.Errorf("with %d keys: %v", strings.Count(keys, "BEGIN"), err)
			}
		}
	}
	_, err = late.Session(ctx, ids["busy"], "bob")
	wantError(t, err, brig.ErrNotFound, "session", true)
}

func TestAPausedSessionResumesOnceOnAnotherWorker(t *testing.T) {
	t.Parallel()
	f, ctx := withJetStream(t), t.Context()
	first, g := f.worker(native), f.gateway(impatient)
	req := brig.SessionRequest{Key: "chat"}
	s, err := f.client(g).OpenSession(ctx, req)
	check(t, err)
	prints(t, s.Run, shell("echo 0 >f"), "")
	made, err := s.Snapshot(ctx, brig.SnapshotRequest{})
	check(t, errors.Join(err, s.Pause(ctx), first.Process.Kill()))
	_ = first.Wait()
	workers := []*daemontest.Daemon{f.worker(native), f.worker(native)}
	c := f.client(g, f.gateway(impatient))

	// A search by key and one by id try the workers in different orders.
	for round := range 3 {
		errs := make([]error, 6)
		var calls sync.WaitGroup
		for i := range errs {
			calls.Go(func() {
				found, err := c.Session(ctx, s.ID(), "")
				if i%2 == 0 {
					found, err = c.OpenSession(ctx, req)
				}
				if errs[i] = err; err == nil {
					_, errs[i] = found.Run(ctx, shell("echo $(($(cat f) + 1)) >f"))
				}
			})
		}
		calls.Wait()
		check(t, errors.Join(errs...))
		s, err = c.Session(ctx, s.ID(), "")
		check(t, err)
		prints(t, s.Run, shell("cat f"), fmt.Sprintln(6*(round+1)))
		check(t, s.Pause(ctx))
	}
	fork := shell("cat f")
	fork.Snapshot = made.ID
	eventually(t, "each worker opened the snapshot", func() bool {
		prints(t, c.Run, fork, "0\n")
		return strings.Contains(workers[0].Log(), `"POST /v1/runs"`) && strings.Contains(workers[1].Log(), `"POST /v1/runs"`)
	})
}

func TestWithoutJetStreamSnapshotsAreRefused(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, ""), t.Context()
	w := f.worker(native)
	c := f.client(f.gateway(""))
	s, err := c.OpenSession(ctx, brig.SessionRequest{Key: "chat"})
	check(t, err)
	for _, err := range []error{
		s.Pause(ctx), errorOf(s.Snapshot(ctx, brig.SnapshotRequest{})), errorOf(c.Snapshots(ctx, "")),
		errorOf(c.Upload(ctx, "", archive(t, "a", "1"))), errorOf(c.OpenSession(ctx, brig.SessionRequest{Persist: true})),
	} {
		wantError(t, err, brig.ErrUnsupported, "JetStream", true)
	}
	prints(t, s.Run, shell("echo 1"), "1\n")
	info, err := c.Info(ctx)
	if check(t, err); info.Providers[0].Keeps != "" {
		t.Errorf("it offers %+v", info.Providers)
	}
	check(t, errors.Join(w.Process.Signal(syscall.SIGTERM), w.Wait()))
}

func errorOf[T any](_ T, err error) error { return err }

func archive(t *testing.T, name, content string) *bytes.Buffer {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	check(t, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Mode: 0o644}))
	check(t, errors.Join(errorOf(io.WriteString(w, content)), w.Close()))
	return &buf
}

func TestARequestReachesTheWorkerWithItsImageOrNetwork(t *testing.T) {
	t.Parallel()
	f, ctx := withJetStream(t), t.Context()
	f.worker(`providers = ["quickjs"]`)
	names := []string{"one", "other"}
	for _, name := range names {
		w := f.worker(native + "images.'*'.callers = ['*']\nnetworks." + name + " = {allow = ['" + name + ".test'], callers = ['*']}")
		file := filepath.Join(t.TempDir(), "root.tar")
		check(t, os.WriteFile(file, archive(t, name, name).Bytes(), 0o600))
		cmd := exec.Command(testenv.Binary(t, "brig"), "image", "import", file, "--name", name)
		cmd.Env = append(os.Environ(), "BRIG_HOME="+w.Home)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	c := f.client(f.gateway(""))
	info, err := c.Info(ctx)
	if check(t, err); len(info.Images) != 2 || len(info.Networks) != 2 {
		t.Errorf("the fleet offers %+v and %+v", info.Images, info.Networks)
	}
	for _, name := range append(names, names...) {
		for _, req := range []brig.SessionRequest{{Image: name}, {Image: name, Key: name}, {Networks: []string{name}}, {Writable: true}} {
			s, err := c.OpenSession(ctx, req)
			check(t, err)
			got, err := s.Info(ctx)
			if check(t, errors.Join(err, errorOf(s.Close(ctx)))); got.Image != req.Image || len(got.Networks) != len(req.Networks) || got.Writable != req.Writable {
				t.Errorf("%+v gave %+v", req, got)
			}
		}
	}
	_, err = c.Run(ctx, brig.Request{Argv: []string{"true"}, Image: "neither"})
	if e, _ := errors.AsType[*brig.Error](err); e == nil || !e.Is(brig.ErrInvalidRequest) || !strings.HasSuffix(e.Hint, "are one, other") {
		t.Errorf("got %#v", e)
	}
}

func TestABadUploadIsNotSentOnToAnotherWorker(t *testing.T) {
	t.Parallel()
	f := withJetStream(t)
	workers := []*daemontest.Daemon{f.worker(native), f.worker(native)}
	c := f.client(f.gateway(""))
	_, err := c.Upload(t.Context(), "", strings.NewReader(strings.Repeat("no archive ", 100)))
	wantError(t, err, brig.ErrInvalidRequest, "", true)
	check(t, errorOf(c.Upload(t.Context(), "", archive(t, "a", "1"))))
	count := func(text string) int {
		return strings.Count(workers[0].Log()+workers[1].Log(), `"POST /v1/snapshots","status":`+text)
	}
	if eventually(t, "the good one was logged", func() bool { return count("200") > 0 }); count("") != 2 {
		t.Errorf("the workers saw %d uploads", count(""))
	}
}

func TestTheShippedNATSConfigurationIsTheTestedOne(t *testing.T) {
	if shipped, err := os.ReadFile("../../../deploy/fleet/nats.conf"); !strings.HasSuffix(string(shipped), fleettest.JetStreamConfig) {
		t.Errorf("deploy/fleet/nats.conf differs (%v)", err)
	}
}
