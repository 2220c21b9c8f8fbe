package layer

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func readAll(data []byte) error {
	for r := NewReader(bytes.NewReader(data)); ; {
		if _, err := r.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func forged(headers ...tar.Header) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, h := range headers {
		_ = w.WriteHeader(&h)
		_, _ = w.Write(make([]byte, h.Size))
	}
	w.Close()
	return b.Bytes()
}

func TestForgedStreamsAreRefused(t *testing.T) {
	sized := tar.Header{Name: "f", PAXRecords: map[string]string{sizeRecord: "10"}}
	run := func(offset string) tar.Header {
		return tar.Header{Name: "data", Size: 4, PAXRecords: map[string]string{offsetRecord: offset}}
	}
	good := forged(sized, run("0"), run("6"), tar.Header{Name: "g"})
	must(t, readAll(good))
	for i, data := range [][]byte{
		forged(tar.Header{Name: "../f"}), forged(tar.Header{Name: "/f"}), forged(tar.Header{Name: "a//f"}), forged(tar.Header{Name: "."}),
		forged(tar.Header{Name: "d", Typeflag: tar.TypeChar, Devmajor: 1}), forged(tar.Header{Name: "d", Typeflag: tar.TypeBlock}),
		forged(tar.Header{Name: "h", Typeflag: tar.TypeLink, Linkname: "../f"}), forged(tar.Header{Name: "h", Typeflag: tar.TypeLink, Linkname: "h"}),
		forged(tar.Header{Name: "f", PAXRecords: map[string]string{"SCHILY.xattr.user.overlay.redirect": "/etc"}}),
		forged(tar.Header{Name: "f", PAXRecords: map[string]string{sizeRecord: "-1"}}), forged(tar.Header{Name: "f", Uid: -1}),
		forged(run("0")), forged(sized, run("7")), forged(sized, run("0"), run("3")), forged(sized, run("-1")),
	} {
		if err := readAll(data); !errors.Is(err, ErrInvalid) {
			t.Errorf("stream %d: %v", i, err)
		}
	}
	for end := 0; end < len(good); end += 256 {
		if err := readAll(good[:end]); !errors.Is(err, ErrInvalid) {
			t.Errorf("cut at %d of %d: %v", end, len(good), err)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(stream(f, dir("a").opaque(), file("a/f", "x"+strings.Repeat("\x00", 2*block)), link(HardLink, "h", "a/f"), link(Link, "l", ".."), whiteout("a")))
	f.Fuzz(func(t *testing.T, data []byte) {
		outer := t.TempDir()
		root := filepath.Join(outer, "root")
		must(t, os.Mkdir(root, 0o700))
		if unpack(t, root, UnpackOptions{Overlay: true, MaxBytes: 1 << 20}, data) == nil {
			must(t, readAll(pack(t, root, PackOptions{Overlay: true})))
		}
		if entries, _ := os.ReadDir(outer); len(entries) != 1 {
			t.Errorf("outside are %v", entries)
		}
	})
}

// again runs tests of this binary in another process, with the variable "inside" set.
func again(t *testing.T, tests string, attr *syscall.SysProcAttr, wrapper ...string) {
	t.Helper()
	argv := append(wrapper, "-test.run="+tests, "-test.v")
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr, cmd.Dir, cmd.Env = attr, "/", []string{"inside=1", "PATH=" + os.Getenv("PATH")}
	if out, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("--- PASS")) {
		t.Errorf("%v: %s", err, out)
	}
}

func TestAnOrdinaryUserIsNotKeptOutOfOwnFiles(t *testing.T) {
	if os.Geteuid() == 0 {
		again(t, t.Name(), &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}, "/proc/self/exe")
		return
	}
	items := []item{dir("a").mode(0), dir("a/b").mode(0o400), file("a/b/f", "x").mode(0), link(HardLink, "h", "a/b/f").mode(0)}
	root, widened := t.TempDir(), t.TempDir()
	must(t, unpack(t, root, UnpackOptions{}, stream(t, items...)))
	wantTree(t, root, items...)
	wantTree(t, root, items...) // the modes were put back
	must(t, unpack(t, root, UnpackOptions{}, stream(t, whiteout("a"))))
	wantTree(t, root, file("h", "x").mode(0))
	must(t, unpack(t, widened, UnpackOptions{Overlay: true}, stream(t, items[:3]...)))
	wantTree(t, widened, items[0].mode(0o700), items[1].mode(0o700), items[2].mode(0o600))
}

func TestUnderGVisor(t *testing.T) {
	testenv.Root(t)
	runsc := testenv.Tool(t, "runsc", "apt install runsc")
	self, err := os.Executable()
	must(t, err)
	again(t, "OrdinaryUser|NoLink|WideDirectory", nil, runsc, "--root", t.TempDir(), "--network=none", "--ignore-cgroups", "do", self)
}

func TestOwners(t *testing.T) {
	testenv.Root(t)
	root, owned := t.TempDir(), file("f", "x").mode(0o755|os.ModeSetuid)
	owned.UID, owned.GID = 100007, 100008
	for _, c := range []struct {
		owners bool
		want   string
	}{{true, "7 8 urwxr-xr-x"}, {false, "0 0 -rwxr-xr-x"}} {
		must(t, unpack(t, root, UnpackOptions{Owners: c.owners}, stream(t, owned)))
		e, err := NewReader(bytes.NewReader(pack(t, root, PackOptions{UIDBase: 100000}))).Next()
		if got := fmt.Sprint(e.UID, e.GID, e.Mode); err != nil || got != c.want {
			t.Errorf("got %s, %v; want %s", got, err, c.want)
		}
	}
}

func TestWithRealMounts(t *testing.T) {
	testenv.Root(t)
	if os.Getenv("inside") == "" {
		again(t, t.Name(), &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}, "/proc/self/exe")
		return
	}
	mount := func(source, target, kind string, flags uintptr, data string) {
		must(t, unix.Mount(source, target, kind, flags, data))
		t.Cleanup(func() { must(t, unix.Unmount(target, unix.MNT_DETACH)) })
	}
	base, squashed, merged := t.TempDir(), t.TempDir(), t.TempDir()
	must(t, unpack(t, base, UnpackOptions{}, stream(t, file("gone/old", "1"), file("kept", "1"))))
	must(t, unpack(t, squashed, UnpackOptions{Overlay: true}, stream(t, whiteout("gone"), dir("new"), file("new/f", "2"))))
	must(t, unpack(t, squashed, UnpackOptions{Overlay: true}, stream(t, dir("gone"), whiteout("new/f"))))
	mount("overlay", merged, "overlay", 0, "userxattr,lowerdir="+squashed+":"+base)
	wantTree(t, merged, dir("gone"), file("kept", "1"), dir("new"))
	if names, err := open(t, merged+"/new").Readdirnames(0); len(names) != 0 || err != nil {
		t.Errorf("a whiteout shows: %q, %v", names, err)
	}

	mount(base+"/gone", squashed+"/new", "", unix.MS_BIND, "")
	wantTree(t, squashed, dir("gone").opaque())
	if err := unpack(t, squashed, UnpackOptions{}, stream(t, whiteout("new"))); !errors.Is(err, unix.EBUSY) {
		t.Errorf("deleting a mount point: %v", err)
	}
	wantTree(t, base+"/gone", file("old", "1"))
}

