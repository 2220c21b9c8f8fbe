package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/portproxy"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/store/keys"
)

const (
	usualLink, longestLink = time.Hour, 7 * 24 * time.Hour
	// tokenHeader leaves Authorization to the server in the sandbox.
	tokenHeader = "Brig-Token"
)

// pages is the listener for the HTTP servers in sandboxes. It has no route of the API.
type pages struct {
	server *Server
	domain string
	links  *portproxy.Links
	proxy  *portproxy.Proxy
}

// ListenForPorts binds the configured address for ports, and returns the URL beneath whose host name each has its own.
func (s *Server) ListenForPorts(h home.Home) (string, error) {
	base, err := url.Parse(strings.ToLower(strings.TrimSuffix(s.settings.PortsURL, "/")))
	if s.settings.PortsURL != "" && (err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "" ||
		base.String() != base.Scheme+"://"+base.Host || net.ParseIP(base.Hostname()) != nil || strings.Contains(base.Host, "*")) {
		return "", fault.New(brig.ErrInvalidRequest, "server.ports_url must look like https://ports.example.com: each port gets a name beneath that domain")
	}
	key, err := linkKey(h)
	if err != nil {
		return "", fault.New(brig.ErrInternal, "reading the key for links to ports: %w", err)
	}
	p := &pages{server: s, proxy: portproxy.New()}
	bound, err := s.Listen(s.settings.PortsListen, p)
	if err != nil {
		return "", err
	}
	if s.settings.PortsURL == "" {
		scheme, _, _ := strings.Cut(bound, ":")
		base = &url.URL{Scheme: scheme, Host: "localhost" + bound[strings.LastIndex(bound, ":"):]}
	}
	base.Host = strings.TrimSuffix(base.Host, map[string]string{"http": ":80", "https": ":443"}[base.Scheme]) // as a browser's Origin has it
	p.domain, s.pages = base.Hostname(), p
	p.links, err = portproxy.NewLinks(key, base)
	return base.String(), err
}

// linkKey is kept, so that a link lasts as its session does when the daemon is restarted.
func linkKey(h home.Home) ([]byte, error) {
	name, err := h.State("links.v1.key")
	if err != nil {
		return nil, err
	}
	key := make([]byte, portproxy.KeyBytes)
	_, _ = rand.Read(key) // it cannot fail
	if err := keys.CreateFile(name, key); !errors.Is(err, fs.ErrExist) {
		return key, err
	}
	if key, err = os.ReadFile(name); err == nil && len(key) != portproxy.KeyBytes {
		err = errors.New(name + " is damaged: remove it, which ends every link")
	}
	return key, err
}

func linkToPort(c *Call) (any, error) {
	session, err := c.session()
	if err != nil {
		return nil, err
	}
	var req wire.LinkRequest
	switch err := c.Decode(&req); {
	case err != nil:
		return nil, err
	case req.Port < 1 || req.Port > 65535:
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%d is not a port: use 1 to 65535", req.Port)
	case req.Milliseconds < 0 || req.Milliseconds > longestLink.Milliseconds():
		return nil, fault.Refuse(brig.ErrInvalidRequest, "a link's lifetime is at most 7 days, and not negative")
	}
	switch info, err := session.Info(c.Context()); {
	case err != nil:
		return nil, err
	case info.State == brig.Ended:
		return nil, fault.Refuse(brig.ErrNotFound, "session %s has ended", info.ID)
	case c.server.pages == nil:
		return nil, fault.Hint(fault.Refuse(brig.ErrUnsupported, "this daemon has no links to ports"), "start it with --ports-listen")
	}
	owner, _ := c.owner() // finding the session has checked it
	expires := time.Now().Add(cmp.Or(time.Duration(req.Milliseconds)*time.Millisecond, usualLink)).UTC().Truncate(time.Millisecond)
	return c.server.pages.links.Make(portproxy.Address{Session: session.ID(), Port: req.Port},
		portproxy.Pass{Caller: caller.Who(c.Context()), Owner: owner, Expires: expires}), nil
}

