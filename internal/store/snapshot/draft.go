package snapshot

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/units"
)

// An Option adjusts Begin.
type Option int

// BeyondQuota lifts Quota and MaxPerCaller, for the pauses of a graceful stop.
const BeyondQuota Option = 1

// A Draft is a snapshot in the making. Write its layer and its memory, Seal it, Attach what names it, and
// Commit it. Defer Abort. Use it from one goroutine at a time.
type Draft struct {
	s       *Store
	ctx     context.Context
	who     caller.Identity
	id      string
	dir     *directory // nil once it has ended
	bounded bool
	// room is what was left of the quota at Begin. Commit has the last word.
	room int64

	layer    *fileWriter
	finished bool // the layer is among files
	sealed   bool
	err      error
	files    Files
	// inherited has the sums of the parent's layers.
	inherited map[string]bool
}

// Sealed is what a receipt says of a snapshot.
type Sealed struct {
	ID, SHA256 string
	Bytes      int64
	Kept       brig.Kept
}

// Begin starts a snapshot on top of parent's layers, or with a nil parent on none. ctx governs the draft
// up to Commit. The parent may be released once Begin has returned.
func (s *Store) Begin(ctx context.Context, who caller.Identity, parent *Held, options ...Option) (_ *Draft, err error) {
	s.Wake()
	d := &Draft{s: s, ctx: ctx, who: who, id: newID(), bounded: !slices.Contains(options, BeyondQuota), room: math.MaxInt64, inherited: map[string]bool{}}
	next := &Record{Caller: who}
	if parent != nil {
		if parent.Caller != who {
			return nil, notFound(parent.ID)
		}
		next.Session, next.Files.Layers = parent.Session, parent.Files.Layers
	}
	if d.bounded {
		sh, err := s.shelf(ctx, keyOf(who))
		if err == nil {
			d.room, err = s.roomAfter(sh, next)
		}
		if err != nil {
			return nil, err
		}
	}
	if d.dir, err = s.folder.hold(keyOf(who)+"-"+d.id, true); err != nil {
		return nil, explain(err)
	}
	for _, f := range next.Files.Layers {
		err = cmp.Or(err, os.Link(parent.dir.path(f.Name), d.dir.path(f.Name)))
		s.verified.copy(parent.dir, d.dir, f)
		d.files.Layers, d.inherited[f.SHA256] = append(d.files.Layers, f), true
	}
	if err = cmp.Or(err, os.Mkdir(d.MemoryDir(), 0o700)); err == nil {
		d.layer, err = d.newFile("new-layer", true, d.room)
	}
	if err != nil {
		d.Abort()
		return nil, explain(err)
	}
	return d, nil
}

func (s *Store) overQuota(name string) error {
	key := "snapshots.quota"
	if s.config.Quotas[name] > 0 || s.config.Quotas["*"] > 0 {
		key = fmt.Sprintf("snapshots under [quotas.%q]", name)
	}
	return fault.Hint(fault.New(brig.ErrTooLarge, "the snapshot does not fit in the caller's quota of %s", units.Size(s.QuotaOf(name))),
		"remove some snapshots, or raise %s", key)
}

// roomAfter returns what would be left of the quota with next, and without the pause that it supersedes.
func (s *Store) roomAfter(sh *shelf, next *Record) (int64, error) {
	sizes, count, room := next.sizes(), 1, s.QuotaOf(next.Caller.Name)
	for _, r := range sh.records {
		if next.Session == "" || r.Session != next.Session {
			maps.Copy(sizes, r.sizes())
			count++
		}
	}
	for _, size := range sizes {
		room -= size
	}
	switch {
	case count > s.config.MaxPerCaller:
		return 0, fault.Hint(fault.New(brig.ErrTooLarge, "the caller has %d snapshots and paused sessions, and the limit is %d", count-1, s.config.MaxPerCaller),
			"remove some, or raise snapshots.max_per_caller")
	case room < 0:
		return 0, s.overQuota(next.Caller.Name)
	}
	return room, nil
}

// Layer takes a whole layer stream: what the session has written since it started from the parent. Past the
// quota or on a full disk its error is too_large. If nothing is written, no layer is added.
func (d *Draft) Layer() io.Writer { return d.layer }

// MemoryDir is an empty directory for a runtime's checkpoint: regular files with plain names.
func (d *Draft) MemoryDir() string { return d.dir.path(memoryPrefix) }

// DropMemory empties MemoryDir, after a checkpoint that failed or that Seal had no room for. Seal afterwards.
func (d *Draft) DropMemory() error {
	d.files.Memory, d.sealed = nil, false
	return cmp.Or(os.RemoveAll(d.MemoryDir()), os.Mkdir(d.MemoryDir(), 0o700))
}

