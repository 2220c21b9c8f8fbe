//go:build amd64 || arm64

package census

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// tmpfsBytes includes files that no longer have a name, and extended attributes, which count as inodes.
func tmpfsBytes(dirs []int) (bytes int64) {
	for _, dir := range dirs {
		var fs unix.Statfs_t
		if unix.Fstatfs(dir, &fs) == nil {
			bytes += int64(fs.Blocks-fs.Bfree)*fs.Bsize + int64(fs.Files-fs.Ffree)*nodeBytes
		}
	}
	return bytes
}

// IPCFiles list the System V objects of the namespace in which they were opened.
var IPCFiles = []string{"sysvipc/shm", "sysvipc/msg", "sysvipc/sem"}

// ipcWeights are the bytes for each unit in a column of the IPCFiles. A message's text is rounded up to a
// power of two, and a semaphore takes a cache line, and two bytes in each process that may undo it.
var ipcWeights = map[string]int64{"rss": 1, "swap": 1, "cbytes": 2, "qnum": 128, "nsems": 64 + 2*256}

func ipcBytes(files []int) (bytes int64) {
	var buffer [4 << 10]byte
	for _, fd := range files {
		var text strings.Builder
		for {
			n, _ := unix.Pread(fd, buffer[:], int64(text.Len()))
			if n <= 0 {
				break
			}
			text.Write(buffer[:n])
		}
		bytes += weigh(text.String())
	}
	return bytes
}

func weigh(table string) (bytes int64) {
	heading, rows, _ := strings.Cut(table, "\n")
	columns := strings.Fields(heading)
	for row := range strings.Lines(rows) {
		bytes += 2 * nodeBytes
		for i, field := range strings.Fields(row) {
			if n, err := strconv.ParseUint(field, 10, 48); err == nil && i < len(columns) {
				bytes += int64(n) * ipcWeights[columns[i]]
			}
		}
	}
	return bytes
}
