// Package e2bapi serves E2B's API over brig's sessions, so that E2B's SDKs work unchanged.
//
// One port carries the three servers that E2B has: control, opened by the API key; and each sandbox's
// processes and files, and its interpreter, opened by that sandbox's own tokens.
package e2bapi

import (
	"errors"
	"net/http"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/portproxy"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/sandbox/e2b/envd"
	"github.com/brig-sandbox/brig/internal/store/image"
)

const apiKeyHeader = "X-Api-Key"

type api struct {
	server *server.Server
	runner brig.Runner
	config config.E2BAPI
	home   home.Home
	// needed names the images that snapshots and paused sandboxes stand on.
	needed image.Needed
	sealer *sealer
	mux    *http.ServeMux
	proxy  *portproxy.Proxy

	mu sync.Mutex
	// sandboxes are those that this process has met. The others are read from their sessions' labels.
	sandboxes map[string]*sandbox
	builds    map[caller.Identity][]*build
}

// New returns the handler for a listener of its own.
func New(s *server.Server, runner brig.Runner, h home.Home, needed image.Needed, c config.E2BAPI) (_ http.Handler, err error) {
	a := &api{server: s, runner: runner, config: c, mux: http.NewServeMux(), proxy: portproxy.New(), sandboxes: map[string]*sandbox{}}
	a.home, a.needed, a.builds = h, needed, map[caller.Identity][]*build{}
	if a.sealer, err = newSealer(h, c.SecretFile); err != nil {
		return nil, err
	}
	for _, version := range []string{"", "/v2"} {
		a.control("POST "+version+"/sandboxes", a.create)
		a.control("GET "+version+"/sandboxes", a.list)
		a.control("POST "+version+"/sandboxes/{id}/connect", a.owned(a.connect))
	}
	a.control("GET /sandboxes/{id}", a.owned(a.describe))
	a.control("DELETE /sandboxes/{id}", a.owned(kill))
	a.control("POST /sandboxes/{id}/timeout", a.owned(a.setTimeout))
	a.control("POST /sandboxes/{id}/pause", a.owned(a.pause))
	a.control("POST /sandboxes/{id}/resume", a.owned(a.connect))
	a.control("PUT /sandboxes/{id}/paused-retention", a.owned(a.setRetention))
	a.control("POST /sandboxes/{id}/snapshots", a.owned(a.createSnapshot))
	a.control("POST /sandboxes/{id}/fork", a.owned(a.fork))
	a.control("GET /sandboxes/{id}/metrics", a.owned(a.metrics))
	a.control("GET /snapshots", a.listSnapshots)
	a.control("DELETE /templates/{name}", a.removeTemplate)
	a.control("POST /v3/templates", a.requestBuild)
	a.control("GET /templates/{name}/files/{hash}", a.ofBuild(a.uploadLink))
	a.mux.HandleFunc("PUT /templates/{name}/files/{hash}", a.receiveUpload)
	a.control("POST /v2/templates/{name}/builds/{build}", a.ofBuild(a.startBuild))
	a.control("GET /templates/{name}/builds/{build}/status", a.ofBuild(buildStatus))
	a.control("GET /templates/aliases/{name}", a.describeTemplate)

	a.inside("GET /health", health)
	a.inside("GET /files", download)
	a.inside("POST /files", upload)
	a.inside("POST /filesystem.Filesystem/Stat", unary(stat))
	a.inside("POST /filesystem.Filesystem/ListDir", unary(listDir))
	a.inside("POST /filesystem.Filesystem/MakeDir", unary(makeDir))
	a.inside("POST /filesystem.Filesystem/Move", unary(move))
	a.inside("POST /filesystem.Filesystem/Remove", unary(remove))
	a.inside("POST /filesystem.Filesystem/WatchDir", watchDir)
	a.inside("POST /filesystem.Filesystem/CreateWatcher", unary(createWatcher))
	a.inside("POST /filesystem.Filesystem/GetWatcherEvents", unary(watcherEvents))
	a.inside("POST /filesystem.Filesystem/RemoveWatcher", unary(removeWatcher))
	a.inside("POST /filesystem.Filesystem/{other}", lacking("this call about files"))
	a.inside("POST /process.Process/Start", a.start)
	a.inside("POST /process.Process/Connect", reconnect)
	a.inside("POST /process.Process/List", unary(listProcesses))
	a.inside("POST /process.Process/SendInput", unary(sendInput))
	a.inside("POST /process.Process/StreamInput", streamInput)
	a.inside("POST /process.Process/CloseStdin", unary(closeStdin))
	a.inside("POST /process.Process/SendSignal", unary(sendSignal))
	a.inside("POST /process.Process/Update", unary(resize))
	a.inside("POST /process.Process/{other}", lacking("this call about a process"))
	a.inside("POST /execute", execute)
	a.inside("GET /contexts", listContexts)
	a.inside("POST /contexts", createContext)
	a.inside("DELETE /contexts/{id}", removeContext)
	a.inside("POST /contexts/{id}/restart", restartContext)

	a.control("/", func(c *server.Call) (any, error) {
		return nil, lacks("%.10s %.100s: it has no volumes, secrets, template tags or network changes",
			c.Request.Method, c.Request.URL.Path)
	})
	return a, nil
}

