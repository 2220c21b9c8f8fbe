package fleet

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/config"
)

// Settings are the [fleet] table.
type Settings config.Fleet

// SettingsIn reads the [fleet] table.
func SettingsIn(f *config.File) (Settings, error) {
	s := Settings(f.Fleet)
	for _, name := range []*string{&s.PasswordFile, &s.Credentials, &s.TLSCA, &s.TLSCert, &s.TLSKey} {
		*name = f.Resolve(*name)
	}
	s.Patience.Duration = cmp.Or(s.Patience.Duration, 10*time.Second)
	switch {
	case s.Patience.Duration < 4*beat:
		return s, f.Mistake("fleet.patience must be %s or more", 4*beat)
	case s.Replicas < 0 || s.Replicas > 5:
		return s, f.Mistake("fleet.replicas must be from 1 to 5")
	case (s.User == "") != (s.PasswordFile == ""):
		return s, f.Mistake("fleet.user and fleet.password_file go together")
	case (s.TLSCert == "") != (s.TLSKey == ""):
		return s, f.Mistake("fleet.tls_cert and fleet.tls_key go together")
	}
	return s, nil
}

func (s Settings) options() ([]nats.Option, error) {
	options := []nats.Option{
		nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.PingInterval(5 * time.Second), nats.Timeout(10 * time.Second),
		nats.ReconnectWait(200 * time.Millisecond), nats.FlusherTimeout(s.Patience.Duration), nats.NoCallbacksAfterClientClose(),
		// A request that waited in a buffer could start long after its gateway had given up on it.
		nats.ReconnectBufSize(-1),
	}
	if s.User != "" {
		password, err := os.ReadFile(s.PasswordFile)
		if err != nil {
			return nil, err
		}
		options = append(options, nats.UserInfo(s.User, strings.TrimSpace(strings.TrimPrefix(string(password), "\uFEFF"))))
	}
	if s.Credentials != "" {
		options = append(options, nats.UserCredentials(s.Credentials))
	}
	if s.TLSCA != "" {
		options = append(options, nats.RootCAs(s.TLSCA))
	}
	if s.TLSCert != "" {
		options = append(options, nats.ClientCert(s.TLSCert, s.TLSKey))
	}
	return options, nil
}

// connect keeps the address out of its errors, because it may hold a password.
func connect(address string, s Settings, log *slog.Logger, more ...nats.Option) (*nats.Conn, error) {
	if strings.Trim(address, ", /") == "" { // the library would dial an address of its own choosing
		return nil, fault.Refuse(brig.ErrInvalidRequest, "--nats needs a URL, such as tls://nats.internal:4222")
	}
	options, err := s.options()
	var conn *nats.Conn
	if err == nil {
		conn, err = nats.Connect(address, append(options, more...)...)
	}
	if _, unparsed := errors.AsType[*url.Error](err); unparsed {
		err = errors.New("the URL must look like tls://nats.internal:4222")
	}
	if err != nil {
		return nil, fault.Hint(fault.New(brig.ErrInternal, "connecting to NATS: %w", err), "check --nats, and the user and TLS files under [fleet]")
	}
	if !conn.AuthRequired() {
		log.Warn("NATS asks for no login, so whoever reaches it can run code in any caller's name")
	}
	host, _, _ := net.SplitHostPort(conn.ConnectedAddr())
	if _, err := conn.TLSConnectionState(); err != nil && !net.ParseIP(host).IsLoopback() {
		log.Warn("code and results will cross the network unencrypted: give NATS a certificate, and use a tls:// URL")
	}
	return conn, nil
}
