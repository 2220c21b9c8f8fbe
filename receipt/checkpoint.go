package receipt

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// A Checkpoint says what a log of receipts held at one moment.
type Checkpoint struct {
	// Origin names the log.
	Origin string
	// Size is the number of receipts, and Root the RFC 6962 hash of the tree whose leaves are their payloads.
	Size int64
	Root [32]byte
}

// String returns the text that is signed.
func (c Checkpoint) String() string {
	return fmt.Sprintf("%s\n%d\n%s\n", c.Origin, c.Size, tlog.Hash(c.Root))
}

// ParseCheckpoint reads a signed checkpoint, and does not check its signature. Keys.OpenCheckpoint does.
func ParseCheckpoint(signed []byte) (*Checkpoint, error) {
	lines := strings.SplitN(string(signed), "\n", 4)
	if len(lines) == 4 {
		size, sizeErr := strconv.ParseInt(lines[1], 10, 64)
		root, rootErr := tlog.ParseHash(lines[2])
		c := &Checkpoint{lines[0], size, root}
		if sizeErr == nil && rootErr == nil && size >= 0 && c.Origin != "" && bytes.HasPrefix(signed, []byte(c.String()+"\n")) {
			return c, nil
		}
	}
	return nil, invalid("a checkpoint has a log's name, a count and a hash on three lines, then an empty line and a signature")
}

// OpenCheckpoint checks the signature of one of brig.Info's Checkpoints, and returns what it says.
func (k *Keys) OpenCheckpoint(signed []byte) (*Checkpoint, error) {
	c, err := ParseCheckpoint(signed)
	if err != nil {
		return nil, err
	}
	for _, key := range k.byID {
		encoded, _ := note.NewEd25519VerifierKey(c.Origin, key)
		verifier, err := note.NewVerifier(encoded)
		if err != nil {
			break
		}
		if n, err := note.Open(signed, note.VerifierList(verifier)); err == nil && n.Text == c.String() {
			return c, nil
		}
	}
	return nil, invalid("the checkpoint of %d receipts is not signed by a trusted key", c.Size)
}
