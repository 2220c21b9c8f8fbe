package e2bapi

import (
	"context"
	"crypto/rand"
	"maps"
	"path"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/e2b/envd"
)

const (
	maxWatchers = 32
	// maxUnread and maxUnreadBytes bound the events that wait for a caller.
	maxUnread, maxUnreadBytes = 4096, 256 << 10
	// settleTime lets the events of a write that has just returned arrive, since they travel apart from its answer.
	settleTime = 50 * time.Millisecond
)

var eventTypes = map[brig.FileEventKind]string{
	brig.FileCreated: "EVENT_TYPE_CREATE", brig.FileWritten: "EVENT_TYPE_WRITE", brig.FileRemoved: "EVENT_TYPE_REMOVE",
	brig.FileRenamed: "EVENT_TYPE_RENAME", brig.FileChmod: "EVENT_TYPE_CHMOD",
}

type watchRequest struct {
	Path      string `json:"path"`
	Recursive bool   `json:"recursive"`
	Entries   bool   `json:"includeEntry"`
	// NetworkMounts changes nothing: a sandbox has none.
	NetworkMounts bool `json:"allowNetworkMounts"`
}

// A watcher holds a directory's events until they are taken. Its sandbox's lock guards unread, size and err.
type watcher struct {
	watchRequest
	id   string
	stop func()
	// news has a value after each change to what follows.
	news   chan struct{}
	unread []brig.FileEvent
	size   int
	err    error
}

// startWatcher returns one that lasts until it is stopped, or its sandbox pauses or ends.
func (s *sandbox) startWatcher(in watchRequest) (*watcher, error) {
	ctx, cancel := context.WithCancel(s.own)
	w := &watcher{watchRequest: in, id: rand.Text(), news: make(chan struct{}, 1)}
	w.stop = func() {
		cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watchers, w.id)
	}
	s.mu.Lock()
	s.watchers[w.id] = w
	full := len(s.watchers) > maxWatchers
	s.mu.Unlock()
	if full {
		w.stop()
		return nil, fault.Refuse(brig.ErrAtCapacity, "a sandbox may have %d watchers: stop one", maxWatchers)
	}
	source, err := s.Watch(ctx, s.Place.actual(in.Path), in.Recursive)
	if err != nil {
		w.stop()
		return nil, err
	}
	go func() {
		defer source.Close()
		for s.hold(w, source) {
			continue
		}
	}()
	return w, nil
}

// hold waits for one event, and reports whether more may follow. E2B has no event that says some were lost.
func (s *sandbox) hold(w *watcher, source brig.Watcher) bool {
	e, err := source.Next()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && (e.Kind == brig.FileOverflow || len(w.unread) >= maxUnread || w.size > maxUnreadBytes) {
		err = fault.New(brig.ErrTooLarge, "events came faster than they were read: list the directory, and watch it again")
	}
	if w.err = err; err == nil && eventTypes[e.Kind] != "" {
		w.unread, w.size = append(w.unread, e), w.size+len(e.Path)
	}
	select {
	case w.news <- struct{}{}:
	default:
	}
	return err == nil
}

// take returns the unread events, and what ended the watch after them.
func (s *sandbox) take(ctx context.Context, w *watcher) ([]object, error) {
	s.mu.Lock()
	unread, err := w.unread, w.err
	w.unread, w.size = nil, 0
	s.mu.Unlock()
	events := []object{}
	for _, e := range unread {
		event, name := object{"name": e.Path, "type": eventTypes[e.Kind]}, path.Join(s.Place.shown(w.Path), e.Path)
		events = append(events, event)
		created := e.Kind == brig.FileCreated && !e.Directory
		if err != nil || !created && (!w.Entries || e.Kind == brig.FileRemoved || e.Kind == brig.FileRenamed) {
			continue
		}
		info, gone := s.Stat(ctx, s.Place.actual(name))
		if gone != nil {
			continue
		}
		if w.Entries {
			event["entry"] = s.entry(ctx, name, *info)
		}
		// An upload appears whole, where at E2B it is created and then written.
		if created && info.Type == brig.RegularFile && info.Size > 0 {
			written := maps.Clone(event)
			written["type"] = eventTypes[brig.FileWritten]
			events = append(events, written)
		}
	}
	return events, err
}

func watchDir(c *server.Call, s *sandbox) (any, error) {
	out := newStream(c)
	var in watchRequest
	if err := out.request(s, &in); err != nil {
		return nil, out.end(err)
	}
	w, err := s.startWatcher(in)
	if err != nil {
		return nil, out.end(s.blame(err))
	}
	defer w.stop()
	for messages := envd.Envelope(object{"start": object{}}); ; {
		if failed := flushed(c.Writer, messages); failed != nil {
			return nil, failed
		} else if err != nil {
			return nil, out.end(s.blame(err))
		}
		select {
		case <-w.news:
			var events []object
			events, err = s.take(c.Context(), w)
			messages = nil
			for _, e := range events {
				messages = append(messages, envd.Envelope(object{"filesystem": e})...)
			}
		case <-time.After(keepaliveEvery):
			messages = envd.Envelope(object{"keepalive": object{}})
		case <-c.Context().Done():
			return nil, out.end(context.Cause(c.Context()))
		}
	}
}

func createWatcher(_ *server.Call, s *sandbox, in watchRequest) (any, error) {
	w, err := s.startWatcher(in)
	if err != nil {
		return nil, err
	}
	return object{"watcherId": w.id}, nil
}

type watcherRequest struct {
	ID string `json:"watcherId"`
}

func (s *sandbox) watcher(id string) (*watcher, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.watchers[id]; w != nil {
		return w, nil
	}
	return nil, fault.Refuse(brig.ErrNotFound, "the sandbox has no such watcher: watch the directory again")
}

func watcherEvents(c *server.Call, s *sandbox, in watcherRequest) (any, error) {
	w, err := s.watcher(in.ID)
	if err != nil {
		return nil, err
	}
	time.Sleep(settleTime)
	events, err := s.take(c.Context(), w)
	if len(events) > 0 { // the next call has the error
		err = nil
	}
	return object{"events": events}, err
}

func removeWatcher(_ *server.Call, s *sandbox, in watcherRequest) (any, error) {
	w, err := s.watcher(in.ID)
	if err == nil {
		w.stop()
	}
	return object{}, err
}
