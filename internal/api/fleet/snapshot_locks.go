package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/brig-sandbox/brig/internal/store/snapshot"
)

// lockBucket is in memory, so that snapshots can be removed when JetStream's disk is full. A lock is a key
// that expires unless its holder writes it again.
func (b *SnapshotBackend) lockBucket(ctx context.Context) (jetstream.KeyValue, error) {
	return b.bucket(ctx, jetstream.KeyValueConfig{Bucket: locksBucket, TTL: 15 * time.Second, Storage: jetstream.MemoryStorage})
}

// createLock begins with Update, because Create would wait in vain on a bucket that a restart of NATS has lost.
func (b *SnapshotBackend) createLock(ctx context.Context, name string, token []byte) (uint64, error) {
	revision, err := b.locks.Update(ctx, name, token, 0)
	switch {
	case errors.Is(err, jetstream.ErrNoStreamResponse):
		if _, err := b.lockBucket(ctx); err != nil {
			return 0, err
		}
	case !errors.Is(err, jetstream.ErrKeyExists): // if only as the mark of a deletion
		return revision, err
	}
	return b.locks.Create(ctx, name, token)
}

// TryLock implements snapshot.Index.
func (b *SnapshotBackend) TryLock(ctx context.Context, name string) (release func(), err error) {
	token := []byte(rand.Text())
	revision, err := b.createLock(ctx, name, token)
	if errors.Is(err, jetstream.ErrKeyExists) || errors.Is(err, jetstream.ErrKeyNotFound) { // the second: it expired just now
		return nil, snapshot.ErrBusy
	} else if err != nil {
		return nil, fromJetStream(err)
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for !b.js.Conn().IsClosed() {
			select {
			case <-stop:
				return
			case <-time.After(b.lease / 5):
				revision = b.renew(name, token, revision)
			}
		}
	}()
	return sync.OnceFunc(func() {
		close(stop)
		<-stopped
		ctx, cancel := context.WithTimeout(context.Background(), b.lease)
		defer cancel()
		_ = b.locks.Delete(ctx, name, jetstream.LastRevision(revision))
	}), nil
}

// renew never takes a lock from another holder.
func (b *SnapshotBackend) renew(name string, token []byte, revision uint64) uint64 {
	ctx, cancel := context.WithTimeout(context.Background(), b.lease/3)
	defer cancel()
	if next, err := b.locks.Update(ctx, name, token, revision); err == nil {
		return next
	}
	if next, err := b.createLock(ctx, name, token); err == nil {
		return next
	}
	if entry, err := b.locks.Get(ctx, name); err == nil && string(entry.Value()) == string(token) { // a reply was lost
		return entry.Revision()
	}
	return revision
}
