package e2bapi

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/gzip"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

const (
	forUpload = "upload"
	// maxContextBytes bounds a build's files, unpacked. Each also counts as entryCost.
	maxContextBytes, entryCost = 1 << 30, 8 << 10
)

// uploadLink holds a token, since the SDKs send no key with an upload.
func (a *api) uploadLink(c *server.Call, b *build) (any, error) {
	r, hash := c.Request, c.Request.PathValue("hash")
	if !plainWord(hash) {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "the files' hash is malformed")
	}
	link := url.URL{Scheme: "http", Host: r.Host, Path: r.URL.Path, RawQuery: url.Values{
		"build": {b.id}, "token": {a.sealer.seal(forUpload, b.id, pass{key: r.Header.Get(apiKeyHeader)})},
	}.Encode()}
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		link.Scheme = "https"
	}
	return nil, c.Send(http.StatusCreated, object{"present": false, "url": link.String()})
}

func (a *api) receiveUpload(w http.ResponseWriter, r *http.Request) {
	id := r.URL.Query().Get("build")
	dialect := server.Dialect{Problem: plainProblem, Token: func(*http.Request) (string, error) {
		p, _ := a.sealer.open(forUpload, id, r.URL.Query().Get("token")) // no key is refused as any wrong one is
		return p.key, nil
	}}
	r.SetPathValue("build", id)
	a.server.Speak(dialect, w, r, "e2b "+r.Pattern, a.ofBuild(func(c *server.Call, b *build) (any, error) {
		b.files.Lock()
		defer b.files.Unlock()
		if b.sealed || !plainWord(r.PathValue("hash")) {
			return nil, fault.Refuse(brig.ErrInvalidRequest, "the build takes no such upload now")
		}
		if err := b.unpack(r.PathValue("hash"), c.Request.Body); err != nil {
			return nil, fault.New(brig.ErrInvalidRequest, "reading the template's files: %w", err)
		}
		return object{}, nil
	}))
}

// unpack puts an archive in a directory of its own, out of which no name or link leads a write.
func (b *build) unpack(name string, body io.Reader) error {
	all, err := os.OpenRoot(b.dir)
	if err != nil {
		return err
	}
	defer all.Close()
	if b.used += entryCost; b.used > maxContextBytes {
		return errContextFull()
	}
	if err := cmp.Or(all.RemoveAll(name), all.Mkdir(name, 0o700)); err != nil {
		return err
	}
	root, err := all.OpenRoot(name)
	if err != nil {
		return err
	}
	defer root.Close()
	buffered := bufio.NewReader(body)
	body = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		if body, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	}
	for archive := tar.NewReader(body); ; {
		h, err := archive.Next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		// Each part of a name may be a directory to make.
		cost := entryCost * int64(1+len(h.Name)/64)
		if h.Size > maxContextBytes || b.used+h.Size+cost > maxContextBytes {
			return errContextFull()
		}
		b.used += h.Size + cost
		if err := extract(root, h, archive); err != nil {
			return err
		}
	}
}

func errContextFull() error {
	return fault.Refuse(brig.ErrTooLarge, "they are over 1 GiB: download large data in a step")
}

func extract(root *os.Root, h *tar.Header, content io.Reader) error {
	name, mode := path.Clean(h.Name), fs.FileMode(h.Mode).Perm()
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	switch h.Typeflag {
	case tar.TypeDir:
		return cmp.Or(root.MkdirAll(name, 0o755), root.Chmod(name, mode|0o700))
	case tar.TypeSymlink:
		return root.Symlink(h.Linkname, name)
	case tar.TypeLink:
		return root.Link(h.Linkname, name)
	case tar.TypeReg:
		file, err := root.Create(name)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return cmp.Or(err, file.Chmod(mode|0o400), file.Close())
	}
	return lacks("%.200q, which is no file, directory or link", name)
}
