package receiptlog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
	"github.com/brig-sandbox/brig/receipt"
)

// A Check compares a log's lines with its tree, and the tree with checkpoints. Its memory does not grow with the log,
// which may be in use. Errors that say that the log does not hold are receipt.ErrInvalid.
type Check struct {
	Findings
	keys   *receipt.Keys
	hashes *os.File
	// awaited is the leaf that the next line should have, unless matched is Size.
	leaves  *leafReader
	awaited tlog.Hash
	matched int64
	// stray is where the first line since the last match was.
	stray string
}

// Findings are what a log that passed has shown.
type Findings struct {
	Origin string `json:"origin"`
	// Size counts the tree's receipts. The lines have those from From on, and a checkpoint covers the first Signed.
	Size   int64 `json:"size"`
	From   int64 `json:"from"`
	Signed int64 `json:"signed"`
	// Kept counts the receipts that a checkpoint from elsewhere covers.
	Kept int64 `json:"kept"`
	// Outside counts receipts in the lines that are not in the tree from From on, and Torn the lines that a crash cut short.
	Outside int `json:"outside"`
	Torn    int `json:"torn"`
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", receipt.ErrInvalid, fmt.Sprintf(format, args...))
}

// OpenCheck checks a tree against its own checkpoint and those that were kept. Each group of kept ones must have one of
// this log, and may have those of a fleet's others. The lines of the first from receipts are not needed.
func OpenCheck(keys *receipt.Keys, tree string, kept [][]string, from int64) (_ *Check, err error) {
	// A writer goes from the lines to the hashes to the checkpoint, so this reads them the other way round.
	own, err := os.ReadFile(filepath.Join(tree, checkpointName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	c := &Check{keys: keys}
	if c.hashes, err = os.Open(filepath.Join(tree, hashesName)); errors.Is(err, fs.ErrNotExist) {
		return nil, invalid("%s has no tree, so nothing shows that the log is whole: name the tree with --tree", tree)
	} else if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	info, err := c.hashes.Stat()
	if err != nil {
		return nil, err
	}
	if c.Origin, err = readOrigin(c.hashes); err != nil {
		return nil, fmt.Errorf("%s: %w", c.hashes.Name(), err)
	}
	c.Size = leavesIn(info.Size())
	var all []*receipt.Checkpoint
	for _, group := range kept {
		ours, err := c.open(group)
		if err != nil {
			return nil, err
		}
		all = append(all, ours...)
	}
	for _, k := range all {
		c.Kept = max(c.Kept, k.Size)
	}
	if own != nil {
		ours, err := c.open([]string{string(own)})
		if err != nil {
			return nil, err
		}
		all = append(all, ours...)
	}
	if len(all) == 0 {
		return nil, invalid("%s has no checkpoint: brig signs one a second after the first receipt", tree)
	}
	if err := c.checkRoots(all); err != nil {
		return nil, err
	}
	c.From = min(from, c.Size)
	c.leaves, c.matched = readLeaves(c.hashes, c.From, c.Size), c.From
	return c, c.await()
}

func (c *Check) open(group []string) (ours []*receipt.Checkpoint, err error) {
	for _, signed := range group {
		k, err := receipt.ParseCheckpoint([]byte(signed))
		if err == nil && k.Origin == c.Origin {
			k, err = c.keys.OpenCheckpoint([]byte(signed))
			ours = append(ours, k)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(ours) == 0 {
		return nil, invalid("a checkpoint is of another log than %s: this one was begun anew, or is another worker's", c.Origin)
	}
	return ours, nil
}

// checkRoots computes the tree from its leaves. Checkpoints that all match it are consistent with each other.
func (c *Check) checkRoots(all []*receipt.Checkpoint) error {
	slices.SortFunc(all, func(a, b *receipt.Checkpoint) int { return cmp.Compare(a.Size, b.Size) })
	if c.Signed = all[len(all)-1].Size; c.Signed > c.Size {
		return invalid("a checkpoint has %d receipts and the tree has %d: the last ones were removed", c.Signed, c.Size)
	}
	var e edge
	leaves := readLeaves(c.hashes, 0, c.Size)
	for _, k := range all {
		for e.size < k.Size {
			leaf, err := leaves.read()
			if err != nil {
				return err
			}
			e.add(leaf)
		}
		if e.root() != k.Root {
			return invalid("the tree's first %d receipts are not those that a checkpoint signed: one was removed or changed", k.Size)
		}
	}
	return nil
}

func (c *Check) await() (err error) {
	if c.matched < c.Size {
		c.awaited, err = c.leaves.read()
	}
	return err
}

// Read takes the next file of lines, the oldest first. It gives visit each receipt, verified.
func (c *Check) Read(name string, lines io.Reader, visit func(line []byte, record *receipt.Record) error) error {
	return eachLine(lines, func(number int, line []byte, r *brig.Receipt) error {
		if r == nil && !json.Valid(line) {
			c.Torn++
			return nil
		}
		var record *receipt.Record
		var exact brig.Receipt // so that no other reader finds a second payload in the line
		err := strictjson.Unmarshal(line, &exact)
		if err != nil {
			err = invalid("it is not a receipt: %v", err)
		} else if record, err = c.keys.Open(&exact); err == nil {
			err = visit(line, record)
		}
		if err != nil {
			return fmt.Errorf("%s, line %d: %w", name, number, err)
		}
		if c.matched == c.Size || tlog.RecordHash(exact.Payload) != c.awaited {
			c.Outside, c.stray = c.Outside+1, cmp.Or(c.stray, fmt.Sprintf("line %d of %s", number, name))
			return nil
		}
		c.matched, c.stray = c.matched+1, ""
		return c.await()
	})
}

// Finish requires that the files had every receipt of the tree, in its order.
func (c *Check) Finish() error {
	switch c.matched {
	case c.Size:
		return nil
	case c.From:
		return invalid("receipt %d of the log's %d is missing. If the log was rotated, give all its files, the oldest first, or with --from the number of receipts that you have discarded",
			c.matched+1, c.Size)
	}
	return invalid("receipt %d of the log's %d was removed, changed or moved: it belongs at %s", c.matched+1, c.Size, cmp.Or(c.stray, "the end"))
}

// Close closes the tree.
func (c *Check) Close() { c.hashes.Close() }
