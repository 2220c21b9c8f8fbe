//go:build linux

package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/store/layer"
)

func importLayers(t *testing.T, h home.Home, name string, layers ...[]byte) *Image {
	return must(Import(t.Context(), h, dockerSave(t, imageOf(runtime.GOARCH, layers...)), Options{Name: name, Replace: true}))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func addFile(t *testing.T, w *Work, on *Image, name string) *Image {
	return must(w.Edit(t.Context(), on, func(ed *Editor) error {
		return ed.Add(layer.Entry{Path: name, Type: layer.File, Mode: 0o644, Size: 1}, strings.NewReader("1"))
	}))
}

func TestImagesShareLayers(t *testing.T) {
	h, base := home.Home(t.TempDir()), tarOf("base=1")
	a, b := importLayers(t, h, "a", base, tarOf("a=1")), importLayers(t, h, "b", base, tarOf("b=1"))
	if a.Layers[0] != b.Layers[0] || a.Layers[1] == b.Layers[1] || a.OwnBytes(must(List(h))) != a.Bytes/2 {
		t.Errorf("the layers are %q and %q", a.Layers, b.Layers)
	}
	if !slices.Contains(a.Env, "LD_PRELOAD=x") {
		t.Errorf("the variables are %q", a.Env)
	}
	check(Remove(h, "a", nil))
	if exists(a.Dir) || exists(a.Layers[1]) {
		t.Error("what only the removed image had is still there")
	}
	wantContents(t, b.Layers[0], "base=1")
	check(Remove(h, "b", nil))
	wantContents(t, string(h), "images/.lock=")
}

func TestLayersKeepTrueModesAndTheRootIsReadable(t *testing.T) {
	h := home.Home(t.TempDir())
	w := must(Begin(h, 0))
	defer w.Close()
	built := must(w.Edit(t.Context(), &Image{}, func(ed *Editor) error {
		return errors.Join(
			ed.Add(layer.Entry{Path: "private", Type: layer.Dir, Mode: 0o700, UID: 7}, nil),
			ed.Add(layer.Entry{Path: "pipe", Type: layer.FIFO, Mode: 0o666}, nil),
			ed.Add(layer.Entry{Path: "su", Type: layer.File, Mode: 0o755 | fs.ModeSetuid}, nil))
	}))
	img := must(w.Install(t.Context(), addFile(t, w, built, "private/file"), "x", ""))
	stat := func(dir, name string) fs.FileInfo { return must(os.Lstat(filepath.Join(dir, name))) }
	if e := must(img.View().Lstat("private")); e.Mode != 0o700 || w.can.owners && e.UID != 7 {
		t.Errorf("a file in a later layer changed its directory to %+v", e)
	}
	if stat(img.Layers[0], "su").Mode() != 0o755|fs.ModeSetuid || stat(img.Dir, "su").Mode() != 0o755 ||
		stat(img.Dir, "private").Mode().Perm() != 0o755 || exists(img.Dir+"/pipe") {
		t.Error("a mode is wrong, or the root has the FIFO")
	}
	if !os.SameFile(stat(img.Dir, "private/file"), stat(img.Layers[len(img.Layers)-1], "private/file")) {
		t.Error("a readable file was copied")
	}
}

func TestAnOpenImageOutlivesItsName(t *testing.T) {
	for _, version := range []int{1, 2} {
		h := home.Home(t.TempDir())
		if version == 1 {
			check(os.CopyFS(string(h), os.DirFS("testdata/v1")))
		} else {
			importLayers(t, h, "tools:1", tarOf("hello=hello\n"))
		}
		s := NewStore(h)
		old, release, err := s.Open("tools:1")
		check(err)
		if listed := must(s.List()); listed[0] != old {
			t.Error("an unchanged image has two pointers")
		}
		cache := must(old.Cache(h))
		check(os.MkdirAll(cache, 0o700))

		importLayers(t, h, "tools:1", tarOf("hello=new"))
		replaced, releaseNew, err := s.Open("tools:1")
		check(err)
		wantContents(t, replaced.Dir, "hello=new")
		releaseNew()
		check(Remove(h, "tools:1", nil))
		must(Prune(h))
		if _, _, err := s.Open("tools:1"); !errors.Is(err, brig.ErrNotFound) || !exists(cache) {
			t.Errorf("after removal: %v; the cache is there: %v", err, exists(cache))
		}
		wantContents(t, old.Dir, "hello=hello\n")
		wantContents(t, old.Layers[0], "hello=hello\n")

		release()
		must(Prune(h))
		wantContents(t, string(h), "images/.lock=")
		if exists(cache) {
			t.Error("the cache outlived the image")
		}
	}
}

func TestPruneSparesABuildInProgress(t *testing.T) {
	h := home.Home(t.TempDir())
	w := must(Begin(h, 0))
	step := addFile(t, w, addFile(t, w, &Image{}, "a"), "b")
	if pruned := must(Prune(h)); pruned.Layers != 0 {
		t.Errorf("pruned %+v", pruned)
	}
	check(w.Remember("key", step))
	w.Close()
	w = must(Begin(h, 0))
	if cached := w.Cached("key"); cached == nil || !slices.Equal(cached.Layers, step.Layers) || w.Cached("other") != nil {
		t.Errorf("the cache has %+v", cached)
	}
	w.Close()
	if pruned := must(Prune(h)); pruned != (Pruned{len(step.Layers), step.Bytes}) {
		t.Errorf("pruned %+v", pruned)
	}
	wantContents(t, string(h), "images/.lock=")
}

func TestLayersAreMergedWhereTheyCannotStack(t *testing.T) {
	w := must(Begin(home.Home(t.TempDir()), 0))
	defer w.Close()
	first := addFile(t, w, addFile(t, w, &Image{}, "dir/kept"), "gone")
	deep := first.with(w.store, slices.Repeat(first.Chain, maxLayers))
	for i, on := range []*Image{deep, first} {
		w.can.whiteouts = on == deep
		img := must(w.Edit(t.Context(), addFile(t, w, on, fmt.Sprint("new", i)), func(ed *Editor) error { return ed.hide("gone") }))
		if len(img.Layers) != 2-i {
			t.Errorf("it has %d layers", len(img.Layers))
		}
		wantContents(t, must(w.Install(t.Context(), img, "x", "")).Dir, "dir/kept=1", fmt.Sprint("new", i, "=1"))
	}
	wantContents(t, must(w.Install(t.Context(), first, "x", "")).Dir, "dir/kept=1", "gone=1")
}

func TestVersion2StoreIsRead(t *testing.T) {
	img := must(Root("testdata/v2", "tools:2"))
	if img.WorkDir != "/app" || !slices.Equal(img.Env, []string{"PATH=/opt/bin"}) || len(img.Layers) != 2 {
		t.Fatalf("read %+v", *img)
	}
	wantContents(t, img.Dir, "a=1", "b=1")
	wantContents(t, img.Layers[1], "b=1")
}

func TestPackagesAreThoseOfTheInterpreterInUse(t *testing.T) {
	img := importLayers(t, home.Home(t.TempDir()), "x", tarOf(
		"opt/bin/python3=", "opt/lib/python3.13/site-packages/sklearn/", "opt/lib/python3.13/site-packages/obscure/",
		"usr/bin/python3=", "usr/lib/python3/dist-packages/numpy/",
		"usr/bin/node=", "node_modules/lodash/", "usr/lib/node_modules/zod/"))
	if got, want := img.Packages(), (map[string][]string{"python": {"scikit-learn"}, "javascript": {"lodash"}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
	if got := HostPackages(img.Dir+"/opt/bin/python3", ""); !reflect.DeepEqual(got, map[string][]string{"python": {"scikit-learn"}}) {
		t.Errorf("on the host: %v", got)
	}
}

func TestOpenWhileOthersReplaceAndPrune(t *testing.T) {
	h := home.Home(t.TempDir())
	importLayers(t, h, "x", tarOf("base=1"), tarOf("v=0"))
	var writers sync.WaitGroup
	for i := range 2 {
		writers.Go(func() {
			for round := range 3 {
				importLayers(t, h, "x", tarOf("base=1"), tarOf(fmt.Sprint("v=", (i+round)%2)))
				must(Prune(h))
			}
		})
	}
	var done atomic.Bool
	go func() { writers.Wait(); done.Store(true) }()
	for s := NewStore(h); !done.Load(); time.Sleep(time.Millisecond) {
		img, release, err := s.Open("x")
		check(err)
		wantContents(t, img.Dir, "base=1", contents(img.Layers[1])[0])
		release()
	}
}

func TestARootWithoutHostsGetsThem(t *testing.T) {
	h, ours := home.Home(t.TempDir()), "etc/hosts="+rootfs.Hosts
	for entry, want := range map[string]string{"etc/": ours, "etc/hosts=": ours, "etc/hosts=own": "etc/hosts=own", "etc->/tmp": "etc->/tmp"} {
		wantContents(t, importLayers(t, h, "x", tarOf(entry)).Dir, want)
	}
}
