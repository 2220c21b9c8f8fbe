package mirror

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
)

// stallTimeout is how long an upstream may send nothing.
const stallTimeout = 2 * time.Minute

// A source is an index that the operator named, or that the host's client uses.
type source struct {
	// url has no credentials. They are in authorization, as that header's value.
	url           *url.URL
	authorization string
	// scope is the npm scope that it serves, or the apt suite that the host takes from it.
	scope string
}

func parseSource(address string) (source, error) {
	u, err := url.Parse(strings.TrimPrefix(address, "sparse+"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.RawQuery != "" || u.Fragment != "" {
		return source{}, errors.New(`write an http or https address with no query, such as "https://mirror.example.com/path"`)
	}
	s := source{url: u}
	if u.User != nil {
		password, _ := u.User.Password()
		s.authorization, u.User = basic(u.User.Username(), password), nil
	}
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/")+"/", ""
	return s, nil
}

func basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

func identify(sources []source) string {
	var text strings.Builder
	for _, s := range sources {
		text.WriteString(s.scope + " " + s.url.String() + "\n")
	}
	return digestOf(text.String())
}

func port(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Port()
	case u.Scheme == "https":
		return "443"
	}
	return "80"
}

func sameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

// An upstream is where one ecosystem's packages come from.
type upstream struct {
	ecosystem  string
	configured []source
	proxy      *url.URL
	roots      *x509.CertPool

	asking     sync.Mutex
	discovered []source

	mu sync.Mutex
	// named connects to the sources, wherever they are, and guarded to any other place that they point to.
	named, guarded *http.Transport
}

func (u *upstream) sources(ctx context.Context) ([]source, error) {
	if len(u.configured) > 0 {
		return u.configured, nil
	}
	u.asking.Lock()
	defer u.asking.Unlock()
	if len(u.discovered) == 0 {
		u.discovered = discover(ctx, u.ecosystem)
	}
	if len(u.discovered) == 0 {
		return nil, refuse("upstream", "The package mirror knows no index for %[1]s, since the host has no client that names one: "+
			"its operator can set %[1]s under [networks.packages].", u.ecosystem)
	}
	return u.discovered, nil
}

func (u *upstream) transports() (named, guarded *http.Transport) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.named == nil {
		u.named = &http.Transport{
			Proxy:           u.proxyFor,
			DialContext:     (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
			TLSClientConfig: &tls.Config{RootCAs: u.roots, MinVersion: tls.VersionTLS12}, TLSHandshakeTimeout: 20 * time.Second,
			ForceAttemptHTTP2: true, MaxIdleConnsPerHost: maxRequests, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 1 << 20,
		}
		u.guarded = u.named.Clone()
		if u.proxy == nil {
			u.guarded.DialContext = u.dialGuarded
		} else {
			u.guarded.Proxy = u.proxyGuarded
		}
	}
	return u.named, u.guarded
}

func (u *upstream) proxyFor(r *http.Request) (*url.URL, error) {
	if host := r.URL.Hostname(); host == "localhost" || net.ParseIP(host).IsLoopback() {
		return nil, nil //nolint:nilnil // no proxy
	}
	return u.proxy, nil
}

func (u *upstream) close() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.named != nil {
		u.named.CloseIdleConnections()
		u.guarded.CloseIdleConnections()
	}
}

// RoundTrip decides anew for each hop of a redirect which credentials it gets, and where it may connect.
func (u *upstream) RoundTrip(r *http.Request) (*http.Response, error) {
	sources, err := u.sources(r.Context())
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	r.Header.Del("Referer")
	r.Header.Set("User-Agent", "brig")
	named, guarded := u.transports()
	s, ours := sourceOf(sources, r.URL)
	if !ours {
		return guarded.RoundTrip(r)
	}
	if s.authorization != "" {
		r.Header.Set("Authorization", s.authorization)
	}
	return named.RoundTrip(r)
}

// sourceOf returns the source on an address's origin. Of several, it is the one whose path fits best.
func sourceOf(sources []source, u *url.URL) (best source, found bool) {
	longest := -1
	for _, s := range sources {
		fit := 0
		if strings.HasPrefix(u.Path, s.url.Path) {
			fit = len(s.url.Path)
		}
		if sameOrigin(s.url, u) && fit > longest {
			best, longest = s, fit
		}
	}
	return best, longest >= 0
}

// get returns a reply with a document, or with "not modified" if the header allows that. Its errors and those of the
// body are errMissing or refusals.
func (u *upstream) get(ctx context.Context, address *url.URL, header http.Header) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	body := &watchedBody{cancel: cancel, timer: time.AfterFunc(stallTimeout, func() { cancel(os.ErrDeadlineExceeded) })}
	r := (&http.Request{Method: http.MethodGet, URL: address, Header: header}).WithContext(ctx)
	res, err := (&http.Client{Transport: u}).Do(r)
	if err != nil {
		_ = body.Close()
		return nil, unreachable(err)
	}
	body.body, res.Body = res.Body, body
	code := res.StatusCode
	if code == http.StatusOK || code == http.StatusNotModified && header.Get("If-None-Match") != "" {
		return res, nil
	}
	_ = body.Close()
	switch code {
	case http.StatusNotFound, http.StatusGone:
		return nil, errMissing
	case http.StatusForbidden:
		return nil, errDenied
	}
	return nil, refuse("upstream", "The package mirror's upstream answered %d %s.", code, http.StatusText(code))
}

// unreachable names the kind of a failure, whose own words would name the upstream.
func unreachable(err error) error {
	if r, worded := errors.AsType[*refusal](err); worded {
		return r
	}
	cause := "the request failed"
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		cause = "its name did not resolve"
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		cause = "its certificate is not trusted"
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		cause = errno.Error()
	} else if os.IsTimeout(err) {
		cause = "it did not answer in time"
	}
	return refuse("upstream", "The package mirror could not reach its upstream: %s.", cause)
}

// A watchedBody ends a download that has stalled.
type watchedBody struct {
	body   io.ReadCloser
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(stallTimeout)
	n, err := b.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = refuse("upstream", "A download from the package mirror's upstream broke off, and nothing of it was kept: try again.")
	}
	return n, err
}

func (b *watchedBody) Close() error {
	b.timer.Stop()
	defer b.cancel(nil)
	if b.body == nil {
		return nil
	}
	return b.body.Close()
}
