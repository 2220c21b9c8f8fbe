package layer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

var when = time.Unix(1700000000, 123456789)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type item struct {
	Entry
	content string
}

func dir(path string) item {
	return item{Entry: Entry{Path: path, Type: Dir, Mode: 0o755, Modified: when}}
}
func file(path, content string) item {
	return item{Entry{Path: path, Type: File, Mode: 0o644, Modified: when, Size: int64(len(content))}, content}
}
func link(kind Type, path, target string) item {
	mode := map[Type]os.FileMode{Link: 0o777, HardLink: 0o644}[kind]
	return item{Entry: Entry{Path: path, Type: kind, Mode: mode, Modified: when, Target: target}}
}
func whiteout(path string) item {
	return item{Entry: Entry{Path: path, Type: Whiteout, Modified: time.Unix(0, 0)}}
}
func (i item) opaque() item               { i.Opaque = true; return i }
func (i item) mode(mode os.FileMode) item { i.Mode = mode; return i }

func stream(t testing.TB, items ...item) []byte {
	t.Helper()
	var b bytes.Buffer
	w := NewWriter(&b)
	for _, i := range items {
		must(t, w.Add(i.Entry, strings.NewReader(i.content)))
	}
	must(t, w.Close())
	return b.Bytes()
}

func open(t testing.TB, path string) *os.File {
	t.Helper()
	f, err := os.Open(path)
	must(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func unpack(t testing.TB, root string, o UnpackOptions, data []byte) error {
	_, err := Unpack(t.Context(), NewReader(bytes.NewReader(data)), open(t, root), o)
	return err
}

func pack(t testing.TB, root string, o PackOptions) []byte {
	t.Helper()
	var b bytes.Buffer
	w := NewWriter(&b)
	must(t, w.Pack(t.Context(), open(t, root), o))
	must(t, w.Close())
	return b.Bytes()
}

// wantTree compares all but the owners.
func wantTree(t *testing.T, root string, want ...item) {
	t.Helper()
	var got []item
	for r := NewReader(bytes.NewReader(pack(t, root, PackOptions{Overlay: true}))); ; {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		content, err := io.ReadAll(r)
		must(t, err)
		e.UID, e.GID = 0, 0
		got = append(got, item{e, string(content)})
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %.2000s\nwant %.2000s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func TestATreeSurvivesTheRoundTrip(t *testing.T) {
	holey := "a" + strings.Repeat("\x00", 3*block) + "b" + strings.Repeat("\x00", 2*block)
	items := []item{
		file(".wh.x", "only a file"), dir("a").mode(0o777 | os.ModeSticky).opaque(), file("a/f", "text"), whiteout("a/gone"),
		file("empty", ""), link(HardLink, "hard", "a/f"), file("holes", holey), file("large", strings.Repeat(holey, 100)),
		link(Link, "link", "/etc/passwd"), {Entry: Entry{Path: "pipe", Type: FIFO, Mode: 0o640, Modified: when}},
		file("setuid", "x").mode(0o755 | os.ModeSetuid), file("\xff\n", "odd name"),
	}
	root := t.TempDir()
	must(t, unpack(t, root, UnpackOptions{Overlay: true}, stream(t, items...)))
	wantTree(t, root, items...)
	if got, _ := os.ReadFile(filepath.Join(root, "holes")); string(got) != holey {
		t.Error("the file with holes differs on the disk")
	}
}

func TestLayersSquashOrApply(t *testing.T) {
	layers := [][]byte{
		stream(t, dir("a"), file("a/old", "1"), whiteout("b"), dir("c"), dir("c/d"), file("c/d/e", "1"), file("f", "1"), link(HardLink, "g", "f")),
		stream(t, dir("a").opaque(), file("a/new", "2"), dir("b"), whiteout("c"), file("f", "2")),
	}
	squashed, applied := t.TempDir(), t.TempDir()
	for _, l := range layers {
		must(t, unpack(t, squashed, UnpackOptions{Overlay: true}, l))
		must(t, unpack(t, applied, UnpackOptions{}, l))
	}
	wantTree(t, squashed, dir("a").opaque(), file("a/new", "2"), dir("b").opaque(), whiteout("c"), file("f", "2"), file("g", "1"))
	wantTree(t, applied, dir("a"), file("a/new", "2"), dir("b"), file("f", "2"), file("g", "1"))
}

func TestUnpackGoesThroughNoLink(t *testing.T) {
	outside := t.TempDir()
	must(t, unpack(t, outside, UnpackOptions{}, stream(t, file("canary", "safe"))))
	out, canary := link(Link, "out", outside), link(Link, "c", outside+"/canary")
	for _, last := range []item{file("out/canary", "x"), whiteout("out/canary"), link(HardLink, "h", "out/canary"), link(HardLink, "h", "c")} {
		if err := unpack(t, t.TempDir(), UnpackOptions{}, stream(t, out, canary, last)); !errors.Is(err, ErrInvalid) {
			t.Errorf("%v: %v", last, err)
		}
	}
	must(t, unpack(t, t.TempDir(), UnpackOptions{}, stream(t, out, canary, file("c", "x"), dir("out").opaque(), file("out/canary", "x"))))
	wantTree(t, outside, file("canary", "safe"))
}

func TestAHoleCostsNothing(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	f, err := os.Create(filepath.Join(from, "f"))
	must(t, err)
	_, err = f.WriteAt([]byte("middle"), 1<<39+5)
	must(t, errors.Join(err, f.Truncate(1<<40), f.Close()))
	data := pack(t, from, PackOptions{})
	must(t, unpack(t, to, UnpackOptions{MaxBytes: block}, data))
	if len(data) > 4*block || !bytes.Equal(data, pack(t, to, PackOptions{})) {
		t.Errorf("the stream has %d bytes, or the copy differs", len(data))
	}
	if err := unpack(t, to, UnpackOptions{MaxBytes: block - 1}, data); !errors.Is(err, ErrTooLarge) {
		t.Errorf("past the limit: %v", err)
	}
	var copied bytes.Buffer
	r, w := NewReader(bytes.NewReader(data)), NewWriter(&copied)
	e, err := r.Next()
	must(t, errors.Join(err, w.Add(e, r), w.Close()))
	if !bytes.Equal(copied.Bytes(), data) {
		t.Error("a copy from stream to stream differs")
	}
}

func TestDeepTrees(t *testing.T) {
	root, deep := t.TempDir(), strings.Repeat("d/", MaxPath/2-1)+"ff"
	must(t, unpack(t, root, UnpackOptions{}, stream(t, file(deep, "x"), link(HardLink, "z", deep))))
	if !bytes.Contains(pack(t, root, PackOptions{}), []byte("linkpath="+deep)) {
		t.Error("the deepest file is missing")
	}
	if err := NewWriter(io.Discard).Pack(t.Context(), open(t, root), PackOptions{Prefix: "p"}); !errors.Is(err, ErrPathTooLong) {
		t.Errorf("a longer path: %v", err)
	}
	must(t, unpack(t, root, UnpackOptions{}, stream(t, whiteout("d"))))
	wantTree(t, root, file("z", "x"))
}
