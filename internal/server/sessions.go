package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/httpapi"
	"github.com/brig-sandbox/brig/internal/tap"
)

const sessionPath = "/v1/sessions/{id}"

func (s *Server) sessionRoutes() []Route {
	const file, processes = sessionPath + "/files/{path...}", sessionPath + "/processes"
	return []Route{{
		Method: "POST", Path: "/v1/sessions", ID: "openSession", Summary: "Open a session, or find the live one that has this key.",
		In: brig.SessionRequest{}, Out: httpapi.SessionInfo{}, Handler: s.openSession,
	}, {
		Method: "GET", Path: sessionPath, ID: "getSession", Summary: "Find a session.",
		Out: httpapi.SessionInfo{}, Handler: s.inSession(describeSession),
	}, {
		Method: "DELETE", Path: sessionPath, ID: "closeSession", Summary: "Destroy a session, and return the receipt that ends its chain.",
		Out: httpapi.Signed{}, Handler: s.inSession(closeSession),
	}, {
		Method: "POST", Path: sessionPath + "/runs", ID: "runInSession", Summary: "Run a cell or a command in a session." + streamSummary,
		In: brig.Request{}, Out: OneOf{brig.Result{}, Media(httpapi.Events)},
		Handler: s.inSession(func(c *Call, session brig.Session) (any, error) { return c.run(session.Run) }),
	}, {
		Method: "GET", Path: sessionPath + "/receipts", ID: "listReceipts", Summary: "Return the session's chain so far.",
		Out: httpapi.Chain{}, Handler: s.inSession(listReceipts),
	}, {
		Method: "GET", Path: file, ID: "readFile", Summary: "Download a file, or list a directory.",
		Query: map[string]string{"type": `"file" or "directory", to refuse the other.`},
		Out:   OneOf{httpapi.Listing{}, Media(httpapi.Bytes)}, Handler: s.inSession(readFile),
	}, {
		Method: "PUT", Path: file, ID: "writeFile", Summary: "Create or replace a file, and its directories.",
		In: Media(httpapi.Bytes), Out: httpapi.Signed{}, Handler: s.inSession(writeFile),
	}, {
		Method: "DELETE", Path: file, ID: "removeFile", Summary: "Remove a file, or a directory with all that it holds.",
		Out: httpapi.Signed{}, Handler: s.inSession(removeFile),
	}, {
		Method: "POST", Path: processes, ID: "startProcess", Summary: "Start a command in the background.",
		In: brig.Request{}, Out: httpapi.StartedProcess{}, Handler: s.inSession(startProcess),
	}, {
		Method: "GET", Path: processes, ID: "listProcesses", Summary: "List the background commands, without their output.",
		Out: httpapi.ProcessList{}, Handler: s.inSession(listProcesses),
	}, {
		// Reading uses the output up, so it is not a GET, which clients and proxies repeat.
		Method: "POST", Path: processes + "/{process}/read", ID: "readProcess",
		Summary: "Return a background command's state, and its output since the last read.",
		Out:     brig.Process{}, Handler: s.inSession(readProcess),
	}, {
		Method: "POST", Path: processes + "/{process}/signal", ID: "signalProcess", Summary: "Signal a background command's process group.",
		In: httpapi.SignalRequest{}, Out: httpapi.Signed{}, Handler: s.inSession(signalProcess),
	}}
}

func (s *Server) openSession(c *Call) (any, error) {
	var req brig.SessionRequest
	if err := c.Decode(&req); err != nil {
		return nil, err
	}
	// Ignoring the header would open a session that every owner can reach.
	owner, err := c.owner()
	if req.Owner = cmp.Or(req.Owner, owner); err == nil && owner != "" && owner != req.Owner {
		err = fault.Refuse(brig.ErrInvalidRequest, "the %s header and the body name different owners", httpapi.OwnerHeader)
	}
	if err != nil {
		return nil, err
	}
	session, err := s.Queued().OpenSession(c.Context(), req)
	if err != nil {
		return nil, err
	}
	return describeSession(c, session)
}

