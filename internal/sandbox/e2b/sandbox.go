package e2b

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/brig-sandbox/brig/internal/sandbox/e2b/envd"
	"github.com/brig-sandbox/brig/internal/sandbox/hosted"
)

// agentTag finds the command again where the reply that had its pid was lost.
const agentTag = "brig-agent"

type sandbox struct {
	id        string
	api, envd *hosted.Client
	// pid is zero until the command is known to have started.
	pid int
}

func (s *sandbox) ID() string { return s.id }

func (s *sandbox) Verify(ctx context.Context) error {
	var detail struct {
		AllowInternetAccess *bool
		Network             struct {
			AllowOut           []string
			AllowPublicTraffic bool
		}
	}
	switch _, err := s.api.JSON(ctx, hosted.Call{Route: "GET /sandboxes/" + s.id}, &detail); {
	case err != nil:
		return err
	case detail.AllowInternetAccess == nil || *detail.AllowInternetAccess:
		return hosted.OpenNetwork("allowInternetAccess is not false")
	case len(detail.Network.AllowOut) > 0 || detail.Network.AllowPublicTraffic:
		return hosted.OpenNetwork(fmt.Sprintf("%+v", detail.Network))
	}
	return nil
}

func (s *sandbox) Upload(ctx context.Context, from, to string) error {
	call := hosted.Multipart(from, nil, "file")
	call.Route = "POST /files?path=" + url.QueryEscape(to)
	_, err := s.envd.JSON(ctx, call, nil)
	return err
}

func (s *sandbox) Attach(ctx context.Context, cmd hosted.Command) (_ io.ReadWriter, err error) {
	const attempts = 8
	start := envd.StartRequest{Process: envd.Command{Cmd: cmd.Argv[0], Args: cmd.Argv[1:]}, Tag: agentTag, Stdin: new(true)}
	// After a start whose outcome is unknown, the command is looked for before it is started again.
	for n, look := 0, s.pid != 0; n < attempts; n++ {
		if err := hosted.Sleep(ctx, hosted.Backoff(n)); err != nil {
			return nil, err
		}
		var c *conn
		if look {
			c, err = s.open(ctx, "Connect", envd.ProcessRequest{Process: envd.Selector{Tag: agentTag}}, cmd)
		} else {
			c, err = s.open(ctx, "Start", start, cmd)
		}
		refusal, _ := errors.AsType[*envd.Error](err)
		switch {
		case err == nil:
			return c, nil
		case hosted.Status(err) == http.StatusBadGateway && strings.Contains(err.Error(), "was not found"):
			return nil, err
		case refusal == nil && hosted.Doubtful(err), refusal != nil && refusal.Code == "unavailable":
			look = true
		case refusal == nil:
			return nil, err
		case refusal.Code == "not_found" && look && s.pid == 0:
			look = false
		case refusal.Code == "unimplemented" && cmd.Root:
			return nil, hosted.ErrNoRoot
		case refusal.Code != "resource_exhausted":
			return nil, err
		}
	}
	return nil, err
}

// open makes one attempt at a call that follows the command, and reads its first event.
func (s *sandbox) open(ctx context.Context, method string, request any, cmd hosted.Command) (*conn, error) {
	header := http.Header{"Content-Type": {envd.StreamType}, "Connect-Protocol-Version": {"1"}, "Keepalive-Ping-Interval": {"30"}}
	if cmd.Root {
		(&http.Request{Header: header}).SetBasicAuth("root", "")
	}
	resp, err := s.envd.Open(ctx, hosted.Call{
		Route: "POST " + envd.ProcessService + method, Header: header, Once: true,
		Body: func() (io.Reader, error) { return bytes.NewReader(envd.Envelope(request)), nil },
	})
	if err != nil {
		return nil, err
	}
	var first envd.Reply
	if err = envd.Read(resp.Body, &first); err == nil && (first.Event.Start == nil || first.Event.Start.PID == 0) {
		err = errors.New("the command's stream did not begin with its pid")
	}
	if err != nil {
		resp.Body.Close()
		return nil, err
	}
	context.AfterFunc(ctx, func() { resp.Body.Close() })
	s.pid = first.Event.Start.PID
	return &conn{ctx: ctx, envd: s.envd, pid: s.pid, events: resp.Body, stderr: cmd.Stderr}, nil
}

type conn struct {
	ctx    context.Context
	envd   *hosted.Client
	pid    int
	events io.Reader
	stderr io.Writer
	unread []byte
}

func (c *conn) Read(p []byte) (int, error) {
	for len(c.unread) == 0 {
		var reply envd.Reply
		switch err := envd.Read(c.events, &reply); {
		case err != nil:
			return 0, err
		case reply.Event.End != nil:
			return 0, hosted.Exited(reply.Event.End.ExitCode)
		case reply.Event.Data != nil:
			c.unread = reply.Event.Data.Stdout
			_, _ = c.stderr.Write(reply.Event.Data.Stderr)
		}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *conn) Write(p []byte) (int, error) {
	_, err := c.envd.JSON(c.ctx, hosted.Call{
		Route: "POST " + envd.ProcessService + "SendInput", Header: http.Header{"Connect-Protocol-Version": {"1"}},
		In: envd.ProcessRequest{Process: envd.Selector{PID: c.pid}, Input: envd.Input{Stdin: p}},
	}, nil)
	if err != nil {
		return 0, err
	}
	return len(p), nil
}
