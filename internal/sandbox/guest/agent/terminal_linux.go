package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// mostInTerminal is more than a terminal can hold unread.
const mostInTerminal = 256 << 10

// openTerminal gives c a terminal from the sandbox's own /dev/pts, and returns the program's three descriptors.
// The agent holds the program's end too, or the terminal would end whenever the program closed its own.
func (c *command) openTerminal(size brig.Terminal, who identity) (theirs []int, err error) {
	master, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, &cannotRun{"/dev/ptmx", fmt.Errorf("no terminal is free: %w", err)}
	}
	if err := c.relay.watch(master, wire.Stdout); err != nil {
		return nil, err
	}
	c.relay.terminal = true
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err = errors.Join(err, unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0)); err != nil {
		return nil, err
	}
	slave, err := unix.Open("/dev/pts/"+strconv.Itoa(int(number)), unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	c.terminal = os.NewFile(uintptr(slave), "terminal")
	_ = unix.Fchown(slave, who.uid, who.gid) // it fails only for an agent that is that user already
	if modes, err := unix.IoctlGetTermios(slave, unix.TCGETS); err == nil {
		modes.Iflag |= unix.IUTF8
		_ = unix.IoctlSetTermios(slave, unix.TCSETS, modes) // without it, only erasing goes by bytes
	}
	if err := setSize(slave, size); err != nil {
		return nil, err
	}
	writer, err := unix.FcntlInt(uintptr(master), unix.F_DUPFD_CLOEXEC, firstPrivateFD)
	if err != nil {
		return nil, err
	}
	c.stdin = os.NewFile(uintptr(writer), "terminal")
	for range 3 {
		fd, err := unix.FcntlInt(uintptr(slave), unix.F_DUPFD_CLOEXEC, firstPrivateFD)
		if err != nil {
			return theirs, err
		}
		theirs = append(theirs, fd)
	}
	return theirs, nil
}

func setSize(fd int, size brig.Terminal) error {
	return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(cmp.Or(size.Cols, 80)), Row: uint16(cmp.Or(size.Rows, 24))})
}

// resize does nothing to a command that has ended.
func (a *agent) resize(id uint32, size *brig.Terminal) (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.commands[id]
	if c == nil || c.exit != nil || c.terminal == nil || size == nil {
		return nil
	}
	raw, err := c.terminal.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = setSize(int(fd), *size) }); closed != nil || err != nil || !a.setup.ForksCountOnly {
		return cmp.Or(closed, err)
	}
	// gVisor tells nobody.
	for _, p := range descendants(func(p process) bool { return p.session == c.pid }) {
		if p.session == c.pid {
			_ = unix.Kill(p.pid, unix.SIGWINCH)
		}
	}
	return nil
}
