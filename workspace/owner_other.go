//go:build !unix

package workspace

import (
	"io/fs"
	"os"
)

func ownLike(*os.Root, string, fs.FileInfo) error { return nil }
