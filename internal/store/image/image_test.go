//go:build linux

package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/home"
)

var written = time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// tarOf takes entries as "dir/", "file=text", "link->target", "hard=>target", "setuid!" and "device#".
func tarOf(entries ...string) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, e := range entries {
		h, text := &tar.Header{Typeflag: tar.TypeReg, Mode: 0o600, ModTime: written}, ""
		switch {
		case strings.Contains(e, "->"):
			h.Typeflag = tar.TypeSymlink
			h.Name, h.Linkname, _ = strings.Cut(e, "->")
		case strings.Contains(e, "=>"):
			h.Typeflag = tar.TypeLink
			h.Name, h.Linkname, _ = strings.Cut(e, "=>")
		case strings.HasSuffix(e, "/"):
			h.Typeflag, h.Name = tar.TypeDir, e
		case strings.HasSuffix(e, "!"):
			h.Name, h.Mode = e[:len(e)-1], 0o6777
		case strings.HasSuffix(e, "#"):
			h.Typeflag, h.Name = tar.TypeChar, e[:len(e)-1]
		default:
			h.Name, text, _ = strings.Cut(e, "=")
		}
		h.Size = int64(len(text))
		check(w.WriteHeader(h))
		must(w.Write([]byte(text)))
	}
	check(w.Close())
	return b.Bytes()
}

func imageOf(arch string, layers ...[]byte) v1.Image {
	img := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Config: v1.Config{Env: []string{"LD_PRELOAD=x", "PATH=/opt/bin:relative:/bin"}},
	}))
	for _, layer := range layers {
		img = must(mutate.AppendLayers(img, must(tarball.LayerFromOpener(func() (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(layer)), nil
		}))))
	}
	return img
}

func save(t *testing.T, name string, data []byte) string {
	file := filepath.Join(t.TempDir(), name)
	check(os.WriteFile(file, data, 0o600))
	return file
}

func dockerSave(t *testing.T, img v1.Image) string {
	var b bytes.Buffer
	check(tarball.Write(must(name.NewTag("localhost/test:1")), img, &b))
	return save(t, "saved.tar", b.Bytes())
}

// contents lists the files and links of a directory, in tarOf's notation.
func contents(dir string) (list []string) {
	check(fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || d.IsDir():
		case d.Type() == fs.ModeSymlink:
			list = append(list, name+"->"+must(os.Readlink(filepath.Join(dir, name))))
		default:
			list = append(list, name+"="+string(must(os.ReadFile(filepath.Join(dir, name)))))
		}
		return err
	}))
	return list
}

func wantContents(t *testing.T, dir string, want ...string) {
	t.Helper()
	if got := contents(dir); !slices.Equal(got, want) {
		t.Errorf("the root holds %q, want %q", got, want)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestLayersApplyInOrder(t *testing.T) {
	img := must(Import(t.Context(), home.Home(t.TempDir()), dockerSave(t, imageOf(runtime.GOARCH,
		tarOf("a=old", "gone/x=1", "opaque/low=1", "opaque/sub/low=1", "run/", "var/run->/run", "was-dir/x=1", "target=t"),
		tarOf("a=new", ".wh.gone", "opaque/sub/high=2", "opaque/.wh..wh..opq", "var/run/pid=3", "was-dir=file", "hard=>target", "suid!", "dev/sda#"),
	)), Options{}))
	wantContents(t, img.Dir, "a=new", "hard=t", "opaque/sub/high=2", "run/pid=3", "suid=", "target=t", "var/run->/run", "was-dir=file")
	if info := must(os.Stat(filepath.Join(img.Dir, "suid"))); info.Mode() != 0o755 || !info.ModTime().Equal(written) {
		t.Errorf("a set-id file became %v, written %v", info.Mode(), info.ModTime())
	}
	if !slices.Equal(img.Path, []string{"/opt/bin", "/bin"}) {
		t.Errorf("PATH is %q", img.Path)
	}
}

func TestEveryKindOfArchive(t *testing.T) {
	layer := tarOf("./", "./bin/x=1")
	ours := imageOf(runtime.GOARCH, layer)
	dir := t.TempDir()
	check(must(layout.Write(dir, empty.Index)).AppendIndex(bothArchitectures(ours)))
	var oci, gz bytes.Buffer
	w := tar.NewWriter(&oci)
	check(errors.Join(w.AddFS(os.DirFS(dir)), w.Close()))
	z := gzip.NewWriter(&gz)
	must(z.Write(layer))
	check(z.Close())
	id := must(ours.ConfigName()).String()
	for file, digest := range map[string]string{
		dir: id, dockerSave(t, ours): id, save(t, "oci.tar", oci.Bytes()): id,
		save(t, "root.tar", layer): digestOf(layer), save(t, "ROOT.TAR.GZ", gz.Bytes()): digestOf(layer),
		save(t, "root.tar.zst", must(zstd.NewWriter(nil)).EncodeAll(layer, nil)): digestOf(layer),
	} {
		img, err := Import(t.Context(), home.Home(t.TempDir()), file, Options{})
		if err != nil || img.Digest != digest {
			t.Fatalf("%s: %v, %v; want the digest %s", file, img, err, digest)
		}
		wantContents(t, img.Dir, "bin/x=1")
	}
}

func bothArchitectures(ours v1.Image) v1.ImageIndex {
	return mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: imageOf("s390x", tarOf("other=1")), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "s390x"}}},
		mutate.IndexAddendum{Add: ours, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: runtime.GOARCH}}})
}

