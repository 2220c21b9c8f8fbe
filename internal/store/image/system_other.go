//go:build !linux

package image

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Only Linux makes layers and runs them. Elsewhere the store can be listed and emptied.

func lockShared(dir string) (*os.File, error) { return os.Open(dir) }

func tryLockAlone(dir string) (*os.File, error) {
	if filepath.Base(filepath.Dir(dir)) == workDir {
		return nil, errors.ErrUnsupported
	}
	_, err := os.Stat(dir)
	return nil, err
}

func unlock(f *os.File)                  { f.Close() }
func tryAbilities(string) abilities      { return abilities{} }
func isOpaque(string) bool               { return false }
func ownerOf(fs.FileInfo) (uid, gid int) { return 0, 0 }
func inodeOf(fs.FileInfo) uint64         { return 0 }
func flush(string) error                 { return nil }
