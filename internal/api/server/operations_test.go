package server

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/units"
)

func TestPrometheusReadsTheMetrics(t *testing.T) {
	f := start(t, Settings{}, nil)
	f.ask("a", "POST /v1/runs", hello)
	f.ask("a", "POST /v1/runs", hello)
	f.ask("", "DELETE /v1/sessions/x", "")
	var text string
	eventually(t, "the refusal is counted", func() bool {
		text = f.ask("", "GET /metrics", "").body
		return strings.Contains(text, `brig_http_requests_total{route="DELETE /v1/sessions/{id}",status="401"} 1`)
	})
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	durations := families["brig_run_duration_seconds"].Metric[0].Histogram
	if families["brig_runs_total"].Metric[0].Counter.GetValue() != 2 || durations.GetSampleCount() != 2 ||
		durations.Bucket[len(secondsBuckets)-1].GetCumulativeCount() != 2 {
		t.Error(text)
	}
}

// certify writes a new certificate for 127.0.0.1, and returns a client that trusts only it.
func certify(t *testing.T, s Settings) *http.Client {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	der, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	if err := errors.Join(certErr, keyErr, os.WriteFile(s.TLSCert, cert, 0o600),
		os.WriteFile(s.TLSKey, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600)); err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
}

func TestTLSAndRenewal(t *testing.T) {
	const patience = 500 * time.Millisecond
	dir := t.TempDir()
	s := Settings{TLSCert: filepath.Join(dir, "cert"), TLSKey: filepath.Join(dir, "key"), WriteTimeout: units.Time{Duration: patience}}
	first := certify(t, s)
	f := start(t, s, func(ctx context.Context, req brig.Request) error {
		if req.Live.Stdout != nil {
			_, _ = io.WriteString(req.Live.Stdout, "a")
			time.Sleep(2 * patience) // a quiet program is not a stalled client
		}
		return ctx.Err()
	})
	f.want(f.ask("a", "POST /v1/runs", hello), 0, "certificate")
	f.client = first
	f.want(f.ask("a", "POST /v1/runs", hello, "Accept", wire.Events), 200, "event: result")
	first.CloseIdleConnections()
	f.client = certify(t, s)
	f.want(f.ask("a", "POST /v1/runs", hello), 200, "hello")
}
