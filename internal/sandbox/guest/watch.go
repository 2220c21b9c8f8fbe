package guest

import (
	"context"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// maxEventPathBytes is more than a path that Linux takes, and a name in it.
const maxEventPathBytes = 8 << 10

// Watch has the agent follow a directory.
func (b *Box) Watch(ctx context.Context, path string, recursive bool) (func() (brig.FileEvent, error), error) {
	c, err := b.call(ctx, wire.Request{Op: wire.Watch, Path: path, Recursive: recursive}, b.filePatience())
	if err != nil {
		return nil, err
	}
	if _, err := c.receive(); err != nil {
		c.close()
		return nil, err
	}
	c.patience = 0
	var reply wire.Reply
	return func() (brig.FileEvent, error) {
		if len(reply.Events) == 0 && err == nil {
			if reply, err = c.receive(); err == nil && (len(reply.Events) == 0 || slices.ContainsFunc(reply.Events, implausibleEvent)) {
				err = b.end(wire.ErrMalformed)
			}
		}
		if err != nil {
			return brig.FileEvent{}, err
		}
		event := reply.Events[0]
		reply.Events = reply.Events[1:]
		return event, nil
	}, nil
}

func implausibleEvent(e brig.FileEvent) bool {
	switch e.Kind {
	case brig.FileOverflow:
		return e.Path != ""
	case brig.FileCreated, brig.FileWritten, brig.FileRemoved, brig.FileRenamed, brig.FileChmod:
		return len(e.Path) > maxEventPathBytes || slices.ContainsFunc(strings.Split(e.Path, "/"), func(name string) bool { return !isName(name) })
	}
	return true
}
