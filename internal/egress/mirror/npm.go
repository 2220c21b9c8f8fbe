package mirror

import (
	"bufio"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig/internal/base/lazy"
)

// The parts of a package's entry.
const (
	npmListing = iota
	npmDocument
)

// addressMark stands for the mirror's address in a cached document. JSON cannot hold it.
const addressMark = 0

const (
	npmWord    = `[A-Za-z0-9_~-][A-Za-z0-9._~-]{0,213}`
	npmName    = `((?:@` + npmWord + `/)?` + npmWord + `)`
	semverText = `[0-9][A-Za-z0-9.+-]{0,127}`
)

var (
	npmIndexPath = lazy.Regexp(`^/` + npmName + `$`)
	// A lock file puts the path of its own registry in front.
	npmFilePath = lazy.Regexp(`^(?:/` + npmWord + `)*?/` + npmName + `/-/(?:@` + npmWord + `/)?([A-Za-z0-9._~+-]+)\.tgz$`)
	semver      = lazy.Regexp(`^` + semverText + `$`)
)

// npmKept are the members of a document, beside its versions, that are passed on. Others may name the upstream.
var npmKept = []string{"name", "dist-tags", "time", "modified", "description", "keywords", "license", "homepage", "repository", "readme"}

func (q *request) serveNPM(urlPath string) error {
	var name, version string
	if m := npmIndexPath().FindStringSubmatch(urlPath); m != nil {
		name = m[1]
	} else if m := npmFilePath().FindStringSubmatch(urlPath); m != nil {
		rest, named := strings.CutPrefix(m[2], path.Base(m[1])+"-")
		if !named || !semver().MatchString(rest) {
			return errPath
		}
		name, version = m[1], rest
	} else {
		return errPath
	}
	if err := q.admit(name, version); err != nil {
		return err
	}
	e, err := q.index(index{key: name, accept: "application/json", parts: 2,
		urls: func(sources []source) []*url.URL {
			return beneath(strings.Replace(name, "/", "%2f", 1))(npmSourcesOf(name, sources))
		},
		convert: func(res *http.Response, parts []*draft) error {
			return convertPackument(name, res, parts[npmListing], parts[npmDocument])
		}})
	if err != nil {
		return err
	}
	defer e.close()
	if version == "" {
		q.w.Header().Set("Content-Type", "application/json")
		fillAddress(q.w, e.read(npmDocument), q.address())
		return nil
	}
	f, err := find(e.read(npmListing), version)
	if err != nil {
		return err
	}
	return q.sendPackage(f)
}

// npmSourcesOf never looks in a general registry for a package whose scope has its own.
func npmSourcesOf(name string, sources []source) []source {
	of := func(scope string) []source {
		return slices.DeleteFunc(slices.Clone(sources), func(s source) bool { return s.scope != scope })
	}
	if own := of(path.Dir(name)); len(own) > 0 {
		return own
	}
	return of("")
}

func fillAddress(w io.Writer, document io.Reader, address string) {
	in, out := bufio.NewReaderSize(document, 64<<10), bufio.NewWriterSize(w, 64<<10)
	for {
		text, err := in.ReadSlice(addressMark)
		if err == nil {
			_, _ = out.Write(text[:len(text)-1])
			text = []byte(address)
		}
		if _, failed := out.Write(text); failed != nil || err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			_ = out.Flush()
			return
		}
	}
}

// convertPackument turns a package's document into its listing, and into a document that points to the mirror.
func convertPackument(name string, res *http.Response, listing, document io.Writer) error {
	s := newJSONStream(res.Body)
	fmt.Fprintf(document, `{"_id":%q`, name)
	defer fmt.Fprint(document, "}")
	return s.object(func(key string) error {
		if key != "versions" {
			var value json.RawMessage
			err := s.Decode(&value)
			if slices.Contains(npmKept, key) {
				fmt.Fprintf(document, ",%q:%s", key, value)
			}
			return err
		}
		fmt.Fprint(document, `,"versions":{`)
		defer fmt.Fprint(document, "}")
		comma := ""
		return s.object(func(version string) error {
			var members map[string]json.RawMessage
			if err := s.Decode(&members); err != nil {
				return err
			}
			var d npmDist
			if json.Unmarshal(members["dist"], &d) != nil || d.Tarball == "" || d.digest() == "" || !semver().MatchString(version) {
				return nil
			}
			u, err := res.Request.URL.Parse(d.Tarball)
			if err != nil {
				return nil //nolint:nilerr // the other versions can be served
			}
			u.User, d.Tarball = nil, ""
			listed{version, version, u.String(), d.digest()}.list(listing)

			maps.DeleteFunc(members, func(key string, _ json.RawMessage) bool {
				return key == "dist" || key == "publishConfig" || strings.HasPrefix(key, "_") && key != "_id" && key != "_hasShrinkwrap"
			})
			members["version"], _ = json.Marshal(version)
			rest, _ := json.Marshal(members)
			dist, _ := json.Marshal(d)
			fmt.Fprintf(document, `%s%q:{"dist":{"tarball":"%c/%s/-/%s-%s.tgz",%s,%s`,
				comma, version, addressMark, name, path.Base(name), version, dist[1:], rest[1:])
			comma = ","
			return nil
		})
	})
}

type npmDist struct {
	Tarball   string `json:"tarball,omitempty"`
	Integrity string `json:"integrity,omitempty"`
	SHA1      string `json:"shasum,omitempty"`
}

func (d npmDist) digest() string {
	digests := map[string]string{"sha1": d.SHA1}
	for item := range strings.FieldsSeq(d.Integrity) {
		algorithm, text, _ := strings.Cut(item, "-")
		if sum, err := base64.StdEncoding.DecodeString(text); err == nil {
			digests[algorithm] = hex.EncodeToString(sum)
		}
	}
	return bestDigest(digests)
}
