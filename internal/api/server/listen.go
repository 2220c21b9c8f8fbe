package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

type listener struct {
	net.Listener
	server *http.Server
}

// Listen binds an address for a handler, with the daemon's TLS, and returns its URL. Serve serves and
// drains it. The empty address is the configured one, which is for the Server itself.
func (s *Server) Listen(address string, handler http.Handler) (url string, err error) {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: s.settings.ReadTimeout.Duration, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 32 << 10, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
		ConnContext: withConn, ConnState: s.idle.track,
	}
	scheme := "http"
	if s.settings.TLSCert != "" || s.settings.TLSKey != "" {
		if server.TLSConfig, err = s.tlsConfig(); err != nil {
			return "", err
		}
		scheme = "https"
	}
	l, err := net.Listen("tcp", cmp.Or(address, s.settings.Listen))
	if err != nil {
		return "", fault.Hint(fault.New(brig.ErrInvalidRequest, "%w", err), "give a free HOST:PORT, such as 127.0.0.1:8080; port 0 picks one")
	}
	if scheme == "http" && !l.Addr().(*net.TCPAddr).IP.IsLoopback() {
		s.log.Warn("tokens and code will cross the network unencrypted: set --tls-cert and --tls-key", "address", l.Addr().String())
	}
	s.listeners = append(s.listeners, listener{lingeringListener{l.(*net.TCPListener), &s.idle}, server})
	return scheme + "://" + l.Addr().String(), nil
}

// tlsConfig reads the files again for each handshake, so that a renewed certificate needs no restart.
// While they do not make a pair, the last pair stands.
func (s *Server) tlsConfig() (*tls.Config, error) {
	if s.settings.TLSCert == "" || s.settings.TLSKey == "" {
		return nil, fault.New(brig.ErrInvalidRequest, "TLS needs both --tls-cert and --tls-key")
	}
	var current atomic.Pointer[tls.Certificate]
	load := func() error {
		pair, err := tls.LoadX509KeyPair(s.settings.TLSCert, s.settings.TLSKey)
		if err == nil {
			current.Store(&pair)
		}
		return err
	}
	if err := load(); err != nil {
		return nil, fault.New(brig.ErrInvalidRequest, "reading the TLS certificate and key: %w", err)
	}
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if err := load(); err != nil {
			s.log.Warn("keeping the last TLS certificate", "error", err)
		}
		return current.Load(), nil
	}}, nil
}

// Serve answers until drain ends. It then refuses new runs, and waits for those under way until they are
// done, the configured time has passed or abort ends. It does not close the Runner.
func (s *Server) Serve(drain, abort context.Context) (err error) {
	calls, cancelCalls := context.WithCancelCause(context.Background())
	defer cancelCalls(nil)
	failed := make(chan error, len(s.listeners))
	for _, l := range s.listeners {
		l.server.BaseContext = func(net.Listener) context.Context { return calls }
		go func() {
			if l.server.TLSConfig != nil {
				failed <- l.server.ServeTLS(l, "", "")
			} else {
				failed <- l.server.Serve(l)
			}
		}()
	}
	select {
	case <-drain.Done():
	case <-abort.Done():
	case err = <-failed:
	}

	close(s.draining)
	s.queue.close()
	s.log.Info("draining")
	patience, stop := context.WithTimeout(abort, s.settings.Drain.Duration)
	defer stop()
	// The listeners stay open meanwhile, so that /readyz and the refusals can be heard.
	select {
	case <-s.queue.empty:
	case <-patience.Done():
	}
	if s.settle != nil {
		s.settle(patience)
	}
	if !s.shutDown(patience) {
		cancelCalls(fault.New(brig.ErrDisabled, "the daemon shut down during the call"))
		lastWords, stop := context.WithTimeout(context.Background(), 2*time.Second)
		defer stop()
		s.shutDown(lastWords)
	}
	for _, l := range s.listeners {
		_ = l.server.Close()
	}
	return err
}

func (s *Server) isDraining() bool {
	select {
	case <-s.draining:
		return true
	default:
		return false
	}
}

// shutDown reports whether every reply was finished in time.
func (s *Server) shutDown(ctx context.Context) bool {
	var group sync.WaitGroup
	var late atomic.Bool
	for _, l := range s.listeners {
		group.Go(func() {
			if err := l.server.Shutdown(ctx); err != nil && errors.Is(err, ctx.Err()) {
				late.Store(true)
			}
		})
	}
	group.Wait()
	return !late.Load()
}
