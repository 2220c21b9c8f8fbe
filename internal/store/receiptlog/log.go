// Package receiptlog keeps the log of receipts: a file with one on each line, and beside it a Merkle tree of them with
// a signed checkpoint. The lines may be rotated, and the tree goes on. Several processes may share both.
package receiptlog

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/store/keys"
	"github.com/brig-sandbox/brig/receipt"
)

// TreeOf returns where a log's tree is by default.
func TreeOf(log string) string { return log + ".tree" }

// A Log is safe for concurrent use.
type Log struct {
	name, dir string
	key       *keys.Key

	// signing is held, before mu, for all of a checkpoint.
	signing sync.Mutex

	mu    sync.Mutex
	lines *lineFile
	// hashes is nil where the log is not a regular file. Its lock orders the processes' appends.
	hashes   *os.File
	identity os.FileInfo
	origin   string
	// edge only grows, so that whatever becomes of the files, this process signs nothing that leaves out what it has seen.
	edge edge
	// retired are files that were renamed away. The next checkpoint syncs and closes them.
	retired []*os.File
	// due is set while a checkpoint is owed.
	due    *time.Timer
	closed bool
	// failing is set from an append that failed until Ready finds that the next could work.
	failing atomic.Bool
}

// Open opens a log and its tree, which is by default beside it. A log with no tree gets one of the receipts that it has.
func Open(name, tree string, key *keys.Key) (_ *Log, err error) {
	l := &Log{name: name, dir: cmp.Or(tree, TreeOf(name)), key: key}
	if l.lines, err = openLines(name); err != nil {
		return nil, err
	}
	// /dev/stdout is a stream, wherever it leads just now.
	if stream := !l.lines.identity.Mode().IsRegular() || strings.HasPrefix(name, "/dev/std") || strings.HasPrefix(name, "/dev/fd/"); stream {
		return l, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.openTree(); err != nil {
		return nil, errors.Join(err, l.lines.Close())
	}
	return l, nil
}

func (l *Log) path(name string) string { return filepath.Join(l.dir, name) }

// ErrAltered is in the error for a tree that has lost what it had.
var ErrAltered = errors.New("the tree does not continue what was signed before")

func (l *Log) openTree() (err error) {
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(l.path(hashesName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() {
		if unlock(f); err != nil {
			err = fmt.Errorf("%s: %w", l.dir, err)
			f.Close()
		}
	}()
	if err := lock(f); err != nil {
		return err
	}
	signed, err := l.stored()
	if err != nil {
		return err
	}
	origin, err := readOrigin(f)
	if errors.Is(err, errNoHeader) && signed == nil {
		origin, err = l.plant(f)
	} else if errors.Is(err, errNoHeader) {
		err = ErrAltered
	}
	if err != nil {
		return err
	}
	identity, err := f.Stat()
	if err != nil {
		return err
	}
	var e edge
	if origin == l.origin {
		e = l.edge
	} else if signed != nil {
		if signed.Origin != origin || signed.Size > leavesIn(identity.Size()) {
			return ErrAltered
		}
		if e, err = readEdge(f, signed.Size); err != nil || e.root() != signed.Root {
			return cmp.Or(err, ErrAltered)
		}
	}
	if l.hashes != nil {
		l.retired = append(l.retired, l.hashes)
	}
	l.hashes, l.identity, l.origin, l.edge = f, identity, origin, e
	if leavesIn(identity.Size()) > e.size { // a crash, or a new tree, left receipts unsigned
		l.owe(signDelay)
	}
	return nil
}

// stored returns the last checkpoint, if there is one. Its key may be one that was since revoked.
func (l *Log) stored() (*receipt.Checkpoint, error) {
	text, err := os.ReadFile(l.path(checkpointName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	c, err := receipt.ParseCheckpoint(text)
	if err != nil {
		return nil, fmt.Errorf("%w: its checkpoint cannot be read", ErrAltered)
	}
	return c, nil
}

// plant begins a tree with the receipts that the log has.
func (l *Log) plant(hashes *os.File) (origin string, err error) {
	log, err := os.Open(l.name)
	if errors.Is(err, fs.ErrNotExist) { // it was moved away with the old tree
		log, err = os.Open(os.DevNull)
	}
	if err != nil {
		return "", err
	}
	defer log.Close()
	if err := hashes.Truncate(0); err != nil {
		return "", err
	}
	var e edge
	out := bufio.NewWriter(io.NewOffsetWriter(hashes, headerSize))
	err = eachLine(log, func(_ int, _ []byte, r *brig.Receipt) (err error) {
		if r != nil {
			_, err = out.Write(e.add(tlog.RecordHash(r.Payload)))
		}
		return err
	})
	if err = cmp.Or(err, out.Flush(), hashes.Sync()); err != nil {
		return "", err
	}
	origin = originPrefix + strings.ToLower(rand.Text()[:26])
	_, err = hashes.WriteAt(header(origin), 0)
	return origin, err
}

// enter locks the tree that has the name now, and takes in the leaves that other processes have added.
func (l *Log) enter() error {
	for {
		if err := lock(l.hashes); err != nil {
			return err
		}
		now, err := os.Stat(l.path(hashesName))
		if err == nil && os.SameFile(now, l.identity) {
			if err = l.catchUp(now.Size()); err != nil {
				unlock(l.hashes)
			}
			return err
		}
		unlock(l.hashes)
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			err = l.openTree()
		}
		if err != nil {
			return err
		}
	}
}

func (l *Log) catchUp(bytes int64) error {
	switch end := endOf(l.edge.size); {
	case bytes == end:
		return nil
	case bytes < end:
		return fmt.Errorf("%s: %w", l.dir, ErrAltered)
	}
	size := leavesIn(bytes)
	for leaves := readLeaves(l.hashes, l.edge.size, size); l.edge.size < size; {
		leaf, err := leaves.read()
		if err != nil {
			return err
		}
		l.edge.add(leaf)
	}
	return nil
}

// followLines opens the log again if it was renamed, and returns its size.
func (l *Log) followLines() (int64, error) {
	if now, err := os.Stat(l.name); err == nil && os.SameFile(now, l.lines.identity) {
		return now.Size(), nil
	}
	next, err := openLines(l.name)
	if err != nil {
		return 0, err
	}
	l.retired, l.lines = append(l.retired, l.lines.File), next
	return next.identity.Size(), nil
}

// Append adds a receipt to the log and the tree, or to neither.
func (l *Log) Append(r *brig.Receipt) (err error) {
	defer func() {
		if err != nil {
			l.failing.Store(true)
		}
	}()
	line, err := json.Marshal(r)
	if err != nil {
		return err
	}
	line, leaf := append(line, '\n'), tlog.RecordHash(r.Payload)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed:
		return os.ErrClosed
	case l.hashes == nil:
		_, err := l.lines.Write(line)
		return err
	}
	if err := l.enter(); err != nil {
		return err
	}
	defer unlock(l.hashes)
	// The line goes first. After a crash between the two, a line with no leaf is harmless, and a leaf with no line
	// would look like a removal.
	size, err := l.followLines()
	if err == nil {
		err = l.lines.add(line, size)
	}
	if err != nil {
		return err
	}
	grown := l.edge
	if _, err := l.hashes.WriteAt(grown.add(leaf), endOf(l.edge.size)); err != nil {
		l.lines.takeBack(size)
		return err
	}
	l.edge = grown
	l.owe(signDelay)
	return nil
}

// Ready fails while appends do, so that code does not go on running with no receipt. It tries the room for one with a
// blank line, and with hashes that are a byte short of a leaf's, which readers ignore.
func (l *Log) Ready() error {
	if !l.failing.Load() {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hashes == nil || l.closed {
		return nil
	}
	if err := l.enter(); err != nil {
		return err
	}
	defer unlock(l.hashes)
	size, err := l.followLines()
	if err == nil {
		err = l.lines.add(append(bytes.Repeat([]byte{' '}, 16<<10), '\n'), size)
	}
	if err != nil {
		return err
	}
	l.lines.takeBack(size)
	_, err = l.hashes.WriteAt(make([]byte, endOf(l.edge.size+1)-endOf(l.edge.size)-1), endOf(l.edge.size))
	l.failing.Store(err != nil)
	return err
}

// Close signs what is unsigned.
func (l *Log) Close() error {
	l.mu.Lock()
	was := l.closed
	l.closed = true
	l.mu.Unlock()
	if was {
		return nil
	}
	err := l.sign()
	for _, f := range append(l.retired, l.hashes) {
		f.Close()
	}
	return errors.Join(err, l.lines.Close())
}
