package mirror

import (
	"bufio"
	"bytes"
	"html"
	"io"
	"net/url"
	"path"
	"strings"

	"github.com/brig-sandbox/brig/internal/base/lazy"
)

// A page of PEP 503 is a list of anchors. A whole HTML parser would cost every start of brig its table of entities.
var (
	anchorTag = lazy.Regexp(`(?i)<a\s(?:[^>"']|"[^"]*"|'[^']*')*>`)
	attribute = lazy.Regexp(`([\w-]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+)))?`)
)

func splitAnchors(data []byte, atEOF bool) (advance int, tag []byte, err error) {
	if at := anchorTag().FindIndex(data); at != nil {
		return at[1], data[at[0]+len("<a") : at[1]], nil
	}
	if atEOF || !bytes.Contains(data, []byte("<")) {
		return len(data), nil, nil
	}
	return max(len(data)-maxListed, 0), nil, nil
}

func readHTMLProject(r io.Reader, add func(distribution)) error {
	tags := bufio.NewScanner(r)
	tags.Split(splitAnchors)
	for tags.Scan() {
		var d distribution
		for _, m := range attribute().FindAllStringSubmatch(tags.Text(), -1) {
			d.set(strings.ToLower(m[1]), html.UnescapeString(m[2]+m[3]+m[4]))
		}
		add(d)
	}
	return tags.Err()
}

func (d *distribution) set(attribute, value string) {
	switch attribute {
	case "href":
		if u, err := url.Parse(value); err == nil && !strings.HasSuffix(u.Path, "/") {
			d.URL, d.Filename = value, path.Base(u.Path)
			if algorithm, sum, ok := strings.Cut(u.Fragment, "="); ok && newHash(algorithm) != nil {
				d.Hashes = map[string]string{algorithm: sum}
			}
		}
	case "data-requires-python":
		d.RequiresPython = value
	case "data-upload-time":
		d.UploadTime = value
	case "data-yanked":
		if d.Yanked = value; value == "" {
			d.Yanked = true
		}
	case "data-core-metadata", "data-dist-info-metadata":
		d.Metadata = value == "true"
		if algorithm, sum, ok := strings.Cut(value, "="); ok {
			d.Metadata = map[string]any{algorithm: sum}
		}
	}
}
