package e2bapi

import (
	"context"
	"errors"
	"net"
	"net/http"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/portproxy"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/e2b/envd"
)

// portOf returns the port of the sandbox's own that a request is for, by its headers or its host name.
func portOf(r *http.Request) (portproxy.Address, bool) {
	host := r.Host
	if port := r.Header.Get(envd.PortHeader); port != "" {
		if port == envd.Port || port == envd.InterpreterPort {
			return portproxy.Address{}, false
		}
		host = port + "-" + r.Header.Get(envd.SandboxHeader) + ".e2b"
	} else if r.Header.Get(envd.TrafficHeader) == "" || r.Header.Get(envd.SandboxHeader) != "" {
		return portproxy.Address{}, false // the listener's own name may look like a port's
	}
	address, _, ok := portproxy.ParseHost(host)
	return address, ok
}

func errPrivatePort() error {
	return fault.New(brig.ErrUnauthenticated, "a sandbox's ports are private: send its traffic_access_token in the header %s", envd.TrafficHeader)
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if address, ok := portOf(r); !ok {
		a.mux.ServeHTTP(w, r)
	} else if err := a.showPort(w, r, address); err != nil {
		portproxy.Refuse(w, r, err)
	}
}

func (a *api) showPort(w http.ResponseWriter, r *http.Request, address portproxy.Address) error {
	p, ok := a.sealer.open(forTraffic, address.Session, r.Header.Get(envd.TrafficHeader))
	if !ok {
		return errPrivatePort()
	}
	r = r.Clone(r.Context())
	for _, name := range []string{apiKeyHeader, envd.AccessHeader, envd.TrafficHeader, envd.SandboxHeader, envd.PortHeader} {
		// Two of these names are common, and the server inside may have its own use for them.
		if value := r.Header.Get(name); name == apiKeyHeader && value != p.key ||
			name == envd.AccessHeader && value != a.sealer.seal(forAccess, address.Session, p) {
			continue
		}
		r.Header.Del(name)
	}
	return a.server.ShowPort(w, r, p.key, a.proxy, address, func(ctx context.Context) (net.Conn, error) {
		s, err := a.find(ctx, address.Session, p.owner)
		if err == nil {
			err = a.admitTraffic(ctx, s, true)
		}
		if errors.Is(err, brig.ErrNotFound) {
			return nil, fault.New(brig.ErrPortClosed, "The sandbox was not found running")
		} else if err != nil {
			return nil, err
		}
		return s.Dial(ctx, address.Port)
	})
}
