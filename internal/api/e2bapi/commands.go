package e2bapi

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/e2b/envd"
)

const (
	sigKill, sigTerm = 9, 15
	maxTagBytes      = 1024
	// keepaliveEvery is under the minute after which proxies commonly drop a silent connection.
	keepaliveEvery = 45 * time.Second
)

// A stream is a Connect reply of many messages. Its status is 200 even where it fails.
type stream struct{ *server.Call }

func newStream(c *server.Call) stream {
	c.Writer.Header().Set("Content-Type", envd.StreamType)
	return stream{c}
}

func flushed(w http.ResponseWriter, data []byte) error {
	if _, err := w.Write(data); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}

func (s stream) end(err error) error {
	var failure *envd.Error
	if err != nil {
		_, failure = translate(fault.From(err))
	}
	return flushed(s.Writer, envd.End(failure))
}

func (s stream) request(in *sandbox, v any) error {
	if s.Request.Header.Get("Content-Type") != envd.StreamType {
		return lacks("this encoding of a stream: use %s", envd.StreamType)
	}
	data, err := s.ReadAll()
	if err == nil {
		err = unreadable(envd.Read(bytes.NewReader(data), v))
	}
	return cmp.Or(err, in.checkUser(s.Request))
}

func unreadable(err error) error {
	if err == nil {
		return nil
	}
	return fault.Refuse(brig.ErrInvalidRequest, "reading the request: %.200s", err.Error())
}

// timeout is how long the SDK will follow the stream, or zero.
func (s stream) timeout() time.Duration {
	ms, _ := strconv.ParseUint(s.Request.Header.Get("Connect-Timeout-Ms"), 10, 40)
	return time.Duration(ms) * time.Millisecond
}

// follow relays a process's output and its end.
func (s stream) follow(p *process, l *listener) error {
	keepalive := time.NewTicker(keepaliveEvery)
	defer keepalive.Stop()
	for message := event(envd.Event{Start: &envd.Selector{PID: p.id}}); ; {
		if err := flushed(s.Writer, message); err != nil {
			return err
		}
		select {
		case message = <-l.messages:
		case <-keepalive.C:
			message = event(envd.Event{Keepalive: &struct{}{}})
		case <-s.Context().Done():
			return s.end(context.Cause(s.Context()))
		case <-p.done:
			if p.err != nil && fault.From(p.err).Detail == goneWords {
				return s.end(answer{code: "unavailable"}.with(fault.New(brig.ErrNotFound, "%s: the sandbox was killed or reached its end of life", goneWords)))
			}
			if p.err != nil {
				return s.end(p.err)
			}
			if p.timedOut.Load() {
				return s.end(answer{code: "deadline_exceeded"}.with(fault.New(brig.ErrInternal, "the command was killed at its timeout")))
			}
			return flushed(s.Writer, append(event(envd.Event{End: p.exit}), envd.End(nil)...))
		}
	}
}

// start leaves the process running when the caller hangs up, until the timeout that the call named.
func (a *api) start(c *server.Call, s *sandbox) (any, error) {
	out := newStream(c)
	var in envd.StartRequest
	if err := out.request(s, &in); err != nil {
		return nil, out.end(err)
	}
	p := &process{StartRequest: in, done: make(chan struct{})}
	if timeout := out.timeout(); timeout > 0 {
		p.deadline = time.Now().Add(timeout)
	}
	l, leave := p.listen()
	defer leave()
	if err := a.launch(c.Context(), s, p, namedUser(c.Request)); err != nil {
		return nil, out.end(s.blame(err))
	}
	go s.watch(p)
	return nil, out.follow(p, l)
}

