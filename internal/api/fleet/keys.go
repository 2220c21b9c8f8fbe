package fleet

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	keysBucket = "brig-keys"
	// keyLifetime is how long a worker's public key is listed after the worker has gone.
	keyLifetime = 90 * 24 * time.Hour
)

// A KeyRing lists the public keys of a fleet's workers, also of those that have left, because a chain that one
// began may go on at another.
type KeyRing struct {
	bucket jetstream.KeyValue
	stream jetstream.Stream

	mu   sync.Mutex
	keys []string
	// read is the bucket's state when keys were read.
	read [2]uint64
}

// JoinKeyRing adds a worker's keys, and renews them until ctx ends.
func (b *SnapshotBackend) JoinKeyRing(ctx context.Context, keys string) (_ *KeyRing, err error) {
	r := &KeyRing{}
	put := func() error {
		_, err := r.bucket.PutString(ctx, fmt.Sprintf("%x", sha256.Sum256([]byte(keys))), keys)
		return err
	}
	if r.bucket, err = b.bucket(ctx, jetstream.KeyValueConfig{Bucket: keysBucket, TTL: keyLifetime}); err == nil {
		r.stream, err = b.js.Stream(ctx, "KV_"+keysBucket)
	}
	if err != nil {
		return nil, fromJetStream(err)
	}
	// A full JetStream must not keep out the worker through which snapshots could be removed.
	if err := put(); err != nil && !isFull(err) {
		return nil, fromJetStream(err)
	}
	go func() {
		for {
			select {
			case <-time.After(time.Hour):
				_ = put()
			case <-ctx.Done():
				return
			}
		}
	}()
	return r, nil
}

// Keys returns PEM. While JetStream does not answer, it returns what it last read.
func (r *KeyRing) Keys(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	r.mu.Lock()
	defer r.mu.Unlock()
	info, err := r.stream.Info(ctx)
	if err != nil {
		return r.keys
	}
	if state := [2]uint64{info.State.LastSeq, info.State.Msgs}; state != r.read {
		var keys []string
		if watch(ctx, r.bucket, ">", func(e jetstream.KeyValueEntry) { keys = append(keys, string(e.Value())) }, jetstream.IgnoreDeletes()) == nil {
			r.keys, r.read = keys, state
		}
	}
	return r.keys
}
