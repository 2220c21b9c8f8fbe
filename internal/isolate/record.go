package isolate

import (
	"fmt"
	"strings"
)

// An owner is a uid and a gid.
type owner struct{ uid, gid uint32 }

// A record is what a box's lock file holds from --init to --cleanup.
type record struct {
	creator owner
	guest   owner // whom the programs run as
	quota   bool  // the guest has a disk quota
}

const recordMagic = "brig-isolate"

func (r record) String() string {
	quota := 0
	if r.quota {
		quota = 1
	}
	// Every record has the same length, so that one write replaces it.
	return fmt.Sprintf("%s 1 %010d %010d %010d %010d %d\n", recordMagic, r.creator.uid, r.creator.gid, r.guest.uid, r.guest.gid, quota)
}

// parseRecord returns nil for an empty file, and for one that ioi/isolate left.
func parseRecord(text string) (*record, error) {
	fields := strings.Fields(text)
	if len(fields) == 0 || fields[0] != recordMagic {
		return nil, nil
	}
	var n [6]uint32
	ok := len(fields) == 1+len(n)
	for i := 0; ok && i < len(n); i++ {
		var err error
		n[i], err = number(fields[1+i], maxID)
		ok = err == nil
	}
	if !ok || n[0] != 1 {
		return nil, sentence("it is damaged, or a later version wrote it: remove it")
	}
	return &record{creator: owner{n[1], n[2]}, guest: owner{n[3], n[4]}, quota: n[5] != 0}, nil
}
