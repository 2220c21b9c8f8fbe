package fleet_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/fleet"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/store/snapshot"
	"github.com/brig-sandbox/brig/internal/testing/fleettest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

var saver = caller.Identity{Name: "ada", ID: "1"}

// A vault is a NATS with no members, for stores to share.
type vault struct {
	*fleettest.Fleet
	t  *testing.T
	js jetstream.JetStream
}

func newVault(t *testing.T, natsConfig string) vault {
	t.Parallel()
	testenv.Tool(t, "nats-server", "apt install nats-server, which goes in /usr/sbin")
	f, err := fleettest.Launch("", natsConfig)
	check(t, err)
	t.Cleanup(f.Stop)
	conn, err := nats.Connect(f.Login("worker"))
	check(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	check(t, err)
	return vault{f, t, js}
}

func (v vault) connect() (*fleet.SnapshotBackend, error) {
	settings, _ := fleet.SettingsIn(&config.File{})
	return fleet.ConnectSnapshots(v.t.Context(), v.Login("worker"), settings)
}

func (v vault) store(c snapshot.Config) (*snapshot.Store, *fleet.SnapshotBackend) {
	backend, err := v.connect()
	check(v.t, err)
	v.t.Cleanup(backend.Close)
	if c.Shared = backend; c.Dir == "" {
		c.Dir = v.t.TempDir()
	}
	s := snapshot.New(c)
	v.t.Cleanup(s.Close)
	return s, backend
}

func (v vault) stored(stream string) uint64 {
	s, err := v.js.Stream(v.t.Context(), stream)
	check(v.t, err)
	return s.CachedInfo().State.Bytes
}

const filesStream = "OBJ_brig-snapshot-files"

func randomBytes(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func commit(t *testing.T, s *snapshot.Store, parent *snapshot.Held, r snapshot.Record, layer []byte) (*snapshot.Held, error) {
	d, err := s.Begin(t.Context(), saver, parent)
	if err != nil {
		return nil, err
	}
	_, _ = d.Layer().Write(layer)
	check(t, errors.Join(os.WriteFile(d.MemoryDir()+"/pages", layer[:9], 0o600), d.Attach("empty", strings.NewReader(""))))
	h, err := d.Commit(t.Context(), r)
	if err == nil {
		t.Cleanup(h.Release)
	}
	return h, err
}

func wantSnapshot(t *testing.T, s *snapshot.Store, id string, layers ...[]byte) {
	t.Helper()
	h, err := s.Open(t.Context(), saver, "", id)
	check(t, err)
	defer h.Release()
	for i, want := range layers {
		r, err := h.Streams()[i]()
		check(t, err)
		got, err := io.ReadAll(r)
		if check(t, errors.Join(err, r.Close())); !bytes.Equal(got, want) {
			t.Errorf("layer %d differs", i)
		}
	}
	if memory, _ := os.ReadFile(h.MemoryDir() + "/pages"); !bytes.Equal(memory, layers[len(layers)-1][:9]) {
		t.Errorf("the memory is %q", memory)
	}
}

func TestWorkersShareSnapshots(t *testing.T) {
	v, ctx, cache := newVault(t, fleettest.JetStream(t.TempDir(), "1GB")), t.Context(), t.TempDir()
	a, backend := v.store(snapshot.Config{Quota: 6 << 20})
	b, _ := v.store(snapshot.Config{Quota: 6 << 20, Dir: cache})
	large, small := randomBytes(1, 4<<20), randomBytes(2, 100)
	parent, err := commit(t, a, nil, snapshot.Record{}, large)
	check(t, err)
	child, err := commit(t, a, parent, snapshot.Record{}, small)
	check(t, err)
	if list, err := b.List(ctx, saver, ""); len(list) != 2 || v.stored(filesStream) > 5<<20 {
		t.Errorf("listed %v (%v), and stored %d", list, err, v.stored(filesStream))
	}
	if _, err := b.Open(ctx, caller.Identity{Name: "bob"}, "", child.ID); !errors.Is(err, brig.ErrNotFound) {
		t.Errorf("another caller got %v", err)
	}
	if _, err := commit(t, b, nil, snapshot.Record{}, randomBytes(3, 3<<20)); !errors.Is(err, brig.ErrTooLarge) {
		t.Errorf("past the quota on another worker: %v", err)
	}
	check(t, errors.Join(b.Remove(ctx, saver, "", parent.ID), backend.Tidy(ctx, time.Now().Add(time.Hour))))
	wantSnapshot(t, b, child.ID, large, small)

	// A damaged cache is filled again.
	cached, _ := filepath.Glob(cache + "/fleet/data/*/layer-*")
	check(t, os.Truncate(cached[0], 5))
	wantSnapshot(t, b, child.ID, large, small)

	// What is held is a parent even when JetStream has lost it.
	check(t, b.Remove(ctx, saver, "", child.ID))
	if n := v.stored(filesStream); n > 0 {
		t.Errorf("%d bytes are left", n)
	}
	last, err := commit(t, a, child, snapshot.Record{}, large[:50])
	check(t, err)
	wantSnapshot(t, b, last.ID, large, small, large[:50])

	files, err := v.js.ObjectStore(ctx, "brig-snapshot-files")
	check(t, err)
	callers, _ := backend.Callers(ctx)
	_, err = files.PutString(ctx, callers[0]+"."+last.Files.Memory[0].SHA256, "123456789")
	check(t, err)
	c, _ := v.store(snapshot.Config{})
	if _, err := c.Open(ctx, saver, "", last.ID); !errors.Is(err, snapshot.ErrDamaged) || !strings.Contains(err.Error(), "memory/pages") {
		t.Errorf("a damaged file gave %v", err)
	}

	// A file that has lost its pieces is uploaded again by the next snapshot that has it.
	info, err := files.GetInfo(ctx, callers[0]+"."+last.Files.Layers[0].SHA256)
	check(t, err)
	stream, err := v.js.Stream(ctx, filesStream)
	check(t, err)
	check(t, stream.Purge(ctx, jetstream.WithPurgeSubject("$O.brig-snapshot-files.C."+info.NUID), jetstream.WithPurgeKeep(1)))
	mended, err := commit(t, a, last, snapshot.Record{}, small[:50])
	check(t, err)
	d, _ := v.store(snapshot.Config{})
	wantSnapshot(t, d, mended.ID, large, small, large[:50], small[:50])

	_, err = v.js.Publish(ctx, "$O.brig-snapshot-files.C.unfinished", small)
	check(t, errors.Join(err, b.RemoveCaller(ctx, saver)))
	recent := v.stored(filesStream)
	check(t, backend.Tidy(ctx, time.Now().Add(time.Hour)))
	cached, _ = filepath.Glob(cache + "/fleet/data/*")
	if left := v.stored(filesStream) + v.stored("KV_brig-snapshots"); recent == 0 || left > 0 || len(cached) > 0 {
		t.Errorf("an upload under way kept %d bytes; left are %d and %v", recent, left, cached)
	}
}

func TestOneWorkerResumesAPause(t *testing.T) {
	v, ctx := newVault(t, fleettest.JetStream(t.TempDir(), "1GB")), t.Context()
	locks, err := v.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "brig-snapshot-locks", TTL: 4 * time.Second})
	check(t, err)
	a, doomed := v.store(snapshot.Config{})
	b, _ := v.store(snapshot.Config{})
	r, layer := snapshot.Record{Session: "s", SessionKey: "chat"}, randomBytes(1, 100)
	_, err = commit(t, b, nil, r, randomBytes(2, 100))
	check(t, err)
	newer, err := commit(t, a, nil, r, layer)
	check(t, err)
	found, err := b.FindPausedByKey(ctx, saver, "", "chat")
	check(t, err)
	_, err = a.Claim(ctx, found)
	check(t, err)
	renewals, err := locks.WatchAll(ctx, jetstream.UpdatesOnly())
	check(t, err)
	for e := range renewals.Updates() {
		if strings.HasPrefix(e.Key(), "claim-") {
			break
		}
	}
	if _, err := b.Claim(ctx, found); !errors.Is(err, snapshot.ErrBusy) || found.ID != newer.ID {
		t.Fatalf("a second claim of %s gave %v", found.ID, err)
	}
	doomed.Close()
	eventually(t, "a dead worker's claim lapsed", func() bool {
		release, err := b.Claim(ctx, found)
		if err == nil {
			release()
		}
		return err == nil
	})
	wantSnapshot(t, b, found.ID, layer)
	var racers sync.WaitGroup
	var won atomic.Int32
	for range 4 {
		s, _ := v.store(snapshot.Config{})
		racers.Go(func() {
			if err := s.Remove(ctx, saver, "", found.ID); err == nil {
				won.Add(1)
			} else if !errors.Is(err, brig.ErrNotFound) {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	if _, err := b.FindPaused(ctx, saver, "s"); won.Load() != 1 || !errors.Is(err, brig.ErrNotFound) {
		t.Errorf("%d removals succeeded, and then: %v", won.Load(), err)
	}
}

func TestSnapshotsOutliveAFullAndAKilledNATS(t *testing.T) {
	v, ctx := newVault(t, fleettest.JetStream(t.TempDir(), "4MB")), t.Context()
	a, _ := v.store(snapshot.Config{})
	layer, again := randomBytes(1, 1<<20), randomBytes(2, 1<<20)
	kept, err := commit(t, a, nil, snapshot.Record{}, layer)
	check(t, err)
	removed, err := commit(t, a, nil, snapshot.Record{}, again)
	check(t, err)
	if _, err := commit(t, a, nil, snapshot.Record{}, randomBytes(3, 5<<20)); !errors.Is(err, brig.ErrTooLarge) {
		t.Errorf("a full JetStream gave %v", err)
	}
	check(t, a.Remove(ctx, saver, "", removed.ID))
	a.Close() // or a sweep could wait for its reply
	v.KillNATS()
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	d, err := a.Begin(brief, saver, nil, snapshot.BeyondQuota)
	check(t, err)
	if _, err := d.Commit(brief, snapshot.Record{}); err == nil {
		t.Error("a snapshot was acknowledged without NATS")
	}
	check(t, v.StartNATS())
	eventually(t, "the store is back", func() bool { _, err := a.List(ctx, saver, ""); return err == nil })
	later, err := commit(t, a, nil, snapshot.Record{}, again)
	check(t, err)
	b, _ := v.store(snapshot.Config{})
	wantSnapshot(t, b, kept.ID, layer)
	wantSnapshot(t, b, later.ID, again)
	if list, _ := b.List(ctx, saver, ""); len(list) != 2 {
		t.Errorf("got %v", list)
	}
}

func TestANATSWithoutJetStreamIsNamed(t *testing.T) {
	if manual, _ := os.ReadFile("../../../docs/reference/snapshots.md"); !strings.Contains(string(manual), fleettest.JetStreamConfig) {
		t.Error("the manual does not give the configuration that is tested")
	}
	enable, permit, _ := strings.Cut(fleettest.JetStream(t.TempDir(), "1GB"), "\n")
	for name, natsConfig := range map[string]string{"off": permit, "forbidden": enable} {
		t.Run(name, func(t *testing.T) {
			if _, err := newVault(t, natsConfig).connect(); !errors.Is(err, fleet.ErrNoJetStream) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestInAClusterEachBucketIsOnThreeServers(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "nats-server", "apt install nats-server, which goes in /usr/sbin")
	f, err := fleettest.LaunchCluster("")
	check(t, err)
	t.Cleanup(f.Stop)
	settings, _ := fleet.SettingsIn(&config.File{Fleet: config.Fleet{Replicas: 5}})
	if _, err := fleet.ConnectSnapshots(t.Context(), f.Login("worker"), settings); err == nil || !strings.Contains(err.Error(), "on 5 servers") {
		t.Errorf("five replicas gave %v", err)
	}
	_, backend := vault{Fleet: f, t: t}.store(snapshot.Config{})
	_, err = backend.JoinKeyRing(t.Context(), "key")
	if check(t, err); backend.Weakness() != "" {
		t.Error(backend.Weakness())
	}
	testenv.Eventually(t, "three current copies", func() bool { _, err := f.Leader(3); return err == nil })
}
