package qemu

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// neededModules are what a guest needs to reach its disk and its one port, in the order of loading.
var neededModules = []string{"virtio_mmio", "virtio_console", "virtio_blk", "erofs"}

// A kernel is a Linux image, and the directory of its modules, if it has any.
type kernel struct{ image, modules string }

// findKernel returns the operator's kernel; or else Debian's small one for virtual machines, which it
// downloads into dir; or else the one that this machine runs.
func findKernel(ctx context.Context, c Config, dir string, progress io.Writer) (kernel, error) {
	if c.Kernel != "" {
		return kernel{c.Kernel, cmp.Or(c.Modules, modulesBeside(c.Kernel))}, nil
	}
	if name := debianKernel(ctx); name != "" {
		fmt.Fprintln(progress, "downloading", name)
		return downloadKernel(ctx, name, dir)
	}
	var host unix.Utsname
	if err := unix.Uname(&host); err != nil {
		return kernel{}, err
	}
	release := unix.ByteSliceToString(host.Release[:])
	for _, image := range []string{"/boot/vmlinuz-" + release, "/lib/modules/" + release + "/vmlinuz"} {
		if unix.Access(image, unix.R_OK) == nil {
			return kernel{image, "/lib/modules/" + release}, nil
		}
	}
	return kernel{}, errors.New("this user can read no kernel: set `kernel` and `modules` under [qemu], or on Debian run \"apt-get update\"")
}

// modulesBeside finds PREFIX/lib/modules/RELEASE for PREFIX/boot/vmlinuz-RELEASE.
func modulesBeside(image string) string {
	if release, ok := strings.CutPrefix(filepath.Base(image), "vmlinuz-"); ok {
		for _, lib := range []string{"../lib", "../usr/lib"} {
			dir := filepath.Join(filepath.Dir(image), lib, "modules", release)
			if _, err := os.Stat(dir); err == nil {
				return dir
			}
		}
	}
	return ""
}

func debianKernel(ctx context.Context) string {
	out, _ := exec.CommandContext(ctx, "apt-cache", "depends", "linux-image-cloud-amd64").Output()
	for _, word := range strings.Fields(string(out)) {
		if strings.HasPrefix(word, "linux-image-") && word != "linux-image-cloud-amd64" {
			return word
		}
	}
	return ""
}

// downloadKernel unpacks a package without installing it. apt checks its signature.
func downloadKernel(ctx context.Context, name, dir string) (kernel, error) {
	one := func(pattern string) string {
		matches, _ := fs.Glob(os.DirFS(dir), pattern)
		return filepath.Join(dir, append(matches, pattern)[0])
	}
	if _, err := output(ctx, dir, "apt-get", "download", name); err != nil {
		return kernel{}, err
	}
	_, err := output(ctx, dir, "dpkg-deb", "--extract", one("*.deb"), ".")
	image := one("boot/vmlinuz-*")
	return kernel{image, modulesBeside(image)}, err
}

func output(ctx context.Context, dir string, argv ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", argv[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}

// moduleName returns the name that a module's file is known by.
func moduleName(file string) (string, bool) {
	name, _, ok := strings.Cut(filepath.Base(file), ".ko")
	return strings.ReplaceAll(name, "-", "_"), ok
}

var decompressors = map[string]string{".xz": "xz", ".zst": "zstd", ".gz": "gzip"}

// readModules returns the needed modules, each after those that it depends on. A package that was not
// installed has no modules.dep, so the dependencies come from the modules themselves.
func (k kernel) readModules(ctx context.Context) (modules [][]byte, err error) {
	if k.modules == "" {
		return nil, nil
	}
	files, seen := map[string]string{}, map[string]bool{}
	err = fs.WalkDir(os.DirFS(k.modules), ".", func(file string, _ fs.DirEntry, err error) error {
		if name, ok := moduleName(file); ok {
			files[name] = filepath.Join(k.modules, file)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the modules in %s: %w", k.modules, err)
	}
	builtin, _ := os.ReadFile(filepath.Join(k.modules, "modules.builtin"))
	for _, file := range strings.Fields(string(builtin)) {
		name, _ := moduleName(file)
		seen[name] = true
	}
	var add func(names []string) error
	add = func(names []string) error {
		for _, name := range names {
			if seen[name] {
				continue
			}
			seen[name] = true
			if files[name] == "" {
				return fmt.Errorf("the kernel %s lacks the module %s: set another `kernel` under [qemu]", k.image, name)
			}
			code, err := os.ReadFile(files[name])
			if tool := decompressors[filepath.Ext(files[name])]; tool != "" {
				code, err = output(ctx, "", tool, "-dc", files[name])
			}
			if err == nil {
				err = add(dependencies(code))
			}
			if err != nil {
				return err
			}
			modules = append(modules, code)
		}
		return nil
	}
	needed := neededModules
	if files["crc32c_generic"] != "" { // erofs asks for it by algorithm, and so does not list it
		needed = slices.Insert(slices.Clone(needed), 0, "crc32c_generic")
	}
	return modules, add(needed)
}

func dependencies(module []byte) []string {
	_, rest, _ := bytes.Cut(module, []byte("\x00depends="))
	list, _, _ := bytes.Cut(rest, []byte{0})
	return strings.FieldsFunc(strings.ReplaceAll(string(list), "-", "_"), func(r rune) bool { return r == ',' })
}

// cpio returns an archive, in the "newc" format, of one directory of executable files. An initramfs is any
// number of these, end to end.
func cpio(dir string, names []string, contents [][]byte) []byte {
	var b bytes.Buffer
	inode := 0
	add := func(name string, mode int, data []byte) {
		inode++
		// Magic, inode, mode, uid, gid, links, time, size, four device numbers, the name's size, checksum.
		fmt.Fprintf(&b, "070701%08x%08x%016x%08x%08x%08x%032x%08x%08x%s\x00", inode, mode, 0, 1, 0, len(data), 0, len(name)+1, 0, name)
		b.Write(make([]byte, -b.Len()&3))
		b.Write(data)
		b.Write(make([]byte, -b.Len()&3))
	}
	add(dir, unix.S_IFDIR|0o755, nil)
	for i, name := range names {
		add(name, unix.S_IFREG|0o755, contents[i])
	}
	add("TRAILER!!!", 0, nil)
	return b.Bytes()
}
