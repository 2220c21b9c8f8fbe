package agent

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

const (
	// mostWatched bounds one watch's directories, and mostWatchedBytes their paths.
	mostWatched, mostWatchedBytes = 16384, 2 << 20
	// mostQueuedBytes bounds the events that wait for the host, each of which counts as its path and eventBytes.
	mostQueuedBytes, eventBytes = 512 << 10, 48
	// batchBytes keeps a reply within a frame, however its paths must be escaped.
	batchBytes = 32 << 10

	watchMask = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO | unix.IN_ATTRIB |
		unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK
)

var errTreeTooLarge = fmt.Errorf("it has more directories than one watch can follow, which is at most %d: %w", mostWatched, unix.EINVAL)

// A watch always empties the kernel's queue into its own, because gVisor's has no bound.
type watch struct {
	a         *agent
	fd        int
	root      string
	recursive bool
	// dirs maps inotify's descriptors to paths from the root, whose own is empty.
	dirs      map[int32]string
	pathBytes int

	mu          sync.Mutex
	queue       []brig.FileEvent
	queuedBytes int
	stirred     chan struct{}
}

// watch returns why it ended.
func (a *agent) watch(s io.ReadWriteCloser, root string, recursive bool) error {
	defer a.watches.Add(-1)
	if a.watches.Add(1) > wire.MaxWatches {
		return fmt.Errorf("the sandbox has %d watches: %w", wire.MaxWatches, unix.EMFILE)
	}
	w := &watch{a: a, root: root, recursive: recursive, dirs: map[int32]string{}, stirred: make(chan struct{}, 1)}
	var err error
	a.chore(func() { w.fd, err = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC) }) // so that it counts as the code's
	if err != nil {
		return fmt.Errorf("starting inotify: %w", err)
	}
	events := os.NewFile(uintptr(w.fd), "inotify")
	if err := w.add("", false); err != nil {
		events.Close()
		return err
	}
	ended := make(chan error, 1)
	go func() {
		defer events.Close()
		ended <- w.follow(events)
	}()
	go func() {
		closeWhenAbandoned(s)
		_ = events.SetReadDeadline(longAgo)
	}()
	_ = wire.Send(s, wire.Reply{}) // a stream that fails is soon abandoned
	for err == nil {
		select {
		case <-w.stirred:
		case err = <-ended:
		}
		for batch := w.take(); len(batch) > 0; batch = w.take() {
			_ = wire.Send(s, wire.Reply{Events: batch})
		}
	}
	return err
}

var longAgo = time.Unix(1, 0)

func (w *watch) follow(events *os.File) error {
	for buf := make([]byte, 16<<10); ; {
		n, err := events.Read(buf)
		if err != nil {
			return err
		}
		for rest := buf[:n]; len(rest) >= unix.SizeofInotifyEvent; {
			wd, mask, size := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:]), binary.NativeEndian.Uint32(rest[12:])
			name, _, _ := bytes.Cut(rest[unix.SizeofInotifyEvent:][:size], []byte{0})
			if err := w.handle(wd, mask, string(name)); err != nil {
				return err
			}
			rest = rest[unix.SizeofInotifyEvent+size:]
		}
	}
}

func (w *watch) handle(wd int32, mask uint32, name string) error {
	dir, known := w.dirs[wd]
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		return w.startOver()
	case !known:
		return nil
	case dir == "" && name == "" && mask&(unix.IN_DELETE_SELF|unix.IN_MOVE_SELF|unix.IN_IGNORED) != 0:
		return unix.ENOENT
	case mask&unix.IN_IGNORED != 0:
		w.forget(wd)
		return nil
	case name == "": // its parent reports that
		return nil
	}
	event := brig.FileEvent{Kind: kindOf(mask), Path: path.Join(dir, name), Directory: mask&unix.IN_ISDIR != 0}
	w.put(event)
	switch {
	case !event.Directory || !w.recursive:
	case event.Kind == brig.FileCreated:
		return w.add(event.Path, true)
	case event.Kind == brig.FileRenamed:
		for wd, dir := range w.dirs {
			if rest, ok := strings.CutPrefix(dir, event.Path); ok && (rest == "" || rest[0] == '/') {
				_, _ = unix.InotifyRmWatch(w.fd, uint32(wd))
				w.forget(wd)
			}
		}
	}
	return nil
}

