package engine_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/setup"
	"github.com/brig-sandbox/brig/receipt"
)

// A rig is an engine on the native provider, which keeps hold of the boxes that it starts.
type rig struct {
	*engine.Engine
	t     *testing.T
	boxes chan provider.Box
}

type watched struct {
	provider.Provider
	boxes chan<- provider.Box
}

func (w watched) Start(ctx context.Context, spec provider.Spec) (provider.Box, error) {
	box, err := w.Provider.Start(ctx, spec)
	if err == nil && spec.Kept {
		w.boxes <- box
	}
	return box, err
}

func newRig(t *testing.T, sessions string) *rig {
	t.Parallel()
	r := &rig{t: t, boxes: make(chan provider.Box, 100)}
	file, err := config.Parse("test.toml", []byte("providers = ['native']\n[sessions]\n"+sessions))
	r.ok(err)
	r.Engine, err = setup.Engine(setup.Settings{File: file, Home: home.Home(t.TempDir()), Adjust: []func(*engine.Config) error{
		func(c *engine.Config) error { c.Providers[0] = watched{c.Providers[0], r.boxes}; return nil },
	}})
	r.ok(err)
	t.Cleanup(func() { r.ok(r.Close()) })
	return r
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) fails(err error, kind error) {
	r.t.Helper()
	if !errors.Is(err, kind) {
		r.t.Errorf("want %v, got %v", kind, err)
	}
}

func (r *rig) open(req brig.SessionRequest) brig.Session {
	r.t.Helper()
	req.Limits.CPU, req.Limits.Wall = time.Minute, 2*time.Minute
	s, err := r.OpenSession(r.t.Context(), req)
	r.ok(err)
	return s
}

func (r *rig) gives(s brig.Session, interpreter, code, value string, fresh bool) {
	r.t.Helper()
	language := "python"
	if interpreter == "javascript" {
		language = interpreter
	}
	res, err := s.Run(r.t.Context(), brig.Request{Language: language, Interpreter: interpreter, Code: code})
	if r.ok(err); res.Value != value || res.Fresh != fresh {
		r.t.Errorf("%s: want %s and fresh %t, got %+v, %+v", code, value, fresh, res, res.Exception)
	}
}

// awaitEnd returns once the session has ended by itself, and has given up its place.
func (r *rig) awaitEnd(s brig.Session) {
	for info := (&brig.SessionInfo{}); info.State != brig.Ended; time.Sleep(time.Millisecond) {
		info, _ = s.Info(r.t.Context())
	}
	_, err := s.Close(r.t.Context())
	r.ok(err)
}

// chain closes the session, and lists what its verified receipts record.
func (r *rig) chain(s brig.Session) (kinds string) {
	r.t.Helper()
	info, err := r.Info(r.t.Context())
	r.ok(err)
	keys, err := receipt.ParseKeys([]byte(info.PublicKey))
	r.ok(err)
	_, err = s.Close(r.t.Context())
	r.ok(err)
	links, err := s.Receipts(r.t.Context())
	r.ok(err)
	records, err := keys.VerifyChain(links)
	r.ok(err)
	for _, record := range records {
		kinds += string(record.Kind) + " "
	}
	return kinds + records[len(records)-1].Reason
}

// whenPrinted calls a function for each piece of output.
type whenPrinted func()

func (f whenPrinted) Write(p []byte) (int, error) { f(); return len(p), nil }

func TestOneKeyOpensOneSession(t *testing.T) {
	r := newRig(t, "")
	ids := make([]string, 8)
	var opens sync.WaitGroup
	for i := range ids {
		opens.Go(func() {
			if s, err := r.OpenSession(t.Context(), brig.SessionRequest{Key: "k"}); err == nil {
				ids[i] = s.ID()
			}
		})
	}
	if opens.Wait(); len(slices.Compact(ids)) != 1 || len(r.boxes) != 1 {
		t.Fatalf("%d boxes for the sessions %q", len(r.boxes), ids)
	}
	other := caller.With(t.Context(), "other")
	_, err := r.Session(other, ids[0], "")
	r.fails(err, brig.ErrNotFound)
	theirs, err := r.OpenSession(other, brig.SessionRequest{Key: "k"})
	if r.ok(err); theirs.ID() == ids[0] {
		t.Error("two callers share a session")
	}
	mine, err := r.Session(t.Context(), ids[0], "")
	r.ok(err)
	if r.chain(mine); r.open(brig.SessionRequest{Key: "k"}).ID() == ids[0] {
		t.Error("the key found a closed session")
	}
}

