// Package fleettest starts a real fleet on loopback, for tests, benchmarks and the soak.
package fleettest

import (
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/brig-sandbox/brig/internal/testing/daemontest"
)

// Permissions is the configuration of NATS that the manual gives.
//
//go:embed nats.conf
var Permissions string

// A Fleet is a NATS server and what has joined it. Its gateways share a home. Use it from one goroutine.
type Fleet struct {
	// URL is the NATS server's, with no login.
	URL  string
	NATS *os.Process
	// Token is the caller's on every gateway, and Keys are those of every worker so far.
	Token, Keys string

	binary, dir, password string
	members               []*daemontest.Daemon
}

// Launch starts NATS with Permissions and more configuration. Members are made of the brig at binary.
func Launch(binary, config string) (_ *Fleet, err error) {
	f := &Fleet{binary: binary, password: "p" + rand.Text()}
	if f.dir, err = os.MkdirTemp("", "brig-fleet-"); err != nil {
		return nil, err
	}
	if err = os.WriteFile(filepath.Join(f.dir, "nats.conf"), []byte(Permissions+config), 0o600); err == nil {
		err = f.StartNATS()
	}
	if err != nil {
		f.Stop()
		return nil, err
	}
	return f, nil
}

// StartNATS starts the server, on the port that it had before if it had one.
func (f *Fleet) StartNATS() error {
	port := "-1"
	if f.URL != "" {
		port = f.URL[strings.LastIndexByte(f.URL, ':')+1:]
	}
	log := filepath.Join(f.dir, "nats.log")
	cmd := exec.Command("nats-server", "-c", filepath.Join(f.dir, "nats.conf"), "-a", "127.0.0.1", "-p", port, "--ports_file_dir", f.dir, "-l", log)
	cmd.Env = append(os.Environ(), "GATEWAY_PASSWORD=gateway"+f.password, "WORKER_PASSWORD=worker"+f.password)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%w: apt install nats-server", err)
	}
	f.NATS = cmd.Process
	for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(10 * time.Millisecond) {
		var ports struct{ NATS []string }
		data, _ := os.ReadFile(filepath.Join(f.dir, fmt.Sprintf("nats-server_%d.ports", f.NATS.Pid)))
		if json.Unmarshal(data, &ports) == nil && len(ports.NATS) > 0 {
			f.URL = ports.NATS[0]
			return nil
		}
	}
	text, _ := os.ReadFile(log)
	return errors.New("NATS did not start:\n" + string(text))
}

// KillNATS sends the server SIGKILL.
func (f *Fleet) KillNATS() {
	if f.NATS != nil {
		_ = f.NATS.Kill()
		_, _ = f.NATS.Wait()
	}
}

// Login returns the URL with the user "gateway" or "worker".
func (f *Fleet) Login(user string) string {
	return strings.Replace(f.URL, "://", "://"+user+":"+user+f.password+"@", 1)
}

// Worker starts a worker.
func (f *Fleet) Worker(o daemontest.Options) (*daemontest.Daemon, error) {
	o.Command, o.Token = "worker", "none"
	d, err := f.join("worker", o)
	if err == nil {
		f.Keys += d.PublicKey
	}
	return d, err
}

// Gateway starts a gateway. Its Client pins the keys of the workers that were started before it.
func (f *Fleet) Gateway(o daemontest.Options) (*daemontest.Daemon, error) {
	o.Home, o.Token = filepath.Join(f.dir, "gateways"), f.Token
	d, err := f.join("gateway", o)
	if err == nil {
		f.Token, d.PublicKey = d.Token, f.Keys
	}
	return d, err
}

func (f *Fleet) join(user string, o daemontest.Options) (*daemontest.Daemon, error) {
	o.Args = append([]string{"--nats", f.Login(user)}, o.Args...)
	d, err := daemontest.Launch(f.binary, o)
	if err == nil {
		f.members = append(f.members, d)
	}
	return d, err
}

// Logs returns the end of each member's log.
func (f *Fleet) Logs() (text string) {
	for _, d := range f.members {
		log := d.Log()
		text += fmt.Sprintf("--- %s\n%s", d.URL, log[max(0, len(log)-1500):])
	}
	return text
}

// Stop ends everything, and removes its files.
func (f *Fleet) Stop() {
	for _, d := range slices.Backward(f.members) {
		_ = d.Stop()
	}
	f.KillNATS()
	os.RemoveAll(f.dir)
}