func (c *Call) owner() (string, error) {
	values := c.Request.Header[httpapi.OwnerHeader]
	if len(values) == 0 {
		return "", nil
	}
	owner, err := httpapi.DecodeOwner(values[0])
	if err != nil || len(values) > 1 {
		return "", fault.Refuse(brig.ErrInvalidRequest, "the %s header is repeated, or badly percent-encoded", httpapi.OwnerHeader)
	}
	return owner, nil
}

func (s *Server) inSession(handler func(*Call, brig.Session) (any, error)) func(*Call) (any, error) {
	return func(c *Call) (any, error) {
		owner, err := c.owner()
		if err != nil {
			return nil, err
		}
		session, err := s.Queued().Session(c.Context(), c.Request.PathValue("id"), owner)
		if err != nil {
			return nil, fault.Before(err)
		}
		return handler(c, session)
	}
}

// signed answers with the receipt of what do did.
func (c *Call) signed(do func(context.Context) error) (out httpapi.Signed, err error) {
	err = do(tap.Receipt(c.Context(), &out.Receipt))
	return out, err
}

// orEmpty makes JSON of a list [] and never null.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func describeSession(_ *Call, session brig.Session) (any, error) {
	return httpapi.SessionInfo{ID: session.ID(), Tier: session.Tier()}, nil
}

func closeSession(c *Call, session brig.Session) (any, error) {
	closing, err := session.Close(c.Context())
	return httpapi.Signed{Receipt: closing}, err
}

func listReceipts(c *Call, session brig.Session) (any, error) {
	receipts, err := session.Receipts(c.Context())
	return httpapi.Chain{Receipts: orEmpty(receipts)}, err
}

func (c *Call) path() string { return cmp.Or(c.Request.PathValue("path"), ".") }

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
			c.Writer.Header().Set("Content-Type", httpapi.Bytes)
			_, err = io.CopyBuffer(c.Writer, content, make([]byte, 128<<10))
			return nil, err
		}
		if notFile = err; kind == brig.RegularFile || !errors.Is(err, brig.ErrInvalidRequest) {
			return nil, err
		}
	}
	entries, err := session.List(c.Context(), c.path())
	if err != nil {
		return nil, cmp.Or(notFile, err)
	}
	return httpapi.Listing{Entries: orEmpty(entries)}, nil
}

func writeFile(c *Call, session brig.Session) (any, error) {
	return c.signed(func(ctx context.Context) error { return session.WriteFile(ctx, c.path(), c.Request.Body) })
}

func removeFile(c *Call, session brig.Session) (any, error) {
	return c.signed(func(ctx context.Context) error { return session.Remove(ctx, c.path()) })
}

func startProcess(c *Call, session brig.Session) (any, error) {
	var req brig.Request
	if err := c.Decode(&req); err != nil {
		return nil, err
	}
	var out httpapi.StartedProcess
	process, err := session.Start(tap.Receipt(c.Context(), &out.Receipt), req)
	if err != nil {
		return nil, err
	}
	out.Process = *process
	return out, nil
}

func listProcesses(c *Call, session brig.Session) (any, error) {
	processes, err := session.Processes(c.Context())
	return httpapi.ProcessList{Processes: orEmpty(processes)}, err
}

func (c *Call) process() (int, error) {
	id, err := strconv.Atoi(c.Request.PathValue("process"))
	if err != nil {
		return 0, fault.Refuse(brig.ErrNotFound, "no process %.40q: use the id that starting it returned", c.Request.PathValue("process"))
	}
	return id, nil
}

func readProcess(c *Call, session brig.Session) (any, error) {
	id, err := c.process()
	if err == nil {
		err = c.Decode(&struct{}{})
	}
	if err != nil {
		return nil, err
	}
	return session.ReadProcess(c.Context(), id)
}

func signalProcess(c *Call, session brig.Session) (any, error) {
	var req httpapi.SignalRequest
	id, err := c.process()
	if err == nil {
		err = c.Decode(&req)
	}
	if err != nil {
		return nil, err
	}
	return c.signed(func(ctx context.Context) error { return session.Signal(ctx, id, req.Signal) })
}
