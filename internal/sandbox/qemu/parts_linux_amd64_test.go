package qemu

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	erofs "github.com/erofs/go-erofs"

	"github.com/brig-sandbox/brig/internal/jail/rootfs"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestKVMIsNeverSwappedForEmulation(t *testing.T) {
	for _, c := range []struct{ configured, obstacle, want string }{
		{"", "", KVM}, {"", "none here", Emulated}, {Emulated, "", Emulated}, {KVM, "", KVM}, {KVM, "none here", ""},
	} {
		if got, err := chooseAccel(c.configured, c.obstacle); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
	if obstacle := kvmObstacle(parseCPU("flags\t\t: fpu hypervisor\nvmx flags\t: ept\n\nflags: vmx\n")); !strings.Contains(obstacle, "processor") {
		t.Errorf("a processor without vmx or svm gave %q", obstacle)
	}
}

func TestDiskHoldsOnlyWhatAnyoneMayRead(t *testing.T) {
	dir, file := t.TempDir(), t.TempDir()+"/disk"
	large := bytes.Repeat([]byte("0123456789"), 10_000)
	check(t, os.Chmod(dir, 0o755), os.WriteFile(dir+"/public", large, 0o644), os.WriteFile(dir+"/private", nil, 0o600),
		os.Mkdir(dir+"/doc", 0o755), os.Mkdir(dir+"/closed", 0o700), os.Symlink("/etc/made-up", dir+"/link"))
	d := newDisk()
	check(t, d.add(rootfs.Entry{Path: "/usr", Source: dir}, []string{dir + "/doc"}), d.add(rootfs.Entry{Path: "/etc/made-up", Text: "text"}, nil),
		d.write(t.Context(), file, io.Discard))

	data, err := os.ReadFile(file)
	check(t, err)
	image, err := erofs.Open(bytes.NewReader(data))
	check(t, err)
	names, _ := fs.Glob(image, "usr/*")
	public, _ := fs.ReadFile(image, "usr/public")
	linked, _ := fs.ReadFile(image, "usr/link")
	if !slices.Equal(names, []string{"usr/link", "usr/public"}) || !bytes.Equal(public, large) || string(linked) != "text" {
		t.Errorf("the disk has %q, with %d bytes and %q", names, len(public), linked)
	}
}

func TestModulesFollowWhatTheyDependOn(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"virtio_mmio.ko": "mmio\x00depends=virtio-ring,virtio\x00", "virtio-ring.ko": "ring\x00depends=\x00", "erofs.ko": "erofs",
		"modules.builtin": "kernel/virtio.ko\nkernel/virtio_console.ko\n",
	} {
		check(t, os.WriteFile(dir+"/"+name, []byte(text), 0o600))
	}
	k := kernel{"vmlinuz", dir}
	if _, err := k.readModules(t.Context()); err == nil || !strings.Contains(err.Error(), "lacks the module virtio_blk") {
		t.Errorf("got %v", err)
	}
	check(t, os.WriteFile(dir+"/virtio_blk.ko", []byte("blk\x00depends=virtio_ring\x00"), 0o600))
	_, err := output(t.Context(), dir, "gzip", "virtio_blk.ko")
	check(t, err)
	modules, err := k.readModules(t.Context())
	check(t, err)
	var order []string
	for _, module := range modules {
		order = append(order, strings.Split(string(module), "\x00")[0])
	}
	if !slices.Equal(order, []string{"ring", "mmio", "blk", "erofs"}) {
		t.Errorf("the order is %q", order)
	}
}

func TestVersion1RecordIsRead(t *testing.T) {
	r, err := Config{}.readRecord("testdata/v1")
	if err != nil || r.Toolchains["python"].Command != "/srv/venv/bin/python" {
		t.Errorf("got %+v, %v", r, err)
	}
}
