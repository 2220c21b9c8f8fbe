package fleet

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// subscribe tries again where start, which makes a consumer, gets no answer. For minutes after a cluster has lost a
// server, it goes on giving consumers to that one. What start returns lives until ctx ends, or is given to drop.
func subscribe[T any](ctx context.Context, start func(context.Context) (T, error), drop func(T)) (T, error) {
	for wait := 250 * time.Millisecond; ; wait += wait / 4 {
		attempt, abandon := context.WithCancel(ctx)
		timer := time.AfterFunc(wait, abandon)
		made, err := start(attempt)
		if timer.Stop() || err != nil && ctx.Err() != nil {
			return made, err
		} else if err == nil {
			drop(made)
		}
	}
}

// read repeats a question that gets no answer, as one does that is asked during an election.
func read[T any](ctx context.Context, question func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return subscribe(ctx, question, func(T) {})
}

// A watcher gives the entries that are there, then nil, and then the changes.
type watcher[E comparable] interface {
	Updates() <-chan E
	Stop() error
}

var errWatchSilent = errors.New("the watch fell silent")

// list returns the entries that are there, and fails unless it has seen them all. It begins again where they stop
// coming, as when the server that sent them is lost: its caller may hold a lock that others wait for.
func list[E comparable](ctx context.Context, start func(context.Context) (watcher[E], error)) ([]E, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	stop := func(w watcher[E]) {
		_ = w.Stop()
		for range w.Updates() { //nolint:revive // the watcher ends only once these are taken
		}
	}
	for patience := time.Second; ; patience *= 2 {
		w, err := subscribe(ctx, start, func(late watcher[E]) { go stop(late) })
		if err != nil {
			return nil, fromJetStream(err)
		}
		entries, err := drain(ctx, w, patience)
		go stop(w)
		if !errors.Is(err, errWatchSilent) {
			return entries, fromJetStream(err)
		}
	}
}

func drain[E comparable](ctx context.Context, w watcher[E], patience time.Duration) (entries []E, err error) {
	var end E
	silence := time.NewTimer(patience)
	defer silence.Stop()
	for ; ; silence.Reset(patience) {
		select {
		case entry, open := <-w.Updates():
			if !open {
				return nil, cmp.Or(context.Cause(ctx), nats.ErrConnectionClosed)
			} else if entry == end {
				return entries, nil
			}
			entries = append(entries, entry)
		case <-silence.C:
			return nil, errWatchSilent
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// watch visits a bucket's entries that match.
func watch(ctx context.Context, bucket jetstream.KeyValue, keys string, visit func(jetstream.KeyValueEntry), options ...jetstream.WatchOpt) error {
	entries, err := list(ctx, func(ctx context.Context) (watcher[jetstream.KeyValueEntry], error) {
		return bucket.Watch(ctx, keys, options...)
	})
	for _, e := range entries {
		visit(e)
	}
	return err
}