func TestImportFromARegistry(t *testing.T) {
	serve := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "fake" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		serve.ServeHTTP(w, r)
	}))
	defer server.Close()
	host := server.Listener.Addr().String()
	ref := host + "/tools/x:1"
	check(remote.WriteIndex(must(name.ParseReference(ref)), bothArchitectures(imageOf(runtime.GOARCH, tarOf("bin/x=1"))),
		remote.WithAuth(&authn.Basic{Username: "me", Password: "fake"})))

	h, logins := home.Home(t.TempDir()), save(t, "config.json", []byte("{}"))
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", filepath.Dir(logins))
	_, err := Import(t.Context(), h, ref, Options{})
	wantError(t, err, "401")

	check(os.WriteFile(logins, []byte(`{"auths": {"`+host+`": {"username": "me", "password": "fake"}}}`), 0o600))
	must(Import(t.Context(), h, ref, Options{}))
	wantContents(t, must(Root(h, ref)).Dir, "bin/x=1")
	_, err = Import(t.Context(), h, host+"/tools/x:2", Options{})
	wantError(t, err, "MANIFEST_UNKNOWN")
}

func TestUnpackingStaysInsideTheRoot(t *testing.T) {
	canary := save(t, "canary", []byte("intact"))
	outside := filepath.Dir(canary)
	up := strings.Repeat("../", 20)
	for _, c := range []struct {
		entries []string
		refused bool
	}{
		{[]string{canary + "=changed"}, false},
		{[]string{"out->" + outside, "out/canary=changed"}, false},
		{[]string{"out->" + up + outside, "out/canary=changed"}, false},
		{[]string{"out->" + outside, "out/.wh.canary", "out/.wh..wh..opq"}, false},
		{[]string{"file->" + canary, "file=changed"}, false},
		{[]string{up + canary + "=changed"}, true},
		{[]string{"hard=>" + canary}, true},
		{[]string{"out->" + outside, "hard=>out/canary"}, true},
		{[]string{"a/.wh..."}, true},
		{[]string{"loop->loop", "loop/x=1"}, true},
	} {
		_, err := Import(t.Context(), home.Home(t.TempDir()), save(t, "x.tar", tarOf(c.entries...)), Options{})
		if (err != nil) != c.refused {
			t.Errorf("%q: %v; want refused: %v", c.entries, err, c.refused)
		}
		wantContents(t, outside, "canary=intact")
	}
}

