package server

import (
	"cmp"
	"errors"
	"io"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/spooljson"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

func (s *Server) fileRoutes() []Route {
	const path = "/{path...}"
	return s.inSession([]sessionRoute{{Route{
		Method: "GET", Path: "/files" + path, ID: "readFile", Summary: "Download a file, or list a directory.",
		Query: map[string]string{"type": `"file" or "directory", to refuse the other.`}, Out: OneOf{wire.Listing{}, Media(wire.Bytes)},
	}, readFile}, {Route{
		Method: "GET", Path: "/stat" + path, ID: "statFile", Summary: "Describe a file, a directory, or a link itself.", Out: brig.FileInfo{},
	}, statFile}, {Route{
		Method: "GET", Path: "/watch" + path, ID: "watchDirectory", Out: Media(wire.Events),
		Summary: "Follow a directory: a ready event, then change events that each hold a FileEvent, until an error event.",
		Query:   map[string]string{"recursive": `"true" follows all beneath it too.`},
	}, watchDirectory}, {Route{
		Method: "PUT", Path: "/files" + path, ID: "writeFile", Summary: "Write a file, and make its directories.",
		Query: map[string]string{"executable": `"true" adds the executable bits.`}, In: Media(wire.Bytes), Out: wire.Signed{},
	}, changeFile(brig.ChangeWrite)}, {Route{
		Method: "PUT", Path: "/directories" + path, ID: "makeDirectory", Summary: "Make a directory, and its parents.", Out: wire.Signed{},
	}, changeFile(brig.ChangeMakeDir)}, {Route{
		Method: "POST", Path: "/moves" + path, ID: "moveFile", Summary: "Rename a file or a directory.",
		Query: map[string]string{"to": "The new path."}, Out: wire.Signed{},
	}, changeFile(brig.ChangeMove)}, {Route{
		Method: "DELETE", Path: "/files" + path, ID: "removeFile", Summary: "Remove a file, or a directory with all that it holds.", Out: wire.Signed{},
	}, changeFile(brig.ChangeRemove)}})
}

func (c *Call) path() string { return cmp.Or(c.Request.PathValue("path"), ".") }

func changeFile(kind brig.ChangeKind) sessionHandler {
	return func(c *Call, session brig.Session) (any, error) {
		executable, err := c.flag("executable")
		if err != nil {
			return nil, err
		}
		return c.apply(session, brig.Change{Kind: kind, Path: c.path(), To: c.Request.URL.Query().Get("to"), Content: c.Request.Body, Executable: executable})
	}
}

func readFile(c *Call, session brig.Session) (any, error) {
	kind := brig.FileType(c.Request.URL.Query().Get("type"))
	if kind != "" && kind != brig.RegularFile && kind != brig.Directory {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "type is %.40q: use file or directory", kind)
	}
	var notFile error
	if kind != brig.Directory {
		content, err := session.ReadFile(c.Context(), c.path())
		if err == nil {
			defer content.Close()
			c.Writer.Header().Set("Content-Type", wire.Bytes)
			_, err = io.CopyBuffer(c.Writer, content, make([]byte, 128<<10))
			return nil, err
		}
		if notFile = err; kind == brig.RegularFile || !errors.Is(err, brig.ErrInvalidRequest) {
			return nil, err
		}
	}
	if err := c.spool.Borrow(spooljson.ListCost); err != nil {
		return nil, err
	}
	entries, err := session.List(c.Context(), c.path())
	if err != nil {
		return nil, cmp.Or(notFile, err)
	}
	return wire.Listing{Entries: orEmpty(entries)}, nil
}

func statFile(c *Call, session brig.Session) (any, error) { return session.Stat(c.Context(), c.path()) }

func watchDirectory(c *Call, session brig.Session) (any, error) {
	recursive, err := c.flag("recursive")
	if err != nil {
		return nil, err
	}
	ctx, stop := c.server.untilDrain(c.Context())
	defer stop()
	watcher, err := session.Watch(ctx, c.path(), recursive)
	if err != nil {
		return nil, err
	}
	defer watcher.Close()
	return nil, c.Stream(func(send func(string, any) error) (any, error) {
		err := send(wire.Ready, struct{}{})
		for err == nil {
			var event brig.FileEvent
			if event, err = watcher.Next(); err == nil {
				err = send(wire.Changed, event)
			}
		}
		return nil, err
	})
}
