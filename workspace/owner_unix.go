//go:build unix

package workspace

import (
	"io/fs"
	"os"
	"syscall"
)

// ownLike gives name the owner and the group of model.
func ownLike(root *os.Root, name string, model fs.FileInfo) error {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	has, _ := info.Sys().(*syscall.Stat_t)
	want, _ := model.Sys().(*syscall.Stat_t)
	if has.Uid == want.Uid && has.Gid == want.Gid {
		return nil
	}
	return root.Lchown(name, int(want.Uid), int(want.Gid))
}
