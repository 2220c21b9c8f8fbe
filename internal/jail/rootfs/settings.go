package rootfs

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// A setting is a file outside /usr that some program in /usr cannot work without.
type setting struct {
	// pattern names it on the host. What the host lacks, the sandbox lacks too.
	pattern string
	// rewrite makes the sandbox's copy, and leaves out what an administrator may have added. Without it the
	// host's own is bound, which is only for what has no place for a secret.
	rewrite func(text string) string
}

// settings is short because each entry is made anew for each sandbox. A small file costs less as a copy than as a mount.
var settings = []setting{
	{"etc/alternatives", nil}, {"etc/ld.so.cache", nil}, {"etc/ld-musl-*.path", nil},
	{"etc/fonts", nil}, {"var/cache/fontconfig", nil}, {"etc/matplotlibrc", nil}, {"etc/java*", nil},
	{"etc/mime.types", nil}, {"etc/services", withoutComments}, {"etc/protocols", withoutComments},

	{"etc/maven/m2.conf", withoutSecrets},
	{"etc/maven/logging/simplelogger.properties", withoutSecrets},
	{"etc/maven/settings.xml", always("<settings/>\n")}, // the host's has the passwords of its repositories
	{"etc/chromium.d/README", always("\n")},             // the launcher fails on an empty folder; the rest has keys and proxies
	{"etc/php/*/cli/php.ini", phpSettings}, {"etc/php.ini", phpSettings}, {"etc/php*/php.ini", phpSettings},
	{"etc/fpc*.cfg", withoutSecrets},
	{"etc/mono/config", monoLibraries}, {"etc/mono/4.5/machine.config", monoMachine},
	{"etc/R/Renviron", withoutSecrets}, {"etc/R/Makeconf", withoutSecrets}, {"etc/R/ldpaths", withoutSecrets},
	{"etc/groovy/groovy-starter.conf", withoutSecrets}, {"etc/ocamlfind.conf", withoutSecrets}, {"etc/papersize", withoutComments},
	{"etc/ssl/openssl.cnf", always(opensslSettings)}, {"etc/manpath.config", withoutComments},

	// Indexes and macros that packages install or generate.
	{"etc/texmf", nil}, {"var/lib/texmf", nil}, {"var/lib/ghostscript", nil}, {"var/lib/ghc", nil}, {"var/lib/aspell", nil},
	{"etc/dictionaries-common/words", nil},
}

// phpFolders hold a file for each of PHP's extensions. The sandbox gets one file for each folder.
var phpFolders = []string{"etc/php/*/cli/conf.d", "etc/php.d", "etc/php*/conf.d"}

// standIns are links that take the place of the host's own files, where their targets exist.
var standIns = []Entry{
	{Path: "/etc/os-release", Link: "/usr/lib/os-release"},
	{Path: "/etc/localtime", Link: "/usr/share/zoneinfo/UTC"},
	// HTTP clients load the bundle even for loopback. The host's would name its private authorities, and
	// with no network one public root serves as well as all.
	{Path: "/etc/ssl/certs/ca-certificates.crt", Link: "/usr/share/ca-certificates/mozilla/ISRG_Root_X1.crt"},
}

// settingsOf returns what a sandbox gets of the host's files outside /usr.
func settingsOf(host fs.FS) (entries []Entry) {
	find := newFinder(host)
	for _, s := range settings {
		for _, name := range find(s.pattern) {
			info, err := fs.Lstat(host, name)
			if err != nil {
				continue
			}
			entry := Entry{Path: "/" + name}
			switch {
			case s.rewrite != nil:
				entry.Text = s.rewrite(readPublic(host, name))
			case info.Mode().Type() == fs.ModeSymlink:
				entry.Link, _ = fs.ReadLink(host, name)
			default:
				entry.Source, entry.Dir = entry.Path, info.IsDir()
			}
			if entry != (Entry{Path: entry.Path}) {
				entries = append(entries, entry)
			}
		}
	}
	for _, pattern := range phpFolders {
		for _, dir := range find(pattern) {
			var all strings.Builder
			for _, name := range find(dir + "/*.ini") {
				all.WriteString(phpSettings(readPublic(host, name)))
			}
			if all.Len() > 0 {
				entries = append(entries, Entry{Path: "/" + dir + "/extensions.ini", Text: all.String()})
			}
		}
	}
	for _, link := range standIns {
		if _, err := fs.Stat(host, link.Link[1:]); err == nil {
			entries = append(entries, link)
		}
	}
	return entries
}

// newFinder returns a glob that lists /etc only once, since every command pays for it as it starts.
func newFinder(host fs.FS) func(pattern string) []string {
	etc, _ := fs.ReadDir(host, "etc")
	return func(pattern string) (names []string) {
		rest, inEtc := strings.CutPrefix(pattern, "etc/")
		if !inEtc {
			names, _ = fs.Glob(host, pattern)
			return names
		}
		first, rest, _ := strings.Cut(rest, "/")
		// The list is sorted, so the names that begin as the pattern does lie together.
		plain := first[:strings.IndexAny(first+"*", `*?[\`)]
		from, _ := slices.BinarySearchFunc(etc, plain, func(e fs.DirEntry, name string) int { return strings.Compare(e.Name(), name) })
		for _, e := range etc[from:] {
			if !strings.HasPrefix(e.Name(), plain) {
				break
			}
			if ok, _ := path.Match(first, e.Name()); ok {
				found, _ := fs.Glob(host, path.Join("etc", e.Name(), rest))
				names = slices.Concat(names, found)
			}
		}
		return names
	}
}

// readPublic returns a small file that every user of the host may read, and otherwise nothing.
func readPublic(host fs.FS, name string) string {
	const largest = 256 << 10
	info, err := fs.Stat(host, name)
	if err != nil || !info.Mode().IsRegular() || info.Mode()&0o004 == 0 || info.Size() > largest {
		return ""
	}
	for dir := path.Dir(name); dir != "etc" && dir != "."; dir = path.Dir(dir) {
		if info, err := fs.Stat(host, dir); err != nil || info.Mode()&0o001 == 0 {
			return ""
		}
	}
	text, _ := fs.ReadFile(host, name)
	return string(text)
}
