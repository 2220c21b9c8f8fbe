package language

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// installedLists change whenever the system's package manager adds or replaces a header or a library.
var installedLists = []string{
	"/var/lib/dpkg/status", "/var/lib/rpm/rpmdb.sqlite", "/var/lib/rpm/Packages", "/usr/lib/sysimage/rpm/Packages.db",
	"/lib/apk/db/installed", "/var/lib/pacman/local", "/etc/ld.so.cache",
}

// mostStamps bounds the time that a fingerprint takes.
const mostStamps = 20_000

// Fingerprint changes with what a compiler on the host may read: its own program, the system's packages, the
// usual places of what is installed by hand, and the operator's mounts. It is empty where that is not known.
func (b *Build) Fingerprint() string {
	t := b.toolchain
	if t.version == "" || b.Builtin {
		return ""
	}
	h := sha256.New()
	fmt.Fprintf(h, "%q %q", t.version, t.Path)
	programs := slices.DeleteFunc(slices.Clone(t.Language.Compile), func(word string) bool { return !filepath.IsAbs(word) })
	for _, name := range slices.Concat(installedLists, t.Mounts, programs) {
		fmt.Fprintf(h, " %q%s", name, stamp(name))
	}
	left := mostStamps
	for _, dir := range []string{"/usr/include", "/usr/local/bin", "/usr/local/lib"} {
		stampTree(h, dir, false, &left)
	}
	for _, dir := range slices.Concat([]string{"/usr/local/include"}, t.Language.Mounts) {
		stampTree(h, dir, true, &left)
	}
	if left < 0 {
		return ""
	}
	return fmt.Sprintf("%x", h.Sum(nil))
}

// stampTree leaves out a directory's own time, which changes with things such as an interpreter's cache.
func stampTree(w io.Writer, dir string, deep bool, left *int) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if *left--; *left < 0 {
			return
		}
		name := filepath.Join(dir, entry.Name())
		if fmt.Fprintf(w, " %q", name); entry.Type() != fs.ModeDir {
			fmt.Fprint(w, stamp(name))
		} else if deep {
			stampTree(w, name, deep, left)
		}
	}
}
