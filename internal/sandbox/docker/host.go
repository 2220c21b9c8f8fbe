package docker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

// An endpoint is where an engine is.
type endpoint struct {
	host string
	// context, if set, is the docker command's context that named the host. It holds the certificates.
	context string
}

// findHost returns the engine's address by the rules of the docker command: DOCKER_HOST, then the current
// context, which is how Docker Desktop and Colima announce theirs, then the standard place.
func findHost(configured string) (endpoint, error) {
	if host := cmp.Or(configured, os.Getenv("DOCKER_HOST")); host != "" {
		return endpoint{host: host}, nil
	}
	user, _ := os.UserHomeDir()
	dir := cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(user, ".docker"))
	var config struct{ CurrentContext string }
	_ = readJSON(filepath.Join(dir, "config.json"), &config) // most machines have none
	name := cmp.Or(os.Getenv("DOCKER_CONTEXT"), config.CurrentContext, "default")
	if name == "default" && runtime.GOOS == "windows" {
		return endpoint{host: "npipe:////./pipe/docker_engine"}, nil
	}
	if name == "default" {
		return endpoint{host: "unix:///var/run/docker.sock"}, nil
	}
	var meta struct {
		Endpoints struct{ Docker struct{ Host string } }
	}
	if err := readJSON(filepath.Join(dir, "contexts", "meta", fmt.Sprintf("%x", sha256.Sum256([]byte(name))), "meta.json"), &meta); err != nil {
		return endpoint{}, fmt.Errorf("reading the Docker context %q (%w): set `host` under [docker]", name, err)
	}
	return endpoint{meta.Endpoints.Docker.Host, name}, nil
}

func readJSON(name string, v any) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, v)
}

// dial opens a Unix socket itself, and leaves TLS, SSH and named pipes to the docker command.
func (e endpoint) dial(ctx context.Context) (net.Conn, error) {
	if path, ok := strings.CutPrefix(e.host, "unix://"); ok {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}
	target := "--host=" + e.host
	if e.context != "" {
		target = "--context=" + e.context
	}
	ours, theirs := net.Pipe()
	conn := &commandConn{Conn: ours}
	life, end := context.WithCancel(context.Background())
	cmd := exec.CommandContext(life, "docker", target, "system", "dial-stdio")
	stdin, err := cmd.StdinPipe()
	if err == nil {
		cmd.Stdout, cmd.Stderr, cmd.WaitDelay = theirs, &conn.stderr, time.Second
		err = cmd.Start()
	}
	if err != nil {
		end()
		return nil, err
	}
	go func() {
		_, _ = io.Copy(stdin, theirs)
		end()
	}()
	go func() {
		conn.failed.Store(cmd.Wait() != nil)
		theirs.Close()
	}()
	return conn, nil
}

// A commandConn ends with the docker command's complaint, which is all that tells of a bad certificate.
type commandConn struct {
	net.Conn
	stderr runtimes.Tail
	failed atomic.Bool
}

func (c *commandConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil && c.failed.Load() {
		err = c.stderr.Err("docker")
	}
	return n, err
}
