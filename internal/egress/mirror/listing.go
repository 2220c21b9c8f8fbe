package mirror

import (
	"bufio"
	"bytes"
	"crypto/md5"  //nolint:gosec // some indexes list nothing better
	"crypto/sha1" //nolint:gosec // likewise
	"crypto/sha256"
	"crypto/sha512"
	"hash"
	"io"
	"strings"
)

// A listed file is one that an index names. A listing has a line for each, with tabs between the fields.
type listed struct {
	// Name is what a client asks for.
	Name, Version, URL string
	// Digest is "algorithm:hex", or empty where the index gives none.
	Digest string
}

const maxListed = 16 << 10

// list leaves out a file whose fields would break the line.
func (f listed) list(w io.Writer) {
	line := f.Name + "\t" + f.Version + "\t" + f.URL + "\t" + f.Digest
	if strings.Count(line, "\t") == 3 && !strings.ContainsAny(line, "\r\n") && len(line) < maxListed {
		_, _ = io.WriteString(w, line+"\n") // a draft keeps its error
	}
}

// search returns the files of a listing whose lines start with prefix.
func search(listing io.Reader, prefix string) func(yield func(listed) bool) {
	return func(yield func(listed) bool) {
		lines, start := bufio.NewScanner(listing), []byte(prefix)
		lines.Buffer(make([]byte, 4*maxListed), 0)
		for lines.Scan() {
			if !bytes.HasPrefix(lines.Bytes(), start) {
				continue
			}
			if f := strings.Split(lines.Text(), "\t"); len(f) == 4 && !yield(listed{f[0], f[1], f[2], f[3]}) {
				return
			}
		}
	}
}

func find(listing io.Reader, name string) (listed, error) {
	for f := range search(listing, name+"\t") {
		if f.Name == name {
			return f, nil
		}
	}
	return listed{}, errUnlisted
}

func newHash(algorithm string) hash.Hash {
	switch algorithm {
	case "sha256":
		return sha256.New()
	case "sha512":
		return sha512.New()
	case "sha384":
		return sha512.New384()
	case "sha224":
		return sha256.New224()
	case "sha1":
		return sha1.New() //nolint:gosec // see the import
	case "md5":
		return md5.New() //nolint:gosec // see the import
	}
	return nil
}

// bestDigest chooses among an index's digests, which are in hex and keyed by algorithm.
func bestDigest(digests map[string]string) string {
	for _, algorithm := range []string{"sha256", "sha512", "sha384", "sha224", "sha1", "md5"} {
		if sum := digests[algorithm]; sum != "" {
			return algorithm + ":" + strings.ToLower(sum)
		}
	}
	return ""
}
