//go:build amd64 || arm64

package isolate

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"
)

// init makes the box, or empties it. A refusal leaves it as it was.
func (b *box) init(q quota) error {
	if b.config.restrictedInit && b.caller.setuid {
		return errors.New("only root may create boxes here: the configuration sets restricted_init")
	}
	ids, err := b.claim()
	if err != nil {
		return err
	}
	me := owner{b.caller.uid, b.caller.gid}
	r := record{creator: me, guest: me, quota: q != quota{}}
	if b.record != nil {
		r.guest = b.record.guest
	} else if b.caller.privileged {
		if r.guest, err = b.lease(ids); err != nil {
			return err
		}
	}
	if r.quota || b.record != nil && b.record.quota {
		err = b.setQuota(r.guest.uid, q)
	}
	if err == nil {
		err = b.writeRecord(r)
	}
	if err != nil {
		if b.record == nil {
			err = errors.Join(err, b.release(r.guest))
		}
		return err
	}
	if err := b.remove(ids); err != nil {
		return err
	}
	err = unix.Mkdirat(b.roots, b.name, 0o755)
	if err == nil {
		err = unix.Mkdirat(b.roots, b.name+"/box", 0o700)
	}
	if err == nil && b.caller.privileged {
		err = unix.Fchownat(b.roots, b.name+"/box", int(me.uid), int(me.gid), unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return because(err, "Cannot create %s", b.path())
	}
	return nil
}

func (b *box) cleanup() error {
	ids, err := b.claim()
	if err != nil {
		return err
	}
	if err := b.remove(ids); err != nil || b.record == nil {
		return err
	}
	r := *b.record
	if r.quota {
		if err := b.setQuota(r.guest.uid, quota{}); err != nil {
			return err
		}
	}
	// The record goes before the lease, or a kill in between would leave two boxes with one uid.
	if err := unix.Ftruncate(b.lock, 0); err != nil {
		return because(err, "Cannot empty %s/%s", b.config.lockRoot, b.name)
	}
	b.record = nil
	return b.release(r.guest)
}

func (b *box) path() string { return b.config.boxRoot + "/" + b.name }

// claim checks that the caller may destroy what is in the box, and returns the uids of boxes.
// A reboot loses the records but not the directories, and then the directory's owner stands for the creator.
func (b *box) claim() (ids idRange, err error) {
	if !b.caller.privileged {
		return ids, nil
	}
	if ids, err = b.config.ids(readFile); err != nil {
		return ids, err
	}
	var st unix.Stat_t
	if b.record == nil && unix.Fstatat(b.roots, b.name+"/box", &st, unix.AT_SYMLINK_NOFOLLOW) == nil && !ids.has(st.Uid) {
		err = b.admit(st.Uid)
	}
	return ids, err
}

// remove deletes the box's directory, if it has one.
func (b *box) remove(ids idRange) error {
	top, err := unix.Openat(b.roots, b.name, directory|unix.O_NOFOLLOW, 0)
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	if err == nil {
		defer unix.Close(top)
		rmdir := func(parent int, name string) error { return unix.Unlinkat(parent, name, unix.AT_REMOVEDIR) }
		err = walker{leave: rmdir, visit: func(e *entry) (bool, error) {
			if !e.is(unix.S_IFDIR) {
				return false, unix.Unlinkat(e.parent, e.name, 0)
			}
			// A caller can move into the box a directory that they could not empty. Only root writes at the top.
			uid := e.stat.Uid
			if e.depth == 0 || b.caller.root() || uid == b.caller.uid || ids.has(uid) || b.record != nil && uid == b.record.guest.uid {
				return true, b.openUp(e)
			}
			if rmdir(e.parent, e.name) != nil {
				return false, errors.New("it is another user's and is not empty, so it takes root")
			}
			return false, nil
		}}.walk(top)
	}
	if err == nil {
		err = unix.Unlinkat(b.roots, b.name, unix.AT_REMOVEDIR)
	}
	if err != nil {
		return because(err, "Cannot remove %s", b.path())
	}
	return nil
}

// openUp lets an ordinary user into a directory that the program, which shared their uid, has closed.
func (b *box) openUp(e *entry) error {
	if b.caller.privileged || !e.is(unix.S_IFDIR) || e.stat.Mode&0o700 == 0o700 {
		return nil
	}
	return unix.Fchmodat(e.parent, e.name, e.stat.Mode&0o7777|0o700, 0)
}

// A workspace is the directories of a box that exists.
type workspace struct {
	*box
	top  int // the directory that --init printed
	home int // box, inside it
}

func (b *box) open() (*workspace, error) {
	if b.record == nil {
		return nil, errNoBox
	}
	w := &workspace{box: b}
	var err error
	if w.top, err = unix.Openat(b.roots, b.name, directory|unix.O_NOFOLLOW, 0); err == nil {
		w.home, err = unix.Openat(w.top, "box", directory|unix.O_PATH|unix.O_NOFOLLOW, 0)
	}
	if err == unix.ENOENT {
		return nil, errNoBox
	}
	if err != nil {
		return nil, because(err, "Cannot open %s/box", b.path())
	}
	return w, nil
}

// lend gives the creator's files to the box's uid, for one run.
func (w *workspace) lend(keepSpecial bool) error {
	if err := w.transfer(w.record.guest, keepSpecial); err != nil {
		return because(err, "Cannot lend the box to uid %d", w.record.guest.uid)
	}
	return nil
}

// reclaim gives them back, with what the program made. No process of the run may be alive.
func (w *workspace) reclaim(keepSpecial bool) error {
	if err := w.transfer(w.record.creator, keepSpecial); err != nil {
		return because(err, "Cannot take the box back from uid %d", w.record.guest.uid)
	}
	return nil
}

// transfer changes the owner of what belongs to the box's creator or to its uid. Whatever else an ordinary
// creator has linked or moved into the box is not theirs to give away.
func (w *workspace) transfer(to owner, keepSpecial bool) error {
	r := w.record
	visit := func(e *entry) (bool, error) {
		if !keepSpecial && !e.is(unix.S_IFDIR) && !e.is(unix.S_IFREG) {
			return false, unix.Unlinkat(e.parent, e.name, 0)
		}
		if !w.caller.privileged {
			return true, w.openUp(e)
		}
		if r.creator.uid != 0 && e.stat.Uid != r.creator.uid && e.stat.Uid != r.guest.uid {
			return false, nil
		}
		// The kernel clears a file's setuid bit as it changes hands.
		return true, unix.Fchownat(e.fd, "", int(to.uid), int(to.gid), unix.AT_EMPTY_PATH)
	}
	home := entry{parent: w.top, name: "box", fd: w.home}
	if err := unix.Fstat(w.home, &home.stat); err != nil {
		return err
	}
	if enter, err := visit(&home); err != nil || !enter {
		return err
	}
	return walker{visit: visit, passMounts: true}.walk(w.home)
}

// temporary returns the directory behind a tmp rule. It lasts until --init or --cleanup, and stays the box's uid's.
func (w *workspace) temporary(in string) (string, error) {
	name := "tmp/" + strings.ReplaceAll(in[1:], "/", ":")
	var st unix.Stat_t
	err := unix.Fstatat(w.top, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	if err == unix.ENOENT {
		if err = unix.Mkdirat(w.top, "tmp", 0o755); err == nil || err == unix.EEXIST {
			err = unix.Mkdirat(w.top, name, 0o700)
		}
	}
	if guest := w.record.guest; err == nil && w.caller.privileged && st.Uid != guest.uid {
		err = unix.Fchownat(w.top, name, int(guest.uid), int(guest.gid), unix.AT_SYMLINK_NOFOLLOW)
	}
	return w.path() + "/" + name, err
}
