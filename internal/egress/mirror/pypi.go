package mirror

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"maps"
	"net/http"
	"path"
	"strings"

	"github.com/brig-sandbox/brig/internal/base/lazy"
)

const simpleJSON = "application/vnd.pypi.simple.v1+json"

// The parts of a project's entry.
const (
	pypiListing = iota
	pypiJSON
	pypiHTML
)

const (
	pypiName = `([A-Za-z0-9](?:[A-Za-z0-9._-]{0,126}[A-Za-z0-9])?)`
	pypiFile = `([A-Za-z0-9][A-Za-z0-9._+!-]{0,250})`
)

var (
	pypiPath     = lazy.Regexp(`^/(?:simple/` + pypiName + `/?|files/` + pypiName + `/` + pypiFile + `)$`)
	pypiFilename = lazy.Regexp(`^` + pypiFile + `$`)
	sdistVersion = lazy.Regexp(`^.*?-([0-9][^-]*?)(?:\.tar(?:\.\w+)?|\.\w+)$`)
)

func (q *request) servePyPI(path string) error {
	m := pypiPath().FindStringSubmatch(path)
	if m == nil {
		return errPath
	}
	name, filename := normal("pypi", m[1]+m[2]), m[3]
	if err := q.admit(name, ""); err != nil {
		return err
	}
	e, err := q.index(index{key: name, accept: simpleJSON + ", text/html;q=0.1", urls: beneath(name + "/"), parts: 3,
		convert: func(res *http.Response, parts []*draft) error {
			return convertProject(name, res, parts[pypiListing], parts[pypiJSON], parts[pypiHTML])
		}})
	if err != nil {
		return err
	}
	defer e.close()
	if filename == "" {
		if strings.Contains(q.r.Header.Get("Accept"), simpleJSON) {
			return q.send(e, pypiJSON, simpleJSON)
		}
		return q.send(e, pypiHTML, "text/html; charset=utf-8")
	}
	f, err := find(e.read(pypiListing), filename)
	switch {
	case err != nil:
		return err
	case strings.HasSuffix(filename, ".metadata"):
		return q.sendFile(f)
	}
	return q.sendPackage(f)
}

// A distribution is a file of a project, as PEP 691 has it.
type distribution struct {
	Filename       string            `json:"filename"`
	URL            string            `json:"url"`
	Hashes         map[string]string `json:"hashes"`
	RequiresPython string            `json:"requires-python,omitempty"`
	// Metadata is a boolean or the digests, and Yanked a boolean or the reason.
	Metadata   any    `json:"core-metadata,omitempty"`
	Yanked     any    `json:"yanked,omitempty"`
	Size       int64  `json:"size,omitempty"`
	UploadTime string `json:"upload-time,omitempty"`
}

// convertProject turns a project's page into its listing, and into pages of both forms that point to the mirror.
func convertProject(name string, res *http.Response, listing, asJSON, asHTML io.Writer) error {
	fmt.Fprintf(asJSON, `{"meta":{"api-version":"1.0"},"name":%q,"files":[`, name)
	fmt.Fprint(asHTML, "<!DOCTYPE html>\n<html><body>\n")
	comma := ""
	add := func(d distribution) {
		u, err := res.Request.URL.Parse(d.URL)
		if err != nil || !pypiFilename().MatchString(d.Filename) || strings.HasSuffix(d.Filename, ".metadata") {
			return
		}
		u.Fragment, u.User = "", nil
		version := distributionVersion(d.Filename)
		listed{d.Filename, version, u.String(), bestDigest(d.Hashes)}.list(listing)
		if digest, has := d.metadataDigest(); has {
			u.Path, u.RawPath = u.Path+".metadata", u.EscapedPath()+".metadata"
			listed{d.Filename + ".metadata", version, u.String(), digest}.list(listing)
		}
		d.URL = "../../files/" + name + "/" + d.Filename
		if d.Hashes == nil {
			d.Hashes = map[string]string{}
		}
		text, _ := json.Marshal(d)
		fmt.Fprintf(asJSON, "%s%s", comma, text)
		fmt.Fprintln(asHTML, d.anchor())
		comma = ","
	}
	var err error
	if strings.Contains(res.Header.Get("Content-Type"), "json") {
		err = readJSONProject(res.Body, add)
	} else {
		err = readHTMLProject(res.Body, add)
	}
	fmt.Fprint(asJSON, "]}")
	fmt.Fprint(asHTML, "</body></html>\n")
	return err
}

func distributionVersion(filename string) string {
	if fields := strings.Split(filename, "-"); len(fields) > 2 && (path.Ext(filename) == ".whl" || path.Ext(filename) == ".egg") {
		return fields[1]
	}
	if m := sdistVersion().FindStringSubmatch(filename); m != nil {
		return m[1]
	}
	return ""
}

func (d distribution) metadataDigest() (digest string, has bool) {
	given, has := d.Metadata.(map[string]any)
	digests := map[string]string{}
	for algorithm := range maps.Keys(given) {
		digests[algorithm], _ = given[algorithm].(string)
	}
	return bestDigest(digests), has || d.Metadata == true
}

func (d distribution) anchor() string {
	text := "<a"
	attribute := func(name, value string, wanted bool) {
		if wanted {
			text += " " + name + `="` + html.EscapeString(value) + `"`
		}
	}
	attribute("href", strings.TrimSuffix(d.URL+"#"+strings.Replace(bestDigest(d.Hashes), ":", "=", 1), "#"), true)
	attribute("data-requires-python", d.RequiresPython, d.RequiresPython != "")
	digest, has := d.metadataDigest()
	attribute("data-core-metadata", cmp.Or(strings.Replace(digest, ":", "=", 1), "true"), has)
	reason, yanked := d.Yanked.(string)
	attribute("data-yanked", reason, yanked || d.Yanked == true)
	return text + ">" + d.Filename + "</a>"
}

func readJSONProject(r io.Reader, add func(distribution)) error {
	s := newJSONStream(r)
	return s.object(func(key string) error {
		if key != "files" {
			return s.skip()
		}
		return s.each('[', func() error {
			var d distribution
			err := s.Decode(&d)
			if err == nil {
				add(d)
			}
			return err
		})
	})
}