func TestSessionCeilings(t *testing.T) {
	r := newRig(t, "per_caller = 1\ntotal = 2\nmax_lifetime = '2h'\nkeep_receipts = '1ms'")
	openAs := func(name string, req brig.SessionRequest) error {
		_, err := r.OpenSession(caller.With(t.Context(), name), req)
		return err
	}
	first := r.open(brig.SessionRequest{})
	r.fails(openAs(caller.Local, brig.SessionRequest{}), brig.ErrAtCapacity)
	r.fails(openAs("b", brig.SessionRequest{Lifetime: 3 * time.Hour}), brig.ErrInvalidRequest)
	r.ok(openAs("b", brig.SessionRequest{}))
	r.fails(openAs("c", brig.SessionRequest{}), brig.ErrAtCapacity)
	r.fails(first.SetLifetime(t.Context(), 3*time.Hour), brig.ErrInvalidRequest)
	r.ok(first.SetLifetime(t.Context(), 0))
	r.awaitEnd(first)
	r.ok(openAs("c", brig.SessionRequest{}))
	for err := error(nil); err == nil; time.Sleep(time.Millisecond) { // until its receipts are dropped
		_, err = r.Session(t.Context(), first.ID(), "")
	}
	if r.ok(r.Close()); r.LiveSessions() != 0 {
		t.Error("sessions outlive their engine")
	}
}

func TestRunsTakeTurnsAndKeepASessionFromIdling(t *testing.T) {
	r := newRig(t, "")
	s := r.open(brig.SessionRequest{Idle: time.Second})
	var runs sync.WaitGroup
	for range 3 {
		runs.Go(func() {
			res, err := s.Run(t.Context(), brig.Request{Language: "bash", Code: "mkdir lock && sleep 0.5 && rmdir lock"})
			if err != nil || res.Status != brig.OK {
				t.Errorf("%+v, %v", res, err)
			}
		})
	}
	runs.Wait()
	r.awaitEnd(s)
	if got := r.chain(s); got != "run run run close idle" {
		t.Error(got)
	}
}

func TestADeadBoxIsReplacedAndTheNextResultSaysSo(t *testing.T) {
	r := newRig(t, "")
	s := r.open(brig.SessionRequest{})
	r.gives(s, "python", "x = 1", "", true)
	box := <-r.boxes
	req := brig.Request{Language: "python", Code: "print(); import time; time.sleep(999)"}
	req.Live.Stdout = whenPrinted(func() { go box.Close() })
	if _, err := s.Run(t.Context(), req); err == nil || brig.NothingRan(err) {
		t.Errorf("the call whose sandbox died: %v", err)
	}
	r.ok(s.WriteFile(t.Context(), "new", strings.NewReader("")))
	for _, fresh := range []bool{true, false} {
		res, err := s.Run(t.Context(), brig.Request{Argv: []string{"ls"}})
		if r.ok(err); res.Fresh != fresh || res.Stdout != "new\n" {
			t.Errorf("want fresh %t, got %+v", fresh, res)
		}
	}
	r.gives(s, "python", "'x' in dir()", "False", true)
	if got := r.chain(s); got != "run unanswered write run run run close closed" {
		t.Error(got)
	}
}

func TestADeafCellLosesItsInterpreterAndNotItsFiles(t *testing.T) {
	r := newRig(t, "interrupt_grace = '50ms'")
	s := r.open(brig.SessionRequest{})
	r.gives(s, "python", "import signal; _ = signal.pthread_sigmask(signal.SIG_BLOCK, [2]); open('kept', 'w').close()", "", true)
	res, err := s.Run(t.Context(), brig.Request{Language: "python", Code: "while True: pass", Limits: brig.Limits{CPU: 50 * time.Millisecond}})
	if r.ok(err); res.Status != brig.CPULimit || res.Signal != 9 {
		t.Errorf("%+v", res)
	}
	r.gives(s, "python", "import os; 'signal' in dir(), os.listdir()", "(False, ['kept'])", true)
}

func TestNonsenseOnTheChannelHarmsNoLaterCell(t *testing.T) {
	r := newRig(t, "interrupt_grace = '1m'")
	s := r.open(brig.SessionRequest{})
	r.gives(s, "python", `import os, brig_cells.channel as c; os.write(c.fd, b'{"ready":true}\n{"done":{"id":7}}\nnull\n{'); 1`, "1", true)
	res, err := s.Run(t.Context(), brig.Request{Language: "python", Code: "while True: os.write(c.fd, bytes(1 << 20))"})
	if r.ok(err); res.Status != brig.OutputLimit {
		t.Errorf("an endless event: %+v", res)
	}
	r.gives(s, "python", "2", "2", false)
}

func TestClosingEndsCallsThatAreStuck(t *testing.T) {
	r := newRig(t, "")
	s := r.open(brig.SessionRequest{})
	r.ok(s.WriteFile(t.Context(), "a", strings.NewReader("a")))
	_, err := s.ReadFile(t.Context(), "a") // and never closed
	r.ok(err)
	stalled, feed := io.Pipe()
	defer feed.Close()
	var calls sync.WaitGroup
	calls.Go(func() { r.fails(s.WriteFile(t.Context(), "b", stalled), brig.ErrNotFound) })
	_, err = feed.Write([]byte("b"))
	r.ok(err)
	going := make(chan struct{})
	calls.Go(func() {
		_, err := s.Run(t.Context(), brig.Request{Language: "bash", Code: "echo; sleep 999", Live: brig.Live{Stdout: whenPrinted(func() { close(going) })}})
		r.fails(err, brig.ErrNotFound)
	})
	<-going
	got := r.chain(s)
	if calls.Wait(); strings.Count(got, "write") != 2 || !strings.Contains(got, "unanswered") {
		t.Error(got)
	}
}

