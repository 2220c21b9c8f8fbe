package mirror

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig/internal/base/lazy"
)

// apt uses the mirror as its proxy, and so asks for the host that an image was made with. That host is ignored.
// The path before "dists" or "pool", here called the repository, and the suite choose among the sources.

// The parts of a Release file's entry.
const (
	aptDocument = iota
	aptListing
)

// maxSuites of a repository are remembered.
const maxSuites = 16

const (
	aptWord       = `[A-Za-z0-9_][A-Za-z0-9._+~:%@-]*`
	aptRepository = `^((?:/` + aptWord + `)*?)/`
)

var (
	aptIndexPath = lazy.Regexp(aptRepository + `dists/([a-z0-9][a-z0-9._-]{0,39})((?:/` + aptWord + `)+)$`)
	aptFilePath  = lazy.Regexp(aptRepository + `((?:pool|dists)/(?:` + aptWord + `/)*([a-z0-9][a-z0-9.+-]*)_[A-Za-z0-9.+~:%-]+_([a-z0-9-]+)\.deb)$`)
	aptPackages  = lazy.Regexp(`^(.+)/binary-([a-z0-9-]+)/Packages(?:\.xz|\.gz)?$`)
)

func (q *request) serveApt(urlPath string) error {
	if m := aptFilePath().FindStringSubmatch(urlPath); m != nil {
		if err := q.admit(m[3], ""); err != nil {
			return err
		}
		f, err := q.findDeb(m[1], m[2], m[4])
		if err != nil {
			return err
		}
		return q.sendPackage(f)
	}
	m := aptIndexPath().FindStringSubmatch(urlPath)
	if m == nil {
		return errPath
	}
	repository, suite, name := m[1], m[2], m[3][1:]
	if name == "InRelease" || name == "Release" || name == "Release.gpg" {
		e, err := q.index(releaseIndex(repository, suite, name))
		if err != nil {
			return err
		}
		defer e.close()
		if err := q.rememberSuite(repository, suite); err != nil {
			return err
		}
		return q.send(e, aptDocument, "text/plain")
	}
	e, err := q.release(repository, suite)
	if err != nil {
		return err
	}
	defer e.close()
	for f := range search(e.read(aptListing), "") {
		if f.Name == name || byHash(f) == name {
			return q.sendFile(f)
		}
	}
	return errUnlisted
}

func aptSourcesOf(repository, suite string, sources []source) []source {
	for _, fits := range []func(source) bool{
		func(s source) bool { return s.url.Path == repository+"/" && s.scope == suite },
		func(s source) bool { return path.Base(s.url.Path) == path.Base(repository) && s.scope == suite },
		func(s source) bool { return path.Base(s.url.Path) == path.Base(repository) },
		func(s source) bool { return s.scope == suite || s.scope == "" },
	} {
		if fitting := slices.DeleteFunc(slices.Clone(sources), func(s source) bool { return !fits(s) }); len(fitting) > 0 {
			return fitting
		}
	}
	return nil
}

// releaseIndex keeps a Release file byte for byte, since apt checks its signature.
func releaseIndex(repository, suite, name string) index {
	rest := "dists/" + suite + "/" + name
	return index{key: repository + "/" + rest, parts: 2,
		urls: func(sources []source) []*url.URL { return beneath(rest)(aptSourcesOf(repository, suite, sources)) },
		convert: func(res *http.Response, parts []*draft) error {
			return listRelease(io.TeeReader(res.Body, parts[aptDocument]), strings.TrimSuffix(asked(res).String(), name), parts[aptListing])
		}}
}

func (q *request) release(repository, suite string) (*entry, error) {
	e, err := q.index(releaseIndex(repository, suite, "InRelease"))
	if errors.Is(err, errMissing) {
		return q.index(releaseIndex(repository, suite, "Release"))
	}
	return e, err
}

// suites returns those of a repository that clients have asked for. The path of a package names none, and a
// sandbox may have its lists from an image or a snapshot.
func (q *request) suites(repository string) []string {
	e, err := q.cached("suites "+repository, forever, func(*entry) (*entry, error) { return nil, errMissing })
	if err != nil {
		return nil
	}
	defer e.close()
	return suitesIn(e)
}

func suitesIn(e *entry) []string {
	if e == nil {
		return nil
	}
	text, _ := io.ReadAll(e.read(0))
	return strings.Fields(string(text))
}

func (q *request) rememberSuite(repository, suite string) error {
	if q.offline || slices.Contains(q.suites(repository), suite) {
		return nil
	}
	e, err := q.cached("suites "+repository, 0, func(old *entry) (*entry, error) {
		suites := append(slices.DeleteFunc(suitesIn(old), func(s string) bool { return s == suite }), suite)
		parts, err := q.cache.write(1, func(parts []*draft) error {
			_, err := parts[0].WriteString(strings.Join(suites[max(len(suites)-maxSuites, 0):], "\n"))
			return err
		})
		return &entry{Parts: parts}, err
	})
	e.close()
	return err
}

// findDeb looks for a package's file in the Packages indexes of a repository's suites.
func (q *request) findDeb(repository, filename, architecture string) (listed, error) {
	var failure error
	for _, suite := range q.suites(repository) {
		release, err := q.release(repository, suite)
		if err != nil {
			failure = cmp.Or(failure, err)
			continue
		}
		indexes := packagesIndexes(release.read(aptListing), filename, architecture)
		release.close()
		for _, packages := range indexes {
			e, err := q.listDebs(packages)
			if err != nil {
				failure = cmp.Or(failure, err)
				continue
			}
			f, err := find(e.read(0), filename)
			e.close()
			if err == nil {
				root := packages.URL[:strings.LastIndex(packages.URL, "/dists/"+suite+"/")]
				f.URL = root + "/" + escapePath(filename)
				return f, nil
			}
		}
	}
	return listed{}, cmp.Or(failure, refuse("path", "No index that the package mirror has seen lists this file: run apt-get update."))
}

// packagesIndexes returns those of a Release file that may list a file, each in the form that apt prefers, which
// the cache therefore has. They are large, so other components count only if the file's path names none.
func packagesIndexes(release io.Reader, filename, architecture string) []listed {
	var named, others []listed
	for f := range search(release, "") {
		m := aptPackages().FindStringSubmatch(f.Name)
		if m == nil || strings.HasSuffix(m[1], "/debian-installer") || m[2] != architecture && (architecture != "all" || m[2] != runtime.GOARCH) {
			continue
		}
		if strings.Contains(filename, "/"+path.Base(m[1])+"/") {
			named = append(named, f)
		} else {
			others = append(others, f)
		}
	}
	if len(named) == 0 {
		named = others
	}
	slices.SortFunc(named, func(a, b listed) int { return strings.Compare(b.Name, a.Name) }) // .xz, .gz, plain; binary-all last
	return slices.CompactFunc(named, func(a, b listed) bool { return path.Dir(a.Name) == path.Dir(b.Name) })
}

func (q *request) listDebs(packages listed) (*entry, error) {
	return q.cached("listing "+packages.Digest, forever, func(*entry) (*entry, error) {
		asIndex := *q
		asIndex.pkg.Name = ""
		e, err := asIndex.file(packages)
		if err != nil {
			return nil, err
		}
		defer e.close()
		parts, err := q.cache.write(1, func(parts []*draft) error { return listPackages(e.read(0), path.Ext(packages.Name), parts[0]) })
		return &entry{Parts: parts}, err
	})
}
