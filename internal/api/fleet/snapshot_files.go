package fleet

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/brig-sandbox/brig/internal/store/snapshot"
)

// The subjects of an object's description and of its pieces.
const (
	metaSubject   = "$O." + filesBucket + ".M."
	piecesSubject = "$O." + filesBucket + ".C."
)

// count returns the messages under each of the files' subjects that match.
func (b *SnapshotBackend) count(ctx context.Context, subjects string) (map[string]uint64, error) {
	info, err := read(ctx, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		stream, err := b.js.Stream(ctx, "OBJ_"+filesBucket) // a handle of its own, since Info changes it
		if err != nil {
			return nil, err
		}
		return stream.Info(ctx, jetstream.WithSubjectFilter(subjects))
	})
	if err != nil {
		return nil, fromJetStream(err)
	}
	return info.State.Subjects, nil
}

func (b *SnapshotBackend) describe(ctx context.Context, name string) (*jetstream.ObjectInfo, error) {
	return read(ctx, func(ctx context.Context) (*jetstream.ObjectInfo, error) { return b.files.GetInfo(ctx, name) })
}

// has counts the pieces too: a JetStream that is nearly full may refuse one and take the description.
func (b *SnapshotBackend) has(ctx context.Context, name, sum string) (bool, error) {
	info, err := b.describe(ctx, name)
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return false, nil
	} else if err != nil {
		return false, fromJetStream(err)
	}
	digest, _ := jetstream.DecodeObjectDigest(info.Digest)
	pieces, err := b.count(ctx, piecesSubject+info.NUID)
	return err == nil && hex.EncodeToString(digest) == sum && pieces[piecesSubject+info.NUID] == uint64(info.Chunks), err
}

// Upload implements snapshot.Backend. It takes a lock, because a second upload of a name would delete the
// pieces that somebody is reading.
func (b *SnapshotBackend) Upload(ctx context.Context, who, sum string, content io.Reader) error {
	name := who + "." + sum
	for {
		if has, err := b.has(ctx, name, sum); has || err != nil {
			return err
		}
		release, err := b.TryLock(ctx, "file-"+who+sum)
		if err == nil {
			defer release()
			break
		} else if !errors.Is(err, snapshot.ErrBusy) {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
	if has, err := b.has(ctx, name, sum); has || err != nil {
		return err
	}
	_, err := b.files.Put(ctx, jetstream.ObjectMeta{Name: name}, content)
	return fromJetStream(err)
}

// Download implements snapshot.Backend.
func (b *SnapshotBackend) Download(ctx context.Context, who, sum string, to io.Writer) error {
	if has, err := b.has(ctx, who+"."+sum, sum); !has {
		return cmp.Or(err, fs.ErrNotExist)
	}
	return fromJetStream(download(ctx, to, func(ctx context.Context) (jetstream.ObjectResult, error) { return b.files.Get(ctx, who+"."+sum) }))
}

// Discard implements snapshot.Backend. It purges, because a deletion leaves a mark for ever and needs room for it.
func (b *SnapshotBackend) Discard(ctx context.Context, who, sum string) error {
	release, err := b.TryLock(ctx, "file-"+who+sum)
	if errors.Is(err, snapshot.ErrBusy) { // somebody wants it again
		return nil
	} else if err != nil {
		return err
	}
	defer release()
	info, err := b.describe(ctx, who+"."+sum)
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return nil
	}
	if err == nil {
		err = b.filesStream.Purge(ctx, jetstream.WithPurgeSubject(metaSubject+base64.URLEncoding.EncodeToString([]byte(info.Name))))
	}
	if err == nil {
		err = b.filesStream.Purge(ctx, jetstream.WithPurgeSubject(piecesSubject+info.NUID))
	}
	return fromJetStream(err)
}

func (b *SnapshotBackend) objects(ctx context.Context) ([]*jetstream.ObjectInfo, error) {
	return list(ctx, func(ctx context.Context) (watcher[*jetstream.ObjectInfo], error) {
		return b.files.Watch(ctx, jetstream.IgnoreDeletes())
	})
}

// Uploads implements snapshot.Backend.
func (b *SnapshotBackend) Uploads(ctx context.Context, who string) (map[string]time.Time, error) {
	objects, err := b.objects(ctx)
	times := map[string]time.Time{}
	for _, o := range objects {
		if sum, theirs := strings.CutPrefix(o.Name, who+"."); theirs {
			times[sum] = o.ModTime
		}
	}
	return times, err
}

// Tidy implements snapshot.Backend.
func (b *SnapshotBackend) Tidy(ctx context.Context, before time.Time) error {
	unexplained, err := b.count(ctx, "$O."+filesBucket+".>")
	if err != nil {
		return err
	}
	objects, err := b.objects(ctx)
	if err != nil {
		return err
	}
	for _, o := range objects {
		delete(unexplained, piecesSubject+o.NUID)
		delete(unexplained, metaSubject+base64.URLEncoding.EncodeToString([]byte(o.Name)))
	}
	for subject := range unexplained {
		if strings.HasPrefix(subject, metaSubject) { // the listing may have missed an object, so try another time
			return nil
		}
	}
	for subject := range unexplained {
		if last, failed := b.filesStream.GetLastMsgForSubject(ctx, subject); failed == nil && last.Time.Before(before) {
			err = errors.Join(err, b.filesStream.Purge(ctx, jetstream.WithPurgeSubject(subject)))
		}
	}
	var marks []jetstream.KeyValueEntry
	err = errors.Join(err, watch(ctx, b.index, ">", func(e jetstream.KeyValueEntry) {
		if e.Operation() != jetstream.KeyValuePut && e.Created().Before(before) {
			marks = append(marks, e)
		}
	}, jetstream.MetaOnly()))
	for _, e := range marks { // up to the mark alone, since the key may have been put again
		err = errors.Join(err, b.indexStream.Purge(ctx, jetstream.WithPurgeSubject("$KV."+indexBucket+"."+e.Key()), jetstream.WithPurgeSequence(e.Revision()+1)))
	}
	return fromJetStream(err)
}