func (p *pages) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var err error
	switch address, domain, ok := portproxy.ParseHost(r.Host); {
	case !ok || domain != p.domain:
		err = fault.Refuse(brig.ErrNotFound, "this listener serves ports, each at the host name PORT-SESSION.%s", p.domain)
	case strings.HasPrefix(r.URL.Path, portproxy.EntryPath):
		err = p.links.Enter(w, r, address)
	default:
		err = p.pass(w, r, address)
	}
	if err != nil {
		portproxy.Refuse(w, r, err)
	}
}

func (p *pages) pass(w http.ResponseWriter, r *http.Request, address portproxy.Address) error {
	s := p.server
	pass, err := p.identify(r, address)
	if err != nil {
		return err
	}
	ctx, stop := s.untilDrain(caller.As(r.Context(), pass.Caller))
	defer stop()
	if !pass.Expires.IsZero() {
		ctx, stop = context.WithDeadlineCause(ctx, pass.Expires, errLinkExpired)
		defer stop()
	}
	r = r.Clone(ctx)
	r.Header.Del(tokenHeader)
	r.Header.Del(wire.OwnerHeader)
	r.Header["Authorization"] = slices.DeleteFunc(r.Header["Authorization"], isBrigs)
	return p.proxy.Serve(w, r, portproxy.Target{
		Address: address, Scope: pass.Caller.Name + "\x00" + pass.Caller.ID + "\x00" + pass.Owner, Admit: s.enter,
		Dial: func(ctx context.Context) (net.Conn, error) {
			session, err := s.runner.Session(ctx, address.Session, pass.Owner)
			if err != nil {
				return nil, err
			}
			return session.Dial(ctx, address.Port)
		},
	})
}

// ShowPort answers from a session's port on another listener, for the caller who has the token. With an error it has
// written nothing.
func (s *Server) ShowPort(w http.ResponseWriter, r *http.Request, token string, proxy *portproxy.Proxy, address portproxy.Address,
	dial func(context.Context) (net.Conn, error),
) error {
	ctx, err := s.authenticate(r.Context(), token)
	if err != nil {
		return err
	}
	ctx, stop := s.untilDrain(ctx)
	defer stop()
	who := caller.Who(ctx)
	return proxy.Serve(w, r.WithContext(ctx), portproxy.Target{Address: address, Scope: who.Name + "\x00" + who.ID, Admit: s.enter, Dial: dial})
}

var errLinkExpired = fault.New(brig.ErrUnauthenticated, "the link has expired")

// isBrigs reports whether an Authorization header holds what looks like one of brig's tokens.
func isBrigs(value string) bool {
	scheme, token, _ := strings.Cut(value, " ")
	return strings.EqualFold(scheme, "Bearer") && strings.HasPrefix(strings.TrimSpace(token), "brig_")
}

// identify takes a token, or else a link's cookie. Whether the session is that caller's is for the Runner to say.
func (p *pages) identify(r *http.Request, address portproxy.Address) (portproxy.Pass, error) {
	s, token := p.server, r.Header.Get(tokenHeader)
	if token == "" && isBrigs(r.Header.Get("Authorization")) {
		token = bearer(r)
	}
	if token == "" {
		pass, err := p.links.Check(r, address)
		if err == nil && s.callers.revoked != nil && s.callers.revoked(pass.Caller) {
			err = fault.Refuse(brig.ErrUnauthenticated, "the link's maker has been revoked")
		}
		return pass, err
	}
	ctx, err := s.authenticate(r.Context(), token)
	if err != nil {
		return portproxy.Pass{}, err
	}
	owner, err := (&Call{Request: r}).owner()
	return portproxy.Pass{Caller: caller.Who(ctx), Owner: owner}, err
}
