package docker_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

// selfSigned makes a certificate for loopback that serves either end, and writes it to dir.
func selfSigned(t *testing.T, dir string) tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	testenv.Check(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	der, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	testenv.Check(t, errors.Join(certErr, keyErr,
		os.WriteFile(dir+"/cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600),
		os.WriteFile(dir+"/key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600)))
	pair, err := tls.LoadX509KeyPair(dir+"/cert.pem", dir+"/key.pem")
	testenv.Check(t, err)
	return pair
}

// throughAContext puts the engine behind a port that asks for a client's certificate.
func (e engine) throughAContext(t *testing.T, image string) {
	dir, strangers := t.TempDir(), t.TempDir()
	pair, trusted := selfSigned(t, dir), x509.NewCertPool()
	selfSigned(t, strangers)
	trusted.AddCert(pair.Leaf)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert})
	testenv.Check(t, err)
	defer listener.Close()
	go e.relay(listener)

	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Setenv("DOCKER_HOST", "")
	use := func(context, authority string) brig.Runner {
		endpoint := fmt.Sprintf("host=tcp://%s,ca=%s/cert.pem,cert=%s/cert.pem,key=%[3]s/key.pem", listener.Addr(), authority, dir)
		if out, err := exec.Command("docker", "context", "create", context, "--docker", endpoint).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		t.Setenv("DOCKER_CONTEXT", context)
		return walltest.Runner(t, "providers = [\"docker\"]\n[docker]\n"+image)
	}
	walltest.Prints(t, use("secure", dir), conformance.Bash("echo $((6 * 7))"), "42\n")
	walltest.Refuses(t, use("mistaken", strangers), brig.TierNone, "certificate")
}
