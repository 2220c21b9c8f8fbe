package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/store/layer"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

var (
	ada, bob = caller.Identity{Name: "ada", ID: "1"}, caller.Identity{Name: "ada", ID: "2"}
	check    = testenv.Check
)

func newStore(t *testing.T, c Config) *Store {
	if c.Dir == "" {
		c.Dir = filepath.Join(t.TempDir(), "snapshots")
	}
	s := New(c)
	s.Close() // the tests sweep for themselves
	return s
}

func streamOf(name, text string) []byte {
	var out bytes.Buffer
	w := layer.NewWriter(&out)
	_ = w.Add(layer.Entry{Path: "box", Type: layer.Dir, Mode: 0o755, UID: 1000}, nil)
	_ = w.Add(layer.Entry{Path: "box/" + name, Type: layer.File, Mode: 0o644, UID: 1000, Size: int64(len(text))}, strings.NewReader(text))
	w.Close()
	return out.Bytes()
}

func noise(seed, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(data)
	return string(data)
}

// trySave saves a layer with one file, with memory and an attachment that hold the file's name.
func trySave(s *Store, parent *Held, r Record, name, text string, options ...Option) (*Held, error) {
	d, err := s.Begin(context.Background(), ada, parent, options...)
	if err != nil {
		return nil, err
	}
	defer d.Abort()
	if _, err := d.Layer().Write(streamOf(name, text)); err != nil {
		return nil, err
	}
	if err := errors.Join(os.WriteFile(d.MemoryDir()+"/pages.img", []byte(name), 0o600), d.Attach("receipts", strings.NewReader(name))); err != nil {
		return nil, err
	}
	return d.Commit(context.Background(), r)
}

func save(t *testing.T, s *Store, parent *Held, r Record, name, text string) *Held {
	t.Helper()
	h, err := trySave(s, parent, r, name, text)
	check(t, err)
	t.Cleanup(h.Release)
	return h
}

func holds(h *Held, name, text string) error {
	dirs, err := h.Layers(context.Background())
	if err != nil {
		return err
	}
	attached, err := h.Attachment("receipts")
	if err != nil {
		return err
	}
	defer attached.Close()
	receipts, _ := io.ReadAll(attached)
	file, _ := os.ReadFile(dirs[len(dirs)-1] + "/box/" + name)
	memory, _ := os.ReadFile(h.MemoryDir() + "/pages.img")
	if string(file) != text || string(memory) != name || string(receipts) != name {
		return fmt.Errorf("%s has %.20q, %q and %q, not %s", h.ID, file, memory, receipts, name)
	}
	return nil
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("want %v with %q, got %v", kind, text, err)
	}
}

func second[T any](_ T, err error) error { return err }

func wantEmpty(t *testing.T, s *Store) {
	t.Helper()
	left, _ := filepath.Glob(s.folder.path("*", "*"))
	records, _ := filepath.Glob(s.folder.path(indexDir, "*", "*"))
	if left = slices.DeleteFunc(left, func(name string) bool { return name == s.folder.path(indexDir, keyOf(ada)) }); len(left)+len(records) > 0 {
		t.Errorf("left: %v %v", left, records)
	}
}

func diskUse(t *testing.T, dir string) (bytes int64) {
	seen := map[uint64]bool{}
	check(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if stat, _ := info.Sys().(*syscall.Stat_t); !seen[stat.Ino] {
			seen[stat.Ino], bytes = true, bytes+stat.Blocks*512
		}
		return err
	}))
	return bytes
}

