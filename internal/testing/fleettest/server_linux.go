package fleettest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// A Server is one nats-server.
type Server struct {
	// URL has no login.
	URL  string
	NATS *os.Process

	host, dir, password string
	ended               chan struct{}
}

// StartNATS starts the server, on the port that it had before if it had one.
func (v *Server) StartNATS() error {
	port := "-1"
	if v.URL != "" {
		port = v.URL[strings.LastIndexByte(v.URL, ':')+1:]
	}
	log := filepath.Join(v.dir, "nats.log")
	cmd := exec.Command("nats-server", "-c", filepath.Join(v.dir, "nats.conf"), "-a", v.host, "-p", port, "--ports_file_dir", v.dir, "-l", log)
	cmd.Env = append(os.Environ(), "GATEWAY_PASSWORD=gateway"+v.password, "WORKER_PASSWORD=worker"+v.password)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started, ended := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread() // Pdeathsig comes when this thread ends, and another goroutine could end it
		defer close(ended)
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("%w: apt install nats-server", err)
	}
	v.NATS, v.ended = cmd.Process, ended
	for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(10 * time.Millisecond) {
		var ports struct{ NATS []string }
		data, _ := os.ReadFile(filepath.Join(v.dir, fmt.Sprintf("nats-server_%d.ports", v.NATS.Pid)))
		if json.Unmarshal(data, &ports) == nil && len(ports.NATS) > 0 {
			v.URL = ports.NATS[0]
			return nil
		}
	}
	text, _ := os.ReadFile(log)
	return errors.New("NATS did not start:\n" + string(text))
}

// KillNATS sends the server SIGKILL.
func (v *Server) KillNATS() {
	if v.NATS != nil {
		_ = v.NATS.Kill()
		<-v.ended
	}
}
