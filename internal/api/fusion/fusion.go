// Package fusion serves SandboxFusion's POST /run_code, which trainers such as verl call for their rewards.
package fusion

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/grading/clock"
)

const (
	// patience is how long a request waits for a place. A trainer scores a request that fails as a wrong answer.
	patience = 10 * time.Minute
	pause    = 250 * time.Millisecond
	// slack is half of what verl waits beyond the two timeouts.
	slack = 5 * time.Second
)

// An Engine runs code in this process, where a clock can see how long the code waits for a core.
type Engine interface {
	Run(context.Context, brig.Request) (*brig.Result, error)
	Ceilings() brig.Limits
}

type api struct {
	engine          Engine
	patience, slack time.Duration
}

// Route returns the route of a daemon or a worker. A gateway has no engine, and passes each call to a worker.
func Route(e Engine) server.Route { return api{e, patience, slack}.route() }

func (a api) route() server.Route {
	return server.Route{
		Method: "POST", Path: "/run_code", ID: "runCode",
		Summary: "Run code as SandboxFusion does. The token may be the password of Basic authentication. Repeat a request that gets 504.",
		In:      request{}, Out: reply{}, Dialect: &server.Dialect{Token: token, Problem: problem}, Handler: a.answer,
	}
}

func token(r *http.Request) (string, error) {
	if _, password, ok := r.BasicAuth(); ok {
		return password, nil
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token), nil
	}
	return "", fault.Refuse(brig.ErrUnauthenticated, "there is no token: put it in the URL, as in http://brig:TOKEN@HOST/run_code")
}

// problem answers 504, the one status that verl retries, unless the request is at fault. The code reaches nothing
// outside its sandbox, so it may run twice.
func problem(e *brig.Error) (int, any) {
	status, message := e.HTTPStatus(), e.Error()
	if status >= http.StatusInternalServerError || e.Is(brig.ErrAtCapacity) {
		status = http.StatusGatewayTimeout
	}
	if e.Hint != "" {
		message += " (" + e.Hint + ")"
	}
	return status, reply{Status: sandboxError, Message: message, Files: map[string][]byte{}}
}

func (a api) answer(c *server.Call) (any, error) {
	body, err := c.ReadAll()
	if err != nil {
		return nil, err
	}
	in, req, err := parse(body)
	if err != nil {
		return nil, err
	}
	if c.FromGateway() { // which does the waiting, and may find another worker
		return a.attempt(c, in, req)
	}
	defer c.KeepClientWaiting(req.Live.Peer.CompileCPU + req.Limits.Wall + a.slack)()
	for end := time.Now().Add(a.patience); ; {
		out, err := a.attempt(c, in, req)
		if !errors.Is(err, brig.ErrAtCapacity) || time.Now().After(end) {
			return out, err
		}
		select {
		case <-time.After(pause):
		case <-c.Context().Done():
			return nil, context.Cause(c.Context())
		}
	}
}

func (a api) attempt(c *server.Call, in *request, req brig.Request) (*reply, error) {
	if a.engine == nil {
		out := new(reply)
		return out, c.AskWorker(req, in, out)
	}
	req.MinimumIsolation = c.Floor()
	res, err := c.RunInTurn("", a.timed, req)
	if err != nil {
		return nil, err
	}
	return in.replyTo(res)
}

func (a api) timed(ctx context.Context, req brig.Request) (*brig.Result, error) {
	most := a.engine.Ceilings()
	if req.Limits.MemoryBytes == 0 {
		req.Limits.MemoryBytes = min(defaultMemory, most.MemoryBytes)
	}
	// With these two equal, no output is cut from a run that succeeds.
	req.Limits.OutputBytes = min(maxOutput, most.OutputBytes, most.KeepBytes)
	req.Limits.KeepBytes = req.Limits.OutputBytes
	own := clock.On(&req, most.Wall)
	return own.Stop(a.engine.Run(ctx, req))
}
