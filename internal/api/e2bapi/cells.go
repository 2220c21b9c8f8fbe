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
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// An execution is the reply to a cell: one JSON object a line.
type execution struct {
	mu     sync.Mutex
	writer http.ResponseWriter
	share  share
	err    error
	// thrown is the cell's exception, where the result holds it only in part.
	thrown *brig.Exception
}

func (e *execution) send(kind string, fields object) {
	fields["type"] = kind
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(fields) // nothing in it can fail
	line := encoded.Bytes()
	// The Python SDK also breaks lines at these, which JSON may hold as they are.
	for _, r := range "\u0085\u2028\u2029" {
		if bytes.ContainsRune(line, r) {
			line = bytes.ReplaceAll(line, []byte(string(r)), fmt.Appendf(nil, `\u%04x`, r))
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.err == nil {
		e.err = flushed(e.writer, line)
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

// conclude sends an error for every end but success, because to the SDKs silence is success.
func (e *execution) conclude(res *brig.Result, err error) {
	if err != nil {
		_, problem := translate(fault.From(err))
		e.fail("BrigError", problem.Message, "")
		return
	}
	if res.Value != "" {
		e.result(true, object{"text/plain": res.Value})
	}
	exception := cmp.Or(e.thrown, res.Exception, &brig.Exception{})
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
	req := brig.Request{Language: cmp.Or(in.Language, "python"), Code: in.Code}
	var counted *codeContext
	if in.ContextID != "" {
		var err error
		if counted, err = s.context(in.ContextID); err != nil {
			return nil, err
		}
		req.Language = cmp.Or(in.Language, counted.Language)
	}
	req.User, req.Env = s.Place.Account, s.environment("", in.EnvVars)
	if req.Shell = kindOf(req.Language) == "bash"; req.Shell {
		req.Env = s.cellEnvironment(in.EnvVars)
	} else {
		req.Env["BRIG_DISPLAY"] = "bundles"
	}
	out, begun := &execution{writer: c.Writer, share: share{call: c}}, false
	stdout, stderr := &printer{to: out, kind: "stdout"}, &printer{to: out, kind: "stderr"}
	req.Live = brig.Live{Stdout: stdout, Stderr: stderr, Display: out.show}
	res, err := c.RunInTurn(s.ID(), func(ctx context.Context, req brig.Request) (*brig.Result, error) {
		// The JavaScript SDK's shorter timeout lasts until the headers come.
		c.Writer.Header().Set("Content-Type", "application/x-ndjson")
		begun, out.err = true, flushed(c.Writer, nil)
		defer out.keepAlive()()
		err := s.presetDefaults(ctx)
		if err == nil && counted == nil {
			counted, err = s.defaultContext(ctx, req.Language)
		}
		if err != nil {
			return nil, err
		}
		if counted != nil {
			req.Interpreter = s.interpreter(counted)
		} else {
			req.Cwd = s.Place.actual("")
		}
		return s.Run(ctx, req)
	}, req)
	if !begun {
		return nil, err
	}
	stdout.print(len(stdout.held))
	stderr.print(len(stderr.held))
	if out.conclude(res, s.blame(err)); err == nil {
		out.send("number_of_executions", object{"execution_count": s.count(counted)})
	}
	if err != nil && !s.alive() && cut(c) {
		return nil, nil
	}
	out.send("end_of_execution", object{})
	return nil, out.err
}

// cut drops the connection where it can, which is how the SDKs learn that a sandbox went away during a cell.
func cut(c *server.Call) bool {
	conn, _, err := http.NewResponseController(c.Writer).Hijack()
	return err == nil && conn.Close() == nil
}
