package judge_test

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/judge"
)

// daemon returns the daemon's handler. A token is its caller's name.
func daemon(t *testing.T, runner brig.Runner, dir, toml string) http.Handler {
	s := server.New(server.Config{Runner: runner, Log: slog.New(slog.DiscardHandler), Check: func(token string) (caller.Identity, error) { return caller.Identity{Name: token}, nil }})
	file, err := config.Parse("config.toml", []byte(toml))
	must(t, errors.Join(err, s.HandleJudge(file, filepath.Join(dir, "problems"))))
	return s
}

func connect(t *testing.T, h http.Handler, options ...client.Option) brig.Runner {
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	c, err := client.New(s.URL, append(options, client.WithToken("alice"))...)
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func zipped(t *testing.T, content files) string {
	var b bytes.Buffer
	z := zip.NewWriter(&b)
	must(t, errors.Join(z.AddFS(os.DirFS(write(t, content))), z.Close()))
	return b.String()
}

func TestRoutesKeepEachCallersProblemsApart(t *testing.T) {
	runner, dir := native(t, ""), t.TempDir()
	h := daemon(t, runner, dir, "[judge]\nmax_stored = \"10KiB\"")
	call := func(token, route, body string, status int, want string) {
		t.Helper()
		method, path, _ := strings.Cut(route, " ")
		req, reply := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
		req.Header.Set("Authorization", "Bearer "+token)
		if h.ServeHTTP(reply, req); reply.Code != status || !strings.Contains(reply.Body.String(), want) {
			t.Errorf("%s as %q: %d %.300s, want %d with %s", route, token, reply.Code, reply.Body, status, want)
		}
	}
	const submit, code = "POST /v1/judgements", `{"problem": "A", "language": "py", "code": "print(1)", "limits": {"wall_ms": 60000}}`
	call("alice", "PUT /v1/problems/A", zipped(t, files{"p/1.in": "", "p/1.out": "1"}), 200, `"tests":1`)
	call("alice", submit, code, 200, `{"verdict":"AC"`)
	call("bob", submit, code, 404, `"ran":false`)
	call("bob", "DELETE /v1/problems/A", "", 404, "not_found")
	call("bob", "GET /v1/problems", "", 200, `{"problems":[]}`)
	call("bob", "PUT /v1/problems/A", zipped(t, files{"1.in": "", "1.out": "2"}), 200, "")
	call("bob", submit, code, 200, `{"verdict":"WA"`)
	for _, route := range []string{submit, "PUT /v1/problems/A", "DELETE /v1/problems/A", "GET /v1/problems"} {
		call("", route, code, 401, "unauthenticated")
	}

	call("alice", "PUT /v1/problems/A", zipped(t, files{"1.in": ""}), 400, "no answer for 1.in")
	call("alice", "PUT /v1/problems/A", "", 400, "nor a zip")
	call("alice", "PUT /v1/problems/A", strings.Repeat("x", 11<<10), 413, "max_stored")
	call("alice", "PUT /v1/problems/..%2Fx", "", 400, "not a problem's name")
	call("alice", submit, `{"problem": "A", "language": "py", "argv": []}`, 400, "argv")
	call("alice", submit, `{"problem": "A", "language": "py", "limits": {"cpu": 1}}`, 400, "cpu_ms")
	call("alice", submit, `{"problem": "A", "language": "py", "min_tier": "vm"}`, 412, `"ran":false`)
	call("alice", submit, `{"problem": "A", "language": "py", "limits": {"output_bytes": 1000000000}}`, 400, "output limit")

	h = daemon(t, runner, dir, "") // a restart
	call("alice", submit, code, 200, `{"verdict":"AC"`)
	call("alice", "GET /v1/problems", "", 200, `[{"name":"A","bytes":`)
	call("alice", "DELETE /v1/problems/A", "", 200, "{}")
	call("alice", submit, code, 404, "not_found")
	call("", "GET /openapi.json", "", 200, `"/v1/judgements"`)
}

func TestAClientUploadsOnceAndJudgesOnTheDaemon(t *testing.T) {
	h := daemon(t, native(t, ""), t.TempDir(), "")
	var uploads atomic.Int32
	counting := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == "PUT" {
			uploads.Add(1)
		}
		h.ServeHTTP(w, r)
	})
	p, err := judge.Load("../examples/judge/guess", judge.Settings{})
	must(t, err)
	defer p.Close()
	runner, s, seen := connect(t, counting), python(source(t, "../../examples/judge/solutions/guess.py")), 0
	s.Nonce, s.Owner, s.Progress = "n", "o", func(judge.Test) { seen++ }
	judged(t, runner, p, s, "AC AC AC")
	judged(t, runner, p, python("print(500)"), "AC WA WA")
	if uploads.Load() != 1 || seen != 3 {
		t.Errorf("%d uploads, and progress on %d tests", uploads.Load(), seen)
	}
	if _, err := judge.Run(t.Context(), connect(t, h, client.WithMinimumIsolation(brig.TierVM)), p, s); !errors.Is(err, brig.ErrInsufficientIsolation) {
		t.Errorf("below the client's floor: %v", err)
	}
}

