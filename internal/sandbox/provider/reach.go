package provider

import (
	"context"
	"errors"
	"io"

	"github.com/brig-sandbox/brig"
)

// Errors about ports and watches.
var (
	ErrPortClosed = errors.New("nothing listens there")
	// ErrTooMany is for a box that has as many connections, or watches, as it may.
	ErrTooMany = errors.New("too many are open")
)

// A Reacher lets the caller follow what goes on in a kept box.
type Reacher interface {
	// Dial connects to a port on which the code listens, and never to a grant or a door. The stream holds the
	// frames of package tunnel, and outlasts ctx.
	Dial(ctx context.Context, port int) (io.ReadWriteCloser, error)
	// Watch reports a directory's events until ctx ends, which it must. Once the directory has gone, next's error
	// wraps fs.ErrNotExist.
	Watch(ctx context.Context, path string, recursive bool) (next func() (brig.FileEvent, error), err error)
}

// NoReach is embedded in a box that is never kept, or has no Linux.
type NoReach struct{}

func (NoReach) Dial(context.Context, int) (io.ReadWriteCloser, error) {
	return nil, errors.ErrUnsupported
}

func (NoReach) Watch(context.Context, string, bool) (func() (brig.FileEvent, error), error) {
	return nil, errors.ErrUnsupported
}
