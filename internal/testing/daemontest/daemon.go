// Package daemontest starts a real daemon, for tests and benchmarks.
package daemontest

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/store/tokens"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// Caller is the name that Daemon.Token belongs to.
const Caller = "test"

// Options say how to start a daemon.
type Options struct {
	// Config is the text of its configuration file.
	Config string
	// Args follow "brig serve", such as "--provider", "native". Env is added to this process's.
	Args, Env []string
	// Home is its BRIG_HOME; by default a new directory, which Stop removes.
	Home string
	// Token is one that Home has already. Without it, Caller is given a new one.
	Token string
	// Command stands in the place of "serve".
	Command string
	// Start, if set, starts the command in its own way: under a limit, or as another user.
	Start func(*exec.Cmd) error
}

// A Daemon is a "brig serve" on a free loopback port. It dies with this process.
type Daemon struct {
	URL, Token, PublicKey, Home string
	// Announced is the whole line that it printed, with the URLs of other listeners.
	Announced map[string]string
	Process   *os.Process
	// Wait returns when the daemon has exited, with an error unless its exit code was 0.
	Wait func() error

	dir   string
	stdin io.Closer
}

// Start starts a daemon that is stopped when the test ends. The package's TestMain calls testenv.Main.
func Start(t testing.TB, o Options) *Daemon {
	t.Helper()
	d, err := Launch(testenv.Binary(t, "brig"), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if log := d.Log(); t.Failed() {
			t.Logf("the end of the daemon's log:\n%s", log[max(0, len(log)-4096):])
		}
		_ = d.Stop()
	})
	return d
}

// Launch starts a daemon, and returns when it answers.
func Launch(binary string, o Options) (_ *Daemon, err error) {
	d := &Daemon{Home: o.Home, Token: o.Token}
	if d.dir, err = os.MkdirTemp("", "brig-daemon-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("starting a daemon: %w\n%s", err, d.Log())
			_ = d.Stop()
		}
	}()
	if d.Home == "" {
		d.Home = filepath.Join(d.dir, "home")
	}
	if d.Token == "" {
		if d.Token, err = d.AddToken(Caller); err != nil {
			return nil, err
		}
	}
	config := filepath.Join(d.dir, "config.toml")
	if err := os.WriteFile(config, []byte(o.Config), 0o600); err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(d.dir, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(binary, append([]string{cmp.Or(o.Command, "serve"), "--config", config, "--listen", "127.0.0.1:0", "--exit-with-stdin"}, o.Args...)...)
	cmd.Env, cmd.Stderr = append(append(os.Environ(), "BRIG_HOME="+d.Home), o.Env...), log
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if o.Start == nil {
		o.Start = (*exec.Cmd).Start
	}
	if err := errors.Join(inErr, outErr, o.Start(cmd)); err != nil {
		return nil, err
	}
	d.Process, d.Wait, d.stdin = cmd.Process, sync.OnceValue(cmd.Wait), stdin
	line, _ := bufio.NewReader(stdout).ReadBytes('\n')
	if err := json.Unmarshal(line, &d.Announced); err != nil {
		return nil, fmt.Errorf("it printed %q", line)
	}
	d.URL, d.PublicKey = d.Announced["url"], d.Announced["public_key"]
	return d, nil
}

// AddToken makes a caller, or gives it a new token.
func (d *Daemon) AddToken(name string) (string, error) {
	store, err := tokens.Open(home.Home(d.Home))
	if err != nil {
		return "", err
	}
	_ = store.Revoke(name)
	return store.Add(name)
}

// AddAdmin makes an admin.
func (d *Daemon) AddAdmin(name string) (string, error) {
	store, err := tokens.Open(home.Home(d.Home))
	if err != nil {
		return "", err
	}
	return store.AddAdmin(name)
}

// Client returns a client with the daemon's token, and its key pinned if it announced one.
func (d *Daemon) Client(options ...client.Option) (*client.Client, error) {
	first := []client.Option{client.WithToken(d.Token)}
	if d.PublicKey != "" {
		first = append(first, client.WithPublicKey(d.PublicKey))
	}
	return client.New(d.URL, append(first, options...)...)
}

// Env returns the variables that point a client in another process at the daemon.
func (d *Daemon) Env() []string {
	return []string{"BRIG_URL=" + d.URL, "BRIG_TOKEN=" + d.Token, "BRIG_PUBLIC_KEY=" + d.PublicKey}
}

// Log returns what the daemon has written to stderr.
func (d *Daemon) Log() string {
	text, _ := os.ReadFile(filepath.Join(d.dir, "log"))
	return string(text)
}

// Stop ends the daemon with no drain, and removes its files.
func (d *Daemon) Stop() error {
	defer os.RemoveAll(d.dir)
	if d.Process == nil {
		return nil
	}
	_ = d.stdin.Close()
	defer time.AfterFunc(30*time.Second, func() { _ = d.Process.Kill() }).Stop()
	return d.Wait()
}
