package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/store/snapshot"
)

// The buckets in JetStream. One that is there already is used as it is.
const (
	indexBucket = "brig-snapshots"
	filesBucket = "brig-snapshot-files"
	locksBucket = "brig-snapshot-locks"
)

const requestTimeout = 30 * time.Second

// ErrNoJetStream is in the error for a NATS that has no JetStream, or does not let this login use it.
var ErrNoJetStream = errors.New("JetStream is not available")

// A SnapshotBackend keeps a fleet's snapshots in JetStream. It is a snapshot.Backend.
type SnapshotBackend struct {
	js           jetstream.JetStream
	index, locks jetstream.KeyValue
	files        jetstream.ObjectStore
	// The streams behind index and files.
	indexStream, filesStream jetstream.Stream
	lease                    time.Duration
	// replicas is how many servers hold a new bucket.
	replicas int
}

// ConnectSnapshots opens the buckets on a connection of its own, so that an upload delays no heartbeat.
func ConnectSnapshots(ctx context.Context, address string, s Settings) (*SnapshotBackend, error) {
	conn, err := connect(address, s, slog.New(slog.DiscardHandler), nats.Name("brig snapshots"),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})) // each call returns its own
	if err != nil {
		return nil, err
	}
	b, err := openSnapshots(ctx, conn, s.Replicas)
	if err != nil {
		conn.Close()
	}
	return b, err
}

// Close closes the connection.
func (b *SnapshotBackend) Close() { b.js.Conn().Close() }

// openSnapshots opens the buckets, and makes those that are missing.
func openSnapshots(ctx context.Context, conn *nats.Conn, replicas int) (_ *SnapshotBackend, err error) {
	b := &SnapshotBackend{replicas: cmp.Or(replicas, 1)}
	if replicas == 0 && conn.ConnectedClusterName() != "" {
		b.replicas = 3
	}
	if b.js, err = jetstream.New(conn, jetstream.WithDefaultTimeout(requestTimeout)); err == nil {
		err = b.probe(ctx)
	}
	if err != nil {
		return nil, err
	}
	if b.index, err = b.bucket(ctx, jetstream.KeyValueConfig{Bucket: indexBucket}); err == nil {
		b.locks, err = b.lockBucket(ctx)
	}
	if err == nil {
		b.files, err = b.fileBucket(ctx)
	}
	if err == nil {
		b.indexStream, err = b.js.Stream(ctx, "KV_"+indexBucket)
	}
	if err == nil {
		b.filesStream, err = b.js.Stream(ctx, "OBJ_"+filesBucket)
	}
	var status jetstream.KeyValueStatus
	if err == nil {
		status, err = b.locks.Status(ctx)
	}
	if err != nil {
		return nil, fromJetStream(err)
	}
	if b.lease = status.TTL(); b.lease <= 0 {
		return nil, fmt.Errorf("JetStream's bucket %s has no TTL, so a dead worker's locks would stay: delete it", locksBucket)
	}
	return b, nil
}

// probe looks for a refusal first, because NATS answers a forbidden request with silence.
func (b *SnapshotBackend) probe(ctx context.Context) error {
	conn := b.js.Conn()
	if err := errors.Join(conn.Publish(jetstream.DefaultAPIPrefix+"INFO", nil), conn.Flush()); err != nil {
		return fromJetStream(err)
	}
	err := conn.LastError()
	if !errors.Is(err, nats.ErrPermissionViolation) {
		_, err = b.js.AccountInfo(ctx)
		if !errors.Is(err, jetstream.ErrJetStreamNotEnabled) && !errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
			return fromJetStream(err)
		}
	}
	return fault.Hint(fault.New(brig.ErrUnsupported, "%w (%s), so workers cannot share snapshots", ErrNoJetStream, err.Error()),
		"docs/reference/snapshots.md gives the configuration of NATS")
}

func isFull(err error) bool {
	e, ok := errors.AsType[*jetstream.APIError](err)
	return ok && (strings.Contains(e.Description, "insufficient") || strings.Contains(e.Description, "exceeded"))
}

func fromJetStream(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, jetstream.ErrKeyNotFound) || errors.Is(err, jetstream.ErrObjectNotFound):
		return fs.ErrNotExist
	case errors.Is(err, jetstream.ErrDigestMismatch):
		return snapshot.ErrDamaged
	case isFull(err):
		return fault.Hint(fault.New(brig.ErrTooLarge, "JetStream has no room for snapshots: %w", err), "remove some, or raise max_file_store in NATS")
	}
	return fmt.Errorf("the snapshots in JetStream: %w", err)
}

// Get implements snapshot.Index.
func (b *SnapshotBackend) Get(ctx context.Context, who, name string) ([]byte, error) {
	entry, err := read(ctx, func(ctx context.Context) (jetstream.KeyValueEntry, error) { return b.index.Get(ctx, who+"."+name) })
	if err != nil {
		return nil, fromJetStream(err)
	}
	return entry.Value(), nil
}

// Put implements snapshot.Index.
func (b *SnapshotBackend) Put(ctx context.Context, who, name string, value []byte) error {
	_, err := b.index.Put(ctx, who+"."+name, value)
	return fromJetStream(err)
}

// Delete implements snapshot.Index.
func (b *SnapshotBackend) Delete(ctx context.Context, who, name string) error {
	err := b.index.Delete(ctx, who+"."+name)
	if isFull(err) { // even for the mark of a deletion
		err = b.indexStream.Purge(ctx, jetstream.WithPurgeSubject("$KV."+indexBucket+"."+who+"."+name))
	}
	return fromJetStream(err)
}

// Scan implements snapshot.Index.
func (b *SnapshotBackend) Scan(ctx context.Context, who string) (map[string][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		// Any replica may serve a watch. If it lacked a record, that record's files would be discarded.
		latest, err := b.latest(ctx, who+".*")
		if err != nil {
			return nil, err
		}
		values, seen := map[string][]byte{}, uint64(0)
		err = watch(ctx, b.index, who+".*", func(e jetstream.KeyValueEntry) {
			name := strings.TrimPrefix(e.Key(), who+".")
			if values[name] = e.Value(); e.Operation() != jetstream.KeyValuePut {
				delete(values, name)
			}
			seen = max(seen, e.Revision())
		})
		if err != nil || seen >= latest {
			return values, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// latest returns the leader's last revision of the keys that match, or 0 where no replica can be behind it.
func (b *SnapshotBackend) latest(ctx context.Context, keys string) (uint64, error) {
	if b.indexStream.CachedInfo().Config.Replicas <= 1 {
		return 0, nil
	}
	last, err := read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return b.indexStream.GetLastMsgForSubject(ctx, "$KV."+indexBucket+"."+keys)
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, fromJetStream(err)
	}
	return last.Sequence, nil
}

// Callers implements snapshot.Index.
func (b *SnapshotBackend) Callers(ctx context.Context) ([]string, error) {
	callers := map[string]bool{}
	add := func(name string) {
		who, _, _ := strings.Cut(name, ".")
		callers[who] = true
	}
	if err := watch(ctx, b.index, ">", func(e jetstream.KeyValueEntry) { add(e.Key()) }, jetstream.IgnoreDeletes(), jetstream.MetaOnly()); err != nil {
		return nil, err
	}
	objects, err := b.objects(ctx)
	for _, o := range objects {
		add(o.Name)
	}
	return slices.Sorted(maps.Keys(callers)), err
}
