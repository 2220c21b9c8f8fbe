package mirror

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"io"
	"net/url"
	"path"
	"strings"

	"github.com/ulikunitz/xz"
)

// byHash is the other name of a file in a Release file, which does not change under a client's feet.
func byHash(f listed) string {
	return path.Join(path.Dir(f.Name), "by-hash/SHA256", strings.TrimPrefix(f.Digest, "sha256:"))
}

// escapePath escapes a plus sign too, which some servers take for a space.
func escapePath(name string) string {
	return strings.ReplaceAll((&url.URL{Path: name}).EscapedPath(), "+", "%2B")
}

// listRelease lists the indexes of the Release file in the directory at an address.
func listRelease(r io.Reader, dir string, listing io.Writer) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxValue)
	var field string
	var hashed bool
	for lines.Scan() {
		line := lines.Text()
		if !strings.HasPrefix(line, " ") {
			var value string
			field, value, _ = strings.Cut(strings.ToLower(line), ":")
			hashed = hashed || field == "acquire-by-hash" && strings.TrimSpace(value) == "yes"
		} else if words := strings.Fields(line); field == "sha256" && len(words) == 3 && !strings.Contains(words[2], "..") {
			f := listed{Name: words[2], URL: dir + escapePath(words[2]), Digest: "sha256:" + strings.ToLower(words[0])}
			if hashed {
				f.URL = dir + escapePath(byHash(f))
			}
			f.list(listing)
		}
	}
	return lines.Err()
}

// listPackages lists the files of a Packages index, without their addresses.
func listPackages(r io.Reader, extension string, listing io.Writer) (err error) {
	switch r = bufio.NewReader(r); extension {
	case ".xz":
		r, err = xz.NewReader(r)
	case ".gz":
		r, err = gzip.NewReader(r)
	}
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(io.MultiReader(io.LimitReader(r, maxIndex), strings.NewReader("\n\n")))
	lines.Buffer(make([]byte, 64<<10), maxValue)
	var name string
	var f listed
	for lines.Scan() {
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(":"))
		value = bytes.TrimSpace(value)
		switch string(field) {
		case "Package":
			name = string(value)
		case "Version":
			f.Version = string(value)
		case "Filename":
			f.Name = strings.TrimPrefix(string(value), "./")
		case "SHA256":
			f.Digest = "sha256:" + strings.ToLower(string(value))
		case "":
			// A file's name is what decides whether it is allowed.
			if f.Digest != "" && strings.HasPrefix(path.Base(f.Name), name+"_") {
				f.list(listing)
			}
			name, f = "", listed{}
		}
	}
	return lines.Err()
}