func TestASnapshotIsItsCallersAndOwners(t *testing.T) {
	s, ctx := newStore(t, Config{}), t.Context()
	check(t, errors.Join(s.Sweep(ctx), second(s.List(ctx, ada, "")), s.RemoveCaller(ctx, ada)))
	wantError(t, second(os.Stat(s.config.Dir)), fs.ErrNotExist, "")
	h := save(t, s, nil, Record{Snapshot: brig.Snapshot{Owner: "o", Receipt: &brig.Receipt{}}, ImageDigest: "sha256:1"}, "a", "1")
	h.Release()
	if info, _ := os.Stat(s.config.Dir); info.Mode().Perm() != 0o700 || h.Kept != brig.KeptMemory || h.Expires.Sub(h.Created) != 7*24*time.Hour {
		t.Errorf("got %v and %+v", info.Mode(), h.Record)
	}
	for _, c := range []struct {
		who       caller.Identity
		owner, id string
	}{{bob, "o", h.ID}, {ada, "", h.ID}, {ada, "o", "../" + keyOf(ada) + "/" + h.ID}} {
		wantError(t, second(s.Open(ctx, c.who, c.owner, c.id)), brig.ErrNotFound, "")
		wantError(t, s.Remove(ctx, c.who, c.owner, c.id), brig.ErrNotFound, "")
		if list, _ := s.List(ctx, c.who, c.owner); len(list) > 0 && c.id == h.ID {
			t.Errorf("%v lists %v", c, list)
		}
	}
	check(t, s.RemoveCaller(ctx, bob))
	list, _ := s.List(ctx, ada, "o")
	images, _ := s.ImagesInUse(ctx)
	if len(list) != 1 || list[0].SHA256 != h.SHA256 || list[0].Receipt != nil || !slices.Equal(images, []string{"sha256:1"}) {
		t.Errorf("got %v and %v", list, images)
	}
	h, err := s.Open(ctx, ada, "o", h.ID)
	check(t, err)
	check(t, holds(h, "a", "1"))
	wantError(t, second(s.Begin(ctx, bob, h)), brig.ErrNotFound, "")
	h.Release()
	check(t, s.RemoveCaller(ctx, ada))
	wantEmpty(t, s)
}

func TestWhatIsHeldOutlivesRemovalAndExpiry(t *testing.T) {
	s, ctx := newStore(t, Config{}), t.Context()
	other := newStore(t, s.config)
	removed := save(t, s, nil, Record{}, "a", "1")
	check(t, errors.Join(holds(removed, "a", "1"), other.Remove(ctx, ada, "", removed.ID), other.Sweep(ctx)))
	expired := save(t, s, removed, Record{Snapshot: brig.Snapshot{Expires: time.Now()}}, "b", "2")
	for _, h := range []*Held{removed, expired} {
		wantError(t, second(s.Open(ctx, ada, "", h.ID)), brig.ErrNotFound, h.ID)
	}
	check(t, errors.Join(other.Sweep(ctx), holds(removed, "a", "1")))
	removed.Release()
	check(t, errors.Join(other.Sweep(ctx), holds(expired, "b", "2")))
	if len(expired.Streams()) != 2 || expired.Bytes != int64(len(streamOf("b", "2"))+1) {
		t.Errorf("got %+v", expired.Record)
	}
	expired.Release()
	wantEmpty(t, s)
}

func TestAStoreSweepsByItself(t *testing.T) {
	first := newStore(t, Config{Lifetime: time.Nanosecond})
	save(t, first, nil, Record{}, "a", "1").Release()
	s := New(first.config)
	check(t, second(s.List(t.Context(), ada, "")))
	s.Close()
	wantEmpty(t, s)
}

func TestQuota(t *testing.T) {
	s, ctx := newStore(t, Config{Quota: 100_000, MaxPerCaller: 3}), t.Context()
	parent := save(t, s, nil, Record{}, "a", noise(1, 60_000))
	child := save(t, s, parent, Record{}, "b", "shares its parent's layer")
	check(t, s.Remove(ctx, ada, "", parent.ID))
	wantError(t, second(trySave(s, nil, Record{}, "c", noise(2, 60_000))), brig.ErrTooLarge, "quota")

	// Memory that does not fit gives way to the files. Of two drafts that each fit, one commits.
	var drafts []*Draft
	for i := range 2 {
		d, err := s.Begin(ctx, ada, child)
		check(t, err)
		check(t, errors.Join(second(d.Layer().Write(streamOf("d", noise(3+i, 20_000)))), os.WriteFile(d.MemoryDir()+"/m", make([]byte, 50_000), 0o600)))
		wantError(t, second(d.Seal()), brig.ErrTooLarge, "quota")
		check(t, d.DropMemory())
		drafts = append(drafts, d)
	}
	sealed, _ := drafts[0].Seal()
	h, err := drafts[0].Commit(ctx, Record{})
	check(t, err)
	defer h.Release()
	if sealed != (Sealed{h.ID, h.SHA256, h.Bytes, brig.KeptFiles}) || h.MemoryDir() != "" {
		t.Errorf("sealed %v, and committed %+v", sealed, h.Record)
	}
	wantError(t, second(drafts[1].Commit(ctx, Record{})), brig.ErrTooLarge, "quota")

	pause := save(t, s, nil, Record{Session: "s"}, "e", "")
	save(t, s, pause, Record{Session: "s"}, "f", "")
	wantError(t, second(trySave(s, nil, Record{}, "g", "")), brig.ErrTooLarge, "the limit is 3")
	h, err = trySave(s, nil, Record{Session: "t"}, "h", noise(9, 200_000), BeyondQuota)
	check(t, err)
	h.Release()
	d, err := s.Begin(ctx, bob, nil)
	check(t, err)
	d.Abort()
}

