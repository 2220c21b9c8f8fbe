// Package rootfs describes, as a list, the file system that a sandbox sees.
package rootfs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// An Entry is one read-only thing in a sandbox's root. Exactly one of Source, Link and Text is set.
// The provider adds /dev, /proc, /tmp and /box.
type Entry struct {
	Path string
	// Source is a path on the host to bind, and Dir tells whether it is a directory.
	Source string
	Dir    bool
	Link   string
	Text   string
}

// Hostname is every sandbox's name.
const Hostname = "brig"

// Hosts is the text of a sandbox's /etc/hosts.
const Hosts = "127.0.0.1 localhost " + Hostname + "\n::1 localhost\n"

// madeUp stands in for the host's own, which name its users and its network.
var madeUp = []Entry{
	{Path: "/etc/passwd", Text: "root:x:0:0::/:/bin/false\nuser:x:1000:1000::/tmp:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"},
	{Path: "/etc/group", Text: "root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n"},
	{Path: "/etc/hosts", Text: Hosts},
	{Path: "/etc/hostname", Text: Hostname + "\n"},
	{Path: "/etc/mtab", Link: "/proc/self/mounts"},
	homeLink, tmpLink,
}

var (
	// homeLink serves code that was written for E2B, whose working directory has this name.
	homeLink = Entry{Path: "/home/user", Link: "/box"}
	tmpLink  = Entry{Path: "/var/tmp", Link: "/tmp"}
)

// OverImage returns what a writable image gets in place of its own, which describe the machine that built it.
func OverImage() []Entry {
	entries := slices.DeleteFunc(slices.Clone(madeUp), func(e Entry) bool { return !strings.HasPrefix(e.Path, "/etc/host") })
	return append(entries, Resolver)
}

// Resolver names the one in a sandbox that has a network. A root without the file uses it too.
var Resolver = Entry{Path: "/etc/resolv.conf", Text: "nameserver 127.0.0.1\n"}

var system = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"}

// Host returns the default root: the host's /usr and what that needs.
func Host() ([]Entry, error) {
	if list := expected.Swap(nil); list != nil {
		return (*list)()
	}
	return listHost()
}

var expected atomic.Pointer[func() ([]Entry, error)]

// Expect returns a function that does the work of the next call of Host ahead of it.
func Expect() func() {
	list := sync.OnceValues(listHost)
	expected.Store(&list)
	return func() { _, _ = list() } // Host reports it
}

func listHost() ([]Entry, error) {
	entries := slices.Clone(madeUp)
	for _, p := range system {
		entry, err := describe(p, p)
		if os.IsNotExist(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return append(entries, settingsOf(os.DirFS("/"))...), nil
}

// provided are the directories that a sandbox makes for itself.
var provided = []string{"dev", "proc", "sys", "tmp", "box"}

// Directory returns a root with the contents of dir, such as an unpacked image.
func Directory(dir string) ([]Entry, error) {
	children, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("reading the root directory: %w", err)
	}
	var entries []Entry
	for _, child := range children {
		if slices.Contains(provided, child.Name()) {
			if !child.IsDir() {
				return nil, fmt.Errorf("%s cannot be a sandbox's root: its %q is not a directory", dir, child.Name())
			}
			continue
		}
		if kind := child.Type(); kind.IsDir() || kind.IsRegular() || kind == fs.ModeSymlink {
			entry, err := describe("/"+child.Name(), filepath.Join(dir, child.Name()))
			if err != nil {
				return nil, err
			}
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

// describe copies a link as a link, so that it resolves inside the sandbox and not on the host.
func describe(inside, source string) (Entry, error) {
	info, err := os.Lstat(source)
	if err != nil {
		return Entry{}, err
	}
	if info.Mode().Type() == fs.ModeSymlink {
		link, err := os.Readlink(source)
		return Entry{Path: inside, Link: link}, err
	}
	return Entry{Path: inside, Source: source, Dir: info.IsDir()}, nil
}

// With adds host paths, such as toolchains, to a root. It leaves out those that the root already covers.
func With(root []Entry, paths []string) ([]Entry, error) {
	if len(paths) > 0 {
		root = slices.Clone(root)
	}
	for _, p := range slices.Sorted(slices.Values(paths)) {
		if p = path.Clean(p); !path.IsAbs(p) || Within("/tmp", p) || Within(p, "/box") || Within(p, "/proc") || Within(p, "/dev") {
			return nil, fmt.Errorf("%q cannot be mounted in a sandbox", p)
		}
		// What stands in for the host's own gives way to it.
		root = slices.DeleteFunc(root, func(e Entry) bool {
			if e == homeLink || e == tmpLink {
				return Within(p, e.Path) || Within(e.Path, p)
			}
			return Within(e.Path, p) && (e.Path != p || e.Source == "") && !slices.Contains(madeUp, e) && path.Dir(e.Path) != "/"
		})
		if slices.ContainsFunc(root, func(e Entry) bool { return Within(p, e.Path) }) {
			continue
		}
		info, err := os.Stat(p)
		if err != nil {
			return nil, err
		}
		root = append(root, Entry{Path: p, Source: p, Dir: info.IsDir()})
	}
	return root, nil
}

// Within reports whether a clean, absolute path is dir or lies beneath it.
func Within(p, dir string) bool {
	rest, ok := strings.CutPrefix(p, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
