package judge0

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/trace"
)

const (
	// lookAround is how soon a submission that another process has left is taken up.
	lookAround = 2 * time.Second
	// mostAttempts keeps a submission that brings its daemon down from doing so for ever.
	mostAttempts = 3

	callbackTries   = 3
	callbackTimeout = 5 * time.Second
)

// A queue orders the submissions that this process knows to be waiting. Each caller has a lane of its own, and
// the daemon shares its places among them.
type queue struct {
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	lanes map[string]*lane
	// known holds, for each that is in a lane, a channel that is closed when this process has done with it.
	known map[ref]chan struct{}
}

type lane struct {
	waiting []ref
	workers int
	// promised counts the submissions that are being stored.
	promised int
}

// Start takes up the submissions that were left waiting, and removes those that expire.
func (a *API) Start() {
	a.every(lookAround, func() { a.enqueue(a.store.pending()...) })
	a.every(min(a.store.keep/2, 5*time.Minute), a.store.sweep)
}

func (a *API) every(interval time.Duration, do func()) {
	a.queue.running.Go(func() {
		for do(); pause(a.queue.life, interval); {
			do()
		}
	})
}

// pause reports whether ctx lasted.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Close cuts short what is still running, and leaves it for the next start. Call it before the Runner is closed.
func (a *API) Close() {
	a.queue.mu.Lock()
	a.queue.end()
	a.queue.mu.Unlock()
	a.queue.running.Wait()
}

// lane needs mu.
func (q *queue) lane(folder string) *lane {
	if q.lanes[folder] == nil {
		q.lanes[folder] = &lane{}
	}
	return q.lanes[folder]
}

// accept stores submissions and queues them.
func (a *API) accept(ctx context.Context, list []*submission) ([]ref, error) {
	q, who := &a.queue, caller.Who(ctx)
	for _, s := range list {
		s.Trace = trace.From(ctx)
	}
	q.mu.Lock()
	l := q.lane(folderOf(who))
	l.promised += len(list)
	full := len(l.waiting)+l.promised > int(a.settings.Queue)
	q.mu.Unlock()
	defer func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		l.promised -= len(list)
	}()
	if full {
		return nil, fault.Hint(fault.Refuse(brig.ErrAtCapacity, "queue is full"), "a caller may have %d waiting: try later, or raise max_queue under [judge0]", a.settings.Queue)
	}
	refs, err := a.store.add(who, list)
	a.enqueue(refs...)
	return refs, err
}

func (a *API) enqueue(refs ...ref) {
	q := &a.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range refs {
		if q.known[r] != nil || a.stopping() {
			continue
		}
		l := q.lane(r.folder)
		q.known[r], l.waiting = make(chan struct{}), append(l.waiting, r)
		if l.workers < int(a.settings.Jobs) {
			l.workers++
			q.running.Go(func() { a.work(l) })
		}
	}
}

func (a *API) stopping() bool { return a.queue.life.Err() != nil || a.runner.Server.Draining() }

func (a *API) work(l *lane) {
	q := &a.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(l.waiting) > 0 && !a.stopping() {
		r := l.waiting[0]
		l.waiting = l.waiting[1:]
		q.mu.Unlock()
		if err := a.process(r); err != nil {
			a.runner.Server.Log().Error("submission left waiting", "error", err.Error())
		}
		q.mu.Lock()
		close(q.known[r])
		delete(q.known, r)
	}
	l.workers--
}

// await returns when the submission has run, here or elsewhere, or will not be run by this process.
func (a *API) await(ctx context.Context, r ref) error {
	for {
		a.queue.mu.Lock()
		done := a.queue.known[r]
		a.queue.mu.Unlock()
		if v, err := a.store.verdict(r); err != nil || v.Status > processing || a.stopping() && (v.Status == inQueue || done == nil) {
			return err
		}
		select {
		case <-done:
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// process does what is left to do for a submission. After an error it is still pending.
func (a *API) process(r ref) error {
	c, err := a.store.claim(r)
	if c == nil {
		return err
	}
	switch harmless, err := a.complete(r, c.attempts); {
	case errors.Is(err, errStopping):
		c.giveBack(harmless)
	case err != nil:
		c.giveBack(harmless)
		return err
	default:
		c.done()
	}
	return nil
}

// complete also reports whether another attempt could run nothing twice that reaches outside.
func (a *API) complete(r ref, attempts int64) (harmless bool, err error) {
	s, err := a.store.submission(r)
	if _, damaged := errors.AsType[*json.SyntaxError](err); damaged || errors.Is(err, fs.ErrNotExist) {
		return true, a.store.finish(r, &verdict{Status: internalError, Finished: time.Now(), Message: "The stored submission is damaged: send it again."})
	} else if err != nil {
		return true, err
	}
	ctx, leave, err := a.runner.Server.OnBehalf(trace.With(a.queue.life, s.Trace), caller.Identity{Name: s.Caller, ID: s.CallerID})
	if errors.Is(err, brig.ErrUnauthenticated) {
		return true, a.store.remove(r)
	} else if err != nil {
		return true, err
	}
	defer leave()
	v, err := a.store.verdict(r)
	if err != nil {
		return true, err
	}
	if v.Status <= processing {
		t := trial{api: a, submission: s}
		if v, err = t.judge(ctx, attempts); err != nil {
			return !s.Network || !t.ran, err
		}
		if err := a.store.finish(r, v); err != nil {
			return false, err
		}
		attrs := []slog.Attr{slog.String("caller", s.Caller), slog.String("status", v.Status.String()), slog.String("record_sha256", t.record)}
		a.runner.Server.Log().LogAttrs(ctx, slog.LevelInfo, "submission", trace.Attach(ctx, attrs)...)
	}
	return true, a.callBack(ctx, r, s, v)
}

// callBack fails only if the daemon stops first.
func (a *API) callBack(ctx context.Context, r ref, s *submission, v *verdict) error {
	if s.Callback == "" || a.callbacks == nil {
		return nil
	}
	shown, _ := view{defaultFields(), true}.of(r, nil, v) // base64 can show anything
	body, _ := json.Marshal(shown)
	var status int
	var err error
	for try := range callbackTries {
		if !pause(ctx, time.Duration(try)*time.Second) || ctx.Err() != nil {
			return errStopping
		}
		if status, err = a.put(ctx, s.Callback, body); err == nil && status < http.StatusInternalServerError {
			break
		}
	}
	switch log := a.runner.Server.Log(); {
	case err != nil && ctx.Err() != nil:
		return errStopping
	case err != nil:
		log.Warn("callback failed", "caller", s.Caller, "error", err.Error())
	case status >= http.StatusMultipleChoices:
		log.Warn("callback failed", "caller", s.Caller, "status", status)
	}
	return nil
}

func (a *API) put(ctx context.Context, address string, body []byte) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, callbackTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, "PUT", address, bytes.NewReader(body))
	if err != nil {
		return 0, errors.New("the URL cannot be used")
	}
	req.Header.Set("Content-Type", "application/json")
	return a.callbacks.Send(req)
}
