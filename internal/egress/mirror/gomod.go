package mirror

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"golang.org/x/mod/module"

	"github.com/brig-sandbox/brig/internal/base/lazy"
)

const goVersion = `([A-Za-z0-9][A-Za-z0-9.+!_-]{0,127})`

var (
	goPath    = lazy.Regexp(`^/([^@]+)/@(?:latest|v/list|v/` + goVersion + `\.(info|mod|zip))$`)
	sumDBPath = lazy.Regexp(`^/sumdb/([a-z0-9][a-z0-9.-]{0,63})/(supported|latest|lookup/([^@]+)@` + goVersion +
		`|tile/8/[0-9]{1,2}/(?:x[0-9]{3}/){0,4}[0-9]{3}(?:\.p/[0-9]{1,3})?)$`)
)

// parseModule undoes the protocol's escapes of capital letters.
func parseModule(escapedPath, escapedVersion string) (name, version string, err error) {
	if name, err = module.UnescapePath(escapedPath); err == nil && escapedVersion != "" {
		version, err = module.UnescapeVersion(escapedVersion)
	}
	if err != nil {
		return "", "", errPath
	}
	return name, version, nil
}

func (q *request) serveGo(urlPath string) error {
	if m := sumDBPath().FindStringSubmatch(urlPath); m != nil {
		return q.serveSumDB(m[1], m[2], m[3], m[4])
	}
	m := goPath().FindStringSubmatch(urlPath)
	if m == nil {
		return errPath
	}
	name, version, err := parseModule(m[1], m[2])
	if err != nil {
		return err
	}
	kind, exact := m[3], version != "" && module.CanonicalVersion(version) == version
	isFile := kind == "mod" || kind == "zip"
	if isFile && !exact {
		return errPath
	}
	if err := q.admit(name, version); err != nil {
		q.unremarkable = !isFile && q.only.nearModule(name)
		return err
	}
	if kind != "zip" {
		x := index{key: urlPath, urls: beneath(urlPath), immutable: exact}
		if kind == "info" {
			x = goInfo(urlPath, exact)
		}
		x.guess = !isFile // Go asks about each prefix of an import path
		return q.sendIndex(x)
	}
	// The protocol lists no digests. The go command checks the file against go.sum or the checksum database.
	e, err := q.index(goInfo(strings.TrimSuffix(urlPath, "zip")+"info", true))
	if err != nil {
		return err
	}
	defer e.close()
	f, err := find(e.read(1), "zip")
	if err != nil {
		return err
	}
	f.Name, f.Version = version, version
	return q.sendPackage(f)
}

// goInfo is the document that says that a version exists. Its second part lists the version's file.
func goInfo(urlPath string, exact bool) index {
	return index{key: urlPath, urls: beneath(urlPath), immutable: exact, parts: 2, convert: func(res *http.Response, parts []*draft) error {
		listed{Name: "zip", URL: strings.TrimSuffix(asked(res).String(), "info") + "zip"}.list(parts[1])
		_, err := io.Copy(parts[0], res.Body)
		return err
	}}
}

// nearModule reports whether Go may ask for a name while it looks for an allowed module.
func (ps patterns) nearModule(name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if ps.allow("go", dir) {
			return true
		}
	}
	return slices.ContainsFunc(ps, func(p pattern) bool { return strings.HasPrefix(p.name, name+"/") })
}

// serveSumDB passes on the checksum database's signed records, which the go command verifies.
func (q *request) serveSumDB(db, rest, escapedPath, escapedVersion string) error {
	if rest == "supported" {
		return nil
	}
	if escapedPath != "" {
		name, version, err := parseModule(escapedPath, escapedVersion)
		if err != nil || module.CanonicalVersion(version) != version {
			return errPath
		}
		if err := q.admit(name, version); err != nil {
			return err
		}
	}
	x := index{key: "/sumdb/" + db + "/" + rest, immutable: rest != "latest"}
	e, err := q.index(index{key: "/sumdb/" + db, urls: beneath("sumdb/" + db + "/supported")})
	e.close()
	switch {
	case err == nil:
		x.urls = func(sources []source) []*url.URL { return beneath(x.key)(sources[e.From : e.From+1]) }
	case errors.Is(err, errMissing): // the host's go would then ask the database itself
		x.urls = func([]source) []*url.URL { return beneath(rest)(hostSumDB(q.ctx, db)) }
	default:
		return err
	}
	return q.sendIndex(x)
}
