//go:build amd64 || arm64

package isolate

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"
)

// A box is one box id, locked until the process ends.
type box struct {
	caller caller
	config *config
	id     uint32
	name   string // of its directory in roots, and of its lock file in locks
	roots  int
	locks  int
	lock   int
	record *record // nil before --init
}

// lockBox refuses a box that is someone else's, and one that is busy unless it may wait.
func lockBox(c caller, cfg *config, id uint32, wait bool) (b *box, err error) {
	b = &box{caller: c, config: cfg, id: id, name: strconv.FormatUint(uint64(id), 10)}
	if b.roots, err = openRoot(c, cfg.boxRoot); err != nil {
		return nil, err
	}
	if b.locks, err = openRoot(c, cfg.lockRoot); err != nil {
		return nil, err
	}
	how := unix.LOCK_EX
	if !wait {
		how |= unix.LOCK_NB
	}
	for {
		// Whoever can open a file can lock it, so nobody else may.
		b.lock, err = unix.Openat(b.locks, b.name, unix.O_RDWR|unix.O_CREAT|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return nil, because(err, "Cannot open %s/%s", cfg.lockRoot, b.name)
		}
		// A stranger is turned away before taking the lock, or they could keep the creator out.
		if err := b.readRecord(); err != nil {
			return nil, err
		}
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = unix.Flock(b.lock, how)
		}
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, errBusy
		}
		var st unix.Stat_t
		if err == nil {
			err = unix.Fstat(b.lock, &st)
		}
		if err != nil {
			return nil, because(err, "Cannot lock box %d", id)
		}
		if st.Nlink > 0 {
			return b, b.readRecord()
		}
		unix.Close(b.lock) // the last holder removed the box, and this file with it
	}
}

func (b *box) readRecord() error {
	var text [128]byte
	n, err := unix.Pread(b.lock, text[:], 0)
	if err == nil {
		b.record, err = parseRecord(string(text[:n]))
	}
	if err != nil {
		return because(err, "Cannot read %s/%s", b.config.lockRoot, b.name)
	}
	if b.record != nil {
		return b.admit(b.record.creator.uid)
	}
	return nil
}

func (b *box) admit(creator uint32) error {
	if creator != b.caller.uid && !b.caller.root() {
		return sentence(fmt.Sprintf("This box belongs to a different user (uid %d)", creator))
	}
	return nil
}

func (b *box) writeRecord(r record) error {
	text := r.String()
	n, err := unix.Pwrite(b.lock, []byte(text), 0)
	if err == nil && n < len(text) {
		err = unix.EFBIG
	}
	if err != nil {
		return because(err, "Cannot write %s/%s", b.config.lockRoot, b.name)
	}
	b.record = &r
	return nil
}

// unlock removes the lock file of a box that does not exist: some judges never use an id twice.
func (b *box) unlock() {
	if b.record == nil {
		_ = unix.Unlinkat(b.locks, b.name, 0) // an empty one that stays does no harm
	}
	unix.Close(b.lock)
}

// lease finds the box a uid and gid that no other box has. While the ids fit the range, box N has the Nth.
//
// A lease is a link that names the box. Making one is atomic, so there is no common lock for a caller to sit on.
func (b *box) lease(ids idRange) (owner, error) {
	for i := range ids.count {
		slot := (b.id + i) % ids.count
		guest := owner{ids.uid + slot, ids.gid + slot}
		if reserved(guest.uid) || reserved(guest.gid) || guest.uid == b.caller.uid {
			continue
		}
		err := unix.Symlinkat(b.name, b.locks, leaseName(guest))
		if err == nil {
			return guest, nil
		}
		if err != unix.EEXIST {
			return guest, because(err, "Cannot reserve a uid in %s", b.config.lockRoot)
		}
		var holder [16]byte
		if n, err := unix.Readlinkat(b.locks, leaseName(guest), holder[:]); err == nil && string(holder[:n]) == b.name {
			return guest, nil // an --init that was killed had got this far
		}
	}
	return owner{}, fmt.Errorf("all %d uids for boxes are taken: clean up a box, or raise num_boxes", ids.count)
}

func (b *box) release(guest owner) error {
	if err := unix.Unlinkat(b.locks, leaseName(guest), 0); err != nil && err != unix.ENOENT {
		return because(err, "Cannot release uid %d", guest.uid)
	}
	return nil
}

func leaseName(guest owner) string { return "uid-" + strconv.FormatUint(uint64(guest.uid), 10) }

// reserved picks out "nobody" and the 16-bit -1, which a range that starts at the customary 60000 runs into.
func reserved(id uint32) bool { return id == 65534 || id == 65535 }
