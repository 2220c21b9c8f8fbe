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
}

// ConnectSnapshots is Snapshots on a connection of its own, so that an upload delays no heartbeat.
func ConnectSnapshots(ctx context.Context, address string, s Settings) (*SnapshotBackend, error) {
	conn, err := connect(address, s, slog.New(slog.DiscardHandler), nats.Name("brig snapshots"),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})) // each call returns its own
	if err != nil {
		return nil, err
	}
	b, err := Snapshots(ctx, conn)
	if err != nil {
		conn.Close()
	}
	return b, err
}

// Close closes the connection.
func (b *SnapshotBackend) Close() { b.js.Conn().Close() }

// Snapshots opens the buckets, and makes those that are missing.
func Snapshots(ctx context.Context, conn *nats.Conn) (_ *SnapshotBackend, err error) {
	b := &SnapshotBackend{}
	if b.js, err = jetstream.New(conn, jetstream.WithDefaultTimeout(30*time.Second)); err == nil {
		err = b.probe(ctx)
	}
	if err != nil {
		return nil, err
	}
	if b.index, err = b.bucket(ctx, jetstream.KeyValueConfig{Bucket: indexBucket}); err == nil {
		b.locks, err = b.lockBucket(ctx)
	}
	if err == nil {
		if b.files, err = b.js.ObjectStore(ctx, filesBucket); errors.Is(err, jetstream.ErrBucketNotFound) {
			b.files, err = b.js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: filesBucket})
		}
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

func (b *SnapshotBackend) bucket(ctx context.Context, c jetstream.KeyValueConfig) (jetstream.KeyValue, error) {
	kv, err := b.js.KeyValue(ctx, c.Bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return b.js.CreateKeyValue(ctx, c)
	}
	return kv, err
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
	entry, err := b.index.Get(ctx, who+"."+name)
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

// watch visits the entries that match, and fails unless it has seen them all.
func watch(ctx context.Context, bucket jetstream.KeyValue, keys string, visit func(jetstream.KeyValueEntry), options ...jetstream.WatchOpt) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	w, err := bucket.Watch(ctx, keys, options...)
	if err != nil {
		return fromJetStream(err)
	}
	defer func() {
		_ = w.Stop()
		go func() {
			for range w.Updates() { //nolint:revive // the watcher ends only once these are taken
			}
		}()
	}()
	for {
		select {
		case entry, open := <-w.Updates():
			if !open {
				return fromJetStream(cmp.Or(context.Cause(ctx), nats.ErrConnectionClosed))
			} else if entry == nil {
				return nil
			}
			visit(entry)
		case <-ctx.Done():
			return fromJetStream(context.Cause(ctx))
		}
	}
}

// Scan implements snapshot.Index.
func (b *SnapshotBackend) Scan(ctx context.Context, who string) (map[string][]byte, error) {
	values := map[string][]byte{}
	err := watch(ctx, b.index, who+".*", func(e jetstream.KeyValueEntry) {
		name := strings.TrimPrefix(e.Key(), who+".")
		if values[name] = e.Value(); e.Operation() != jetstream.KeyValuePut {
			delete(values, name)
		}
	})
	return values, err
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
