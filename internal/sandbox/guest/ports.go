package guest

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// Dial has the agent connect to a port.
func (b *Box) Dial(ctx context.Context, port int) (io.ReadWriteCloser, error) {
	c, err := b.call(ctx, wire.Request{Op: wire.Connect, Port: port}, b.filePatience())
	if err != nil {
		return nil, err
	}
	if _, err = c.receive(); err == nil && !c.unhook() {
		err = context.Cause(ctx)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return &dialed{stream: c.stream, box: b}, nil
}

// socketBytes is what a socket takes although nobody reads it.
const socketBytes = 4 << 10

type dialed struct {
	*stream
	box     *Box
	written atomic.Int64
}

func (d *dialed) Write(p []byte) (int, error) {
	d.written.Add(int64(len(p)))
	return d.stream.Write(p)
}

// Close also tells an agent that may be waiting to write to the port, and so would not see the stream end.
func (d *dialed) Close() error {
	err := d.stream.Close()
	if d.written.Swap(0) > socketBytes {
		go d.box.ask(context.Background(), wire.Request{Op: wire.Drop, ID: d.id}, d.box.filePatience()) //nolint:errcheck // it fails only with the box
	}
	return err
}
