package server

import (
	"cmp"
	"io"
	"strconv"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/spooljson"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

func (s *Server) processRoutes() []Route {
	const one = "/processes/{process}"
	return s.inSession([]sessionRoute{{Route{
		Method: "POST", Path: "/processes", ID: "startProcess", Summary: "Start a command in the background.", In: brig.Request{}, Out: brig.Process{},
	}, startProcess}, {Route{
		Method: "GET", Path: "/processes", ID: "listProcesses", Summary: "List the background commands, without their output.", Out: wire.ProcessList{},
	}, listProcesses}, {Route{
		// Reading uses the output up, so it is not a GET, which clients and proxies repeat.
		Method: "POST", Path: one + "/read", ID: "readProcess", Summary: "Return a background command's state, and the output that nobody has taken.",
		Out: brig.Process{},
	}, readProcess}, {Route{
		Method: "POST", Path: one + "/wait", ID: "waitForProcess", Out: Media(wire.Events),
		Summary: "Follow a background command: stdout and stderr events, then its state as the result event.",
	}, waitForProcess}, {Route{
		Method: "POST", Path: one + "/input", ID: "writeToProcess", Summary: "Send input to an interactive command.",
		Query: map[string]string{"end": `"true" then closes its stdin.`}, In: Media(wire.Bytes), Out: struct{}{},
	}, writeToProcess}, {Route{
		Method: "POST", Path: one + "/signal", ID: "signalProcess", Summary: "Signal a background command's process group.",
		In: wire.SignalRequest{}, Out: wire.Signed{},
	}, signalProcess}, {Route{
		Method: "POST", Path: one + "/resize", ID: "resizeTerminal", Summary: "Change the size of a command's terminal.", In: brig.Terminal{}, Out: struct{}{},
	}, resizeTerminal}})
}

func startProcess(c *Call, session brig.Session) (any, error) {
	var req brig.Request
	if err := c.Decode(&req); err != nil {
		return nil, err
	}
	req.Live.Spool = c.spool
	return admitted(c.Context(), c.server, session.Start, req)
}

func listProcesses(c *Call, session brig.Session) (any, error) {
	if err := c.spool.Borrow(spooljson.ListCost); err != nil {
		return nil, err
	}
	processes, err := session.Processes(c.Context())
	return wire.ProcessList{Processes: orEmpty(processes)}, err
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
	if err == nil {
		err = c.spool.Borrow(spooljson.ListCost)
	}
	if err != nil {
		return nil, err
	}
	return session.ReadProcess(c.Context(), id)
}

func waitForProcess(c *Call, session brig.Session) (any, error) {
	id, err := c.process()
	if err == nil {
		err = c.Decode(&struct{}{})
	}
	if err != nil {
		return nil, err
	}
	events := newEvents(c)
	defer events.stop()
	return nil, events.finish(session.Attach(c.Context(), id).Wait(&events.stdout, &events.stderr))
}

func writeToProcess(c *Call, session brig.Session) (any, error) {
	id, badID := c.process()
	end, err := c.flag("end")
	if err = cmp.Or(badID, err); err != nil {
		return nil, err
	}
	handle := session.Attach(c.Context(), id)
	if _, err = io.Copy(handle, c.Request.Body); err == nil && end {
		err = handle.Close()
	}
	return struct{}{}, err
}

func signalProcess(c *Call, session brig.Session) (any, error) {
	var req wire.SignalRequest
	id, err := c.process()
	if err == nil {
		err = c.Decode(&req)
	}
	if err != nil {
		return nil, err
	}
	return c.apply(session, brig.Change{Kind: brig.ChangeSignal, Process: id, Signal: req.Signal})
}

func resizeTerminal(c *Call, session brig.Session) (any, error) {
	var size brig.Terminal
	id, err := c.process()
	if err == nil {
		err = c.Decode(&size)
	}
	if err == nil {
		err = session.Attach(c.Context(), id).Resize(size)
	}
	return struct{}{}, err
}
