package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// bucket opens a bucket of keys, and makes it if it is missing.
func (b *SnapshotBackend) bucket(ctx context.Context, c jetstream.KeyValueConfig) (jetstream.KeyValue, error) {
	kv, err := b.js.KeyValue(ctx, c.Bucket)
	if !errors.Is(err, jetstream.ErrBucketNotFound) {
		return kv, err
	}
	err = b.makeStream(ctx, jetstream.StreamConfig{
		Name: "KV_" + c.Bucket, Subjects: []string{"$KV." + c.Bucket + ".>"}, MaxMsgsPerSubject: 1, DenyDelete: true,
		MaxAge: c.TTL, Duplicates: min(c.TTL, 2*time.Minute), Storage: c.Storage,
	})
	if err != nil {
		return nil, err
	}
	return b.js.KeyValue(ctx, c.Bucket)
}

func (b *SnapshotBackend) fileBucket(ctx context.Context) (jetstream.ObjectStore, error) {
	files, err := b.js.ObjectStore(ctx, filesBucket)
	if !errors.Is(err, jetstream.ErrBucketNotFound) {
		return files, err
	}
	if err := b.makeStream(ctx, jetstream.StreamConfig{Name: "OBJ_" + filesBucket, Subjects: []string{piecesSubject + ">", metaSubject + ">"}}); err != nil {
		return nil, err
	}
	return b.js.ObjectStore(ctx, filesBucket)
}

// makeStream makes a bucket's stream as the library would, but for AllowDirect: with that, a replica that is behind
// could answer a read.
func (b *SnapshotBackend) makeStream(ctx context.Context, c jetstream.StreamConfig) error {
	c.Replicas, c.AllowRollup, c.Discard = b.replicas, true, jetstream.DiscardNew
	_, err := b.js.CreateStream(ctx, c)
	if _, refused := errors.AsType[*jetstream.APIError](err); refused && c.Replicas > 1 {
		return fault.Hint(fault.New(brig.ErrInternal, "making %s on %d servers of NATS: %s", c.Name, c.Replicas, err.Error()),
			"start them all, or lower replicas under [fleet]")
	}
	return err
}

// Weakness says what is unsafe about buckets that were there already, or returns "".
func (b *SnapshotBackend) Weakness() string {
	for _, stream := range []jetstream.Stream{b.indexStream, b.filesStream} {
		switch c := stream.CachedInfo().Config; {
		case c.Replicas <= 1 && b.replicas > 1:
			return "one server of the NATS cluster holds the only copy of " + c.Name + ": give it three replicas, and turn off allow_direct"
		case c.Replicas > 1 && c.AllowDirect:
			return "a replica of " + c.Name + " that is behind may answer reads, and miss a new snapshot: turn off allow_direct"
		}
	}
	return ""
}
