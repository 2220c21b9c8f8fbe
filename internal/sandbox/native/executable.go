//go:build linux && (amd64 || arm64)

package native

import (
	"fmt"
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
		return hostAgent()
	}
	sealed, err := p.static.Get(func() (*os.File, error) {
		path, err := runtimes.FindAgent(runtime.GOARCH)
		if err != nil {
			return nil, err
		}
		fd, err := sealProgram(path)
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

// sealedHostAgent keeps no failure, which may be a passing shortage of descriptors.
var sealedHostAgent runtimes.Once[int]

func hostAgent() (int, error) {
	fd, err := sealedHostAgent.Get(func() (*int, error) {
		fd, err := sealProgram(runtimes.HostAgent())
		return &fd, err
	})
	if err != nil {
		return -1, err
	}
	return *fd, nil
}

// sealProgram returns a copy that code in a sandbox can neither change nor, under root, read.
func sealProgram(path string) (int, error) {
	program, err := os.Open(path)
	if err != nil {
		return -1, err
	}
	defer program.Close()
	loaded, err := runtimes.Loaded(program)
	if err != nil {
		return -1, fmt.Errorf("reading %s: %w", path, err)
	}
	return script.Seal("brig", loaded, 0o111)
}
