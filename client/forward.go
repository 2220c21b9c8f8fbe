package client

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"

	"github.com/brig-sandbox/brig"
)

// Forward carries each connection that a listener accepts to a port of a session, which may be any Runner's.
// Whoever can reach the listener can use the port, so bind it to 127.0.0.1 unless that is meant.
//
// A connection that the port refuses is closed. Forward returns when ctx ends, or when a connection finds that the
// session has ended or cannot have ports. It closes the listener and the connections.
func Forward(ctx context.Context, session brig.Session, listener net.Listener, port int) error {
	var carrying sync.WaitGroup
	defer carrying.Wait()
	ctx, end := context.WithCancelCause(ctx)
	context.AfterFunc(ctx, func() { listener.Close() })
	defer listener.Close()
	for {
		near, err := listener.Accept()
		if err != nil {
			end(err)
			return context.Cause(ctx)
		}
		carrying.Go(func() {
			defer near.Close()
			far, err := session.Dial(ctx, port)
			if err == nil {
				join(ctx, near, far)
			}
			for _, lasting := range []error{brig.ErrNotFound, brig.ErrUnsupported, brig.ErrUnauthenticated, brig.ErrInvalidRequest} {
				if errors.Is(err, lasting) {
					end(err)
				}
			}
		})
	}
}

func join(ctx context.Context, near, far net.Conn) {
	defer far.Close()
	cut := func() {
		if tcp, ok := near.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // so that what was cut does not look whole
		}
		near.Close()
		far.Close()
	}
	defer context.AfterFunc(ctx, cut)()
	var upward sync.WaitGroup
	defer upward.Wait()
	upward.Go(func() {
		// A server that has stopped reading may still have an answer on its way.
		if _, err := io.Copy(far, near); err == nil {
			closeWrite(far)
		} else if _, ofNear := errors.AsType[syscall.Errno](err); ofNear {
			cut()
		}
	})
	if _, err := io.Copy(near, far); err == nil {
		closeWrite(near)
	} else {
		cut()
	}
}

func closeWrite(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // the other direction meets the same failure
	} else {
		conn.Close()
	}
}
