package scope

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
)

// A manager is the systemd that would give this process a scope.
type manager struct {
	socket string
	// slice is where the scope goes. Without one that is the manager's choice.
	slice string
	// service is the manager's unit that this process is part of, if any. The scope stops with it.
	service string
	// kept is the deepest cgroup that holds the process both before and after.
	kept string
}

// managerFor chooses root's system manager or a user's own, by a process's path in the v2 tree. It reports
// false where that path is not of systemd's making, as in a container.
func managerFor(uid int, own string) (m manager, ok bool) {
	if !strings.Contains(own, ".slice/") && own != "/init.scope" {
		return m, false
	}
	m.socket, m.kept = "/run/systemd/private", "/"
	if uid != 0 {
		user := fmt.Sprintf("/user.slice/user-%d.slice/", uid)
		m.socket, m.kept = fmt.Sprintf("/run/user/%d/systemd/private", uid), fmt.Sprintf("%suser@%d.service/", user, uid)
	}
	below, within := strings.CutPrefix(own, m.kept)
	if !within {
		return m, true
	}
	for name := range strings.SplitSeq(below, "/") {
		unit := strings.TrimPrefix(name, "_") // which keeps a unit's name from clashing with the kernel's files
		if !strings.HasSuffix(name, ".slice") {
			if strings.HasSuffix(name, ".service") {
				m.service = unit
			}
			break
		}
		m.slice, m.kept = unit, m.kept+name+"/"
	}
	return m, true
}

// left lists the cgroups that a process would no longer be beneath.
func (m manager) left(own string) (paths []string) {
	for path := own; path != "/" && !strings.HasPrefix(m.kept, path+"/"); path = filepath.Dir(path) {
		paths = append(paths, path)
	}
	return paths
}

// scopeTime is how long a manager may take to answer.
const scopeTime = 10 * time.Second

var errNoManager = errors.New("no systemd manager runs for this user")

// takeScope has systemd move this process into a new scope that is delegated to it. systemd removes the scope
// when its last process has ended. A process asks once, whatever the answer.
var takeScope = sync.OnceValue(func() error {
	const top = "/sys/fs/cgroup"
	own := ownPath()
	m, ok := managerFor(os.Geteuid(), own)
	if !ok || os.Geteuid() != os.Getuid() || unix.Access(m.socket, unix.W_OK) != nil {
		return errNoManager
	}
	if os.Getenv("SYSTEMD_EXEC_PID") == strconv.Itoa(os.Getpid()) && strings.HasSuffix(own, ".service") {
		return errors.New("brig is its service's main process, and so stays in it: give the unit Delegate=yes")
	}
	for _, path := range m.left(own) {
		if bound := boundOn(top + path); bound != "" {
			return fmt.Errorf("brig stays in %s, or it would escape the %s there", path, bound)
		}
	}
	scope := fmt.Sprintf("brig-%d-%s.scope", os.Getpid(), strings.ToLower(rand.Text()[:8]))
	if err := m.start(scope); err != nil {
		return fmt.Errorf("systemd gave brig no scope: %w", err)
	}
	if own = ownPath(); filepath.Base(own) != scope {
		return errors.New("systemd did not move brig into its new scope")
	}
	return cgroup.Vacate(top + own)
})

// ownPath is this process's cgroup, or the empty string where the machine has v1 trees with controllers.
func ownPath() (path string) {
	for _, line := range words("/proc/self/cgroup") {
		if own, v2 := strings.CutPrefix(line, "0::"); v2 {
			path = own
		} else if !strings.Contains(line, ":name=") && !strings.Contains(line, ":net_cls") { // as VPN clients mount
			return ""
		}
	}
	return path
}

// boundOn names what an operator has restricted in a cgroup. The number of tasks does not count: systemd
// bounds that in every unit.
func boundOn(dir string) string {
	for _, file := range []string{"memory.max", "memory.high", "cpu.max", "cpuset.cpus", "io.max"} {
		if value := words(filepath.Join(dir, file)); len(value) > 0 && value[0] != "max" {
			return file
		}
	}
	if filtered(dir) {
		return "filter on addresses or devices"
	}
	return ""
}

// words returns the words of a kernel's file, or none if it cannot be read.
func words(path string) []string {
	data, _ := os.ReadFile(path)
	return strings.Fields(string(data))
}

// connect uses the manager's own socket, as systemctl does, which needs no message bus.
func (m manager) connect(ctx context.Context) (*dbus.Conn, error) {
	socket, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: m.socket})
	if err != nil {
		return nil, err
	}
	var peer *unix.Ucred
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { peer, _ = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	}
	if peer == nil || peer.Pid == 0 {
		return nil, errors.Join(errors.New("it is outside brig's container"), socket.Close())
	}
	// Not NewConn, whose reader panics when the connection is closed in the middle of a message.
	conn, err := dbus.DialUnix(socket, dbus.WithContext(ctx))
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	if err := conn.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))}); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// start returns once the scope holds this process.
func (m manager) start(scope string) error {
	ctx, cancel := context.WithTimeout(context.Background(), scopeTime)
	defer cancel()
	conn, err := m.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	signals := make(chan *dbus.Signal, 64)
	conn.Signal(signals)

	type property struct {
		Name  string
		Value dbus.Variant
	}
	var properties []property
	set := func(name string, value any) { properties = append(properties, property{name, dbus.MakeVariant(value)}) }
	set("Description", "brig and its sandboxes")
	set("PIDs", []uint32{0}) // the sender
	set("Delegate", true)
	set("TasksMax", uint64(math.MaxUint64)) // each sandbox has a limit of its own
	set("CollectMode", "inactive-or-failed")
	if m.slice != "" {
		set("Slice", m.slice)
	}
	if m.service != "" {
		set("PartOf", []string{m.service})
	}
	var otherUnits []struct {
		Name       string
		Properties []property
	}
	const api = "org.freedesktop.systemd1"
	if err := conn.Object(api, "/org/freedesktop/systemd1").CallWithContext(ctx, api+".Manager.StartTransientUnit", 0, scope, "fail", properties, otherUnits).Err; err != nil {
		return err
	}
	for signal := range signals { // the context's end closes it
		if signal.Name == api+".Manager.JobRemoved" && slices.Contains(signal.Body, any(scope)) {
			if result := signal.Body[len(signal.Body)-1]; result != "done" {
				return fmt.Errorf("its job ended as %q", result)
			}
			return nil
		}
	}
	return errors.New("it did not answer")
}
