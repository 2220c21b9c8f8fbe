package receiptlog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/receipt"
)

const (
	// signDelay is how long a receipt waits for a checkpoint, which covers all that came meanwhile.
	signDelay = time.Second
	// retryDelay follows a checkpoint that could not be stored, as on a full disk.
	retryDelay = 5 * time.Second
)

// owe arranges for a checkpoint. With none owed there is no timer, so an idle log costs nothing.
func (l *Log) owe(delay time.Duration) {
	if l.due == nil {
		l.due = time.AfterFunc(delay, func() { _ = l.sign() })
	}
}

// sign stores a checkpoint if one is owed. Appends do not wait for its syncs.
func (l *Log) sign() (err error) {
	l.signing.Lock()
	defer l.signing.Unlock()
	l.mu.Lock()
	if l.due == nil {
		l.mu.Unlock()
		return nil
	}
	if err = l.enter(); err == nil {
		unlock(l.hashes)
	}
	c := receipt.Checkpoint{Origin: l.origin, Size: l.edge.size, Root: l.edge.root()}
	retired, lines, hashes := l.retired, l.lines, l.hashes
	l.due.Stop()
	l.due, l.retired = nil, nil
	l.mu.Unlock()

	// A checkpoint must not promise what a power cut could take back.
	for _, f := range retired {
		err = errors.Join(err, f.Sync(), f.Close())
	}
	if err = errors.Join(err, lines.Sync(), hashes.Sync()); err == nil {
		err = l.store(c)
	}
	if err == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.owe(retryDelay)
	}
	return fmt.Errorf("signing the log of receipts: %w", err)
}

// store leaves a later checkpoint of another process's in place.
func (l *Log) store(c receipt.Checkpoint) error {
	signed, err := l.key.SignNote(c.Origin, c.String())
	if err != nil {
		return err
	}
	turn := flock.New(l.path(lockName))
	if err := turn.Lock(); err != nil {
		return err
	}
	defer turn.Close()
	if last, err := l.stored(); err == nil && last != nil && last.Size > c.Size {
		return nil
	}
	drafts, _ := fs.Glob(os.DirFS(l.dir), ".new-*") // of a writer that was killed
	for _, name := range drafts {
		os.Remove(l.path(name))
	}
	return home.WriteFile(l.path(checkpointName), signed)
}

// Checkpoint returns the last one that was signed, or "".
func (l *Log) Checkpoint() string {
	text, _ := os.ReadFile(l.path(checkpointName))
	return string(text)
}
