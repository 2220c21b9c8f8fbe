package hosted

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	attempts      = 8
	attemptTime   = time.Minute
	longestWait   = time.Minute
	maxReplyBytes = 8 << 20
)

// newHTTP returns a client that follows no redirect, which could carry a key elsewhere.
func newHTTP() *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 32,
			IdleConnTimeout: time.Minute, TLSHandshakeTimeout: attemptTime, ResponseHeaderTimeout: attemptTime,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// A Client calls one API, and waits out its rate limit for all of its callers.
type Client struct {
	HTTP *http.Client
	Base string
	// Header holds nothing but what every call needs. Secrets lists what no error may repeat.
	Header  http.Header
	Secrets []string
	Bearer  *Token

	mu        sync.Mutex
	notBefore time.Time
}

// A Call is a request that does no harm when it is repeated, unless it says Once.
type Call struct {
	// Route is a method, a space and a path.
	Route  string
	Header http.Header
	// In is sent as JSON. Body, in its place, opens the content for each attempt.
	In   any
	Body func() (io.Reader, error)
	// Once repeats the call only after a refusal, which did nothing.
	Once bool
	// Doubt is called after each attempt whose effect is unknown.
	Doubt func()
	// Send replaces the HTTP client's Do.
	Send func(*http.Request) (*http.Response, error)
}

// A StatusError is a reply that is not a success.
type StatusError struct {
	Status int
	text   string
}

func (e *StatusError) Error() string { return e.text }

// Status returns the HTTP status in an error, or zero.
func Status(err error) int {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return e.Status
	}
	return 0
}

// Doubtful reports whether a failed call may have had its effect.
func Doubtful(err error) bool { return Status(err) == 0 || Status(err) >= 500 }

// JSON makes a call and decodes its reply, unless out is nil.
func (c *Client) JSON(ctx context.Context, call Call, out any) (header http.Header, err error) {
	err = c.retry(ctx, call, func() error {
		ctx, cancel := context.WithTimeout(ctx, 2*attemptTime)
		defer cancel()
		resp, err := c.attempt(ctx, call)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		data, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
		if header = resp.Header; err != nil || out == nil {
			return err
		}
		return json.Unmarshal(data, out)
	})
	return header, err
}

// Open makes a call and returns its reply unread.
func (c *Client) Open(ctx context.Context, call Call) (resp *http.Response, err error) {
	err = c.retry(ctx, call, func() error {
		resp, err = c.attempt(ctx, call)
		return err
	})
	return resp, err
}

// A tokenError has had its own attempts.
type tokenError struct{ error }

func (e tokenError) Unwrap() error { return e.error }

func (c *Client) retry(ctx context.Context, call Call, attempt func() error) error {
	for n, refusals := 0, 0; ; n++ {
		c.mu.Lock()
		wait := time.Until(c.notBefore)
		c.mu.Unlock()
		if wait > longestWait {
			return &StatusError{http.StatusTooManyRequests, fmt.Sprintf("the service asks for a pause of %s", wait.Round(time.Second))}
		}
		if err := Sleep(ctx, max(wait, Backoff(n))); err != nil {
			return err
		}
		err := attempt()
		if _, ok := errors.AsType[tokenError](err); ok || err == nil {
			return err
		}
		again := Status(err) == http.StatusTooManyRequests
		if Doubtful(err) {
			if again = !call.Once; call.Doubt != nil {
				call.Doubt()
			}
		} else if Status(err) == http.StatusUnauthorized && c.Bearer != nil {
			refusals++
			again = refusals <= 3
		}
		if !again || n == attempts-1 {
			return err
		}
	}
}

func (c *Client) attempt(ctx context.Context, call Call) (*http.Response, error) {
	header, bearer := http.Header{}, ""
	if c.Bearer != nil {
		var err error
		if bearer, err = c.Bearer.get(ctx); err != nil {
			return nil, tokenError{err}
		}
		header.Set("Authorization", "Bearer "+bearer)
	}
	var body io.Reader
	var err error
	if call.Body != nil {
		body, err = call.Body()
	} else if call.In != nil {
		var data []byte
		data, err = json.Marshal(call.In)
		body, header["Content-Type"] = bytes.NewReader(data), []string{"application/json"}
	}
	if err != nil {
		return nil, err
	}
	method, path, _ := strings.Cut(call.Route, " ")
	req, err := http.NewRequestWithContext(ctx, method, c.Base+path, body)
	if err != nil {
		return nil, err
	}
	maps.Copy(header, c.Header)
	maps.Copy(header, call.Header)
	req.Header = header
	send := call.Send
	if send == nil {
		send = c.HTTP.Do
	}
	resp, err := send(req)
	if err != nil || resp.StatusCode < 300 {
		return resp, err
	}
	defer resp.Body.Close()
	return nil, c.refused(call, resp, bearer)
}

func (c *Client) refused(call Call, resp *http.Response, bearer string) error {
	if resp.StatusCode == http.StatusUnauthorized && c.Bearer != nil {
		c.Bearer.drop(bearer)
	}
	if after := resp.Header.Get("Retry-After"); after != "" {
		until, _ := http.ParseTime(after)
		if seconds, err := strconv.ParseUint(after, 10, 32); err == nil {
			until = time.Now().Add(time.Duration(seconds) * time.Second)
		}
		c.mu.Lock()
		if until.After(c.notBefore) {
			c.notBefore = until
		}
		c.mu.Unlock()
	}
	var problem struct{ Message, Detail string }
	_ = json.NewDecoder(io.LimitReader(resp.Body, 64<<10)).Decode(&problem) // the status alone will do
	message := cmp.Or(problem.Message, problem.Detail)
	for _, secret := range append([]string{bearer}, c.Secrets...) {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "[secret]")
		}
	}
	route, _, _ := strings.Cut(call.Route, "?")
	return &StatusError{resp.StatusCode, fmt.Sprintf("%s: status %d %.300q", route, resp.StatusCode, message)}
}

// Backoff is the pause before the n'th attempt, counted from zero.
func Backoff(n int) time.Duration {
	if n == 0 {
		return 0
	}
	most := 40 * time.Millisecond << min(n, 8)
	return most/2 + rand.N(most/2)
}

// Sleep waits, unless ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return context.Cause(ctx)
}