func TestEachDamagedOrMissingFileIsRefusedByName(t *testing.T) {
	s, ctx := newStore(t, Config{}), t.Context()
	h := save(t, s, save(t, s, nil, Record{}, "a", "1"), Record{}, "b", "2")
	record := s.folder.path(indexDir, keyOf(ada), h.ID)
	files := map[string]string{record: "its record"}
	for _, f := range h.Files.all() {
		files[h.dir.path(f.Name)] = f.Name
	}
	h.Release()
	for name, called := range files {
		whole, err := os.ReadFile(name)
		check(t, err)
		flipped := slices.Clone(whole)
		flipped[len(whole)/2] ^= 1
		for i, bad := range [][]byte{flipped, whole[:len(whole)/2], nil} {
			if check(t, errors.Join(os.WriteFile(name, bad, 0o600), os.Chtimes(name, time.Time{}, time.Unix(int64(1+i), 0)))); bad == nil && name != record {
				os.Remove(name)
			}
			wantError(t, second(s.Open(ctx, ada, "", h.ID)), ErrDamaged, h.ID+" is damaged: "+called)
			check(t, errors.Join(s.Sweep(ctx), os.WriteFile(name, whole, 0o600)))
			mended, err := s.Open(ctx, ada, "", h.ID)
			check(t, err)
			mended.Release()
		}
	}
	check(t, os.RemoveAll(h.dir.dir))
	wantError(t, second(s.Open(ctx, ada, "", h.ID)), ErrDamaged, "its directory")
	check(t, errors.Join(os.WriteFile(record, nil, 0o600), s.Remove(ctx, ada, "", h.ID)))
	wantError(t, second(s.Open(ctx, ada, "", h.ID)), brig.ErrNotFound, h.ID)
}

func TestForksAddNoDisk(t *testing.T) {
	s := newStore(t, Config{})
	text := noise(1, 4<<20)
	parent := save(t, s, nil, Record{}, "a", text)
	fork := func() {
		h, err := newStore(t, s.config).Open(t.Context(), ada, "", parent.ID)
		if err == nil {
			t.Cleanup(h.Release)
			err = holds(h, "a", text)
		}
		if err != nil {
			t.Error(err)
		}
	}
	var forks sync.WaitGroup
	for range 32 {
		forks.Go(fork)
	}
	forks.Wait()
	child := save(t, s, parent, Record{}, "b", "2")
	dirs, err := child.Layers(t.Context())
	check(t, err)
	if used := diskUse(t, s.config.Dir); used > 2*int64(len(text))+200<<10 {
		t.Errorf("one stream and one tree of %d bytes take %d", len(text), used)
	}
	var stat syscall.Stat_t
	if check(t, syscall.Stat(dirs[0]+"/box/a", &stat)); os.Geteuid() == 0 && stat.Uid != 1000 {
		t.Errorf("the owner is %d", stat.Uid)
	}
	earlierBoot := dirs[0][:len(dirs[0])-8] + "00000000"
	check(t, errors.Join(os.Rename(dirs[0], earlierBoot), holds(parent, "a", text), s.Sweep(t.Context())))
	wantError(t, second(os.Stat(earlierBoot)), fs.ErrNotExist, "")
}

