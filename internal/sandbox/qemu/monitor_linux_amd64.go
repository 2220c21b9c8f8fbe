package qemu

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// A monitor speaks QMP. Once a machine has been given code, it serves only for checkpoints.
type monitor struct {
	conn    *net.UnixConn
	in      *json.Decoder
	version string
}

type object = map[string]any

func newMonitor(conn *net.UnixConn) *monitor {
	return &monitor{conn: conn, in: json.NewDecoder(io.LimitReader(conn, 64<<20))}
}

func (m *monitor) greet() error {
	var greeting struct {
		QMP struct {
			Version struct {
				QEMU struct{ Major, Minor, Micro int }
			}
		}
	}
	if err := m.in.Decode(&greeting); err != nil {
		return err
	}
	v := greeting.QMP.Version.QEMU
	m.version = fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Micro)
	return m.call("qmp_capabilities", nil, nil)
}

// call runs a command, passing descriptors with it, and decodes its answer into reply unless that is nil.
func (m *monitor) call(command string, arguments object, reply any, fds ...int) error {
	message := object{"execute": command}
	if arguments != nil {
		message["arguments"] = arguments
	}
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	if _, _, err := m.conn.WriteMsgUnix(text, rights, nil); err != nil {
		return err
	}
	for {
		var answer struct {
			Return json.RawMessage
			Error  *struct{ Desc string }
		}
		switch err := m.in.Decode(&answer); {
		case err != nil:
			return err
		case answer.Error != nil:
			return fmt.Errorf("%s: %s", command, answer.Error.Desc)
		case answer.Return == nil: // an event
		case reply == nil:
			return nil
		default:
			return json.Unmarshal(answer.Return, reply)
		}
	}
}

// awaitMigration returns when a snapshot has been saved or restored.
func (m *monitor) awaitMigration() error {
	for ; ; time.Sleep(2 * time.Millisecond) {
		var state struct{ Status string }
		switch err := m.call("query-migrate", nil, &state); {
		case err != nil || state.Status == "completed":
			return err
		case state.Status == "failed" || state.Status == "cancelled":
			return errors.New("QEMU could not move the machine's state")
		}
	}
}

// resume starts a machine that has been stopped. QEMU refuses that for a moment at the end of a migration.
func (m *monitor) resume() (err error) {
	for range 100 {
		if err = m.call("cont", nil, nil); err == nil {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return err
}
