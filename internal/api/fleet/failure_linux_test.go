package fleet_test

import (
	"bufio"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/fleettest"
)

const impatient = "fleet.patience = \"4s\"\n"

func TestALostWorkersRunIsNotRunAgainAndItsSessionsAreLost(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			f := start(t, "")
			victim, g := f.worker(native), f.gateway(impatient)
			defer func() { _ = victim.Process.Kill() }()
			s, err := f.client(g).OpenSession(t.Context(), brig.SessionRequest{})
			check(t, err)
			prints(t, s.Run, shell("echo 1"), "1\n")
			wait := begin(t.Context(), t, f.client(g).Run, "sleep 999")
			survivor := f.worker(native)

			check(t, victim.Process.Signal(signal))
			wantError(t, wait(), brig.ErrInternal, "may have run", false)
			reaches(t, survivor, "brig_runs_active 0")
			check(t, victim.Process.Kill())
			_ = victim.Wait()
			eventually(t, "the session was reported lost", func() bool {
				_, err = s.Run(t.Context(), shell("echo 1"))
				return strings.Contains(err.Error(), "is lost")
			})
			wantError(t, err, brig.ErrNotFound, "is lost", true)
			if strings.Contains(survivor.Log(), `"route":"POST /v1/runs"`) {
				t.Error("the run was sent to the other worker")
			}
			prints(t, f.client(g).Run, shell("echo 1"), "1\n")
			eventually(t, "the log showed a run", func() bool { return strings.Contains(survivor.Log(), `"route":"POST /v1/runs"`) })
		})
	}
}

func TestALostGatewaysRunsStopAndItsSessionsLiveOn(t *testing.T) {
	t.Parallel()
	f := start(t, "")
	w, victim := f.worker(native), f.gateway("")
	s, err := f.client(victim).OpenSession(t.Context(), brig.SessionRequest{})
	check(t, err)
	prints(t, s.Run, shell("echo kept > f"), "")
	begin(t.Context(), t, f.client(victim).Run, "sleep 999")
	reaches(t, w, "brig_runs_active 1")
	check(t, victim.Process.Kill())
	reaches(t, w, "brig_runs_active 0")
	s, err = f.client(f.gateway("")).Session(t.Context(), s.ID(), "")
	check(t, err)
	prints(t, s.Run, shell("cat f"), "kept\n")
}

func TestSessionsOutliveNATS(t *testing.T) {
	t.Parallel()
	f := start(t, "")
	w := f.worker(native)
	c, hasty := f.client(f.gateway(`server.queue_wait = "1m"`)), f.gateway(`server.queue_wait = "50ms"`)
	s, err := c.OpenSession(t.Context(), brig.SessionRequest{})
	check(t, err)
	prints(t, s.Run, shell("echo kept > f"), "")
	wait := begin(t.Context(), t, c.Run, "sleep 999")

	f.KillNATS()
	wantError(t, wait(), brig.ErrInternal, "may have run", false)
	reaches(t, w, "brig_runs_active 0")
	eventually(t, "the other gateway noticed", func() bool { return strings.Contains(hasty.Log(), "lost NATS") })
	_, err = f.client(hasty).Run(t.Context(), shell("echo 1"))
	wantError(t, err, brig.ErrDisabled, "not connected to NATS", true)
	answers(t, w, "/readyz", "not connected to NATS")

	check(t, f.StartNATS())
	answers(t, w, "/readyz", "ready\n")
	prints(t, s.Run, shell("cat f"), "kept\n")
}

func TestAMemberExitsWhenNATSEndsTheConnectionForGood(t *testing.T) {
	t.Parallel()
	for command, config := range map[string]string{"serve": "", "worker": `providers = ["quickjs"]`} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer listener.Close()
		joined := make(chan net.Conn, 1)
		go func() { // as much of NATS as a member needs to start
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				fmt.Fprint(conn, "INFO {\"max_payload\":1048576}\r\n")
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					switch line := lines.Text(); {
					case strings.HasSuffix(line, "PING"):
						fmt.Fprint(conn, "PONG\r\n")
					case strings.HasPrefix(line, "PUB $JS."):
						fmt.Fprint(conn, "-ERR 'Permissions Violation for Publish to \"$JS.API.INFO\"'\r\n")
					case strings.HasPrefix(line, "CONNECT") && !strings.Contains(line, "brig snapshots"):
						joined <- conn
					}
				}
				conn.Close()
			}
		}()
		d := daemontest.Start(t, daemontest.Options{Command: command, Config: config, Args: []string{"--nats", listener.Addr().String()}})
		fmt.Fprint(<-joined, "-ERR 'Maximum Payload Violation'\r\n")
		defer time.AfterFunc(time.Minute, func() { _ = d.Process.Kill() }).Stop()
		if err := d.Wait(); fmt.Sprint(err) != "exit status 125" || !strings.Contains(d.Log(), "for good: nats: Maximum Payload Violation") {
			t.Errorf("brig %s ended with %v", command, err)
		}
	}
}

func TestAWorkerFinishesItsRunsBeforeItLeaves(t *testing.T) {
	t.Parallel()
	f := start(t, "")
	w := f.worker(native)
	c := f.client(f.gateway(""))
	wait := begin(t.Context(), t, c.Run, "sleep 1")
	check(t, w.Process.Signal(syscall.SIGTERM))
	check(t, wait())
	check(t, w.Wait())
	_, err := c.Run(t.Context(), shell("echo 1"))
	wantError(t, err, brig.ErrDisabled, "no worker is in the fleet", true)
}

func TestOnlyGatewaysMaySubmit(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../../docs/how-to/fleet.md")
	if !strings.Contains(string(manual), fleettest.Permissions) {
		t.Errorf("the manual does not give the permissions that are tested (%v)", err)
	}
	f := start(t, "")
	for user, allowed := range map[string]bool{"gateway": true, "worker": false} {
		for _, subject := range []string{"brig.v1.work.process.python", "brig.v1.worker.all.key.1"} {
			conn, err := nats.Connect(f.Login(user), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
			check(t, err)
			check(t, conn.Publish(subject, nil))
			check(t, conn.Flush())
			if err := conn.LastError(); (err == nil) != allowed {
				t.Errorf("%s publishing to %s: %v", user, subject, err)
			}
			conn.Close()
		}
	}
	for login, want := range map[string]string{
		f.Login("worker"): "Permissions Violation", f.URL: "Authorization Violation", strings.Replace(f.URL, "//", "//a:hunter2 %@", 1): "must look like",
	} {
		_, err := f.Gateway(daemontest.Options{Args: []string{"--nats", login}})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want a gateway to stop with %q, got %v", want, err)
		}
	}
}

func TestTLSAndAPasswordFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	save := func(name string, content []byte) string {
		check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	lender := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	lender.Close()
	der, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	check(t, err)
	cert := save("cert", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}))
	key := save("key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))

	f := start(t, fmt.Sprintf("tls { cert_file: %q, key_file: %q }\n", cert, key))
	if _, err := f.Gateway(daemontest.Options{}); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("a gateway that does not know the authority got %v", err)
	}
	login, err := url.Parse(f.Login("worker"))
	check(t, err)
	password, _ := login.User.Password()
	trust := fmt.Sprintf("[fleet]\ntls_ca = %q\n", cert)
	f.worker(native+trust+fmt.Sprintf("user = \"worker\"\npassword_file = %q", save("password", []byte(password+"\r\n"))), "--nats", f.URL)
	prints(t, f.client(f.gateway(trust)).Run, shell("echo 1"), "1\n")
}
