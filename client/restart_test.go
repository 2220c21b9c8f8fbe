//go:build linux

package client_test

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/receipt"
)

const onNative = `providers = ["native"]`

func terminate(t *testing.T, d *daemontest.Daemon) error {
	check(t, d.Process.Signal(syscall.SIGTERM))
	return d.Wait()
}

// restart starts a daemon in the home of one that has exited.
func restart(t *testing.T, d *daemontest.Daemon, config string) (*daemontest.Daemon, *client.Client) {
	d = daemontest.Start(t, daemontest.Options{Config: config, Home: d.Home, Token: d.Token})
	return d, must(d.Client())
}

// stored lists the directories of the snapshots and pauses in a daemon's home.
func stored(d *daemontest.Daemon) []string {
	return must(filepath.Glob(filepath.Join(d.Home, "snapshots", "data", "*")))
}

func TestSessionsSurviveARestart(t *testing.T) {
	for provider, keepsMemory := range map[string]bool{"native": false, "gvisor": true} {
		t.Run(provider, func(t *testing.T) {
			t.Parallel()
			if keepsMemory {
				testenv.Tool(t, "runsc", "apt install runsc")
			}
			ctx, config := t.Context(), "pool.enabled = false\nproviders = ['"+provider+"']"
			d := daemontest.Start(t, daemontest.Options{Config: config})
			req := brig.SessionRequest{Owner: "ada", Key: "chat"}
			s := must(must(d.Client()).OpenSession(ctx, req))
			must(s.Run(ctx, brig.Request{Language: "python", Code: "x = 42; open('f', 'w').write('kept')"}))
			before := must(s.Info(ctx))
			check(t, terminate(t, d))

			d, c := restart(t, d, config)
			if found := must(must(c.Session(ctx, s.ID(), "ada")).Info(ctx)); found.State != brig.Paused || !found.Deadline.Equal(before.Deadline) {
				t.Errorf("it was %+v, and is %+v", before, found)
			}
			s = must(c.OpenSession(ctx, req))
			res := must(s.Run(ctx, brig.Request{Language: "python", Code: "print(open('f').read(), globals().get('x'))"}))
			if want := map[bool]string{false: "kept None\n", true: "kept 42\n"}[keepsMemory]; s.ID() != before.ID || res.Stdout != want || res.Fresh == keepsMemory {
				t.Errorf("session %s printed %q and %q, with fresh = %t", s.ID(), res.Stdout, res.Stderr, res.Fresh)
			}
			must(s.Close(ctx))
			var kinds []receipt.Kind
			for _, r := range must(must(receipt.ParseKeys([]byte(d.PublicKey))).VerifyChain(must(s.Receipts(ctx)))) {
				kinds = append(kinds, r.Kind)
			}
			if len(kinds) != 5 || kinds[1] != receipt.Pause || kinds[2] != receipt.Resume {
				t.Errorf("the chain is %q", kinds)
			}
			if metrics := raw(t, d, "GET", "/metrics", "", "", ""); !strings.Contains(metrics, "\nbrig_sessions_resumed_total 1\n") {
				t.Error(metrics)
			}
		})
	}
}

func TestAnAbortSavesOnlySessionsWithPersist(t *testing.T) {
	t.Parallel()
	d, c := native(t, "")
	ctx := t.Context()
	plain, lasting := must(c.OpenSession(ctx, brig.SessionRequest{})), must(c.OpenSession(ctx, brig.SessionRequest{Persist: true}))
	endless := begin(ctx, c, "sleep 999")
	check(t, d.Process.Signal(syscall.SIGTERM))
	testenv.Eventually(t, "the drain began", func() bool { return readiness(d) != 200 })
	check(t, terminate(t, d))
	<-endless
	_, c = restart(t, d, onNative)
	must(c.Session(ctx, lasting.ID(), ""))
	_, err := c.Session(ctx, plain.ID(), "")
	wantError(t, err, brig.ErrNotFound, "no session", true)
}