// Each store stands for a process. All save the same layers, so they share what is unpacked.
func TestStoresRaceOnOneFolder(t *testing.T) {
	s, ctx := newStore(t, Config{}), t.Context()
	var racers sync.WaitGroup
	for range 4 {
		own := newStore(t, s.config)
		racers.Go(func() {
			for range 15 {
				h, err := trySave(own, nil, Record{}, "a", "1")
				if err != nil {
					t.Error(err)
					return
				}
				err = errors.Join(holds(h, "a", "1"), own.Sweep(ctx), holds(h, "a", "1"))
				h.Release()
				list, _ := own.List(ctx, ada, "")
				for _, snapshot := range list {
					if h, failed := own.Open(ctx, ada, "", snapshot.ID); failed == nil {
						_ = own.Remove(ctx, ada, "", h.ID)
						err = errors.Join(err, holds(h, "a", "1"))
						h.Release()
					} else if !errors.Is(failed, brig.ErrNotFound) {
						err = failed
					}
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	racers.Wait()
	check(t, s.Sweep(ctx))
	wantEmpty(t, s)
}

func TestPauses(t *testing.T) {
	s, ctx := newStore(t, Config{}), t.Context()
	other, r := newStore(t, s.config), Record{Snapshot: brig.Snapshot{Owner: "o"}, Session: "s1", SessionKey: "chat", State: []byte(`{"n":1}`)}
	old := save(t, s, nil, r, "a", "1")
	h := save(t, s, old, r, "b", "2")
	found, err := other.FindPausedByKey(ctx, ada, "o", "chat")
	check(t, err)
	if list, _ := s.List(ctx, ada, "o"); found.ID != h.ID || string(found.State) != `{"n":1}` || len(list) > 0 {
		t.Errorf("found %+v, and listed %v", found, list)
	}
	for _, err := range []error{second(s.FindPaused(ctx, bob, "s1")), second(s.FindPaused(ctx, ada, "s2")), second(s.FindPausedByKey(ctx, ada, "", "chat")),
		second(s.Open(ctx, ada, "o", old.ID)), second(s.Claim(ctx, &old.Record))} {
		wantError(t, err, brig.ErrNotFound, "")
	}
	check(t, errors.Join(os.Remove(s.folder.path(indexDir, keyOf(ada), sessionPointer("s1"))), s.Sweep(ctx)))
	release, err := s.Claim(ctx, found)
	check(t, err)
	check(t, s.Sweep(ctx))
	wantError(t, second(other.Claim(ctx, found)), ErrBusy, "try again")
	release()
	release, err = other.Claim(ctx, found)
	check(t, err)
	check(t, other.Remove(ctx, ada, "o", found.ID))
	release()
	wantError(t, second(s.Claim(ctx, found)), brig.ErrNotFound, "")
	old.Release()
	h.Release()
	wantEmpty(t, s)
}

// describe unpacks streams in turn over a tree that has something at every path.
func describe(t *testing.T, streams []func() (io.ReadCloser, error)) string {
	dir, text := t.TempDir(), ""
	for _, name := range []string{"a/a", "a/b", "b/a", "b/b"} {
		check(t, errors.Join(os.MkdirAll(dir+"/"+name, 0o755), os.WriteFile(dir+"/"+name+"/lower", nil, 0o644)))
	}
	f, err := os.Open(dir)
	check(t, err)
	defer f.Close()
	for _, open := range streams {
		r, err := open()
		check(t, err)
		check(t, errors.Join(second(layer.Unpack(t.Context(), layer.NewReader(r), f, layer.UnpackOptions{})), r.Close()))
	}
	check(t, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		data, _ := os.ReadFile(name)
		text += fmt.Sprintln(name[len(dir):], info.Mode(), string(data))
		return err
	}))
	return text
}

func randomLayer(r *rand.Rand) []byte {
	var out bytes.Buffer
	var files []string
	var fill func(dir string)
	w := layer.NewWriter(&out)
	fill = func(dir string) {
		for _, name := range []string{dir + "a", dir + "b", dir + "c"} {
			e := layer.Entry{Path: name, Type: layer.Dir, Mode: fs.FileMode(0o700 + r.IntN(64))}
			switch kind := r.IntN(12); {
			case kind < 5 && len(dir) < 4:
				e.Opaque = r.IntN(8) == 0
			case kind == 5:
				e.Type = layer.Whiteout
			case kind == 6:
				e.Type, e.Size, files = layer.File, 8, append(files, name)
			case kind == 7 && files != nil:
				e.Type, e.Target = layer.HardLink, files[r.IntN(len(files))]
			default:
				continue
			}
			if _ = w.Add(e, strings.NewReader(fmt.Sprintf("%08x", r.Uint32()))); e.Type == layer.Dir {
				fill(name + "/")
			}
		}
	}
	fill("")
	w.Close()
	return out.Bytes()
}

func opener(data []byte) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
}

func TestSquashKeepsTheEffect(t *testing.T) {
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 0))
		var all []func() (io.ReadCloser, error)
		for range 2 + r.IntN(5) {
			all = append(all, opener(randomLayer(r)))
		}
		var once, twice bytes.Buffer
		check(t, squash(t.Context(), &once, all[:len(all)-1]))
		check(t, squash(t.Context(), &twice, append(all[:0:0], opener(once.Bytes()), all[len(all)-1])))
		if want, got := describe(t, all), describe(t, append(all[:0:0], opener(twice.Bytes()))); want != got {
			t.Fatalf("seed %d: want\n%s\ngot\n%s", seed, want, got)
		}
	}
}

