package engine

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/sealed"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// Watch counts as a call until it ends.
func (s *session) Watch(ctx context.Context, name string, recursive bool) (_ brig.Watcher, err error) {
	if !s.provider.Capabilities().Linux {
		return nil, s.lacks("cannot watch a directory")
	}
	w := &watcher{session: s}
	ctx, w.end = context.WithCancel(ctx)
	if w.call, err = s.enterFile(ctx, name, false); err != nil {
		w.end()
		return nil, err
	}
	context.AfterFunc(w.call.ctx, w.call.leave)
	if w.next, err = w.call.box.Watch(w.call.ctx, w.call.path, recursive); err == nil {
		return w, nil
	}
	defer w.end()
	if errors.Is(err, provider.ErrTooMany) {
		return nil, fault.Hint(fault.Refuse(brig.ErrAtCapacity, "%w", err), "close some")
	}
	return nil, fault.Before(s.fileError(w.call, err))
}

type watcher struct {
	sealed.Type
	session *session
	call    fileCall
	next    func() (brig.FileEvent, error)
	end     context.CancelFunc
	err     error
}

func (w *watcher) Next() (brig.FileEvent, error) {
	for w.err == nil {
		switch event, err := w.next(); {
		case errors.Is(err, fs.ErrNotExist):
			w.err = fault.New(brig.ErrNotFound, "the watched directory %q has been removed or renamed", w.call.path)
		case err != nil:
			w.err = w.session.fileError(w.call, err)
		case !strings.HasPrefix(path.Base(event.Path), hiddenPrefix):
			return event, nil
		}
	}
	w.end()
	return brig.FileEvent{}, w.err
}

func (w *watcher) Close() error {
	w.end()
	return nil
}