func kindOf(mask uint32) brig.FileEventKind {
	switch {
	case mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		return brig.FileCreated
	case mask&unix.IN_MODIFY != 0:
		return brig.FileWritten
	case mask&unix.IN_DELETE != 0:
		return brig.FileRemoved
	case mask&unix.IN_MOVED_FROM != 0:
		return brig.FileRenamed
	}
	return brig.FileChmod
}

// startOver finds the directories again, since some may have come or moved unseen.
func (w *watch) startOver() error {
	before := w.dirs
	w.dirs, w.pathBytes = map[int32]string{}, 0
	err := w.add("", false)
	for wd := range before {
		if _, kept := w.dirs[wd]; !kept {
			_, _ = unix.InotifyRmWatch(w.fd, uint32(wd))
		}
	}
	w.put(brig.FileEvent{Kind: brig.FileOverflow})
	return err
}

func (w *watch) forget(wd int32) {
	w.pathBytes -= len(w.dirs[wd])
	delete(w.dirs, wd)
}

// add watches a directory, and if the watch is recursive, those beneath it. What a new one holds by then is
// reported as created.
func (w *watch) add(top string, isNew bool) error {
	for todo, todoBytes := []string{top}, len(top); len(todo) > 0; {
		dir := todo[len(todo)-1]
		todo, todoBytes = todo[:len(todo)-1], todoBytes-len(dir)
		var err error
		w.a.chore(func() {
			err = w.visit(dir, func(name string, isDir bool) bool {
				if isNew {
					w.put(brig.FileEvent{Kind: brig.FileCreated, Path: name, Directory: isDir})
				}
				if isDir {
					todo, todoBytes = append(todo, name), todoBytes+len(name)
				}
				return len(w.dirs)+len(todo) <= mostWatched && w.pathBytes+todoBytes <= mostWatchedBytes
			})
		})
		switch {
		case err == nil:
		case errors.Is(err, unix.ENOSPC), errors.Is(err, errTreeTooLarge):
			return errTreeTooLarge
		case dir == "":
			return err
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENOTDIR): // it has gone again, and its parent says so
		default: // what happens in it cannot be seen
			w.put(brig.FileEvent{Kind: brig.FileOverflow})
		}
	}
	return nil
}

// visit runs on the thread for files. Only the root may be a link.
func (w *watch) visit(dir string, found func(name string, isDir bool) (room bool)) error {
	name, mask := path.Join(w.root, dir), uint32(watchMask)
	if dir != "" {
		mask |= unix.IN_DONT_FOLLOW
	}
	if len(w.dirs) >= mostWatched || w.pathBytes > mostWatchedBytes {
		return errTreeTooLarge
	}
	wd, err := unix.InotifyAddWatch(w.fd, name, mask)
	if _, again := w.dirs[int32(wd)]; err != nil || again && w.dirs[int32(wd)] == dir {
		return err
	}
	w.forget(int32(wd))
	if w.dirs[int32(wd)], w.pathBytes = dir, w.pathBytes+len(dir); !w.recursive {
		return nil
	}
	f, err := os.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	for {
		entries, err := f.ReadDir(256)
		for _, entry := range entries {
			if !found(path.Join(dir, entry.Name()), entry.IsDir()) {
				return errTreeTooLarge
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// put drops an event that repeats the last. One that has no room becomes an overflow.
func (w *watch) put(event brig.FileEvent) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.queuedBytes >= mostQueuedBytes {
		event = brig.FileEvent{Kind: brig.FileOverflow}
	}
	if len(w.queue) > 0 && w.queue[len(w.queue)-1] == event {
		return
	}
	w.queue, w.queuedBytes = append(w.queue, event), w.queuedBytes+eventBytes+len(event.Path)
	select {
	case w.stirred <- struct{}{}:
	default:
	}
}

func (w *watch) take() []brig.FileEvent {
	w.mu.Lock()
	defer w.mu.Unlock()
	n, size := 0, 0
	for ; n < len(w.queue) && size < batchBytes; n++ {
		size += eventBytes + len(w.queue[n].Path)
	}
	batch := w.queue[:n:n]
	w.queue, w.queuedBytes = w.queue[n:], w.queuedBytes-size
	return batch
}