func TestAWideDirectoryIsReadInParts(t *testing.T) {
	root := t.TempDir()
	var want, got []string
	for i := range 50 {
		want = append(want, fmt.Sprintf("%02d", i))
		must(t, os.WriteFile(filepath.Join(root, want[i]), nil, 0o600))
	}
	p := &packer{ctx: t.Context(), buf: make([]byte, 300)}
	must(t, p.start(int(open(t, root).Fd())))
	defer p.close()
	for after, more := "", true; more; after = got[len(got)-1] {
		names, cut, err := p.namesAfter(after, 7)
		must(t, err)
		if got, more = append(got, names...), cut; len(names) > 7 {
			t.Fatalf("it held %q", names)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func BenchmarkFiveThousandFiles(b *testing.B) {
	var items []item
	for i := range 5000 {
		items = append(items, file(fmt.Sprintf("%02d/%d", i/100, i), strings.Repeat("x", 20<<10)))
	}
	data, root := stream(b, items...), b.TempDir()
	must(b, unpack(b, root, UnpackOptions{}, data))
	b.Run("Pack", func(b *testing.B) {
		for b.Loop() {
			must(b, NewWriter(io.Discard).Pack(b.Context(), open(b, root), PackOptions{}))
		}
	})
	b.Run("Unpack", func(b *testing.B) {
		for b.Loop() {
			must(b, unpack(b, b.TempDir(), UnpackOptions{}, data))
		}
	})
}
