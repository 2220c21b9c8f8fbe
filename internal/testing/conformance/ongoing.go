package conformance

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig"
)

// A Watcher holds live output, and can be read while the run goes on.
type Watcher struct {
	mu   sync.Mutex
	text strings.Builder
}

func (w *Watcher) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.Write(p)
}

func (w *Watcher) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.String()
}

// A Background is a run that goes on while its case does something else.
type Background struct {
	Stdout Watcher
	Cancel context.CancelFunc

	t    *T
	done chan struct{}
	res  *brig.Result
	err  error
}

// Begin starts a run. It is cancelled when the case ends.
func (t *T) Begin(req brig.Request) *Background {
	ctx, cancel := context.WithCancel(t.Ctx())
	b := &Background{Cancel: cancel, t: t, done: make(chan struct{})}
	req.Live.Stdout = &b.Stdout
	go func() {
		defer close(b.done)
		b.res, b.err = t.Try(ctx, req)
	}()
	t.Cleanup(func() { cancel(); <-b.done })
	return b
}

// Await returns once the program has printed the text, and requires that the run has not returned yet.
func (b *Background) Await(text string) {
	b.t.Helper()
	b.t.Eventually(fmt.Sprintf("the program prints %q", text), func() bool {
		select {
		case <-b.done:
			b.t.Check(b.err)
			b.t.Fatalf("the run ended while %q was awaited: %s", text, Describe(b.res))
		default:
		}
		return strings.Contains(b.Stdout.String(), text)
	})
}

// Wait returns what the run returned.
func (b *Background) Wait() (*brig.Result, error) {
	<-b.done
	return b.res, b.err
}
