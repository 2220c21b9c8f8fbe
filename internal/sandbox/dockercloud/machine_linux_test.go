package dockercloud_test

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

//go:embed testdata/enter.sh
var enterScript string

// A machine is the stand-in's sandbox: namespaces with a root user of their own, which run one process.
type machine struct {
	id, dir string
	hostUID int
	labels  map[string]string
	denyAll bool
	version int

	mu      sync.Mutex
	key     string
	process *os.Process
	stdin   io.Writer
	// output holds the process's frames. grown is closed, and replaced, with each.
	output   []object
	grown    chan struct{}
	exitCode *int
}

func newMachine(parent string, n int) (*machine, error) {
	dir, err := os.MkdirTemp(parent, "sbx")
	m := &machine{id: filepath.Base(dir), dir: dir, hostUID: 0x7d000000 + os.Getpid()%16<<20 + n*1024, grown: make(chan struct{})}
	if err != nil {
		return nil, err
	}
	for _, name := range []string{dir, dir + "/root", dir + "/tmp"} {
		err = errors.Join(err, os.MkdirAll(name, 0o755), os.Chown(name, m.hostUID, m.hostUID))
	}
	return m, err
}

func (m *machine) destroy() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.process != nil {
		_ = m.process.Kill()
	}
	m.key, m.output = "destroyed", nil
	_ = os.RemoveAll(m.dir + "/tmp")
}

func (m *machine) upload(w http.ResponseWriter, r *http.Request, _ time.Time) {
	if err := m.receive(r); err != nil {
		refuse(w, http.StatusBadRequest, "invalidArgument", err.Error())
		return
	}
	reply(w, http.StatusOK, object{"filesWritten": 1})
}

func (m *machine) receive(r *http.Request) error {
	parts, err := r.MultipartReader()
	if err != nil {
		return err
	}
	var header struct {
		Path string
		Mode os.FileMode
	}
	part, err := parts.NextPart()
	if err != nil || part.FormName() != "metadata" || json.NewDecoder(part).Decode(&header) != nil || filepath.Dir(header.Path) != "/tmp" {
		return errors.New("want metadata first, for a file in /tmp")
	}
	if part, err = parts.NextPart(); err != nil || part.FormName() != "content" {
		return errors.New("want content second")
	}
	f, err := os.OpenFile(m.dir+header.Path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, header.Mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, part)
	return errors.Join(err, f.Chown(m.hostUID, m.hostUID), f.Close())
}

type output struct {
	*machine
	stream string
}

func (o output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.add(object{"chunk": object{"stream": o.stream, "data": bytes.Clone(p), "streamSequence": strconv.Itoa(len(o.output) + 1)}})
	return len(p), nil
}

func (m *machine) add(frame object) {
	m.output = append(m.output, frame)
	close(m.grown)
	m.grown = make(chan struct{})
}

func (m *machine) start(w http.ResponseWriter, r *http.Request, _ time.Time) {
	var in struct {
		Cmd  []string
		User string
	}
	if !decoded(w, r, &in) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if key := r.Header.Get("Idempotency-Key"); key == "" || m.key != "" && m.key != key {
		refuse(w, http.StatusConflict, "failedPrecondition", "this would be a second process")
		return
	} else if m.key == "" {
		if err := m.run(in.Cmd); err != nil {
			refuse(w, http.StatusBadRequest, "invalidArgument", err.Error())
			return
		}
		m.key = key
	}
	reply(w, http.StatusCreated, object{"name": "processes/one", "label": "one", "state": "running", "lastStreamSequence": "0"})
}

func (m *machine) run(argv []string) (err error) {
	ids := []syscall.SysProcIDMap{{HostID: m.hostUID, Size: 1024}}
	cmd := exec.Command("/bin/sh", append([]string{"-c", enterScript, "enter", m.dir}, argv...)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = "/", []string{"PATH=/usr/bin"}, output{m, "stdout"}, output{m, "stderr"}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC,
		UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true, Credential: &syscall.Credential{}, Setsid: true,
	}
	if m.stdin, err = cmd.StdinPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	m.process = cmd.Process
	go func() {
		_ = cmd.Wait()
		m.mu.Lock()
		defer m.mu.Unlock()
		m.exitCode = new(cmd.ProcessState.ExitCode())
		m.add(object{"exited": object{"exitCode": m.exitCode}})
	}()
	return nil
}

func (m *machine) describeProcess(w http.ResponseWriter, _ *http.Request, _ time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	process := object{"name": "processes/one", "label": "one", "state": "running", "lastStreamSequence": strconv.Itoa(len(m.output))}
	if m.exitCode != nil {
		process["state"], process["exitCode"] = "exited", m.exitCode
	}
	reply(w, http.StatusOK, process)
}

// interact ends the stream with its token, as the specification says.
func (m *machine) interact(w http.ResponseWriter, r *http.Request, end time.Time) {
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"sandboxes.v1"}})
	if err != nil {
		return
	}
	defer func() { _ = socket.CloseNow() }()
	socket.SetReadLimit(64 << 10)
	ctx, hangUp := context.WithCancel(r.Context())
	defer hangUp()
	var first struct {
		Attach struct{ Name, ResumeFrom string }
	}
	if wsjson.Read(ctx, socket, &first) != nil || !strings.HasSuffix(r.URL.Path, "/"+first.Attach.Name+"/interact") || socket.Subprotocol() == "" {
		return
	}
	go func() {
		defer hangUp()
		for {
			var in struct{ Stdin []byte }
			if wsjson.Read(ctx, socket, &in) != nil {
				return
			}
			_, _ = m.stdin.Write(in.Stdin)
		}
	}()
	expiry := time.After(time.Until(end))
	for next, _ := strconv.Atoi(first.Attach.ResumeFrom); ; {
		m.mu.Lock()
		frames, grown := m.output[min(next, len(m.output)):], m.grown
		m.mu.Unlock()
		for _, frame := range frames {
			if next++; wsjson.Write(ctx, socket, frame) != nil {
				return
			}
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return
		case <-expiry:
			_ = wsjson.Write(ctx, socket, object{"code": "unauthenticated", "message": "the credential has expired"})
			_ = socket.Close(websocket.StatusPolicyViolation, "")
			return
		}
	}
}
