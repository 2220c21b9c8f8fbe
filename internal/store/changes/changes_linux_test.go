package changes_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/internal/store/changes"
	"github.com/brig-sandbox/brig/internal/store/layer"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/workspace"
)

func shell(t *testing.T, dir, script string) []byte {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	out, err := cmd.Output()
	testenv.Check(t, err)
	return out
}

// stream takes entries such as "box/a file text", "box/b link a" and "box opaque".
func stream(t *testing.T, entries ...string) []byte {
	var out bytes.Buffer
	w := layer.NewWriter(&out)
	for _, line := range entries {
		f := append(strings.Fields(line), "")
		e := map[string]layer.Entry{
			"file": {Type: layer.File, Mode: 0o644, Size: int64(len(f[2]))}, "exec": {Type: layer.File, Mode: 0o755, Size: int64(len(f[2]))},
			"link": {Type: layer.Link, Target: f[2]}, "hard": {Type: layer.HardLink, Target: f[2]}, "fifo": {Type: layer.FIFO},
			"gone": {Type: layer.Whiteout}, "dir": {Type: layer.Dir}, "opaque": {Type: layer.Dir, Opaque: true},
		}[f[1]]
		e.Path, e.Modified = f[0], time.Now()
		testenv.Check(t, w.Add(e, strings.NewReader(f[2])))
	}
	testenv.Check(t, w.Close())
	return out.Bytes()
}

func packed(t *testing.T, dir string, opaque bool) []byte {
	var out bytes.Buffer
	w := layer.NewWriter(&out)
	testenv.Check(t, w.Add(layer.Entry{Path: "box", Type: layer.Dir, Opaque: opaque}, nil))
	f, err := os.Open(dir)
	testenv.Check(t, err)
	defer f.Close()
	testenv.Check(t, errors.Join(w.Pack(t.Context(), f, layer.PackOptions{Prefix: "box"}), w.Close()))
	return out.Bytes()
}

func copied(t *testing.T, dir string) []byte {
	var out bytes.Buffer
	w := layer.NewWriter(&out)
	testenv.Check(t, errors.Join(changes.FromDirectory(t.Context(), w, dir), w.Close()))
	return out.Bytes()
}

func layers(streams ...[]byte) (open []func() (io.ReadCloser, error)) {
	for _, s := range streams {
		open = append(open, func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(s)), nil })
	}
	return open
}

func between(t *testing.T, base changes.Base, written []byte, o changes.Options) ([]brig.FileChange, error) {
	return changes.Between(t.Context(), base, layer.NewReader(bytes.NewReader(written)), o)
}

func wantChanges(t *testing.T, base changes.Base, written []byte, o changes.Options, want string) []brig.FileChange {
	t.Helper()
	list, err := between(t, base, written, o)
	testenv.Check(t, err)
	var got []string
	for _, c := range list {
		text := string(c.Kind[0]) + ":" + c.File.Path
		if c.Kind != brig.Deleted {
			text += map[bool]string{false: "=", true: ">"}[c.Link] + string(c.File.Bytes)
		}
		got = append(got, text+map[bool]string{true: "*"}[c.File.Executable]+map[bool]string{true: "!"}[c.Conflict])
	}
	if strings.Join(got, " ") != want {
		t.Errorf("want %s\n got %s", want, strings.Join(got, " "))
	}
	return list
}

// now returns a time that the kernel's coarse clock puts between what came before and what follows.
func now() time.Time {
	defer time.Sleep(30 * time.Millisecond)
	return time.Now()
}

