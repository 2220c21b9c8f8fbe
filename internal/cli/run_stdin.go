package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
)

// setStdin gives the program the file that --stdin names, or else brig's own input. It is read while the program
// runs, so input that never comes holds nothing up. But a daemon is sent a file with the request, so that the
// receipt can be checked against all of it.
func setStdin(req *brig.Request, name string, toDaemon bool) error {
	if name == "" && terminal.Is(os.Stdin) && !inForeground(os.Stdin) {
		return nil
	}
	stdin, err := openStdin(name)
	if err != nil {
		return fault.Refuse(brig.ErrInvalidRequest, "--stdin: %w", err)
	}
	if info, err := stdin.Stat(); !toDaemon || name == "" && err == nil && !info.Mode().IsRegular() {
		req.Live.Stdin = stdin
		return nil
	}
	const most = 256 << 20 // the daemon's own limit may be lower
	switch req.StdinBytes, err = io.ReadAll(io.LimitReader(stdin, most+1)); {
	case err != nil:
		return fault.Refuse(brig.ErrInvalidRequest, "reading stdin: %w", err)
	case len(req.StdinBytes) > most:
		return fault.Refuse(brig.ErrTooLarge, "stdin holds more than the %s that can be sent to a daemon: a local run has no such limit", units.Size(most))
	}
	return nil
}

func openStdin(name string) (*os.File, error) {
	if name == "" || name == "-" {
		return os.Stdin, nil
	}
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a directory", name)
	}
	return os.Open(name)
}
