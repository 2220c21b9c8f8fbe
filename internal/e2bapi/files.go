package e2bapi

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/provider"
	"github.com/brig-sandbox/brig/internal/server"
)

const (
	// e2bHome is where E2B's users expect to work. It stands for /box.
	e2bHome    = "/home/user"
	maxEntries = 100_000
)

// shown returns the absolute path that a caller means, in the caller's own terms.
func shown(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = "." + name[1:]
	}
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(provider.WorkDir, name)
}

// actual returns that path in the sandbox.
func actual(name string) string {
	if rest, ok := strings.CutPrefix(shown(name)+"/", e2bHome+"/"); ok {
		return path.Join(provider.WorkDir, rest)
	}
	return shown(name)
}

func download(c *server.Call, s *sandbox) (any, error) {
	if err := checkUser(c.Request); err != nil {
		return nil, err
	}
	content, err := s.ReadFile(c.Context(), actual(c.Request.URL.Query().Get("path")))
	if err != nil {
		return nil, err
	}
	defer content.Close()
	// A browser that follows a signed URL must not run what untrusted code wrote.
	c.Writer.Header().Set("Content-Type", "application/octet-stream")
	c.Writer.Header().Set("Content-Disposition", "attachment")
	_, err = io.Copy(c.Writer, content)
	return nil, err
}

func upload(c *server.Call, s *sandbox) (_ any, err error) {
	if err := checkUser(c.Request); err != nil {
		return nil, err
	}
	malformed := func(err error) error { return fault.New(brig.ErrInvalidRequest, "reading the upload: %w", err) }
	var body io.Reader = c.Request.Body
	if encoding := c.Request.Header.Get("Content-Encoding"); encoding == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return nil, malformed(err)
		}
	} else if encoding != "" && encoding != "identity" {
		return nil, lacks("the encoding %.20q: use gzip or none", encoding)
	}
	written, named := []object{}, c.Request.URL.Query().Get("path")
	write := func(name string, content io.Reader) error {
		if name == "" {
			return malformed(errors.New("a file has no path"))
		}
		written = append(written, object{"name": path.Base(name), "type": "file", "path": shown(name)})
		err := s.WriteFile(c.Context(), actual(name), content)
		if errors.Is(err, brig.ErrTooLarge) {
			return answer{status: http.StatusInsufficientStorage}.with(fault.From(err))
		}
		return err
	}
	kind, parameters, _ := mime.ParseMediaType(c.Request.Header.Get("Content-Type"))
	if kind != "multipart/form-data" {
		err := write(named, body)
		return written, err
	}
	for parts := multipart.NewReader(body, parameters["boundary"]); ; {
		part, err := parts.NextRawPart()
		if err == io.EOF { // an error that only wraps io.EOF is a cut stream
			return written, nil
		} else if err != nil {
			return nil, malformed(err)
		}
		// Part.FileName would drop the directories. A path in the URL wins, since only that is signed.
		_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		if part.FormName() == "file" {
			if err := write(cmp.Or(named, disposition["filename"]), part); err != nil {
				return nil, err
			}
		}
	}
}

type pathRequest struct {
	Path  string
	Depth uint32
}

func entry(name string, info brig.FileInfo) object {
	kind, mode := "FILE_TYPE_FILE", fs.FileMode(info.Mode)
	switch info.Type {
	case brig.Directory:
		kind, mode = "FILE_TYPE_DIRECTORY", mode|fs.ModeDir
	case brig.Symlink:
		kind, mode = "FILE_TYPE_SYMLINK", mode|fs.ModeSymlink
	}
	return object{
		"name": path.Base(name), "path": name, "type": kind, "size": strconv.FormatInt(info.Size, 10), "mode": info.Mode,
		"permissions": mode.String(), "modifiedTime": info.Modified.UTC(),
	}
}

func stat(c *server.Call, s *sandbox, in pathRequest) (any, error) {
	info, err := s.Stat(c.Context(), actual(in.Path))
	return object{"entry": entry(shown(in.Path), info)}, err
}

func listDir(c *server.Call, s *sandbox, in pathRequest) (any, error) {
	entries, err := s.walk(c.Context(), []object{}, shown(in.Path), max(in.Depth, 1))
	return object{"entries": entries}, err
}

func (s *sandbox) walk(ctx context.Context, entries []object, dir string, depth uint32) ([]object, error) {
	infos, err := s.List(ctx, actual(dir))
	if len(entries)+len(infos) > maxEntries {
		return nil, fault.New(brig.ErrTooLarge, "the listing has over %d entries: use a smaller depth", maxEntries)
	}
	for _, info := range infos {
		name := path.Join(dir, info.Name)
		if entries = append(entries, entry(name, info)); info.Type == brig.Directory && depth > 1 {
			if entries, err = s.walk(ctx, entries, name, depth-1); err != nil {
				break
			}
		}
	}
	return entries, err
}

func makeDir(c *server.Call, s *sandbox, in pathRequest) (any, error) {
	if info, err := s.Stat(c.Context(), actual(in.Path)); err == nil && info.Type == brig.Directory {
		return nil, answer{http.StatusConflict, "already_exists"}.with(fault.New(brig.ErrInvalidRequest, "%q exists", in.Path))
	}
	if err := s.MakeDir(c.Context(), actual(in.Path)); err != nil {
		return nil, err
	}
	return stat(c, s, in)
}

func move(c *server.Call, s *sandbox, in struct{ Source, Destination string }) (any, error) {
	if err := s.Move(c.Context(), actual(in.Source), actual(in.Destination)); err != nil {
		return nil, err
	}
	return stat(c, s, pathRequest{Path: in.Destination})
}

// remove succeeds where there is nothing, as E2B's does.
func remove(c *server.Call, s *sandbox, in pathRequest) (any, error) {
	if actual(in.Path) == provider.WorkDir {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%q is the home directory itself: name something in it", in.Path)
	}
	if err := s.Remove(c.Context(), actual(in.Path)); err != nil && (!errors.Is(err, brig.ErrNotFound) || !s.alive()) {
		return nil, err
	}
	return object{}, nil
}
