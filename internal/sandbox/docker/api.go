package docker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// An api is a Docker engine's HTTP interface. Docker's own client would add OpenTelemetry and a dozen regular
// expressions to the start of every brig command, for the few calls made here.
//
// The calls carry a version of the API that is agreed with the engine, so they mean what they meant when written.
type api struct {
	endpoint
	version string
	client  http.Client
}

// The oldest version of the API that has all that brig uses (Docker 20.10).
const oldestAPI = "1.41"

const maxReplyBytes = 16 << 20

func connect(ctx context.Context, at endpoint) (*api, error) {
	a := &api{endpoint: at}
	a.client.Transport = &http.Transport{
		DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return at.dial(ctx) },
		DisableCompression: true, MaxIdleConnsPerHost: 8,
	}
	a.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	resp, err := a.send(ctx, "GET", "/_ping", nil)
	if err != nil {
		return nil, err
	}
	resp.Body.Close()
	newest := resp.Header.Get("Api-Version")
	if olderThan(newest, oldestAPI) {
		return nil, fmt.Errorf("the engine at %s speaks API version %q: upgrade to Docker 20.10 or later", at.host, newest)
	}
	// Engines drop old versions in time, and then say so. What brig uses is the same up to their newest.
	a.version = "/v" + newest
	return a, nil
}

func olderThan(a, b string) bool {
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b)) < 0
}

// An apiError is the engine's refusal of a call.
type apiError struct {
	status  int
	Message string
}

func (e *apiError) Error() string { return "the Docker engine says: " + e.Message }

func hasStatus(err error, status int) bool {
	e, ok := errors.AsType[*apiError](err)
	return ok && e.status == status
}

// send makes a call. The body is a tar archive as an io.Reader, or a value for JSON; headers come in pairs.
func (a *api) send(ctx context.Context, method, path string, body any, headers ...string) (*http.Response, error) {
	content, isTar := body.(io.Reader)
	if body != nil && !isTar {
		data, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		content, headers = bytes.NewReader(data), append(headers, "Content-Type", "application/json")
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://docker"+a.version+path, content)
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := a.client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("no answer from the Docker engine at %s (%w): start it, or set `host` under [docker]", a.host, failed.Err)
	}
	if resp.StatusCode >= 300 {
		defer resp.Body.Close()
		refusal := &apiError{status: resp.StatusCode, Message: resp.Status}
		_ = json.NewDecoder(io.LimitReader(resp.Body, maxReplyBytes)).Decode(refusal)
		return nil, refusal
	}
	return resp, nil
}

// call makes a call, and decodes its answer into reply unless that is nil.
func (a *api) call(ctx context.Context, method, path string, body, reply any) error {
	resp, err := a.send(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	if err != nil || reply == nil {
		return err
	}
	return json.Unmarshal(data, reply)
}

func (a *api) create(ctx context.Context, config any) (id string, err error) {
	var created struct{ ID string }
	err = a.call(ctx, "POST", "/containers/create", config, &created)
	return created.ID, err
}

// remove returns once a container is gone, whoever removed it.
func (a *api) remove(ctx context.Context, id string) error {
	err := a.call(ctx, "DELETE", "/containers/"+id+"?force=1&v=1", nil, nil)
	if hasStatus(err, http.StatusConflict) {
		err = a.call(ctx, "POST", "/containers/"+id+"/wait?condition=removed", nil, nil)
	}
	if hasStatus(err, http.StatusNotFound) {
		return nil
	}
	return err
}

// attach returns a container's stdin and stdout as one stream. Its stderr goes to the writer.
func (a *api) attach(ctx context.Context, id string, stderr io.Writer) (io.ReadWriteCloser, error) {
	resp, err := a.send(ctx, "POST", "/containers/"+id+"/attach?stream=1&stdin=1&stdout=1&stderr=1", nil, "Connection", "Upgrade", "Upgrade", "tcp")
	if err != nil {
		return nil, err
	}
	conn, ok := resp.Body.(io.ReadWriteCloser)
	if !ok {
		resp.Body.Close()
		return nil, fmt.Errorf("the Docker engine answered an attach with %q", resp.Status)
	}
	return struct {
		io.Reader
		io.WriteCloser
	}{&demultiplexer{from: conn, stderr: stderr}, conn}, nil
}

// A demultiplexer reads stdout from the engine's frames: a stream's number, three zeros, a length, the bytes.
type demultiplexer struct {
	from   io.Reader
	stderr io.Writer
	left   int64
}

func (d *demultiplexer) Read(p []byte) (int, error) {
	const stdout = 1
	for d.left == 0 {
		var header [8]byte
		if _, err := io.ReadFull(d.from, header[:]); err != nil {
			return 0, err
		}
		length := int64(binary.BigEndian.Uint32(header[4:]))
		if header[0] == stdout {
			d.left = length
		} else if _, err := io.CopyN(d.stderr, d.from, length); err != nil {
			return 0, err
		}
	}
	n, err := d.from.Read(p[:min(int64(len(p)), d.left)])
	d.left -= int64(n)
	return n, err
}