func TestAClientRefusesAnAlteredJudgement(t *testing.T) {
	h, p := daemon(t, native(t, ""), t.TempDir(), ""), load(t, files{"1.in": "", "1.out": "1"})
	var change atomic.Pointer[strings.Replacer]
	runner := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		body = []byte(change.Load().Replace(string(body)))
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		reply := httptest.NewRecorder()
		h.ServeHTTP(reply, r)
		w.WriteHeader(reply.Code)
		_, _ = change.Load().WriteString(w, reply.Body.String())
	}))
	s := python("print(2)")
	s.Nonce = "fresh"
	change.Store(strings.NewReplacer())
	judged(t, runner, p, s, "WA")
	for from, to := range (files{`"WA"`: `"AC"`, `"total_tests"`: `"Verdict":"AC","total_tests"`, "print(2)": "print(1)", `"fresh"`: `"stale"`, `"cpu_ms":10000`: `"cpu_ms":20000`}) {
		change.Store(strings.NewReplacer(from, to))
		if res, err := judge.Run(t.Context(), runner, p, s); err == nil || brig.NothingRan(err) {
			t.Errorf("with %s for %s: %+v, %v", to, from, res, err)
		}
	}
}

// crowdMeter notes the most runs that were under way at once.
type crowdMeter struct {
	brig.Runner
	mu        sync.Mutex
	now, most int
}

func (m *crowdMeter) add(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now += n
	m.most = max(m.most, m.now)
}

func (m *crowdMeter) Run(ctx context.Context, req brig.Request) (*brig.Result, error) {
	m.add(1)
	defer m.add(-1)
	return m.Runner.Run(ctx, req)
}

func TestACallersJudgementsShareItsJobs(t *testing.T) {
	meter := &crowdMeter{Runner: native(t, "")}
	h := daemon(t, meter, t.TempDir(), "[judge]\njobs = 2")
	send := func(method, path, body string) {
		req, reply := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
		req.Header.Set("Authorization", "Bearer alice")
		if h.ServeHTTP(reply, req); reply.Code != 200 || !json.Valid(reply.Body.Bytes()) {
			t.Errorf("%s: %s", path, reply.Body)
		}
	}
	send("PUT", "/v1/problems/p", zipped(t, files{"1.in": "", "1.out": "", "2.in": "", "2.out": ""}))
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			send("POST", "/v1/judgements", `{"problem": "p", "language": "python", "code": "import time; time.sleep(0.2)", "jobs": 8}`)
		})
	}
	if group.Wait(); meter.most != 2 {
		t.Errorf("%d tests ran at once", meter.most)
	}
}

func TestScoresAndFilesCrossTheWireUnderTheReceipt(t *testing.T) {
	h := daemon(t, native(t, ""), t.TempDir(), "")
	var change atomic.Pointer[strings.Replacer]
	change.Store(strings.NewReplacer())
	runner := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := httptest.NewRecorder()
		h.ServeHTTP(reply, r)
		w.WriteHeader(reply.Code)
		_, _ = change.Load().WriteString(w, reply.Body.String())
	}))
	scored(t, runner, load(t, legacySubtasks), sources("bash", "main.sh", ". ./lib.sh", "lib.sh", wrongOn("1").Code),
		"PC 60/100 data=AC:60 sample=AC:0 secret=AC:60 a=WA:0 b=AC:60 | AC WA AC AC")
	p, s := load(t, answersOnly), outputs("1.out", "1", "2.out", "2")
	scored(t, runner, p, s, "WA 50/100 secret=WA:50 | AC AC WA WA")
	for from, to := range (files{`"WA","score":50,"max_score":100,"groups"`: `"WA","score":99,"max_score":100,"groups"`, `"max_score":100}`: `"max_score":50}`, `"score":25`: `"score":26`}) {
		change.Store(strings.NewReplacer(from, to))
		if res, err := judge.Run(t.Context(), runner, p, s); err == nil {
			t.Errorf("with %s for %s: %+v", to, from, res)
		}
	}
}
