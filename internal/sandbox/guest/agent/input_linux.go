package agent

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/base/quick"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// spool stores a command's whole input in a file that cannot be written to. It reads to the input's end even
// after a failure, because the host listens only then.
func spool(input io.Reader) (*os.File, error) {
	defer io.Copy(io.Discard, input) //nolint:errcheck // the reply will fail too
	fd, err := unix.MemfdCreate("stdin", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	sealable := !errors.Is(err, unix.ENOSYS)
	if !sealable { // a sandbox that has no cgroup to count such files refuses them
		fd, err = unix.Open("/dev/shm", unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o444)
	}
	if err != nil {
		return nil, fmt.Errorf("making a file for stdin: %w", err)
	}
	file := os.NewFile(uintptr(fd), "stdin")
	if _, err = io.Copy(quick.On(file), input); err == nil && sealable {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("storing stdin: %w", err), file.Close())
	}
	return file, nil
}

// openInput returns the command's descriptor 0, where that is no pipe. A sealed file is opened again, since
// older kernels refuse to map it through a descriptor that may write.
func (c *command) openInput() (int, error) {
	name := os.DevNull
	if c.spooled != nil {
		name = "/proc/self/fd/" + strconv.Itoa(int(c.spooled.Fd()))
	}
	return unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

// feed passes input to a command's pipe, and tells the host of each piece that has left the agent's memory.
func (a *agent) feed(id uint32, host io.Writer, in *wire.Reader) {
	a.mu.Lock()
	c := a.commands[id]
	a.mu.Unlock()
	if c == nil || c.stdin == nil {
		return
	}
	c.feeding.Lock()
	defer c.feeding.Unlock()
	if err := passOn(c.stdin, host, in); !errors.Is(err, errRestored) {
		c.stdin.Close()
	}
}

func passOn(pipe *os.File, host io.Writer, in *wire.Reader) error {
	for passed := 0; ; {
		kind, data, err := in.Next()
		if err != nil || kind != wire.Data {
			return err
		}
		if _, err := (quick.On(pipe)).Write(data); err != nil {
			return err
		}
		for passed += wire.Cost(len(data)); passed >= wire.Piece; passed -= wire.Piece {
			_, _ = host.Write(wire.Append(nil, wire.Data, nil)) // a host that has sent everything need not listen
		}
	}
}