func TestRootWithALinkedMountPointIsRefused(t *testing.T) {
	h := home.Home(t.TempDir())
	for _, name := range []string{"dev", "proc", "tmp", "box"} {
		_, err := Import(t.Context(), h, save(t, "bad.tar", tarOf("bin/x=1", name+"->/etc")), Options{})
		wantError(t, err, "/"+name+" is a link")
	}
	dir := must(Import(t.Context(), h, save(t, "good.tar", tarOf("bin/x=1", "dev/")), Options{})).Dir
	must(Root(h, dir))
	check(errors.Join(os.Remove(dir+"/dev"), os.Symlink("/etc", dir+"/dev")))
	_, err := Root(h, dir)
	wantError(t, err, "/dev is a link")
}

func TestBadImagesAreRefusedAndLeaveNothing(t *testing.T) {
	h, good := home.Home(t.TempDir()), tarOf("x="+strings.Repeat("x", 5000))
	altered := t.TempDir()
	img := imageOf(runtime.GOARCH, good)
	check(must(layout.Write(altered, empty.Index)).AppendImage(img))
	check(os.WriteFile(filepath.Join(altered, "blobs/sha256", must(must(img.Layers())[0].Digest()).Hex), tarOf("x=evil"), 0o600))
	for file, want := range map[string]string{
		altered:                                                    "should have sha256:",
		dockerSave(t, imageOf("s390x", good)):                      "it is for linux/s390x",
		save(t, "cut.tar", good[:2000]):                            "unexpected EOF",
		save(t, "text.tar", []byte("hello")):                       "not a whole tar archive",
		save(t, "empty.tar", nil):                                  "it is empty",
		save(t, "x.tar.xz", []byte("\xfd7zXZ\x00....")):            "unxz",
		save(t, "big.tar", tarOf("x="+strings.Repeat("x", 1<<20))): "--max-size",
		filepath.Join(t.TempDir(), "absent.tar"):                   "no such file",
		t.TempDir():                                                "no OCI layout",
	} {
		_, err := Import(t.Context(), h, file, Options{MaxBytes: 1 << 20})
		wantError(t, err, want)
	}
	wantContents(t, string(h), "images/.lock=")
}

func TestANameIsReplacedOnlyOnRequest(t *testing.T) {
	h := home.Home(t.TempDir())
	first, second := save(t, "x.tar", tarOf("v=1")), save(t, "x.tar", tarOf("v=2"))
	must(Import(t.Context(), h, first, Options{}))
	must(Import(t.Context(), h, first, Options{}))
	_, err := Import(t.Context(), h, second, Options{})
	wantError(t, err, "--replace")
	wantContents(t, must(Find(h, "x")).Dir, "v=1")
	must(Import(t.Context(), h, second, Options{Replace: true}))
	wantContents(t, must(Find(h, "x")).Dir, "v=2")
	check(Remove(h, "x", nil))
	if _, err := Root(h, "x"); !errors.Is(err, brig.ErrNotFound) || len(must(List(h))) != 0 {
		t.Errorf("after removal: %v", err)
	}
}

func TestVersion1StoreIsRead(t *testing.T) {
	img := must(Root("testdata/v1", "tools:1"))
	if img.Source != "tools.tar" || !slices.Equal(img.Path, []string{"/opt/bin"}) {
		t.Errorf("read %+v", *img)
	}
	wantContents(t, img.Dir, "hello=hello\n")
}

func FuzzUnpack(f *testing.F) {
	f.Add(tarOf("a/b=1", "l->../..", "l/c=2", "h=>a/b", "a/.wh.b", ".wh..wh..opq"))
	f.Add(tarOf("oci-layout={}", `index.json={"manifests":[]}`))
	f.Add(tarOf(`manifest.json=[{"Config":"c","Layers":["../x"]}]`, "c={}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		file := save(t, "x.tar", data)
		_, _ = Import(t.Context(), home.Home(filepath.Dir(file)), file, Options{MaxBytes: 1 << 20})
		top := map[string]bool{}
		for _, e := range must(os.ReadDir(filepath.Dir(file))) {
			top[e.Name()] = true
		}
		if !maps.Equal(top, map[string]bool{"x.tar": true, "images": true}) {
			t.Errorf("the home holds %v", top)
		}
	})
}
