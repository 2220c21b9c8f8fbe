// Package fleettest starts a real fleet on loopback, for tests, benchmarks and the soak.
package fleettest

import (
	"crypto/rand"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
)

// Permissions is the configuration of NATS that the manual gives.
//
//go:embed nats.conf
var Permissions string

// A Fleet is NATS and what has joined it. Its gateways share a home. Use it from one goroutine.
type Fleet struct {
	// Server is the first of Servers, and outside a cluster the only one.
	*Server
	Servers []*Server
	// Token is the caller's on every gateway, and Keys are those of every worker so far.
	Token, Keys string

	binary, dir, password string
	members               []*daemontest.Daemon
}

// Launch starts NATS with Permissions and more configuration. Members are made of the brig at binary.
func Launch(binary, config string) (*Fleet, error) {
	return launch(binary, "127.0.0.1", 1, func(int, string) string { return Permissions + config })
}

func launch(binary, host string, servers int, config func(i int, dir string) string) (_ *Fleet, err error) {
	f := &Fleet{binary: binary, password: "p" + rand.Text()}
	if f.dir, err = os.MkdirTemp("", "brig-fleet-"); err != nil {
		return nil, err
	}
	for i := range servers {
		v := &Server{host: host, dir: filepath.Join(f.dir, fmt.Sprint("nats-", i)), password: f.password}
		f.Servers = append(f.Servers, v)
		if err = home.WriteFile(filepath.Join(v.dir, "nats.conf"), []byte(config(i, v.dir))); err == nil {
			err = v.StartNATS()
		}
		if err != nil {
			f.Stop()
			return nil, err
		}
	}
	f.Server = f.Servers[0]
	return f, nil
}

// Login returns the servers' URLs with the user "gateway" or "worker".
func (f *Fleet) Login(user string) string {
	var urls []string
	for _, v := range f.Servers {
		urls = append(urls, strings.Replace(v.URL, "://", "://"+user+":"+user+f.password+"@", 1))
	}
	return strings.Join(urls, ",")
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
	o.Home, o.Token = f.GatewayHome(), f.Token
	d, err := f.join("gateway", o)
	if err == nil {
		f.Token, d.PublicKey = d.Token, f.Keys
	}
	return d, err
}

// GatewayHome is the gateways' BRIG_HOME.
func (f *Fleet) GatewayHome() string { return filepath.Join(f.dir, "gateways") }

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
	for _, v := range f.Servers {
		v.KillNATS()
	}
	os.RemoveAll(f.dir)
}