func (a *api) launch(ctx context.Context, s *sandbox, p *process, user string) error {
	if len(p.Tag) > maxTagBytes {
		return fault.Refuse(brig.ErrInvalidRequest, "a command's tag may have %d bytes", maxTagBytes)
	}
	s.waking.RLock()
	defer s.waking.RUnlock()
	leave, err := a.server.Admit(ctx)
	if err != nil {
		return err
	}
	defer leave()
	dir := s.Place.actual(p.Process.Cwd)
	if p.Process.Cwd != "" {
		if _, err := s.Stat(ctx, dir); err != nil {
			return fault.Refuse(brig.ErrInvalidRequest, "cwd: %s", fault.From(err).Detail)
		}
	}
	env := s.environment(user, p.Process.Envs)
	env["PWD"] = cmp.Or(env["PWD"], s.Place.shown(p.Process.Cwd))
	started, err := s.Start(ctx, brig.Request{
		Argv: append([]string{p.Process.Cmd}, p.Process.Args...), Cwd: dir, Env: env,
		User: cmp.Or(user, s.Place.Account), Limits: s.Asked.commandLimits(), Interactive: true, Terminal: terminal(p.PTY),
	})
	if err != nil {
		return err
	}
	p.id, p.handle = started.ID, s.Attach(s.own, started.ID)
	if p.PTY == nil && p.Stdin != nil && !*p.Stdin {
		_ = p.handle.Close() // whatever fails here fails the wait too
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes = append(s.processes, p)
	return nil
}

func reconnect(c *server.Call, s *sandbox) (any, error) {
	out := newStream(c)
	var in envd.ProcessRequest
	if err := out.request(s, &in); err != nil {
		return nil, out.end(err)
	}
	p, err := s.process(in.Process)
	if err != nil {
		if p = s.endedProcess(in.Process); p == nil {
			return nil, out.end(err)
		}
	}
	l, leave := p.listen()
	defer leave()
	return nil, out.follow(p, l)
}

func listProcesses(_ *server.Call, s *sandbox, _ struct{}) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := make([]object, len(s.processes))
	for i, p := range s.processes {
		if list[i] = (object{"pid": p.id, "config": p.Process}); p.Tag != "" {
			list[i]["tag"] = p.Tag
		}
	}
	return object{"processes": list}, nil
}

func sendInput(c *server.Call, s *sandbox, in envd.ProcessRequest) (any, error) {
	p, err := s.process(in.Process)
	if err != nil {
		return nil, err
	}
	return object{}, s.send(c.Context(), p, in.Input)
}

func streamInput(c *server.Call, s *sandbox) (any, error) {
	out := newStream(c)
	var p *process
	for body, memory := bufio.NewReader(c.Request.Body), (share{call: c}); ; {
		if err := memory.need(3 * envd.NextSize(body)); err != nil {
			return nil, out.end(err)
		}
		var in struct {
			Start *envd.ProcessRequest `json:"start"`
			Data  *envd.ProcessRequest `json:"data"`
		}
		err := envd.Read(body, &in)
		switch {
		case errors.Is(err, io.EOF):
			return nil, flushed(c.Writer, append(envd.Envelope(object{}), envd.End(nil)...))
		case err != nil:
			err = unreadable(err)
		case in.Start != nil:
			p, err = s.process(in.Start.Process)
		case in.Data != nil && p == nil:
			err = unreadable(errors.New("input came before its process was named"))
		case in.Data != nil:
			err = s.send(c.Context(), p, in.Data.Input)
		}
		if err != nil {
			return nil, out.end(s.blame(err))
		}
	}
}

func closeStdin(_ *server.Call, s *sandbox, in envd.ProcessRequest) (any, error) {
	p, err := s.process(in.Process)
	if err == nil {
		err = p.handle.Close()
	}
	return object{}, err
}

func terminal(pty *envd.PTY) *brig.Terminal {
	if pty == nil {
		return nil
	}
	return &brig.Terminal{Cols: pty.Size.Cols, Rows: pty.Size.Rows}
}

func resize(c *server.Call, s *sandbox, in envd.ProcessRequest) (any, error) {
	p, err := s.process(in.Process)
	if err == nil && in.PTY != nil {
		err = s.Attach(c.Context(), p.id).Resize(*terminal(in.PTY))
	}
	return object{}, err
}

func sendSignal(c *server.Call, s *sandbox, in envd.ProcessRequest) (any, error) {
	p, err := s.process(in.Process)
	if err != nil {
		return nil, err
	}
	switch in.Signal {
	case "SIGNAL_SIGKILL", float64(sigKill):
		return object{}, s.Signal(c.Context(), p.id, sigKill)
	case "SIGNAL_SIGTERM", float64(sigTerm):
		return object{}, s.Signal(c.Context(), p.id, sigTerm)
	}
	return nil, fault.Refuse(brig.ErrInvalidRequest, "the signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM")
}