func TestAnOverlaysChanges(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	shell(t, dir, `mkdir -p d/e o skip; for f in same edit mode gone pipe untouched d/1 d/e/2 o/1 o/2 skip/1 `+outside+`/secret; do printf old >$f; done
		ln -s same l; ln -s `+outside+` out`)
	written := stream(t, "app/x file far", "box dir", "box/d file new", "box/edit file new", "box/far hard app/x", "box/gone gone", "box/l link edit",
		"box/mode exec old", "box/never gone", "box/o opaque", "box/o/1 file old", "box/out dir", "box/out/secret file old", "box/pipe fifo",
		"box/same file old", "box/skip opaque", "box/skip/x file hid", "box/twin hard box/same", "box/z hard box/skip/x", "tmp/x file no")
	o := changes.Options{Skip: func(name string) bool { return name == "skip" }}
	for _, base := range []changes.Base{
		{Dir: dir, Since: now()},
		{Layers: layers(stream(t, "box/o/3 file x", "box/gone/x file x", "box/never file x"), stream(t, "box/o opaque", "box/never gone"), copied(t, dir))},
	} {
		list := wantChanges(t, base, written, o, "a:d=new d:d/1 d:d/e/2 m:edit=new a:far=far d:gone m:l>edit m:mode=old* d:o/2 d:out a:out/secret=old d:pipe a:twin=old a:z=hid")
		if want := fmt.Sprintf("%x", sha256.Sum256([]byte("old"))); list[1].Before != want || list[3].Before != want || list[0].Before != "" {
			t.Errorf("wrong sums in %v", list[:4])
		}
	}
	wantChanges(t, changes.Base{}, stream(t, "box/a file 1", "box/b gone"), changes.Options{}, "a:a=1")
}

func TestChangesRebuildWhatAShellDid(t *testing.T) {
	box, dir := t.TempDir(), t.TempDir()
	shell(t, dir, `mkdir -p a/b c; seq 400000 >big; cp big big2; echo 1 >a/b/f; echo 2 >c/g; echo 3 >"$(printf 'caf\351')"; ln -s c l; cp -a . `+box)
	base := changes.Base{Dir: dir, Since: now()}
	shell(t, box, `touch big; tr 1 2 <big >big2; ln big big3; mv a z; echo 4 >a; rm l caf*; mv c l; ln -s l c; truncate -s 3M holes`)
	s := spool.NewStore(spool.Config{Memory: 64 << 20, Most: 64 << 20, Dirs: []string{t.TempDir()}}).Open(t.Context(), "test")
	defer s.Close()
	list, err := between(t, base, packed(t, box, true), changes.Options{Spool: s})
	testenv.Check(t, err)
	if len(list) != 11 || list[0].File.Spooled == nil {
		t.Errorf("got %v", list)
	}
	testenv.Check(t, workspace.Apply(dir, list))
	shell(t, dir, "diff -r --no-dereference . "+box+" >&2")
}

func TestTheUsersOwnWorkIsNotTheSandboxs(t *testing.T) {
	box, dir, elsewhere := t.TempDir(), t.TempDir(), t.TempDir()
	shell(t, dir, `mkdir d `+elsewhere+`/moved; for f in both mine removed theirs d/1 `+elsewhere+`/moved/1; do printf old >$f; done; cp -a . `+box)
	since, original := now(), copied(t, dir)
	shell(t, box, `printf box >both; printf box >theirs; printf box >new; rm -r d`)
	shell(t, dir, `printf user >both; printf user >mine; printf user >new; printf user >created; rm removed; mv `+elsewhere+`/moved .`)
	whole := packed(t, box, true)
	wantChanges(t, changes.Base{Dir: dir, Layers: layers(original)}, whole, changes.Options{}, "m:both=box! d:d/1 a:new=box! m:theirs=box")
	base := changes.Base{Dir: dir, Since: since}
	wantChanges(t, base, whole, changes.Options{}, "m:both=box! d:d/1 m:mine=old! d:moved/1! m:new=box! a:removed=old! m:theirs=box")
	shell(t, dir, "printf user >d/2")
	wantChanges(t, base, stream(t, "box/both file box", "box/d gone", "box/mine gone"), changes.Options{}, "m:both=box! d:d/1 d:mine!")
}

func TestMaxBytes(t *testing.T) {
	o, none := changes.Options{MaxBytes: 6}, changes.Base{}
	wantChanges(t, changes.Base{Layers: layers(stream(t, "box/t file touched"))}, stream(t, "box/a file 123", "box/b hard box/a", "box/t file touched"), o, "a:a=123 a:b=123")
	dir := t.TempDir()
	shell(t, dir, "truncate -s 1T sparse")
	sparse := packed(t, dir, true)
	for i, c := range []struct {
		base    changes.Base
		written []byte
	}{
		{none, stream(t, "box/a file 1234567")},
		{none, stream(t, "box/a file 123", "box/b hard box/a", "box/c hard box/a")},
		{none, stream(t, "app/a file 1234567", "box/b hard app/a")},
		{none, sparse},
		{changes.Base{Layers: layers(sparse)}, sparse},
	} {
		if _, err := between(t, c.base, c.written, o); !errors.Is(err, brig.ErrTooLarge) {
			t.Errorf("%d: got %v", i, err)
		}
	}
}

