package receiptlog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"os"
	"sort"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
)

// The files of a tree's directory.
const (
	hashesName     = "hashes"
	checkpointName = "checkpoint"
	lockName       = "lock"
)

// The file of hashes has a line with the version and the log's name, and then tlog's stored hashes in their order.
const (
	magic        = "brig-tree "
	version      = magic + "1 "
	originPrefix = "brig/receipts/"
	headerSize   = 64
)

// errNoHeader is of a file of hashes that was never finished: its header is written last.
var errNoHeader = errors.New("it has no header")

func header(origin string) []byte { return fmt.Appendf(nil, "%-*s\n", headerSize-1, version+origin) }

func readOrigin(hashes io.ReaderAt) (string, error) {
	head := make([]byte, headerSize)
	if _, err := hashes.ReadAt(head, 0); err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	origin, current := strings.CutPrefix(strings.TrimSpace(string(head)), version)
	switch {
	case bytes.Count(head, []byte{0}) == headerSize:
		return "", errNoHeader
	case current && strings.HasPrefix(origin, originPrefix) && bytes.Equal(head, header(origin)):
		return origin, nil
	case !current && bytes.HasPrefix(head, []byte(magic)):
		return "", errors.New("a later release wrote it: upgrade brig")
	}
	return "", errors.New("it is not a tree of receipts")
}

// endOf returns the size of a file of hashes with n leaves.
func endOf(n int64) int64 { return headerSize + tlog.StoredHashCount(n)*tlog.HashSize }

// leavesIn leaves out a leaf whose hashes a crash cut short.
func leavesIn(bytes int64) int64 {
	return int64(sort.Search(int(bytes/tlog.HashSize), func(n int) bool { return endOf(int64(n)+1) > bytes }))
}

// An edge is all of a tree that is needed to extend it or to hash it: the last whole subtree of each height.
type edge struct {
	size   int64
	hashes [64]tlog.Hash
}

// ReadHashes implements tlog.HashReader, for those two purposes alone.
func (e *edge) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		level, _ := tlog.SplitStoredHashIndex(index)
		hashes[i] = e.hashes[level]
	}
	return hashes, nil
}

// add returns what the file of hashes gains.
func (e *edge) add(leaf tlog.Hash) (stored []byte) {
	hashes, _ := tlog.StoredHashesForRecordHash(e.size, leaf, e) // it fails only where ReadHashes does
	copy(e.hashes[:], hashes)
	e.size++
	for _, h := range hashes {
		stored = append(stored, h[:]...)
	}
	return stored
}

func (e *edge) root() tlog.Hash {
	root, _ := tlog.TreeHash(e.size, e)
	return root
}

// readEdge reads the edge that the tree had at a size.
func readEdge(hashes *os.File, size int64) (e edge, err error) {
	e.size = size
	for level := 0; size>>level > 0 && err == nil; level++ {
		_, err = hashes.ReadAt(e.hashes[level][:], headerSize+tlog.StoredHashIndex(level, size>>level-1)*tlog.HashSize)
	}
	return e, err
}

// A leafReader reads leaves in order. It skips the hashes above them, which whoever uses it computes again.
type leafReader struct {
	in   *bufio.Reader
	next int64
}

func readLeaves(hashes io.ReaderAt, from, to int64) *leafReader {
	return &leafReader{bufio.NewReader(io.NewSectionReader(hashes, endOf(from), endOf(to)-endOf(from))), from}
}

func (r *leafReader) read() (leaf tlog.Hash, err error) {
	if _, err = io.ReadFull(r.in, leaf[:]); err == nil {
		r.next++
		_, err = r.in.Discard(bits.TrailingZeros64(uint64(r.next)) * tlog.HashSize)
	}
	return leaf, err
}
