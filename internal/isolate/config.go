package isolate

import (
	"errors"
	"fmt"
	"math"
	"path"
	"strings"
)

// configPaths lists, between colons, where the configuration may be. The first that exists is read.
// The linker may set it; under setuid nothing else can.
var configPaths = "/usr/local/etc/isolate:/etc/isolate"

const (
	// defaultFirstID begins the block after the one from which brig's other sandboxes take their uids.
	defaultFirstID = 0x70010000
	// maxBoxes is the most boxes that exist at once, whatever their ids.
	maxBoxes = 1 << 16
	// maxConfigBytes leaves room for a pinning of every box.
	maxConfigBytes = 4 << 20
)

// config is isolate's configuration file, of version 1 or 2.
type config struct {
	file               string // empty when there is none
	boxRoot, lockRoot  string
	cgRoot, cgParent   string
	subidUser          string
	firstUID, firstGID uint32
	numBoxes           uint32
	syscallFlags       uint32
	restrictedInit     bool
	cpus, mems         map[uint32]bitmask // by box
}

func defaultConfig() *config {
	return &config{
		boxRoot: "/var/local/lib/isolate", lockRoot: "/run/isolate/locks", syscallFlags: 65535,
		cpus: map[uint32]bitmask{}, mems: map[uint32]bitmask{},
	}
}

func parseConfig(text string) (*config, error) {
	if strings.Contains(text, "\x00") {
		return nil, errors.New("it has NUL bytes: save it as UTF-8, not UTF-16")
	}
	c, n := defaultConfig(), 0
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		n++
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		key, value, ok := strings.Cut(line, "=")
		if !ok {
			return nil, fmt.Errorf("line %d: write KEY = VALUE", n)
		}
		key = strings.TrimSpace(key)
		if err := c.set(key, strings.TrimSpace(value)); err != nil {
			return nil, fmt.Errorf("line %d: %s: %w", n, key, err)
		}
	}
	if (c.firstUID == 0) != (c.firstGID == 0) {
		return nil, errors.New("first_uid and first_gid go together")
	}
	if c.firstUID != 0 && c.subidUser != "" {
		return nil, errors.New("give either subid_user, or first_uid and first_gid")
	}
	return c, nil
}

func (c *config) set(key, value string) (err error) {
	switch key {
	case "box_root":
		c.boxRoot, err = absolute(value)
	case "lock_root":
		c.lockRoot, err = absolute(value)
	case "cg_root":
		c.cgRoot = value
		_, err = absolute(strings.TrimPrefix(value, "auto:"))
	case "cg_parent":
		c.cgParent = value
	case "subid_user":
		c.subidUser, err = fileName(value)
	case "first_uid":
		c.firstUID, err = positive(value)
	case "first_gid":
		c.firstGID, err = positive(value)
	case "num_boxes":
		c.numBoxes, err = positive(value)
	case "syscall_flags":
		c.syscallFlags, err = number(value, math.MaxUint32)
	case "restricted_init":
		var n uint32
		n, err = number(value, math.MaxUint32)
		c.restrictedInit = n != 0
	default:
		rest, perBox := strings.CutPrefix(key, "box")
		digits, what, _ := strings.Cut(rest, ".")
		id, badID := number(digits, math.MaxInt32)
		switch {
		case perBox && badID == nil && what == "cpus":
			c.cpus[id], err = parseBitmask(value)
		case perBox && badID == nil && what == "mems":
			c.mems[id], err = parseBitmask(value)
		default:
			err = errors.New("unknown key: see isolate(1) for the keys, which are in lower case")
		}
	}
	return err
}

func absolute(text string) (string, error) {
	if !path.IsAbs(text) {
		return "", fmt.Errorf("%q is not an absolute path", text)
	}
	return path.Clean(text), nil
}

func positive(text string) (uint32, error) {
	n, err := number(text, maxID)
	if err == nil && n == 0 {
		err = errors.New("it cannot be 0")
	}
	return n, err
}

// A bitmask is a set of CPUs or of memory nodes, laid out as the kernel takes it.
type bitmask [16]uint64

// parseBitmask reads a list such as "0,4-7".
func parseBitmask(text string) (m bitmask, err error) {
	const most = uint32(len(m)*64 - 1)
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(item), "-")
		if !isRange {
			to = from
		}
		first, err1 := number(from, most)
		last, err2 := number(to, most)
		if err1 != nil || err2 != nil || first > last {
			return m, fmt.Errorf("%q is not a list such as 0,4-7 of numbers up to %d", text, most)
		}
		for i := first; i <= last; i++ {
			m[i/64] |= 1 << (i % 64)
		}
	}
	return m, nil
}

// An idRange holds the uids and gids of boxes. The two are used in step.
type idRange struct{ uid, gid, count uint32 }

func (r idRange) has(uid uint32) bool { return uid >= r.uid && uid-r.uid < r.count }

// ids works out the range. It reads /etc/subuid and /etc/subgid through read, if the configuration refers to them.
func (c *config) ids(read func(name string) ([]byte, error)) (idRange, error) {
	r := idRange{defaultFirstID, defaultFirstID, maxBoxes}
	if c.firstUID != 0 {
		r.uid, r.gid = c.firstUID, c.firstGID
	}
	if c.numBoxes != 0 {
		r.count = min(r.count, c.numBoxes)
	}
	if c.subidUser != "" {
		for _, kind := range []struct {
			file  string
			first *uint32
		}{{"/etc/subuid", &r.uid}, {"/etc/subgid", &r.gid}} {
			text, err := read(kind.file)
			if err != nil {
				return r, fmt.Errorf("subid_user: %w", err)
			}
			first, count, ok := subordinate(string(text), c.subidUser)
			if !ok {
				return r, fmt.Errorf("subid_user: %s has no block for %q: add one, or remove the setting", kind.file, c.subidUser)
			}
			*kind.first, r.count = first, min(r.count, count)
		}
	}
	r.count = min(r.count, maxID-max(r.uid, r.gid)+1)
	return r, nil
}

// subordinate finds a user's first block in the text of a subuid(5) file.
func subordinate(text, user string) (first, count uint32, ok bool) {
	for line := range strings.Lines(text) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) == 3 && fields[0] == user {
			first, err1 := positive(fields[1])
			count, err2 := positive(fields[2])
			return first, count, err1 == nil && err2 == nil
		}
	}
	return 0, 0, false
}
