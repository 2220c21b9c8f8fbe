package e2bapi

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

const (
	maxEntries = 100_000
	// entryBytes is about what an entry takes, as an object and as JSON.
	entryBytes = 1500
	// maxProcBytes bounds a file under /proc, which is held whole.
	maxProcBytes = 1 << 20
)

func download(c *server.Call, s *sandbox) (any, error) {
	if err := s.checkUser(c.Request); err != nil {
		return nil, err
	}
	name, read := s.Place.actual(c.Request.URL.Query().Get("path")), s.ReadFile
	if strings.HasPrefix(name, "/proc/") {
		read = s.readProc
	}
	content, err := read(c.Context(), name)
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

// readProc has a process with the code's rights read the file. The session's own call refuses /proc, where it
// would see the agent.
func (s *sandbox) readProc(ctx context.Context, name string) (io.ReadCloser, error) {
	info, err := s.Stat(ctx, name)
	if err != nil {
		return nil, err
	}
	if info.Type != brig.RegularFile {
		return s.ReadFile(ctx, name)
	}
	started, err := s.Start(ctx, brig.Request{Argv: []string{"head", "-c", strconv.Itoa(maxProcBytes + 1), name}, Interactive: true})
	if err != nil {
		return nil, err
	}
	var content bytes.Buffer
	var stderr tail
	ended, err := s.Attach(ctx, started.ID).Wait(&content, &stderr)
	switch {
	case err != nil:
		return nil, err
	case content.Len() > maxProcBytes:
		return nil, fault.New(brig.ErrTooLarge, "%.200q has over %d bytes: read it with a command", name, maxProcBytes)
	case ended.ExitCode != 0 || ended.Signal != 0:
		return nil, fault.New(brig.ErrInvalidRequest, "reading %.200q: %s", name, strings.TrimSpace(string(stderr)))
	}
	return io.NopCloser(&content), nil
}

func upload(c *server.Call, s *sandbox) (_ any, err error) {
	if err := s.checkUser(c.Request); err != nil {
		return nil, err
	}
	for name := range c.Request.Header {
		if strings.HasPrefix(name, "X-Metadata-") {
			return nil, lacks("a file's metadata: keep it in another file")
		}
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
	written, seen, named := []object{}, map[string]bool{}, c.Request.URL.Query().Get("path")
	write := func(name string, content io.Reader) error {
		if name == "" {
			return malformed(errors.New("a file has no path"))
		}
		if seen[s.Place.actual(name)] {
			return malformed(fmt.Errorf("it has %.200q twice, and only the first was written", name))
		}
		seen[s.Place.actual(name)] = true
		written = append(written, object{"name": path.Base(name), "type": "file", "path": s.Place.shown(name)})
		if err := s.claim(c.Request, s.Place.actual(name), true); err != nil {
			return err
		}
		err := s.WriteFile(c.Context(), s.Place.actual(name), content)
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
	Path  string `json:"path"`
	Depth uint32 `json:"depth"`
}

// entry describes a file. A link has the type and the mode of what it leads to, if that is there.
func (s *sandbox) entry(ctx context.Context, name string, info brig.FileInfo) object {
	mode := fs.FileMode(info.Mode) | map[brig.FileType]fs.FileMode{brig.Directory: fs.ModeDir, brig.Symlink: fs.ModeSymlink}[info.Type]
	e := object{
		"name": path.Base(name), "path": name, "size": strconv.FormatInt(info.Size, 10),
		"permissions": mode.String(), "modifiedTime": info.Modified.UTC(),
	}
	e["owner"], e["group"] = s.owners(ctx, info.Owner)
	if info.Type == brig.Symlink {
		target, found, err := s.follow(ctx, name)
		if e["isSymlink"] = true; err == nil {
			info = found
		}
		// The target is given in the terms in which the caller named the link.
		if rest, ok := strings.CutPrefix(target+"/", provider.WorkDir+"/"); ok && s.Place.actual(name) != name {
			target = path.Join(e2bHome, rest)
		}
		e["symlinkTarget"] = cmp.Or(target, name)
	}
	e["type"], e["mode"] = cmp.Or(entryTypes[info.Type], "FILE_TYPE_FILE"), info.Mode
	return e
}

var entryTypes = map[brig.FileType]string{brig.Directory: "FILE_TYPE_DIRECTORY", brig.Symlink: "FILE_TYPE_SYMLINK"}

func (s *sandbox) follow(ctx context.Context, name string) (target string, info brig.FileInfo, err error) {
	found, err := s.Stat(ctx, s.Place.actual(name))
	if err == nil && found.Type == brig.Symlink {
		if target = found.Target; target == "" {
			return "", info, fs.ErrInvalid
		}
		found, err = s.Stat(ctx, target)
	}
	if err != nil {
		return target, info, err
	}
	return target, *found, nil
}

func stat(c *server.Call, s *sandbox, in pathRequest) (any, error) {
	info, err := s.Stat(c.Context(), s.Place.actual(in.Path))
	if err != nil {
		return nil, err
	}
	return object{"entry": s.entry(c.Context(), s.Place.shown(in.Path), *info)}, nil
}

func listDir(c *server.Call, s *sandbox, in pathRequest) (any, error) {
	entries, err := s.walk(c, []object{}, s.Place.shown(in.Path), max(in.Depth, 1))
	return object{"entries": entries}, err
}

func (s *sandbox) walk(c *server.Call, entries []object, dir string, depth uint32) ([]object, error) {
	ctx := c.Context()
	infos, err := s.List(ctx, s.Place.actual(dir))
	if len(entries)+len(infos) > maxEntries {
		return nil, fault.New(brig.ErrTooLarge, "the listing has over %d entries: use a smaller depth", maxEntries)
	}
	if err := c.Hold(int64(len(infos) * (entryBytes + 3*len(dir)))); err != nil {
		return nil, err
	}
	for _, info := range infos {
		name := path.Join(dir, info.Name)
		if entries = append(entries, s.entry(ctx, name, info)); info.Type == brig.Directory && depth > 1 {
			if entries, err = s.walk(c, entries, name, depth-1); err != nil {
				break
			}
		}
	}
	return entries, err
}

func makeDir(c *server.Call, s *sandbox, in pathRequest) (any, error) {
	if _, info, err := s.follow(c.Context(), in.Path); err == nil && info.Type == brig.Directory {
		return nil, answer{http.StatusConflict, "already_exists"}.with(fault.New(brig.ErrInvalidRequest, "%q exists", in.Path))
	}
	if err := s.claim(c.Request, s.Place.actual(in.Path), false); err != nil {
		return nil, err
	}
	if err := s.MakeDir(c.Context(), s.Place.actual(in.Path)); err != nil {
		return nil, err
	}
	return stat(c, s, in)
}

type moveRequest struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

func move(c *server.Call, s *sandbox, in moveRequest) (any, error) {
	if err := s.Move(c.Context(), s.Place.actual(in.Source), s.Place.actual(in.Destination)); err != nil {
		return nil, err
	}
	return stat(c, s, pathRequest{Path: in.Destination})
}

// remove succeeds where there is nothing, as E2B's does.
func remove(c *server.Call, s *sandbox, in pathRequest) (any, error) {
	if s.Place.actual(in.Path) == s.Place.home() {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%q is the home directory itself: name something in it", in.Path)
	}
	if err := s.Remove(c.Context(), s.Place.actual(in.Path)); err != nil && (!errors.Is(err, brig.ErrNotFound) || !s.alive()) {
		return nil, err
	}
	return object{}, nil
}
