package network

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/config"
)

// A Sender makes brig's own requests to URLs that callers chose, under the rules of a network.
type Sender struct{ set Set }

// NewSender takes a list of hosts, and their addresses, as a network does. A *Mistake names the one at fault.
func NewSender(f *config.File, allow []string, addresses map[string]string) (_ *Sender, err error) {
	s := &Sender{}
	if s.set.Way, err = loadWay(f); err != nil {
		return nil, err
	}
	return s, s.set.Add(Definition{Name: "sender", Allow: allow, Addresses: addresses})
}

// Check refuses a URL that the list does not cover. It resolves nothing.
func (s *Sender) Check(u *url.URL) error {
	_, err := s.route(u)
	return err
}

func (s *Sender) route(u *url.URL) (route, error) {
	port, known := map[string]int{"http": 80, "https": 443}[u.Scheme]
	if !known {
		return route{}, errors.New("the URL must begin with http:// or https://")
	}
	t, err := parseTarget(u.Host, port)
	if err != nil {
		return route{}, err
	}
	b, err := s.set.Box(caller.Local, []string{"sender"})
	if err != nil {
		return route{}, err
	}
	defer b.Close()
	r, refused := b.decide(t)
	if refused != nil {
		return r, refused
	}
	return r, nil
}

// Send makes one request on a connection of its own, and returns the reply's status. It follows no redirect.
func (s *Sender) Send(req *http.Request) (status int, err error) {
	r, err := s.route(req.URL)
	if err != nil {
		return 0, err
	}
	up, refused := s.set.Way.connect(req.Context(), r)
	if refused != nil {
		return 0, refused
	}
	defer up.Close()
	defer context.AfterFunc(req.Context(), func() { up.Close() })()
	conn, write := up.Conn, req.Write
	if req.URL.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: string(r.host), RootCAs: s.set.Way.Roots})
	} else if up.proxied {
		if write = req.WriteProxy; up.authorization != "" {
			req.Header.Set("Proxy-Authorization", up.authorization)
		}
	}
	if user := req.URL.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	req.Close = true
	if err := write(conn); err != nil {
		return 0, errors.New(cause(err))
	}
	reply, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, 64<<10)), req) //nolint:bodyclose // the connection is closed
	if err != nil {
		return 0, errors.New(cause(err))
	}
	return reply.StatusCode, nil
}