func fromTar(t *testing.T, archive []byte, maxBytes int64) ([]byte, error) {
	var out bytes.Buffer
	w := layer.NewWriter(&out)
	err := changes.FromTar(t.Context(), w, bytes.NewReader(archive), maxBytes)
	w.Close()
	return out.Bytes(), err
}

func TestArchivesOfTarAndPack(t *testing.T) {
	dir := t.TempDir()
	shell(t, dir, `mkdir -p a/b; printf 1 >a/b/f; chmod 4755 a/b/f; ln a/b/f h; ln -s /etc l; mkfifo p`)
	var own bytes.Buffer
	testenv.Check(t, workspace.Pack(&own, dir))
	for _, archive := range [][]byte{own.Bytes(), shell(t, dir, "tar -c ."), shell(t, dir, "tar -cz h a/b/f l h")} {
		out, err := fromTar(t, archive, 1<<20)
		testenv.Check(t, err)
		wantChanges(t, changes.Base{}, out, changes.Options{}, "a:a/b/f=1* a:h=1* a:l>/etc")
		wantTame(t, out)
	}
	wantTame(t, copied(t, dir))
}

// wantTame checks that all is in box and the code's own, and comes after its directory.
func wantTame(t *testing.T, out []byte) {
	r, dirs := layer.NewReader(bytes.NewReader(out)), map[string]bool{}
	for e, err := r.Next(); !errors.Is(err, io.EOF); e, err = r.Next() {
		testenv.Check(t, err)
		if e.UID != 1000 || e.GID != 1000 || e.Mode&^0o777 != 0 || e.Path != "box" && !dirs[e.Path[:strings.LastIndex(e.Path, "/")+1]] {
			t.Errorf("got %+v", e)
		}
		dirs[e.Path+"/"] = e.Type == layer.Dir
	}
}

func archiveOf(headers ...tar.Header) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, h := range headers {
		_ = w.WriteHeader(&h)
		_, _ = w.Write(make([]byte, h.Size))
	}
	w.Close()
	return out.Bytes()
}

func zipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data)
	w.Close()
	return out.Bytes()
}

func TestBadArchivesAreRefused(t *testing.T) {
	good, link := archiveOf(tar.Header{Name: "a", Size: 600}), tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: "/etc"}
	badSum := zipped(good)
	badSum[len(badSum)-6]++
	for kind, archives := range map[error][][]byte{
		nil: {good, zipped(good), archiveOf(link), archiveOf()},
		brig.ErrInvalidRequest: {nil, []byte("PK\x03\x04"), good[:700], good[:1536], zipped(good)[:40], badSum,
			archiveOf(tar.Header{Name: "../etc/x"}), archiveOf(tar.Header{Name: "/etc/x"}), archiveOf(tar.Header{Name: "."}),
			archiveOf(link, tar.Header{Name: "l/x"}), archiveOf(tar.Header{Name: "l/x"}, link), archiveOf(tar.Header{Name: strings.Repeat("n", 300)}),
			archiveOf(tar.Header{Name: "h", Typeflag: tar.TypeLink, Linkname: "../etc/passwd"})},
		brig.ErrTooLarge: {archiveOf(tar.Header{Name: "a", Size: 9000}), archiveOf(tar.Header{Name: strings.Repeat("d/", 50) + "a"}), zipped(make([]byte, 2<<20))},
	} {
		for i, archive := range archives {
			if _, err := fromTar(t, archive, 8000); !errors.Is(err, kind) {
				t.Errorf("%d: want %v, got %v", i, kind, err)
			}
		}
	}
}

func FuzzFromTar(f *testing.F) {
	f.Add(archiveOf(tar.Header{Name: "a/b", Size: 3}, tar.Header{Name: "h", Typeflag: tar.TypeLink, Linkname: "a/b"}, tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: "a"}))
	f.Fuzz(func(t *testing.T, archive []byte) {
		if out, err := fromTar(t, archive, 1<<20); err == nil {
			wantTame(t, out)
			wantChanges(t, changes.Base{Layers: layers(out)}, out, changes.Options{}, "")
		}
	})
}
