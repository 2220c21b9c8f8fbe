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
)

// findHost returns the engine's address by the rules of the docker command: DOCKER_HOST, then the current
// context, which is how Docker Desktop and Colima announce theirs, then the standard place.
func findHost(configured string) (string, error) {
	if host := cmp.Or(configured, os.Getenv("DOCKER_HOST")); host != "" {
		return host, nil
	}
	user, _ := os.UserHomeDir()
	dir := cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(user, ".docker"))
	var config struct{ CurrentContext string }
	_ = readJSON(filepath.Join(dir, "config.json"), &config) // most machines have none
	name := cmp.Or(os.Getenv("DOCKER_CONTEXT"), config.CurrentContext, "default")
	if name == "default" && runtime.GOOS == "windows" {
		return "npipe:////./pipe/docker_engine", nil
	}
	if name == "default" {
		return "unix:///var/run/docker.sock", nil
	}
	var meta struct {
		Endpoints struct{ Docker struct{ Host string } }
	}
	if err := readJSON(filepath.Join(dir, "contexts", "meta", fmt.Sprintf("%x", sha256.Sum256([]byte(name))), "meta.json"), &meta); err != nil {
		return "", fmt.Errorf("reading the Docker context %q (%w): set `host` under [docker]", name, err)
	}
	return meta.Endpoints.Docker.Host, nil
}

func readJSON(name string, v any) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, v)
}

// dial opens a Unix socket itself, and leaves TLS, SSH and named pipes to the docker command.
func dial(ctx context.Context, host string) (net.Conn, error) {
	if path, ok := strings.CutPrefix(host, "unix://"); ok {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}
	ours, theirs := net.Pipe()
	life, end := context.WithCancel(context.Background())
	cmd := exec.CommandContext(life, "docker", "--host="+host, "system", "dial-stdio")
	stdin, err := cmd.StdinPipe()
	if err == nil {
		cmd.Stdout = theirs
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
		_ = cmd.Wait()
		theirs.Close()
	}()
	return ours, nil
}
