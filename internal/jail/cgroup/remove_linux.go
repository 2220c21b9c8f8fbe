package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Kill sends SIGKILL to every process in the group.
func (g *Group) Kill() {
	for _, d := range g.dirs {
		d.kill()
	}
}

func (d dir) kill() {
	if d.v2 && d.write("cgroup.kill", 1) == nil {
		return
	}
	// A process id can be reused, so take hold of each process and then look whether it is still listed.
	held := map[int]int{}
	for _, pid := range d.ids("cgroup.procs") {
		if fd, err := unix.PidfdOpen(pid, 0); err == nil {
			defer unix.Close(fd)
			held[pid] = fd
		}
	}
	for _, pid := range d.ids("cgroup.procs") {
		if fd, ok := held[pid]; ok && pid != os.Getpid() {
			_ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0)
		}
	}
}

func (d dir) ids(name string) (ids []int) {
	text, _ := d.read(name)
	for word := range strings.FieldsSeq(text) {
		if id, err := strconv.Atoi(word); err == nil && id > 0 {
			ids = append(ids, id)
		}
	}
	return ids
}

// Remove kills what is left in the group, and removes it.
func (g *Group) Remove() error {
	var errs []error
	for _, d := range slices.Backward(g.detach()) {
		errs = append(errs, d.remove(10*time.Second))
	}
	return errors.Join(errs...)
}

func (d dir) remove(patience time.Duration) error {
	defer unix.Close(d.fd)
	deadline := time.Now().Add(patience)
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		err := unix.Rmdir(d.path)
		if err == nil || err == unix.ENOENT {
			return nil
		}
		if err != unix.EBUSY || time.Now().After(deadline) {
			return &os.PathError{Op: "remove", Path: d.path, Err: err}
		}
		d.kill()
		time.Sleep(pause)
	}
}

// Sweep removes the groups whose owners have died, and kills what is in them.
func (h *Host) Sweep() {
	for _, tree := range h.trees {
		entries, _ := os.ReadDir(tree.parent)
		for _, entry := range entries {
			d := dir{hierarchy: tree, path: filepath.Join(tree.parent, entry.Name())}
			if entry.IsDir() && isOurs(entry.Name()) && d.lock() == nil {
				_ = d.remove(time.Second)
			}
		}
	}
}

// isOurs tells the names that New makes from others, such as a service called brig-worker.
func isOurs(name string) bool {
	rest, ok := strings.CutPrefix(name, prefix)
	return ok && strings.Count(rest, "-") == 3 && strings.Trim(rest, "0123456789abcdef-") == ""
}
