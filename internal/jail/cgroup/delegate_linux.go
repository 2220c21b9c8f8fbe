package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// supervisorGroup is where brig moves itself on cgroup v2, on which a cgroup that holds a process cannot
// hand controllers down.
const supervisorGroup = "brig.supervisor"

// moved counts the Hosts of this process that rely on its having stepped down.
var moved struct {
	sync.Mutex
	users int
}

// delegate turns the controllers on for the children of a v2 parent, where it can without moving any
// process but this one.
func (h *Host) delegate(tree *hierarchy) {
	moved.Lock()
	defer moved.Unlock()
	control := filepath.Join(tree.parent, "cgroup.subtree_control")
	enabled := words(control)
	wanted := slices.DeleteFunc(words(filepath.Join(tree.parent, "cgroup.controllers")), func(name string) bool {
		return name != "cpu" && name != "memory" && name != "pids" || slices.Contains(enabled, name)
	})
	stepped := moved.users > 0 && filepath.Dir(tree.own) == tree.parent
	if len(wanted) > 0 {
		_, err := os.Stat(filepath.Join(tree.parent, "cgroup.type"))
		top := err != nil // the top of the tree may hold processes and hand down too
		switch held := words(filepath.Join(tree.parent, "cgroup.procs")); {
		case top || len(held) == 0:
		case alone(held) && stepDown(tree.parent) == nil:
			stepped = true
		default:
			h.Obstacle = fmt.Sprintf("cgroup %s holds other processes, so it cannot hand controllers down", tree.parent)
			wanted = nil
		}
		for _, name := range wanted {
			if os.WriteFile(control, []byte("+"+name), 0) == nil {
				enabled = append(enabled, name)
			}
		}
	}
	tree.memory, tree.pids = slices.Contains(enabled, "memory"), slices.Contains(enabled, "pids")
	if parent := tree.parent; stepped {
		moved.users++
		h.release = sync.OnceFunc(func() { stepUp(parent) })
	}
}

func stepDown(parent string) error {
	leaf := filepath.Join(parent, supervisorGroup)
	_ = os.Mkdir(leaf, 0o755) // one may be left from a brig that was killed
	return os.WriteFile(filepath.Join(leaf, "cgroup.procs"), []byte("0"), 0)
}

// Vacate moves every process of a new systemd scope into the supervisor's group. They are this one, and
// the children that it has started since.
func Vacate(scope string) error {
	if err := stepDown(scope); err != nil {
		return err
	}
	for range 10 {
		pids := words(filepath.Join(scope, "cgroup.procs"))
		if len(pids) == 0 {
			break
		}
		for _, pid := range pids {
			_ = os.WriteFile(filepath.Join(scope, supervisorGroup, "cgroup.procs"), []byte(pid), 0) // it may have ended
		}
	}
	return nil
}

// stepUp leaves the parent as it was found, unless something else has come to depend on it.
func stepUp(parent string) {
	moved.Lock()
	defer moved.Unlock()
	leaf := filepath.Join(parent, supervisorGroup)
	if moved.users--; moved.users > 0 || !alone(words(filepath.Join(leaf, "cgroup.procs"))) {
		return
	}
	entries, _ := os.ReadDir(parent)
	if slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.IsDir() && e.Name() != supervisorGroup }) {
		return
	}
	control := filepath.Join(parent, "cgroup.subtree_control")
	for _, name := range words(control) {
		_ = os.WriteFile(control, []byte("-"+name), 0)
	}
	if os.WriteFile(filepath.Join(parent, "cgroup.procs"), []byte("0"), 0) == nil {
		os.Remove(leaf)
	}
}

func alone(pids []string) bool { return len(pids) == 1 && pids[0] == strconv.Itoa(os.Getpid()) }

// words returns the words of a control file, or none if it cannot be read.
func words(path string) []string {
	data, _ := os.ReadFile(path)
	return strings.Fields(string(data))
}
