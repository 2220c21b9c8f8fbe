package remote

import (
	"cmp"
	"context"
	"io"
	"strconv"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/sealed"
)

func (s *session) Watch(ctx context.Context, name string, recursive bool) (brig.Watcher, error) {
	w := &watcher{events: make(chan brig.FileEvent)}
	ctx, w.end = context.WithCancel(ctx)
	go w.follow(ctx, s.runner, s.fileCall("GET", "watch", name, "?recursive="+strconv.FormatBool(recursive)))
	if _, err := w.Next(); err != nil { // the first stands for the ready event
		return nil, err
	}
	return w, nil
}

type watcher struct {
	sealed.Type
	end    context.CancelFunc
	events chan brig.FileEvent
	// err is set before events is closed.
	err error
}

func (w *watcher) follow(ctx context.Context, link Link, call Call) {
	defer w.end()
	defer close(w.events)
	w.err = cmp.Or(Events(ctx, link, call, func(name string, data []byte) error {
		var event brig.FileEvent
		if name != wire.Ready && name != wire.Changed {
			return nil
		}
		if err := decode(data, &event); err != nil {
			return err
		}
		select {
		case w.events <- event:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}, new(any)), errCut(io.ErrUnexpectedEOF))
}

func (w *watcher) Next() (brig.FileEvent, error) {
	if event, ok := <-w.events; ok {
		return event, nil
	}
	return brig.FileEvent{}, w.err
}

func (w *watcher) Close() error {
	w.end()
	return nil
}