// Seal ends the layer and the memory.
func (d *Draft) Seal() (Sealed, error) {
	if !d.finished {
		d.finished, d.err = true, explain(d.finishLayer())
	}
	if d.err != nil {
		return Sealed{}, d.err
	}
	if !d.sealed {
		if err := d.readMemory(); err != nil {
			return Sealed{}, explain(err)
		}
	}
	sealed := Sealed{ID: d.id, SHA256: d.files.sum(), Kept: brig.KeptFiles}
	for _, f := range slices.Concat(d.files.Layers, d.files.Memory) {
		if !d.inherited[f.SHA256] {
			sealed.Bytes += f.Bytes
		}
	}
	if len(d.files.Memory) > 0 {
		sealed.Kept = brig.KeptMemory
	}
	d.sealed = true
	return sealed, nil
}

// maxLayers keeps a mount's options within a page, beside an image's layers.
const maxLayers = 32

func (d *Draft) finishLayer() error {
	if err := d.addLayer(d.layer); err != nil {
		return err
	}
	if len(d.files.Layers) <= maxLayers {
		return nil
	}
	// The bottom layer is most often the large one that many forks share.
	merged := slices.Clone(d.files.Layers[1:])
	w, err := d.newFile("new-layer", true, math.MaxInt64)
	if err != nil {
		return err
	}
	defer w.abandon()
	if err := squash(d.ctx, w, streams(d.dir, merged)); err != nil {
		return err
	}
	for _, f := range merged {
		if err := os.Remove(d.dir.path(f.Name)); err != nil {
			return err
		}
	}
	d.files.Layers = d.files.Layers[:1]
	return d.addLayer(w)
}

func (d *Draft) addLayer(w *fileWriter) error {
	f, err := w.finish()
	if err != nil || f.Bytes == 0 {
		return cmp.Or(err, os.Remove(w.file.Name()))
	}
	f.Name = layerPrefix + f.SHA256 + layerSuffix
	// A layer hides all of its own lower copy, and overlayfs refuses one directory twice.
	again := slices.Contains(d.files.Layers, f)
	d.files.Layers = append(slices.DeleteFunc(d.files.Layers, func(lower File) bool { return lower == f }), f)
	if again {
		return os.Remove(w.file.Name())
	}
	if err := os.Rename(w.file.Name(), d.dir.path(f.Name)); err != nil {
		return err
	}
	d.s.verified.trust(d.dir, f)
	return nil
}

func (d *Draft) readMemory() error {
	entries, err := os.ReadDir(d.MemoryDir())
	if err != nil {
		return err
	}
	d.files.Memory = nil
	room := d.room - d.layer.bytes
	for _, e := range entries {
		info, err := e.Info()
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() || !isPlainName(e.Name()) {
			return fmt.Errorf("the checkpoint has %q, which is not a regular file with a plain name", e.Name())
		}
		if room -= info.Size(); room < 0 {
			return d.s.overQuota(d.who.Name)
		}
		file := File{Name: memoryPrefix + e.Name(), Size: info.Size(), Bytes: info.Size()}
		f, err := os.OpenFile(d.dir.path(file.Name), os.O_RDWR, 0)
		if err != nil {
			return err
		}
		file.SHA256, err = sumFile(d.ctx, f)
		if err = cmp.Or(err, f.Sync(), f.Close()); err != nil {
			return err
		}
		d.s.verified.trust(d.dir, file)
		d.files.Memory = append(d.files.Memory, file)
	}
	return nil
}

// Attach adds a file that has a checksum and counts against the quota, but is in neither SHA256 nor Bytes.
// Children do not inherit it. The name is made of letters, digits, ".", "-" and "_".
func (d *Draft) Attach(name string, content io.Reader) error {
	name = attachmentPrefix + name
	if !isPlainName(name) || slices.ContainsFunc(d.files.Attachments, func(f File) bool { return f.Name == name }) {
		return fmt.Errorf("%q is taken, or cannot name a file", name)
	}
	w, err := d.newFile(name, false, d.room)
	if err != nil {
		return explain(err)
	}
	_, err = io.Copy(w, content)
	f, failed := w.finish()
	if err = cmp.Or(err, failed); err != nil {
		os.Remove(w.file.Name())
		return err
	}
	d.s.verified.trust(d.dir, f)
	d.files.Attachments = append(d.files.Attachments, f)
	return nil
}

