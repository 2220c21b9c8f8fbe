//go:build linux && (amd64 || arm64)

package native

import (
	"os"
	"runtime"

	"github.com/brig-sandbox/brig/internal/jail/script"
	"github.com/brig-sandbox/brig/internal/provider/outer"
)

// executable returns the descriptor of the program that plays brig's roles in a sandbox. This program may
// need a C library that the operator's root lacks.
func (p *Provider) executable() (int, error) {
	if p.config.Root == nil {
		return self()
	}
	sealed, err := p.static.Get(func() (*os.File, error) {
		path, err := outer.FindAgent(p.config.Home, runtime.GOARCH, name)
		if err != nil {
			return nil, err
		}
		agent, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer agent.Close()
		fd, err := script.Seal("brig", agent, 0o111)
		if err != nil {
			return nil, err
		}
		return os.NewFile(uintptr(fd), path), nil
	})
	if err != nil {
		return -1, err
	}
	return int(sealed.Fd()), nil
}
