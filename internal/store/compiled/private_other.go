//go:build !unix

package compiled

import "io/fs"

// isPrivate cannot tell here.
func isPrivate(fs.FileInfo) bool { return false }