// Commit seals the draft and ends it. The snapshot is durable when it returns, and the caller must release
// what it returns. A record with a Session supersedes that session's earlier pause.
func (d *Draft) Commit(ctx context.Context, r Record) (*Held, error) {
	defer d.Abort()
	if d.dir == nil {
		return nil, errors.New("the draft has ended")
	}
	sealed, err := d.Seal()
	if err != nil {
		return nil, err
	}
	r.ID, r.SHA256, r.Bytes, r.Kept, r.Caller, r.Files = sealed.ID, sealed.SHA256, sealed.Bytes, sealed.Kept, d.who, d.files
	r.Created = cmp.Or(r.Created, time.Now().UTC())
	r.Expires = cmp.Or(r.Expires, r.Created.Add(d.s.config.Lifetime))
	data, err := encode(&r)
	if err != nil {
		return nil, err
	}
	s, who := d.s, keyOf(d.who)
	err = cmp.Or(syncDir(d.MemoryDir()), syncDir(d.dir.dir), syncDir(s.folder.path(dataDir)), s.passSweep(ctx))
	if err != nil {
		return nil, explain(err)
	}
	var superseded []string
	if err = s.upload(ctx, who, d.dir, r.Files.all()); err == nil {
		err = s.change(ctx, who, func(sh *shelf) (err error) {
			superseded, err = d.publish(ctx, sh, &r, data)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	held := &Held{Record: r, s: s, dir: d.dir}
	d.dir = nil
	for _, id := range superseded {
		s.collect(ctx, who+"-"+id)
	}
	s.sweepBy(r.Expires)
	return held, nil
}

func (d *Draft) publish(ctx context.Context, sh *shelf, r *Record, data []byte) (superseded []string, err error) {
	s := d.s
	if d.bounded {
		_, err = s.roomAfter(sh, r)
	}
	if err == nil { // again, since a removal may have discarded a file that the first round found there
		err = s.upload(ctx, sh.who, d.dir, r.Files.all())
	}
	if err == nil {
		err = context.Cause(ctx)
	}
	// From here on a cancel would only leave the outcome unknown.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if err == nil {
		err = s.index.Put(ctx, sh.who, r.ID, data)
	}
	if err != nil {
		_ = s.drop(ctx, sh, r)
		return nil, err
	}
	if r.Session == "" {
		return nil, nil
	}
	// After an error here the record stays, since the pointer may name it all the same.
	if err := s.point(ctx, sh, r); err != nil {
		return nil, err
	}
	earlier := slices.Clone(sh.records)
	sh.records = append(sh.records, r)
	for _, old := range earlier {
		if old.Session == r.Session && s.drop(ctx, sh, old) == nil {
			superseded = append(superseded, old.ID)
		}
	}
	return superseded, nil
}

// Abort ends the draft and deletes its files. After Commit it does nothing.
func (d *Draft) Abort() {
	if d.dir == nil {
		return
	}
	if d.layer != nil {
		d.layer.abandon()
	}
	d.s.letGo(d.dir)
	d.dir, d.finished, d.err = nil, true, errors.New("the draft has ended")
}

// A fileWriter writes one of a draft's files, and keeps its first error.
type fileWriter struct {
	d           *Draft
	name        string
	file        *os.File
	sum         hash.Hash
	to          io.Writer
	zstd        *zstd.Encoder
	bytes, room int64
	err         error
}

func (d *Draft) newFile(name string, compress bool, room int64) (_ *fileWriter, err error) {
	w := &fileWriter{d: d, name: name, sum: sha256.New(), room: room}
	if w.file, err = create(d.dir.path(name)); err != nil {
		return nil, err
	}
	if w.to = io.MultiWriter(w.file, w.sum); compress {
		w.zstd, err = zstd.NewWriter(w.to, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(window))
		w.to = w.zstd
	}
	return w, err
}

const window = 1 << 20

func (w *fileWriter) Write(p []byte) (n int, err error) {
	if w.err = cmp.Or(w.err, context.Cause(w.d.ctx)); w.err == nil && int64(len(p)) > w.room-w.bytes {
		w.err = w.d.s.overQuota(w.d.who.Name)
	}
	if w.err == nil {
		n, err = w.to.Write(p)
		w.bytes, w.err = w.bytes+int64(n), explain(err)
	}
	return n, w.err
}

func (w *fileWriter) abandon() {
	w.file.Close()
	w.err = os.ErrClosed
}

func (w *fileWriter) finish() (File, error) {
	defer w.abandon()
	if w.err == nil && w.zstd != nil {
		w.err = w.zstd.Close()
	}
	if w.err != nil {
		return File{}, explain(w.err)
	}
	size, err := w.file.Seek(0, io.SeekCurrent)
	return File{Name: w.name, SHA256: hex.EncodeToString(w.sum.Sum(nil)), Size: size, Bytes: w.bytes}, explain(cmp.Or(err, w.file.Sync()))
}
