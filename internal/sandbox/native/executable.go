//go:build linux && (amd64 || arm64)

package native

import (
	"os"
	"runtime"

	"github.com/brig-sandbox/brig/internal/jail/script"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
	"github.com/brig-sandbox/brig/internal/store/image"
)

// executable returns the descriptor of the program that plays brig's roles in a sandbox. This program may
// need a C library that an image lacks.
func (p *Provider) executable(root *image.Image) (int, error) {
	if root == nil {
		return self()
	}
	sealed, err := p.static.Get(func() (*os.File, error) {
		path, err := runtimes.FindAgent(runtime.GOARCH)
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