func TestASessionThatCannotBeSavedIsLoggedAndFailsTheStop(t *testing.T) {
	t.Parallel()
	blocker := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(blocker, nil, 0o600))
	d, c := native(t, "snapshots.dir = '"+blocker+"'")
	s := must(c.OpenSession(t.Context(), brig.SessionRequest{}))
	if err := terminate(t, d); err == nil || !strings.Contains(d.Log(), `"session not saved","session":"`+s.ID()) {
		t.Errorf("it ended with %v", err)
	}
}

func TestRevokingRemovesWhatACallerSavedBeforeARestart(t *testing.T) {
	t.Parallel()
	d, c := native(t, "")
	ctx := t.Context()
	must(must(c.OpenSession(ctx, brig.SessionRequest{})).Snapshot(ctx, brig.SnapshotRequest{}))
	other := client.WithToken(must(d.AddToken("other")))
	kept := must(must(d.Client(other)).OpenSession(ctx, brig.SessionRequest{}))
	check(t, terminate(t, d))
	if d, _ = restart(t, d, onNative); len(stored(d)) != 3 {
		t.Fatalf("the store has %q", stored(d))
	}
	must(d.AddToken(daemontest.Caller))
	testenv.Eventually(t, "the snapshot and the pause went", func() bool { return len(stored(d)) == 1 })
	must(must(must(d.Client(other)).Session(ctx, kept.ID(), "")).Run(ctx, shell("true")))
}

func TestAKillDuringASnapshotLeavesEarlierOnesAndNoGarbage(t *testing.T) {
	t.Parallel()
	d, c := native(t, "")
	ctx := t.Context()
	s := must(c.OpenSession(ctx, brig.SessionRequest{}))
	must(s.Run(ctx, shell("echo kept >f")))
	first := must(s.Snapshot(ctx, brig.SnapshotRequest{}))
	whole := stored(d)

	// An upload is a snapshot that stays unfinished for as long as its sender likes.
	tree, send := tarStream(t, 1<<30)
	go func() { _, _ = c.Upload(ctx, "", tree) }()
	send(8 << 20)
	testenv.Eventually(t, "a part of it was on disk", func() bool { return bytesIn(d.Home+"/snapshots") > 1<<20 })
	check(t, d.Process.Kill())
	_ = d.Wait()

	d, c = restart(t, d, onNative)
	testenv.Eventually(t, "the garbage went", func() bool { return slices.Equal(stored(d), whole) })
	req := shell("cat f")
	req.Snapshot = first.ID
	if res, list := must(c.Run(ctx, req)), must(c.Snapshots(ctx, "")); res.Stdout != "kept\n" || len(list) != 1 {
		t.Errorf("got %q, and %+v", res.Stdout, list)
	}
}

func TestTheQuotaBoundsAnUpload(t *testing.T) {
	t.Parallel()
	d, c := native(t, "snapshots.quota = '4MiB'\nserver.max_body = '1MiB'")
	upload := func(size int64) error {
		var tree bytes.Buffer
		w := tar.NewWriter(&tree)
		check(t, w.WriteHeader(&tar.Header{Name: "a", Size: size, Mode: 0o644}))
		must(io.CopyN(w, rand.Reader, size))
		check(t, w.Close())
		_, err := c.Upload(t.Context(), "", &tree)
		return err
	}
	wantError(t, upload(5<<20), brig.ErrTooLarge, "", true)
	if check(t, upload(3<<20)); len(stored(d)) != 1 {
		t.Errorf("the store has %q", stored(d))
	}
}

// tarStream is an archive of one file, whose random content comes as send is called.
func tarStream(t *testing.T, size int64) (tree io.Reader, send func(int64)) {
	from, to := io.Pipe()
	t.Cleanup(func() { from.Close() })
	var header bytes.Buffer
	check(t, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "large", Size: size, Mode: 0o644}))
	return io.MultiReader(&header, from), func(n int64) { must(io.CopyN(to, rand.Reader, n)) }
}

func bytesIn(dir string) (sum int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			sum += info.Size()
		}
		return nil
	})
	return sum
}