func (a *api) control(pattern string, handler func(*server.Call) (any, error)) {
	dialect := server.Dialect{Problem: plainProblem, Token: func(r *http.Request) (string, error) {
		if r.Header.Get(envd.SandboxHeader) != "" {
			return "", lacks("this call to a sandbox")
		}
		if _, _, port := portproxy.ParseHost(r.Host); port && r.Header.Get(apiKeyHeader) == "" {
			return "", errPrivatePort()
		}
		if r.Header.Get(apiKeyHeader) == "" {
			return "", fault.New(brig.ErrUnauthenticated, `the request has no API key: set E2B_API_KEY to what "brig token add NAME" prints`)
		}
		return r.Header.Get(apiKeyHeader), nil
	}}
	a.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		a.server.Speak(dialect, w, r, "e2b "+pattern, handler)
	})
}

type sandboxHandler func(*server.Call, *sandbox) (any, error)

// inside adds a route of a sandbox. Its calls are made with the API key that the sandbox's tokens were
// issued to, so they end when that key is revoked.
func (a *api) inside(pattern string, handler sandboxHandler) {
	problem := plainProblem
	if strings.Contains(pattern, ".") {
		problem = connectProblem
	}
	a.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		id, p, err := a.opened(r)
		dialect := server.Dialect{Problem: problem, Token: func(*http.Request) (string, error) { return p.key, err }}
		a.server.Speak(dialect, w, r, "e2b "+pattern, func(c *server.Call) (any, error) {
			s, err := a.find(c.Context(), id, p.owner)
			if errors.Is(err, brig.ErrNotFound) {
				return nil, ended(errGone(), brig.SessionInfo{Detail: fault.From(err).Hint})
			} else if err != nil {
				return nil, err
			}
			s.remember(p.key)
			if err := a.admitTraffic(c.Context(), s, pattern != "GET /health"); err != nil {
				return nil, s.blame(err)
			}
			out, err := handler(c, s)
			return out, s.blame(err)
		})
	})
}

const memoryHere = `keeping memory on this provider: use the mode "filesystem", or leave the mode out`

func lacks(format string, args ...any) error {
	return fault.Refuse(brig.ErrUnsupported, "brig does not support "+format, args...)
}

func lacking(what string) sandboxHandler {
	return func(c *server.Call, _ *sandbox) (any, error) {
		if c.Request.Header.Get("Content-Type") == envd.StreamType {
			return nil, newStream(c).end(lacks("%s", what))
		}
		return nil, lacks("%s", what)
	}
}

// An answer is the cause of an error that E2B has its own status and Connect code for.
type answer struct {
	status int
	code   string
}

func (a answer) Error() string { return a.code }

func (a answer) with(e *brig.Error) error {
	e.Cause = a
	return e
}

// goneWords are what the SDKs look for. A stranger's sandbox gets them too.
const goneWords = "The sandbox was not found"

func errGone() error {
	return answer{http.StatusBadGateway, "unavailable"}.with(fault.New(brig.ErrNotFound, goneWords))
}

// errPaused has those words too: to an SDK, a sandbox that takes no calls is not running.
func errPaused() error {
	return answer{http.StatusBadGateway, "unavailable"}.with(fault.New(brig.ErrNotFound, "The sandbox was not found running: it is paused, and connect resumes it"))
}

var connectCodes = map[string]string{
	"invalid_request": "invalid_argument", "unauthenticated": "unauthenticated", "forbidden": "permission_denied",
	"not_found": "not_found", "too_large": "invalid_argument", "unsupported": "unimplemented",
	"at_capacity": "resource_exhausted", "over_quota": "resource_exhausted", "disabled": "unavailable", "insufficient_isolation": "failed_precondition",
}

func translate(e *brig.Error) (int, *envd.Error) {
	a, ok := errors.AsType[answer](e.Cause)
	if !ok {
		if a = (answer{e.HTTPStatus(), connectCodes[e.Code]}); a.code == "" {
			a.code = "internal"
		}
	}
	if e.Hint != "" {
		return a.status, &envd.Error{Code: a.code, Message: e.Detail + " (" + e.Hint + ")"}
	}
	return a.status, &envd.Error{Code: a.code, Message: e.Detail}
}

func connectProblem(e *brig.Error) (int, any) { return translate(e) }

func plainProblem(e *brig.Error) (int, any) {
	status, problem := translate(e)
	return status, object{"code": status, "message": problem.Message}
}

type object = map[string]any

// decode refuses a field that v lacks, so that nothing which a newer SDK asks for is ignored.
func decode(c *server.Call, v any) error {
	data, err := c.ReadAll()
	switch {
	case err != nil || len(data) == 0:
		return err
	case len(data) > 16<<20:
		return fault.Refuse(brig.ErrTooLarge, "the request is over 16 MiB: upload data as a file")
	}
	if err := strictjson.Unmarshal(data, v); err != nil {
		return fault.Refuse(brig.ErrInvalidRequest, "brig cannot take this request: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func unary[In any](handler func(*server.Call, *sandbox, In) (any, error)) sandboxHandler {
	return func(c *server.Call, s *sandbox) (any, error) {
		var in In
		if err := errors.Join(s.checkUser(c.Request), decode(c, &in)); err != nil {
			return nil, err
		}
		return handler(c, s, in)
	}
}

// A share is a call's part of the daemon's memory, for large things that it holds one at a time.
type share struct {
	call *server.Call
	held int64
}

func (s *share) need(size int64) error {
	if size <= s.held {
		return nil
	}
	err := s.call.Hold(size - s.held)
	if err == nil {
		s.held = size
	}
	return err
}

func noContent(c *server.Call, err error) (any, error) {
	if err == nil {
		c.Writer.WriteHeader(http.StatusNoContent)
	}
	return nil, err
}

func health(c *server.Call, _ *sandbox) (any, error) { return noContent(c, nil) }