func TestALongLineageStaysShallowAndSmall(t *testing.T) {
	s := newStore(t, Config{})
	var h *Held
	for i := range maxLayers + 1 {
		next := save(t, s, h, Record{Session: "s"}, "a", noise(i, 10_000))
		if h != nil {
			h.Release()
		}
		h = next
	}
	h = save(t, s, save(t, s, h, Record{}, "b", "same"), Record{}, "b", "same")
	if l := h.Files.Layers; len(l) != 3 || l[1].Bytes > 15_000 || !strings.Contains(describe(t, h.Streams()), noise(maxLayers, 10_000)) {
		t.Errorf("got %v", l)
	}
}

func TestVersion1Opens(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	check(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	s := newStore(t, Config{Dir: dir})
	check(t, s.Sweep(ctx))
	r, err := s.FindPausedByKey(ctx, ada, "o", "chat")
	check(t, err)
	h, err := s.Open(ctx, ada, "o", r.ID)
	check(t, err)
	check(t, holds(h, "b", "2"))
	h.Release()
	if list, _ := s.List(ctx, ada, "o"); len(list) != 1 || list[0].Name != "prepared" || r.Runtime != "runsc 1" || r.ImageDigest != "sha256:1" {
		t.Errorf("got %v and %+v", list, r)
	}

	// What a later release wrote is refused, and kept.
	name := s.folder.path(indexDir, keyOf(ada), r.ID)
	data, _ := os.ReadFile(name)
	check(t, errors.Join(os.WriteFile(name, bytes.Replace(data, []byte(`"version":1`), []byte(`"version":2`), 1), 0o600), s.Sweep(ctx)))
	wantError(t, second(s.FindPausedByKey(ctx, ada, "o", "chat")), brig.ErrUnsupported, "upgrade brig")
	check(t, second(os.Stat(h.dir.dir)))
}

func FuzzRecord(f *testing.F) {
	r := Record{Snapshot: brig.Snapshot{ID: idPrefix + strings.Repeat("a", 26)}, Caller: ada, Files: Files{Attachments: []File{{Name: "attached-a", SHA256: sumOf(nil)}}}}
	r.SHA256 = r.Files.sum()
	data, _ := encode(&r)
	f.Add(data[bytes.Index(data, []byte(`{"id"`)) : len(data)-2])
	f.Fuzz(func(t *testing.T, record []byte) {
		got, err := decode(keyOf(ada), r.ID, fmt.Appendf(nil, `{"version":1,"sha256":%q,"record":%s}`, sumOf(record), record))
		if err == nil && slices.ContainsFunc(got.Files.all(), func(f File) bool { return !filepath.IsLocal(f.Name) }) {
			t.Errorf("accepted %v", got.Files)
		}
	})
}