func TestUnreadOutputKeepsItsEnd(t *testing.T) {
	r := newRig(t, "")
	s := r.open(brig.SessionRequest{})
	p, err := s.Start(t.Context(), brig.Request{Language: "python", Code: "print('é' * 1000, end='!')", Limits: brig.Limits{KeepBytes: 4}})
	r.ok(err)
	for listed := []brig.Process{*p}; listed[0].Running; time.Sleep(time.Millisecond) {
		listed, err = s.Processes(t.Context())
		r.ok(err)
	}
	p, err = s.ReadProcess(t.Context(), p.ID)
	if r.ok(err); p.Stdout != "é!" || p.DroppedBytes != 1998 {
		t.Errorf("%+v", p)
	}
}

func TestShellCodeCanClearAFullDisk(t *testing.T) {
	r := newRig(t, "")
	s := r.open(brig.SessionRequest{Limits: brig.Limits{DiskBytes: 1 << 20}})
	for _, step := range []struct {
		code string
		want brig.Status
	}{{"yes >big", brig.DiskLimit}, {"rm big", brig.OK}, {"echo >small #" + strings.Repeat("x", 1<<17), brig.OK}, {`[ "$(ls -A)" = small ]`, brig.OK}} {
		res, err := s.Run(t.Context(), brig.Request{Language: "bash", Code: step.code})
		if r.ok(err); res.Status != step.want {
			t.Errorf("%.20s: %+v", step.code, res)
		}
	}
}

func TestEveryChangeIsInTheChain(t *testing.T) {
	r, ctx := newRig(t, ""), t.Context()
	s := r.open(brig.SessionRequest{})
	r.ok(s.MakeDir(ctx, "/tmp/a/b"))
	r.ok(s.WriteFile(ctx, "b/y", strings.NewReader("xx")))
	r.ok(s.Move(ctx, "b", "/tmp/a/b")) // to another mount
	if info, err := s.Stat(ctx, "/tmp/a/b/y"); err != nil || info.Size != 2 {
		t.Error(info, err)
	}
	r.fails(s.WriteFile(ctx, "/usr/x", strings.NewReader("")), brig.ErrInvalidRequest)

	var out strings.Builder
	p, err := s.Start(ctx, brig.Request{Argv: []string{"cat", "y", "-"}, Cwd: "/tmp/a/b", Stdin: "first", Interactive: true})
	r.ok(err)
	h := s.Attach(ctx, p.ID)
	_, err = io.WriteString(h, "in")
	r.ok(errors.Join(err, h.Close()))
	if p, err = h.Wait(&out, nil); err != nil || p.Running || out.String() != "xxfirstin" {
		t.Error(p, err, out.String())
	}

	other := brig.Interpreter{Name: "other", Cwd: "/tmp/a"}
	_, err = s.Reset(ctx, other)
	r.ok(err)
	r.gives(s, "python", "x = 1", "", true)
	r.gives(s, "other", "import os; 'x' in dir(), os.getcwd()", "(False, '/tmp/a')", true)
	_, err = s.Reset(ctx, other)
	r.ok(err)
	r.gives(s, "other", "'os' in dir()", "False", true)
	r.gives(s, "", "x", "1", false)
	if got := r.chain(s); got != "mkdir write move write start input reset run run reset run run close closed" {
		t.Error(got)
	}
}

func TestCloseReportsASessionThatWasLostWhileARunStillEnded(t *testing.T) {
	t.Parallel()
	r, blocker, running := &rig{t: t}, filepath.Join(t.TempDir(), "file"), make(chan struct{})
	r.ok(os.WriteFile(blocker, nil, 0o600))
	slow := &scripted{program: func(alive context.Context, _ provider.Command) provider.Exit {
		close(running)
		for <-alive.Done(); r.LiveSessions() > 0; {
			time.Sleep(time.Millisecond)
		}
		return provider.Exit{}
	}}
	file, err := config.Parse("test.toml", []byte("providers = ['native']\nsnapshots.dir = '"+blocker+"'"))
	r.ok(err)
	r.Engine, err = setup.Engine(setup.Settings{File: file, Home: home.Home(t.TempDir()), Adjust: []func(*engine.Config) error{
		func(c *engine.Config) error {
			c.Providers = append([]provider.Provider{slow}, c.Providers...)
			c.Sessions.SaveAll = true
			return nil
		},
	}})
	r.ok(err)
	s := r.open(brig.SessionRequest{})
	go func() {
		_, _ = r.Run(t.Context(), brig.Request{Argv: []string{"program"}, Limits: brig.Limits{Wall: time.Minute}})
	}()
	<-running
	if err := r.Close(); err == nil || !strings.Contains(err.Error(), s.ID()+" could not be saved") {
		t.Errorf("closing gave %v", err)
	}
}
