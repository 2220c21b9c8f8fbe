package e2bapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/provider"
	"github.com/brig-sandbox/brig/internal/server"
)

// An execution is the reply to a cell: one JSON object a line.
type execution struct {
	mu     sync.Mutex
	writer http.ResponseWriter
	err    error
}

func (e *execution) send(kind string, fields object) {
	fields["type"] = kind
	line, _ := json.Marshal(fields) // nothing in it can fail
	// The Python SDK also breaks lines at U+0085, which JSON leaves as it is.
	line = bytes.ReplaceAll(line, []byte("\u0085"), []byte(`\u0085`))
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.err == nil {
		e.err = flushed(e.writer, append(line, '\n'))
	}
}

func (e *execution) fail(name, value, traceback string) {
	e.send("error", object{"name": name, "value": value, "traceback": traceback})
}

// keepAlive writes now and then, until stop has returned.
func (e *execution) keepAlive() (stop func()) {
	quit := make(chan struct{})
	var ticking sync.WaitGroup
	ticking.Go(func() {
		for {
			select {
			case <-quit:
				return
			case <-time.After(keepaliveEvery):
				e.send("keepalive", object{})
			}
		}
	})
	return func() { close(quit); ticking.Wait() }
}

// A printer sends a stream as text, and holds back half a character.
type printer struct {
	to   *execution
	kind string
	held []byte
}

func (p *printer) Write(data []byte) (int, error) {
	p.held = append(p.held, data...)
	end := len(p.held)
	for i := end - 1; i >= max(0, len(p.held)-utf8.UTFMax+1); i-- {
		if utf8.RuneStart(p.held[i]) && !utf8.FullRune(p.held[i:]) {
			end = i
			break
		}
	}
	p.print(end)
	return len(data), nil
}

func (p *printer) print(n int) {
	if n > 0 {
		p.to.send(p.kind, object{"text": string(p.held[:n]), "timestamp": time.Now().UnixNano()})
		p.held = slices.Delete(p.held, 0, n)
	}
}

var resultFields = map[string]string{
	"text/plain": "text", "text/html": "html", "text/markdown": "markdown", "text/latex": "latex",
	"image/svg+xml": "svg", "image/png": "png", "image/jpeg": "jpeg", "application/pdf": "pdf",
}

func (e *execution) show(d brig.Display) {
	var content any = d.Text
	if len(d.Bytes) > 0 {
		content = d.Bytes
	}
	if field := resultFields[d.MIME]; field != "" {
		e.send("result", object{field: content, "is_main_result": false})
	} else {
		e.send("result", object{"extra": object{d.MIME: content}, "is_main_result": false})
	}
}

// conclude sends an error for every end but success, because to the SDKs silence is success.
func (e *execution) conclude(res *brig.Result, err error) {
	if err != nil {
		_, problem := translate(fault.From(err))
		e.fail("BrigError", problem.Message, "")
		return
	}
	if res.Value != "" {
		e.send("result", object{"text": res.Value, "is_main_result": true})
	}
	exception := cmp.Or(res.Exception, &brig.Exception{})
	switch {
	case res.Status == brig.OK:
	case res.Status == brig.Failed && res.Exception != nil:
		e.fail(exception.Name, exception.Message, exception.Traceback)
	default:
		e.fail(string(res.Status), fmt.Sprintf("the code ended with the status %s and the exit code %d", res.Status, res.ExitCode),
			cmp.Or(exception.Traceback, res.CompileOutput))
	}
}

// execute interrupts the cell if the caller hangs up, and the context keeps its variables.
func execute(c *server.Call, s *sandbox) (any, error) {
	var in struct {
		Code      string            `json:"code"`
		ContextID string            `json:"context_id"`
		Language  string            `json:"language"`
		EnvVars   map[string]string `json:"env_vars"`
	}
	if err := decode(c, &in); err != nil {
		return nil, err
	}
	if in.ContextID == "" {
		in.Language = cmp.Or(in.Language, "python")
	} else if !slices.ContainsFunc(s.Contexts(), func(c engine.Context) bool { return c.ID == in.ContextID }) {
		return nil, fault.Refuse(brig.ErrNotFound, "the sandbox has no context %.80q", in.ContextID)
	}
	out, begun := &execution{writer: c.Writer}, false
	stdout, stderr := &printer{to: out, kind: "stdout"}, &printer{to: out, kind: "stderr"}
	res, err := c.RunQueued(func(ctx context.Context, req brig.Request) (*brig.Result, error) {
		// The JavaScript SDK's shorter timeout lasts until the headers come.
		c.Writer.Header().Set("Content-Type", "application/x-ndjson")
		begun, out.err = true, flushed(c.Writer, nil)
		defer out.keepAlive()()
		return s.RunIn(ctx, in.ContextID, req)
	}, brig.Request{
		Language: in.Language, Code: in.Code, Env: s.environment(in.EnvVars),
		Live: brig.Live{Stdout: stdout, Stderr: stderr, Display: out.show},
	})
	if !begun {
		return nil, err
	}
	stdout.print(len(stdout.held))
	stderr.print(len(stderr.held))
	if out.conclude(res, s.blame(err)); err == nil {
		out.send("number_of_executions", object{"execution_count": s.count(cmp.Or(in.ContextID, in.Language))})
	}
	out.send("end_of_execution", object{})
	return nil, out.err
}

func (s *sandbox) count(contextID string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cells[contextID]++
	return s.cells[contextID]
}

func (s *sandbox) resetCount(contextID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.cells, contextID)
}

func describeContext(c engine.Context) object {
	return object{"id": c.ID, "language": c.Language, "cwd": cmp.Or(c.Dir, provider.WorkDir)}
}

func listContexts(_ *server.Call, s *sandbox) (any, error) {
	list := []object{}
	for _, c := range s.Contexts() {
		list = append(list, describeContext(c))
	}
	return list, nil
}

func createContext(c *server.Call, s *sandbox) (any, error) {
	var in struct{ Language, Cwd string }
	if err := decode(c, &in); err != nil {
		return nil, err
	}
	if _, err := s.Stat(c.Context(), actual(in.Cwd)); err != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "cwd: %s", fault.From(err).Detail)
	}
	made, err := s.NewContext(c.Context(), cmp.Or(in.Language, "python"), actual(in.Cwd))
	return describeContext(made), err
}

func removeContext(c *server.Call, s *sandbox) (any, error) {
	defer s.resetCount(c.Request.PathValue("id"))
	return object{}, s.RemoveContext(c.Request.PathValue("id"))
}

func restartContext(c *server.Call, s *sandbox) (any, error) {
	defer s.resetCount(c.Request.PathValue("id"))
	return object{}, s.RestartContext(c.Request.PathValue("id"))
}
