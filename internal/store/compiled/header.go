package compiled

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	// mostHeaders is small because each takes over 100 MiB.
	mostHeaders = 3
	// firstTurn is the compilation at which a header is first worth its cost, which is about that of two more.
	firstTurn = 3
	stampFile = "stamp"
)

// A Header is the place of one precompiled header.
type Header struct {
	// Dir is for a compiler's include path, and File is the header's name in it.
	Dir, File string
}

// Header returns the place of a header, which may not exist.
func (s Store) Header(key Key, file string) Header {
	return Header{filepath.Join(s.Dir, "v1", "headers", hex.EncodeToString(key[:])), file}
}

// Ready reports whether the header is there as it was written. Reading it through would cost much of what it saves.
func (h Header) Ready() bool {
	written, err := os.ReadFile(filepath.Join(h.Dir, stampFile))
	if err != nil || len(written) == 0 || string(written) != h.stamp() {
		return false
	}
	touch(h.Dir)
	return true
}

func (h Header) stamp() string {
	info, err := os.Stat(filepath.Join(h.Dir, h.File))
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}

// Want counts a compilation that lacked the header, and reports whether that one should make it. The turn
// comes to one process, and ever more seldom, so little is spent on a header that cannot be made.
func (h Header) Want() bool {
	_ = os.MkdirAll(filepath.Dir(h.Dir), 0o700)
	f, err := os.OpenFile(h.Dir+".wanted", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return false
	}
	defer f.Close()
	if _, err := f.Write([]byte{'.'}); err != nil {
		return false
	}
	count, _ := f.Seek(0, io.SeekCurrent)
	turn := int64(firstTurn)
	for turn < count {
		turn *= 3
	}
	return turn == count
}

// Put stores the header, and drops those that were used longest ago.
func (h Header) Put(content io.Reader) error {
	parent := filepath.Dir(h.Dir)
	defer trimHeaders(parent)
	dir, err := os.MkdirTemp(parent, ".new-*")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	draft := Header{dir, h.File}
	if err := draft.write(content); err != nil {
		return err
	}
	if !h.Ready() {
		_ = os.RemoveAll(h.Dir)
		err = os.Rename(dir, h.Dir)
	}
	if err == nil {
		_ = os.Remove(h.Dir + ".wanted")
	}
	return err
}

// write sets each mode itself, since a sandbox reads the header as another user whatever brig's umask is.
func (h Header) write(content io.Reader) error {
	name := filepath.Join(h.Dir, h.File)
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	f, err := os.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	err = errors.Join(err, f.Chmod(0o444), f.Sync(), f.Close())
	for dir := filepath.Dir(name); len(dir) >= len(h.Dir); dir = filepath.Dir(dir) {
		err = errors.Join(err, os.Chmod(dir, 0o755))
	}
	return errors.Join(err, os.WriteFile(filepath.Join(h.Dir, stampFile), []byte(h.stamp()), 0o600))
}

// trimHeaders also takes old counts, and the drafts of processes that died.
func trimHeaders(dir string) {
	headers := 0
	for _, info := range newestFirst(dir) {
		drop := time.Since(info.ModTime()) > time.Hour
		if !strings.Contains(info.Name(), ".") {
			headers++
			drop = headers > mostHeaders
		}
		if drop {
			_ = os.RemoveAll(filepath.Join(dir, info.Name()))
		}
	}
}
