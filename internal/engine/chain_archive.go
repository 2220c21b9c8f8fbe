package engine

import (
	"context"
	"encoding/json"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/base/spool"
)

// recentChainBytes is how much of an open chain stays in memory.
const recentChainBytes = 128 << 10

// An archive keeps the older receipts of an open chain on disk.
type archive struct {
	spool *spool.Spool
	lines *spool.Buffer
	// whole is the part of lines that was written without an error.
	whole spool.Span
	count int
}

func newArchive(h home.Home) *archive {
	s := spool.NewStore(spool.Config{Most: 2 * maxChainBytes, Dirs: spool.Dirs(h)}).Open(context.Background(), "")
	return &archive{spool: s, lines: s.NewBuffer()}
}

// add takes all of the receipts, or none.
func (a *archive) add(receipts []brig.Receipt) bool {
	data, err := json.Marshal(receipts)
	if err == nil {
		_, err = a.lines.WriteAt(data, a.whole.To)
	}
	if err == nil {
		a.whole.To, a.count = a.whole.To+int64(len(data)), a.count+len(receipts)
	}
	return err == nil
}

// read returns the archive's receipts. The nil archive has none.
func (a *archive) read() ([]brig.Receipt, error) {
	all := []brig.Receipt{}
	if a == nil {
		return all, nil
	}
	for in := json.NewDecoder(a.lines.Reader(a.whole)); len(all) < a.count; {
		var more []brig.Receipt
		if err := in.Decode(&more); err != nil {
			return nil, err
		}
		all = append(all, more...)
	}
	return all, nil
}
