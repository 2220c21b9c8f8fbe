package mirror

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/brig-sandbox/brig/internal/base/lazy"
)

// The parts of a crate's entry. The listing has no addresses, which follow from the index's configuration.
const (
	cratesListing = iota
	cratesDocument
)

const crateName = `([A-Za-z0-9][A-Za-z0-9_-]{0,63})`

var (
	cratesIndexPath = lazy.Regexp(`^/index/(.+)/` + crateName + `$`)
	cratesFilePath  = lazy.Regexp(`^/files/` + crateName + `/(` + semverText + `)/download$`)
)

// cratePrefix is the directory of an index that holds a crate.
func cratePrefix(name string) string {
	switch len(name) {
	case 1, 2:
		return fmt.Sprint(len(name))
	case 3:
		return "3/" + name[:1]
	}
	return name[:2] + "/" + name[2:4]
}

func (q *request) serveCrates(path string) error {
	if path == "/index/config.json" {
		q.w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(q.w).Encode(map[string]string{"dl": q.address() + "/files"})
		return nil
	}
	var name, version string
	if m := cratesIndexPath().FindStringSubmatch(path); m != nil && m[1] == cratePrefix(m[2]) {
		name = m[2]
	} else if m := cratesFilePath().FindStringSubmatch(path); m != nil {
		name, version = m[1], m[2]
	} else {
		return errPath
	}
	if err := q.admit(name, version); err != nil {
		return err
	}
	lower := strings.ToLower(name)
	e, err := q.index(index{key: lower, urls: beneath(cratePrefix(lower) + "/" + lower), parts: 2,
		convert: func(res *http.Response, parts []*draft) error {
			return convertCrate(res, parts[cratesListing], parts[cratesDocument])
		}})
	if err != nil {
		return err
	}
	defer e.close()
	if version == "" {
		return q.send(e, cratesDocument, "text/plain")
	}
	f, err := find(e.read(cratesListing), name+"/"+version)
	if err != nil {
		return err
	}
	if f.URL, err = q.crateURL(e.From, name, f); err != nil {
		return err
	}
	return q.sendPackage(f)
}

// crateURL returns where a source keeps a file.
func (q *request) crateURL(from int, name string, f listed) (string, error) {
	e, err := q.index(index{key: fmt.Sprint("config.json ", from),
		urls: func(sources []source) []*url.URL { return beneath("config.json")(sources[from : from+1]) }})
	if errors.Is(err, errMissing) {
		return "", refuse("upstream", "The package mirror's upstream is not a sparse index of crates: it has no config.json.")
	} else if err != nil {
		return "", err
	}
	defer e.close()
	var config struct{ DL string }
	if err := newJSONStream(e.read(0)).Decode(&config); err != nil {
		return "", err
	}
	if !strings.Contains(config.DL, "{") {
		config.DL = strings.TrimSuffix(config.DL, "/") + "/{crate}/{version}/download"
	}
	return strings.NewReplacer("{crate}", name, "{version}", f.Version, "{prefix}", cratePrefix(name),
		"{lowerprefix}", strings.ToLower(cratePrefix(name)), "{sha256-checksum}", strings.TrimPrefix(f.Digest, "sha256:")).Replace(config.DL), nil
}

var crateRegistry = lazy.Regexp(`"registry"\s*:\s*"[^"]*"`)

func convertCrate(res *http.Response, listing, document io.Writer) error {
	lines, host := bufio.NewScanner(res.Body), []byte(asked(res).Host)
	lines.Buffer(nil, maxValue)
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		var v struct{ Name, Vers, Cksum string }
		if err := json.Unmarshal(line, &v); err != nil {
			return err
		}
		listed{Name: v.Name + "/" + v.Vers, Version: v.Vers, Digest: "sha256:" + strings.ToLower(v.Cksum)}.list(listing)
		// A dependency that names the upstream is on the same registry, which is the mirror.
		fmt.Fprintf(document, "%s\n", crateRegistry().ReplaceAllFunc(line, func(member []byte) []byte {
			if bytes.Contains(member, host) {
				return []byte(`"registry":null`)
			}
			return member
		}))
	}
	return lines.Err()
}
