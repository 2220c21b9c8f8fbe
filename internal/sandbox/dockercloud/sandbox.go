package dockercloud

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/brig-sandbox/brig/internal/sandbox/hosted"
)

const (
	subprotocol = "sandboxes.v1"
	// maxInput keeps a frame small, since the API does not say what its limit is.
	maxInput = 24 << 10
)

type sandbox struct {
	*service
	id       string
	endpoint *hosted.Client
	// process is empty until the command has been started.
	process string
}

func (s *sandbox) ID() string { return s.id }

func (s *sandbox) Verify(ctx context.Context) error {
	r, err := s.awaitRunning(ctx)
	if err != nil {
		return err
	}
	var policy struct {
		Effective struct {
			Mode          string
			AllowNetworks []struct{ Network string }
		}
	}
	if _, err := s.api.JSON(ctx, hosted.Call{Route: "GET /v1/sandboxes/" + s.id + "/network-policies"}, &policy); err != nil {
		return err
	}
	// The mode denyAll still lets through what a rule of the account or the organisation allows.
	if e := policy.Effective; e.Mode != "denyAll" || len(e.AllowNetworks) > 0 {
		return hosted.OpenNetwork(fmt.Sprintf("mode %q, allowing %q", e.Mode, e.AllowNetworks))
	}
	base, err := hosted.BaseURL("the sandbox's endpoint", r.Core.Endpoint.URI)
	if err == nil && strings.HasPrefix(base, "http:") && !strings.HasPrefix(s.api.Base, "http:") {
		err = fmt.Errorf("the sandbox's endpoint %.100q does not use https", base)
	}
	s.endpoint = &hosted.Client{HTTP: s.api.HTTP, Base: base, Bearer: &hosted.Token{Fetch: s.credential}}
	return err
}

func (s *sandbox) awaitRunning(ctx context.Context) (resource, error) {
	for n := 0; ; n++ {
		if err := hosted.Sleep(ctx, hosted.Backoff(min(n, 5))); err != nil {
			return resource{}, err
		}
		r, err := s.get(ctx, s.id)
		if err != nil || r.Core.Status == "running" {
			return r, err
		}
		if r.Core.Status != "creating" && r.Core.Status != "starting" {
			return r, fmt.Errorf("the sandbox is %.20q: %.300q", r.Core.Status, r.Failure.Message)
		}
	}
}

func (s *sandbox) credential(ctx context.Context) (string, time.Time, error) {
	var reply struct {
		Token      string
		ExpireTime time.Time
	}
	_, err := s.api.JSON(ctx, hosted.Call{
		Route: "POST /v1/sandboxes/" + s.id + "/endpoint-credentials", In: object{"permissions": []string{"sandboxesExec", "sandboxesFilesWrite"}},
	}, &reply)
	return reply.Token, reply.ExpireTime, err
}

func (s *sandbox) Upload(ctx context.Context, from, to string) error {
	call := hosted.Multipart(from, object{"path": to, "mode": 0o755}, "content")
	call.Route = "POST /v1/files/upload"
	_, err := s.endpoint.JSON(ctx, call, nil)
	return err
}

// position starts the command the first time, and says where in its output to join. Later that is the
// present end: the service keeps only so much, and the link sends again what was missed.
func (s *sandbox) position(ctx context.Context, cmd hosted.Command) (json.Number, error) {
	var process struct {
		Name, State        string
		ExitCode           int
		LastStreamSequence json.Number
	}
	if s.process != "" {
		_, err := s.endpoint.JSON(ctx, hosted.Call{Route: "GET /v1/processes/" + s.process}, &process)
		if err == nil && process.State == "exited" {
			err = hosted.Exited(process.ExitCode)
		}
		return cmp.Or(process.LastStreamSequence, "0"), err
	}
	request := object{"cmd": cmd.Argv}
	if cmd.Root {
		request["user"] = "root"
	}
	call := hosted.Call{Route: "POST /v1/processes", Header: http.Header{"Idempotency-Key": {"agent-" + s.id}}, In: request}
	if _, err := s.endpoint.JSON(ctx, call, &process); err != nil {
		return "", err
	}
	s.process = strings.TrimPrefix(process.Name, "processes/")
	return "0", hosted.CheckID(s.process)
}

// Attach is called again at least every five minutes, when the service closes a stream with its credential.
func (s *sandbox) Attach(ctx context.Context, cmd hosted.Command) (io.ReadWriter, error) {
	from, err := s.position(ctx, cmd)
	if err != nil {
		return nil, err
	}
	c := &conn{ctx: ctx, stderr: cmd.Stderr}
	_, err = s.endpoint.Open(ctx, hosted.Call{Route: "GET /v1/processes/" + s.process + "/interact", Send: func(req *http.Request) (resp *http.Response, err error) {
		c.socket, resp, err = websocket.Dial(ctx, req.URL.String(), &websocket.DialOptions{
			HTTPClient: s.api.HTTP, HTTPHeader: req.Header, Subprotocols: []string{subprotocol},
		})
		if err != nil && resp != nil && resp.StatusCode >= 300 {
			return resp, nil
		} else if err != nil {
			return nil, err
		}
		socket := c.socket
		context.AfterFunc(ctx, func() { _ = socket.CloseNow() })
		socket.SetReadLimit(8 << 20)
		return resp, wsjson.Write(ctx, socket, object{"attach": object{"name": "processes/" + s.process, "resumeFrom": from.String()}})
	}})
	return c, err
}

type conn struct {
	ctx    context.Context
	socket *websocket.Conn
	stderr io.Writer
	unread []byte
}

func (c *conn) Read(p []byte) (int, error) {
	for len(c.unread) == 0 {
		var frame struct {
			Chunk struct {
				Stream string
				Data   []byte
			}
			Exited *struct{ ExitCode int }
			// Code is set in the error that comes before a close.
			Code string
		}
		switch err := wsjson.Read(c.ctx, c.socket, &frame); {
		case err != nil:
			return 0, err
		case frame.Code != "":
			return 0, fmt.Errorf("the service ended the stream with %.40q", frame.Code)
		case frame.Exited != nil:
			return 0, hosted.Exited(frame.Exited.ExitCode)
		case frame.Chunk.Stream == "stdout":
			c.unread = frame.Chunk.Data
		default:
			_, _ = c.stderr.Write(frame.Chunk.Data)
		}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *conn) Write(p []byte) (written int, err error) {
	for part := range slices.Chunk(p, maxInput) {
		if err := wsjson.Write(c.ctx, c.socket, object{"stdin": part}); err != nil {
			return written, err
		}
		written += len(part)
	}
	return written, nil
}
